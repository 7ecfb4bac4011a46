// Estimates from a sample how often a batch repeats its keys.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/bulk/batches.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

struct batch_sample {
  /// The distinct keys among `sample_size` items. An item that equals the next one is not counted.
  u32 distinct;
  /// Those that were seen more than once.
  u32 repeated;
};

/// A whole block of `sample_threads` calls this, and every thread gets the answer.
template <class Batch>
__device__ batch_sample take_sample(const Batch& batch) {
  constexpr u32 per_thread = sample_size / sample_threads;
  constexpr u32 slots = 12007;         // A prime, so that any step reaches every slot.
  __shared__ u32 fingerprints[slots];  // The low bit is set once a key has repeated.
  __shared__ batch_sample total;
  const std::size_t stride = batch.size() / sample_size;
  if (stride < 2) return {sample_size, 0};

  u64 hashes[per_thread];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < per_thread; ++i) {
    // Jittered, since a fixed stride could alias with a pattern in the keys.
    const u32 sample = i * sample_threads + threadIdx.x;
    const std::size_t index =
        sample * stride + fast_range(mix(sample), static_cast<u32>(stride - 1));
    hashes[i] = 0;
    if (!batch.has(index)) continue;
    const u64 bits = key_bits(batch.key(index));
    const bool in_run = batch.has(index + 1) && key_bits(batch.key(index + 1)) == bits;
    hashes[i] = in_run ? 0 : mix(bits + 1) | 2;
  }
  for (u32 slot = threadIdx.x; slot < slots; slot += sample_threads) fingerprints[slot] = 0;
  if (threadIdx.x == 0) total = {};
  __syncthreads();

  batch_sample own{};
  CUBBY_DETAIL_UNROLL
  for (const u64 hash : hashes) {
    const u32 fingerprint = static_cast<u32>(hash) & ~1U;
    const u32 step = 1 + fast_range(fingerprint, slots - 1);
    for (u32 slot = fast_range(static_cast<u32>(hash >> 32), slots); hash != 0;
         slot += slot + step < slots ? step : step - slots) {
      u32 seen = atomic_load(&fingerprints[slot]);
      if (seen == 0) seen = atomicCAS(&fingerprints[slot], 0, fingerprint);
      if (seen == 0) ++own.distinct;
      if (seen == fingerprint && atomicOr(&fingerprints[slot], 1) == fingerprint) ++own.repeated;
      if (seen == 0 || (seen & ~1U) == fingerprint) break;
    }
  }
  atomicAdd(&total.distinct, own.distinct);
  atomicAdd(&total.repeated, own.repeated);
  __syncthreads();
  return total;
}

}  // namespace cubby::detail::hashing

#endif
