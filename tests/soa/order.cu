#include "soa/tracks.cuh"

namespace ordering {

struct place : cubby::column<int> {};
struct tiny : cubby::column<std::int8_t> {};
struct medium : cubby::column<u16> {};
struct wide : cubby::column<std::int64_t> {};
using layout = cubby::layout<place, tiny, medium, wide>;

/// `spread` is a mask of the bits that vary, so that a small one makes many ties.
struct row_keys {
  u64 spread;

  [[nodiscard]] CUBBY_HD u64 bits(u64 i) const { return cubby::detail::mix(i) & spread; }
  [[nodiscard]] CUBBY_HD std::int8_t tiny_of(u64 i) const {
    return static_cast<std::int8_t>(bits(3 * i));
  }
  [[nodiscard]] CUBBY_HD u16 medium_of(u64 i) const { return static_cast<u16>(~bits(3 * i + 1)); }
  [[nodiscard]] CUBBY_HD std::int64_t wide_of(u64 i) const {
    return static_cast<std::int64_t>(bits(3 * i + 2));
  }
};

template <class Space>
struct fill_row {
  cubby::soa_view<layout, Space> view;
  row_keys keys;

  CUBBY_HD void operator()(std::size_t i) const {
    view[i].template get<place>() = static_cast<int>(i);
    view[i].template get<tiny>() = keys.tiny_of(i);
    view[i].template get<medium>() = keys.medium_of(i);
    view[i].template get<wide>() = keys.wide_of(i);
  }
};

HEAVY_TEST_IN_BOTH_SPACES("sort_by is stable for any live count, capacity and width of keys") {
  const test::context<TestType> on;
  const std::size_t room = cubby::detail::columnar::max_merge_sort_rows + GENERATE(0, 1);
  const auto count = std::min<std::size_t>(
      room, GENERATE(0, 1, 256, 257, 1024, 1025, 8191, 8192, 20'000, 40'000, 70'001, 1 << 30));
  const row_keys keys{GENERATE(u64{0x8000'0000'0000'0081}, ~u64{0})};
  CAPTURE(room, count, keys.spread);
  cubby::soa<layout, TestType> rows(room, on.stream);
  rows.resize(count, on.stream);
  on.for_each_index(count, fill_row<TestType>{rows.view(), keys});

  const auto agrees = [&](const auto& sorted, const auto& key_of) {
    auto expected = test::sequence<int>(count);
    std::stable_sort(expected.begin(), expected.end(),
                     [&](int a, int b) { return key_of(a) < key_of(b); });
    return test::same(on.get(sorted.template get<place>(on.stream)), expected);
  };
  using cubby::descending;
  CHECK(agrees(cubby::sort_by<descending<tiny>, medium>(rows, on.stream),
               [&](int i) { return std::pair(-keys.tiny_of(i), keys.medium_of(i)); }));
  CHECK(agrees(cubby::sort_by<tiny, descending<wide>, medium>(rows, on.stream), [&](int i) {
    return std::tuple(keys.tiny_of(i), ~keys.wide_of(i), keys.medium_of(i));
  }));
}

HEAVY_TEST_IN_BOTH_SPACES("a long container is cut at the first row that does not fit") {
  using namespace tracks;
  const test::context<TestType> on;
  constexpr int count = 3'000'000 / (cubby::detail::is_device<TestType> ? 1 : 100);
  const auto rows = make(on, count, roomy(count + 5));
  const std::size_t hit_room = GENERATE(1, 12'345, 4 * count);
  container<TestType> out({count, cubby::length<hits>(hit_room), cubby::length<tags>(2 * count)},
                          on.stream);
  cubby::sort_by_async<id>(rows, out, on.stream);
  int fitting = 0;
  for (std::size_t used = 0; (used += hit_count(fitting)) <= hit_room;) ++fitting;
  CHECK(out.dropped(on.stream) == static_cast<std::size_t>(count - fitting));
  CHECK(test::same(ids_of(on, out), test::sequence<int>(fitting)));
}

}  // namespace ordering
