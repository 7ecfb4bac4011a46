#pragma once

#include <cubby/sparse/detail/validate.cuh>

namespace cubby {

/// Checks that a matrix is canonical: offsets that rise from the base to the entry count, and in
/// each row strictly ascending columns within range.
///
/// @param matrix A `csr_matrix` or a `csr_view`.
/// @return Its view, so `validate(csr_view(...))` is the checked way to make one. A temporary
///     `csr_matrix` is returned itself.
/// @throws invalid_matrix For the first bad row, which it names with the cause.
template <class Matrix>
auto validate(Matrix&& matrix, cuda::stream_ref stream = cudaStream_t{}) {
  using Space = typename detail::remove_cvref_t<Matrix>::space_type;
  const detail::call<Space> call("cubby::validate", detail::device_of(matrix), stream);
  detail::sparse::check_contents(
      call, "the matrix", detail::sparse::checked_view(call, "the matrix", matrix),
      detail::sparse::column_order::ascending, detail::resource_of<Space>(matrix));
  return std::forward<Matrix>(matrix).view();
}

}  // namespace cubby
