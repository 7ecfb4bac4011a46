// Tells from a sample whether a batch repeats its keys so much that the caches will serve it, in
// which case partitioning it would only cost time.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/bulk/batches.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail {

/// A whole block of `sample_threads` calls it, and every thread gets the answer.
template <class Batch>
__device__ bool looks_skewed(const Batch& batch) {
  constexpr u32 per_thread = 8;
  constexpr u32 samples = per_thread * sample_threads;
  __shared__ u32 fingerprints[samples];  // The low bit is set once a key has repeated.
  __shared__ u32 repeats;
  __shared__ u32 repeated_keys;

  u64 hashes[per_thread];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < per_thread; ++i) {
    const u32 sample = i * sample_threads + threadIdx.x;
    const std::size_t index =
        batch.size() / (samples / 4) * (sample / 4) + sample % 4;  // Sees runs too.
    const bool present = batch.size() >= samples && batch.has(index);
    hashes[i] = present ? mix(u64{key_bits(batch.key(index))} + 1) | 2 : 0;
    fingerprints[sample] = 0;
  }
  if (threadIdx.x == 0) repeats = repeated_keys = 0;
  __syncthreads();

  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < per_thread; ++i) {
    if (hashes[i] == 0) continue;
    u32* entry = &fingerprints[(hashes[i] >> 32) % samples];
    const u32 mine = static_cast<u32>(hashes[i]) & ~1U;
    if ((atomicCAS(entry, 0, mine) & ~1U) != mine) continue;
    atomicAdd(&repeats, 1);
    if ((atomicOr(entry, 1) & 1) == 0) atomicAdd(&repeated_keys, 1);
  }
  __syncthreads();
  // About 32 keys repeat when a batch has as many distinct keys as L2 has room for.
  return repeated_keys >= 32 || repeats >= samples / 8;
}

}  // namespace cubby::detail

#endif
