// Counters that many threads add to, with one atomic a warp.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/detail/device/warp.cuh>

namespace cubby::detail {

/// The lanes of a warp that get here together with the same address. On the host it is one thread.
class peer_group {
 public:
#ifdef __CUDA_ARCH__
  __device__ explicit peer_group(const void* address)
      : lanes_(__match_any_sync(__activemask(), reinterpret_cast<u64>(address))) {}

  [[nodiscard]] __device__ u32 size() const { return __popc(lanes_); }
  [[nodiscard]] __device__ u32 rank() const { return __popc(lanes_ & lanemask_lt()); }
  __device__ void sync() const { __syncwarp(lanes_); }

  /// Calls `function` in the first lane, and gives every lane its result.
  template <class Function>
  __device__ auto from_leader(const Function& function) const {
    return shuffle(lanes_, rank() == 0 ? function() : 0, countr_zero(lanes_));
  }

 private:
  unsigned lanes_;
#else
  CUBBY_HD explicit peer_group(const void*) {}

  [[nodiscard]] static CUBBY_HD u32 size() { return 1; }
  [[nodiscard]] static CUBBY_HD u32 rank() { return 0; }
  static CUBBY_HD void sync() {}

  template <class Function>
  static CUBBY_HD auto from_leader(const Function& function) {
    return function();
  }
#endif
};

/// Adds one to `*counter` for each calling thread, and returns each a different earlier value.
/// A warp makes one atomic for all its threads that share a counter.
CUBBY_HD inline u64 fetch_increment(u64* counter) {
  const peer_group peers(counter);
  return peers.from_leader([&] { return atomic_add(counter, peers.size()); }) + peers.rank();
}

/// Adds one for each calling thread, with one atomic a warp. The mask is taken and used on the
/// spot: holding one across a divergent probing loop, to count later, hangs on sm_90 with
/// nvcc 13.0.
CUBBY_HD inline void increment(u64& counter) {
  const peer_group peers(&counter);
  if (peers.rank() == 0) atomic_add(&counter, peers.size());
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
