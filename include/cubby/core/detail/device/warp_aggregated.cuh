// Counters that many threads add to, with one atomic a warp.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/detail/device/warp.cuh>

namespace cubby::detail {

/// Adds one to `*counter` for each calling thread, and returns each a different earlier value.
/// A warp makes one atomic for all its threads that share a counter.
CUBBY_HD inline u64 fetch_increment(u64* counter) {
#ifdef __CUDA_ARCH__
  const unsigned peers = __match_any_sync(__activemask(), reinterpret_cast<u64>(counter));
  const unsigned leader = countr_zero(peers);
  u64 first = 0;
  if (lane_id() == leader) first = atomicAdd(counter, static_cast<u64>(__popc(peers)));
  return shuffle(peers, first, leader) + __popc(peers & lanemask_lt());
#else
  return atomic_add(counter, 1);
#endif
}

/// Adds one for each calling thread, with one atomic a warp. The mask is taken and used on the
/// spot: holding one across a divergent probing loop, to count later, hangs on sm_90 with
/// nvcc 13.0.
CUBBY_HD inline void increment(u64& counter) {
#ifdef __CUDA_ARCH__
  const unsigned peers = __match_any_sync(__activemask(), reinterpret_cast<u64>(&counter));
  if ((peers & lanemask_lt()) == 0) atomicAdd(&counter, static_cast<u64>(__popc(peers)));
#else
  atomic_add(&counter, 1);
#endif
}

/// `fetch_increment` for `amount` consecutive values. Returns the first.
CUBBY_HD inline u64 fetch_add_aggregated(u64* counter, u32 amount) {
#ifdef __CUDA_ARCH__
  // A prefix sum bit by bit works for any set of lanes, and amounts are small.
  const unsigned peers = __match_any_sync(__activemask(), reinterpret_cast<u64>(counter));
  u64 before = 0;
  u64 total = 0;
  for (u32 bit = 0; bit < 32 && __any_sync(peers, amount >> bit != 0) != 0; ++bit) {
    const unsigned set = __ballot_sync(peers, (amount >> bit & 1) != 0) & peers;
    before += static_cast<u64>(__popc(set & lanemask_lt())) << bit;
    total += static_cast<u64>(__popc(set)) << bit;
  }
  const unsigned leader = countr_zero(peers);
  return shuffle(peers, lane_id() == leader ? atomicAdd(counter, total) : 0, leader) + before;
#else
  return atomic_add(counter, amount);
#endif
}

}  // namespace cubby::detail
