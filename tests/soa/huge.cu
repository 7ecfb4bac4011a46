#include <cubby/soa.cuh>

#include "support/huge.cuh"

struct digit : cubby::column<u8> {};
using digits = cubby::soa<cubby::layout<digit>>;

digits cycling_rows(const test::gpu& on, std::size_t count) {
  digits rows(count, on.stream);
  rows.resize(count, on.stream);
  on.for_each_index(count, test::cycle<u8>{rows.view().storage<digit>().data(), 251});
  return rows;
}

struct is_not_zero {
  template <class Row>
  __device__ bool operator()(const Row& row) const {
    return row.template get<digit>() != 0;
  }
};

TEST_CASE("a filter that keeps more than 2^32 rows") {
  const test::gpu on;
  test::skip_without_device_memory(45);
  constexpr std::size_t cycles = test::past_32_bits / 250 + 1;
  const auto kept = cubby::filter(cycling_rows(on, 251 * cycles), is_not_zero{}, on.stream);
  REQUIRE(kept.size(on.stream) == 250 * cycles);
  CHECK(test::failures(on, 250 * cycles,
                       test::cycles<u8>{kept.get<digit>(on.stream).data(), 250, 1}) == 0);
}

TEST_CASE("a sort of more than 2^31 rows, and their segments") {
  const test::gpu on;
  test::skip_without_device_memory(72);
  constexpr std::size_t cycles = (std::size_t{1} << 31) / 250;
  const auto sorted = cubby::sort_by<digit>(cycling_rows(on, 251 * cycles), on.stream);
  REQUIRE(sorted.size(on.stream) == 251 * cycles);
  CHECK(test::failures(on, 251 * cycles,
                       test::cycles<u8>{sorted.get<digit>(on.stream).data(), 251, 0, cycles}) == 0);
  auto starts = test::sequence<std::int64_t>(252);
  for (std::int64_t& start : starts) start *= cycles;
  CHECK(on.get(cubby::segment_offsets<digit>(sorted, on.stream)) == starts);
}
