// Sums terms that all have the first one's pattern, as matrices from one mesh do.
#pragma once

#include <cubby/sparse/detail/fast_path.cuh>
#include <cubby/sparse/detail/terms/partition.cuh>

namespace cubby::detail::sparse {

template <class T, class Index, class Offset>
struct same_pattern_sum {
  using value_type = T;
  term_list<T, Index, Offset> list;

  [[nodiscard]] CUBBY_HD const T* prefetch_array() const { return list.terms[0].values; }
  static CUBBY_HD bool is_slow(i64, i64) { return false; }
  static CUBBY_HD bool is_stray(i64) { return false; }

  [[nodiscard]] CUBBY_HD bool holds_for_row(i64 row, u64 end) const {
    bool matches = true;
    for (u32 t = 1; t < list.count; ++t) {
      const auto& matrix = list.terms[t].matrix;
      matches &= matrix.offset(row + 1) == end && (row != 0 || matrix.offset(0) == 0);
    }
    return matches;
  }

  CUBBY_HD bool value(const located_entry& at, T& out) const {
    bool matches = true;
    auto sum = additive_identity<compute_type<T>>();
    CUBBY_DETAIL_UNROLL_4
    for (u32 t = 0; t < list.count; ++t) {
      const auto& term = list.terms[t];
      matches &= static_cast<i64>(term.matrix.column(at.entry)) == at.column;
      sum = add_term(sum, t, term.factor.get(), term.values[at.entry]);
    }
    out = from_compute<T>(sum);
    return matches;
  }
};

/// Waits. Returns nothing if the patterns differ.
template <class Space, class T, class Index, class Offset>
std::optional<csr_arrays<T, Index, Space, Offset>> try_same_pattern(
    const call<Space>& call, const term_list<T, Index, Offset>& list,
    const resource_ptr<Space>& resource) {
  for (u32 t = 1; t < list.count; ++t) {
    if (list.terms[t].matrix.nnz != list.terms[0].matrix.nnz) return {};
  }
  return try_fast_path(call, list.terms[0].matrix, same_pattern_sum<T, Index, Offset>{list},
                       resource);
}

}  // namespace cubby::detail::sparse
