// The group_by whose types are known only at run time, beside a loop over each group.
#include <cmath>
#include <set>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "relational/helpers.cuh"

namespace {

using cubby::aggregate_kind;
using cubby::data_type;
using cubby::detail::relational::data_type_of;

/// Holds every value of every type exactly. A null is a NaN.
using exact = long double;
constexpr exact no_value = std::numeric_limits<exact>::quiet_NaN();

template <class T>
exact exactly(T value) {
  if constexpr (cubby::detail::is_half<T>) {
    return static_cast<float>(value);
  } else {
    return value;
  }
}

template <class T, class Space>
std::vector<T> elements_of(const test::context<Space>& on, const cubby::any_buffer<Space>& column) {
  return on.get(cubby::span<const T, Space>(reinterpret_cast<const T*>(column.data.data()),
                                            column.data.size() / sizeof(T)));
}

/// For a column of `T`, or of any type that an aggregate of those gives.
template <class T, class Space>
std::vector<exact> numbers_of(const test::context<Space>& on,
                              const cubby::any_buffer<Space>& column) {
  std::vector<exact> numbers;
  const auto read_as = [&](auto type) {
    if (column.type != data_type_of<decltype(type)>() || !numbers.empty()) return;
    for (const auto value : elements_of<decltype(type)>(on, column))
      numbers.push_back(exactly(value));
  };
  std::apply([&](auto... type) { (read_as(type), ...); },
             std::tuple<T, int, std::int64_t, std::uint64_t, float, double>());
  const auto mask = on.get(column.validity);
  for (std::size_t i = 0; i < numbers.size() && !mask.empty(); ++i) {
    if ((mask[i / 8] >> i % 8 & 1) == 0) numbers[i] = no_value;
  }
  return numbers;
}

exact plain_aggregate(aggregate_kind kind, const std::vector<u32>& all_rows,
                      const std::vector<exact>& column) {
  std::vector<u32> rows;
  std::copy_if(all_rows.begin(), all_rows.end(), std::back_inserter(rows),
               [&](u32 row) { return !std::isnan(column[row]); });
  const auto values = test::mapped(rows, [&](u32 row) { return column[row]; });
  const auto count = static_cast<exact>(values.size());
  const auto sum = [&] { return std::accumulate(values.begin(), values.end(), exact{0}); };
  const auto variance = [&] {
    exact mean = 0;
    exact squares = 0;
    for (const exact value : values) mean += (value - values[0]) / count;
    for (const exact value : values)
      squares += (value - values[0] - mean) * (value - values[0] - mean);
    return count < 2 ? no_value : squares / (count - 1);
  };
  const auto least = std::min_element(values.begin(), values.end());
  const auto most = std::max_element(values.begin(), values.end());
  if (kind == aggregate_kind::row_count) return static_cast<exact>(all_rows.size());
  if (kind == aggregate_kind::first_row) return all_rows[0];
  if (kind == aggregate_kind::count) return count;
  if (kind == aggregate_kind::sum) return sum();
  if (kind == aggregate_kind::distinct_count) return std::set(values.begin(), values.end()).size();
  if (kind == aggregate_kind::argmin)
    return rows.empty() ? exact{-1} : rows[least - values.begin()];
  if (kind == aggregate_kind::argmax) return rows.empty() ? exact{-1} : rows[most - values.begin()];
  if (values.empty()) return no_value;
  if (kind == aggregate_kind::mean) return sum() / count;
  if (kind == aggregate_kind::variance) return variance();
  if (kind == aggregate_kind::standard_deviation) return std::sqrt(variance());
  if (kind == aggregate_kind::min) return *least;
  if (kind == aggregate_kind::max) return *most;
  if (kind == aggregate_kind::first) return values.front();
  if (kind == aggregate_kind::last) return values.back();
  const auto sorted = test::sorted(values);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

/// A seventh of the rows are null. Integers of 64 bits are too large for a `double`, and close.
template <class T, class Space>
struct random_values {
  random_values(const test::context<Space>& on, std::size_t rows, u32 seed) {
    const auto numbers = test::random_numbers(rows, 700, test::spread::even, seed);
    const auto values = test::mapped(numbers, [](u32 n) {
      if constexpr (std::is_integral_v<T>) {
        return static_cast<T>(sizeof(T) == 8 ? (u64{1} << 41) + n : n * 0x9e3779b1U);
      } else {
        return static_cast<T>(static_cast<float>(n) / 8 - 40);
      }
    });
    for (std::size_t row = 0; row < rows; ++row)
      plain.push_back(numbers[row] % 7 == 0 ? no_value : exactly(values[row]));
    data = on.put(values);
    mask = on.put(test::mask_of(numbers, [](u32 n) { return n % 7 == 0; }));
  }

  [[nodiscard]] cubby::any_column column() const {
    return {data_type_of<T>(), data.data(), data.size(), mask.data(), 5};
  }

  std::vector<exact> plain;
  cubby::buffer<T, Space> data;
  cubby::buffer<u8, Space> mask;
};

std::vector<aggregate_kind> every_kind() {
  std::vector<aggregate_kind> kinds{aggregate_kind::row_count};
  for (int kind = 3; kind < 16; ++kind) kinds.push_back(static_cast<aggregate_kind>(kind));
  return kinds;
}

template <class T, class Space>
cubby::any_column column_of(const cubby::buffer<T, Space>& numbers) {
  return {data_type_of<T>(), numbers.data(), numbers.size()};
}

/// Each aggregate has the next of `columns` columns. A row's keys are equal where its numbers are.
template <class T, class Space>
void check_aggregates(const test::context<Space>& on, const std::vector<cubby::any_column>& keys,
                      const std::vector<u32>& numbers, const std::vector<aggregate_kind>& kinds,
                      const cubby::group_by_options& options, u32 columns = 1) {
  std::vector<random_values<T, Space>> values;
  values.reserve(columns);
  for (u32 seed = 0; seed < columns; ++seed) values.emplace_back(on, numbers.size(), seed);
  std::vector<cubby::any_aggregate> wanted{{aggregate_kind::group_of_row}};
  for (std::size_t k = 0; k < kinds.size(); ++k)
    wanted.push_back({kinds[k], values[k % columns].column()});
  const auto found = cubby::group_by<Space>(keys, wanted, options, on.stream);

  const auto row_groups = elements_of<int>(on, found.results[0]);
  std::vector<std::vector<u32>> lists(found.size);
  for (u32 row = 0; row < numbers.size(); ++row) lists.at(row_groups[row]).push_back(row);
  auto distinct = test::sorted(numbers);
  REQUIRE(found.size ==
          std::size_t(std::unique(distinct.begin(), distinct.end()) - distinct.begin()));
  const auto first_in_group = [&](u32 row) { return numbers[lists[row_groups[row]][0]]; };
  REQUIRE(test::same(test::mapped(test::sequence<u32>(numbers.size()), first_in_group), numbers));
  if (options.in_order) CHECK(std::is_sorted(lists.begin(), lists.end()));

  for (std::size_t k = 0; k < kinds.size(); ++k) {
    const auto results = numbers_of<T>(on, found.results[k + 1]);
    REQUIRE(results.size() == found.size);
    const data_type type = found.results[k + 1].type;
    const exact tolerance = type == data_type::float64   ? 1e-11
                            : type == data_type::float32 ? 1e-7
                                                         : 0;
    for (std::size_t group = 0; group < found.size; ++group) {
      const exact expected = plain_aggregate(kinds[k], lists[group], values[k % columns].plain);
      if (std::isnan(expected)
              ? std::isnan(results[group])
              : std::abs(results[group] - expected) <= tolerance * std::abs(expected))
        continue;
      FAIL("aggregate " << k << " of group " << group << " is " << results[group] << ", not "
                        << expected);
    }
  }
}

}  // namespace

TEST_IN_BOTH_SPACES("each aggregate of each type of nullable values matches a loop") {
  const test::context<TestType> on;
  u32 round = 0;
  test::for_each_random_table([&](const std::vector<u32>& numbers) {
    const auto keys = on.put(numbers);
    const auto check = [&](auto type) {
      const cubby::group_by_options options{round % 2 == 0, round % 3 == 0};
      if (++round % 3 != 1 && numbers.size() > 1000) return;
      check_aggregates<decltype(type)>(on, {column_of(keys)}, numbers, every_kind(), options);
    };
    std::apply([&](auto... type) { (check(type), ...); },
               std::tuple<std::int8_t, u16, int, u32, std::int64_t, std::uint64_t, __half,
                          __nv_bfloat16, float, double>());
  });
}

TEST_IN_BOTH_SPACES("more aggregates than one pass takes have one order of groups") {
  const test::context<TestType> on;
  const auto numbers = test::random_numbers(5000, 300, test::spread::even, 1);
  const auto keys = on.put(numbers);
  std::vector<aggregate_kind> kinds;
  for (int copy = 0; copy < 4; ++copy) {
    for (const aggregate_kind kind : every_kind()) kinds.push_back(kind);
  }
  check_aggregates<std::int64_t>(on, {column_of(keys)}, numbers, kinds, {}, 19);
}

TEST_IN_BOTH_SPACES("wide keys that are nearly all distinct have every aggregate") {
  const test::context<TestType> on;
  const auto numbers = test::random_numbers(test::rounds(30'000), 400'000, test::spread::even, 3);
  const auto keys = on.put(test::mapped(numbers, [](u32 n) { return u64{n}; }));
  check_aggregates<double>(on, {column_of(keys), column_of(keys)}, numbers, every_kind(),
                           {true, GENERATE(false, true)});
}

HEAVY_TEST_IN_BOTH_SPACES("large wide keys make their groups, however far apart their values are") {
  const test::context<TestType> on;
  const auto [distinct, step] =
      GENERATE(table<u32, std::int64_t>({{5000, 1},
                                         {200'000, -(std::int64_t{1} << 20)},
                                         {5000, std::int64_t{1} << 40},
                                         {400'000, std::int64_t{1} << 40}}));
  auto numbers = test::random_numbers(2'200'000, distinct, test::spread::even, 5);
  numbers.back() = 2 * distinct;  // Outside the range of the first rows.
  const auto low =
      on.put(test::mapped(numbers, [step = step](u32 n) { return std::int64_t{n % 70} * step; }));
  const auto high = on.put(
      test::mapped(numbers, [step = step](u32 n) { return (std::int64_t{n / 70} - 9) * step; }));
  check_aggregates<int>(on, {column_of(low), column_of(high)}, numbers, {aggregate_kind::sum},
                        {true});
}

HEAVY_TEST_IN_BOTH_SPACES("a few groups have most rows, and the other rows are distinct") {
  const test::context<TestType> on;
  const auto numbers = test::mapped(test::sequence<u32>(4'000'000),
                                    [](u32 row) { return row % 31 == 0 ? row + 100 : row % 100; });
  const auto keys = on.put(numbers);
  check_aggregates<double>(on, {column_of(keys)}, numbers, {aggregate_kind::sum}, {true});
}

TEST_IN_BOTH_SPACES("groups that first appear all over a table come in order") {
  const test::context<TestType> on;
  const u32 run = GENERATE(3, 11);
  const auto numbers = test::mapped(test::sequence<u32>(140'000), [&](u32 row) {
    return (row / run - row % 2 * (row / run / 2)) * 0x9e3779b1U;
  });
  const auto keys = on.put(numbers);
  check_aggregates<int>(on, {column_of(keys)}, numbers, {aggregate_kind::first_row}, {true});
}

TEST_IN_BOTH_SPACES("keys of several columns come back, whether or not they fit a word") {
  const test::context<TestType> on;
  const auto numbers = test::random_numbers(9000, 2000, test::spread::even, 2);
  const auto low = on.put(test::mapped(numbers, [](u32 n) { return static_cast<u8>(n % 10); }));
  const auto middle =
      on.put(test::mapped(numbers, [](u32 n) { return static_cast<short>(-(n / 10)); }));
  const auto same = on.template filled<int>(numbers.size(), -7);
  std::vector<cubby::any_column> keys{column_of(low), column_of(middle)};
  for (int more = 0; more < 3; ++more, keys.push_back(column_of(same))) {
    const auto found =
        cubby::group_by<TestType>(keys, {{aggregate_kind::first_row}}, {}, on.stream);
    const auto firsts = elements_of<u32>(on, found.results[0]);
    CHECK(found.size == std::set(numbers.begin(), numbers.end()).size());
    CHECK(test::same(elements_of<u8>(on, found.keys[0]), test::mapped(firsts, [&](u32 row) {
                       return static_cast<u8>(numbers[row] % 10);
                     })));
    CHECK(test::same(elements_of<short>(on, found.keys[1]), test::mapped(firsts, [&](u32 row) {
                       return static_cast<short>(-(numbers[row] / 10));
                     })));
    if (more != 0) CHECK(elements_of<int>(on, found.keys.back()) == std::vector(found.size, -7));
  }
}

TEST_IN_BOTH_SPACES("NaN and negative codes can mark null keys, which are dropped on request") {
  const test::context<TestType> on;
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const auto floats = on.put({-0.0F, nan, 0.0F, -nan, 2.0F, 2.0F});
  const auto codes = on.template put<std::int8_t>({1, 1, 1, 1, -1, -2});
  const auto wide = on.template filled<double>(6, 1);
  std::vector<cubby::any_column> keys{column_of(floats), column_of(codes)};
  keys[0].nulls = cubby::null_marker::nan;
  keys[1].nulls = cubby::null_marker::negative;
  if (GENERATE(false, true)) keys.push_back(column_of(wide));
  const auto group = [&](bool drops) {
    return cubby::group_by<TestType>(keys, {{aggregate_kind::group_of_row}}, {true, false, drops},
                                     on.stream);
  };
  const auto kept = group(false);
  CHECK(elements_of<int>(on, kept.results[0]) == std::vector{0, 1, 0, 1, 2, 2});
  CHECK(test::same(elements_of<float>(on, kept.keys[0]), {-0.0F, nan, 2.0F}));
  CHECK(on.get(kept.keys[1].validity) == std::vector<u8>{0b011});
  const auto dropped = group(true);
  CHECK(elements_of<int>(on, dropped.results[0]) == std::vector{0, -1, 0, -1, -1, -1});
  CHECK(dropped.keys[1].validity.empty());
}

TEST_IN_BOTH_SPACES("aggregates of times are exact, and NaT where there is none") {
  const test::context<TestType> on;
  constexpr std::int64_t nat = std::numeric_limits<std::int64_t>::min();
  constexpr std::int64_t late = std::numeric_limits<std::int64_t>::max() - 100;
  const auto keys = on.put({0, 0, 0, 0, 1});
  const auto ticks = on.template put<std::int64_t>({late + 1, nat, late + 5, late + 9, nat});
  const cubby::any_column times{data_type::time,        ticks.data(), 5, nullptr, 0,
                                cubby::null_marker::nan};
  const auto of = [&](aggregate_kind kind) {
    const auto found =
        cubby::group_by<TestType>({column_of(keys)}, {{kind, times}}, {true}, on.stream);
    CHECK(found.results[0].type == data_type::time);
    return elements_of<std::int64_t>(on, found.results[0]);
  };
  CHECK(of(aggregate_kind::mean) == std::vector{late + 5, nat});
  CHECK(of(aggregate_kind::median) == std::vector{late + 5, nat});
  CHECK(of(aggregate_kind::standard_deviation) == std::vector<std::int64_t>{4, nat});
  CHECK(of(aggregate_kind::min) == std::vector{late + 1, nat});
  CHECK(of(aggregate_kind::last) == std::vector{late + 9, nat});
  CHECK_ERROR(of(aggregate_kind::sum), cubby::capacity_error,
              "in group 0, the column of aggregate 0 adds up to 27670116110564327136");
}

TEST_IN_BOTH_SPACES("a variance is accurate when a group starts with an outlier") {
  const test::context<TestType> on;
  auto values =
      test::mapped(test::sequence<u32>(test::rounds(1'000'000)), [](u32 n) { return n % 3 / 7.0; });
  values[0] = 1e9;
  const auto keys = on.filled(values.size(), 0);
  const auto column = on.put(values);
  const auto found =
      cubby::group_by<TestType>({column_of(keys)}, {{aggregate_kind::variance, column_of(column)}},
                                {false, GENERATE(false, true)}, on.stream);
  const exact expected = plain_aggregate(
      aggregate_kind::variance, test::sequence<u32>(values.size()), {values.begin(), values.end()});
  CHECK(test::near(elements_of<double>(on, found.results[0]),
                   std::vector{static_cast<double>(expected)}, 1e-9));
}

TEST_IN_BOTH_SPACES("strings have a count, a first, a last and a distinct count") {
  const test::context<TestType> on;
  const std::string long_word(3000, 'w');
  const test::string_buffers<int, TestType> words(on, {"null", "a", long_word, "a", "", "null"});
  const auto mask = on.template put<u8>({0b011110});
  const auto keys = on.put({5, 5, 5, 5, 5, 6});
  const cubby::any_column text{data_type::string,    words.bytes.data(), 6, mask.data(), 0, {},
                               words.offsets.data(), words.bytes.size()};
  const auto found = cubby::group_by<TestType>({column_of(keys)},
                                               {{aggregate_kind::count, text},
                                                {aggregate_kind::distinct_count, text},
                                                {aggregate_kind::first, text}},
                                               {true}, on.stream);
  CHECK(elements_of<std::int64_t>(on, found.results[0]) == std::vector<std::int64_t>{4, 0});
  CHECK(elements_of<std::int64_t>(on, found.results[1]) == std::vector<std::int64_t>{3, 0});
  CHECK(elements_of<char>(on, found.results[2]) == std::vector{'a'});
  CHECK(on.get(found.results[2].validity) == std::vector<u8>{0b01});
}

TEST_IN_BOTH_SPACES("a column that does not fit its place is named") {
  const test::context<TestType> on;
  const auto three = on.put({1, 2, 3});
  const auto two = on.put({1.0, 2.0});
  const auto run = [&](const cubby::any_column& key, const cubby::any_aggregate& wanted) {
    return cubby::group_by<TestType>({key}, {{aggregate_kind::row_count}, wanted}, {}, nullptr,
                                     on.stream);
  };
  cubby::any_column named = column_of(two);
  CHECK_ERROR(run(column_of(three), {aggregate_kind::sum, named}), cubby::invalid_argument,
              "the column of aggregate 1 has 2 elements, but 3 are needed");
  named.name = "price";
  named.nulls = cubby::null_marker::negative;
  CHECK_ERROR(run(named, {}), cubby::invalid_argument, "price marks nulls by negative values");
  const cubby::any_column text{data_type::string, three.data(), 2, nullptr, 0, {}, three.data(), 2};
  CHECK_ERROR(run(column_of(two), {aggregate_kind::mean, text}), cubby::invalid_argument,
              "aggregate 1 has strings");
  CHECK_ERROR(run(text, {}), cubby::invalid_argument, "string 1 has the offsets 2 and 3");
  CHECK_ERROR(run({data_type::int32, nullptr, 3}, {}), cubby::invalid_argument,
              "key column 0 is null");
  CHECK_ERROR(cubby::group_by<TestType>({}, {}), cubby::invalid_argument, "1 to 32 columns, not 0");
}

#ifdef __CUDACC__
// Records this wide leave a block room for few groups, so these sizes take every route: no
// partition, one or two, several passes over a bin, and bins that a hot key splits.
TEST_CASE("every route of a large group-by matches a loop", "[heavy]") {
  const test::gpu on;
  const auto [distinct, kind] = GENERATE(table<u32, test::spread>({{300, test::spread::even},
                                                                   {1500, test::spread::sorted},
                                                                   {30'000, test::spread::hot},
                                                                   {900'000, test::spread::even},
                                                                   {1, test::spread::unique}}));
  CAPTURE(distinct, kind);
  const auto numbers = test::random_numbers(2'200'000, distinct, kind, 4);
  const auto narrow = on.put(numbers);
  const auto wide = on.put(test::mapped(numbers, [](u32 n) { return u64{n} << 31; }));
  std::vector kinds(6, aggregate_kind::variance);
  kinds.insert(kinds.end(), {aggregate_kind::sum, aggregate_kind::argmax, aggregate_kind::last,
                             aggregate_kind::min});
  const bool is_narrow = distinct % 900 != 0;
  check_aggregates<float>(on, {is_narrow ? column_of(narrow) : column_of(wide)}, numbers, kinds,
                          {is_narrow}, 6);
}
#endif
