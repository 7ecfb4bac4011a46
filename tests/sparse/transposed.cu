#include <cmath>
#include <complex>

#include <cubby/sparse/plan.cuh>
#include <cubby/sparse/spmv.cuh>

#include "sparse/product_shapes.cuh"

namespace transposes {

using test::matches;
using test::upload;
using plain = test::reference<double>;

/// A symmetric pattern with values that are not: a band, some scattered entries, and maybe a full
/// row.
plain symmetric_pattern(u32 seed) {
  std::mt19937 random(seed);
  const long size = std::array{2, 700, 5000}[seed % 3];
  plain a{static_cast<std::size_t>(size), std::vector<std::map<long, double>>(size)};
  const auto join = [&](long i, long j) {
    a.rows[i][j] = 1.0 + static_cast<double>(random() % 99);
    a.rows[j][i] = 1.0 + static_cast<double>(random() % 99);
  };
  for (long i = 0; i < size; ++i) {
    if (i / 100 % 7 == 6) continue;
    for (long j = i; j < std::min(i + 3, size); ++j) join(i, j);
    if (seed % 2 == 0) join(i, static_cast<long>(random() % size));
    if (seed % 4 == 2) join(i, size / 2);
  }
  return a;
}

template <class Space>
void check_transposing(const test::context<Space>& on, const plain& a) {
  const plain mirrored = a.transposed();
  const auto stored = upload(on, a);
  CHECK(matches(on, transpose(stored, on.stream), mirrored));
  const plain sum = scaled_sum(2.0, a, 3.0, mirrored);
  CHECK(matches(on, cubby::geam(2, stored, 3, transposed(stored), on.stream), sum));
  CHECK(matches(on, cubby::geam(3, transposed(stored), 2, upload(on, a), on.stream), sum));

  const cubby::geam_plan plan(stored, transposed(stored), on.stream);
  auto values = on.template filled<double>(plan.nnz(), NAN);
  plan.run(2, stored.values(), 3, stored.values(), values, on.stream);
  CHECK(matches(on, plan.view(values), sum));
}

TEST_IN_BOTH_SPACES("a pattern that is symmetric, or is so but for one entry, transposes right") {
  const test::context<TestType> on;
  std::mt19937 random(4);
  for (u32 seed = 0; seed < (test::is_brief() ? 3 : 12); ++seed) {
    CAPTURE(seed);
    plain a = symmetric_pattern(seed);
    check_transposing(on, a);
    const auto last = static_cast<long>(a.cols) - 1;
    const long row = seed % 4 == 0 ? last : static_cast<long>(random() % a.cols);
    if (a.rows[row].erase(last - row) == 0) a.rows[row][last - row] = 5;
    check_transposing(on, a);
  }
}

HEAVY_TEST_IN_BOTH_SPACES("a large band transposes right, whichever entry breaks its symmetry") {
  const test::context<TestType> on;
  constexpr int size = 3'000'000;
  const int moved = GENERATE(-2, -1, size - 1);
  auto columns = test::sequence<int>(size);
  // A mirror entry at the other end of the matrix is too far away to look up.
  const bool is_far = moved == -2;
  for (int& column : columns)
    column = is_far ? (column + size / 2) % size : column ^ (column == moved ? 0 : 1);
  const cubby::csr_matrix<double, int, TestType> a(
      size, size, test::sequence<int>(size + 1), columns, test::sequence<double>(size), on.stream);
  CHECK(test::same_matrix(
      on, transpose(a, on.stream),
      decltype(a)::from_triplets(size, size, a.column_indices(), on.put(test::sequence<int>(size)),
                                 a.values(), on.stream)));
}

HEAVY_TEST_IN_BOTH_SPACES("a band that wraps around transposes right, however wide it is") {
  const test::context<TestType> on;
  constexpr long size = 70'000;
  const long width = GENERATE(9L, 5000L, long{size});
  std::mt19937 random(static_cast<u32>(width));
  plain a{size + 3, std::vector<std::map<long, double>>(size)};
  for (long row = 0; row < size; ++row) {
    const long length = row == size / 2 ? size : static_cast<long>(random() % 9);
    for (long i = 0; i < length; ++i)
      a.rows[row][(row + static_cast<long>(random() % width)) % size] = static_cast<double>(i + 1);
  }
  const auto stored = upload(on, a);
  CHECK(matches(on, transpose(stored, on.stream), a.transposed()));

  auto columns = on.get(stored.column_indices());
  columns.back() = width == size ? -1 : static_cast<int>(a.cols);
  const auto bad_columns = on.put(columns);
  const cubby::csr_view<const double, int, TestType> bad(
      size, a.cols, stored.nnz(), stored.row_offsets().data(), bad_columns.data(),
      stored.values().data());
  CHECK_THROWS_AS(transpose(bad, on.stream), cubby::invalid_matrix);
}

TEST_IN_BOTH_SPACES("a symmetric pattern that is not canonical is still sorted, or named") {
  using matrix = cubby::csr_matrix<double, int, TestType>;
  const test::context<TestType> on;
  const matrix unsorted(2, 2, std::vector{0, 2, 3}, std::vector{1, 0, 0},
                        std::vector{1.0, 2.0, 3.0}, on.stream);
  CHECK(matches(on, transpose(unsorted, on.stream), plain{2, {{{0, 2}, {1, 3}}, {{0, 1}}}}));
  CHECK_ERROR(cubby::geam(1, unsorted, 1, transposed(unsorted), on.stream), cubby::invalid_matrix,
              "row 0 of A");
  const matrix doubled(2, 2, std::vector{0, 2, 3}, std::vector{1, 1, 0}, std::vector{1.0, 2.0, 3.0},
                       on.stream);
  CHECK(on.get(transpose(doubled, on.stream).values()) == std::vector{3.0, 1.0, 2.0});
}

TEST_IN_BOTH_SPACES("a plan of transposed operands runs a batch, and conjugates") {
  using complex = std::complex<double>;
  const test::context<TestType> on;
  const auto a =
      upload(on, test::reference<complex>{3, {{{1, {1, 1}}, {2, {2, 2}}}, {{0, {3, 3}}}}});
  const cubby::geam_plan plan(transposed(a), conjugate_transposed(a), on.stream);
  auto out = on.template filled<complex>(6);
  plan.run_batch(2, on.template put<complex>({1, 2}), a.values(), 1, a.values(), out, on.stream);
  CHECK(test::same(on.get(out), {{6, 0}, {2, 0}, {4, 0}, {9, 3}, {3, 1}, {6, 2}}));

  auto y = on.template filled<complex>(3);
  cubby::spmv(1, conjugate_transposed(a), on.template put<complex>({1, {0, 1}}), 0, y, on.stream);
  CHECK(test::same(on.get(y), {{3, 3}, {1, -1}, {2, -2}}));
}

TEST_IN_BOTH_SPACES("a transposed product has the bits of a product with the transpose") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(12U); ++seed) {
    const plain a = seed % 2 == 0 ? symmetric_pattern(seed) : test::awkward_pair(seed).first;
    const auto x = on.put(test::inexact_values(a.rows.size(), seed));
    auto expected = on.filled(a.cols, 1.0);
    cubby::spmv(0.1, upload(on, a.transposed()), x, 0.3, expected, on.stream);
    auto y = on.filled(a.cols, 1.0);
    cubby::spmv(0.1, transposed(upload(on, a)), x, 0.3, y, on.stream);
    CHECK(test::same(on.get(y), on.get(expected)));
  }
}

}  // namespace transposes

TEST_IN_BOTH_SPACES("a pattern that is symmetric but for some entries is transposed whole") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(30U); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::size_t size = std::array{5, 300, 4000}[seed % 3];
    auto a = test::band_matrix(size, 1 + seed % 7);
    for (std::size_t change = 0; change <= size * (seed % 5) / 20; ++change) {
      // The first and last rows, and runs of rows that are emptied, are the awkward ones.
      const std::size_t row = std::array<std::size_t, 4>{0, size - 1, size / 2 + change / 9,
                                                         random() % size}[random() % 4];
      if (random() % 3 == 0) a.rows[row].clear();
      if (random() % 3 != 0)
        a.rows[random() % size][static_cast<long>(row)] = 1 + static_cast<double>(change);
    }
    CHECK(matches(on, cubby::transpose(upload(on, a), on.stream), a.transposed()));
  }
}

HEAVY_TEST_IN_BOTH_SPACES("a large pattern with boundary rows is transposed, and added to that") {
  const test::context<TestType> on;
  constexpr std::size_t size = cubby::detail::sparse::min_mended_entries / 25;
  auto a = test::band_matrix(size, 13);
  for (std::size_t row = 0; row < size; row += 97) a.rows[row] = {{static_cast<long>(row), 1.0}};
  a.rows.back()[0] = 2;
  const auto given = upload(on, a);
  const auto expected = upload(on, a.transposed());
  CHECK(same_matrix(on, cubby::transpose(given, on.stream), expected));
  CHECK(same_matrix(on, cubby::geam(1.0, given, 2.0, transposed(given), on.stream),
                    cubby::geam(1.0, given, 2.0, expected, on.stream)));
}
