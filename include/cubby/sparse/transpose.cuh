#pragma once

#include <cubby/sparse/detail/transpose/dispatch.cuh>
#include <cubby/sparse/matrix.cuh>

namespace cubby {

/// Builds the transpose of a matrix. Its rows are sorted even if the input's are not.
///
/// A canonical matrix with a symmetric pattern needs no sort. If up to an eighth of a large
/// matrix's entries have no mirror entry, only those are sorted. Any other matrix is sorted whole,
/// with about 24 bytes of scratch an entry for 32-bit indices. So is a large symmetric one whose
/// columns are so scattered that sorting is faster. On the CPU, a matrix whose nearby rows have
/// nearby columns takes a counting sort, with at most an offset of scratch for each entry.
///
/// @param matrix A `csr_matrix` or a `csr_view`.
/// @return A zero-based `csr_matrix` of the same types and space.
/// @throws invalid_matrix For bad offsets, or a column out of range.
template <class Matrix>
[[nodiscard]] auto transpose(const Matrix& matrix, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::transpose_matrix("cubby::transpose", matrix, false, stream);
}

/// `transpose` with every value conjugated.
template <class Matrix>
[[nodiscard]] auto conjugate_transpose(const Matrix& matrix,
                                       cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::transpose_matrix("cubby::conjugate_transpose", matrix, true, stream);
}

}  // namespace cubby
