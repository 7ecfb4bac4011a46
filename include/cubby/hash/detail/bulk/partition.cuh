// Sorts a batch of packed cells by table region, in two unstable passes with no histogram.
//
// Bins have a fixed capacity, a little above their expected size. What the first pass cannot place
// goes on the overflow list, which has room for everything. The second pass has a shorter list, the
// spills, and is abandoned if that fills.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/parallel/tile_partition.cuh>
#include <cubby/hash/detail/bulk/sample.cuh>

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
  [[nodiscard]] __device__ u32 size(u32 index) const { return min(counts[index], capacity); }
  [[nodiscard]] __device__ bool overflowed(u32 index) const { return counts[index] > capacity; }
  [[nodiscard]] __device__ bin_array from(u32 index) const {
    return {bin(index), counts + index, capacity};
  }
};

/// A list is one bin.
template <class Cell>
struct cell_list : bin_array<Cell> {
  __device__ void append(const Cell& cell) const { this->cells[atomicAdd(this->counts, 1)] = cell; }
};

/// What the first kernel decides for the later ones.
struct partition_status {
  u32 goes_direct;
  u32 combines_bins;
  u32 table_was_empty;
};

template <class Cell>
struct partition {
  bin_array<Cell> coarse;
  bin_array<Cell>
      fine;  // One for each region. They have no capacity if the second pass is left out.
  cell_list<Cell>
      overflow;  // In the memory of the fine bins and spills, so it must be used up before them.
  cell_list<Cell> spills;
  cell_list<Cell>
      strays;  // Cells that belong outside their home region. In the coarse bins' memory.
  u32 coarse_bins;
  u32 coarse_scale;  // Maps a group to its coarse bin.
  u32 fine_shift;    // A coarse bin covers 2^fine_shift regions.
  u32 count_words;   // All the counts lie together, from `overflow.counts` on.
  partition_status* status;

  [[nodiscard]] __device__ bool goes_direct() const { return status->goes_direct != 0; }
  [[nodiscard]] __device__ bool abandoned() const { return spills.overflowed(0); }
};

/// The samples for which a batch is better off without a partition, and those that make it worth
/// trying a block table on each coarse bin.
struct sample_limits {
  u32 direct_below_distinct;
  u32 direct_below_singletons;
  u32 combines_from_repeats;
};

template <class Table, class Batch, class Cell>
__global__ void __launch_bounds__(sample_threads)
    begin_partition_kernel(Table table, Batch batch, partition<Cell> work, sample_limits limits) {
  static_assert(table_counters::stripe_count <= sample_threads);
  const bool saw_entries = threadIdx.x < table_counters::stripe_count &&
                           table.counters()->stripes[threadIdx.x].inserted != 0;
  for (u32 i = threadIdx.x; i < work.count_words; i += sample_threads) work.overflow.counts[i] = 0;
  const batch_sample sample = take_sample(batch);
  const bool was_empty = __syncthreads_or(saw_entries) == 0;
  if (threadIdx.x != 0) return;
  const bool goes_direct = sample.distinct < limits.direct_below_distinct &&
                           sample.distinct - sample.repeated < limits.direct_below_singletons;
  *work.status = {goes_direct ? 1U : 0,
                  sample_size - sample.distinct >= limits.combines_from_repeats, was_empty};
}

/// Scatters the `present` cells of a block's tile into `bin_count` bins. What does not fit, and all
/// of the one bin after those, goes on `rest`.
template <class Cell, class BinOf>
__device__ void scatter_tile(const Cell (&cells)[scatter_items<Cell>], u32 present,
                             const BinOf& bin_of, u32 bin_count, const bin_array<Cell>& bins,
                             const cell_list<Cell>& rest) {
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
  // Left until now, so that the reservations' round trips overlap the work above.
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

template <class Table, class Batch, class Cell>
__global__ void __launch_bounds__(scatter_threads, 2)
    coarse_partition_kernel(Table table, Batch batch, partition<Cell> work) {
  if (work.goes_direct()) return;
  // Keys that look like states live outside the regions.
  const auto bin_of = [&](const Cell& cell) {
    return is_state(cell.tag)
               ? work.coarse_bins
               : fast_range(table.home(Table::key_in(cell)).group(), work.coarse_scale);
  };
  const auto count = static_cast<u32>(batch.size());
  const std::size_t first = blockIdx.x * scatter_tile_size<Cell> + threadIdx.x;
  Cell cells[scatter_items<Cell>]{};
  u32 present = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<Cell>; ++i) {
    const std::size_t index = first + i * scatter_threads;
    if (index >= count || !batch.has(index)) continue;
    if constexpr (std::is_same_v<Cell, tag_cell<typename Table::word>>) {
      cells[i] = {key_bits(batch.key(index))};
    } else {
      cells[i] = Table::pack(batch.key(index), batch.value(index));
    }
    present |= 1U << i;
  }
  scatter_tile(cells, present, bin_of, work.coarse_bins, work.coarse, work.overflow);
}

/// Scatters each tile of each coarse bin into that bin's regions.
template <class Table, class Cell>
__global__ void __launch_bounds__(scatter_threads, 2)
    fine_partition_kernel(Table table, partition<Cell> work, u32 tiles_per_bin) {
  if (work.goes_direct()) return;
  const u32 fan_out = 1U << work.fine_shift;
  const auto bin_of = [&](const Cell& cell) {
    return (table.home(Table::key_in(cell)).group() >> region_shift) & (fan_out - 1);
  };
  const u32 coarse_bin = blockIdx.x / tiles_per_bin;
  const u32 first = blockIdx.x % tiles_per_bin * scatter_tile_size<Cell>;
  const u32 count = work.coarse.size(coarse_bin);
  if (first >= count) return;
  Cell cells[scatter_items<Cell>]{};
  u32 present = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < scatter_items<Cell>; ++i) {
    const u32 index = first + i * scatter_threads + threadIdx.x;
    if (index >= count) continue;
    cells[i] = work.coarse.bin(coarse_bin)[index];
    present |= 1U << i;
  }
  scatter_tile(cells, present, bin_of, fan_out, work.fine.from(coarse_bin * fan_out), work.spills);
}

}  // namespace cubby::detail

#endif
