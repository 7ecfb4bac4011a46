// One pass of an unstable radix partition, into bins of a fixed capacity.
//
// Launch with `scatter_shape`. Each thread loads `scatter_items` cells, and the block passes them
// to `scatter_tile`, which sorts them in shared memory so that its stores are coalesced. There may
// be up to `max_fan_out - 1` bins. The caller zeroes their counts.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/parallel/tile_partition.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

template <class Cell>
inline constexpr u32 scatter_tile_size = scatter_threads * scatter_items<Cell>;

/// Bins of one capacity, side by side.
template <class Cell>
struct bin_array {
  Cell* cells;
  u32* counts;  // May pass `capacity`.
  u32 capacity;

  [[nodiscard]] __device__ Cell* bin(u32 index) const { return cells + u64{index} * capacity; }
  [[nodiscard]] __device__ u32 size(u32 index) const { return min(counts[index], capacity); }
  [[nodiscard]] __device__ bool overflowed(u32 index) const { return counts[index] > capacity; }
  [[nodiscard]] __device__ bin_array from(u32 index) const {
    return {bin(index), counts + index, capacity};
  }
};

/// A single bin that threads append to.
template <class Cell>
struct append_list : bin_array<Cell> {
  __device__ void append(const Cell& cell) const { this->cells[atomicAdd(this->counts, 1)] = cell; }
};

/// Scatters a block's tile into `bin_count` bins. `present` has a bit for each of the thread's
/// cells. Cells that do not fit their bin, or whose bin is `bin_count`, go on `rest`.
template <class Cell, class BinOf>
__device__ void scatter_tile(const Cell (&cells)[scatter_items<Cell>], u32 present,
                             const BinOf& bin_of, u32 bin_count, const bin_array<Cell>& bins,
                             const append_list<Cell>& rest) {
  constexpr u32 bins_per_thread = max_fan_out / scatter_threads;
  __shared__ u32 per_bin[max_fan_out];
  __shared__ u32 tile_to_bin[max_fan_out];
  __shared__ u32 tile_to_rest[max_fan_out];
  extern __shared__ uint4 dynamic_shared[];
  auto* sorted = reinterpret_cast<Cell*>(dynamic_shared);

  tile_partition<scatter_threads, scatter_items<Cell>> tile(per_bin, max_fan_out);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<Cell>; ++i) {
    if ((present >> i & 1) != 0) tile.count(i, bin_of(cells[i]));
  }
  bin_run runs[bins_per_thread];
  u32 reserved[bins_per_thread];
  const u32 total = tile.lay_out(runs, [&](u32 k, u32 count) {
    const u32 bin = threadIdx.x + k * scatter_threads;
    reserved[k] =
        bin < bin_count && count != 0 ? atomicAdd(&bins.counts[bin], count) : bins.capacity;
  });

  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<Cell>; ++i) {
    if ((present >> i & 1) != 0) sorted[tile.place(i)] = cells[i];
  }
  // Deferred until now, so that the latency of the atomics overlaps the work above.
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0; k < bins_per_thread; ++k) {
    const u32 bin = threadIdx.x + k * scatter_threads;
    tile_to_bin[bin] = reserved[k] - runs[k].start;
    const u32 fitting = bins.capacity - min(reserved[k], bins.capacity);
    if (runs[k].count <= fitting) continue;
    tile_to_rest[bin] = atomicAdd(rest.counts, runs[k].count - fitting) - (runs[k].start + fitting);
  }
  __syncthreads();

#pragma unroll 4
  for (u32 i = threadIdx.x; i < total; i += scatter_threads) {
    const Cell cell = sorted[i];
    const u32 bin = bin_of(cell);
    const u32 index = tile_to_bin[bin] + i;
    if (index < bins.capacity) {
      bins.bin(bin)[index] = cell;
    } else if (tile_to_rest[bin] + i < rest.capacity) {
      rest.cells[tile_to_rest[bin] + i] = cell;
    }
  }
}

template <class Cell>
launch_shape scatter_shape(std::size_t tiles) {
  return {tiles, scatter_threads, scatter_tile_size<Cell> * sizeof(Cell)};
}

}  // namespace cubby::detail::hashing

#endif
