// A load-balanced loop over a pattern's entries.
#pragma once

#include <cubby/sparse/detail/error_flag.cuh>
#include <cubby/sparse/detail/pattern.cuh>

namespace cubby::detail::sparse {

/// Runs `function(row, entry)` for the entries in [first, last), in order and in this thread.
template <class Pattern, class Function>
void for_each_entry_in(const Pattern& matrix, i64 first, i64 last, const Function& function) {
  i64 row = matrix.row_of(first, 0, matrix.rows - 1);
  for (i64 entry = first; entry < last; ++entry) {
    while (matrix.start(row + 1) <= entry) ++row;
    function(row, entry);
  }
}

/// Runs `function(row, entry)` for every entry. Bad offsets give wrong rows, but none out of range.
template <class Pattern, class Function>
void for_each_entry(const call<host_space>&, const Pattern& matrix, const Function& function) {
  parallel_for(static_cast<std::size_t>(matrix.nnz), [&](std::size_t first, std::size_t last) {
    for_each_entry_in(matrix, static_cast<i64>(first), static_cast<i64>(last), function);
  });
}

template <class Pattern>
void flag_bad_offsets(const call<host_space>& call, const Pattern& matrix, error_flag error) {
  for_each_index(call, matrix.rows, [&](std::size_t row) {
    error.set_unless(matrix.has_valid_offsets(static_cast<i64>(row)));
  });
}

/// Runs `function(row, entry, column)` for every entry, and sets `error` if the matrix is
/// malformed. The row and the column are always in range.
template <class Pattern, class Function>
void for_each_checked_entry(const call<host_space>& call, const Pattern& matrix, error_flag error,
                            const Function& function) {
  flag_bad_offsets(call, matrix, error);
  for_each_entry(call, matrix, [&](i64 row, i64 entry) {
    bool is_valid = true;
    function(row, entry, matrix.checked_column(matrix.columns[entry], is_valid));
    error.set_unless(is_valid);
  });
}

#ifdef __CUDACC__

/// Checks the first and the last offset in the grid's last thread, whose warp has no search to do.
/// Every other thread gets true.
template <class Pattern>
__device__ bool check_ends_once(const Pattern& matrix) {
  return blockIdx.x + 1 != gridDim.x || threadIdx.x + 1 != blockDim.x || matrix.has_valid_ends();
}

struct tile_bounds {
  path_coord first;
  path_coord last;
};

/// The block's piece of a merge path on which tile i starts at `tile_start(i)`. Two warps search
/// for the two ends at once.
template <class TileStart>
__device__ tile_bounds find_tile_bounds(const TileStart& tile_start) {
  __shared__ path_coord ends[2];
  if (const u32 warp = threadIdx.x / warp_size; warp < 2) {
    const path_coord start = tile_start(i64{blockIdx.x} + warp);
    if (lane_id() == 0) ends[warp] = start;
  }
  __syncthreads();
  return {ends[0], ends[1]};
}

/// The tile of `for_each_entry` that one block processes.
template <class Pattern>
class entry_tile {
 public:
  __device__ explicit entry_tile(const Pattern& matrix)
      : matrix_(matrix),
        has_valid_ends_(check_ends_once(matrix)),
        bounds_(find_tile_bounds([&](i64 tile) {
          const i64 position = min(tile * entry_tile_length, matrix.length());
          const i64 row = matrix.template rows_before<true>(position);
          return path_coord{row, position - row};
        })) {}

  static launch_shape shape_for(const Pattern& matrix) {
    return {blocks_for(matrix.length(), entry_tile_length), entry_threads};
  }

  [[nodiscard]] __device__ i64 first_row() const { return bounds_.first.row; }
  [[nodiscard]] __device__ int ended_rows() const {
    return static_cast<int>(clamp(bounds_.last.row - bounds_.first.row, 0, entry_tile_length));
  }

  /// Prefetches into L2 the tile's part of an array that has an element for each entry.
  template <class T>
  __device__ void prefetch(const T* array) const {
    const i64 count = clamp(bounds_.last.entry - bounds_.first.entry, 0, entry_tile_length);
    prefetch_block<entry_threads>(array + bounds_.first.entry, count * sizeof(T));
  }

  /// The offsets are valid if this returns true in every thread of the grid.
  template <class Function>
  __device__ bool for_each(const Function& function) const {
    using word = typename Pattern::offset_word;
    __shared__ int ends[entry_tile_length];
    prefetch(matrix_.columns);
    const int rows = ended_rows();
    bool is_valid = has_valid_ends_ && bounds_.last.row - bounds_.first.row == rows;
    const auto* offsets = matrix_.offsets + first_row();
    const word origin = static_cast<word>(bounds_.first.entry) + matrix_.base;
    for (int row = threadIdx.x; row < rows; row += entry_threads) {
      is_valid &= offsets[row] <= offsets[row + 1];
      ends[row] = static_cast<int>(static_cast<word>(offsets[row + 1]) - origin);
    }
    __syncthreads();
    int row = 0;
    for (i64 entry = bounds_.first.entry + threadIdx.x; entry < bounds_.last.entry;
         entry += entry_threads) {
      const auto local = static_cast<int>(entry - bounds_.first.entry);
      row = partition_point(row, rows, [&](int other) { return ends[other] <= local; });
      function(min(first_row() + row, matrix_.rows - 1), entry);
    }
    return is_valid;
  }

 private:
  const Pattern& matrix_;
  bool has_valid_ends_;
  tile_bounds bounds_;
};

template <class Pattern, class Function>
__global__ void __launch_bounds__(entry_threads)
    for_each_entry_kernel(Pattern matrix, Function function) {
  entry_tile<Pattern>(matrix).for_each(function);
}

template <class Pattern, class Function>
void for_each_entry(const call<device_space>& call, const Pattern& matrix,
                    const Function& function) {
  if (matrix.nnz == 0) return;
  launch(call, for_each_entry_kernel<Pattern, Function>, entry_tile<Pattern>::shape_for(matrix),
         matrix, function);
}

template <class Pattern, class Function>
__global__ void __launch_bounds__(entry_threads)
    for_each_checked_entry_kernel(Pattern matrix, error_flag error, Function function) {
  bool has_valid_columns = true;
  const bool has_valid_offsets = entry_tile<Pattern>(matrix).for_each([&](i64 row, i64 entry) {
    function(row, entry, matrix.checked_column(matrix.columns[entry], has_valid_columns));
  });
  error.set_unless(has_valid_offsets && has_valid_columns);
}

template <class Pattern, class Function>
void for_each_checked_entry(const call<device_space>& call, const Pattern& matrix, error_flag error,
                            const Function& function) {
  launch(call, for_each_checked_entry_kernel<Pattern, Function>,
         entry_tile<Pattern>::shape_for(matrix), matrix, error, function);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(for_each_entry)
CUBBY_DETAIL_NEEDS_NVCC(for_each_checked_entry)
#endif

}  // namespace cubby::detail::sparse
