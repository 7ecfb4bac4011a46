/// C = alpha op(A) + beta op(B), with the same result, bit for bit, in every run.
#pragma once

#include <cubby/sparse/detail/dispatch/geam.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/operand.cuh>
#include <cubby/sparse/pending.cuh>

namespace cubby {

/// Computes alpha A + beta B. The result's pattern is the sorted union of the operands' whatever
/// the scalars are, and stored zeros stay.
///
/// Each product and each sum is rounded once, so the bits are the same in both spaces, under any
/// compiler flags short of fast math. A scalar with no imaginary part scales the parts of a complex
/// value separately, so 2 times (inf + 1i) is inf + 2i.
///
/// Unless an operand is transposed, the scratch is 32 bytes for every 1,913 entries and rows. Each
/// of the result's arrays may keep spare room of an eighth or of 4 MiB.
///
/// @param alpha,beta Each is a number, or a pointer to (or a range of) one value of the operands'
///     type in their space.
/// @param a,b Each is a `csr_matrix` or a `csr_view`, optionally inside `transposed` or
///     `conjugate_transposed`. They have the same shape, types and space, and **their rows must be
///     canonical**: columns strictly ascending.
/// @return A new zero-based `csr_matrix` of those types, from the resource of `a`.
/// @throws invalid_matrix If an operand is malformed or not canonical.
/// @throws invalid_argument If the shapes differ, or an integer matrix's scalar is not whole.
/// @throws capacity_error If the number of entries overflows the offset type.
template <class Alpha, class A, class Beta, class B>
[[nodiscard]] detail::sparse::matrix_like<A> geam(const Alpha& alpha, const A& a, const Beta& beta,
                                                  const B& b,
                                                  cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::geam_into_new(alpha, a, beta, b, stream);
}

/// The same into the `csr_matrix` `c`, which may be an operand. It is unchanged if the call throws.
template <class Alpha, class A, class Beta, class B>
void geam(const Alpha& alpha, const A& a, const Beta& beta, const B& b,
          detail::sparse::matrix_like<A>& c, cuda::stream_ref stream = cudaStream_t{}) {
  c = geam(alpha, a, beta, b, stream);
}

/// The same into the caller's arrays, which are zero-based. They are overwritten even if it throws.
///
/// @param row_offsets A range of `rows + 1` offsets.
/// @param column_indices,values Ranges of one length. `a.nnz() + b.nnz()` is always enough.
/// @return The number of entries.
/// @throws capacity_error Also if the ranges are too short. The message has the number needed.
/// @throws invalid_argument Also if a range overlaps an operand.
template <class Alpha, class A, class Beta, class B, class Offsets, class Columns, class Values>
std::size_t geam(const Alpha& alpha, const A& a, const Beta& beta, const B& b,
                 Offsets&& row_offsets, Columns&& column_indices, Values&& values,
                 cuda::stream_ref stream = cudaStream_t{}) {
  return detail::sparse::geam_into_arrays(alpha, a, beta, b, row_offsets, column_indices, values,
                                          stream);
}

/// Queues `geam` into `c`. Too little room, and an operand that is malformed or not canonical, are
/// reported by the next `c.wait`. Can be captured.
///
/// @throws invalid_argument If `c` has another shape, or shares memory with an operand.
template <class A, class B, class T, class Index, class Space, class Offset>
void geam_async(detail::non_deduced<detail::sparse::scalar_argument<T, Space>> alpha, A&& a,
                detail::non_deduced<detail::sparse::scalar_argument<T, Space>> beta, B&& b,
                pending_csr<T, Index, Space, Offset>& c, cuda::stream_ref stream = cudaStream_t{}) {
  static_assert(std::is_same_v<detail::sparse::matrix_like<detail::remove_cvref_t<A>>,
                               csr_matrix<T, Index, Space, Offset>>,
                "cubby: the result must have the operands' types and space");
  detail::sparse::geam_into_pending(alpha, a, beta, b, c, stream);
  detail::keep_temporaries<Space, A, B>(c.device(), stream, a, b);
  alpha.keep(c.device(), stream);
  beta.keep(c.device(), stream);
}

}  // namespace cubby
