/// Combines two matrices entry by entry. The result's pattern does not depend on the values.
#pragma once

#include <cubby/sparse/detail/dispatch/geam.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// Multiplies each pair of entries that both matrices have.
///
/// @param a,b Canonical operands of one shape, as for `geam`.
/// @return A new zero-based `csr_matrix`, whose pattern is the intersection of theirs.
/// @throws invalid_matrix If an operand is malformed or not canonical.
template <class A, class B>
[[nodiscard]] detail::sparse::matrix_like<A> hadamard(const A& a, const B& b,
                                                      cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::combine_entries<true>("cubby::hadamard", a, b, detail::sparse::multiply{},
                                               stream);
}

/// Does what `hadamard` does, with `op(x, y)` in place of the product.
///
/// @param op A function object from a value of `a` and one of `b` to the result's, which runs in
///     their space. It may be called more than once for a pair.
template <class A, class B, class Op>
[[nodiscard]] detail::sparse::matrix_like<A> elementwise_intersection(
    const A& a, const B& b, Op op, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::combine_entries<true>("cubby::elementwise_intersection", a, b, op, stream);
}

/// Does what `elementwise_intersection` does wherever either matrix has an entry. The other then
/// gives `op` a zero.
///
/// @throws capacity_error If the number of entries overflows the offset type.
template <class A, class B, class Op>
[[nodiscard]] detail::sparse::matrix_like<A> elementwise_union(
    const A& a, const B& b, Op op, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::combine_entries<false>("cubby::elementwise_union", a, b, op, stream);
}

}  // namespace cubby
