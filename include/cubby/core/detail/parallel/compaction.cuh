// Packs the chosen items of a sequence in one pass, in any order. prefix_sums.cuh keeps the
// order.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>

namespace cubby::detail {

/// Calls `items.write(i, position)` for each i below `items.size()` that `items.has`. Positions
/// start at `*total`, which advances past them.
template <class Items>
void compact_unordered(const call<host_space>&, const Items& items, u64* total) {
  parallel_for(items.size(), [&](std::size_t first, std::size_t last) {
    u64 count = 0;
    for (std::size_t item = first; item < last; ++item) count += items.has(item) ? 1 : 0;
    u64 index = atomic_add(total, count);
    for (std::size_t item = first; item < last; ++item) {
      if (items.has(item)) items.write(item, index++);
    }
  });
}

#ifdef __CUDACC__

template <class Items>
__global__ void __launch_bounds__(default_block) compact_kernel(Items items, u64* total) {
  __shared__ u32 block_count;
  __shared__ u64 block_start;
  if (threadIdx.x == 0) block_count = 0;
  __syncthreads();

  const std::size_t first =
      std::size_t{blockIdx.x} * default_block * compaction_items + threadIdx.x;
  u32 kept[compaction_items];
  u32 warp_count = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < compaction_items; ++i) {
    const std::size_t item = first + i * default_block;
    kept[i] = __ballot_sync(full_mask, item < items.size() && items.has(item));
    warp_count += __popc(kept[i]);
  }
  u32 start = shuffle(full_mask, lane_id() == 0 ? atomicAdd(&block_count, warp_count) : 0, 0);
  __syncthreads();
  if (threadIdx.x == 0) block_start = atomic_add(total, block_count);
  __syncthreads();

  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < compaction_items; start += __popc(kept[i++])) {
    if ((kept[i] >> lane_id() & 1) == 0) continue;
    items.write(first + i * default_block, block_start + start + __popc(kept[i] & lanemask_lt()));
  }
}

template <class Items>
void compact_unordered(const call<device_space>& call, const Items& items, u64* total) {
  launch(call, compact_kernel<Items>,
         {blocks_for(items.size(), std::size_t{default_block} * compaction_items)}, items, total);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(compact_unordered)
#endif

}  // namespace cubby::detail
