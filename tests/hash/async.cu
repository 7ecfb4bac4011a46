#ifdef __CUDACC__
#include <thrust/device_vector.h>
#endif
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>

#include "hash/helpers.cuh"

using cubby::insert_outcome;
using cubby::detail::hashing::bulk_route;
using test::looked_up;

TEST_IN_BOTH_SPACES("an overfull async insertion keeps what fits and tells which keys did not") {
  const test::context<TestType> on;
  const int room = GENERATE(4, 50'000);
  cubby::hash_map<int, int, TestType> map(room, on.stream);
  const auto numbers = test::sequence<int>(std::size_t{5} * room);
  const auto keys = on.put(numbers);
  cubby::buffer<insert_outcome, TestType> outcomes(keys.size(), on.stream);
  map.insert_async(keys, keys, outcomes, on.stream);

  std::vector<int> expected = numbers;
  const auto fates = on.get(outcomes);
  for (int& value : expected) value = fates[value] == insert_outcome::inserted ? value : -1;
  const auto rejected =
      static_cast<std::size_t>(std::count(fates.begin(), fates.end(), insert_outcome::no_room));
  CHECK(test::same(looked_up(on, map, numbers, -1), expected));
  CHECK(map.size(on.stream) >= map.capacity());
  CHECK(map.size(on.stream) + rejected == keys.size());

  CHECK(map.insert(keys, keys, on.stream) == rejected);
  CHECK(map.take_rejected(on.stream) == rejected);
  CHECK(map.take_rejected(on.stream) == 0);
}

TEST_IN_BOTH_SPACES("an overfull partitioned insertion counts what it left out") {
  const test::context<TestType> on;
  cubby::hash_map<int, int, TestType> map(100'000, on.stream);
  test::force_route(
      map, GENERATE(bulk_route::partitioned, bulk_route::regions_only, bulk_route::bins_first));
  const auto numbers = test::sequence<int>(350'000);
  const auto keys = on.put(numbers);
  map.insert_async(keys, keys, on.stream);
  const std::size_t rejected = map.take_rejected(on.stream);
  const auto found = looked_up(on, map, numbers, -1);
  const auto missing = static_cast<std::size_t>(std::count(found.begin(), found.end(), -1));
  CHECK(rejected == missing);
  CHECK(map.size(on.stream) == 350'000 - missing);
}

TEST_IN_BOTH_SPACES("combined updates have an outcome each, and each rejected one is counted") {
  const test::context<TestType> on;
  constexpr int distinct = 3000;
  cubby::hash_map<int, int, TestType> map(GENERATE_COPY(100, distinct), on.stream);
  std::vector<int> numbers(20 * distinct);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<int>(i / 2 % distinct);
  cubby::buffer<insert_outcome, TestType> outcomes(numbers.size(), on.stream);
  map.insert_or_apply_async(on.put(numbers), on.filled(numbers.size(), 1), cubby::sum{}, outcomes,
                            on.stream);

  const auto fates = on.get(outcomes);
  std::vector<int> insertions(distinct);
  std::vector<int> sums(distinct);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    insertions[numbers[i]] += fates[i] == insert_outcome::inserted ? 1 : 0;
    sums[numbers[i]] += fates[i] != insert_outcome::no_room ? 1 : 0;
  }
  CHECK(test::same(looked_up(on, map, test::sequence<int>(distinct), 0), sums));
  CHECK(map.take_rejected(on.stream) ==
        static_cast<std::size_t>(std::count(fates.begin(), fates.end(), insert_outcome::no_room)));
  for (int& sum : sums) sum = std::min(sum, 1);
  CHECK(test::same(insertions, sums));
}

TEST_IN_BOTH_SPACES("inputs may be fancy iterators") {
  const test::context<TestType> on;
  cubby::hash_map<int, int, TestType> map(0, on.stream);
  const cubby::iterator_range keys(thrust::counting_iterator<int>(5), 1000);
  CHECK(map.insert(keys, cubby::iterator_range(thrust::constant_iterator<int>(3), 1000),
                   on.stream) == 1000);
  auto out = on.filled(3, 0);
  map.lookup(
      cubby::iterator_range(thrust::counting_iterator<int>(4), thrust::counting_iterator<int>(7)),
      out, -1, on.stream);
  CHECK(on.get(out) == std::vector{-1, 3, 3});
}

#ifdef __CUDACC__
TEST_CASE("a device map takes Thrust vectors and their iterators") {
  const test::gpu on;
  thrust::device_vector<int> keys(std::vector{1, 2, 3});
  cubby::gpu_hash_map<int, int> map(0);
  map.insert(keys, cubby::iterator_range(keys.rbegin(), keys.rend()));
  map.lookup(keys, keys, 0);
  CHECK(on.get(keys) == std::vector{3, 2, 1});
}
#endif

TEST_IN_BOTH_SPACES("a lookup by section gives every form of answer, in place too") {
  const test::context<TestType> on;
  cubby::hash_map<int, int, TestType> map(0, on.stream);
  test::force_route(map, bulk_route::partitioned);
  map.insert(on.put(test::sequence<int>(50'000, -3)), on.put(test::sequence<int>(50'000, 1)),
             on.stream);
  const int distinct =
      GENERATE(100, 100'003);  // The first is skewed enough to go direct after all.
  std::vector<int> queries(100'003);
  std::vector<int> expected(queries.size());
  std::vector<u8> hits(queries.size());
  for (std::size_t i = 0; i < queries.size(); ++i) {
    queries[i] = static_cast<int>(i * 7919 % distinct) - 10;
    hits[i] = queries[i] >= -3 && queries[i] < 49'997 ? 1 : 0;
    expected[i] = hits[i] != 0 ? queries[i] + 4 : queries[i];
  }
  auto keys = on.put(queries);
  auto found = on.template filled<u8>(queries.size(), 9);
  map.contains(keys, found, on.stream);
  CHECK(test::same(on.get(found), hits));
  map.lookup(keys, keys, found, on.stream);
  CHECK(test::same(on.get(keys), expected));
}

#ifdef __CUDACC__
TEST_CASE(
    "a large insertion is partitioned within its scratch bound, or goes direct without scratch",
    "[heavy]") {
  const test::gpu on;
  constexpr std::size_t count = 8'000'000;
  const auto resource = test::watch<device_space>();
  cubby::gpu_hash_map<int, int> map(count, resource, on.stream);
  const bool has_scratch = GENERATE(true, false);
  if (!has_scratch) resource->largest_allowed = 1 << 20;
  const auto numbers = test::sequence<int>(count);
  const auto keys = on.put(numbers);
  CHECK(map.insert(keys, keys, on.stream) == count);
  const std::size_t scratch = resource->peak_bytes - map.memory_bytes();
  CHECK((scratch > 0) == has_scratch);
  CHECK(static_cast<double>(scratch) <= 2.4 * 8 * count);
  CHECK(test::same(looked_up(on, map, numbers, -1), numbers));
}

TEST_CASE("a captured call partitions with or without reserved scratch, and allocates nothing") {
  const test::gpu on;
  constexpr std::size_t count = 100'000;
  const auto resource = test::watch<device_space>();
  cubby::gpu_hash_map<int, int> map(count, resource, on.stream);
  test::force_route(map, bulk_route::partitioned);
  const auto numbers = test::sequence<int>(count);
  const auto keys = on.put(numbers);
  const auto insert = [&] { map.insert_or_apply_async(keys, keys, cubby::maximum{}, on.stream); };

  const std::size_t reserved = GENERATE_COPY(0, count, count / 3);
  map.reserve_scratch(reserved, on.stream);
  CHECK(map.scratch_bytes() <= reserved * 20 + (64 << 10));
  const std::size_t allocations = resource->allocations;
  const test::graph insertion(on.stream, insert);
  const test::graph erasure(on.stream, [&] { map.erase_async(keys, on.stream); });
  CHECK(insertion.nodes() > 3);  // The direct route has one.
  CHECK_FALSE(insertion.allocates());
  CHECK_FALSE(erasure.allocates());
  CHECK(resource->allocations == allocations);
  for (int replay = 0; replay < 2; ++replay) {
    insertion.replay();
    CHECK(test::same(looked_up(on, map, numbers, -1), numbers));
    erasure.replay();
    CHECK(map.size(on.stream) == 0);
  }
  map.reserve_scratch(0, on.stream);
  CHECK(map.scratch_bytes() == 0);
}
#endif
