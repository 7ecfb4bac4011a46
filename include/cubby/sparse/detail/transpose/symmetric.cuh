// Transposes a matrix with a symmetric pattern. The pattern stays as it is, and entry (i, j) only
// looks up its mirror entry (j, i).
//
// Finding every mirror entry in canonical rows also proves that the pattern is symmetric.
#pragma once

#include <cubby/sparse/detail/fast_path.cuh>

namespace cubby::detail::sparse {

/// Where to note the entries that have no mirror entry. Without `bits`, one ends the attempt.
struct stray_marks {
  static constexpr u32 sample_stride = 16;

  u32* bits = nullptr;
  /// One more than the strays in a sample of the entries, or 0 while there is none at all.
  u32* seen = nullptr;
  u32 most_seen = 0;
  /// The host reads this.
  u32* any = nullptr;

  CUBBY_HD bool operator()(std::size_t entry) const {
    return bits != nullptr && (atomic_load(bits + entry / 32) >> entry % 32 & 1) != 0;
  }

  /// Returns false if there are too many.
  [[nodiscard]] CUBBY_HD bool mark(i64 entry) const {
    if (bits == nullptr) return false;
    atomic_or(bits + entry / 32, 1U << entry % 32);
    if (atomic_load(seen) == 0 && atomic_cas(seen, 0, 1) == 0) atomic_store(any, 1);
    return mix(static_cast<u32>(entry)) % sample_stride != 0 || atomic_add(seen, 1) <= most_seen;
  }
};

/// A `FastPath` in which `combine(entry, mirror)` gives an entry's new value.
template <class Pattern, class Combine>
struct symmetric_transpose {
  using value_type = typename Combine::value_type;
  Pattern matrix;
  Combine combine;
  i64 near_rows;
  stray_marks strays;

  [[nodiscard]] CUBBY_HD const value_type* prefetch_array() const {
    return combine.prefetch_array();
  }
  [[nodiscard]] CUBBY_HD bool is_slow(i64 row, i64 column) const {
    return column > row + near_rows || column < row - near_rows;
  }
  [[nodiscard]] CUBBY_HD bool is_stray(i64 entry) const { return strays(entry); }
  static CUBBY_HD bool holds_for_row(i64, u64) { return true; }

  CUBBY_HD bool value(const located_entry& at, value_type& out) const {
    const auto wanted = static_cast<typename Pattern::column_type>(at.row);
    const i64 begin = matrix.start(at.column);
    const i64 end = matrix.start(at.column + 1);
    if (begin >= end) return leave_stray(at.entry, out);
    // First guess: in a band or a regular mesh, the mirror entry is as far from its row's end as
    // the entry is from its row's start.
    i64 mirror = max(end - 1 - at.rank, begin);
    if (const auto seen = matrix.column(mirror); seen != wanted) {
      mirror = partition_point(seen < wanted ? mirror + 1 : begin, seen < wanted ? end : mirror,
                               [&](i64 i) { return matrix.column(i) < wanted; });
      if (mirror == end || matrix.column(mirror) != wanted) return leave_stray(at.entry, out);
    }
    out = combine(at.entry, mirror);
    return true;
  }

 private:
  CUBBY_HD bool leave_stray(i64 entry, value_type& out) const {
    out = combine(entry, entry);
    return strays.mark(entry);
  }
};

/// Waits. Returns nothing if the pattern is not canonical and symmetric, or is too scattered for
/// this to pay.
template <class Space, class Pattern, class Combine>
auto try_symmetric_transpose(const call<Space>& call, const Pattern& matrix, const Combine& combine,
                             const resource_ptr<Space>& resource, stray_marks strays = {}) {
  constexpr i64 near_entries =
      near_mirror_bytes / (sizeof *matrix.columns + sizeof(typename Combine::value_type));
  const symmetric_transpose<Pattern, Combine> fast_path{
      matrix, combine, near_entries / (matrix.nnz / max(matrix.rows, 1) + 1), strays};
  const auto attempt = [&] { return try_fast_path(call, matrix, fast_path, resource); };
  return matrix.rows == static_cast<i64>(matrix.cols) ? attempt() : std::nullopt;
}

}  // namespace cubby::detail::sparse
