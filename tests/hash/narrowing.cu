
#include "hash/helpers.cuh"

namespace {

constexpr long long past_int = (1LL << 32) + 1;

template <class T, class Space>
auto iterated(const cubby::buffer<T, Space>& items) {
  return cubby::iterator_range(items.data(), items.size());
}

}  // namespace

TEST_IN_BOTH_SPACES("an iterator's wider keys are compared by value") {
  const test::context<TestType> on;
  cubby::hash_map<int, int, TestType> map(8, on.stream);
  const auto small = on.put({1LL, -1LL});
  map.insert(iterated(small), iterated(small), on.stream);

  const auto queries = on.put({past_int, 1LL, -1LL, 0xffffffffLL});
  auto out = on.filled(4, 0);
  map.lookup(iterated(queries), out, 9, on.stream);
  CHECK(on.get(out) == std::vector{9, 1, -1, 9});
  const auto fractions = on.put({1.5, 1.0, -1.0, 1e30});
  map.lookup(iterated(fractions), out, 8, on.stream);
  CHECK(on.get(out) == std::vector{8, 1, -1, 8});

  const auto absent = on.put({past_int});
  CHECK(map.erase(iterated(absent), on.stream) == 0);
}

TEST_IN_BOTH_SPACES("an insertion refuses to change a key or an integer value") {
  const test::context<TestType> on;
  cubby::hash_map<int, int, TestType> map(8, on.stream);
  cubby::hash_set<int, TestType> set(8, on.stream);
  const auto wide = on.put({5LL, past_int});
  const auto ints = on.put({6, 7});
  using cubby::invalid_argument;
  CHECK_ERROR(map.insert(iterated(wide), ints, on.stream), invalid_argument, "key at index 1");
  CHECK_ERROR(map.insert(ints, iterated(wide), on.stream), invalid_argument, "value at index 1");
  CHECK_ERROR(map.insert_or_assign(iterated(wide), ints, cubby::last_wins, on.stream),
              invalid_argument, "index 1");
  CHECK_ERROR(set.insert(iterated(wide), on.stream), invalid_argument, "index 1");
  CHECK(map.size(on.stream) + set.size(on.stream) == 0);

  using cubby::insert_outcome;
  auto outcomes = on.filled(2, insert_outcome::existed);
  map.insert_async(iterated(wide), ints, outcomes, on.stream);
  CHECK(on.get(outcomes) == std::vector{insert_outcome::inserted, insert_outcome::no_room});
  CHECK(map.take_rejected(on.stream) == 1);
  CHECK(test::entries_of(on, map) == std::map<int, int>{{5, 6}});
}
