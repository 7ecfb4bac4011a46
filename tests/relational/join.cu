#include <set>
#include <thread>

#include "relational/helpers.cuh"

namespace {

template <class Keys, class Row = std::int32_t, class Space>
void check_joins(const test::context<Space>& on, const std::vector<u32>& build,
                 const std::vector<u32>& probe) {
  std::multimap<u32, Row> oracle;
  for (std::size_t i = 0; i < build.size(); ++i) {
    if (!Keys::is_null(build[i])) oracle.emplace(build[i], static_cast<Row>(i));
  }
  std::vector<Row> inner[2];
  std::vector<Row> left[2];
  std::vector<Row> semi;
  std::vector<Row> anti;
  const auto add = [](std::vector<Row>(&pairs)[2], Row probe_row, Row build_row) {
    pairs[0].push_back(probe_row);
    pairs[1].push_back(build_row);
  };
  for (Row row = 0; row < static_cast<Row>(probe.size()); ++row) {
    auto [match, end] = oracle.equal_range(probe[row]);
    (match == end ? anti : semi).push_back(row);
    if (match == end) add(left, row, -1);
    for (; match != end; ++match) {
      add(inner, row, match->second);
      add(left, row, match->second);
    }
  }

  const cubby::join_table<typename Keys::type, Space, Row> table(Keys(on, build).columns(),
                                                                 on.stream);
  const Keys keys(on, probe);
  const auto require_pairs = [&](const auto& pairs, const std::vector<Row>(&expected)[2]) {
    REQUIRE(test::same(on.get(pairs.probe_rows()), expected[0]));
    REQUIRE(test::same(on.get(pairs.build_rows()), expected[1]));
  };
  require_pairs(table.inner_join(keys.columns(), on.stream), inner);
  require_pairs(table.left_join(keys.columns(), on.stream), left);
  const std::set<Row> matched(inner[1].begin(), inner[1].end());
  for (Row row = 0; row < static_cast<Row>(build.size()); ++row) {
    if (matched.count(row) == 0) add(left, -1, row);
  }
  require_pairs(table.outer_join(keys.columns(), on.stream), left);
  REQUIRE(test::same(on.get(table.semi_join(keys.columns(), on.stream)), semi));
  REQUIRE(test::same(on.get(table.anti_join(keys.columns(), on.stream)), anti));
  REQUIRE(table.count(keys.columns(), on.stream) == inner[0].size());
}

struct add_rows {
  int& sum;
  CUBBY_HD void operator()(int row) const { sum = 10 * sum + row; }
};

template <class Space>
struct list_rows {
  cubby::join_table_view<int, Space> table;
  int* out;

  CUBBY_HD void operator()(std::size_t key) const {
    out[key] = table.count(static_cast<int>(key));
    table.for_each_row(static_cast<int>(key), add_rows{out[key]});
  }
};

}  // namespace

TEST_IN_BOTH_SPACES("joins of random keys of every kind match std::multimap") {
  const test::context<TestType> on;
  test::for_each_random_table([&](const std::vector<u32>& build) {
    const auto distinct =
        static_cast<u32>(build.empty() ? 1 : *std::max_element(build.begin(), build.end()) + 3);
    const auto probe = test::random_numbers(std::min<std::size_t>(3 * distinct, 5000), distinct,
                                            test::spread::even, distinct);
    check_joins<test::integer_keys<u32, TestType>>(on, build, probe);
    check_joins<test::integer_keys<std::int64_t, TestType>, std::int64_t>(on, build, probe);
    check_joins<test::string_keys<TestType>>(on, build, probe);
    check_joins<test::nullable_keys<TestType>>(on, build, probe);
    check_joins<test::mixed_keys<TestType>>(on, build, probe);
  });
}

TEST_IN_BOTH_SPACES(
    "a join takes an empty probe side, one repeat among unique keys, and sparse matches") {
  const test::context<TestType> on;
  using keys = test::integer_keys<u32, TestType>;
  auto build = test::sequence<u32>(5000);
  check_joins<keys>(on, build, {});
  build.back() = 17;
  check_joins<keys>(on, build, {});
  check_joins<keys>(on, build, test::sequence<u32>(6000));
  check_joins<keys>(on, build, test::mapped(test::sequence<u32>(50'000), [](u32 n) {
                      return n % 999 == 0 ? 17 : n + 5000;
                    }));
}

TEST_IN_BOTH_SPACES("an async join fills the room that it has, and tells what it needed") {
  const test::context<TestType> on;
  const bool is_unique = GENERATE(true, false);
  const cubby::join_table<int, TestType> table(on.put({7, is_unique ? 6 : 7, 9}), on.stream);
  const auto probe = on.put({9, 8, 7});
  auto needed = on.filled(1, std::size_t{0});
  auto probe_rows = on.filled(5, 77);
  auto build_rows = on.filled(5, 77);
  table.left_join_async(probe, probe_rows.view().subspan(0, 2), build_rows.view().subspan(0, 2),
                        needed, on.stream);
  CHECK(on.get(needed)[0] == (is_unique ? 3 : 4));
  CHECK(on.get(build_rows) == std::vector{2, -1, 77, 77, 77});
  table.inner_join_async(probe, probe_rows, build_rows, needed, on.stream);
  CHECK(on.get(probe_rows) == std::vector{0, 2, is_unique ? 77 : 2, 77, 77});
  CHECK(on.get(build_rows) == std::vector{2, 0, is_unique ? 77 : 1, 77, 77});
  table.anti_join_async(probe, probe_rows, needed, on.stream);
  CHECK(on.get(probe_rows)[0] == 1);
  table.count_async(probe, needed, on.stream);
  CHECK(on.get(needed)[0] == (is_unique ? 2 : 3));
}

TEST_IN_BOTH_SPACES("a view visits a key's rows in ascending order") {
  const test::context<TestType> on;
  const cubby::join_table<int, TestType> table(on.put({2, 0, 2, 0, 2}), on.stream);
  auto out = on.filled(3, -1);
  on.for_each_index(3, list_rows<TestType>{table.view(), out.data()});
  CHECK(on.get(out) == std::vector{213, 0, 3024});
}

THREADED_TEST_IN_BOTH_SPACES("threads probe one table at once") {
  const test::context<TestType> on;
  const cubby::join_table<u32, TestType> table(
      on.put(test::mapped(test::sequence<u32>(30'000), [](u32 n) { return n / 3; })), on.stream);
  const test::context<TestType> streams[4];
  std::vector<int> found[4];
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (u32 i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const auto& own = streams[i];
      found[i] = own.get(
          table.inner_join(own.put(test::sequence<u32>(2000, 2000 * i)), own.stream).build_rows());
    });
  }
  for (std::thread& each : threads) each.join();
  for (int i = 0; i < 4; ++i) CHECK(test::same(found[i], test::sequence<int>(6000, 6000 * i)));
}
