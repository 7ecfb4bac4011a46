// A plan of several terms keeps a bit for each term and each entry of the sum: whether the term has
// it.
#pragma once

#include <cubby/sparse/detail/entries.cuh>
#include <cubby/sparse/detail/scalar.cuh>
#include <cubby/sparse/detail/transpose/sources.cuh>

namespace cubby::detail {

/// 32 entries of the sum, for one term.
template <class Offset>
struct alignas(2 * sizeof(Offset)) term_word {
  u32 present;
  /// The term's entries up to the last of these, if it has any of them.
  uint_of<sizeof(Offset)> end;
};

template <class Index, class Offset>
struct mark_term_entry {
  pattern<Index, Offset> term;
  pattern<Index, Offset> sum;
  term_word<Offset>* words;

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    const auto column = term.column(entry);
    const i64 place = partition_point(sum.start(row), sum.start(row + 1),
                                      [&](i64 i) { return sum.column(i) < column; });
    if (place == sum.nnz) return;  // Only bad offsets lead here.
    atomic_or(&words[place / 32].present, 1U << place % 32);
    atomic_max(&words[place / 32].end, entry + 1);
  }
};

template <class T, class Offset>
struct planned_term {
  const term_word<Offset>* words;
  value_order<Offset> order;
  const T* values;
  scalar<T> factor;
};

template <class T, class Offset>
struct planned_terms {
  planned_term<T, Offset> terms[max_terms];
  u32 count;
  /// The terms that earlier passes have summed into `out`.
  std::size_t earlier;
  std::size_t nnz;
  T* out;

  /// Sums the entries `first`, `first + step`, and so on. Each term's loads for all of them
  /// overlap.
  template <u32 Items>
  CUBBY_HD void sum(std::size_t first, u32 step) const {
    number_of<T> sums[Items];
    const auto entry = [&](u32 i) { return lesser(first + i * step, nnz - 1); };
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Items; ++i)
      sums[i] = earlier == 0 || first + i * step >= nnz ? empty_sum<number_of<T>>()
                                                        : to_number(out[entry(i)]);
    for (u32 t = 0; t < count; ++t) {
      const planned_term<T, Offset>& term = terms[t];
      const number_of<T> factor = term.factor.get();
      u32 from_here[Items];
      number_of<T> values[Items];
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < Items; ++i) {
        const term_word<Offset> word = term.words[entry(i) / 32];
        from_here[i] = word.present >> entry(i) % 32;
        values[i] = (from_here[i] & 1) != 0
                        ? to_number(term.order.read(
                              term.values, static_cast<i64>(word.end) - popcount(from_here[i])))
                        : number_of<T>{};
      }
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < Items; ++i) {
        if ((from_here[i] & 1) != 0)
          sums[i] =
              add_term(sums[i], earlier == 0 ? t : max_terms, factor, from_number<T>(values[i]));
      }
    }
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Items; ++i) {
      if (first + i * step < nnz) out[first + i * step] = from_number<T>(sums[i]);
    }
  }
};

template <class T, class Offset>
void sum_planned_terms(const call<host_space>& call, const planned_terms<T, Offset>& pass) {
  for_each_index(call, pass.nnz, [&](std::size_t entry) { pass.template sum<1>(entry, 0); });
}

#ifdef __CUDACC__

template <class T, class Offset>
__global__ void __launch_bounds__(default_block)
    planned_terms_kernel(const __grid_constant__ planned_terms<T, Offset> pass) {
  pass.template sum<plan_items>(std::size_t{blockIdx.x} * plan_items * default_block + threadIdx.x,
                                default_block);
}

template <class T, class Offset>
void sum_planned_terms(const call<device_space>& call, const planned_terms<T, Offset>& pass) {
  launch(call, planned_terms_kernel<T, Offset>,
         {blocks_for(pass.nnz, std::size_t{plan_items} * default_block)}, pass);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_planned_terms)
#endif

}  // namespace cubby::detail
