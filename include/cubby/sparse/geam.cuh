/// C = alpha op(A) + beta op(B).
///
/// An operand is a `csr_matrix` or a `csr_view`, optionally inside `transposed` or
/// `conjugate_transposed`, and **its rows must be canonical**: columns strictly ascending. A scalar
/// is a number, or a pointer to (or a range of) one value in the operands' space.
///
/// C's pattern is the sorted union of the operands' whatever the scalars are, stored zeros stay,
/// and the result is the same, bit for bit, in every run.
#pragma once

#include <cubby/sparse/detail/merge/run.cuh>
#include <cubby/sparse/detail/merge/values.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/operand.cuh>
#include <cubby/sparse/pending.cuh>

namespace cubby {
namespace detail::sparse {

/// The entries of a sum whose operands have one symmetric pattern.
template <class T>
struct mirrored_sum {
  using value_type = T;
  scalar<T> alpha;
  scalar<T> beta;
  stored_values<T> a;
  stored_values<T> b;
  bool a_is_transposed;
  bool b_is_transposed;

  [[nodiscard]] CUBBY_HD const T* streamed() const { return a.values; }
  CUBBY_HD T operator()(i64 entry, i64 image) const {
    return from_number<T>(scaled_sum(alpha.get(), true,
                                     to_number(a[a_is_transposed ? image : entry]), beta.get(),
                                     true, to_number(b[b_is_transposed ? image : entry])));
  }
};

}  // namespace detail::sparse

/// Computes alpha A + beta B. The result's pattern is the sorted union of the operands' whatever
/// the scalars are, and stored zeros stay.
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
  using namespace detail;
  using namespace detail::sparse;
  using T = typename A::value_type;
  using Space = typename A::space_type;
  const call<Space> call("cubby::geam", max(device_of(a), device_of(b)), stream);
  sum_operands<A, B> operands(call, a, b);
  const auto left_factor = make_scalar<T>(call, "alpha", alpha);
  const auto right_factor = make_scalar<T>(call, "beta", beta);
  const auto resource = resource_of<Space>(a);

  const auto& [x, y] = operands;

  auto how = transposing::may_wait;
  if constexpr (may_be_transposed<A> || may_be_transposed<B>) {
    // A + A' needs no merge if the pattern is symmetric.
    if ((x.is_transposed || y.is_transposed) &&
        pattern_of(x.given).is_same_as(pattern_of(y.given))) {
      const mirrored_sum<T> entries{left_factor,
                                    right_factor,
                                    {x.given.values().data(), x.conjugated},
                                    {y.given.values().data(), y.conjugated},
                                    x.is_transposed,
                                    y.is_transposed};
      if (auto sum = try_mirror(call, pattern_of(x.given), entries, resource))
        return adopt(std::move(*sum), x.rows(), x.cols());
      how = transposing::by_sort;
    }
  }
  fault_report<Space> faults(call);
  const auto left = operands.a.prepare(call, resource, how, faults);
  const auto right = operands.b.prepare(call, resource, how, faults);
  auto sum = merge_pair(
      call, pattern_of(left), pattern_of(right),
      scaled_values<T>{left_factor, right_factor, left.values().data(), right.values().data()},
      resource);
  if (!sum || faults.has_fault()) operands.throw_bad_row(call, resource);
  return adopt(std::move(*sum), x.rows(), x.cols());
}

/// The same into the `csr_matrix` `c`, which may be an operand. It is unchanged if the call throws.
template <class Alpha, class A, class Beta, class B>
void geam(const Alpha& alpha, const A& a, const Beta& beta, const B& b,
          detail::sparse::matrix_like<A>& c, cuda::stream_ref stream = cudaStream_t{}) {
  c = geam(alpha, a, beta, b, stream);
}

/// Queues `geam` into `c`. Too little room, and an operand that is malformed or not canonical, are
/// reported by the next `c.wait`. Can be captured.
///
/// @throws invalid_argument If `c` has another shape, or shares memory with an operand.
template <class A, class B, class T, class Index, class Space, class Offset>
void geam_async(detail::non_deduced<detail::sparse::scalar_argument<T, Space>> alpha, A&& a,
                detail::non_deduced<detail::sparse::scalar_argument<T, Space>> beta, B&& b,
                pending_csr<T, Index, Space, Offset>& c, cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using namespace detail::sparse;
  static_assert(std::is_same_v<matrix_like<remove_cvref_t<A>>, csr_matrix<T, Index, Space, Offset>>,
                "cubby: the result must have the operands' types and space");
  const call<Space> call("cubby::geam_async", c.device(), stream, capture::allowed);
  auto& result = access::memory(c);
  if (result.status.empty()) call.fail("the result was moved from");
  sum_operands<remove_cvref_t<A>, remove_cvref_t<B>> operands(call, a, b);
  if (c.rows() != operands.a.rows() || c.cols() != operands.a.cols()) {
    call.fail("the sum is ", operands.a.rows(), " x ", operands.a.cols(), ", but the result is ",
              c.rows(), " x ", c.cols());
  }
  if (shares_memory(c, operands.a.given) || shares_memory(c, operands.b.given)) {
    call.fail("the result shares memory with an operand; the plain geam allows that");
  }
  const auto left_factor = make_scalar<T>(call, "alpha", alpha);
  const auto right_factor = make_scalar<T>(call, "beta", beta);

  const std::size_t length = c.rows() + operands.a.given.nnz() + operands.b.given.nnz();
  buffer<std::byte, Space> larger;  // The sum cannot fit, but is still counted.
  if (merge_tiles::bytes_for(length) > result.scratch.size()) {
    larger = allocate<std::byte>(call, merge_tiles::bytes_for(length), c.resource());
  }
  pending_status* status = result.status.data();
  fault_report<Space> faults(fault_flag{&status->transpose_failed});
  const auto left = operands.a.prepare(call, c.resource(), transposing::by_sort, faults);
  const auto right = operands.b.prepare(call, c.resource(), transposing::by_sort, faults);

  const pattern_pair<Index, Offset> pair{pattern_of(left), pattern_of(right)};
  const auto tiles =
      merge_tiles::in(larger.empty() ? result.scratch.data() : larger.data(), length);
  cut_tiles(call, pair, tiles, /*intersect=*/false, nullptr, &status->latest,
            begin_sum{status, c.capacity()});
  merge_tiles_into(
      call, pair, tiles,
      scaled_values<T>{left_factor, right_factor, left.values().data(), right.values().data()},
      result.out, &status->latest);
  keep_temporaries<Space, A, B>(c.device(), stream, a, b);
  alpha.keep(c.device(), stream);
  beta.keep(c.device(), stream);
}

}  // namespace cubby
