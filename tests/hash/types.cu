#include <cmath>
#include <deque>

#include "hash/helpers.cuh"

using test::looked_up;

enum class colour : std::int8_t { red = -1, green = 0 };

struct triple {
  int x, y, z;
};

struct no_default {
  CUBBY_HD explicit no_default(double first) : parts{first, first + 1, first + 2} {}
  double parts[3];
};

/// Keys are indices, hashed and compared by what they point to.
struct through_array {
  const int* items;
  int count;
  u32* stray_calls;

  [[nodiscard]] CUBBY_HD int at(int index) const {
    if (index >= 0 && index < count) return items[index];
    cubby::detail::atomic_add(stray_calls, 1);
    return 0;
  }
  CUBBY_HD int operator()(int index) const { return at(index) % 3; }
  CUBBY_HD bool operator()(int a, int b) const { return at(a) == at(b); }
};

template <class Space, class K, class V>
void check_round_trip(const test::context<Space>& on, const std::vector<K>& keys,
                      const std::vector<V>& values) {
  cubby::hash_map<K, V, Space> map(0, on.stream);
  CHECK(map.insert(on.put(keys), on.put(values), on.stream) == keys.size());
  map.rehash(1000, on.stream);
  CHECK(test::same(looked_up(on, map, keys, values[1]), values));
}

TEST_IN_BOTH_SPACES("no key and no value is reserved") {
  const test::context<TestType> on;
  check_round_trip(on, std::vector<u32>{0, ~0U, ~1U, ~2U, ~3U, 1, 2},
                   std::vector<u32>{~0U, 5, ~0U, ~1U, 0, ~2U, 7});
  check_round_trip(on, std::vector<long>{0, -1, -2, -3, -4, 1, 2},
                   std::vector<double>{NAN, 5, -0.0, 1, 2, 3, 4});
  check_round_trip(on, test::sequence<u8>(256), test::sequence<u8>(256, 9));
}

TEST_IN_BOTH_SPACES("enums and structs are keys, and wide structs are values") {
  const test::context<TestType> on;
  check_round_trip(on, std::vector{colour::red, colour::green}, std::vector<float>{1, 2});
  check_round_trip(on, std::vector<triple>{{1, 2, 3}, {1, 2, 4}, {-1, -1, -1}},
                   std::vector{no_default(1), no_default(5), no_default(9)});
}

TEST_IN_BOTH_SPACES("the hash and the equality see only keys that the user gave") {
  const test::context<TestType> on;
  std::vector<int> items(3000);
  for (int i = 0; i < 3000; ++i) items[i] = i % 100;
  const auto stored = on.put(items);
  auto stray_calls = on.template filled<u32>(1);
  const through_array indirect{stored.data(), 3000, stray_calls.data()};
  cubby::hash_set<int, TestType, through_array, through_array> set(1, {0.5, indirect, indirect},
                                                                   on.stream);
  CHECK(set.insert(on.put(test::sequence<int>(3000)), on.stream) == 100);
  CHECK(set.erase(on.put(test::sequence<int>(90, 100)), on.stream) == 90);
  CHECK(set.insert(on.put(test::sequence<int>(3000)), on.stream) == 90);
  CHECK(on.get(stray_calls)[0] == 0);
}

struct named {
  int id;
  int scratch;
  bool operator==(const named& other) const { return id == other.id; }
};

TEST_CASE("the host space uses a key's own host-only equality, and host-only iterators") {
  const auto by_id = [](const named& key) { return key.id; };
  cubby::host_hash_set<named, decltype(by_id)> set(0, {0.5, by_id});
  const std::deque<named> keys{{1, 5}, {1, 6}, {2, 5}};
  CHECK(set.insert(cubby::iterator_range(keys.begin(), keys.end())) == 2);
}

TEST_IN_BOTH_SPACES("sums of narrow integers wrap, and sums of floats are whole") {
  const test::context<TestType> on;
  const int count = test::is_brief() ? 300 : 70'000;
  const auto keys = on.template filled<u16>(count, 3);
  cubby::hash_map<u16, std::int16_t, TestType> narrow(1, on.stream);
  narrow.insert_or_apply(keys, on.template filled<std::int16_t>(count, -3), cubby::sum{},
                         on.stream);
  CHECK(looked_up(on, narrow, {3}, 0)[0] == static_cast<std::int16_t>(-3 * count));
  cubby::hash_map<u16, double, TestType> wide(1, on.stream);
  wide.insert_or_apply(keys, on.filled(count, 0.5), cubby::sum{}, on.stream);
  CHECK(looked_up(on, wide, {3}, 0)[0] == 0.5 * count);
}
