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
namespace detail {

template <class Space, class Alpha, class Matrix, class X, class Beta, class Y>
void queue_spmv(const call<Space>& call, const Alpha& alpha, const Matrix& matrix, const X& x,
                const Beta& beta, Y& y, transposing how) {
  using T = typename Matrix::value_type;
  matrix_operand<Matrix> operand(call, "A", matrix);
  const T* in = input_of<T>(call, "x", x, operand.cols());
  T* out = output_of<T>(call, "y", y, operand.rows());
  const auto product_factor = make_scalar<T>(call, "alpha", alpha);
  const auto y_factor = make_scalar<T>(call, "beta", beta);
  if (overlap(y, x) || overlap(y, operand.given.values()))
    call.fail("y shares memory with x or with A");

  const auto resource = resource_of<Space>(matrix);
  const auto a = operand.prepare(call, resource, how);
  sum_rows(call, a,
           product_terms<T, typename Matrix::index_type>{
               a.column_indices().data(), a.values().data(), in, static_cast<u32>(a.base()), out,
               product_factor, y_factor},
           resource);
}

}  // namespace detail

/// Computes y = alpha A x + beta y, with the same result in every run.
///
/// @param alpha,beta Scalars as for `geam`. With a zero beta, `y` is not read.
/// @param a A `csr_matrix` or a `csr_view`, whose rows need not be canonical. It may be inside
///     `transposed` or `conjugate_transposed`, which builds the transpose in scratch.
/// @param x,y Contiguous ranges of the matrix's value type. `x` has an element for each column of
///     the operand, and `y` one for each row.
/// @throws invalid_argument If `y` overlaps `x` or the matrix's values.
template <class Alpha, class Matrix, class X, class Beta, class Y>
void spmv(const Alpha& alpha, const Matrix& a, const X& x, const Beta& beta, Y&& y,
          cuda::stream_ref stream = cudaStream_t{}) {
  static_assert(detail::require_matrix<Matrix>());
  const detail::call<typename Matrix::space_type> call("cubby::spmv", detail::device_of(a), stream);
  detail::queue_spmv(call, alpha, a, x, beta, y, detail::transposing::may_wait);
  call.wait();
}

/// The same without waiting. Can be captured.
template <class Matrix, class X, class Y>
void spmv_async(detail::scalar_for<Matrix> alpha, Matrix&& a, X&& x,
                detail::scalar_for<Matrix> beta, Y&& y, cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Space = typename remove_cvref_t<Matrix>::space_type;
  refuse_dangling<X>();
  const call<Space> call("cubby::spmv_async", device_of(a), stream, capture::allowed);
  queue_spmv(call, alpha, a, x, beta, y, transposing::by_sort);
  keep_temporaries<Space, Matrix, X, Y>(device_of(a), stream, a, x, y);
  alpha.keep(device_of(a), stream);
  beta.keep(device_of(a), stream);
}

}  // namespace cubby
