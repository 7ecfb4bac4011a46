// The bodies of the calls that merge two matrices: `geam` in each form, and the elementwise calls.
#pragma once

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/detail/dispatch/pending.cuh>
#include <cubby/sparse/detail/merge/pair_merge.cuh>
#include <cubby/sparse/detail/merge/values.cuh>

namespace cubby::detail::sparse {

template <class Space, class A, class B, class Values>
matrix_like<A> merge_operands(const call<Space>& call, sum_operands<A, B>& operands, Values values,
                              transpose_method method, const resource_ptr<Space>& resource) {
  error_report<Space> errors(call);
  const auto pair = operands.prepare(call, resource, method, errors, values);
  auto result = merge_pair(call, pair.a, pair.b, values, resource);
  if (!result || errors.has_error()) operands.throw_bad_row(call, resource);
  return adopt(std::move(*result), operands.a.rows(), operands.a.cols());
}

template <bool Intersect, class A, class B, class Op>
matrix_like<A> combine_entries(const char* name, const A& a, const B& b, const Op& op,
                               cuda::stream_ref stream) {
  using Space = typename A::space_type;
  using Values = combined_values<typename A::value_type, Space, Op, Intersect>;
  const call<Space> call(name, max(device_of(a), device_of(b)), stream);
  sum_operands<A, B> operands(call, a, b, "combine");
  return merge_operands(call, operands, Values{op, nullptr, nullptr}, transpose_method::automatic,
                        resource_of<Space>(a));
}

/// Checks the scalars. `sum_operands::prepare` fills in the arrays.
template <class T, class Space, class Alpha, class Beta>
scaled_values<T> scaled_by(const call<Space>& call, const Alpha& alpha, const Beta& beta) {
  return {make_scalar<T>(call, "alpha", alpha), make_scalar<T>(call, "beta", beta), nullptr,
          nullptr};
}

/// The entries of a sum whose operands have one symmetric pattern.
template <class T>
struct symmetric_sum {
  using value_type = T;
  scalar<T> alpha;
  scalar<T> beta;
  stored_values<T> a;
  stored_values<T> b;
  bool a_is_transposed;
  bool b_is_transposed;

  [[nodiscard]] CUBBY_HD const T* prefetch_array() const { return a.values; }
  CUBBY_HD T operator()(i64 entry, i64 mirror) const {
    return from_compute<T>(scaled_sum(alpha.get(), true,
                                      to_compute(a[a_is_transposed ? mirror : entry]), beta.get(),
                                      true, to_compute(b[b_is_transposed ? mirror : entry])));
  }
};

template <class Alpha, class A, class Beta, class B>
matrix_like<A> geam_into_new(const Alpha& alpha, const A& a, const Beta& beta, const B& b,
                             cuda::stream_ref stream) {
  using T = typename A::value_type;
  using Space = typename A::space_type;
  const call<Space> call("cubby::geam", max(device_of(a), device_of(b)), stream);
  sum_operands<A, B> operands(call, a, b);
  const auto values = scaled_by<T>(call, alpha, beta);
  const auto resource = resource_of<Space>(a);

  auto method = transpose_method::automatic;
  if constexpr (may_be_transposed<A> || may_be_transposed<B>) {
    // A + A' needs no merge if the pattern is symmetric.
    const auto& [x, y] = operands;
    if ((x.is_transposed || y.is_transposed) &&
        pattern_of(x.given).is_same_as(pattern_of(y.given))) {
      const symmetric_sum<T> entries{values.alpha,
                                     values.beta,
                                     {x.given.values().data(), x.conjugated},
                                     {y.given.values().data(), y.conjugated},
                                     x.is_transposed,
                                     y.is_transposed};
      if (auto sum = try_symmetric_transpose(call, pattern_of(x.given), entries, resource))
        return adopt(std::move(*sum), x.rows(), x.cols());
      if (!mends_strays<Space>(pattern_of(x.given).nnz)) method = transpose_method::by_sort;
    }
  }
  return merge_operands(call, operands, values, method, resource);
}

template <class Alpha, class A, class Beta, class B, class Offsets, class Columns, class Values>
std::size_t geam_into_arrays(const Alpha& alpha, const A& a, const Beta& beta, const B& b,
                             Offsets& row_offsets, Columns& column_indices, Values& values,
                             cuda::stream_ref stream) {
  using T = typename matrix_like<A>::value_type;
  using Index = typename A::index_type;
  using Offset = typename A::offset_type;
  using Space = typename A::space_type;
  const call<Space> call("cubby::geam", max(device_of(a), device_of(b)), stream);
  sum_operands<A, B> operands(call, a, b);
  auto scaled = scaled_by<T>(call, alpha, beta);
  const std::size_t rows = operands.a.rows();
  const std::size_t capacity = std::size(values);
  const merge_output<T, Index, Offset> out{
      output_of<Offset>(call, "row_offsets", row_offsets, rows + 1),
      output_of<Index>(call, "column_indices", column_indices, capacity),
      output_of<T>(call, "values", values, capacity), capacity, 0};
  if (operands.overlaps(const_view_of<A>(rows, 0, capacity, out.offsets, out.columns, out.values)))
    call.fail("the result shares memory with an operand");

  const auto resource = resource_of<Space>(a);
  error_report<Space> errors(call);
  const auto pair = operands.prepare(call, resource, transpose_method::automatic, errors, scaled);
  const pair_merge<Space, Index, Offset, scaled_values<T>> merge(call, pair, scaled, resource);
  mapped_result<Space> status(call, sizeof(merge_status));
  merge.partition(nullptr, status.template device_pointer<merge_status>());
  merge.fill(out, status.template device_pointer<merge_status>());
  const merge_status found = *status.template read<merge_status>();
  if (found.not_canonical != 0 || errors.has_error()) operands.throw_bad_row(call, resource);
  check_entry_count<Offset>(call, found.nnz);
  if (found.nnz > capacity)
    call.template fail<capacity_error>("the sum has ", found.nnz,
                                       " entries, but there is room for ", capacity);
  return found.nnz;
}

template <class Scalar, class A, class B, class Pending>
void geam_into_pending(const Scalar& alpha, const A& a, const Scalar& beta, const B& b, Pending& c,
                       cuda::stream_ref stream) {
  using Space = typename Pending::space_type;
  const call<Space> call("cubby::geam_async", c.device(), stream, capture::allowed);
  auto& result = access::memory(c);
  if (result.status.empty()) call.fail("the result was moved from");
  sum_operands<A, B> operands(call, a, b);
  if (c.rows() != operands.a.rows() || c.cols() != operands.a.cols()) {
    call.fail("the sum is ", operands.a.rows(), " x ", operands.a.cols(), ", but the result is ",
              c.rows(), " x ", c.cols());
  }
  if (operands.overlaps(c))
    call.fail("the result shares memory with an operand; the plain geam allows that");
  auto values = scaled_by<typename Pending::value_type>(call, alpha, beta);

  const std::size_t length = c.rows() + operands.a.given.nnz() + operands.b.given.nnz();
  buffer<std::byte, Space> larger;  // The sum cannot fit, but is still counted.
  if (merge_tiles::bytes_for(length) > result.scratch.size()) {
    larger = allocate<std::byte>(call, merge_tiles::bytes_for(length), c.resource());
  }
  pending_status* status = result.status.data();
  error_report<Space> errors(error_flag{&status->transpose_failed});
  const auto pair = operands.prepare(call, c.resource(), transpose_method::by_sort, errors, values);
  const auto tiles =
      merge_tiles::in(larger.empty() ? result.scratch.data() : larger.data(), length);
  partition_tiles(call, pair, tiles, /*intersect=*/false, nullptr, &status->latest,
                  begin_sum{status, c.capacity()});
  merge_tiles_into(call, pair, tiles, values, result.out, &status->latest);
}

}  // namespace cubby::detail::sparse
