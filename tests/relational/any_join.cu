// The join whose types are known only at run time, beside a list of the rows of each key.
#include <cmath>

#include "relational/helpers.cuh"

namespace {

using cubby::join_kind;

constexpr join_kind every_join[] = {join_kind::inner, join_kind::left, join_kind::right,
                                    join_kind::outer, join_kind::semi, join_kind::anti};

/// The values of `scattered` keys fill their types. The others' can be coded in fewer bits.
enum class key_shape : u8 {
  int32,
  int64,
  nullable,
  real,
  two_narrow,
  two_int32,
  two_int64,
  scattered_int32,
  scattered_pair,
  wide,
  string
};

std::vector<key_shape> every_shape() {
  return test::mapped(test::sequence<u32>(static_cast<u32>(key_shape::string) + 1),
                      [](u32 n) { return static_cast<key_shape>(n); });
}

bool has_null_key(key_shape shape, u32 number) {
  return number % 11 == 2 && (shape == key_shape::nullable || shape >= key_shape::two_int32);
}

/// Two rows have equal keys where their numbers are equal. The two sides differ in their strings'
/// offsets, and in the signs of their zeros and NaNs.
template <class Space>
class join_side {
 public:
  join_side(const test::context<Space>& on, key_shape shape, const std::vector<u32>& numbers,
            bool is_left)
      : on_(on),
        numbers_(numbers),
        mask_(on.put(test::mask_of(numbers, [](u32 n) { return n % 11 == 2; }))) {
    const float sign = is_left ? 1 : -1;
    switch (shape) {
      case key_shape::int32:
        add([](u32 n) { return static_cast<int>(n) - 9; });
        break;
      case key_shape::int64:
        add([](u32 n) { return ~(u64{n} << 31); });
        break;
      case key_shape::nullable:
        add([](u32 n) { return static_cast<int>(n % 11 == 2 ? 0 : n); });
        break;
      case key_shape::real:
        add([&](u32 n) {
          return n > 1 ? static_cast<float>(n) : std::copysign(n == 0 ? 0 : NAN, sign);
        });
        break;
      case key_shape::two_narrow:
        add([](u32 n) { return static_cast<u8>(n); });
        add([](u32 n) { return static_cast<u16>(n >> 8); });
        break;
      case key_shape::two_int32:
        add([](u32 n) { return n % 7; });
        add([](u32 n) { return n % 11 == 2 ? -1 : static_cast<int>(n / 7 * 3); });
        columns.back().nulls = cubby::null_marker::negative;
        return;
      case key_shape::two_int64:
        add([](u32 n) { return std::int64_t{n % 7} * 1'000'000'000 - 5; });
        add([](u32 n) { return u64{n / 7}; });
        break;
      case key_shape::scattered_int32:
        add([](u32 n) { return n % 11 == 2 ? ~0U : ~cubby::detail::mix(n); });
        break;
      case key_shape::scattered_pair:
        add([](u32 n) { return cubby::detail::mix(n % 7); });
        add([](u32 n) { return cubby::detail::mix(n / 7); });
        break;
      case key_shape::wide:
        add([](u32 n) { return n % 7; });
        add([&](u32 n) { return n < 7 ? sign * 0.0 : static_cast<double>(n - n % 7); });
        break;
      case key_shape::string:
        is_left ? add_strings<std::int32_t>(cubby::data_type::string)
                : add_strings<std::int64_t>(cubby::data_type::large_string);
    }
    if (!has_null_key(shape, 2)) return;
    columns.back().validity = mask_.data();
    columns.back().first_bit = 5;
  }

  std::vector<cubby::any_column> columns;

 private:
  template <class Function>
  void add(const Function& function) {
    using T = decltype(function(0));
    const auto values =
        std::make_shared<cubby::buffer<T, Space>>(on_.put(test::mapped(numbers_, function)));
    columns.push_back(
        {cubby::detail::relational::data_type_of<T>(), values->data(), values->size()});
    memory_.push_back(values);
  }

  template <class Offset>
  void add_strings(cubby::data_type type) {
    const auto text = std::make_shared<test::string_buffers<Offset, Space>>(
        on_, test::mapped(numbers_, test::word_for));
    columns.push_back({type, text->bytes.data(), numbers_.size()});
    columns.back().offsets = text->offsets.data();
    columns.back().bytes = text->bytes.size();
    memory_.push_back(text);
  }

  const test::context<Space>& on_;
  const std::vector<u32>& numbers_;
  cubby::buffer<u8, Space> mask_;
  std::vector<std::shared_ptr<void>> memory_;
};

template <class Row>
std::pair<std::vector<Row>, std::vector<Row>> plain_join(key_shape shape,
                                                         const std::vector<u32>& left,
                                                         const std::vector<u32>& right,
                                                         join_kind kind) {
  if (kind == join_kind::right) {
    auto mirrored = plain_join<Row>(shape, right, left, join_kind::left);
    return {std::move(mirrored.second), std::move(mirrored.first)};
  }
  // A linked list of the rows with each number.
  std::vector<Row> first_with(right.empty() ? 0 : *std::max_element(right.begin(), right.end()) + 1,
                              -1);
  std::vector<Row> next(right.size());
  for (auto row = static_cast<Row>(right.size()); row-- > 0;) {
    if (!has_null_key(shape, right[row])) next[row] = std::exchange(first_with[right[row]], row);
  }
  std::pair<std::vector<Row>, std::vector<Row>> pairs;
  std::vector<bool> is_matched(right.size());
  const auto add = [&](Row left_row, Row right_row) {
    pairs.first.push_back(left_row);
    pairs.second.push_back(right_row);
  };
  for (Row row = 0; row < static_cast<Row>(left.size()); ++row) {
    const bool matches = left[row] < first_with.size() && first_with[left[row]] >= 0;
    if (kind == join_kind::semi || kind == join_kind::anti) {
      if (matches == (kind == join_kind::semi)) pairs.first.push_back(row);
    } else if (matches) {
      for (Row other = first_with[left[row]]; other >= 0; other = next[other]) {
        add(row, other);
        is_matched[other] = true;
      }
    } else if (kind != join_kind::inner) {
      add(row, -1);
    }
  }
  for (Row row = 0; row < static_cast<Row>(right.size()) && kind == join_kind::outer; ++row) {
    if (!is_matched[row]) add(-1, row);
  }
  return pairs;
}

template <class Row = std::int32_t, class Space>
void check_column_joins(const test::context<Space>& on, key_shape shape,
                        const std::vector<u32>& left, const std::vector<u32>& right) {
  const join_side<Space> a(on, shape, left, true);
  const join_side<Space> b(on, shape, right, false);
  for (const join_kind kind : every_join) {
    CAPTURE(shape, kind, left.size(), right.size());
    const auto expected = plain_join<Row>(shape, left, right, kind);
    const auto pairs = cubby::join<Space, Row>(a.columns, b.columns, kind, on.stream);
    REQUIRE(test::same(on.get(pairs.probe_rows()), expected.first));
    REQUIRE(test::same(on.get(pairs.build_rows()), expected.second));
    if (kind != join_kind::semi) continue;
    std::vector<u8> flags(left.size());
    for (const Row row : expected.first) flags[row] = 1;
    auto found = on.filled(left.size(), u8{7});
    cubby::isin<Space, Row>(a.columns, b.columns, found, on.stream);
    REQUIRE(test::same(on.get(found), flags));
  }
}

std::vector<u32> unique_numbers(std::size_t rows) {
  return test::random_numbers(rows, 1, test::spread::unique, 1);
}

std::vector<u32> even_numbers(std::size_t rows, u32 distinct) {
  return test::random_numbers(rows, distinct, test::spread::even, distinct);
}

/// A right join swaps the sides, so each case also runs the other way round.
template <class Space>
void check_each_route(const test::context<Space>& on, key_shape shape, u32 large, u32 small) {
  check_column_joins(on, shape, unique_numbers(small), even_numbers(large, small));
  check_column_joins(on, shape, even_numbers(small, 2 * small), even_numbers(large, 3 * small));
  check_column_joins(on, shape, even_numbers(small, small / 5), even_numbers(large, small / 4));
  check_column_joins(on, shape, even_numbers(large, 2 * large), unique_numbers(large));
  check_column_joins(on, shape, even_numbers(large, large), even_numbers(large, large - 9));
}

}  // namespace

TEST_IN_BOTH_SPACES("small joins of run-time columns match a list for each key") {
  const test::context<TestType> on;
  for (const key_shape shape : every_shape()) {
    check_each_route(on, shape, 1100, 40);
    check_column_joins(on, shape, {}, {});
    check_column_joins(on, shape, {}, {1, 2, 1});
    check_column_joins(on, shape, {2, 2}, {2});
  }
  check_column_joins<std::int64_t>(on, key_shape::wide, even_numbers(50, 90),
                                   even_numbers(700, 80));
}

HEAVY_TEST_IN_BOTH_SPACES("larger joins of run-time columns match a list for each key") {
  const test::context<TestType> on;
  const u32 large = cubby::detail::relational::small_join_rows<TestType> + 900;
  for (const key_shape shape : every_shape()) {
    // The GPU's sizes take long to check, and its other shapes have the same kernels.
    const bool is_chosen = shape == key_shape::two_int32 || shape == key_shape::scattered_pair ||
                           shape == key_shape::string;
    if (is_chosen || !cubby::detail::is_device<TestType>)
      check_each_route(on, shape, large, large / 20);
  }
  check_column_joins(on, key_shape::two_narrow, even_numbers(large, 900), unique_numbers(500));
  check_column_joins(on, key_shape::int64, even_numbers(large, 900), {});
  check_column_joins(on, key_shape::nullable, std::vector<u32>(large, 2), {2, 3});
  check_column_joins<std::int64_t>(on, key_shape::nullable, even_numbers(50, 90),
                                   even_numbers(large, 80));
}

HEAVY_TEST_IN_BOTH_SPACES("joins of run-time columns work with tables too large for the cache") {
  const test::context<TestType> on;
  const u32 rows = cubby::detail::relational::max_set_rows<TestType> * 9 / 8;
  for (const key_shape shape : {key_shape::scattered_int32, key_shape::two_int64})
    check_column_joins(on, shape, even_numbers(rows, 2 * rows), unique_numbers(rows));
}

#ifdef __CUDACC__
TEST_CASE("a join with a small left side sorts many pairs", "[heavy]") {
  const test::gpu on;
  constexpr u32 large = 4'500'000;
  for (const u32 small : {700, 100'000, 1'000'000}) {
    check_column_joins(on, key_shape::int32, unique_numbers(small), even_numbers(large, small));
    check_column_joins(on, key_shape::int64, unique_numbers(small),
                       test::random_numbers(large, 2 * small, test::spread::hot, 1));
  }
}

TEST_CASE("a join of two columns takes the hash table's partitioned routes", "[heavy]") {
  const test::gpu on;
  test::skip_without_device_memory(8);
  constexpr u32 build_rows = 9'000'000;
  const auto right = unique_numbers(build_rows);
  const auto left = even_numbers(40'000'000, build_rows);
  const join_side<device_space> a(on, key_shape::two_int32, left, true);
  const join_side<device_space> b(on, key_shape::two_int32, right, false);
  const auto pairs = cubby::join(a.columns, b.columns, join_kind::left, on.stream);
  std::vector<int> row_of(build_rows);
  for (u32 row = 0; row < build_rows; ++row)
    row_of[right[row]] =
        has_null_key(key_shape::two_int32, right[row]) ? -1 : static_cast<int>(row);
  CHECK(test::same(on.get(pairs.probe_rows()), test::sequence<int>(left.size())));
  CHECK(
      test::same(on.get(pairs.build_rows()), test::mapped(left, [&](u32 n) { return row_of[n]; })));
}
#endif

TEST_IN_BOTH_SPACES("keys at the ends of their type match in an array") {
  const test::context<TestType> on;
  using limits = std::numeric_limits<std::int64_t>;
  std::vector<std::int64_t> probe(cubby::detail::relational::small_join_rows<TestType> + 1);
  probe[3] = limits::min();
  probe[5] = limits::max();
  const auto left = on.put(probe);
  const auto matched = [&](std::initializer_list<std::int64_t> build, join_kind kind) {
    const auto right = on.put(build);
    return on.get(cubby::join<TestType>({{cubby::data_type::int64, left.data(), left.size()}},
                                        {{cubby::data_type::int64, right.data(), right.size()}},
                                        kind, on.stream)
                      .probe_rows());
  };
  for (const join_kind kind : {join_kind::inner, join_kind::semi}) {
    CHECK(matched({limits::min()}, kind) == std::vector{3});
    CHECK(matched({limits::max()}, kind) == std::vector{5});
    CHECK(matched({limits::max(), limits::min()}, kind) == std::vector{3, 5});
  }
}

TEST_IN_BOTH_SPACES("long strings match across the sides") {
  const test::context<TestType> on;
  const std::string page(100'000, 'a');
  const test::string_buffers<std::int32_t, TestType> a(on, {page + 'b', "a", page, page + 'c'});
  const test::string_buffers<std::int64_t, TestType> b(on, {page + 'c', page + 'd', page, page});
  const auto column_of = [](cubby::data_type type, const auto& text) {
    return cubby::any_column{
        type, text.bytes.data(), 4, nullptr, 0, {}, text.offsets.data(), text.bytes.size()};
  };
  const auto pairs = cubby::join<TestType>({column_of(cubby::data_type::string, a)},
                                           {column_of(cubby::data_type::large_string, b)},
                                           join_kind::outer, on.stream);
  CHECK(on.get(pairs.probe_rows()) == std::vector{0, 1, 2, 2, 3, -1});
  CHECK(on.get(pairs.build_rows()) == std::vector{-1, -1, 2, 3, 0, 1});
}

TEST_IN_BOTH_SPACES("a NaN or a NaT matches its like, unless it marks a null") {
  const test::context<TestType> on;
  const auto reals = on.put({1.0, std::nan("")});
  const auto times = on.template put<std::int64_t>({1, std::numeric_limits<std::int64_t>::min()});
  for (cubby::any_column column : {cubby::any_column{cubby::data_type::float64, reals.data(), 2},
                                   cubby::any_column{cubby::data_type::time, times.data(), 2}}) {
    const auto matches = [&] {
      return cubby::join<TestType>({column}, {column}, join_kind::inner, on.stream).size();
    };
    CHECK(matches() == 2);
    column.nulls = cubby::null_marker::nan;
    CHECK(matches() == 1);
  }
}

TEST_IN_BOTH_SPACES("a join names the columns that do not fit, and refuses too many pairs") {
  const test::context<TestType> on;
  const auto ones = on.filled(50'000, 1);
  const cubby::any_column all{cubby::data_type::int32, ones.data(), ones.size()};
  const cubby::any_column three{cubby::data_type::int32, ones.data(), 3};
  cubby::any_column price{cubby::data_type::float32, ones.data(), 3};
  price.name = "price";
  const auto join = [&](const std::vector<cubby::any_column>& left,
                        const std::vector<cubby::any_column>& right,
                        join_kind kind = join_kind::inner) {
    return cubby::join<TestType>(left, right, kind, on.stream);
  };
  using cubby::invalid_argument;
  CHECK_ERROR(join({three}, {price}), invalid_argument,
              "left column 0 and price have different types");
  CHECK_ERROR(join({all, all}, {all, three}), invalid_argument,
              "right column 1 has 3 elements, but 50000");
  CHECK_ERROR(join({all, all}, {all}), invalid_argument, "has 2 key columns, and the other has 1");
  CHECK_ERROR(join({}, {}), invalid_argument, "1 to 32 columns, not 0");
  CHECK_ERROR(join({all}, {all}, join_kind{9}), invalid_argument, "join_kind");
  CHECK_ERROR(join({all}, {all}), cubby::capacity_error, "2500000000 pairs");
  CHECK_ERROR(cubby::isin<TestType>({three}, {all}, on.filled(2, u8{0}), on.stream),
              invalid_argument, "found has 2 elements, but 3");

  auto pairs = join({three}, {three});
  const auto left_rows = std::move(pairs).probe_rows();
  const auto right_rows = std::move(pairs).build_rows();  // NOLINT(bugprone-use-after-move)
  CHECK(on.get(left_rows) == std::vector{0, 0, 0, 1, 1, 1, 2, 2, 2});
  CHECK(on.get(right_rows) == std::vector{0, 1, 2, 0, 1, 2, 0, 1, 2});
}
