/// C = c0 op(A0) + c1 op(A1) + ..., for any number of terms.
#pragma once

#include <cubby/sparse/detail/dispatch/linear_combination.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// Sums any number of scaled matrices, exactly as `geam` would if it added them from left to right.
///
/// One pass merges 16 terms, or two if there are 2^40 columns or more. Terms that share one pattern
/// need no merge.
///
/// @param scalars A list on the host, such as a `std::vector`, with a scalar for each term. Each is
///     as for `geam`, and so may point to device memory.
/// @param terms A list on the host of canonical matrices, views or `csr_term`s, of one shape.
/// @return A new zero-based `csr_matrix`, from the first term's resource.
/// @throws invalid_argument If there are no terms, or if one has another shape, which it names.
/// @throws invalid_matrix If a term is malformed or not canonical.
/// @throws capacity_error If the number of entries overflows the offset type.
template <class Scalars, class Terms>
[[nodiscard]] detail::sparse::matrix_like<detail::sparse::item_of<Terms>> linear_combination(
    const Scalars& scalars, const Terms& terms, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::combine_terms(scalars, terms, stream);
}

}  // namespace cubby
