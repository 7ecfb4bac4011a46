#include <cmath>
#include <complex>

#include <cubby/sparse/assembly_plan.cuh>
#include <cubby/sparse/tidy.cuh>

#include "sparse/reference.cuh"

namespace assembly {

struct triplets {
  std::vector<int> rows;
  std::vector<int> columns;
};

constexpr int side = 300;

/// Runs of every length that matters, in any order, with some negative indices.
triplets awkward_triplets(u32 seed) {
  std::mt19937 random(seed);
  std::vector<std::pair<int, int>> positions;
  const u32 longest = std::array{3, 40, 130, 4500, 30'000}[seed % 5];
  while (positions.size() < 40'000) {
    std::pair position(static_cast<int>(random() % side), static_cast<int>(random() % side));
    if (seed % 2 == 1 && random() % 10 == 0)
      (random() % 2 == 0 ? position.first : position.second) = -1 - position.first;
    positions.insert(positions.end(), 1 + random() % (random() % 8 == 0 ? longest : 3), position);
  }
  std::shuffle(positions.begin(), positions.end(), random);
  triplets all;
  for (const auto& [row, column] : positions) {
    all.rows.push_back(row);
    all.columns.push_back(column);
  }
  return all;
}

test::reference<double> summed_in_order(const triplets& at, const std::vector<double>& values) {
  test::reference<double> sum{side, std::vector<std::map<long, double>>(side)};
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (at.rows[k] >= 0 && at.columns[k] >= 0) sum.rows[at.rows[k]][at.columns[k]] += values[k];
  }
  return sum;
}

template <class Space, class T>
std::vector<T> planned(const test::context<Space>& on, const triplets& at,
                       const std::vector<T>& values) {
  const cubby::assembly_plan<int, Space> plan(side, side, on.put(at.rows), on.put(at.columns),
                                              on.stream);
  auto out = on.template filled<T>(plan.nnz());
  plan.run(on.put(values), out, on.stream);
  return on.get(out);
}

TEST_IN_BOTH_SPACES("from_triplets sums runs of any length in input order") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < (test::is_brief() ? 5 : 20); ++seed) {
    CAPTURE(seed);
    const triplets at = awkward_triplets(seed);
    const auto values = test::inexact_values(at.rows.size(), seed);
    CHECK(test::matches(on,
                        cubby::csr_matrix<double, int, TestType>::from_triplets(
                            side, side, on.put(at.rows), on.put(at.columns), on.put(values),
                            cubby::skip_negative, on.stream),
                        summed_in_order(at, values)));
  }
}

TEST_IN_BOTH_SPACES("an assembly plan sums each position, with the same bits in both spaces") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < (test::is_brief() ? 5 : 30); ++seed) {
    CAPTURE(seed);
    const triplets at = awkward_triplets(seed);
    const cubby::assembly_plan<int, TestType> plan(side, side, on.put(at.rows), on.put(at.columns),
                                                   on.stream);
    REQUIRE(plan.triplet_count() == at.rows.size());
    const auto whole = test::sequence<double>(at.rows.size(), 1);
    auto out = on.template filled<double>(plan.nnz(), NAN);
    plan.run(on.put(whole), out, on.stream);
    CHECK(test::matches(on, plan.view(out), summed_in_order(at, whole)));

    const auto inexact = test::inexact_values(at.rows.size(), seed);
    plan.run(on.put(inexact), out, on.stream);
    CHECK(test::same(on.get(out), planned(test::context<host_space>{}, at, inexact)));
    if (seed % 5 == 0) CHECK(test::matches(on, plan.view(out), summed_in_order(at, inexact)));
  }
}

TEST_IN_BOTH_SPACES("an assembly plan serves any value and index type, and keeps a negative zero") {
  const test::context<TestType> on;
  const triplets at{{1, 0, 1}, {2, 0, 2}};
  CHECK(test::same(planned<TestType, float>(on, at, {1, -0.0F, 2}), {-0.0F, 3}));
  CHECK(test::same(planned<TestType, u8>(on, at, {200, 1, 100}), {1, 44}));
  CHECK(test::same(planned<TestType, std::complex<double>>(on, at, {{1, 2}, {3, 4}, {5, 6}}),
                   {{3, 4}, {6, 8}}));

  constexpr long far = 1L << 62;
  const cubby::assembly_plan<long, TestType, int> wide(4, far + 1, on.put({3L, -1L, 3L, 0L}),
                                                       on.put({far, far, far, 1L}), on.stream);
  CHECK(on.get(wide.row_offsets()) == std::vector{0, 1, 1, 1, 2});
  CHECK(on.get(wide.column_indices()) == std::vector{1L, far});
}

TEST_IN_BOTH_SPACES("an assembly plan may be empty, and names bad input") {
  using plan_type = cubby::assembly_plan<int, TestType>;
  const test::context<TestType> on;
  for (const std::size_t skipped : {0, 5000}) {
    const plan_type empty(3, 3, on.filled(skipped, -1), on.filled(skipped, 0), on.stream);
    empty.run(on.filled(skipped, 1.0), on.filled(0, 0.0), on.stream);
    CHECK(on.get(empty.row_offsets()) == std::vector(4, 0));
  }
  CHECK_ERROR(plan_type(2, 2, on.put({0, -1}), on.put({1, 2}), on.stream), cubby::invalid_argument,
              "triplet 1 is at (-1, 2), outside a 2 x 2");
  CHECK_ERROR(plan_type(2, 2, on.put({0, 1}), on.put({1}), on.stream), cubby::invalid_argument,
              "column_indices has 1");

  const plan_type plan(2, 2, on.put({0, 1}), on.put({1, 1}), on.stream);
  auto out = on.filled(2, 7.0);
  CHECK_ERROR(plan.run(on.filled(3, 1.0), out, on.stream), cubby::invalid_argument,
              "triplet_values has 3");
  CHECK_ERROR(plan.run(out, on.filled(1, 1.0), on.stream), cubby::invalid_argument, "values has 1");
  CHECK_ERROR(plan.run(out, out, on.stream), cubby::invalid_argument, "shares memory");
  CHECK(on.get(out) == std::vector(2, 7.0));
}

TEST_IN_BOTH_SPACES("duplicate integers add up exactly, or are an error") {
  const test::context<TestType> on;
  const auto sum_of = [&](const auto& values) {
    using T = typename std::decay_t<decltype(values)>::value_type;
    const auto sum = cubby::csr_matrix<T, int, TestType>::from_triplets(
        3, 3, on.filled(values.size(), 2), on.filled(values.size(), 1), on.put(values), on.stream);
    return on.get(sum.values())[0];
  };
  constexpr int large = 2'000'000'000;
  constexpr auto most = std::numeric_limits<std::int64_t>::max();
  CHECK(sum_of(std::vector{large, large, -large}) == large);
  CHECK(sum_of(std::vector<std::int64_t>{most - 1, 1}) == most);
  CHECK_ERROR(sum_of(std::vector{large, large}), cubby::capacity_error, "duplicates at (2, 1)");
  CHECK_THROWS_AS(sum_of(std::vector(5000, -large / 1000)), cubby::capacity_error);
  CHECK_THROWS_AS(sum_of(std::vector<std::int64_t>{most, 1}), cubby::capacity_error);

  const cubby::csr_matrix<int, int, TestType> twice(1, 1, std::vector{0, 2}, std::vector{0, 0},
                                                    std::vector{large, large}, on.stream);
  CHECK_THROWS_AS(cubby::canonicalize(twice, on.stream), cubby::capacity_error);
}

}  // namespace assembly
