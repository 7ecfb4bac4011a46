/// Asks a sum, a plan or a product to use an operand's transpose.
#pragma once

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/transpose.cuh>

namespace cubby {

/// Makes an operand that stands for the transpose of `matrix`, for a sum, a product or a plan.
///
/// The call builds the transpose in scratch, and gives the same bits as with `transpose(matrix)`.
/// An `_async` call always sorts, since finding a symmetric pattern takes a wait.
///
/// @param matrix A `csr_matrix` or a `csr_view`. The operand refers to it, or owns it if it is a
///     temporary. No array is copied.
template <class Matrix>
detail::sparse::transposed_of<Matrix> transposed(Matrix&& matrix) {
  return {std::forward<Matrix>(matrix), false};
}

/// `transposed` with every value conjugated.
template <class Matrix>
detail::sparse::transposed_of<Matrix> conjugate_transposed(Matrix&& matrix) {
  return {std::forward<Matrix>(matrix), true};
}

/// A matrix or a view, optionally inside `transposed` or `conjugate_transposed`, as one type. That
/// lets a list of terms hold a mixture. It refers to the matrix, like a view.
template <class T, class Index = std::int32_t, class Space = device_space, class Offset = Index>
class csr_term {
 public:
  /// The template arguments.
  using value_type = T;
  using index_type = Index;
  using offset_type = Offset;
  using space_type = Space;

  /// Refers to `operand`, which is as for `geam` and has this term's types and space.
  template <class Operand, detail::only_if<std::is_same_v<detail::sparse::matrix_like<Operand>,
                                                          csr_matrix<T, Index, Space, Offset>>> = 0>
  csr_term(const Operand& operand)
      : memory_{detail::sparse::form_of(operand).matrix.view(),
                detail::sparse::form_of(operand).is_transposed,
                detail::sparse::form_of(operand).conjugated, detail::resource_of<Space>(operand),
                detail::device_of(operand)} {}

  /// A temporary matrix would be gone before the term is used.
  csr_term(const csr_matrix<T, Index, Space, Offset>&&) = delete;
  csr_term(const detail::sparse::transposed_operand<csr_matrix<T, Index, Space, Offset>>&&) =
      delete;

  /// The matrix's resource and device, or null and -1 for a view.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.resource; }
  [[nodiscard]] int device() const { return memory_.device; }

 private:
  friend struct detail::access;

  struct state {
    csr_view<const T, Index, Space, Offset> view;
    bool is_transposed;
    bool conjugated;
    resource_ptr<Space> resource;
    int device;
  } memory_;
};

}  // namespace cubby
