// A thread's place in its warp and grid, and exchanges within a warp.
#pragma once

#include <cubby/core/detail/device/bits.cuh>

namespace cubby::detail {

inline constexpr unsigned warp_size = 32;
inline constexpr unsigned full_mask = 0xffffffffU;

#ifdef __CUDACC__

/// For launch bounds: the blocks that make up `threads_per_sm`, as far as this architecture has
/// room.
CUBBY_HD constexpr unsigned resident_blocks(unsigned block_threads, unsigned threads_per_sm) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || \
    __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 1030
  constexpr unsigned max_threads = 2048;
#elif (__CUDA_ARCH__ >= 860 && __CUDA_ARCH__ <= 890) || __CUDA_ARCH__ == 1200 || \
    __CUDA_ARCH__ == 1210
  constexpr unsigned max_threads = 1536;
#else
  constexpr unsigned max_threads = 1024;  // Every architecture has this much, unknown ones too.
#endif
  return min(threads_per_sm, max_threads) / block_threads;
}

__device__ inline unsigned lane_id() {
  unsigned lane = 0;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

__device__ inline unsigned lanemask_lt() { return (1U << lane_id()) - 1; }

__device__ inline std::size_t grid_thread_rank() {
  return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ inline std::size_t grid_size() { return std::size_t{gridDim.x} * blockDim.x; }

/// A warp shuffle for any trivially copyable type.
template <class T>
__device__ T shuffle(unsigned lanes, const T& value, unsigned from_lane) {
  struct words {
    u32 word[ceil_div(sizeof(T), 4)];
  };
  auto parts = copy_bits<words>(value);
#pragma unroll 32
  for (u32 i = 0; i < sizeof parts / 4; ++i) {
    parts.word[i] = __shfl_sync(lanes, parts.word[i], static_cast<int>(from_lane));
  }
  return copy_bits<T>(parts);
}

/// Combines the values of a whole warp, and gives every lane the result.
template <class T, class Op>
__device__ T warp_reduce(T value, const Op& op) {
  CUBBY_DETAIL_UNROLL
  for (unsigned distance = warp_size / 2; distance != 0; distance /= 2) {
    value = op(value, shuffle(full_mask, value, lane_id() ^ distance));
  }
  return value;
}

__device__ inline u32 warp_sum(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(full_mask, value);
#else
  return warp_reduce(value, [](u32 a, u32 b) { return a + b; });
#endif
}

/// Combines the values of each set of `peers` among `lanes`, and gives its lowest lane the result.
template <class T, class Op>
__device__ T reduce_peers(unsigned lanes, unsigned peers, const T& value, const Op& op) {
  auto total = copy_bits<uninitialized<T>>(value);
  unsigned rank = __popc(peers & lanemask_lt());
  for (unsigned above = peers & (~lanemask_lt() << 1); __any_sync(lanes, above != 0) != 0;
       rank /= 2) {
    const auto next = shuffle(lanes, total, above != 0 ? countr_zero(above) : lane_id());
    if (rank % 2 != 0) above = 0;  // This lane's total has been taken.
    if (above != 0) total = copy_bits<uninitialized<T>>(op(total.get(), next.get()));
    above &= __ballot_sync(lanes, rank % 2 == 0);
  }
  return total.get();
}

/// `partition_point` by a whole warp, which takes a fifth of the round trips.
template <class Predicate>
__device__ i64 warp_partition_point(i64 first, i64 last, const Predicate& holds) {
  while (first < last) {
    const i64 step = (last - first + warp_size - 1) >> 5;
    const i64 probe = first + (lane_id() + 1) * step - 1;
    first += __popc(__ballot_sync(full_mask, probe < last && holds(probe))) * step;
    last = min(last, first + step - 1);
  }
  return first;
}

#if defined(__clang__) && !defined(__NVCC__)

/// clang has no intrinsics for these.
template <class T>
__device__ T load_streaming(const T* address) {
  return *address;
}

template <class T>
__device__ T load_read_only(const T* address) {
  return *address;
}

#else

template <bool Streaming, class T>
__device__ T load_in_words(const T* address) {
  using word = uint_of<min(alignof(T), 8)>;
  struct {
    word words[sizeof(T) / sizeof(word)];
  } parts;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < sizeof(T) / sizeof(word); ++i) {
    const word* from = reinterpret_cast<const word*>(address) + i;
    parts.words[i] = Streaming ? __ldcs(from) : __ldg(from);
  }
  return copy_bits<T>(parts);
}

/// A load with the hint that it will not be read again soon, which leaves the caches to what will.
template <class T>
__device__ T load_streaming(const T* address) {
  return load_in_words<true>(address);
}

/// A load of what this kernel does not write, which need not wait for the stores before it.
template <class T>
__device__ T load_read_only(const T* address) {
  return load_in_words<false>(address);
}

#endif

/// A store with the hint that it will not be read again soon. clang has no intrinsic for that.
template <class Word>
__device__ void store_streaming(Word* address, Word value) {
#if defined(__clang__) && !defined(__NVCC__)
  *address = value;
#else
  __stcs(address, value);
#endif
}

__device__ inline void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

/// Asks L2 for `bytes` from `first` on, with the threads of a block.
template <unsigned Threads>
__device__ void prefetch_block(const void* first, u32 bytes) {
  CUBBY_DETAIL_NO_UNROLL
  for (u32 i = threadIdx.x * 64; i < bytes; i += Threads * 64) {
    prefetch_to_l2(static_cast<const char*>(first) + i);
  }
}

#endif

}  // namespace cubby::detail
