#include <unordered_map>

#include <cuda/std/array>
#include <cuda/std/utility>

#include <cubby/hash/map.cuh>

#include "relational/helpers.cuh"

namespace {

/// Inserts two halves, the second in order of appearance, and looks up more than was inserted.
template <class Keys, class Id = std::int32_t, class Space>
void check_index(const test::context<Space>& on, const std::vector<u32>& numbers) {
  cubby::key_index<typename Keys::type, Space, Id> index(0, on.stream);
  std::map<u32, Id> oracle;
  const auto middle = numbers.begin() + static_cast<std::ptrdiff_t>(numbers.size() / 2);
  for (const bool in_order : {false, true}) {
    const std::vector<u32> batch(in_order ? middle : numbers.begin(),
                                 in_order ? numbers.end() : middle);
    cubby::buffer<Id, Space> ids(batch.size(), on.stream);
    const std::size_t before = oracle.size();
    // The keys are gone after this statement, so the index must have its own strings.
    const std::size_t added =
        in_order ? index.insert(Keys(on, batch).columns(), ids, cubby::first_appearance, on.stream)
                 : index.insert(Keys(on, batch).columns(), ids, on.stream);
    const auto given = on.get(ids);
    std::vector<Id> expected(batch.size(), -1);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (!Keys::is_null(batch[i]))
        expected[i] = oracle.emplace(batch[i], in_order ? static_cast<Id>(oracle.size()) : given[i])
                          .first->second;
    }
    REQUIRE(test::same(given, expected));
    REQUIRE(added == oracle.size() - before);
  }
  std::vector<Id> all;
  all.reserve(oracle.size());
  for (const auto& [number, id] : oracle) all.push_back(id);
  REQUIRE(test::same(test::sorted(all), test::sequence<Id>(index.size(on.stream))));

  const auto queries = test::sequence<u32>(numbers.size() + 50);
  cubby::buffer<Id, Space> ids(queries.size(), on.stream);
  index.lookup(Keys(on, queries).columns(), ids, on.stream);
  REQUIRE(test::same(on.get(ids), test::mapped(queries, [&](u32 n) {
                       return oracle.count(n) != 0 ? oracle.at(n) : -1;
                     })));
}

using voxel = cuda::std::array<int, 3>;

template <class Space>
struct number_voxels {
  cubby::key_index_view<voxel, Space> index;
  int* ids;

  CUBBY_HD void operator()(std::size_t i) const {
    ids[i] = index.insert({static_cast<int>(i % 10), static_cast<int>(i % 7), -1});
  }
};

template <class Space>
struct measure_word {
  cubby::const_key_index_view<cubby::string_key, Space> index;
  int* out;

  CUBBY_HD void operator()(std::size_t) const {
    const int id = index.find({"a string that is too long to be inline", 38});
    out[0] = id;
    out[1] = static_cast<u8>(index.key(id).data()[37]);
    out[2] = index.find({"a string that is too long to be inlinE", 38});
  }
};

}  // namespace

TEST_IN_BOTH_SPACES("a key_index numbers random keys of every kind as std::map does") {
  const test::context<TestType> on;
  test::for_each_random_table([&](const std::vector<u32>& numbers) {
    check_index<test::integer_keys<u32, TestType>>(on, numbers);
    check_index<test::integer_keys<std::int64_t, TestType>, std::int64_t>(on, numbers);
    check_index<test::string_keys<TestType>>(on, numbers);
    check_index<test::nullable_keys<TestType>>(on, numbers);
    check_index<test::mixed_keys<TestType>>(on, numbers);
  });
}

HEAVY_TEST_IN_BOTH_SPACES("a key_index numbers alike where the CPU goes from one thread to all") {
  const test::context<TestType> on;
  // One half of the batch is at the limit, and the other just past it.
  const auto numbers = test::random_numbers(2 * cubby::detail::relational::max_serial_rows + 1,
                                            30'000, test::spread::even, 3);
  check_index<test::string_keys<TestType>>(on, numbers);
  check_index<test::nullable_keys<TestType>>(on, numbers);
  check_index<test::mixed_keys<TestType>>(on, numbers);
}

HEAVY_TEST_IN_BOTH_SPACES("a key_index grows between the chunks of one batch") {
  const test::context<TestType> on;
  const auto numbers =
      test::random_numbers(1'300'000, 400'000, GENERATE(test::spread::even, test::spread::hot), 1);
  check_index<test::integer_keys<u32, TestType>>(on, numbers);
}

HEAVY_TEST_IN_BOTH_SPACES("ids follow first appearances through the chunks of a growing batch") {
  const test::context<TestType> on;
  // There are four chunks, and the second counts the keys to come.
  const auto numbers = test::random_numbers(4'000'000, 3'000'000, test::spread::even, 2);
  cubby::key_index<u32, TestType> index(0, on.stream);
  auto ids = on.filled(numbers.size(), 0);
  index.insert(on.put(numbers), ids, cubby::first_appearance, on.stream);
  std::unordered_map<u32, int> oracle;
  std::vector<u32> distinct;
  const auto expected = test::mapped(numbers, [&](u32 number) {
    const auto [entry, is_new] = oracle.emplace(number, static_cast<int>(distinct.size()));
    if (is_new) distinct.push_back(number);
    return entry->second;
  });
  CHECK(test::same(on.get(ids), expected));
  CHECK(test::same(on.get(index.keys(on.stream)), distinct));
  CHECK(index.capacity() < 2 * distinct.size());
  index.lookup(on.put(numbers), ids, on.stream);
  CHECK(test::same(on.get(ids), expected));
}

TEST_IN_BOTH_SPACES("a key_index gives its keys back by id") {
  const test::context<TestType> on;
  auto ids = on.filled(4, 0);
  cubby::key_index<float, TestType> floats(0, on.stream);
  floats.insert(on.put({2.5F, -0.0F, 2.5F, 0.0F}), ids, cubby::first_appearance, on.stream);
  CHECK(test::same(on.get(floats.keys(on.stream)), {2.5F, 0.0F}));

  const std::string long_word = "a string that is too long to be inline";
  cubby::key_index<cubby::string_key, TestType> words(0, on.stream);
  words.insert(test::string_buffers<int, TestType>(on, {"b", "", long_word, "b"}).column(), ids,
               cubby::first_appearance, on.stream);
  words.reserve(1000, on.stream);
  CHECK(test::words_in(on, words.keys(on.stream).keys()) ==
        std::vector<std::string>{"b", "", long_word});
  on.for_each_index(1, measure_word<TestType>{words.const_view(), ids.data()});
  CHECK(on.get(ids) == std::vector<int>{2, 'e', -1, 0});

  cubby::key_index<cubby::composite_key<short, int>, TestType> pairs(0, on.stream);
  pairs.insert(cubby::key_columns(on.template put<short>({1, 1, 2, 1}), on.put({5, 6, 5, 5})), ids,
               cubby::first_appearance, on.stream);
  const auto columns = pairs.keys(on.stream);
  CHECK(on.get(columns.template keys<0>()) == std::vector<short>{1, 1, 2});
  CHECK(on.get(columns.template keys<1>()) == std::vector{5, 6, 5});
  pairs.clear(on.stream);
  CHECK(pairs.keys(on.stream).size() == 0);
}

TEST_IN_BOTH_SPACES("threads that insert one key through a view all get its id") {
  const test::context<TestType> on;
  cubby::key_index<voxel, TestType> index(70, on.stream);
  auto ids = on.filled(50'000, -1);
  on.for_each_index(ids.size(), number_voxels<TestType>{index.view(), ids.data()});
  const auto keys = on.get(index.keys(on.stream));
  REQUIRE(keys.size() == 70);
  const auto given = on.get(ids);
  const auto rows = test::sequence<u32>(ids.size());
  CHECK(test::same(test::mapped(rows, [&](u32 i) { return keys.at(given[i]); }),
                   test::mapped(rows, [](u32 i) {
                     return voxel{static_cast<int>(i % 10), static_cast<int>(i % 7), -1};
                   })));
}

TEST_IN_BOTH_SPACES("an insertion that cannot grow keeps what fits, and gives the rest -1") {
  const test::context<TestType> on;
  cubby::key_index<int, TestType> index(100, on.stream);
  const auto keys = on.put(test::sequence<int>(1000));
  auto ids = on.filled(1000, 0);
  index.insert_async(keys, ids, on.stream);
  const auto first = on.get(ids);
  const auto rejected = static_cast<std::size_t>(std::count(first.begin(), first.end(), -1));
  CHECK_ERROR(index.size(on.stream), cubby::capacity_error, std::to_string(rejected) + " keys");
  CHECK(index.size(on.stream) == 1000 - rejected);
  CHECK(rejected <= 900);
  CHECK(index.insert(keys, ids, on.stream) == rejected);
  CHECK(index.take_rejected(on.stream) == rejected);
  CHECK(index.take_rejected(on.stream) == 0);
  auto second = on.get(ids);
  CHECK(test::same(test::sorted(second), test::sequence<int>(1000)));
  for (std::size_t i = 0; i < 1000; ++i) second[i] = first[i] == -1 ? -1 : second[i];
  CHECK(test::same(second, first));

  cubby::key_index<int, TestType> small(0, on.stream);
  small.keep_what_fits(on.stream);
  small.insert_async(keys, ids, on.stream);
  REQUIRE(small.size(on.stream) < 1000);
  small.clear(on.stream);
  CHECK(small.take_rejected(on.stream) == 0);
}

TEST_IN_BOTH_SPACES("an index's next plain call throws for rows that found no room, once") {
  using Index = cubby::key_index<int, TestType>;
  const test::context<TestType> on;
  const auto keys = on.put(test::sequence<int>(1000));
  auto ids = on.filled(1000, 0);
  const std::function<void(Index&)> plain_calls[] = {
      [&](Index& index) { static_cast<void>(index.keys(on.stream)); },
      [&](Index& index) { index.lookup(keys, ids, on.stream); },
      [&](Index& index) { index.insert(keys, ids, on.stream); },
      [&](Index& index) { index.reserve(5000, on.stream); },
      [&](Index& index) { index.clear(on.stream); }};
  for (const auto& plain_call : plain_calls) {
    CAPTURE(&plain_call - plain_calls);
    Index index(100, on.stream);
    index.insert_async(keys, ids, on.stream);
    index.clear_async(on.stream);
    CHECK_THROWS_AS(plain_call(index), cubby::capacity_error);
    CHECK(index.size(on.stream) == 0);

    index.insert_async(keys, ids, on.stream);
    CHECK(index.take_rejected(on.stream) != 0);
    CHECK_NOTHROW(plain_call(index));
  }
}

TEST_IN_BOTH_SPACES("keys with one hash are still told apart, though the estimate is far too low") {
  const test::context<TestType> on;
  const auto keys = on.put(test::mapped(test::sequence<u32>(6000), [](u32 n) {
    return test::clashing_key{n % 3000, static_cast<float>(n)};
  }));
  cubby::key_index<test::clashing_key, TestType> index(0, on.stream);
  auto ids = on.filled(6000, 0);
  CHECK(index.insert(keys, ids, cubby::first_appearance, on.stream) == 3000);
  CHECK(test::same(on.get(ids), test::mapped(test::sequence<u32>(6000),
                                             [](u32 n) { return static_cast<int>(n % 3000); })));
  CHECK(on.get(index.keys(on.stream))[7].unused == 7);
  CHECK(index.take_rejected(on.stream) == 0);
}

TEST_IN_BOTH_SPACES("pairs and arrays are a map's keys, whatever their padding, zeros and NaNs") {
  const test::context<TestType> on;
  using padded = cuda::std::pair<char, double>;
  const double nan = std::numeric_limits<double>::quiet_NaN();
  std::vector<padded> keys(5);
  std::memset(static_cast<void*>(keys.data()), 0x5a, 2 * sizeof(padded));
  const padded given[] = {{'a', 0.0}, {'a', nan}, {'a', -0.0}, {'a', -nan}, {'b', 0.0}};
  for (std::size_t i = 0; i < keys.size(); ++i)
    std::tie(keys[i].first, keys[i].second) = std::pair(given[i].first, given[i].second);
  CHECK(cubby::hash_map<padded, int, TestType>(0, on.stream)
            .insert(on.put(keys), on.filled(5, 1), on.stream) == 3);

  using point = cuda::std::array<float, 2>;
  CHECK(cubby::hash_map<point, int, TestType>(0, on.stream)
            .insert(on.template put<point>({{0, 1}, {1, 0}, {-0.0F, 1}}), on.filled(3, 1),
                    on.stream) == 2);

  using edge = cuda::std::pair<int, int>;
  cubby::hash_map<edge, int, TestType> edges(1000, on.stream);
  CHECK(edges.insert(on.template put<edge>({{1, 2}, {2, 1}, {-1, -1}, {1, 2}}), on.filled(4, 1),
                     on.stream) == 3);
  CHECK(edges.memory_bytes() ==
        cubby::hash_map<u64, int, TestType>(1000, on.stream).memory_bytes());
}
