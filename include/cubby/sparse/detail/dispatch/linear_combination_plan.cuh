// Builds and runs a `linear_combination_plan`.
#pragma once

#include <cubby/sparse/detail/dispatch/term_list.cuh>
#include <cubby/sparse/detail/merge/pair_merge.cuh>
#include <cubby/sparse/detail/merge/values.cuh>
#include <cubby/sparse/detail/terms/plan.cuh>

namespace cubby::detail::sparse {

template <class Index, class Space, class Offset>
struct linear_combination_plan_impl {
  using pattern = sparse::pattern<Index, Offset>;
  using union_arrays = csr_arrays<u8, Index, Space, Offset>;

  std::vector<planned_operand<Offset, Space>> terms;
  struct pass_entries {
    buffer<term_word<Offset>, Space> words;
    buffer<Offset, Space> targets;
    std::size_t nnz;
  };
  std::vector<pass_entries> passes;

  /// Waits, and returns the sum's pattern.
  template <class Operands>
  union_arrays analyse(const call<Space>& call, Operands& operands) {
    terms.resize(operands.each.size());
    std::vector<pattern> patterns(terms.size());
    for (std::size_t t = 0; t < terms.size(); ++t)
      patterns[t] = operands.each[t].analyse(call, operands.resource, operands.errors, terms[t]);
    if (operands.errors.has_error()) operands.throw_bad_row(call);
    union_arrays sum = union_of(call, operands, patterns.data(), patterns.size());
    const pattern all = pattern_in(sum, operands.cols());

    for (std::size_t first = 0; first < terms.size(); first += max_terms)
      add_pass(call, operands, patterns.data() + first, min(terms.size() - first, max_terms), all);
    call.wait();
    return sum;
  }

  /// The first pass writes every entry.
  template <class Operands>
  void add_pass(const call<Space>& call, const Operands& operands, const pattern* patterns,
                std::size_t count, const pattern& all) {
    i64 given = 0;
    for (std::size_t t = 0; t < count; ++t) given += patterns[t].nnz;
    const bool lists = !passes.empty() && given < all.nnz / 2;
    const union_arrays own = lists ? union_of(call, operands, patterns, count) : union_arrays{};
    const pattern entries = lists ? pattern_in(own, operands.cols()) : all;
    const auto nnz = static_cast<std::size_t>(entries.nnz);
    pass_entries pass{
        allocate<term_word<Offset>>(call, count * ceil_div(nnz, 32), operands.resource),
        allocate<Offset>(call, lists ? nnz : 0, operands.resource), nnz};
    if (lists)
      for_each_entry(call, entries,
                     find_pass_target<Index, Offset>{entries, all, pass.targets.data()});
    call.fill_bytes(pass.words.data(), 0, pass.words.size() * sizeof(term_word<Offset>));
    for (std::size_t t = 0; t < count; ++t)
      for_each_entry(
          call, patterns[t],
          mark_term_entry<Index, Offset>{patterns[t], entries, pass.words.data() + t, count});
    passes.push_back(std::move(pass));
  }

  static pattern pattern_in(const union_arrays& arrays, std::size_t cols) {
    return pattern_of(csr_view<const u8, Index, Space, Offset>(
        arrays.row_offsets.size() - 1, cols, arrays.column_indices.size(),
        arrays.row_offsets.data(), arrays.column_indices.data(), nullptr));
  }

  /// Merges the patterns as a binary tree. A lone pattern is merged with itself, which validates
  /// it.
  template <class Operands>
  // NOLINTNEXTLINE(misc-no-recursion): the depth is the logarithm of the number of terms.
  static union_arrays union_of(const call<Space>& call, const Operands& operands,
                               const pattern* patterns, std::size_t count) {
    union_arrays halves[2];
    pattern sides[2] = {patterns[0], patterns[count - 1]};
    const std::size_t bounds[] = {0, count / 2, count};
    for (int side = 0; side < 2; ++side) {
      if (bounds[side + 1] - bounds[side] < 2) continue;
      halves[side] =
          union_of(call, operands, patterns + bounds[side], bounds[side + 1] - bounds[side]);
      sides[side] = pattern_in(halves[side], operands.cols());
    }
    auto merged = merge_pair(call, sides[0], sides[1], source_flags{}, operands.resource);
    if (!merged) operands.throw_bad_row(call);
    return std::move(*merged);
  }

  template <class Scalars, class Ranges, class Out>
  void enqueue(const call<Space>& call, std::size_t nnz, const Scalars& scalars,
               const Ranges& term_values, Out& values) const {
    using T = value_of<Out>;
    const auto factors = make_scalars<T>(call, scalars, terms.size());
    call.check_length("term_values", std::size(term_values), terms.size());
    T* out = output_of<T>(call, "values", values, nnz);
    std::vector<planned_terms<T, Offset>> work(passes.size());
    std::size_t t = 0;
    for (const auto& range : term_values) {
      const std::string name = name_of("term", t);
      if (overlap(values, range)) call.fail("values shares memory with ", name);
      const pass_entries& own = passes[t / max_terms];
      auto& pass = work[t / max_terms];
      if (pass.count == 0)
        pass = {{}, 0, t == 0, own.words.data(), own.nnz, own.targets.data(), out};
      pass.terms[pass.count++] = {terms[t].order(),
                                  input_of<T>(call, name.c_str(), range, terms[t].nnz), factors[t]};
      ++t;
    }
    for (const auto& pass : work) sum_planned_terms(call, pass);
  }
};

}  // namespace cubby::detail::sparse
