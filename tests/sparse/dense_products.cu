// `spmm` and `spmv_plan`.
#include <cuda/std/mdspan>

#include <cubby/sparse.cuh>

#include "sparse/product_shapes.cuh"

namespace {

using extents = cuda::std::dextents<std::size_t, 2>;

enum class order : u8 { rows, columns, padded_rows };

auto dense(double* data, std::size_t rows, std::size_t cols, order layout) {
  const std::size_t row_stride =
      layout == order::columns ? 1 : cols + (layout == order::rows ? 0 : 3);
  const cuda::std::array<std::size_t, 2> strides{
      std::max<std::size_t>(row_stride, 1),
      layout == order::columns ? std::max<std::size_t>(rows, 1) : 1};
  return cuda::std::mdspan<double, extents, cuda::std::layout_stride>(
      data, {extents(rows, cols), strides});
}

std::vector<double> whole_numbers(std::size_t count) {
  return test::mapped(test::sequence<u64>(count),
                      [](u64 i) { return static_cast<double>(cubby::detail::mix(i) % 9) - 4; });
}

/// Long, short and empty rows of small whole numbers, so that sums are exact.
test::reference<double> awkward_matrix(u32 seed) { return test::awkward_pair(seed).first; }

}  // namespace

TEST_IN_BOTH_SPACES("spmm matches a plain loop for any width and layout") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(18U); ++seed) {
    const auto a = awkward_matrix(seed + 2);
    const std::size_t width = std::array{5, 1, 0, 8, 33, 70, 2}[seed % 7];
    const auto x_order = static_cast<order>(seed % 3);
    const auto y_order = static_cast<order>(seed / 3 % 3);
    CAPTURE(seed, width);
    auto x = whole_numbers(a.cols * (width + 3));
    auto y = whole_numbers(a.rows.size() * (width + 3));
    auto in = on.put(x);
    auto out = on.put(y);
    const auto x_view = dense(in.data(), a.cols, width, x_order);
    const auto y_view = dense(out.data(), a.rows.size(), width, y_order);
    seed % 2 == 0
        ? cubby::spmm(2, upload(on, a), x_view, 3, y_view, on.stream)
        : cubby::spmm(2, transposed(upload(on, a.transposed())), x_view, 3, y_view, on.stream);
    for (std::size_t row = 0; row < a.rows.size(); ++row) {
      for (std::size_t k = 0; k < width; ++k) {
        double& sum = dense(y.data(), a.rows.size(), width, y_order)(row, k) *= 3;
        for (const auto& [column, value] : a.rows[row])
          sum += 2 * value * dense(x.data(), a.cols, width, x_order)(column, k);
      }
    }
    CHECK(test::equal(on.get(out), y));
  }
}

TEST_IN_BOTH_SPACES("spmm does not read y for a zero beta, and refuses bad arguments") {
  const test::context<TestType> on;
  const auto a = upload(on, test::reference<double>{3, {{{0, 1}, {2, 2}}, {}}});
  auto x = on.put({1.0, 2.0, 3.0, 4.0, 5.0, 6.0});
  auto y = on.filled(4, double{NAN});
  const cuda::std::mdspan<const double, extents> in(x.data(), 3, 2);
  const cuda::std::mdspan<double, extents, cuda::std::layout_left> out(y.data(), 2, 2);
  cubby::spmm(1, a, in, 0, out, on.stream);
  CHECK(test::equal(on.get(y), {11, 0, 14, 0}));
  CHECK_ERROR(cubby::spmm(1, a, out, 0, out, on.stream), cubby::invalid_argument,
              "x has 2 rows, but must have 3");
  CHECK_ERROR(cubby::spmm(1, a, in, 0, dense(y.data(), 2, 1, order::rows), on.stream),
              cubby::invalid_argument, "y has 1");
  CHECK_ERROR(cubby::spmm(1, a, in, 0, dense(x.data(), 2, 2, order::rows), on.stream),
              cubby::invalid_argument, "shares memory");
  const auto columns = on.put({0, 3});
  const cubby::csr_view<const double, int, TestType> bad(2, 3, 2, a.row_offsets().data(),
                                                         columns.data(), a.values().data());
  CHECK_ERROR(cubby::spmm(1, bad, in, 0, out, on.stream), cubby::invalid_matrix,
              "row 0 of A has column 3");
  CHECK_ERROR(cubby::spmv_plan(bad, on.stream), cubby::invalid_matrix, "row 0 of A has column 3");
}

TEST_IN_BOTH_SPACES("an spmv plan matches a plain loop, whether or not it can code the columns") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(24U); ++seed) {
    auto a = awkward_matrix(seed + 2);
    // Spreads the columns over few pages that are far apart, or over many.
    const long page = std::array{1L << 20, 3000L, 300L}[seed % 3 == 0 ? 2 : seed / 3 % 3];
    a.cols += a.cols / page * 9000;
    for (auto& row : a.rows) {
      std::map<long, double> spread;
      for (const auto& [column, value] : row) spread[column + column / page * 9000] = value;
      row = spread;
    }
    CAPTURE(seed);
    const bool turns = seed % 5 == 1;
    const auto stored = upload(on, turns ? a.transposed() : a);
    const auto plan = turns ? cubby::spmv_plan(transposed(stored), on.stream)
                            : cubby::spmv_plan(stored, on.stream);
    const auto x = whole_numbers(a.cols);
    auto y = whole_numbers(a.rows.size());
    auto out = on.put(y);
    plan.run(2, stored.values(), on.put(x), 3, out, on.stream);
    for (std::size_t row = 0; row < y.size(); ++row) {
      y[row] *= 3;
      for (const auto& [column, value] : a.rows[row]) y[row] += 2 * value * x[column];
    }
    CHECK(test::equal(on.get(out), y));
    CHECK(std::tuple(plan.rows(), plan.cols(), plan.nnz()) ==
          std::tuple(y.size(), x.size(), stored.nnz()));
  }
}

TEST_IN_BOTH_SPACES("an spmv plan takes a long row that ends near the end of a tile") {
  const test::context<TestType> on;
  for (long first = 1366; first < 1378; ++first) {
    test::reference<double> a{40'000, decltype(a.rows)(40'000)};
    for (long column = 0; column < 100; ++column) a.rows[first][column] = 1;
    for (long row = 2000; row < 40'000; ++row) a.rows[row][row] = 1;
    const auto stored = upload(on, a);
    auto y = on.filled(a.cols, 0.0);
    cubby::spmv_plan(stored, on.stream)
        .run(1, stored.values(), on.filled(a.cols, 1.0), 0, y, on.stream);
    CHECK(test::equal(on.get(y), test::mapped(a.rows, [](const auto& row) {
                        return static_cast<double>(row.size());
                      })));
  }
}

TEST_IN_BOTH_SPACES("an spmv plan takes a matrix with no entries, or no rows") {
  const test::context<TestType> on;
  const auto none = on.filled(0, 0.0);
  for (const std::size_t rows : {0, 5}) {
    const cubby::spmv_plan plan(cubby::csr_matrix<double, int, TestType>(rows, 2, on.stream),
                                on.stream);
    auto y = on.filled(rows, 1.0);
    plan.run(1, none, on.filled(2, 1.0), 2, y, on.stream);
    CHECK(test::equal(on.get(y), std::vector(rows, 2.0)));
    CHECK_ERROR(plan.run(1, none, none, 2, y, on.stream), cubby::invalid_argument, "x has 0");
  }
}
