// Orders an array of keys, and their values, by bin.
#pragma once

#include <cubby/core/detail/parallel/host_partition.cuh>
#include <cubby/core/detail/parallel/tile_partition.cuh>
#include <cubby/core/detail/runtime/launch.cuh>

namespace cubby::detail {

inline constexpr u32 max_partition_bins = 4096;

/// `values` and `positions` are optional. The order within a bin is arbitrary. There are fewer than
/// 2^31 keys.
template <class K, class V, class BinOf>
struct partition_job {
  BinOf bin_of;
  u32 bins;
  const K* keys;
  const V* values;
  u32 count;
  K* sorted_keys;
  V* sorted_values;
  /// Where each sorted key came from.
  u32* positions;
  /// `2 * bins` outputs: each bin's count, and then each bin's end offset.
  u32* counters;

  [[nodiscard]] CUBBY_HD u32* cursors() const { return counters + bins; }
};

template <class Job>
void partition_by_bin(const call<host_space>&, const Job& work) {
  host_partition partition(work.count, work.bins);
  partition.run(
      executor(available_threads()), [&](std::size_t i) { return work.bin_of(work.keys[i]); },
      [&](std::size_t from, std::size_t to) {
        work.sorted_keys[to] = work.keys[from];
        if (work.values != nullptr) work.sorted_values[to] = work.values[from];
        if (work.positions != nullptr) work.positions[to] = static_cast<u32>(from);
      });
  for (u32 bin = 0; bin < work.bins; ++bin) {
    work.cursors()[bin] = static_cast<u32>(partition.end(bin));
    work.counters[bin] = static_cast<u32>(partition.end(bin) - partition.begin(bin));
  }
}

#ifdef __CUDACC__

inline constexpr u32 partition_tile = partition_items * default_block;

/// One thread sets the cursors to the exclusive scan of the counts.
template <class Job>
struct start_cursors {
  Job work;

  CUBBY_HD void operator()(std::size_t) const {
    for (u32 bin = 0, sum = 0; bin < work.bins; sum += work.counters[bin++]) {
      work.cursors()[bin] = sum;
    }
  }
};

template <class Job>
__global__ void __launch_bounds__(default_block) count_bins_kernel(Job work) {
  extern __shared__ u32 per_bin[];
  const u32 bins = work.bins;
  for (u32 bin = threadIdx.x; bin < bins; bin += default_block) per_bin[bin] = 0;
  __syncthreads();
  for (u32 first = blockIdx.x * partition_tile; first < work.count;
       first += gridDim.x * partition_tile) {
    u32 bins_of[partition_items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = first + threadIdx.x; i < partition_items; ++i, k += default_block) {
      bins_of[i] = work.bin_of(work.keys[min(k, work.count - 1)]);  // Clamped, so loads overlap.
    }
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = first + threadIdx.x; i < partition_items; ++i, k += default_block) {
      if (k < work.count) atomicAdd(&per_bin[bins_of[i]], 1);
    }
  }
  __syncthreads();
  for (u32 bin = threadIdx.x; bin < bins; bin += default_block) {
    if (per_bin[bin] != 0) atomicAdd(&work.counters[bin], per_bin[bin]);
  }
}

/// Issues all loads before the first store. The compiler cannot, since the arrays might alias.
template <class T>
__device__ void move_items(const T* source, const u32 (&from)[partition_items], T* target,
                           const u32 (&to)[partition_items], u32 count) {
  uninitialized<T> held[partition_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < partition_items; ++i) held[i].get() = source[from[i]];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < partition_items; ++i) {
    if (i < count) target[to[i]] = held[i].get();
  }
}

/// Sorts only the tile's positions in shared memory, so it serves keys and values of any size. The
/// entries are then gathered from the L1 cache, and written in runs.
template <class Job>
__global__ void __launch_bounds__(default_block,
                                  resident_blocks(default_block, partition_threads_per_sm))
    move_to_bins_kernel(Job work) {
  __shared__ u32 sorted[partition_tile];  // bin << 16 | position in the tile.
  __shared__ u32 filled;
  extern __shared__ u32 per_bin[];
  const u32 bins = work.bins;
  u32* tile_to_batch = per_bin + bins;
  const u32 first = blockIdx.x * partition_tile;
  const u32 count = min(work.count - first, partition_tile);

  u32 bins_of[partition_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = threadIdx.x; i < partition_items; ++i, k += default_block) {
    bins_of[i] = work.bin_of(work.keys[first + min(k, count - 1)]);
  }
  if (threadIdx.x == 0) filled = 0;
  tile_partition<default_block, partition_items> tile(per_bin, bins);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = threadIdx.x; i < partition_items; ++i, k += default_block) {
    if (k < count) tile.count(i, bins_of[i]);
  }
  tile.lay_out_unordered(filled, [&](u32 bin, bin_run run) {
    tile_to_batch[bin] = atomicAdd(&work.cursors()[bin], run.count) - run.start;
  });
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = threadIdx.x; i < partition_items; ++i, k += default_block) {
    if (k < count) sorted[tile.place(i)] = tile.bin(i) << 16 | k;
  }
  __syncthreads();

  u32 from[partition_items];
  u32 to[partition_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < partition_items; ++i) {
    const u32 k = min(i * default_block + threadIdx.x, count - 1);
    from[i] = first + (sorted[k] & 0xffff);
    to[i] = tile_to_batch[sorted[k] >> 16] + k;
  }
  const u32 mine = ceil_div(count - min(threadIdx.x, count), default_block);
  move_items(work.keys, from, work.sorted_keys, to, mine);
  if (work.values != nullptr) move_items(work.values, from, work.sorted_values, to, mine);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < partition_items; ++i) {
    if (work.positions != nullptr && i < mine) work.positions[to[i]] = from[i];
  }
}

/// Builds a histogram, and then scatters: each tile reserves one range in each bin atomically.
template <class Job>
void partition_by_bin(const call<device_space>& call, const Job& work) {
  const std::size_t resident = call.context().resident_threads() / default_block;
  const std::size_t tiles = blocks_for(work.count, partition_tile);
  const std::size_t bytes = work.bins * sizeof(u32);
  call.fill_bytes(work.counters, 0, bytes);
  launch(call, count_bins_kernel<Job>, {min(tiles, resident), default_block, bytes}, work);
  for_each_index(call, 1, start_cursors<Job>{work});
  launch(call, move_to_bins_kernel<Job>, {tiles, default_block, 2 * bytes}, work);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(partition_by_bin)
#endif

}  // namespace cubby::detail
