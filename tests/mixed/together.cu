#include "mixed/stage.hpp"
#include "support/test.cuh"

TEST_IN_BOTH_SPACES("files from both compilers share containers") {
  const test::context<TestType> on;
  constexpr int size = 50'000;
  const auto keys = test::sequence<int>(size);
  shared_work work;
  work.sum = cubby::host_csr_matrix<double>(size, size);
  if constexpr (cubby::detail::is_device<TestType>) work.on_device = on.put({5});
  for (stage* run : {stage_cpp, stage_cu, stage_cpp, stage_cu}) run(work, keys);

  auto counts = on.template filled<int>(size);
  cubby::copy_to<TestType>(work.counts, on.stream).lookup(on.put(keys), counts, 0, on.stream);
  CHECK(test::same(on.get(counts), std::vector<int>(size, 4)));
  CHECK(test::same(on.get(work.sum.values()), std::vector<double>(size, 4)));
  CHECK(work.device_total == (cubby::detail::is_device<TestType> ? 20 : 0));
}
