#include <cubby/relational.cuh>

#include "support/huge.cuh"

using test::past_32_bits;

TEST_CASE("a group-by of more than 2^32 rows") {
  const test::gpu on;
  test::skip_without_device_memory(15);
  auto keys = test::cycling<u8>(on, past_32_bits + 1, 251);
  test::cuda_ok(cudaMemsetAsync(keys.data() + past_32_bits, 255, 1, on.stream));
  const auto groups = cubby::group_by<device_space, std::int64_t>(
      keys, cubby::aggregates(cubby::row_count{}, cubby::first_row{}), on.stream);
  const auto found = on.get(groups.keys());
  const auto counts = on.get(groups.get<0>());
  const auto firsts = on.get(groups.get<1>());
  REQUIRE(found.size() == 252);
  for (std::size_t i = 0; i < found.size(); ++i) {
    const bool is_last = found[i] == 255;
    CHECK(static_cast<u64>(counts[i]) == (is_last ? 1 : (past_32_bits - found[i] + 250) / 251));
    CHECK(static_cast<u64>(firsts[i]) == (is_last ? past_32_bits : found[i]));
  }
}

TEST_CASE("ids for more than 2^32 rows") {
  const test::gpu on;
  test::skip_without_device_memory(45);
  const auto keys = test::cycling<u8>(on, past_32_bits, 251);
  cubby::buffer<int> ids(past_32_bits, on.stream);
  cubby::key_index<u8> index(300, on.stream);
  index.insert(keys.view().subspan(0, 200), ids.view().subspan(0, 200), cubby::first_appearance,
               on.stream);
  CHECK(index.insert(keys, ids, cubby::first_appearance, on.stream) == 51);
  CHECK(test::failures(on, past_32_bits, test::cycles<int>{ids.data(), 251}) == 0);
  test::cuda_ok(cudaMemsetAsync(ids.data(), 0, past_32_bits * sizeof(int), on.stream));
  index.lookup(keys, ids, on.stream);
  CHECK(test::failures(on, past_32_bits, test::cycles<int>{ids.data(), 251}) == 0);
}

struct is_every_251st {
  const std::int64_t* rows;
  __device__ bool operator()(std::size_t i) const {
    return rows[i] == static_cast<std::int64_t>(251 * i + 7);
  }
};

TEST_CASE("a join of more than 2^32 probe rows") {
  const test::gpu on;
  test::skip_without_device_memory(72);
  const auto keys = test::cycling<u8>(on, past_32_bits, 251);
  const cubby::join_table<u8, device_space, std::int64_t> table(on.put<u8>({255, 7}), on.stream);
  const std::size_t matches = (past_32_bits - 7 + 250) / 251;
  CHECK(table.count(keys, on.stream) == matches);
  const auto pairs = table.inner_join(keys, on.stream);
  REQUIRE(pairs.size() == matches);
  CHECK(test::failures(on, matches, is_every_251st{pairs.probe_rows().data()}) == 0);
  const auto rows = table.semi_join(keys, on.stream);
  REQUIRE(rows.size() == matches);
  CHECK(test::failures(on, matches, is_every_251st{rows.data()}) == 0);
}
