#pragma once

#include <cubby/sparse/detail/transpose/route.cuh>
#include <cubby/sparse/matrix.cuh>

namespace cubby {
namespace detail::sparse {

template <class Matrix>
auto transpose_now(const char* name, const Matrix& matrix, bool conjugated,
                   cuda::stream_ref stream) {
  static_assert(require_matrix<Matrix>());
  using Space = typename Matrix::space_type;
  const call<Space> call(name, device_of(matrix), stream);
  const auto in = operand_of(call, "the matrix", matrix);
  fault_report<Space> faults(call);
  auto arrays = transposed_arrays(
      call, in, stored_values<typename Matrix::value_type>{in.values().data(), conjugated},
      transposing::may_wait, faults, resource_of<Space>(matrix));
  throw_if_malformed(call, "the matrix", in, faults, resource_of<Space>(matrix));
  return adopt(std::move(arrays), in.cols(), in.rows());
}

}  // namespace detail::sparse

/// Builds the transpose of a matrix. Its rows are sorted even if the input's are not.
///
/// @param matrix A `csr_matrix` or a `csr_view`.
/// @return A zero-based `csr_matrix` of the same types and space.
/// @throws invalid_matrix For bad offsets, or a column out of range.
template <class Matrix>
[[nodiscard]] auto transpose(const Matrix& matrix, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::transpose_now("cubby::transpose", matrix, false, stream);
}

/// `transpose` with every value conjugated.
template <class Matrix>
[[nodiscard]] auto conjugate_transpose(const Matrix& matrix,
                                       cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::transpose_now("cubby::conjugate_transpose", matrix, true, stream);
}

}  // namespace cubby
