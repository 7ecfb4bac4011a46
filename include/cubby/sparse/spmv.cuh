/// y = alpha op(A) x + beta y. Work is balanced over entries, whatever the row lengths are.
#pragma once

#include <cubby/sparse/detail/dispatch/spmv.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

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
  detail::sparse::run_spmv({"cubby::spmv", stream}, alpha, a, x, beta, y);
}

/// The same without waiting. Can be captured. It cannot report a malformed view, but stays within
/// its arrays. A large matrix takes scratch, which a graph holds as memory nodes; an `spmv_plan`
/// avoids that.
template <class Matrix, class X, class Y>
void spmv_async(detail::sparse::scalar_for<Matrix> alpha, Matrix&& a, X&& x,
                detail::sparse::scalar_for<Matrix> beta, Y&& y,
                cuda::stream_ref stream = cudaStream_t{}) {
  using Space = typename detail::remove_cvref_t<Matrix>::space_type;
  detail::refuse_dangling<X>();
  detail::sparse::run_spmv({"cubby::spmv_async", stream, detail::async}, alpha, a, x, beta, y);
  detail::keep_temporaries<Space, Matrix, X, Y>(detail::device_of(a), stream, a, x, y);
  alpha.keep(detail::device_of(a), stream);
  beta.keep(detail::device_of(a), stream);
}

}  // namespace cubby
