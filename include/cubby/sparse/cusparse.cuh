/// Passes cubby's matrices to cuSPARSE. Optional: nothing else includes it, and it needs
/// -lcusparse.
#pragma once

#include <memory>

#include <cubby/sparse/detail/dispatch/cusparse.cuh>
#include <cubby/sparse/matrix.cuh>

namespace cubby {

/// Owns a descriptor, and not the matrix. `get()` is what cuSPARSE's generic API takes.
using cusparse_descriptor = std::unique_ptr<cusparseSpMatDescr, detail::sparse::descriptor_deleter>;

/// Describes a matrix to cuSPARSE, with no copy.
///
/// @param matrix A `csr_matrix` or a `csr_view` on the device, which must outlive the descriptor.
///     cuSPARSE must not write to a const one.
/// @throws invalid_argument If cuSPARSE refuses it, as it does offsets and indices of different
///     widths in CUDA 13.0.
template <class Matrix>
[[nodiscard]] cusparse_descriptor make_cusparse_descriptor(const Matrix& matrix) {
  return cusparse_descriptor(detail::sparse::create_descriptor(matrix));
}

/// A temporary matrix would be gone before the descriptor is used.
template <class T, class Index, class Space, class Offset>
void make_cusparse_descriptor(const csr_matrix<T, Index, Space, Offset>&&) = delete;

}  // namespace cubby
