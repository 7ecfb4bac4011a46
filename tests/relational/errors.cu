#include <thrust/iterator/constant_iterator.h>

#include "relational/helpers.cuh"
#include "support/allocation.cuh"

namespace {

template <class Space>
struct relational_state {
  explicit relational_state(const test::context<Space>& on) : on(on) {
    index.insert(few.columns(), cubby::buffer<int, Space>(20, on.stream), cubby::first_appearance,
                 on.stream);
  }

  [[nodiscard]] auto contents() const {
    cubby::buffer<int, Space> found(many.offsets.size() - 1, on.stream);
    index.lookup_async(many.columns(), found, on.stream);
    return std::tuple(test::words_in(on, index.keys(on.stream).keys()), on.get(found),
                      test::sorted(on.get(out)));
  }

  const test::context<Space>& on;
  test::string_keys<Space> few{on, test::sequence<u32>(20)};
  test::string_keys<Space> many{on, test::random_numbers(400, 300, test::spread::even, 1)};
  cubby::buffer<int, Space> ids = on.filled(400, 0);
  cubby::buffer<int, Space> numbers = on.put({0, 4, 1000, 4, 9, 4});
  cubby::buffer<int, Space> out;
  cubby::key_index<cubby::string_key, Space> index{0, on.stream};
};

}  // namespace

TEST_IN_BOTH_SPACES("columns of different lengths are errors that give both") {
  const test::context<TestType> on;
  const auto three = on.put({1, 2, 3});
  auto two = on.put({1, 2});
  const auto none = cubby::aggregates();
  CHECK_ERROR(cubby::group_by<TestType>(cubby::key_columns(three, two), none, on.stream),
              cubby::invalid_argument, "key column 1 has 2 elements, but 3 are needed");
  CHECK_ERROR(cubby::group_by<TestType>(three, cubby::aggregates(cubby::sum_of(two)), on.stream),
              cubby::invalid_argument, "sum_of has 2 elements, but 3");
  CHECK_ERROR(cubby::group_by<TestType>(cubby::nullable(three, on.template put<u8>({1}), 6), none,
                                        on.stream),
              cubby::invalid_argument, "the mask has 8 bits, but 3 from bit 6 on");
  cubby::key_index<int, TestType> index(0, on.stream);
  CHECK_ERROR(index.insert(three, two, on.stream), cubby::invalid_argument,
              "ids has 2 elements, but 3");
  CHECK_ERROR(index.insert(two, two, on.stream), cubby::invalid_argument,
              "cubby::key_index::insert: keys and ids overlap");
  CHECK(index.size(on.stream) == 0);
}

TEST_IN_BOTH_SPACES("bad string offsets are named, and nothing is inserted") {
  const test::context<TestType> on;
  const auto bytes = on.filled(6, 'a');
  auto ids = on.filled(3, 9);
  cubby::key_index<cubby::string_key, TestType> index(0, on.stream);
  const auto insert = [&](std::initializer_list<int> offsets) {
    return index.insert(cubby::strings(on.put(offsets), bytes), ids, on.stream);
  };
  CHECK_ERROR(insert({0, 4, 2, 6}), cubby::invalid_argument,
              "string 1 has the offsets 4 and 2, which descend");
  CHECK_ERROR(insert({0, 2, 4, 7}), cubby::invalid_argument,
              "string 2 has the offsets 4 and 7, but there are 6 bytes");
  CHECK_ERROR(insert({-1, 2, 4, 6}), cubby::invalid_argument, "string 0 has the offsets -1 and 2");
  CHECK(index.size(on.stream) == 0);
  CHECK(on.get(ids) == std::vector{9, 9, 9});

  CHECK(insert({0, 2, 4, 6}) == 1);
  const auto bad = on.put({0, 2, 1 << 30, 6});
  index.lookup_async(cubby::strings(bad, bytes), ids, on.stream);
  CHECK(on.get(ids) == std::vector{0, -1, -1});
  CHECK_ERROR(index.size(on.stream), cubby::invalid_argument, "matched nothing for string 1");
  CHECK(index.size(on.stream) == 1);
}

TEST_IN_BOTH_SPACES("a join table's next plain call throws for an async probe's bad offsets") {
  const test::context<TestType> on;
  const auto bytes = on.filled(6, 'a');
  const auto good = on.put({0, 2, 4, 6});
  const auto bad = on.put({0, 2, 4, 3});
  const cubby::join_table<cubby::string_key, TestType> table(cubby::strings(good, bytes),
                                                             on.stream);
  auto pairs = on.template filled<std::size_t>(1);
  table.count_async(cubby::strings(bad, bytes), pairs, on.stream);
  CHECK_ERROR(table.count(cubby::strings(good, bytes), on.stream), cubby::invalid_argument,
              "matched nothing for string 2");
  CHECK(table.count(cubby::strings(good, bytes), on.stream) == 9);
}

TEST_IN_BOTH_SPACES("a sum of integers is exact, or an error") {
  const test::context<TestType> on;
  const bool in_order = GENERATE(false, true);
  const auto sum_of_ones = [&](auto... values) {
    // The other group's small values must not matter.
    using T = std::common_type_t<decltype(values)...>;
    std::vector<T> column{values...};
    std::vector<int> keys(column.size(), 1);
    column.resize(5000, 1);
    keys.resize(5000, 2);
    const auto numbers = on.put(column);
    const auto wanted = cubby::aggregates(cubby::row_count{}, cubby::sum_of(numbers));
    const auto groups =
        in_order ? cubby::group_by<TestType>(on.put(keys), wanted, cubby::reproducible, on.stream)
                 : cubby::group_by<TestType>(on.put(keys), wanted, on.stream);
    return on.get(groups.template get<1>())[on.get(groups.keys())[0] == 1 ? 0 : 1];
  };
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  constexpr std::uint64_t most_unsigned = std::numeric_limits<std::uint64_t>::max();
  CHECK(sum_of_ones(most - 1, std::int64_t{1}) == most);
  CHECK(sum_of_ones(-most, std::int64_t{-1}) == -most - 1);
  CHECK(sum_of_ones(most, most, -most, -most, std::int64_t{5}) == 5);
  CHECK(sum_of_ones(most_unsigned - 1, std::uint64_t{1}) == most_unsigned);
  CHECK_ERROR(sum_of_ones(most, std::int64_t{1}), cubby::capacity_error,
              "aggregate 1 adds up to 9223372036854775808, which int64 cannot hold");
  CHECK_THROWS_AS(sum_of_ones(-most, std::int64_t{-2}), cubby::capacity_error);
  CHECK_THROWS_AS(sum_of_ones(most, most, std::int64_t{7}), cubby::capacity_error);
  CHECK_THROWS_AS(sum_of_ones(most_unsigned, std::uint64_t{1}), cubby::capacity_error);
}

TEST_IN_BOTH_SPACES(
    "a result too large for its row type or for memory is refused before it is made") {
  const test::context<TestType> on;
  const auto resource = test::watch<TestType>();
  resource->largest_allowed = 1 << 24;
  const auto ones = on.filled(50'000, 1);
  const cubby::join_table<int, TestType> table(ones, resource, on.stream);
  CHECK(table.count(ones, on.stream) == 2'500'000'000);
  CHECK_ERROR(table.inner_join(ones, on.stream), cubby::capacity_error,
              "2500000000 pairs are more than the 2147483647");
  CHECK_ERROR(table.inner_join(ones.view().subspan(0, 1000), on.stream), cubby::out_of_memory,
              "a result of 50000000 rows");

  const cubby::iterator_range endless(thrust::constant_iterator<int>(1), std::size_t{1} << 31);
  CHECK_ERROR(table.semi_join(endless, on.stream), cubby::capacity_error, "2147483648 probe rows");
  CHECK_ERROR((cubby::key_index<int, TestType>(std::size_t{1} << 31, on.stream)),
              cubby::capacity_error, "2147483648 distinct keys");
}

HEAVY_TEST_IN_BOTH_SPACES("the relational calls survive each failed allocation") {
  const test::allocation_check<TestType, relational_state<TestType>> check;
  check("insert", [](auto& s) {
    s.index.insert(s.many.columns(), s.ids, cubby::first_appearance, s.on.stream);
  });
  check("reserve", [](auto& s) { s.index.reserve(500, s.on.stream); });
  check("join", [](auto& s) {
    const cubby::join_table<cubby::string_key, TestType> table(s.many.columns(), s.on.stream);
    s.out = cubby::copy_to<TestType>(table.left_join(s.few.columns(), s.on.stream).build_rows(),
                                     s.on.stream);
  });
  using table = cubby::join_table<int, TestType>;
  check("inner_join", [](auto& s) {
    s.out = cubby::copy_to<TestType>(
        table(s.numbers, s.on.stream).inner_join(s.numbers, s.on.stream).build_rows(), s.on.stream);
  });
  check("semi_join",
        [](auto& s) { s.out = table(s.numbers, s.on.stream).semi_join(s.numbers, s.on.stream); });
  check("anti_join", [](auto& s) {
    s.out = table(s.few.offsets, s.on.stream).anti_join(s.numbers, s.on.stream);
  });
  check("outer_join", [](auto& s) {
    s.out = table(s.numbers, s.on.stream).outer_join(s.few.offsets, s.on.stream).build_rows();
  });
  const auto any = [](const auto& numbers) {
    return cubby::any_column{cubby::data_type::int32, numbers.data(), numbers.size()};
  };
  for (const auto kind :
       {cubby::join_kind::outer, cubby::join_kind::right, cubby::join_kind::anti}) {
    check("join of columns", [&](auto& s) {
      s.out = cubby::join<TestType>({any(s.numbers)}, {any(s.many.offsets)}, kind, s.on.stream)
                  .probe_rows();
    });
  }
  check("isin", [&](auto& s) {
    cubby::buffer<u8, TestType> found(s.numbers.size(), s.on.stream);
    cubby::isin<TestType>({any(s.numbers)}, {any(s.few.offsets)}, found, s.on.stream);
    s.out = s.on.template filled<int>(1, s.on.get(found)[0]);
  });
  check("take", [&](auto& s) {
    const auto rows = s.on.put({2, -1});
    const auto taken = cubby::take<TestType>(any(s.numbers), rows, {}, s.on.stream);
    s.out = cubby::take<TestType>(s.numbers, rows, s.on.get(taken.validity)[0], s.on.stream);
  });
  check("count", [](auto& s) {
    s.out = s.on.filled(table(s.numbers, s.on.stream).count(s.numbers, s.on.stream), 1);
  });
  check.if_any("lookup", [](auto& s) { s.index.lookup(s.many.columns(), s.ids, s.on.stream); });
  check("group_by", [](auto& s) {
    s.out = cubby::copy_to<TestType>(
        cubby::group_by<TestType>(s.many.columns(), cubby::aggregates(cubby::first_row{}),
                                  s.on.stream)
            .template get<0>(),
        s.on.stream);
  });
  check("group_by of columns, with a sort", [&](auto& s) {
    using cubby::aggregate_kind;
    const auto groups =
        cubby::group_by<TestType>({any(s.numbers)},
                                  {{aggregate_kind::median, any(s.numbers)},
                                   {aggregate_kind::distinct_count, any(s.numbers)}},
                                  {true}, s.on.stream);
    s.out = s.on.filled(groups.size, 1);
  });
  check("reproducible", [](auto& s) {
    s.out = cubby::copy_to<TestType>(
        cubby::group_by<TestType>(s.many.columns(), cubby::aggregates(cubby::first_row{}),
                                  cubby::reproducible, s.on.stream)
            .template get<0>(),
        s.on.stream);
  });
}
