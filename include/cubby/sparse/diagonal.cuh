/// Reads a matrix's diagonal, and multiplies a matrix by a diagonal one in place.
///
/// Each call takes a matrix or a view, whose rows need not be canonical. The `_async` forms do not
/// wait, and can be captured. They cannot report a malformed view, but stay within its arrays.
#pragma once

#include <cubby/sparse/detail/dispatch/diagonal.cuh>
#include <cubby/sparse/validate.cuh>

namespace cubby {

/// Copies out a matrix's diagonal. An absent entry is zero, and duplicates are summed.
///
/// @param matrix A `csr_matrix` or a `csr_view`, whose rows need not be canonical.
/// @param diagonal A range of `min(rows, cols)` elements of the matrix's value type.
/// @throws invalid_matrix For bad offsets, or a column out of range.
/// @throws invalid_argument If `diagonal` overlaps the matrix's values.
template <class Matrix, class Out>
void extract_diagonal(const Matrix& matrix, Out&& diagonal,
                      cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::read_diagonal({"cubby::extract_diagonal", stream}, matrix, diagonal);
}

/// `extract_diagonal` without waiting. Can be captured.
template <class Matrix, class Out>
void extract_diagonal_async(Matrix&& matrix, Out&& diagonal,
                            cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::read_diagonal({"cubby::extract_diagonal_async", stream, detail::async},
                                std::forward<Matrix>(matrix), std::forward<Out>(diagonal));
}

/// Multiplies row i of `matrix` by `factors[i]`, in place.
///
/// @param matrix A `csr_matrix` or a `csr_view` whose values are not const. Its rows need not be
///     canonical.
/// @param factors A contiguous range of the matrix's value type, with an element for each row.
/// @throws invalid_matrix For bad offsets, or a column out of range. No value is changed then.
/// @throws invalid_argument If `factors` overlaps the matrix's values.
template <class Matrix, class Factors>
void scale_rows(Matrix&& matrix, const Factors& factors, cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::scale_entries({"cubby::scale_rows", stream}, matrix, factors, /*by_row=*/true);
}

/// `scale_rows` without waiting. Can be captured.
template <class Matrix, class Factors>
void scale_rows_async(Matrix&& matrix, Factors&& factors,
                      cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Factors>();
  detail::sparse::scale_entries({"cubby::scale_rows_async", stream, detail::async},
                                std::forward<Matrix>(matrix), std::forward<Factors>(factors),
                                /*by_row=*/true);
}

/// Multiplies column i of `matrix` by `factors[i]`, in place. It is like `scale_rows`, with a
/// factor for each column.
template <class Matrix, class Factors>
void scale_columns(Matrix&& matrix, const Factors& factors,
                   cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::scale_entries({"cubby::scale_columns", stream}, matrix, factors,
                                /*by_row=*/false);
}

/// `scale_columns` without waiting. Can be captured.
template <class Matrix, class Factors>
void scale_columns_async(Matrix&& matrix, Factors&& factors,
                         cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Factors>();
  detail::sparse::scale_entries({"cubby::scale_columns_async", stream, detail::async},
                                std::forward<Matrix>(matrix), std::forward<Factors>(factors),
                                /*by_row=*/false);
}

}  // namespace cubby
