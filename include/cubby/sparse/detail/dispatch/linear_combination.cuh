// The body of `linear_combination`, which picks a kernel for each pass over the terms.
#pragma once

#include <cubby/sparse/detail/dispatch/term_list.cuh>
#include <cubby/sparse/detail/merge/pair_merge.cuh>
#include <cubby/sparse/detail/merge/values.cuh>
#include <cubby/sparse/detail/terms/merge.cuh>
#include <cubby/sparse/detail/terms/same_pattern.cuh>

namespace cubby::detail::sparse {

/// Waits. Returns nothing if a term is malformed or not canonical.
template <class Space, class T, class Index, class Offset>
auto sum_terms(const call<Space>& call, const term_list<T, Index, Offset>& list,
               const resource_ptr<Space>& resource) {
  if (auto sum = try_same_pattern(call, list, resource)) return sum;
  if constexpr (sizeof(Index) * 8 > merged_column_bits) {
    if (list.cols() >> merged_column_bits != 0) {
      const auto& a = list.terms[0];
      const auto& b = list.terms[1];
      return merge_pair(call, a.matrix, b.matrix,
                        scaled_values<T>{a.factor, b.factor, a.values, b.values}, resource);
    }
  }
  return merge_into_new<T, Index, Offset>(
      call, term_merge<Space, term_list<T, Index, Offset>>(call, list, resource), resource);
}

template <class Scalars, class Terms>
auto combine_terms(const Scalars& scalars, const Terms& terms, cuda::stream_ref stream) {
  using Term = item_of<Terms>;
  using T = typename Term::value_type;
  using Space = typename Term::space_type;
  const call<Space> call("cubby::linear_combination", device_of_terms(terms), stream);
  term_operands<Term> operands(call, terms);
  const std::size_t count = operands.each.size();
  const auto factors = make_scalars<T>(call, scalars, count);

  // Columns too wide for the multiway merge's keys are merged two terms at a time.
  const bool in_pairs = operands.cols() >> merged_column_bits != 0;
  matrix_like<Term> sum;
  if (in_pairs && count == 1) sum = {operands.rows(), operands.cols(), operands.resource, stream};
  for (std::size_t next = 0; next < count;) {
    term_list<T, typename Term::index_type, typename Term::offset_type> list{};
    const auto add = [&](const auto& view, const scalar<T>& factor) {
      list.terms[list.count++] = {pattern_of(view), view.values().data(), factor};
    };
    if (!sum.row_offsets().empty()) add(sum.view(), {to_compute(one<T>()), nullptr, 0});
    const std::size_t first = next;
    for (; next < count && list.count < (in_pairs ? 2 : max_terms); ++next)
      add(operands.each[next].prepare(call, operands.resource, transpose_method::automatic,
                                      operands.errors),
          factors[next]);
    auto arrays = sum_terms(call, list, operands.resource);
    if (!arrays || operands.errors.has_error()) operands.throw_bad_row(call);
    sum = adopt(std::move(*arrays), operands.rows(), operands.cols());
    for (std::size_t t = first; t < next; ++t) operands.each[t].free_scratch();
  }
  return sum;
}

}  // namespace cubby::detail::sparse
