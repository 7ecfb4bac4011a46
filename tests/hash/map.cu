#include "hash/helpers.cuh"

using test::entries_of;
using test::looked_up;
using pairs = std::map<int, int>;
template <class Space>
using int_map = cubby::hash_map<int, int, Space>;

static_assert(std::is_trivially_copyable_v<cubby::gpu_hash_map<int, int>::view_type>);
static_assert(!std::is_copy_constructible_v<cubby::gpu_hash_map<int, int>>);

struct odd_value {
  CUBBY_HD bool operator()(int, int value) const { return value % 2 != 0; }
};
struct add_key {
  CUBBY_HD void operator()(int key, int& value) const { value += key; }
};
struct add_to_total {
  u64* total;
  CUBBY_HD void operator()(int, const int& value) const { cubby::detail::atomic_add(total, value); }
};
struct small_key {
  CUBBY_HD bool operator()(int key) const { return key < 10; }
};

TEST_IN_BOTH_SPACES("each kind of insertion treats an existing key in its own way") {
  const test::context<TestType> on;
  int_map<TestType> map(0, on.stream);
  CHECK(map.insert(on.put({1, 2}), on.put({10, 20}), on.stream) == 2);
  CHECK(map.insert(on.put({2, 3}), on.put({0, 30}), on.stream) == 1);
  CHECK(map.insert_or_assign(on.put({3, 4}), on.put({31, 40}), on.stream) == 1);
  CHECK(entries_of(on, map) == pairs{{1, 10}, {2, 20}, {3, 31}, {4, 40}});
  CHECK(map.insert_or_apply(on.put({1, 1, 5}), on.put({1, -2, 50}), cubby::sum{}, on.stream) == 1);
  map.insert_or_apply(on.put({2, 3}), on.put({-7, 99}), cubby::minimum{}, on.stream);
  map.insert_or_apply(on.put({4, 5}), on.put({-7, 99}), cubby::maximum{}, on.stream);
  CHECK(entries_of(on, map) == pairs{{1, 9}, {2, -7}, {3, 31}, {4, 40}, {5, 99}});
}

TEST_IN_BOTH_SPACES("lookup gives a default, flags or both") {
  const test::context<TestType> on;
  int_map<TestType> map(4, on.stream);
  map.insert(on.put({1}), on.put({10}), on.stream);
  const auto keys = on.put({1, 2});
  auto out = on.put({5, 5});
  auto found = on.template put<u8>({9, 9});
  map.lookup(keys, out, found, on.stream);
  CHECK(on.get(out) == std::vector{10, 5});
  CHECK(on.get(found) == std::vector<u8>{1, 0});
  cubby::buffer<bool, TestType> flags(2, on.stream);
  map.lookup(keys, out, flags, -3, on.stream);
  CHECK(on.get(out) == std::vector{10, -3});
  CHECK(on.get(flags) == std::vector{true, false});
  map.contains(on.put({2, 1}), flags, on.stream);
  CHECK(on.get(flags) == std::vector{false, true});
  CHECK(looked_up(on, map, {}, 0).empty());
}

TEST_IN_BOTH_SPACES("for_each, erase_if and clear reach every entry") {
  const test::context<TestType> on;
  int_map<TestType> map(4, on.stream);
  map.insert(on.put({-1, -2, 4}), on.put({10, 20, 31}), on.stream);
  map.for_each(add_key{}, on.stream);
  auto total = on.template filled<u64>(1);
  std::as_const(map).for_each(add_to_total{total.data()}, on.stream);
  CHECK(on.get(total)[0] == 62);
  CHECK(map.erase_if(odd_value{}, on.stream) == 2);
  CHECK(entries_of(on, map) == pairs{{-2, 18}});
  map.clear(on.stream);
  CHECK(map.size(on.stream) == 0);
  CHECK(looked_up(on, map, {-2}, 0)[0] == 0);
}

TEST_CASE("the host space takes ordinary lambdas and vectors") {
  cubby::host_hash_map<int, int> map(1, {0.9});
  const std::string suffix = "xy";
  map.insert_or_apply(std::vector{1, 1}, std::vector{3, 4},
                      [](int a, int b) { return std::lcm(a, b); });
  map.for_each([&](int, int& value) { value += static_cast<int>(suffix.size()); });
  CHECK(map.view().find(1) == 14);
}

TEST_IN_BOTH_SPACES("a key behind an erased slot is not inserted twice") {
  const test::context<TestType> on;
  const int count = GENERATE(2, 9, 500);
  cubby::hash_map<int, int, TestType, test::constant_hash> map(count, on.stream);
  for (const auto& keys : {std::vector{1}, test::sequence<int>(count - 1, 2)})
    map.insert(on.put(keys), on.put(keys), on.stream);
  CHECK(map.erase(on.put({1, 1}), on.stream) == 1);
  const auto again = on.put(test::sequence<int>(count - 1, 2));
  CHECK(map.insert(again, again, on.stream) == 0);
  CHECK(map.size(on.stream) == static_cast<std::size_t>(count - 1));
}

TEST_IN_BOTH_SPACES("a table takes what it was made for without growing") {
  const test::context<TestType> on;
  const int count = GENERATE(1, 4, 1000, 100'000);
  int_map<TestType> map(count, {GENERATE(0.5, 0.95)}, on.stream);
  const std::size_t bytes = map.memory_bytes();
  const auto keys = on.put(test::sequence<int>(count));
  CHECK(map.insert(keys, keys, on.stream) == keys.size());
  CHECK(map.insert(keys, keys, on.stream) == 0);
  CHECK(map.memory_bytes() == bytes);
  if (count == 100'000) CHECK(static_cast<double>(bytes) <= 1.1 * 8 * count / map.max_load());
}

HEAVY_TEST_IN_BOTH_SPACES("a batch of few distinct keys does not grow the table to its size") {
  const test::context<TestType> on;
  const int distinct = GENERATE(1, 1000, 100'000);
  const bool clustered = GENERATE(false, true);
  const int count = test::rounds(1'000'000);
  std::vector<int> keys(count);
  for (int i = 0; i < count; ++i) keys[i] = clustered ? i / (count / distinct) : i % distinct;
  int_map<TestType> map(1, on.stream);
  CHECK(map.insert_or_apply(on.put(keys), on.filled(keys.size(), 1), cubby::sum{}, on.stream) ==
        static_cast<std::size_t>(distinct));
  CHECK(map.capacity() <= 2U * distinct + 4);
  CHECK(test::same(looked_up(on, map, test::sequence<int>(distinct), 0),
                   std::vector<int>(distinct, count / distinct)));
}

TEST_IN_BOTH_SPACES("reserve, rehash and set_max_load keep every entry") {
  const test::context<TestType> on;
  int_map<TestType> map(10, on.stream);
  const auto keys = test::sequence<int>(3000, -1500);
  map.insert(on.put(keys), on.put(keys), on.stream);
  map.reserve(50'000, on.stream);
  const std::size_t bytes = map.memory_bytes();
  map.set_max_load(0.9, on.stream);
  CHECK(map.capacity() >= 50'000);
  CHECK(map.memory_bytes() < bytes);
  CHECK(map.max_load() == 0.9);
  map.rehash(0, on.stream);
  CHECK(map.capacity() >= 3000);
  CHECK(map.capacity() < 3010);
  CHECK_ERROR(map.set_max_load(1.0, on.stream), cubby::invalid_argument, "maximum load");
  CHECK_THROWS_AS(map.reserve(~std::size_t{0}, on.stream), cubby::out_of_memory);
  CHECK(test::same(looked_up(on, map, keys, 9999), keys));
}

TEST_IN_BOTH_SPACES("endless insertion and erasure keep memory and probe lengths steady") {
  const test::context<TestType> on;
  constexpr int live = 20'000;
  constexpr int step = 2000;
  const int end = test::rounds(30) * live;
  int_map<TestType> map(live, {0.9}, on.stream);
  const std::size_t bytes = map.memory_bytes();
  const auto batch = [&](int first, int count) {
    return on.put(test::sequence<int>(count, first));
  };
  map.insert(batch(0, live), batch(0, live), on.stream);
  for (int first = 0; first < end; first += step) {
    map.erase_async(batch(first, step), on.stream);
    REQUIRE(map.insert(batch(first + live, step), batch(first + live, step), on.stream) == step);
  }
  CHECK(map.memory_bytes() == bytes);
  CHECK(test::same(looked_up(on, map, test::sequence<int>(live, end), -1),
                   test::sequence<int>(live, end)));

  // A miss goes on for as long as it meets set overflow bits, so their share decides its length.
  const auto copy = cubby::to_host(map, on.stream);
  const auto& table = cubby::detail::access::memory(copy).get();
  int overflow_bits = 0;
  for (u32 i = 0; i < table.shape().groups / 4; ++i)
    overflow_bits += cubby::detail::popcount(table.region(0).overflow_bits[i]);
  CHECK(overflow_bits < 0.7 * 8 * table.shape().groups);
}

TEST_IN_BOTH_SPACES("mismatched lengths and moved-from maps are errors that change nothing") {
  const test::context<TestType> on;
  int_map<TestType> map(4, on.stream);
  CHECK_ERROR(map.insert(on.put({1, 2}), on.put({1}), on.stream), cubby::invalid_argument,
              "values has 1 elements, but 2");
  CHECK_ERROR(map.lookup(on.put({1}), on.put({1, 2}), 0, on.stream), cubby::invalid_argument,
              "out has 2");
  const auto moved = std::move(map);
  CHECK(moved.size(on.stream) == 0);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_ERROR(map.insert(on.put({1}), on.put({1}), on.stream), cubby::invalid_argument,
              "moved from");
}

TEST_IN_BOTH_SPACES("a map is copied between spaces whole, and the copy is independent") {
  const test::context<TestType> on;
  int_map<TestType> map(100, on.stream);
  map.insert(on.put({-1, 0, 7}), on.put({1, 2, 3}), on.stream);
  auto on_host = cubby::to_host_async(map, on.stream).get();
  CHECK(on_host.insert(std::vector{7, 8}, std::vector{0, 4}) == 1);
  CHECK(entries_of(on, cubby::copy_to<TestType>(on_host, on.stream)) ==
        pairs{{-1, 1}, {0, 2}, {7, 3}, {8, 4}});
  CHECK(map.size(on.stream) == 3);
}

TEST_IN_BOTH_SPACES("a set shares the map's behaviour") {
  const test::context<TestType> on;
  cubby::hash_set<int, TestType> set(0, on.stream);
  test::force_route(set, GENERATE(cubby::detail::hashing::bulk_route::direct,
                                  cubby::detail::hashing::bulk_route::partitioned));
  CHECK(set.insert(on.put(test::sequence<int>(100'000, -5)), on.stream) == 100'000);
  CHECK(set.insert(on.put({-1, -6, -6}), on.stream) == 1);
  CHECK(set.erase_if(small_key{}, on.stream) == 16);
  CHECK(set.erase(on.put({10, 9}), on.stream) == 1);
  CHECK(test::same(test::sorted(on.get(set.retrieve_all(on.stream))),
                   test::sequence<int>(99'984, 11)));
  const auto on_host = cubby::to_host(set, on.stream);
  CHECK(on_host.view().contains(11));
}

#ifdef __CUDACC__
TEST_CASE("a device map refuses pageable memory and takes pinned memory") {
  const test::gpu on;
  cubby::gpu_hash_map<int, int> map(4, on.stream);
  CHECK_ERROR(map.insert(std::vector{1}, on.put({1}), on.stream), cubby::invalid_argument,
              "keys is in pageable");
  auto pinned = cubby::to_host(on.put({1, 2}), on.stream);
  CHECK(map.insert(pinned, on.put({5, 6}), on.stream) == 2);
  map.lookup(pinned, pinned, 0, on.stream);
  CHECK(pinned[1] == 6);
  CHECK_ERROR(map.view().find(1), cubby::invalid_argument, "to_host");
}
#endif

TEST_IN_BOTH_SPACES("an error names the container and the call") {
  const test::context<TestType> on;
  cubby::hash_map<int, int, TestType> map(8, on.stream);
  cubby::hash_set<int, TestType> set(8, on.stream);
  CHECK_ERROR(map.insert(on.put({1, 2}), on.put({1}), on.stream), cubby::invalid_argument,
              "cubby::hash_map::insert: ");
  CHECK_ERROR(set.set_max_load(2, on.stream), cubby::invalid_argument,
              "cubby::hash_set::set_max_load: ");
  using view = cubby::hash_set_view<int, TestType>;
  CHECK_ERROR(view::wrap({}, 8), cubby::invalid_argument, "cubby::hash_set_view::wrap: ");
}

struct has_odd_key {
  u32 below;

  template <class... Value>
  CUBBY_HD bool operator()(u32 key, const Value&... value) const {
    return key % 2 != 0 && key < below && ((value == 5) && ...);
  }
};

TEST_IN_BOTH_SPACES("retrieve_if copies the chosen entries, and changes nothing") {
  const test::context<TestType> on;
  const u32 below = GENERATE(0, 100, 10'000);
  const auto keys = on.put(test::sequence<u32>(5000));
  const auto odd = test::mapped(test::sequence<u32>(std::min(below, 5000U) / 2),
                                [](u32 i) { return 2 * i + 1; });
  cubby::hash_map<u32, u32, TestType> map(0, on.stream);
  cubby::hash_set<u32, TestType> set(0, on.stream);
  map.insert(keys, 5, on.stream);
  set.insert(keys, on.stream);
  const auto chosen = map.retrieve_if(has_odd_key{below}, on.stream);
  CHECK(test::same(test::sorted(on.get(chosen.keys)), odd));
  CHECK(test::same(on.get(chosen.values), std::vector<u32>(odd.size(), 5)));
  CHECK(test::same(test::sorted(on.get(set.retrieve_if(has_odd_key{below}, on.stream))), odd));

  auto some_keys = on.template filled<u32>(50);
  auto some_values = on.template filled<u32>(50);
  auto count = on.template filled<std::size_t>(1);
  map.retrieve_if_async(has_odd_key{below}, some_keys, some_values, count, on.stream);
  CHECK(on.get(count)[0] == odd.size());
  CHECK(on.get(some_values) == std::vector<u32>(50, below == 0 ? 0 : 5));
  set.retrieve_if_async(has_odd_key{3}, some_keys, count, on.stream);
  CHECK(on.get(count)[0] == 1);
  CHECK(map.size(on.stream) == 5000);
}

TEST_IN_BOTH_SPACES("one value serves all the keys of a batch") {
  const test::context<TestType> on;
  cubby::hash_map<u32, u32, TestType> map(10, on.stream);
  const auto keys = on.put({1U, 2U, 1U, 1U});
  CHECK(map.insert_or_apply(keys, 1U, cubby::sum{}, on.stream) == 2);
  map.insert_or_apply_async(keys, 10, cubby::sum{}, on.stream);
  CHECK(map.insert(on.put({2U, 3U}), 7, cubby::first_wins, on.stream) == 1);
  CHECK_ERROR(map.insert_or_assign(keys, -1, on.stream), cubby::invalid_argument, "value -1");
  CHECK_ERROR(map.insert_or_assign_async(keys, 0.5, on.stream), cubby::invalid_argument, "0.5");
  CHECK(test::looked_up(on, map, {1, 2, 3}, 0) == std::vector<u32>{33, 11, 7});
}

TEST_IN_BOTH_SPACES("integers of one width and sign are one type in a range") {
  const test::context<TestType> on;
  cubby::hash_map<std::uint64_t, std::int64_t, TestType> map(10, on.stream);
  const auto keys = on.put({1ULL, ~0ULL});
  CHECK(map.insert(keys, on.put({-1LL, 2LL}), on.stream) == 2);
  auto out = on.filled(2, 0LL);
  map.lookup(keys, out, 0, on.stream);
  CHECK(on.get(out) == std::vector{-1LL, 2LL});
  CHECK(map.erase(keys, on.stream) == 2);
}
