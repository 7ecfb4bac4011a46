#include <cmath>

#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>

#include "relational/helpers.cuh"

namespace {

/// Associative, but not commutative: the map x -> scale x + shift.
struct affine {
  u32 scale;
  u32 shift;
};

struct compose {
  CUBBY_HD affine operator()(const affine& a, const affine& b) const {
    return {a.scale * b.scale, a.shift * b.scale + b.shift};
  }
};

struct exclusive_or {
  CUBBY_HD int operator()(int a, int b) const { return a ^ b; }
};

int whole_for(u32 row) { return static_cast<int>(cubby::detail::mix(row)); }
double real_for(u32 row) { return 1e9 + whole_for(row + 1) % 1000 / 7.0; }

/// Each aggregate of each group, from a list of its rows. The groups are in the order of
/// `first_rows`.
struct plain_groups {
  plain_groups(const std::vector<u32>& numbers, const std::vector<int>& first_rows)
      : row_groups(numbers.size()) {
    std::map<u32, std::vector<u32>> lists;
    for (u32 row = 0; row < numbers.size(); ++row) lists[numbers[row]].push_back(row);
    REQUIRE(first_rows.size() == lists.size());
    for (const int first : first_rows) add(lists.at(numbers.at(first)));
  }

  void add(const std::vector<u32>& rows) {
    for (const u32 row : rows) row_groups[row] = static_cast<int>(counts.size());
    const auto wholes = test::mapped(rows, whole_for);
    const auto reals = test::mapped(rows, real_for);
    const auto count = static_cast<long double>(rows.size());
    const long double mean = std::accumulate(reals.begin(), reals.end(), 0.0L) / count;
    long double deviations = 0;
    for (const double real : reals) deviations += (real - mean) * (real - mean);
    firsts.push_back(static_cast<int>(rows[0]));
    counts.push_back(static_cast<std::int64_t>(rows.size()));
    sums.push_back(std::accumulate(wholes.begin(), wholes.end(), std::int64_t{0}));
    means.push_back(static_cast<double>(mean));
    least.push_back(*std::min_element(wholes.begin(), wholes.end()));
    greatest.push_back(*std::max_element(reals.begin(), reals.end()));
    variances.push_back(static_cast<double>(deviations / count));
    parities.push_back(std::accumulate(wholes.begin(), wholes.end(), 0, exclusive_or{}));
  }

  std::vector<int> firsts, least, parities, row_groups;
  std::vector<std::int64_t> counts, sums;
  std::vector<double> means, greatest, variances;
};

template <class Keys, class Space, class... Option>
void check_every_aggregate(const test::context<Space>& on, const std::vector<u32>& numbers,
                           Option... option) {
  const Keys keys(on, numbers);
  const auto wholes = on.put(test::mapped(test::sequence<u32>(numbers.size()), whole_for));
  const auto reals = on.put(test::mapped(test::sequence<u32>(numbers.size()), real_for));
  const auto result = cubby::group_by<Space>(
      keys.columns(),
      cubby::aggregates(cubby::first_row{}, cubby::row_count{}, cubby::sum_of(wholes),
                        cubby::mean_of(reals), cubby::min_of(wholes), cubby::max_of(reals),
                        cubby::variance_of(reals, 0), cubby::reduction_of(wholes, exclusive_or{}),
                        cubby::group_of_row{}),
      option..., on.stream);
  const auto firsts = on.get(result.template get<0>());
  const plain_groups expected(numbers, firsts);
  REQUIRE(result.size() == firsts.size());
  CHECK(
      test::same(firsts, sizeof...(Option) == 0 ? expected.firsts : test::sorted(expected.firsts)));
  CHECK(test::same(on.get(result.template get<1>()), expected.counts));
  CHECK(test::same(on.get(result.template get<2>()), expected.sums));
  CHECK(test::near(on.get(result.template get<3>()), expected.means, 1e-10));
  CHECK(test::same(on.get(result.template get<4>()), expected.least));
  CHECK(test::same(on.get(result.template get<5>()), expected.greatest));
  CHECK(test::near(on.get(result.template get<6>()), expected.variances, 1e-5));
  CHECK(test::same(on.get(result.template get<7>()), expected.parities));
  CHECK(test::same(on.get(result.template get<8>()), expected.row_groups));
}

template <class Keys, class Space>
void check_first_rows(const test::context<Space>& on, const std::vector<u32>& numbers) {
  const auto result =
      cubby::group_by<Space>(Keys(on, numbers).columns(),
                             cubby::aggregates(cubby::first_row{}, cubby::row_count{}), on.stream);
  const auto firsts = on.get(result.template get<0>());
  const plain_groups expected(numbers, firsts);
  CHECK(test::same(firsts, expected.firsts));
  CHECK(test::same(on.get(result.template get<1>()), expected.counts));
}

template <class Space>
auto reproducible_results(const test::context<Space>& on, const std::vector<u32>& numbers) {
  const auto values = on.put(test::mapped(test::sequence<u32>(numbers.size()), [](u32 row) {
    return std::ldexp(whole_for(row), whole_for(row + 9) % 60);
  }));
  const auto result = cubby::group_by<Space>(
      on.put(numbers), cubby::aggregates(cubby::sum_of(values), cubby::variance_of(values)),
      cubby::reproducible, on.stream);
  auto both = on.get(result.template get<0>());
  for (const double variance : on.get(result.template get<1>())) both.push_back(variance);
  return both;
}

}  // namespace

TEST_IN_BOTH_SPACES("every aggregate of random tables matches a loop over each group") {
  const test::context<TestType> on;
  test::for_each_random_table([&](const std::vector<u32>& numbers) {
    check_every_aggregate<test::integer_keys<u32, TestType>>(on, numbers);
    check_every_aggregate<test::integer_keys<u32, TestType>>(on, numbers, cubby::reproducible);
  });
}

TEST_IN_BOTH_SPACES("random keys of every kind make the groups that std::map does") {
  const test::context<TestType> on;
  test::for_each_random_table([&](const std::vector<u32>& numbers) {
    check_first_rows<test::integer_keys<std::int64_t, TestType>>(on, numbers);
    check_first_rows<test::string_keys<TestType>>(on, numbers);
    check_first_rows<test::nullable_keys<TestType>>(on, numbers);
    check_first_rows<test::mixed_keys<TestType>>(on, numbers);
  });
}

HEAVY_TEST_IN_BOTH_SPACES("groups that a sample overlooks are not lost") {
  const test::context<TestType> on;
  const auto numbers =
      test::mapped(test::sequence<u32>(1'500'000), [](u32 n) { return n % 30 == 0 ? n : 1; });
  check_first_rows<test::integer_keys<std::int64_t, TestType>>(on, numbers);
}

#ifdef __CUDACC__
TEST_CASE("large inputs are aggregated in bins, with and without a popular key", "[heavy]") {
  const test::gpu on;
  const u32 distinct = GENERATE(20'000, 5'000'000);
  const auto numbers =
      test::random_numbers(2'200'000, distinct, GENERATE(test::spread::even, test::spread::hot), 3);
  check_every_aggregate<test::integer_keys<u32, device_space>>(on, numbers);
  check_first_rows<test::integer_keys<std::int64_t, device_space>>(on, numbers);
}

TEST_CASE("reproducible float results have the same bits in both spaces") {
  const test::gpu on;
  const auto numbers = test::random_numbers(test::rounds(200'000), 500, test::spread::hot, 5);
  CHECK(test::same(reproducible_results(on, numbers),
                   reproducible_results(test::context<host_space>(), numbers)));
}
#endif

TEST_IN_BOTH_SPACES("a reproducible group_by keeps the order of the rows, and its bits") {
  const test::context<TestType> on;
  const auto numbers = test::random_numbers(40'000, 40, test::spread::hot, 7);
  CHECK(test::same(reproducible_results(on, numbers), reproducible_results(on, numbers)));

  const auto maps = test::mapped(test::sequence<u32>(numbers.size()),
                                 [](u32 row) { return affine{2 * row + 1, row}; });
  std::map<u32, affine> oracle;
  for (std::size_t row = 0; row < maps.size(); ++row) {
    affine& total = oracle.emplace(numbers[row], affine{1, 0}).first->second;
    total = compose{}(total, maps[row]);
  }
  const auto result = cubby::group_by<TestType>(
      on.put(numbers), cubby::aggregates(cubby::reduction_of(on.put(maps), compose{})),
      cubby::reproducible, on.stream);
  CHECK(test::same(on.get(result.template get<0>()),
                   test::mapped(on.get(result.keys()), [&](u32 key) { return oracle.at(key); })));
}

TEST_IN_BOTH_SPACES("a group's keys come back as columns, with their nulls") {
  const test::context<TestType> on;
  const std::string long_word(50, 'w');
  const test::string_buffers<std::int64_t, TestType> words(
      on, {"", long_word, "junk", "", "other junk", long_word});
  const auto mask = on.template put<u32>({0b101011});
  const auto sizes = on.template put<short>({1, 2, 1, 1, 1, 3});
  const auto result = cubby::group_by<TestType, std::int64_t>(
      cubby::key_columns(cubby::nullable(words.column(), mask), sizes),
      cubby::aggregates(cubby::group_of_row{}), cubby::reproducible, on.stream);
  CHECK(test::words_in(on, result.keys()) ==
        std::vector<std::string>{"", long_word, "", long_word});
  CHECK(on.get(result.validity()) == std::vector<u8>{0b1011});
  CHECK(on.get(result.template keys<1>()) == std::vector<short>{1, 2, 1, 3});
  CHECK(on.get(result.template validity<1>()) == std::vector<u8>{0b1111});
  CHECK(on.get(result.template get<0>()) == std::vector<std::int64_t>{0, 1, 2, 0, 2, 3});

  // The second key's tag in the shared-memory table is the empty sentinel, and the last
  // one's in the global table.
  const auto distinct =
      cubby::group_by<TestType>(on.template put<u32>({4, 0xf3bcc908, 4, 0xf3bcc908, 0x84caa73b}),
                                cubby::aggregates(), on.stream);
  CHECK(test::sorted(on.get(distinct.keys())) == std::vector<u32>{4, 0x84caa73b, 0xf3bcc908});
  CHECK(distinct.validity().empty());
}

TEST_IN_BOTH_SPACES("aggregates are right at the ends of their types") {
  const test::context<TestType> on;
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float infinity = std::numeric_limits<float>::infinity();
  const auto floats = on.put({0.0F, -0.0F, 1.0F, -nan, -infinity});
  const auto bytes = on.template put<std::int8_t>({-128, -128, 127, 127, -1});
  const auto halves = on.template put<__half>({60'000.0F, 60'000.0F, 0.5F, 0.25F, -2.0F});
  const auto result = cubby::group_by<TestType>(
      on.put({0, 0, 1, 1, 2}),
      cubby::aggregates(cubby::min_of(floats), cubby::max_of(floats), cubby::sum_of(bytes),
                        cubby::mean_of(bytes), cubby::min_of(bytes), cubby::sum_of(halves),
                        cubby::variance_of(bytes)),
      cubby::reproducible, on.stream);
  CHECK(test::same(on.get(result.template get<0>()), {-0.0F, nan, -infinity}));
  CHECK(test::same(on.get(result.template get<1>()), {0.0F, nan, -infinity}));
  CHECK(on.get(result.template get<2>()) == std::vector<std::int64_t>{-256, 254, -1});
  CHECK(on.get(result.template get<3>()) == std::vector<double>{-128, 127, -1});
  CHECK(on.get(result.template get<4>()) == std::vector<std::int8_t>{-128, 127, -1});
  CHECK(on.get(result.template get<5>()) == std::vector<float>{120'000, 0.75F, -2});
  CHECK(test::same(on.get(result.template get<6>()), {0.0, 0.0, double{nan}}));
}

TEST_IN_BOTH_SPACES("typed aggregates skip nulls, and a group of nulls alone has a null") {
  const test::context<TestType> on;
  const auto numbers = on.template put<short>({9, 4, 7, 4, 1, 9, 9});
  const auto mask = on.template put<u8>({0b0011110});
  const auto values = cubby::nullable(numbers, mask);
  const auto check = [&](auto... option) {
    const auto result = cubby::group_by<TestType>(
        on.put({0, 0, 0, 0, 0, 0, 1}),
        cubby::aggregates(cubby::count_of(values), cubby::median_of(values),
                          cubby::distinct_count_of(values), cubby::argmin_of(values),
                          cubby::argmax_of(values), cubby::first_of(values), cubby::last_of(values),
                          cubby::standard_deviation_of(values, 0), cubby::max_of(values),
                          cubby::reduction_of(values, cubby::sum{})),
        option..., on.stream);
    const int full = on.get(result.keys())[0];
    const std::vector<u8> only_full{static_cast<u8>(1 << full)};
    CHECK(on.get(result.template get<0>())[full] == 4);
    CHECK(on.get(result.template get<0>())[1 - full] == 0);
    CHECK(on.get(result.template get<1>())[full] == 4);
    CHECK(std::isnan(on.get(result.template get<1>())[1 - full]));
    CHECK(on.get(result.template get<2>())[full] == 3);
    CHECK(on.get(result.template get<3>())[full] == 4);
    CHECK(on.get(result.template get<4>())[full] == 2);
    CHECK(on.get(result.template get<4>())[1 - full] == -1);
    CHECK(on.get(result.template get<5>())[full] == 4);
    CHECK(on.get(result.template get<6>())[full] == 1);
    CHECK(on.get(result.template get<7>())[full] == std::sqrt(4.5));
    CHECK(on.get(result.template get<8>())[full] == 7);
    CHECK(on.get(result.template get<9>())[full] == 16);
    CHECK(result.template result_validity<0>().empty());
    CHECK(on.get(result.template result_validity<5>()) == only_full);
    CHECK(on.get(result.template result_validity<8>()) == only_full);
    CHECK(on.get(result.template result_validity<9>()) == only_full);
  };
  check();
  check(cubby::reproducible);
}

TEST_IN_BOTH_SPACES("a NaN is the least, the greatest and the median value, and counts once") {
  const test::context<TestType> on;
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const auto values = on.put({1.0, nan, -nan, 0.0, -0.0, -1.0});
  const auto result = cubby::group_by<TestType>(
      on.put({0, 0, 0, 1, 1, 1}),
      cubby::aggregates(cubby::argmin_of(values), cubby::argmax_of(values),
                        cubby::median_of(values), cubby::distinct_count_of(values)),
      cubby::reproducible, on.stream);
  CHECK(on.get(result.template get<0>()) == std::vector{1, 5});
  CHECK(on.get(result.template get<1>()) == std::vector{1, 3});
  CHECK(test::same(on.get(result.template get<2>()), {nan, 0.0}));
  CHECK(on.get(result.template get<3>()) == std::vector<std::int64_t>{2, 2});
}

TEST_IN_BOTH_SPACES("keys of a user's type, and columns that are iterators, make their groups") {
  const test::context<TestType> on;
  const auto numbers = test::random_numbers(test::rounds(20'000), 900, test::spread::even, 6);
  const cubby::iterator_range rows(thrust::counting_iterator<int>(0), numbers.size());
  const auto check = [&](const auto& keys) {
    const auto result = cubby::group_by<TestType>(
        on.put(keys), cubby::aggregates(cubby::min_of(rows), cubby::row_count{}), on.stream);
    const auto firsts = on.get(result.template get<0>());
    const plain_groups expected(numbers, firsts);
    CHECK(test::same(firsts, expected.firsts));
    CHECK(test::same(on.get(result.template get<1>()), expected.counts));
    const auto found = on.get(result.keys());
    for (std::size_t i = 0; i < found.size(); ++i) {
      // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a group keeps its key's bytes
      REQUIRE(std::memcmp(&found[i], &keys[firsts[i]], sizeof found[i]) == 0);
    }
  };
  check(test::mapped(numbers, [](u32 n) { return test::clashing_key{n, 0}; }));
  check(test::mapped(numbers, [](u32 n) { return affine{n % 30, n / 30}; }));
}
