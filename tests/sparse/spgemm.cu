#include <complex>
#include <thread>

#include <cuda_fp16.h>

#include <cubby/sparse.cuh>

#include "sparse/product_shapes.cuh"

using test::product_of;

namespace {

template <class Space>
using doubles = cubby::csr_matrix<double, int, Space>;

/// Each row of `size` has a 1 in the column of its aggregate of `width`.
test::reference<double> aggregation(std::size_t size, std::size_t width) {
  test::reference<double> p{(size + width - 1) / width, decltype(p.rows)(size)};
  for (std::size_t row = 0; row < size; ++row)
    p.rows[row][static_cast<long>(row / width)] = 1.0 / (1 + row % 7);
  return p;
}

}  // namespace

TEST_IN_BOTH_SPACES("a product and its plan give the bits of a plain loop, by every method") {
  const test::context<TestType> on;
  const u32 seed = GENERATE(10, 20);
  for (u32 number = 0; number < test::product_shapes && (seed == 10 || !test::is_brief());
       ++number) {
    const auto [name, left, right] = test::make_product_shape(number, seed);
    const std::string shape = name;
    CAPTURE(shape, seed);
    const auto expected = upload(on, product_of(left, right));
    const auto a = upload(on, left);
    const auto b = upload(on, right);
    CHECK(same_matrix(on, cubby::spgemm(a, b, on.stream), expected));

    const cubby::spgemm_plan plan(upload(on, left), upload(on, right), on.stream);
    auto values = on.filled(plan.nnz(), -1.0);
    plan.run(a.values(), b.values(), values, on.stream);
    CHECK(same_matrix(on, plan.view(values), expected));
  }
}

HEAVY_TEST_IN_BOTH_SPACES("either operand of a product may be transposed") {
  const test::context<TestType> on;
  const auto [name, left, right] = test::make_product_shape(GENERATE(1, 4, 9), 1);
  const auto expected = upload(on, product_of(left, right));
  const auto a = upload(on, left.transposed());
  const auto b = upload(on, right.transposed());
  CHECK(same_matrix(on, cubby::spgemm(transposed(a), upload(on, right), on.stream), expected));
  CHECK(same_matrix(on, cubby::spgemm(transposed(a), transposed(b), on.stream), expected));
  const cubby::spgemm_plan plan(transposed(a), transposed(b), on.stream);
  auto values = on.filled(plan.nnz(), -1.0);
  plan.run(a.values(), b.values(), values, on.stream);
  CHECK(same_matrix(on, plan.view(values), expected));
}

template <class T, class Index, class Offset, class Space>
void check_product_type(const test::context<Space>& on) {
  const auto upload = [&](const test::reference<double>& source) {
    return test::upload<cubby::csr_matrix<T, Index, Space, Offset>>(
        on, source, [](double value) { return static_cast<T>(static_cast<int>(value)); });
  };
  for (const u32 number : {1, 5, 7, 9}) {
    test::product_shape shape = test::make_product_shape(number, 3);
    for (auto* matrix : {&shape.a, &shape.b}) {
      for (auto& row : matrix->rows) {
        for (auto& entry : row) entry.second = static_cast<double>(1 + entry.first % 3);
      }
    }
    CHECK(test::same_matrix(on, cubby::spgemm(upload(shape.a), upload(shape.b), on.stream),
                            upload(product_of(shape.a, shape.b))));
  }
}

HEAVY_TEST_IN_BOTH_SPACES("products take every kind of value, and every index width") {
  const test::context<TestType> on;
  check_product_type<__half, int, int>(on);
  check_product_type<u8, int, long>(on);
  check_product_type<float, long, long>(on);

  using complex = std::complex<double>;
  const auto a = upload(on, test::reference<complex>{2, {{{0, {1, 2}}, {1, {0, 1}}}}});
  CHECK(matches(on, cubby::spgemm(a, conjugate_transposed(a), on.stream),
                test::reference<complex>{1, {{{0, 6}}}}));
}

TEST_IN_BOTH_SPACES(
    "a product takes one-based views, A in any order, and keeps zeros and their signs") {
  const test::context<TestType> on;
  const auto offsets = on.put({1, 4, 5});
  const auto columns = on.put({2, 1, 2, 2});
  const auto values = on.put({1.0, 2.0, -3.0, -0.0});
  const auto b_offsets = on.put({1, 2, 4});
  const auto b_columns = on.put({3, 1, 3});
  const auto ones = on.filled(3, 1.0);
  using view = cubby::csr_view<const double, int, TestType>;
  const view a(2, 2, 4, offsets.data(), columns.data(), values.data(), cubby::index_base::one);
  const view b(2, 3, 3, b_offsets.data(), b_columns.data(), ones.data(), cubby::index_base::one);
  const test::reference<double> expected{3, {{{0, -2}, {2, 0}}, {{0, -0.0}, {2, -0.0}}}};
  CHECK(matches(on, cubby::spgemm(a, b, on.stream), expected));
  const cubby::spgemm_plan plan(a, b, on.stream);
  auto out = on.filled(4, 1.0);
  plan.run(values, ones, out, on.stream);
  CHECK(matches(on, plan.view(out), expected));
}

TEST_IN_BOTH_SPACES("a product refuses bad operands, and names the fault") {
  const test::context<TestType> on;
  const auto good = upload(on, test::band_matrix(3, 1));
  const auto values = on.filled(3, 1.0);
  const auto multiply = [&](const std::vector<int>& offsets, const std::vector<int>& columns,
                            bool is_left) {
    const auto rows = on.put(offsets);
    const auto entries = on.put(columns);
    const cubby::csr_view<const double, int, TestType> bad(3, 3, 3, rows.data(), entries.data(),
                                                           values.data());
    return is_left ? cubby::spgemm(bad, good, on.stream) : cubby::spgemm(good, bad, on.stream);
  };
  CHECK_ERROR(multiply({0, 1, 2, 3}, {0, 9, 2}, true), cubby::invalid_matrix,
              "row 1 of A has column 9");
  CHECK_ERROR(multiply({0, 1, 2, 3}, {0, 1, -1}, false), cubby::invalid_matrix, "row 2 of B");
  CHECK_ERROR(multiply({0, 7, 2, 3}, {0, 1, 2}, true), cubby::invalid_matrix,
              "row 0 of A has offsets");
  CHECK_ERROR(multiply({0, 2, 1, 3}, {0, 1, 2}, false), cubby::invalid_matrix,
              "row 1 of B has offsets");
  CHECK_ERROR(multiply({0, 2, 2, 3}, {1, 0, 2}, false), cubby::invalid_matrix,
              "canonicalize sorts");
  CHECK_ERROR(multiply({0, 0, 0, 3}, {0, 2, 2}, false), cubby::invalid_matrix, "column 2 twice");
  const doubles<TestType> wide(2, 4, on.stream);
  CHECK_ERROR(cubby::spgemm(wide, good, on.stream), cubby::invalid_argument,
              "a 2 x 4 matrix by a 3 x 3");
  CHECK_ERROR(cubby::galerkin_product(wide, doubles<TestType>(4, 1, on.stream), on.stream),
              cubby::invalid_argument, "square");

  cubby::spgemm_plan plan(good, good, on.stream);
  auto out = on.filled(plan.nnz(), 0.0);
  CHECK_ERROR(plan.run(values, good.values(), out, on.stream), cubby::invalid_argument, "a has 3");
  CHECK_ERROR(plan.run(out.view().subspan(0, 7), good.values(), out, on.stream),
              cubby::invalid_argument, "shares memory");
  const auto taken = std::move(plan);
  // NOLINTNEXTLINE(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  CHECK_ERROR(plan.run(values, values, out, on.stream), cubby::invalid_argument, "moved from");
}

HEAVY_TEST_IN_BOTH_SPACES("a hopelessly dense product is refused before it is counted") {
  const test::context<TestType> on;
  const int size = 300'000;
  const doubles<TestType> row(1, size, std::vector{0, size}, test::sequence<int>(size),
                              std::vector(size, 1.0), on.stream);
  CHECK_ERROR(cubby::spgemm(transposed(row), row, on.stream), cubby::capacity_error,
              "at least 90000000000 entries");
}

HEAVY_TEST_IN_BOTH_SPACES("X'X takes little scratch, however many products it has") {
  const test::context<TestType> on;
  const int scale = cubby::detail::is_device<TestType> && !test::is_brief() ? 10 : 1;
  const int rows = 5000 * scale;
  const int cols = 500 * scale;
  std::mt19937 random(1);
  std::vector<int> offsets{0};
  std::vector<int> columns;
  std::vector<double> values;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < cols; column += 20) {
      columns.push_back(column + static_cast<int>(random() % 20));
      values.push_back(static_cast<double>(random() % 7) - 3);
    }
    offsets.push_back(static_cast<int>(columns.size()));
  }
  const auto resource = test::watch<TestType>();
  const doubles<TestType> x(rows, cols, offsets, columns, values, resource, on.stream);
  const auto turned = cubby::transpose(x, on.stream);
  resource->peak_bytes = 0;
  const auto gram = cubby::spgemm(turned, x, on.stream);
  CHECK(resource->peak_bytes - resource->live_bytes < resource->live_bytes / 10);

  // Every sum is of whole numbers, and so exact.
  const auto probe =
      on.put(test::mapped(test::sequence<int>(cols), [](int i) { return 1.0 + i % 11; }));
  auto middle = on.filled(rows, 0.0);
  auto expected = on.filled(cols, 0.0);
  auto actual = on.filled(cols, 0.0);
  cubby::spmv(1, x, probe, 0, middle, on.stream);
  cubby::spmv(1, turned, middle, 0, expected, on.stream);
  cubby::spmv(1, gram, probe, 0, actual, on.stream);
  CHECK(test::equal(on.get(actual), on.get(expected)));
}

TEST_IN_BOTH_SPACES("a Galerkin product and its plan are two products") {
  const test::context<TestType> on;
  const auto fine = test::random_matrix(2000, 2000, 1, 12);
  const auto tentative = aggregation(2000, GENERATE(1, 8, 2000));
  const auto prolongation =
      GENERATE(false, true) ? product_of(test::band_matrix(2000, 1), tentative) : tentative;
  const auto expected =
      upload(on, product_of(prolongation.transposed(), product_of(fine, prolongation)));
  const auto a = upload(on, fine);
  const auto p = upload(on, prolongation);
  CHECK(same_matrix(on, cubby::galerkin_product(a, p, on.stream), expected));
  const cubby::galerkin_plan plan(a, p, on.stream);
  auto values = on.filled(plan.nnz(), -1.0);
  plan.run(a.values(), p.values(), values, on.stream);
  CHECK(same_matrix(on, plan.view(values), expected));
}

THREADED_TEST_IN_BOTH_SPACES("the runs of one Galerkin plan on several streams take turns") {
  const test::context<TestType> on[3];
  const auto p = upload(on[0], aggregation(3000, 4));
  const cubby::galerkin_plan plan(upload(on[0], test::band_matrix(3000, 9)), p, on[0].stream);
  std::vector<doubles<TestType>> fine;
  std::vector<cubby::buffer<double, TestType>> out;
  for (u32 i = 0; i < 3; ++i) {
    fine.push_back(upload(on[i], test::band_matrix(3000, 9, i)));
    out.push_back(on[i].filled(20 * plan.nnz(), 0.0));
  }
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (u32 i = 0; i < 3; ++i) {
    threads.emplace_back([&, i] {
      for (std::size_t first = 0; first < out[i].size(); first += plan.nnz())
        plan.run_async(fine[i].values(), p.values(), out[i].view().subspan(first, plan.nnz()),
                       on[i].stream);
    });
  }
  for (u32 i = 0; i < 3; ++i) {
    threads[i].join();
    const auto expected = on[i].get(cubby::galerkin_product(fine[i], p, on[i].stream).values());
    for (std::size_t first = 0; first < out[i].size(); first += plan.nnz())
      CHECK(test::same(on[i].get(out[i].view().subspan(first, plan.nnz())), expected));
  }
}
