// A prefix sum over a block. CUB's BlockScan would add 40% to the time that it takes to include the
// hash map.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/device/warp.cuh>

namespace cubby::detail {

__device__ inline u32 inclusive_warp_sum(u32 value) {
  CUBBY_DETAIL_UNROLL
  for (u32 distance = 1; distance < warp_size; distance *= 2) {
    const u32 below = __shfl_up_sync(full_mask, value, distance);
    if (threadIdx.x % warp_size >= distance) value += below;
  }
  return value;
}

struct block_sums {
  u32 before;  // Of the values of lower threads.
  u32 total;
};

/// Every thread of the block must call this, with a barrier between one call and the next.
template <u32 Threads>
__device__ block_sums scan_block(u32 value) {
  constexpr u32 warps = Threads / warp_size;
  __shared__ u32 warp_totals[warps];
  const u32 lane = threadIdx.x % warp_size;
  const u32 warp = threadIdx.x / warp_size;

  const u32 in_warp = inclusive_warp_sum(value);
  if (lane == warp_size - 1) warp_totals[warp] = in_warp;
  __syncthreads();
  const u32 warp_total = lane < warps ? warp_totals[lane] : 0;
  const u32 in_block = inclusive_warp_sum(warp_total);
  return {shuffle(full_mask, in_block - warp_total, warp) + in_warp - value,
          shuffle(full_mask, in_block, warps - 1)};
}

}  // namespace cubby::detail

#endif
