/// Y = alpha op(A) X + beta Y, for dense X and Y.
#pragma once

#include <cubby/sparse/detail/dispatch/spmm.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// Computes Y = alpha A X + beta Y, with the same result in every run and in both spaces.
///
/// @param alpha,a,beta As for `spmv`.
/// @param x,y Two-dimensional `mdspan`s of the matrix's value type, with any strided layouts. `x`
///     has a row for each column of the operand, and `y` one for each row. A column-major `x` may
///     be copied into scratch by rows, 64 columns at a time.
/// @throws invalid_matrix For bad offsets, or a column out of range. `y` is then overwritten.
/// @throws invalid_argument If the shapes do not match, or if the memory that `y` spans overlaps
///     that of `x`, or the matrix's values.
template <class Alpha, class Matrix, class X, class Beta, class Y>
void spmm(const Alpha& alpha, const Matrix& a, const X& x, const Beta& beta, const Y& y,
          cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::run_spmm({"cubby::spmm", stream}, alpha, a, x, beta, y);
}

/// The same without waiting. Can be captured. It cannot report a malformed view, but stays within
/// its arrays.
template <class Matrix, class X, class Y>
void spmm_async(detail::sparse::scalar_for<Matrix> alpha, Matrix&& a, const X& x,
                detail::sparse::scalar_for<Matrix> beta, const Y& y,
                cuda::stream_ref stream = cudaStream_t{}) {
  using Space = typename detail::remove_cvref_t<Matrix>::space_type;
  detail::sparse::run_spmm({"cubby::spmm_async", stream, detail::async}, alpha, a, x, beta, y);
  detail::keep_temporaries<Space, Matrix>(detail::device_of(a), stream, a);
  alpha.keep(detail::device_of(a), stream);
  beta.keep(detail::device_of(a), stream);
}

}  // namespace cubby
