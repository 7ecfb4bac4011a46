// Relaxed atomics on 4- and 8-byte words, for code that runs in both spaces.
//
// cuda::atomic_ref is not used because it always addresses memory generically: the hash table's
// probing also runs on shared memory, where only the intrinsics become shared-memory atomics.
#pragma once

#ifndef __CUDACC_RTC__
#include <sched.h>
#endif

#include <cubby/core/detail/device/bits.cuh>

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
  if constexpr (std::is_same_v<Word, u32> || std::is_same_v<Word, u64>) {
    // In shared memory, racecheck cannot tell a volatile store from a plain one.
    if (__isShared(word)) return static_cast<void>(atomicExch(word, value));
  }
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

/// Returns a count and zeroes it. Writes only if there is something to take.
CUBBY_HD inline u64 atomic_take(u64* count) {
  if (atomic_load(count) == 0) return 0;
#ifdef __CUDA_ARCH__
  return atomicExch(count, 0);
#else
  return __atomic_exchange_n(count, 0, __ATOMIC_ACQ_REL);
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
CUBBY_HD Word atomic_or(Word* word, non_deduced<Word> bits) {
#ifdef __CUDA_ARCH__
  return atomicOr(word, bits);
#else
  return __atomic_fetch_or(word, bits, __ATOMIC_ACQ_REL);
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

/// The least number that any thread has given it. Zero bytes mean that none has.
struct atomic_minimum {
  u64 complement;

  CUBBY_HD void update(u64 number) { atomic_max(&complement, ~number); }
  [[nodiscard]] CUBBY_HD bool has_value() const { return complement != 0; }
  [[nodiscard]] CUBBY_HD u64 value() const { return ~complement; }
};

/// Orders this thread's accesses on the device. The host's loads and stores above already do.
CUBBY_HD inline void device_fence() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.gpu;" : : : "memory");  // Cheaper than __threadfence.
#endif
}

/// Orders only this thread's earlier loads. From sm_90 and CUDA 12.8 on it does not wait for
/// stores, which makes it far cheaper.
CUBBY_HD inline void acquire_fence([[maybe_unused]] bool of_cpu_writes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && !defined(CUBBY_DETAIL_BEFORE_PTX_8_6)
  asm volatile("fence.acquire.sys;" : : : "memory");
#elif defined(__CUDA_ARCH__)
  of_cpu_writes ? __threadfence_system() : device_fence();
#endif
}

/// An addition that no access of this thread moves across, for counts of readers.
CUBBY_HD inline u32 atomic_add_ordered(u32* word, u32 value) {
#ifdef __CUDA_ARCH__
  device_fence();
  const u32 before = atomicAdd(word, value);
  device_fence();
  return before;
#else
  return __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL);
#endif
}

/// Atomics on one cache line queue up, so blocks and CPU threads each count on one of several.
CUBBY_HD inline u32 stripe_index(u32 stripes) {
#ifdef __CUDA_ARCH__
  return blockIdx.x % stripes;
#else
  static u32 threads = 0;
  thread_local const u32 index = atomic_add(&threads, 1);
  return index % stripes;
#endif
}

/// `device_fence` within a block.
CUBBY_HD inline void block_fence() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.cta;" : : : "memory");
#endif
}

/// Waits longer after each failed try, so that a contended word's holder can get through.
class backoff {
 public:
  backoff() = default;
  CUBBY_HD backoff(u32 first_ns, u32 longest_ns) : nanoseconds_(first_ns), longest_(longest_ns) {}

  CUBBY_HD void pause() {
#ifdef __CUDA_ARCH__
    __nanosleep(nanoseconds_);
#else
    if (nanoseconds_ > 256) sched_yield();
#endif
    nanoseconds_ = min(2 * nanoseconds_, longest_);
  }

 private:
  u32 nanoseconds_ = 16;
  u32 longest_ = 1U << 18;
};

/// The same for threads that race for one compare-and-swap. The GPU wakes sleepers together, on
/// multiples of their time, and then only one of them would win. So this waits a random time, by
/// the clock.
class random_backoff {
 public:
  CUBBY_HD random_backoff(u32 first_cycles, u32 most_cycles)
      : window_(first_cycles), widest_(most_cycles) {}

  CUBBY_HD void pause() {
#ifdef __CUDA_ARCH__
    const auto start = static_cast<u32>(clock());
    const u32 delay = __umulhi((start + blockIdx.x) * 0x9e3779b1U, window_);
    for (u32 waited = 0; waited < delay; waited = static_cast<u32>(clock()) - start) {
      if (delay - waited > 4096) __nanosleep(1000);
    }
#else
    if (window_ > 1024) sched_yield();
#endif
    window_ = min(2 * window_, widest_);
  }

 private:
  u32 window_;
  u32 widest_;
};

}  // namespace cubby::detail
