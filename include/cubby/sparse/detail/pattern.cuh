// A matrix's sparsity pattern as kernels read it, and a load-balanced loop over its entries.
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
};

template <class T, class Index, class Space, class Offset>
pattern<Index, Offset> pattern_of(const csr_view<T, Index, Space, Offset>& view) {
  return {view.row_offsets().data(), view.column_indices().data(), static_cast<i64>(view.rows()),
          static_cast<i64>(view.nnz()), static_cast<u32>(view.base())};
}

/// Runs `function(row, entry)` for every entry.
template <class Pattern, class Function>
void for_each_entry(const call<host_space>&, const Pattern& matrix, const Function& function) {
  for_each_piece(static_cast<std::size_t>(matrix.nnz), [&](std::size_t first, std::size_t last) {
    i64 row = matrix.row_of(static_cast<i64>(first), 0, matrix.rows - 1);
    for (auto entry = static_cast<i64>(first); entry < static_cast<i64>(last); ++entry) {
      while (matrix.start(row + 1) <= entry) ++row;
      function(row, entry);
    }
  });
}

#ifdef __CUDACC__

/// The lanes of a warp find the rows of 32 evenly spaced entries, which leaves short searches.
template <class Pattern, class Function>
__global__ void __launch_bounds__(default_block)
    for_each_entry_kernel(Pattern matrix, Function function) {
  const auto first = static_cast<i64>(grid_rank() / warp_size * entries_per_warp);
  if (first >= matrix.nnz) return;
  const i64 last_of_mine = lesser(first + (lane_id() + 1) * warp_size, matrix.nnz) - 1;
  const i64 milestone = matrix.row_of(last_of_mine, 0, matrix.rows - 1);
  i64 low = matrix.row_of(first, 0, matrix.rows - 1);
  for (u32 round = 0; round < warp_size; ++round) {
    const i64 high = shuffle(all_lanes, milestone, round);
    const i64 entry = first + round * warp_size + lane_id();
    if (entry < matrix.nnz) function(matrix.row_of(entry, low, high), entry);
    low = high;
  }
}

template <class Pattern, class Function>
void for_each_entry(const call<device_space>& call, const Pattern& matrix,
                    const Function& function) {
  constexpr std::size_t per_block = std::size_t{default_block} / warp_size * entries_per_warp;
  launch(call, for_each_entry_kernel<Pattern, Function>,
         {blocks_for(static_cast<std::size_t>(matrix.nnz), per_block)}, matrix, function);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(for_each_entry)
#endif

}  // namespace cubby::detail
