// The kernel of `linear_combination_plan`. For each pass, a plan keeps a bit for each term and each
// entry of the sum: whether the term has that entry. A pass that has few of the entries lists them
// instead, and keeps bits only for those.
#pragma once

#include <cubby/sparse/detail/entries.cuh>
#include <cubby/sparse/detail/scalar.cuh>
#include <cubby/sparse/detail/transpose/sources.cuh>

namespace cubby::detail::sparse {

/// One term's bits for 32 entries of the sum.
template <class Offset>
struct alignas(2 * sizeof(Offset)) term_word {
  u32 present;
  /// One past the term's index of the last of these entries. Unset if it has none of them.
  uint_of<sizeof(Offset)> end;

  /// The term's index of an entry that is present.
  [[nodiscard]] CUBBY_HD i64 entry_at(u32 bit) const {
    return static_cast<i64>(end) - popcount(present >> bit);
  }
};

/// Where an entry of `part` is in `whole`.
template <class Pattern>
CUBBY_HD i64 entry_within(const Pattern& whole, const Pattern& part, i64 row, i64 entry) {
  const auto column = part.column(entry);
  return partition_point(whole.start(row), whole.start(row + 1),
                         [&](i64 i) { return whole.column(i) < column; });
}

template <class Index, class Offset>
struct find_pass_target {
  pattern<Index, Offset> pass;
  pattern<Index, Offset> sum;
  Offset* targets;

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    targets[entry] = static_cast<Offset>(entry_within(sum, pass, row, entry));
  }
};

template <class Index, class Offset>
struct mark_term_entry {
  pattern<Index, Offset> term;
  pattern<Index, Offset> sum;
  /// This term's first word. The terms' words are interleaved.
  term_word<Offset>* words;
  std::size_t terms;

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    const i64 index = entry_within(sum, term, row, entry);
    term_word<Offset>& word = words[index / 32 * terms];
    atomic_or(&word.present, 1U << index % 32);
    atomic_max(&word.end, entry + 1);
  }
};

template <class T, class Offset>
struct planned_term {
  value_permutation<Offset> order;
  const T* values;
  scalar<T> factor;
};

/// One pass, which adds `count` terms to what earlier ones have left in `out`.
template <class T, class Offset>
struct planned_terms {
  planned_term<T, Offset> terms[max_terms];
  u32 count;
  bool is_first;
  const term_word<Offset>* words;
  /// The pass's entries, and unless that is all of them, where each is in the sum.
  std::size_t nnz;
  const Offset* targets;
  T* out;

  [[nodiscard]] CUBBY_HD T& at(std::size_t entry) const {
    return out[targets == nullptr ? entry : targets[entry]];
  }
  [[nodiscard]] CUBBY_HD term_word<Offset> word(std::size_t entry, u32 term) const {
    return words[entry / 32 * count + term];
  }
  [[nodiscard]] CUBBY_HD compute_type<T> start(std::size_t entry) const {
    return is_first ? additive_identity<compute_type<T>>() : to_compute(at(entry));
  }
  /// For `add_term`. In a later pass, no term counts as one of the first two.
  [[nodiscard]] CUBBY_HD u32 term_number(u32 term) const { return is_first ? term : max_terms; }
};

template <class T, class Offset>
void sum_planned_terms(const call<host_space>& call, const planned_terms<T, Offset>& pass) {
  for_each_index(call, pass.nnz, [&](std::size_t entry) {
    auto sum = pass.start(entry);
    for (u32 t = 0; t < pass.count; ++t) {
      const term_word<Offset> word = pass.word(entry, t);
      if ((word.present >> entry % 32 & 1) == 0) continue;
      const auto& term = pass.terms[t];
      sum = add_term(sum, pass.term_number(t), term.factor.get(),
                     term.order.read(term.values, word.entry_at(entry % 32)));
    }
    pass.at(entry) = from_compute<T>(sum);
  });
}

#ifdef __CUDACC__

/// Lane t holds term t's words. Each lane then visits only the terms that have its entry.
template <class T, class Offset>
__global__ void __launch_bounds__(default_block)
    planned_terms_kernel(const __grid_constant__ planned_terms<T, Offset> pass) {
  __shared__ planned_term<T, Offset> terms[max_terms];
  const u32 lane = threadIdx.x % warp_size;
  const std::size_t first = std::size_t{blockIdx.x} * plan_items * default_block + threadIdx.x;
  term_word<Offset> words[plan_items]{};
  compute_type<T> sums[plan_items]{};
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < plan_items; ++i) {
    const std::size_t entry = first + i * default_block;
    if (lane < pass.count && entry - lane < pass.nnz) words[i] = pass.word(entry, lane);
    if (entry < pass.nnz) sums[i] = pass.start(entry);
  }
  for (u32 t = threadIdx.x / warp_size; t < pass.count && lane == 0; t += default_block / warp_size)
    terms[t] = {
        pass.terms[t].order, pass.terms[t].values, {pass.terms[t].factor.get(), nullptr, 0}};
  __syncthreads();

  u32 pending[plan_items]{};
  for (u32 t = 0; t < pass.count; ++t) {
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < plan_items; ++i)
      pending[i] |= (shuffle(full_mask, words[i].present, t) >> lane & 1) << t;
  }
  for (u32 remaining = 1; __any_sync(full_mask, remaining != 0) != 0;) {
    compute_type<T> values[plan_items]{};
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < plan_items; ++i) {
      const u32 t = pending[i] == 0 ? 0 : countr_zero(pending[i]);
      const i64 entry = shuffle(full_mask, words[i], t).entry_at(lane);
      if (pending[i] != 0) values[i] = to_compute(terms[t].order.read(terms[t].values, entry));
    }
    remaining = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < plan_items; ++i) {
      if (pending[i] == 0) continue;
      const u32 t = countr_zero(pending[i]);
      sums[i] =
          add_term(sums[i], pass.term_number(t), terms[t].factor.value, from_compute<T>(values[i]));
      remaining |= pending[i] &= pending[i] - 1;
    }
  }
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < plan_items; ++i) {
    if (first + i * default_block < pass.nnz)
      pass.at(first + i * default_block) = from_compute<T>(sums[i]);
  }
}

template <class T, class Offset>
void sum_planned_terms(const call<device_space>& call, const planned_terms<T, Offset>& pass) {
  launch(call, planned_terms_kernel<T, Offset>,
         {blocks_for(pass.nnz, std::size_t{plan_items} * default_block)}, pass);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_planned_terms)
#endif

}  // namespace cubby::detail::sparse
