/// Products of sparse matrices, with the same result, bit for bit, in every run and in both spaces.
#pragma once

#include <cubby/sparse/detail/dispatch/spgemm.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// Computes A B. An entry is the sum of its products in the order of A's entries, and one that adds
/// up to zero stays. The scratch does not grow with the number of products.
///
/// The scratch is 5 bytes a row for 32-bit indices, and a transposed operand's copy. A few rows
/// that have a large share of the products are sorted. That takes about 50 bytes for each of their
/// products, but never for more products than the operands have entries.
///
/// @param a,b Each is a `csr_matrix` or a `csr_view`, optionally inside `transposed` or
///     `conjugate_transposed`, of the same types and space. **The rows of `b` must be canonical**.
/// @return A canonical, zero-based `csr_matrix` of those types, from the resource of `a`.
/// @throws invalid_matrix If an operand is malformed, or `b` is not canonical.
/// @throws invalid_argument If A does not have a column for each row of B.
/// @throws capacity_error If the number of entries overflows the offset type.
/// @throws out_of_memory If the entries, which are counted first, do not fit in memory.
template <class A, class B>
[[nodiscard]] detail::sparse::matrix_like<A> spgemm(const A& a, const B& b,
                                                    cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::multiply_matrices(a, b, stream);
}

/// Computes P' A P, exactly as `spgemm(transposed(p), spgemm(a, p))` would. It holds A P meanwhile.
///
/// @param a A square operand, as for `spgemm`.
/// @param p A canonical `csr_matrix` or `csr_view`. Complex values are not conjugated.
template <class A, class P>
[[nodiscard]] detail::sparse::matrix_like<A> galerkin_product(
    const A& a, const P& p, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::multiply_galerkin(a, p, stream);
}

}  // namespace cubby
