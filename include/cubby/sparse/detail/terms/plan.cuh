// The kernel of `linear_combination_plan`. A plan keeps a bit for each term and each entry of the
// sum: whether the term has that entry.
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

template <class Index, class Offset>
struct mark_term_entry {
  pattern<Index, Offset> term;
  pattern<Index, Offset> sum;
  /// This term's first word. The terms' words are interleaved.
  term_word<Offset>* words;
  std::size_t terms;

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    const auto column = term.column(entry);
    const i64 index = partition_point(sum.start(row), sum.start(row + 1),
                                      [&](i64 i) { return sum.column(i) < column; });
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

/// One pass, which adds `count` terms to what `earlier` ones have left in `out`.
template <class T, class Offset>
struct planned_terms {
  planned_term<T, Offset> terms[max_terms];
  u32 count;
  std::size_t earlier;
  std::size_t all_terms;
  const term_word<Offset>* words;
  std::size_t nnz;
  T* out;

  [[nodiscard]] CUBBY_HD term_word<Offset> word(std::size_t entry, u32 term) const {
    return words[entry / 32 * all_terms + earlier + term];
  }
  [[nodiscard]] CUBBY_HD compute_type<T> start(std::size_t entry) const {
    return earlier == 0 ? additive_identity<compute_type<T>>() : to_compute(out[entry]);
  }
  /// For `add_term`. In a later pass, no term counts as one of the first two.
  [[nodiscard]] CUBBY_HD u32 term_number(u32 term) const { return earlier == 0 ? term : max_terms; }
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
    pass.out[entry] = from_compute<T>(sum);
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
      pass.out[first + i * default_block] = from_compute<T>(sums[i]);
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
