/// `canonicalize` and `prune`.
#pragma once

#include <cubby/sparse/detail/dispatch/tidy.cuh>
#include <cubby/sparse/matrix.cuh>

namespace cubby {

/// Makes a copy with each row sorted and its duplicates summed, in their stored order.
///
/// @param matrix A `csr_matrix` or a `csr_view`.
/// @return A zero-based `csr_matrix` of the same types and space.
/// @throws invalid_matrix For bad offsets, or a column out of range.
/// @throws capacity_error If duplicates add up to an integer that the value type cannot hold.
template <class Matrix>
[[nodiscard]] auto canonicalize(const Matrix& matrix, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::canonical_copy(
      detail::call<typename Matrix::space_type>("cubby::canonicalize", detail::device_of(matrix),
                                                stream),
      matrix);
}

/// Makes a copy without the entries whose magnitude is `tolerance` or less. NaNs stay.
///
/// @param matrix A `csr_matrix` or a `csr_view`.
/// @return A zero-based `csr_matrix` of the same types and space.
/// @throws invalid_matrix For bad offsets, or a column out of range.
/// @throws invalid_argument If `tolerance` is negative or NaN.
template <class Matrix>
[[nodiscard]] auto prune(const Matrix& matrix, double tolerance,
                         cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::pruned_copy(matrix, tolerance, stream);
}

}  // namespace cubby
