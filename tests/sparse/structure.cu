#include <cmath>
#include <complex>

#include <cubby/sparse/spmv.cuh>
#include <cubby/sparse/tidy.cuh>

#include "sparse/reference.cuh"

namespace structure {

using test::matches;
using test::upload;
using plain = test::reference<double>;
template <class Space>
using matrix = cubby::csr_matrix<double, int, Space>;

TEST_IN_BOTH_SPACES("unsorted triplets with duplicates become a canonical matrix") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < 12; ++seed) {
    const auto [a, b] = test::awkward_pair(seed);
    std::vector<std::tuple<int, int, double>> entries;
    for (const plain* part : {&a, &b}) {
      for (std::size_t row = 0; row < a.rows.size(); ++row) {
        for (const auto& [column, value] : part->rows[row])
          entries.emplace_back(row, column, value);
      }
    }
    std::shuffle(entries.begin(), entries.end(), std::mt19937(seed));
    std::vector<int> rows(entries.size());
    std::vector<int> columns(entries.size());
    std::vector<double> values(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i)
      std::tie(rows[i], columns[i], values[i]) = entries[i];
    CHECK(matches(on,
                  matrix<TestType>::from_triplets(a.rows.size(), a.cols, on.put(rows),
                                                  on.put(columns), on.put(values), on.stream),
                  scaled_sum(1.0, a, 1.0, b)));
  }
}

TEST_IN_BOTH_SPACES("triplets may be absent, and may not be out of range") {
  const test::context<TestType> on;
  const auto none = on.filled(0, 0);
  CHECK(on.get(matrix<TestType>::from_triplets(0, 0, none, none, on.filled(0, 0.0), on.stream)
                   .row_offsets()) == std::vector{0});
  CHECK_ERROR(matrix<TestType>::from_triplets(2, 2, on.put({0, 1}), on.put({1, -1}),
                                              on.put({1.0, 1.0}), on.stream),
              cubby::invalid_argument, "triplet 1 is at (1, -1)");
}

TEST_IN_BOTH_SPACES("validate names the first bad row and why") {
  const test::context<TestType> on;
  using cubby::csr_defect;
  const auto values = on.filled(4, 1.0);
  const auto defect_of = [&](const std::vector<int>& offsets, const std::vector<int>& columns) {
    try {
      validate(cubby::csr_view<const double, int, TestType>(3, 5, 4, on.put(offsets).data(),
                                                            on.put(columns).data(), values.data()),
               on.stream);
    } catch (const cubby::invalid_matrix& fault) {
      return std::pair(static_cast<int>(fault.row()), fault.defect());
    }
    return std::pair(-1, csr_defect{});
  };
  CHECK(defect_of({0, 2, 2, 4}, {0, 4, 0, 1}).first == -1);
  CHECK(defect_of({0, 2, 2, 4}, {0, 4, 1, 1}) == std::pair(2, csr_defect::duplicate_column));
  CHECK(defect_of({0, 2, 2, 4}, {4, 0, 1, 1}) == std::pair(0, csr_defect::unsorted_columns));
  CHECK(defect_of({0, 1, 2, 4}, {0, 5, 1, 0}) == std::pair(1, csr_defect::column_out_of_range));
  CHECK(defect_of({0, 1, 2, 4}, {0, -1, 0, 1}) == std::pair(1, csr_defect::column_out_of_range));
  CHECK(defect_of({1, 2, 2, 4}, {0, 1, 2, 3}) == std::pair(0, csr_defect::bad_offset));
  CHECK(defect_of({0, 3, 2, 4}, {0, 1, 2, 3}) == std::pair(1, csr_defect::bad_offset));
  CHECK(defect_of({0, 2, 99, 4}, {1, 0, 2, 3}) == std::pair(0, csr_defect::unsorted_columns));
  CHECK(defect_of({0, 1, 2, 3}, {0, 1, 2, 3}) == std::pair(2, csr_defect::bad_offset));
}

TEST_IN_BOTH_SPACES("canonicalize repairs what validate names") {
  const test::context<TestType> on;
  const matrix<TestType> m(2, 3, std::vector{0, 2, 4}, std::vector{1, 1, 2, 0},
                           std::vector{4.0, 3.0, 1.0, 2.0}, on.stream);
  CHECK_ERROR(validate(m, on.stream), cubby::invalid_matrix,
              "row 0 of the matrix has column 1 twice");
  CHECK(matches(on, canonicalize(m, on.stream), plain{3, {{{1, 7}}, {{0, 2}, {2, 1}}}}));
}

TEST_IN_BOTH_SPACES("three arrays are checked, adopted and released without a copy") {
  const test::context<TestType> on;
  cubby::csr_arrays<double, int, TestType> arrays{on.put({0, 1}), on.put({2}), on.put({5.0})};
  const double* address = arrays.values.data();
  CHECK_ERROR(matrix<TestType>(1, 2, std::move(arrays), on.stream), cubby::invalid_matrix,
              "has 2 columns");
  // NOLINTBEGIN(bugprone-use-after-move): a failed adoption leaves the arrays
  CHECK_ERROR(matrix<TestType>(2, 3, std::move(arrays), on.stream), cubby::invalid_argument,
              "row_offsets has 2");
  matrix<TestType> m(1, 3, std::move(arrays), on.stream);
  // NOLINTEND(bugprone-use-after-move)
  CHECK(m.release().values.data() == address);
  CHECK(m.rows() == 0);
  CHECK(m.nnz() == 0);
}

TEST_IN_BOTH_SPACES("prune drops small entries, and diagonal keeps zeros") {
  const test::context<TestType> on;
  const auto m = matrix<TestType>::diagonal(on.template put<double>({0, -0.5, NAN, 2}), on.stream);
  CHECK(m.nnz() == 4);
  CHECK(on.get(prune(m, 0, on.stream).column_indices()) == std::vector{1, 2, 3});
  CHECK(on.get(prune(m, 0.5, on.stream).row_offsets()) == std::vector{0, 0, 0, 1, 2});

  plain a = test::awkward_pair(3).first;
  const auto pruned = prune(upload(on, a), 4, on.stream);
  for (auto& row : a.rows) {
    for (auto entry = row.begin(); entry != row.end();)
      entry = entry->second <= 4 ? row.erase(entry) : std::next(entry);
  }
  CHECK(matches(on, pruned, a));
}

TEST_IN_BOTH_SPACES("transposes and products of awkward patterns match a plain reference") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(24U); ++seed) {
    CAPTURE(seed);
    plain a = (seed % 12 == 11 ? test::hollow_pair(seed) : test::awkward_pair(seed)).first;
    // Long rows are split only in a matrix with many columns and entries.
    for (std::size_t k = 0; seed % 2 == 0 && k < 3; ++k) {
      a.cols += 12'000;
      for (std::size_t column = 0; column < a.cols; column += 1 + k)
        a.rows[k * k % a.rows.size()][static_cast<long>(column)] = 1;
    }
    const auto stored = upload(on, a);
    CHECK(matches(on, transpose(stored, on.stream), a.transposed()));

    const auto x = test::sequence<double>(a.cols, -20);
    std::vector<double> expected(a.rows.size());
    for (std::size_t row = 0; row < a.rows.size(); ++row) {
      for (const auto& [column, value] : a.rows[row]) expected[row] += 2 * value * x[column];
    }
    auto y = on.template filled<double>(expected.size(), NAN);
    cubby::spmv(0.5, stored, on.put(x), 0, y, on.stream);
    cubby::spmv(1, stored, on.put(x), 2, y, on.stream);
    CHECK(test::equal(on.get(y), expected));
  }
}

HEAVY_TEST_IN_BOTH_SPACES("a product of millions of entries, with rows of every length, is right") {
  const test::context<TestType> on;
  constexpr int cols = 300'000;
  std::mt19937 random(6);
  std::vector<int> offsets{0};
  std::vector<int> columns;
  std::vector<float> expected;
  while (columns.size() < 4'500'000) {
    const u32 length = random() % 2 == 0 ? 0 : random() % (random() % 10'000 == 0 ? cols : 130);
    expected.push_back(0);
    for (u32 k = 0; k < length; ++k)
      expected.back() += static_cast<float>(columns.emplace_back(random() % cols) % 8);
    offsets.push_back(static_cast<int>(columns.size()));
  }
  const cubby::csr_matrix<float, int, TestType> a(expected.size(), cols, offsets, columns,
                                                  std::vector(columns.size(), 1.0F), on.stream);
  std::vector<float> x(cols);
  for (int column = 0; column < cols; ++column) x[column] = static_cast<float>(column % 8);
  auto y = on.template filled<float>(a.rows(), NAN);
  cubby::spmv(1, a, on.put(x), 0, y, on.stream);
  CHECK(test::equal(on.get(y), expected));
}

TEST_IN_BOTH_SPACES("conjugate_transpose conjugates") {
  using complex = std::complex<double>;
  const test::context<TestType> on;
  const auto a = upload(on, test::reference<complex>{2, {{{1, {3, 4}}}}});
  CHECK(matches(on, cubby::conjugate_transpose(a, on.stream),
                test::reference<complex>{1, {{}, {{0, {3, -4}}}}}));
}

#ifdef __CUDACC__
TEST_CASE("an error that the user's own CUDA call left behind fails no later call") {
  const test::gpu on;
  const auto a = upload(on, test::reference<double>{2, {{{0, 1}, {1, 2}}}});
  REQUIRE(cudaSetDevice(-5) != cudaSuccess);
  CHECK(cubby::transpose(a, on.stream).nnz() == 2);
  REQUIRE(cudaSetDevice(-5) != cudaSuccess);
  CHECK(cubby::prune(a, 1, on.stream).nnz() == 1);
}
#endif

TEST_IN_BOTH_SPACES("a product checks its lengths, and scales y when the matrix is empty") {
  const test::context<TestType> on;
  auto y = on.filled(3000, 2.0);
  cubby::spmv(1, matrix<TestType>(3000, 0, on.stream), on.filled(0, 0.0), 3, y, on.stream);
  CHECK(test::equal(on.get(y), std::vector<double>(3000, 6)));
  const auto square = matrix<TestType>::identity(3000, on.stream);
  CHECK_ERROR(cubby::spmv(1, square, on.filled(5, 0.0), 0, y, on.stream), cubby::invalid_argument,
              "x has 5");
  CHECK_ERROR(cubby::spmv(1, square, y, 0, y, on.stream), cubby::invalid_argument, "shares memory");
}

}  // namespace structure
