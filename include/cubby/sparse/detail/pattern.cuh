// A matrix's sparsity pattern as kernels read it.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/sparse/detail/arrays.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail::sparse {

/// The accessors are zero-based whatever `base` is, and clamp offsets, so that a malformed matrix
/// cannot cause an access out of bounds. Offsets are valid if the first and the last are, and none
/// decreases.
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

  /// Not clamped. A negative offset wraps to a huge value.
  [[nodiscard]] CUBBY_HD u64 offset(i64 row) const { return static_cast<u64>(offsets[row]) - base; }

  /// The index of the row's first entry, clamped to `nnz`. Any `row` >= 0 is allowed.
  [[nodiscard]] CUBBY_HD i64 start(i64 row) const {
    if (row >= rows) return nnz;
    return static_cast<i64>(
        min(static_cast<offset_word>(offset(row)), static_cast<offset_word>(nnz)));
  }

  [[nodiscard]] CUBBY_HD column_type column(i64 entry) const {
    return static_cast<column_type>(columns[entry]) - base;
  }

  /// Clamps a column that is out of range, and then clears `is_valid`.
  [[nodiscard]] CUBBY_HD column_type checked_column(Index stored, bool& is_valid) const {
    const column_type column = static_cast<column_type>(stored) - base;
    is_valid &= column < cols;
    return min(column, cols - 1);
  }

  [[nodiscard]] CUBBY_HD bool has_valid_ends() const {
    if (rows == 0) return true;
    const u64 first = offset(0);
    const u64 last = offset(rows);
    return first == 0 && last == static_cast<u64>(nnz);
  }

  [[nodiscard]] CUBBY_HD bool has_valid_offsets(i64 row) const {
    const u64 begin = offset(row);
    const u64 end = offset(row + 1);
    const auto all = static_cast<u64>(nnz);
    return (row != 0 || begin == 0) && begin <= end && (row + 1 == rows ? end == all : end <= all);
  }

  /// The row that holds `entry`, which is known to be in [first, last].
  [[nodiscard]] CUBBY_HD i64 row_of(i64 entry, i64 first, i64 last) const {
    return partition_point(first, last, [&](i64 row) { return start(row + 1) <= entry; });
  }

  /// Whether the row's middle column is far from that of the next row, and so from what that reads.
  [[nodiscard]] CUBBY_HD bool is_scattered_at(i64 row) const {
    const auto middle = [&](i64 of) {
      return column(min((start(of) + start(of + 1)) / 2, nnz - 1));
    };
    return static_cast<column_type>(middle(row + 1) - middle(row) + near_columns) >
           2 * near_columns;
  }

  /// The length of the merge path of row ends and entries, on which each row's entries are followed
  /// by its end. Tiles are equal pieces of it.
  [[nodiscard]] CUBBY_HD i64 length() const { return rows + nnz; }

  /// Merge-path search: the number of rows that end before `position`. With `ByWarp`, a whole warp
  /// searches together.
  ///
  /// Every search covers all the rows, so that the result is monotonic in `position` even with bad
  /// offsets. That bounds the number of entries in a tile.
  template <bool ByWarp = false>
  [[nodiscard]] CUBBY_HD i64 rows_before(i64 position) const {
    if (position == 0) return 0;
    if (position == length()) return rows;
    const auto has_ended = [&](i64 row) { return start(row + 1) + row < position; };
    const auto on_path = [&](i64 found) { return clamp(found, position - nnz, position); };
#ifdef __CUDA_ARCH__
    if constexpr (ByWarp) return on_path(warp_partition_point(0, rows, has_ended));
#endif
    return on_path(partition_point<4>(i64{0}, rows, has_ended));
  }

  [[nodiscard]] bool is_same_as(const pattern& other) const {
    return offsets == other.offsets && columns == other.columns && rows == other.rows &&
           cols == other.cols && nnz == other.nnz && base == other.base;
  }
};

template <class Index, class Space, class Offset>
struct owned_pattern {
  buffer<Offset, Space> offsets;
  buffer<Index, Space> columns;
  std::size_t cols = 0;
  u32 base = 0;

  /// Queues a copy.
  static owned_pattern of(const call<Space>& call, const pattern<Index, Offset>& from,
                          const resource_ptr<Space>& resource) {
    const auto rows = static_cast<std::size_t>(from.rows);
    owned_pattern copy{allocate<Offset>(call, rows + 1, resource),
                       allocate<Index>(call, static_cast<std::size_t>(from.nnz), resource),
                       from.cols, from.base};
    // A matrix with no rows need not have an offset.
    if (rows != 0) call.copy_bytes(copy.offsets.data(), from.offsets, (rows + 1) * sizeof(Offset));
    call.copy_bytes(copy.columns.data(), from.columns, copy.columns.size() * sizeof(Index));
    return copy;
  }

  [[nodiscard]] pattern<Index, Offset> view() const {
    return {offsets.data(),
            columns.data(),
            static_cast<i64>(max(offsets.size(), 1) - 1),
            static_cast<uint_of<sizeof(Index)>>(cols),
            base,
            static_cast<i64>(columns.size())};
  }
};

/// A point on the merge path: the numbers of row ends and of entries before it.
struct path_coord {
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
