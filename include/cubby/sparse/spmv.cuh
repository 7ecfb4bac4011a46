/// y = alpha op(A) x + beta y.
///
/// Work is balanced over entries, whatever the row lengths are, and the result is the same in every
/// run. Rows need not be canonical. The scalars are as for `geam`. With a zero beta, `y` is not
/// read.
#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/detail/spmv/row_sums.cuh>
#include <cubby/sparse/detail/spmv/terms.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {
namespace detail::sparse {

template <class Space, class Alpha, class Matrix, class X, class Beta, class Y>
void run_spmv(const call<Space>& call, const Alpha& alpha, const Matrix& matrix, const X& x,
              const Beta& beta, Y& y, transposing how, fault_report<Space>&& faults) {
  using T = typename Matrix::value_type;
  matrix_operand<Matrix> operand(call, "A", matrix);
  const T* in = input_of<T>(call, "x", x, operand.cols());
  T* out = output_of<T>(call, "y", y, operand.rows());
  const auto product_factor = make_scalar<T>(call, "alpha", alpha);
  const auto y_factor = make_scalar<T>(call, "beta", beta);
  if (overlap(y, x) || overlap(y, operand.given.values()))
    call.fail("y shares memory with x or with A");

  const auto resource = resource_of<Space>(matrix);
  const auto a = operand.prepare(call, resource, how, faults);
  sum_rows(call, a,
           product_terms<T, typename Matrix::index_type>{a.values().data(), in, out, product_factor,
                                                         y_factor},
           faults.flag(), resource);
  throw_if_malformed(call, "A", operand.given, faults, resource);
}

}  // namespace detail::sparse

/// Computes y = alpha A x + beta y, with the same result in every run.
///
/// @param alpha,beta Scalars as for `geam`. With a zero beta, `y` is not read.
/// @param a A `csr_matrix` or a `csr_view`, whose rows need not be canonical. It may be inside
///     `transposed` or `conjugate_transposed`, which builds the transpose in scratch.
/// @param x,y Contiguous ranges of the matrix's value type. `x` has an element for each column of
///     the operand, and `y` one for each row.
/// @throws invalid_matrix For bad offsets, or a column out of range. `y` is then overwritten.
/// @throws invalid_argument If `y` overlaps `x` or the matrix's values.
template <class Alpha, class Matrix, class X, class Beta, class Y>
void spmv(const Alpha& alpha, const Matrix& a, const X& x, const Beta& beta, Y&& y,
          cuda::stream_ref stream = cudaStream_t{}) {
  static_assert(detail::sparse::require_matrix<Matrix>());
  using Space = typename Matrix::space_type;
  const detail::call<Space> call("cubby::spmv", detail::device_of(a), stream);
  detail::sparse::run_spmv(call, alpha, a, x, beta, y, detail::sparse::transposing::may_wait,
                           detail::sparse::fault_report<Space>(call));
}

/// The same without waiting. Can be captured. It cannot report a malformed view, but stays within
/// its arrays.
template <class Matrix, class X, class Y>
void spmv_async(detail::sparse::scalar_for<Matrix> alpha, Matrix&& a, X&& x,
                detail::sparse::scalar_for<Matrix> beta, Y&& y,
                cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using namespace detail::sparse;
  using Space = typename remove_cvref_t<Matrix>::space_type;
  refuse_dangling<X>();
  const call<Space> call("cubby::spmv_async", device_of(a), stream, capture::allowed);
  run_spmv(call, alpha, a, x, beta, y, transposing::by_sort, fault_report<Space>(fault_flag{}));
  keep_temporaries<Space, Matrix, X, Y>(device_of(a), stream, a, x, y);
  alpha.keep(device_of(a), stream);
  beta.keep(device_of(a), stream);
}

}  // namespace cubby
