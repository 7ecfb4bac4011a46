// Pools a block's bags straight from the device's rows, as nearly every block can while they fit.
//
// In one kernel with `staged_pooler`, its registers would spill.
#pragma once

#ifdef __CUDACC__

#include <cubby/embedding/detail/lookup/pooling_job.cuh>

namespace cubby::detail::embedding {

/// Keys count from the block's first.
struct in_place_scratch {
  const std::byte* rows[max_keys_in_place];
  /// The slot is `no_slot` for a given row, whose tier then takes the place of the version.
  struct {
    u32 slot, version;
  } slots[max_keys_in_place];
  u32 starts[max_keys_in_place / 2 + 1];
};

/// Sums or averages the quad at `column` for the bags from `bag` up to `last_bag`. Its loads run
/// across the ends of bags, so that short ones overlap too.
template <class T>
__device__ void add_bags(const in_place_scratch& block, u32 bag, u32 last_bag, u32 column,
                         u32 width, bool takes_mean, const bag_rows<T>& out) {
  u32 key = block.starts[bag];
  u32 bag_end = block.starts[bag + 1];
  const u32 end = block.starts[last_bag];
  quad total{};
  const auto finish_bag = [&] {
    if (const auto size = static_cast<float>(bag_end - block.starts[bag]); takes_mean && size != 0)
      quad::for_each([&](u32 j) { total.at[j] /= size; });
    total.store(out.data + bag * out.stride + column, width - column, out.holds_quads);
    total = {};
    bag_end = block.starts[min(++bag + 1, last_bag)];
  };
  CUBBY_DETAIL_NO_UNROLL
  while (key < end) {
    quad rows[pooled_rows_at_once];
    // Every load is made, because conditional ones wait for each other.
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < pooled_rows_at_once; ++k) {
      const auto* row = reinterpret_cast<const T*>(block.rows[min(key + k, end - 1)]);
      rows[k] = quad::load(opaque(row + column), quad::size, true);
    }
    const u32 count = min(end - key, pooled_rows_at_once);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 done = 0; done < count;) {
      const u32 stop = min(bag_end - key, count);
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < pooled_rows_at_once; ++k) {
        if (done <= k && k < stop) quad::for_each([&](u32 j) { total.at[j] += rows[k].at[j]; });
      }
      done = stop;
      if (done < count) finish_bag();
    }
    key += count;
  }
  while (bag < last_bag) finish_bag();  // NOLINT(bugprone-infinite-loop): that advances `bag`
}

/// Returns false if an offset is bad, there are too many keys, or a row is not on the device or has
/// changed meanwhile. The block must then be pooled again, which overwrites what this has stored.
template <class T>
__device__ bool pool_in_place(const pooling_job<T>& job, u32 index, embedding_hits* hits) {
  __shared__ in_place_scratch block;
  const feature_info feature = job.bags.feature(index % job.features);
  const table_info& table = job.batch.store.tables[feature.table];
  const u64 first_sample = u64{index / job.features} * job.bags_per_block;
  const auto bags = static_cast<u32>(min(job.bags.samples - first_sample, job.bags_per_block));
  const u64 first_bag = index % job.features * job.bags.samples + first_sample;
  const u64 first = job.bags.bounds.start_of(first_bag);
  const u64 last = job.bags.bounds.start_of(first_bag + bags);
  if (feature.mode == pooling_mode::max || first > last || last > job.bags.key_count ||
      last - first > max_keys_in_place)
    return false;

  const auto keys = static_cast<u32>(last - first);
  bool is_good = true;
  for (u32 i = threadIdx.x; i < bags; i += pooling_threads) {
    block.starts[i] = static_cast<u32>(job.bags.bounds.start_of(first_bag + i) - first);
    is_good = is_good && !job.bags.is_bad(first_bag + i);
  }
  if (threadIdx.x == 0) block.starts[bags] = keys;
  for (u32 i = threadIdx.x; i < keys; i += pooling_threads) {
    const row_source from = job.batch.find_quickly(table, first + i, job.batch.keys[first + i]);
    block.rows[i] = from.row;
    block.slots[i].slot = from.guard != nullptr ? from.id : no_slot;
    block.slots[i].version = from.guard != nullptr ? from.expected : static_cast<u32>(from.tier);
    is_good = is_good && from.row != nullptr;
  }
  warp_group::acquire();
  if (__syncthreads_and(is_good) == 0) return false;

  const u32 lanes = lanes_for(table.width);
  const u32 bags_per_group = ceil_div(bags * lanes, pooling_threads);
  const u32 bag = threadIdx.x / lanes * bags_per_group;
  const bag_rows<T> out{job.out.data + first_sample * job.out.stride + feature.column,
                        job.out.stride, job.out.holds_quads};
  CUBBY_DETAIL_NO_UNROLL
  for (u32 column = threadIdx.x % lanes * quad::size; bag < bags && column < table.width;
       column += lanes * quad::size) {
    add_bags(block, bag, min(bag + bags_per_group, bags), column, table.width,
             feature.mode == pooling_mode::mean, out);
  }
  warp_group::acquire();
  __syncthreads();

  hit_counts counted;
  for (u32 i = threadIdx.x; i < keys; i += pooling_threads) {
    const auto [slot, version] = block.slots[i];
    const bool is_given = slot == no_slot;
    is_good = is_good &&
              (is_given || atomic_load(&job.batch.store.device.records[slot].version) == version);
    counted.count(job.batch.report(
        first + i, is_given ? static_cast<embedding_tier>(version) : embedding_tier::cache));
  }
  if (__syncthreads_and(is_good) == 0) return false;
  counted.add_to(hits);
  return true;
}

template <class T>
__global__ void __launch_bounds__(pooling_threads,
                                  resident_blocks(pooling_threads, in_place_threads_per_sm))
    pool_in_place_kernel(const __grid_constant__ pooling_job<T> job, bool* are_done,
                         embedding_hits* hits) {
  const bool is_done = pool_in_place(job, blockIdx.x, hits);
  if (threadIdx.x == 0) are_done[blockIdx.x] = is_done;
}

}  // namespace cubby::detail::embedding

#endif
