// A matrix's sparsity pattern as kernels read it.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/sparse/detail/arrays.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail::sparse {

/// Zero-based whatever the source is. Offsets are clamped, so bad ones cannot lead out of bounds.
/// They are sound if the first and the last are, and none descends.
template <class Index, class Offset>
struct pattern {
  using column_type = uint_of<sizeof(Index)>;
  using offset_word = uint_of<sizeof(Offset)>;

  const Offset* offsets;
  const Index* columns;
  i64 rows;
  column_type cols;
  u32 base;
  i64 nnz;

  /// Not clamped, so a negative one is huge.
  [[nodiscard]] CUBBY_HD u64 offset(i64 row) const { return static_cast<u64>(offsets[row]) - base; }

  /// Valid for any `row` >= 0.
  [[nodiscard]] CUBBY_HD i64 start(i64 row) const {
    if (row >= rows) return nnz;
    return static_cast<i64>(
        min(static_cast<offset_word>(offset(row)), static_cast<offset_word>(nnz)));
  }

  [[nodiscard]] CUBBY_HD column_type column(i64 entry) const {
    return static_cast<column_type>(columns[entry]) - base;
  }

  /// The last column stands in for one that is out of range, which clears `is_sound`.
  [[nodiscard]] CUBBY_HD column_type checked_column(Index stored, bool& is_sound) const {
    const column_type column = static_cast<column_type>(stored) - base;
    is_sound &= column < cols;
    return min(column, cols - 1);
  }

  [[nodiscard]] CUBBY_HD bool has_sound_ends() const {
    if (rows == 0) return true;
    const u64 first = offset(0);
    const u64 last = offset(rows);
    return first == 0 && last == static_cast<u64>(nnz);
  }

  [[nodiscard]] CUBBY_HD bool has_sound_offsets(i64 row) const {
    const u64 begin = offset(row);
    const u64 end = offset(row + 1);
    const auto all = static_cast<u64>(nnz);
    return (row != 0 || begin == 0) && begin <= end && (row + 1 == rows ? end == all : end <= all);
  }

  /// The row that holds `entry`, which is known to be in [first, last].
  [[nodiscard]] CUBBY_HD i64 row_of(i64 entry, i64 first, i64 last) const {
    return partition_point(first, last, [&](i64 row) { return start(row + 1) <= entry; });
  }

  /// Work is cut evenly along the sequence "a row's entries, then its end".
  [[nodiscard]] CUBBY_HD i64 length() const { return rows + nnz; }

  /// The rows that end before `position` in that sequence. `ByWarp` has a whole warp search.
  ///
  /// Every position searches all the rows, so that a later one never gives fewer, even with bad
  /// offsets. That bounds the entries between two cuts.
  template <bool ByWarp = false>
  [[nodiscard]] CUBBY_HD i64 rows_before(i64 position) const {
    if (position == 0) return 0;
    if (position == length()) return rows;
    const auto has_ended = [&](i64 row) { return start(row + 1) + row < position; };
    const auto possible = [&](i64 found) { return clamp(found, position - nnz, position); };
#ifdef __CUDA_ARCH__
    if constexpr (ByWarp) return possible(warp_partition_point(0, rows, has_ended));
#endif
    return possible(partition_point<4>(i64{0}, rows, has_ended));
  }

  [[nodiscard]] bool is_same_as(const pattern& other) const {
    return offsets == other.offsets && columns == other.columns && rows == other.rows &&
           cols == other.cols && nnz == other.nnz && base == other.base;
  }
};

/// A place in that sequence: the row ends and the entries that come before it.
struct row_cut {
  i64 row;
  i64 entry;
};

template <class T, class Index, class Space, class Offset>
pattern<Index, Offset> pattern_of(const csr_view<T, Index, Space, Offset>& view) {
  return {view.row_offsets().data(),     view.column_indices().data(),
          static_cast<i64>(view.rows()), static_cast<uint_of<sizeof(Index)>>(view.cols()),
          static_cast<u32>(view.base()), static_cast<i64>(view.nnz())};
}

}  // namespace cubby::detail::sparse
