#include <complex>

#include <cuComplex.h>
#include <cuda/std/complex>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cubby/sparse/spmv.cuh>

#include "sparse/reference.cuh"

template <class T, class Index, class Offset, class Space>
void check_real_type(const test::context<Space>& on) {
  const auto upload = [&](const test::reference<double>& source) {
    return test::upload<cubby::csr_matrix<T, Index, Space, Offset>>(
        on, source, [](double value) { return static_cast<T>(static_cast<int>(value)); });
  };
  for (const u32 seed : {2, 3, 12}) {
    const auto [a, b] = test::awkward_pair(seed);
    CHECK(test::same_matrix(
        on, cubby::geam(3, upload(a), -2, transposed(upload(b.transposed())), on.stream),
        upload(scaled_sum(3.0, a, -2.0, b))));
  }
}

TEST_IN_BOTH_SPACES("real and integer values add up with every index width") {
  const test::context<TestType> on;
  check_real_type<float, int, long>(on);
  check_real_type<__half, int, int>(on);
  check_real_type<__nv_bfloat16, int, int>(on);
  check_real_type<u8, int, int>(on);
  check_real_type<long, long, long>(on);
  check_real_type<double, long, int>(on);
}

template <class T, class Space>
void check_complex_type(const test::context<Space>& on) {
  using exact = std::complex<double>;
  using real = cubby::detail::sparse::real_of<T>;
  const auto convert = [](exact value) {
    return T{static_cast<real>(value.real()), static_cast<real>(value.imag())};
  };
  const auto upload = [&](const test::reference<exact>& source) {
    return test::upload<cubby::csr_matrix<T, int, Space>>(on, source, convert);
  };
  const auto times = [](exact factor, const test::reference<exact>& m) {
    return scaled_sum(factor, m, {},
                      test::reference<exact>{m.cols, decltype(m.rows)(m.rows.size())});
  };
  const auto [a, b] = test::awkward_pair<exact>(2);
  const exact alpha(2, 1);
  const auto sum =
      cubby::geam(alpha, upload(times({1, 3}, a)), 0.5,
                  conjugate_transposed(upload(times({2, -1}, b).transposed())), on.stream);
  CHECK(test::same_matrix(on, sum, upload(scaled_sum(alpha * exact(1, 3), a, {1, 0.5}, b))));

  const auto x = on.put({convert({0, 1})});
  auto y = on.put({convert({1, 1})});
  cubby::spmv(alpha, upload({1, {{{0, {3, 4}}}}}), x, 2, y, on.stream);
  CHECK(test::same(on.get(y), {convert({-9, 4})}));
}

TEST_IN_BOTH_SPACES("complex values add up, with conjugate transposes") {
  const test::context<TestType> on;
  check_complex_type<cuda::std::complex<float>>(on);
  check_complex_type<std::complex<double>>(on);
  check_complex_type<cuDoubleComplex>(on);
}

TEST_IN_BOTH_SPACES("a real scalar keeps an infinite part out of the other part") {
  const test::context<TestType> on;
  using complex = std::complex<double>;
  const double inf = INFINITY;
  const auto a = test::upload(on, test::reference<complex>{1, {{{0, {inf, 1}}}}});
  const auto empty = test::upload(on, test::reference<complex>{1, {{}}});
  CHECK(test::same(on.get(cubby::geam(2.0, a, 1.0, empty, on.stream).values()), {{inf, 2}}));
  CHECK(test::same(on.get(cubby::geam(1, empty, complex(2), a, on.stream).values()), {{inf, 2}}));

  auto y = on.put({complex(1, inf)});
  cubby::spmv(1.0, empty, on.put({complex()}), 3.0, y, on.stream);
  CHECK(test::same(on.get(y), {{3, inf}}));
}

TEST_IN_BOTH_SPACES("an integer matrix refuses a fractional scalar") {
  const test::context<TestType> on;
  const auto a = cubby::csr_matrix<u8, int, TestType>::identity(1, on.stream);
  CHECK_ERROR(cubby::geam(0.5, a, 1, a, on.stream), cubby::invalid_argument, "whole number");
  CHECK(on.get(cubby::geam(200.0, a, 100, a, on.stream).values())[0] == 44);
}

TEST_IN_BOTH_SPACES("triplets sort when a row and a column do not fit one 64-bit key") {
  const test::context<TestType> on;
  constexpr long far = 1L << 62;
  const auto m = cubby::csr_matrix<long, long, TestType>::from_triplets(
      9, far + 1, on.put({8L, 0L, 8L, 8L}), on.put({far, far, 3L, far}), on.put({1L, 2L, 3L, 4L}),
      on.stream);
  CHECK(on.get(m.column_indices()) == std::vector{far, 3L, far});
  CHECK(on.get(m.values()) == std::vector{2L, 3L, 5L});
}
