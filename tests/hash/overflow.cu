#include <cubby/hash/remap.cuh>

#include "hash/helpers.cuh"

namespace overflow {

template <class Space>
using map_type = cubby::hash_map<int, int, Space>;

template <class Space>
struct insert_index {
  cubby::hash_map_view<int, int, Space> map;

  CUBBY_HD void operator()(std::size_t i) const { map.insert(static_cast<int>(i), 1); }
};

struct is_any {
  CUBBY_HD bool operator()(int, int) const { return true; }
};

constexpr std::size_t offered = 5000;

/// Offers a map with room for 200 far more keys, in each way that cannot throw.
template <class Space>
void overfill(const test::context<Space>& on, map_type<Space>& map, int way) {
  const auto keys = on.put(test::sequence<int>(offered));
  if (way == 0) map.insert_async(keys, keys, on.stream);
  if (way == 1) map.insert_or_assign_async(keys, keys, on.stream);
  if (way == 2) map.insert_or_apply_async(keys, keys, cubby::sum{}, on.stream);
  if (way == 3) on.for_each_index(offered, insert_index<Space>{map.view()});
}

/// The size, by a call that does not report.
template <class Space>
std::size_t held(const test::context<Space>& on, const map_type<Space>& map) {
  auto size = on.template filled<std::size_t>(1);
  map.size_async(size, on.stream);
  return on.get(size)[0];
}

}  // namespace overflow

TEST_IN_BOTH_SPACES("the next plain call throws for keys that were left out, once") {
  using namespace overflow;
  using Map = map_type<TestType>;
  const test::context<TestType> on;
  const auto keys = on.put({1, 2});
  auto out = on.filled(2, 0);
  auto found = on.template filled<u8>(2);
  const auto s = on.stream;
  const std::function<void(Map&)> plain_calls[] = {
      [&](Map& map) { static_cast<void>(map.size(s)); },
      [&](Map& map) { static_cast<void>(map.retrieve_all(s)); },
      [&](Map& map) { map.lookup(keys, out, 0, s); },
      [&](Map& map) { map.contains(keys, found, s); },
      [&](Map& map) { map.insert(keys, keys, s); },
      [&](Map& map) { map.insert(keys, keys, cubby::first_wins, s); },
      [&](Map& map) { map.erase(keys, s); },
      [&](Map& map) { map.erase_if(is_any{}, s); },
      [&](Map& map) { map.for_each(is_any{}, s); },
      [&](Map& map) { map.clear(s); },
      [&](Map& map) { map.compact(s); },
      [&](Map& map) { map.reserve(1, s); },
      [&](Map& map) { map.reserve(10'000, s); },
      [&](Map& map) { map.reserve_scratch(10, s); },
      [&](Map& map) { map.set_max_load(0.25, s); },
      [&](Map& map) { static_cast<void>(cubby::to_host(map, s)); },
      [&](Map& map) { static_cast<void>(cubby::remap_table(map, s)); },
      [&](Map& map) { cubby::remap(map, keys, out, cubby::keep_missing, s); },
      [&](Map& map) { cubby::remap(map.const_view(), keys, out, cubby::keep_missing, s); }};

  const int way = GENERATE(0, 1, 2, 3);
  for (const auto& plain_call : plain_calls) {
    CAPTURE(way, &plain_call - plain_calls);
    Map map(200, s);
    overfill(on, map, way);
    const std::size_t kept = held(on, map);
    CHECK_ERROR(plain_call(map), cubby::capacity_error,
                "left out " + std::to_string(offered - kept) + " keys");
    CHECK(map.size(s) == kept);
    CHECK(map.take_rejected(s) == offered - kept);
    CHECK_NOTHROW(plain_call(map));
  }
}

TEST_IN_BOTH_SPACES("keys that the program knows to be left out are no error") {
  using namespace overflow;
  const test::context<TestType> on;
  map_type<TestType> map(200, on.stream);
  SECTION("it has taken the count") {
    overfill(on, map, 0);
    const std::size_t rejected = map.take_rejected(on.stream);
    CHECK(map.size(on.stream) + rejected == offered);
  }
  SECTION("it has the outcomes") {
    const auto keys = on.put(test::sequence<int>(offered));
    cubby::buffer<cubby::insert_outcome, TestType> outcomes(offered, on.stream);
    map.insert_async(keys, keys, outcomes, on.stream);
    map.insert_or_apply_async(keys, keys, cubby::sum{}, outcomes, on.stream);
    CHECK(map.size(on.stream) < offered);
  }
  SECTION("it keeps what fits, also after growing, clearing and copying") {
    map.keep_what_fits(on.stream);
    map.reserve(400, on.stream);
    map.clear(on.stream);
    auto copy = cubby::copy_to<TestType>(map, on.stream);
    overfill(on, copy, GENERATE(0, 3));
    const std::size_t size = copy.size(on.stream);
    CHECK(size + copy.take_rejected(on.stream) == offered);
  }
}

TEST_IN_BOTH_SPACES("clearing without waiting does not hide an overflow") {
  using namespace overflow;
  const test::context<TestType> on;
  map_type<TestType> map(200, on.stream);
  overfill(on, map, 0);
  const std::size_t lost = offered - held(on, map);
  GENERATE(false, true) ? map.clear_async(on.stream) : map.view().clear_async(on.stream);
  SECTION("from a plain call") {
    CHECK_ERROR(map.size(on.stream), cubby::capacity_error, std::to_string(lost));
  }
  SECTION("from take_rejected") { CHECK(map.take_rejected(on.stream) == lost); }
  CHECK(map.size(on.stream) == 0);
}

TEST_IN_BOTH_SPACES("a lookup in place keeps its keys when it reports an overflow") {
  const test::context<TestType> on;
  overflow::map_type<TestType> map(200, on.stream);
  overflow::overfill(on, map, 3);
  auto keys = on.put({5, -6});
  CHECK_THROWS_AS(map.lookup(keys, keys, 0, on.stream), cubby::capacity_error);
  CHECK(on.get(keys) == std::vector{5, -6});
}

TEST_IN_BOTH_SPACES("a set, and a copy that was not waited for, report an overflow too") {
  const test::context<TestType> on;
  cubby::hash_set<int, TestType> set(200, on.stream);
  const auto keys = on.put(test::sequence<int>(overflow::offered));
  set.insert_async(keys, on.stream);
  const auto copy = cubby::to_host_async(set, on.stream).get();
  CHECK_THROWS_AS(copy.size(), cubby::capacity_error);
  CHECK_THROWS_AS(set.retrieve_all(on.stream), cubby::capacity_error);
  CHECK(copy.size() == set.size(on.stream));
}

#ifdef __CUDACC__
TEST_CASE("each replay that overflows is reported") {
  const test::gpu on;
  cubby::gpu_hash_map<int, int> map(200, on.stream);
  const auto keys = on.put(test::sequence<int>(overflow::offered));
  const test::graph insertion(on.stream, [&] { map.insert_async(keys, keys, on.stream); });
  for (int replay = 0; replay < 2; ++replay) {
    CHECK_NOTHROW(map.size(on.stream));
    insertion.replay();
    CHECK_THROWS_AS(map.size(on.stream), cubby::capacity_error);
  }
}
#endif
