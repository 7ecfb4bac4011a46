// How far a table grows, and the order that it keeps its keys in.
#include "hash/random_operations.cuh"

namespace {

template <class Space>
auto filled_map(const test::context<Space>& on, const std::vector<int>& keys) {
  cubby::hash_map<int, int, Space> map(keys.size(), on.stream);
  map.insert(on.put(keys), on.put(keys), on.stream);
  return map;
}

}  // namespace

TEST_IN_BOTH_SPACES("a table grows enough when a poor hash makes its estimate too low") {
  const test::context<TestType> on;
  const std::size_t room = GENERATE(0, 400);
  const std::size_t held = GENERATE(0, 5);
  cubby::hash_map<int, int, TestType, test::poor_hash> map(room, on.stream);
  map.insert(on.put(test::sequence<int>(held)), on.filled(held, 0), on.stream);
  const auto numbers = test::sequence<int>(5000);
  CHECK(map.insert_or_apply(on.put(numbers), on.put(numbers), cubby::sum{}, on.stream) ==
        numbers.size() - held);
  CHECK(test::same(test::looked_up(on, map, numbers, -1), numbers));
  CHECK(map.capacity() >= numbers.size());
  CHECK(map.take_rejected(on.stream) == 0);
}

TEST_IN_BOTH_SPACES("a batch whose new keys just fit does not move the table") {
  const test::context<TestType> on;
  auto map = filled_map(on, test::sequence<int>(GENERATE(0, 100)));
  map.reserve(20'000, on.stream);
  const std::size_t capacity = map.capacity();
  const std::size_t extra = GENERATE(0, 1);
  std::vector<int> keys(3 * capacity);
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = static_cast<int>(i % (capacity + extra));
  map.insert(on.put(keys), on.put(keys), on.stream);
  CHECK(map.size(on.stream) == capacity + extra);
  CHECK((map.capacity() == capacity) == (extra == 0));
  CHECK(test::same(test::looked_up(on, map, keys, -1), keys));
}

TEST_IN_BOTH_SPACES("a table that grows batch by batch keeps every entry") {
  const test::context<TestType> on;
  cubby::hash_map<int, int, TestType> map(0, {GENERATE(0.5, 0.95)}, on.stream);
  for (int first = -3; first < 200'000; first += 10'000) {
    const auto keys = on.put(test::sequence<int>(10'000, first));
    CHECK(map.insert(keys, keys, on.stream) == keys.size());
  }
  const auto numbers = test::sequence<int>(210'000, -3);
  CHECK(test::same(test::looked_up(on, map, numbers, -9), numbers));
}

TEST_IN_BOTH_SPACES("keys that lie together in one table are spread out in the next") {
  const test::context<TestType> on;
  const auto first = filled_map(on, test::sequence<int>(40'000));
  const auto& one = cubby::detail::access::memory(first).get();
  std::vector<int> neighbours = test::sequence<int>(40'000);
  const auto is_far = [&](int key) { return one.home(key).group() >= one.shape().groups / 8; };
  neighbours.erase(std::remove_if(neighbours.begin(), neighbours.end(), is_far), neighbours.end());

  auto second = filled_map(on, neighbours);
  if (GENERATE(false, true)) {
    second = cubby::copy_to<TestType>(first, on.stream);
    second.clear(on.stream);
    second.insert(on.put(neighbours), on.put(neighbours), on.stream);
    second.rehash(0, on.stream);
  }
  const auto& other = cubby::detail::access::memory(second).get();
  const auto in_first_half = std::count_if(neighbours.begin(), neighbours.end(), [&](int key) {
    return other.home(key).group() < other.shape().groups / 2;
  });
  CHECK(static_cast<double>(in_first_half) < 0.6 * static_cast<double>(neighbours.size()));
  CHECK(test::same(test::looked_up(on, second, neighbours, -1), neighbours));
}

TEST_IN_BOTH_SPACES("first_wins keeps the first of equal keys, and any entry that was there") {
  const test::context<TestType> on;
  auto map = filled_map(on, {5});
  CHECK(map.insert(on.put({7, 5, 7, 8, 8}), on.put({1, 2, 3, 4, 6}), cubby::first_wins,
                   on.stream) == 2);
  CHECK(test::entries_of(on, map) == std::map<int, int>{{5, 5}, {7, 1}, {8, 4}});
}

TEST_CASE("an interrupt cannot end a map's call halfway") {
  const auto keys = test::sequence<int>(100'000);
  const cubby::interrupt_scope interrupted([] { throw std::runtime_error("interrupted"); });
  cubby::host_hash_map<int, int> map(0);
  CHECK(map.insert(keys, keys) == keys.size());
  CHECK(map.erase(keys) == keys.size());
  CHECK_THROWS_AS(cubby::for_each_index<host_space>(1, [](std::size_t) {}), std::runtime_error);
}
