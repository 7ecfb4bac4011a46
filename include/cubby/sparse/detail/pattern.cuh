// A matrix's sparsity pattern as kernels read it.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/sparse/detail/arrays.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail {

/// Zero-based whatever the source is. Offsets are clamped, so bad ones cannot lead out of bounds.
template <class Index, class Offset>
struct pattern {
  using column_type = uint_of<sizeof(Index)>;

  const Offset* offsets;
  const Index* columns;
  i64 rows;
  i64 nnz;
  u32 base;

  /// Valid for any `row` >= 0.
  [[nodiscard]] CUBBY_HD i64 start(i64 row) const {
    if (row >= rows) return nnz;
    return static_cast<i64>(lesser(static_cast<u64>(offsets[row]) - base, static_cast<u64>(nnz)));
  }

  [[nodiscard]] CUBBY_HD column_type column(i64 entry) const {
    return static_cast<column_type>(columns[entry]) - base;
  }

  /// The row that holds `entry`, which is known to be in [first, last].
  [[nodiscard]] CUBBY_HD i64 row_of(i64 entry, i64 first, i64 last) const {
    return partition_point(first, last, [&](i64 row) { return start(row + 1) <= entry; });
  }

  /// Work is cut evenly along the sequence "a row's entries, then its end".
  [[nodiscard]] CUBBY_HD i64 length() const { return rows + nnz; }

  /// The rows that end before `position` in that sequence. `ByWarp` has a whole warp search.
  template <bool ByWarp = false>
  [[nodiscard]] CUBBY_HD i64 rows_before(i64 position) const {
    const auto has_ended = [&](i64 row) { return start(row + 1) + row < position; };
    const i64 fewest = greater(position - nnz, 0);
#ifdef __CUDA_ARCH__
    if constexpr (ByWarp) return warp_partition_point(fewest, lesser(position, rows), has_ended);
#endif
    return partition_point<4>(fewest, lesser(position, rows), has_ended);
  }

  [[nodiscard]] bool is_same_as(const pattern& other) const {
    return offsets == other.offsets && columns == other.columns && rows == other.rows &&
           nnz == other.nnz && base == other.base;
  }
};

/// A place in that sequence: the row ends and the entries that come before it.
struct row_cut {
  i64 row;
  i64 entry;
};

template <class T, class Index, class Space, class Offset>
pattern<Index, Offset> pattern_of(const csr_view<T, Index, Space, Offset>& view) {
  return {view.row_offsets().data(), view.column_indices().data(), static_cast<i64>(view.rows()),
          static_cast<i64>(view.nnz()), static_cast<u32>(view.base())};
}

}  // namespace cubby::detail
