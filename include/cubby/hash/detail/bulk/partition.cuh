// Sorts a batch of packed entries by table region, in two unstable passes with no histogram.
//
// Bins have a fixed capacity, a little above their expected size. What does not fit goes on a spill
// list, and if that fills too the batch is too skewed, and the partition is abandoned.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/parallel/tile_partition.cuh>
#include <cubby/hash/detail/bulk/skew.cuh>

namespace cubby::detail {

template <class Cell>
inline constexpr u32 scatter_tile_size = scatter_threads * scatter_items<Cell>;

/// Equal bins, side by side.
template <class Cell>
struct bin_array {
  Cell* cells;
  u32* counts;  // May pass `capacity`.
  u32 capacity;

  [[nodiscard]] __device__ Cell* bin(u32 index) const { return cells + u64{index} * capacity; }
  [[nodiscard]] __device__ u32 size(u32 index) const { return lesser(counts[index], capacity); }
  [[nodiscard]] __device__ bin_array from(u32 index) const {
    return {bin(index), counts + index, capacity};
  }
};

struct partition_status {
  u64 spilled;
  u64 unplaced;  // By the region builders.
  u32 table_is_fresh;
};

template <class Cell>
struct partition {
  bin_array<Cell> coarse;
  bin_array<Cell> fine;  // One for each region.
  u32 coarse_bins;
  u32 fine_shift;  // A coarse bin covers 2^fine_shift regions.
  Cell* spills;
  u64 spill_capacity;
  partition_status* status;

  /// While the partition runs the answer may come late, which only wastes a little work.
  [[nodiscard]] CUBBY_HD bool abandoned() const { return status->spilled > spill_capacity; }

  __device__ void spill(const Cell& cell) const {
    const u64 index = take_ticket(&status->spilled);
    if (index < spill_capacity) spills[index] = cell;
  }
};

/// Scatters a block's tile into `bin_count` bins. Cells whose tag is a state are holes.
template <class Cell, class BinOf>
__device__ void scatter_tile(const Cell (&cells)[scatter_items<Cell>], const BinOf& bin_of,
                             u32 bin_count, const bin_array<Cell>& bins,
                             const partition<Cell>& whole) {
  constexpr u32 bins_per_thread = max_fan_out / scatter_threads;
  __shared__ u32 per_bin[max_fan_out];
  __shared__ u32 tile_to_bin[max_fan_out];
  extern __shared__ uint4 dynamic_shared[];
  auto* sorted = reinterpret_cast<Cell*>(dynamic_shared);

  tile_partition<scatter_threads, scatter_items<Cell>> tile(per_bin, max_fan_out);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<Cell>; ++i) {
    if (!is_state(cells[i].tag)) tile.count(i, bin_of(cells[i]));
  }
  bin_run runs[bins_per_thread];
  u32 reserved[bins_per_thread];
  const u32 total = tile.lay_out(runs, [&](u32 k, u32 count) {
    const u32 bin = threadIdx.x + k * scatter_threads;
    reserved[k] = bin < bin_count && count != 0 ? atomicAdd(&bins.counts[bin], count) : 0;
  });

  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<Cell>; ++i) {
    if (!is_state(cells[i].tag)) sorted[tile.place(i)] = cells[i];
  }
  // Left until now, so that the reservations' round trips overlap the work above.
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0; k < bins_per_thread; ++k) {
    tile_to_bin[threadIdx.x + k * scatter_threads] = reserved[k] - runs[k].start;
  }
  __syncthreads();

#pragma unroll 4
  for (u32 i = threadIdx.x; i < total; i += scatter_threads) {
    const Cell cell = sorted[i];
    const u32 bin = bin_of(cell);
    const u32 index = tile_to_bin[bin] + i;
    if (index < bins.capacity) {
      bins.bin(bin)[index] = cell;
    } else {
      whole.spill(cell);
    }
  }
}

/// Abandons a partition before it starts if a sample says that it would be.
template <class Table, class Batch>
__global__ void __launch_bounds__(sample_threads)
    sample_batch_kernel(Table table, Batch batch, partition<typename Table::cell> work) {
  if (threadIdx.x == 0) work.status->table_is_fresh = table.counters()->total().inserted == 0;
  if (looks_skewed(batch) && threadIdx.x == 0) work.status->spilled = work.spill_capacity + 1;
}

template <class Table, class Batch>
__global__ void __launch_bounds__(scatter_threads, 2)
    coarse_partition_kernel(Table table, Batch batch, partition<typename Table::cell> work) {
  using cell = typename Table::cell;
  if (__syncthreads_or(work.abandoned()) != 0) return;
  const std::size_t first = std::size_t{blockIdx.x} * scatter_tile_size<cell> + threadIdx.x;
  cell cells[scatter_items<cell>];
  u32 present = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<cell>; ++i) {
    const std::size_t index = first + i * scatter_threads;
    cells[i] = empty_cell<cell>();
    if (index >= batch.size() || !batch.has(index)) continue;
    cells[i] = Table::pack(batch.key(index), batch.value(index));
    present |= 1U << i;
  }
  // Keys that look like states live outside the regions.
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<cell>; ++i) {
    if (is_state(cells[i].tag) && (present >> i & 1) != 0) work.spill(cells[i]);
  }
  const u32 shift = region_shift + work.fine_shift;
  const auto bin_of = [&](const cell& entry) {
    return table.home(Table::key_in(entry)).group() >> shift;
  };
  scatter_tile(cells, bin_of, work.coarse_bins, work.coarse, work);
}

/// Each block scatters one tile of a coarse bin into that bin's regions.
template <class Table>
__global__ void __launch_bounds__(scatter_threads, 2)
    fine_partition_kernel(Table table, partition<typename Table::cell> work, u32 tiles_per_bin) {
  using cell = typename Table::cell;
  const u32 coarse_bin = blockIdx.x / tiles_per_bin;
  const u32 first = blockIdx.x % tiles_per_bin * scatter_tile_size<cell>;
  const u32 count = work.coarse.size(coarse_bin);
  if (__syncthreads_or(first >= count || work.abandoned()) != 0) return;

  cell cells[scatter_items<cell>];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<cell>; ++i) {
    const u32 index = first + i * scatter_threads + threadIdx.x;
    cells[i] = index < count ? work.coarse.bin(coarse_bin)[index] : empty_cell<cell>();
  }
  const u32 fan_out = 1U << work.fine_shift;
  const auto bin_of = [&](const cell& entry) {
    return (table.home(Table::key_in(entry)).group() >> region_shift) & (fan_out - 1);
  };
  scatter_tile(cells, bin_of, fan_out, work.fine.from(coarse_bin * fan_out), work);
}

}  // namespace cubby::detail

#endif
