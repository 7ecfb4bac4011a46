/// Combines two matrices of one shape, entry by entry.
///
/// The operands are as for `geam`, and so must be canonical. The result is a new zero-based matrix,
/// whose pattern does not depend on the values.
#pragma once

#include <cubby/sparse/detail/merge/run.cuh>
#include <cubby/sparse/detail/merge/values.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {
namespace detail::sparse {

template <bool Intersect, class A, class B, class Op>
matrix_like<A> combine_entries(const char* name, const A& a, const B& b, const Op& op,
                               cuda::stream_ref stream) {
  using T = typename A::value_type;
  using Space = typename A::space_type;
  const call<Space> call(name, max(device_of(a), device_of(b)), stream);
  sum_operands<A, B> operands(call, a, b, "combine");
  const auto resource = resource_of<Space>(a);
  fault_report<Space> faults(call);
  const auto left = operands.a.prepare(call, resource, transposing::may_wait, faults);
  const auto right = operands.b.prepare(call, resource, transposing::may_wait, faults);
  auto result = merge_pair(
      call, pattern_of(left), pattern_of(right),
      combined_values<T, Space, Op, Intersect>{op, left.values().data(), right.values().data()},
      resource);
  if (!result || faults.has_fault()) operands.throw_bad_row(call, resource);
  return adopt(std::move(*result), left.rows(), left.cols());
}

}  // namespace detail::sparse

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
