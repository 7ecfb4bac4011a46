// Radix-partitions a batch of packed cells by table region, in two unstable passes with no
// histogram.
//
// Bins have a fixed capacity, a little above their expected size. What the coarse pass cannot place
// goes on an overflow list with room for everything. The fine pass has a shorter list, and is
// aborted if that fills.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/bulk/sample.cuh>
#include <cubby/hash/detail/bulk/scatter.cuh>

namespace cubby::detail::hashing {

/// What the first kernel decides for the later ones.
struct partition_status {
  u32 goes_direct;
  u32 combines_bins;
  u32 table_was_empty;
};

template <class Cell>
struct partition {
  bin_array<Cell> coarse;
  /// One for each region. They have no capacity if the fine pass is left out.
  bin_array<Cell> fine;
  /// Shares the memory of `fine` and `fine_overflow`, so it must be consumed before the fine pass.
  append_list<Cell> coarse_overflow;
  append_list<Cell> fine_overflow;
  /// Cells whose probes leave their home region. Shares the memory of `coarse`.
  append_list<Cell> out_of_region;
  u32 coarse_bins;
  u32 coarse_scale;  // Maps a group to its coarse bin.
  u32 fine_shift;    // A coarse bin covers 2^fine_shift regions.
  u32 count_words;   // All the counts lie together, from `coarse_overflow.counts` on.
  partition_status* status;

  [[nodiscard]] __device__ bool goes_direct() const { return status->goes_direct != 0; }
  [[nodiscard]] __device__ bool aborted() const { return fine_overflow.overflowed(0); }
};

/// Thresholds on the sample: for going direct after all, and for trying a block table on each
/// coarse bin.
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
  for (u32 i = threadIdx.x; i < work.count_words; i += sample_threads)
    work.coarse_overflow.counts[i] = 0;
  const batch_sample sample = take_sample(batch);
  const bool was_empty = __syncthreads_or(saw_entries) == 0;
  if (threadIdx.x != 0) return;
  const bool goes_direct = sample.distinct < limits.direct_below_distinct &&
                           sample.distinct - sample.repeated < limits.direct_below_singletons;
  *work.status = {goes_direct ? 1U : 0,
                  sample_size - sample.distinct >= limits.combines_from_repeats, was_empty};
}

template <class Table, class Batch, class Cell>
__global__ void __launch_bounds__(scatter_threads, 2)
    coarse_partition_kernel(Table table, Batch batch, partition<Cell> work) {
  if (work.goes_direct()) return;
  // Keys that equal a sentinel live outside the regions, so they go on the overflow list.
  const auto bin_of = [&](const Cell& cell) {
    return is_sentinel(cell.tag)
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
  scatter_tile(cells, present, bin_of, work.coarse_bins, work.coarse, work.coarse_overflow);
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
  scatter_tile(cells, present, bin_of, fan_out, work.fine.from(coarse_bin * fan_out),
               work.fine_overflow);
}

}  // namespace cubby::detail::hashing

#endif
