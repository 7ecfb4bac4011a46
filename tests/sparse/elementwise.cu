#include <cmath>
#include <complex>

#include <cubby/sparse/diagonal.cuh>
#include <cubby/sparse/elementwise.cuh>

#include "sparse/reference.cuh"

namespace elementwise {

using test::matches;
using test::upload;
using plain = test::reference<double>;

struct shift_and_add {
  double shift;
  CUBBY_HD double operator()(double a, double b) const { return shift * a + b + 1; }
};

template <class Op>
plain combined(const plain& a, const plain& b, bool needs_both, const Op& op) {
  plain result = scaled_sum(0.0, a, 0.0, b);
  for (std::size_t row = 0; row < a.rows.size(); ++row) {
    for (auto entry = result.rows[row].begin(); entry != result.rows[row].end();) {
      const auto left = a.rows[row].find(entry->first);
      const auto right = b.rows[row].find(entry->first);
      const bool has_left = left != a.rows[row].end();
      const bool has_right = right != b.rows[row].end();
      entry->second = op(has_left ? left->second : 0, has_right ? right->second : 0);
      entry =
          needs_both && !(has_left && has_right) ? result.rows[row].erase(entry) : std::next(entry);
    }
  }
  return result;
}

TEST_IN_BOTH_SPACES("operations over the union and the intersection match a plain reference") {
  const test::context<TestType> on;
  const shift_and_add op{10};
  for (u32 seed = 0; seed < (test::is_brief() ? 4 : 24); ++seed) {
    CAPTURE(seed);
    const auto [a, b] = seed % 6 == 3 ? test::hollow_pair(seed) : test::awkward_pair(seed);
    const auto left = upload(on, a);
    const auto right = upload(on, b);
    CHECK(matches(on, cubby::hadamard(left, right, on.stream),
                  combined(a, b, true, std::multiplies<>())));
    CHECK(matches(on, cubby::elementwise_intersection(left, right.view(), op, on.stream),
                  combined(a, b, true, op)));
    CHECK(matches(on, cubby::elementwise_union(left, right, op, on.stream),
                  combined(a, b, false, op)));
  }
}

HEAVY_TEST_IN_BOTH_SPACES("a large intersection holds little spare room") {
  using matrix = cubby::csr_matrix<double, int, TestType>;
  const test::context<TestType> on;
  constexpr int size = 1'500'000;
  auto columns = test::sequence<int>(size);
  for (int row = 0; row < size; ++row) columns[row] = row % 5 == 0 ? row : 0;
  const matrix some(size, size, test::sequence<int>(size + 1), columns, std::vector(size, 2.0),
                    on.stream);
  auto product = cubby::hadamard(some, matrix::identity(size, on.stream), on.stream);
  CHECK(product.nnz() == size / 5);
  CHECK(product.release().values.capacity() < size / 5 + (1 << 19));
}

TEST_IN_BOTH_SPACES("hadamard takes complex and transposed operands, and names bad ones") {
  using complex = std::complex<double>;
  const test::context<TestType> on;
  const auto a = upload(on, test::reference<complex>{2, {{{0, {1, 2}}, {1, {5, 5}}}, {}}});
  CHECK(matches(on, cubby::hadamard(a, conjugate_transposed(a), on.stream),
                test::reference<complex>{2, {{{0, 5}}, {}}}));

  using matrix = cubby::csr_matrix<double, int, TestType>;
  const matrix unsorted(1, 2, std::vector{0, 2}, std::vector{1, 0}, std::vector{1.0, 2.0},
                        on.stream);
  CHECK_ERROR(cubby::hadamard(matrix(1, 2, on.stream), unsorted, on.stream), cubby::invalid_matrix,
              "row 0 of B");
  CHECK_ERROR(cubby::hadamard(matrix(2, 2, on.stream), unsorted, on.stream),
              cubby::invalid_argument, "cannot combine a 2 x 2 matrix and a 1 x 2");
}

TEST_IN_BOTH_SPACES("the diagonal and scaled rows and columns match a plain reference") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(24U); ++seed) {
    CAPTURE(seed);
    plain a = test::awkward_pair(seed).first;
    if (seed % 2 == 0) a.cols += 40'000;  // Enough that long rows are split.
    std::vector<double> expected(std::min(a.rows.size(), a.cols));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const auto column = static_cast<long>(i);
      if (i % 3 != 0 || a.rows[i].count(column) != 0)
        a.rows[i][column] = expected[i] = 1.0 + static_cast<double>(i);
    }
    auto stored = upload(on, a);
    auto diagonal = on.template filled<double>(expected.size(), NAN);
    cubby::extract_diagonal(stored, diagonal, on.stream);
    CHECK(test::equal(on.get(diagonal), expected));

    cubby::scale_rows(stored, on.put(test::sequence<double>(a.rows.size(), 1)), on.stream);
    cubby::scale_columns(stored.view(), on.put(test::sequence<double>(a.cols, 2)), on.stream);
    for (std::size_t row = 0; row < a.rows.size(); ++row) {
      for (auto& [column, value] : a.rows[row])
        value *= static_cast<double>((row + 1) * (column + 2));
    }
    CHECK(matches(on, stored, a));
  }
}

TEST_IN_BOTH_SPACES("the diagonal sums duplicates of a one-based view, and lengths are checked") {
  const test::context<TestType> on;
  const auto offsets = on.put({1, 4, 5});
  const auto columns = on.put({1, 3, 1, 1});
  auto values = on.put({1, 2, 4, 8});
  const cubby::csr_view<int, int, TestType> a(2, 3, 4, offsets.data(), columns.data(),
                                              values.data(), cubby::index_base::one);
  auto two = on.filled(2, -1);
  cubby::extract_diagonal(a, two, on.stream);
  CHECK(on.get(two) == std::vector{5, 0});
  CHECK_ERROR(cubby::extract_diagonal(a, on.filled(3, 0), on.stream), cubby::invalid_argument,
              "diagonal has 3");
  CHECK_ERROR(cubby::scale_columns(a, two, on.stream), cubby::invalid_argument, "factors has 2");
  CHECK_ERROR(cubby::scale_rows(a, values.view().subspan(0, 2), on.stream), cubby::invalid_argument,
              "shares memory");
  cubby::scale_columns(a, on.put({2, 0, 3}), on.stream);
  CHECK(on.get(values) == std::vector{2, 6, 8, 16});
}

TEST_IN_BOTH_SPACES("scaling a malformed view changes no value") {
  const test::context<TestType> on;
  const auto offsets = on.put({0, 1, 2});
  const auto columns = on.put({0, 2});
  auto values = on.put({5, 7});
  const cubby::csr_view<int, int, TestType> a(2, 2, 2, offsets.data(), columns.data(),
                                              values.data());
  CHECK_ERROR(cubby::scale_rows(a, on.put({2, 3}), on.stream), cubby::invalid_matrix, "row 1");
  CHECK_ERROR(cubby::scale_columns(a, on.put({2, 3}), on.stream), cubby::invalid_matrix, "row 1");
  CHECK(on.get(values) == std::vector{5, 7});
}

}  // namespace elementwise
