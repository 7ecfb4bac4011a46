// Relaxed atomics on 4- and 8-byte words, for code that runs in both spaces.
//
// cuda::atomic_ref is not used because it always addresses memory generically: the hash table's
// probing also runs on shared memory, where only the intrinsics become shared-memory atomics.
#pragma once

#include <thread>

#include <cubby/core/detail/config.cuh>

namespace cubby::detail {

template <class Word>
CUBBY_HD Word atomic_load(const Word* word) {
#ifdef __CUDA_ARCH__
  return *const_cast<const volatile Word*>(word);
#else
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
#endif
}

template <class Word>
CUBBY_HD void atomic_store(Word* word, non_deduced<Word> value) {
#ifdef __CUDA_ARCH__
  *const_cast<volatile Word*>(word) = value;
#else
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
#endif
}

/// Returns the value that was there.
template <class Word>
CUBBY_HD Word atomic_cas(Word* word, non_deduced<Word> expected, non_deduced<Word> desired) {
#ifdef __CUDA_ARCH__
  return atomicCAS(word, expected, desired);
#else
  __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  return expected;
#endif
}

template <class Word>
CUBBY_HD Word atomic_add(Word* word, non_deduced<Word> value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(word, value);
#else
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
#endif
}

template <class Word>
CUBBY_HD void atomic_or(Word* word, non_deduced<Word> bits) {
#ifdef __CUDA_ARCH__
  atomicOr(word, bits);
#else
  __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
#endif
}

/// Reads first, because most calls change nothing and atomics on one word queue up.
template <class Word>
CUBBY_HD void atomic_max(Word* word, non_deduced<Word> value) {
  for (Word seen = atomic_load(word); seen < value;) {
#ifdef __CUDA_ARCH__
    atomicMax(word, value);
    return;
#else
    seen = atomic_cas(word, seen, value);
#endif
  }
}

/// Orders this thread's accesses on the device. The host's loads and stores above already do.
CUBBY_HD inline void device_fence() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.gpu;" : : : "memory");  // Cheaper than __threadfence.
#endif
}

/// The same within a block.
CUBBY_HD inline void block_fence() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.cta;" : : : "memory");
#endif
}

/// Waits longer after each failed try, so that a contended word's holder can get through.
class backoff {
 public:
  CUBBY_HD void pause() {
#ifdef __CUDA_ARCH__
    __nanosleep(nanoseconds_);
#else
    if (nanoseconds_ > 256) std::this_thread::yield();
#endif
    nanoseconds_ = lesser(2 * nanoseconds_, 1U << 18);
  }

 private:
  u32 nanoseconds_ = 16;
};

}  // namespace cubby::detail
