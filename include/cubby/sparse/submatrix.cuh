#pragma once

#include <cubby/sparse/detail/dispatch/submatrix.cuh>
#include <cubby/sparse/matrix.cuh>

namespace cubby {

/// Builds the matrix whose entry (i, j) is that of `matrix` at (`rows[i]`, `columns[j]`).
///
/// @param matrix A `csr_matrix` or a `csr_view`. If it is canonical, so is the result.
/// @param rows,columns Contiguous ranges of zero-based integers, in any order, which may repeat.
/// @throws invalid_argument If an index is out of range. The message names it.
/// @throws invalid_matrix If one of the chosen rows is malformed.
/// @throws capacity_error If the result does not fit the index and offset types.
template <class Matrix, class Rows, class Columns>
[[nodiscard]] detail::sparse::matrix_like<Matrix> submatrix(
    const Matrix& matrix, const Rows& rows, const Columns& columns,
    cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::extract_submatrix(matrix, rows, columns, stream);
}

}  // namespace cubby
