#include <cmath>
#include <complex>

#include <cuda_fp16.h>

#include <cubby/sparse/linear_combination.cuh>
#include <cubby/sparse/linear_combination_plan.cuh>

#include "sparse/product_shapes.cuh"

namespace terms {

using test::matches;
using test::upload;
using plain = test::reference<double>;
template <class Space>
using matrix = cubby::csr_matrix<double, int, Space>;

/// Terms of one shape: all alike, or each with its own part of a pair, and some empty.
std::vector<plain> awkward_terms(u32 seed, std::size_t count) {
  const auto [a, b] = seed % 9 == 8 ? test::hollow_pair(seed) : test::awkward_pair(seed);
  std::mt19937 random(seed);
  std::vector<plain> all;
  while (all.size() < count) {
    if (seed % 4 == 2) {
      all.push_back(a);
      continue;
    }
    plain& term = all.emplace_back(random() % 2 == 0 ? a : b);
    const u32 dropped_percent = std::array{0, 30, 90, 100}[random() % 4];
    for (auto& row : term.rows) {
      for (auto entry = row.begin(); entry != row.end();)
        entry = random() % 100 < dropped_percent ? row.erase(entry) : std::next(entry);
    }
  }
  return all;
}

/// Checks the sum and a plan of it against `geam` from left to right, bit for bit.
template <class Space, class Matrix, class Scalar>
void check_against_chain(const test::context<Space>& on, const std::vector<Scalar>& scalars,
                         const std::vector<Matrix>& all) {
  const Matrix none(all[0].rows(), all[0].cols(), on.stream);
  Matrix chain = cubby::geam(scalars[0], all[0], scalars[1 % all.size()],
                             all.size() > 1 ? all[1] : none, on.stream);
  for (std::size_t t = 2; t < all.size(); ++t)
    cubby::geam(1, chain, scalars[t], all[t], chain, on.stream);
  CHECK(test::same_matrix(on, cubby::linear_combination(scalars, all, on.stream), chain));

  const cubby::linear_combination_plan plan(all, on.stream);
  std::vector<decltype(all[0].values())> values;
  values.reserve(all.size());
  for (const Matrix& term : all) values.push_back(term.values());
  auto out = on.template filled<typename Matrix::value_type>(plan.nnz());
  plan.run(scalars, values, out, on.stream);
  CHECK(test::same_matrix(on, plan.view(out), chain));
}

TEST_IN_BOTH_SPACES("a sum of many awkward terms matches a plain reference, and chained geam") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < (test::is_brief() ? 9 : 21); ++seed) {
    const std::size_t count = std::array{3, 1, 4, 2, 7, 16, 35}[seed % 7];
    CAPTURE(seed, count);
    const auto given = awkward_terms(seed, count);
    const auto scalars = test::sequence<double>(count, 2);
    plain expected{given[0].cols, decltype(plain::rows)(given[0].rows.size())};
    std::vector<matrix<TestType>> all;
    for (std::size_t t = 0; t < count; ++t) {
      expected = scaled_sum(1.0, expected, scalars[t], given[t]);
      all.push_back(upload(on, given[t]));
    }
    CHECK(matches(on, cubby::linear_combination(scalars, all, on.stream), expected));
    check_against_chain(on, test::inexact_values(count, seed), all);
  }
}

template <class Matrix, class Space, class Convert>
void check_type(const test::context<Space>& on, std::size_t count, const Convert& convert,
                long column_step = 1) {
  std::vector<Matrix> all;
  for (plain& term : awkward_terms(1, count)) {
    term.cols *= column_step;
    for (auto& row : term.rows) {
      std::map<long, double> spread;
      for (const auto& [column, value] : row) spread[column * column_step] = value;
      row = spread;
    }
    all.push_back(upload<Matrix>(on, term, convert));
  }
  check_against_chain(on, test::sequence<int>(count, -3), all);
}

TEST_IN_BOTH_SPACES("a sum of many terms rounds as chained geam does, in every type") {
  const test::context<TestType> on;
  using complex = std::complex<double>;
  check_type<cubby::csr_matrix<__half, int, TestType>>(
      on, 18, [](double value) { return __half(1 / value); });
  check_type<cubby::csr_matrix<complex, int, TestType>>(
      on, 5, [](double value) { return complex(1 / value, value); });
  for (const int bits : {0, 34, 50}) {
    for (const std::size_t count : {1, 5})
      check_type<cubby::csr_matrix<long, long, TestType>>(
          on, count, [](double value) { return static_cast<long>(value); }, 1L << bits);
  }
}

TEST_IN_BOTH_SPACES("terms that differ in one column or one offset are not taken for one pattern") {
  const test::context<TestType> on;
  const plain a{3, {{{0, 1}, {1, 2}}, {{2, 3}}}};
  for (const plain& b :
       {plain{3, {{{0, 1}, {2, 2}}, {{2, 3}}}}, plain{3, {{{0, 1}}, {{1, 2}, {2, 3}}}}}) {
    CHECK(matches(on,
                  cubby::linear_combination(std::array{1, 1, 1},
                                            std::array{upload(on, a), upload(on, a), upload(on, b)},
                                            on.stream),
                  scaled_sum(2.0, a, 1.0, b)));
  }
}

TEST_IN_BOTH_SPACES("terms may be transposed or one-based, and scalars may live with the data") {
  const test::context<TestType> on;
  const auto a = upload(on, plain{2, {{{0, 1}, {1, 2}}, {}}});
  const auto offsets = on.put({1, 1, 2});
  const auto columns = on.put({2});
  const auto numbers = on.put({10.0, 100.0, 1.0});
  const cubby::csr_view<const double, int, TestType> fortran(
      2, 2, 1, offsets.data(), columns.data(), numbers.data(), cubby::index_base::one);
  const std::vector<cubby::csr_term<double, int, TestType>> all = {a, transposed(a), fortran};
  const std::array scalars{numbers.data(), numbers.data() + 1, numbers.data() + 2};
  const plain expected{2, {{{0, 110}, {1, 20}}, {{0, 200}, {1, 10}}}};
  CHECK(matches(on, cubby::linear_combination(scalars, all, on.stream), expected));

  const cubby::linear_combination_plan plan(all, on.stream);
  auto out = on.filled(plan.nnz(), 0.0);
  plan.run(scalars, std::array{a.values(), a.values(), fortran.values()}, out, on.stream);
  CHECK(matches(on, plan.view(out), expected));
}

HEAVY_TEST_IN_BOTH_SPACES("a large sum of many terms holds little spare room") {
  const test::context<TestType> on;
  const auto resource = test::watch<TestType>();
  const auto a = matrix<TestType>::identity(400'000, resource, on.stream);
  const std::size_t bytes = resource->live_bytes;
  const matrix<TestType> empty(a.rows(), a.cols(), on.stream);
  std::vector<cubby::csr_term<double, int, TestType>> all(8, a);
  all.emplace_back(empty);
  CHECK(test::same_matrix(on, cubby::linear_combination(std::vector(9, 0.125), all, on.stream), a));
  CHECK(resource->peak_bytes < bytes * 5 / 2);
}

TEST_IN_BOTH_SPACES("a sum of many terms names the one at fault") {
  using list = std::vector<cubby::csr_term<double, int, TestType>>;
  using plan_type = cubby::linear_combination_plan<int, TestType>;
  const test::context<TestType> on;
  const auto a = matrix<TestType>::identity(2, on.stream);
  const matrix<TestType> wide(2, 3, on.stream);
  const matrix<TestType> unsorted(2, 2, std::vector{0, 0, 2}, std::vector{1, 0},
                                  std::vector{1.0, 2.0}, on.stream);
  const std::vector three{1.0, 2.0, 3.0};
  CHECK_ERROR(cubby::linear_combination(std::vector<double>{}, list{}, on.stream),
              cubby::invalid_argument, "no terms");
  CHECK_ERROR(plan_type(list{}, on.stream), cubby::invalid_argument, "no terms");
  CHECK_ERROR(cubby::linear_combination(three, list{a, a}, on.stream), cubby::invalid_argument,
              "scalars has 3");
  CHECK_ERROR(cubby::linear_combination(three, list{a, a, wide}, on.stream),
              cubby::invalid_argument, "term 2 is 2 x 3, but term 0 is 2 x 2");
  CHECK_ERROR(cubby::linear_combination(three, list{a, unsorted, a}, on.stream),
              cubby::invalid_matrix, "row 1 of term 1");
  CHECK_ERROR(plan_type(list{unsorted}, on.stream), cubby::invalid_matrix, "row 1 of term 0");
  CHECK(on.get(cubby::linear_combination(three, list(3, wide), on.stream).row_offsets()) ==
        std::vector(3, 0));

  const plan_type plan(list(3, a), on.stream);
  auto out = on.filled(2, 7.0);
  CHECK_ERROR(plan.run(three, std::vector(2, a.values()), out, on.stream), cubby::invalid_argument,
              "term_values has 2");
  CHECK_ERROR(plan.run(three, std::array{a.values(), a.values(), wide.values()}, out, on.stream),
              cubby::invalid_argument, "term 2 has 0");
  CHECK_ERROR(plan.run(three, std::array{a.values(), std::as_const(out).view(), a.values()}, out,
                       on.stream),
              cubby::invalid_argument, "shares memory with term 1");
  CHECK(on.get(out) == std::vector(2, 7.0));
}

TEST_IN_BOTH_SPACES("a duplicate anywhere in a long row of one of many terms is noticed") {
  const test::context<TestType> on;
  std::mt19937 random(3);
  const auto good = upload(on, test::awkward_pair(6).first);
  const auto offsets = on.get(good.row_offsets());
  const auto longest = std::adjacent_find(offsets.begin(), offsets.end(),
                                          [](int begin, int end) { return end - begin > 1000; });
  for (int attempt = 0; attempt < test::rounds(20); ++attempt) {
    auto columns = on.get(good.column_indices());
    const int at = longest[0] + 1 + static_cast<int>(random() % (longest[1] - longest[0] - 1));
    columns[at] = columns[at - 1];
    const auto stored_columns = on.put(columns);
    const cubby::csr_view<const double, int, TestType> bad(
        good.rows(), good.cols(), good.nnz(), good.row_offsets().data(), stored_columns.data(),
        good.values().data());
    CAPTURE(attempt);
    CHECK_THROWS_AS(cubby::linear_combination(std::array{1, 1, 1},
                                              std::array{good.view(), bad, good.view()}, on.stream),
                    cubby::invalid_matrix);
  }
}

}  // namespace terms

HEAVY_TEST_IN_BOTH_SPACES("a plan of many terms that seldom overlap is no larger than they are") {
  using matrix = cubby::csr_matrix<double, int, TestType>;
  const test::context<TestType> on;
  const auto resource = test::watch<TestType>();
  std::vector<matrix> terms;
  std::vector<cubby::span<const double, TestType>> values;
  for (u32 t = 0; t < 500; ++t) {
    const auto term = upload(on, test::random_matrix(20, 3000, t, t % 100 == 40 ? 0 : 20));
    terms.push_back(cubby::copy_to<TestType>(term, resource, on.stream));
    values.push_back(std::as_const(terms.back()).values());
  }
  const std::size_t given = resource->live_bytes;
  const cubby::linear_combination_plan plan(terms, on.stream);
  CHECK(resource->live_bytes - given < given);
  const auto scalars = test::inexact_values(terms.size(), 1);
  auto out = on.filled(plan.nnz(), 0.0);
  plan.run(scalars, values, out, on.stream);
  CHECK(same_matrix(on, plan.view(out), cubby::linear_combination(scalars, terms, on.stream)));
}
