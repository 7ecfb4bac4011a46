// The threads that solve one system: one alone, or some lanes of a warp.
//
// Every thread of a team keeps its own copy of each scalar, and they share the arrays. Arrays are
// written only inside `by_first`, and `each`, whose visits must not depend on one another.
#pragma once

#include <cubby/core/detail/device/warp.cuh>

namespace cubby::detail::model {

/// How a thread's loops unroll in a kernel. Unrolling them `wholly` makes its arrays registers, but
/// for lengths that are not constant would take nvcc many minutes, and gain nothing. Unrolling
/// them `by_four` keeps more loads in flight.
enum class unrolled : std::uint8_t { never, by_four, wholly };

template <unrolled Loops>
struct thread_team {
  static constexpr u32 size = 1;
  static constexpr u32 per_warp = warp_size;
#ifdef __CUDA_ARCH__
  static constexpr bool unrolls = Loops == unrolled::wholly;
#else
  static constexpr bool unrolls = false;
#endif

  static CUBBY_HD u32 rank() { return 0; }
  static CUBBY_HD void sync() {}

  /// Runs `work()` in the first thread, and gives every thread the flag that it may return.
  template <class Work>
  static CUBBY_DETAIL_INLINE CUBBY_HD auto by_first(const Work& work) {
    return work();
  }

  /// Every thread visits all of [first, last), in order.
  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void loop(u32 first, u32 last, const Visit& visit) {
    if constexpr (unrolls) {
      // Only a loop from 0 has a constant length before the loop around it has unrolled.
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < last; ++i) {
        if (i >= first) visit(i);
      }
    } else if constexpr (Loops == unrolled::by_four) {
      CUBBY_DETAIL_UNROLL_4
      for (u32 i = first; i < last; ++i) visit(i);
    } else {
      CUBBY_DETAIL_NO_UNROLL
      for (u32 i = first; i < last; ++i) visit(i);
    }
  }

  /// The threads share out [first, last).
  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void each(u32 first, u32 last, const Visit& visit) {
    loop(first, last, visit);
  }

  /// Every thread gets the sum over [0, count).
  template <class T, class Term>
  static CUBBY_DETAIL_INLINE CUBBY_HD T sum(u32 count, const Term& term) {
    T total = 0;
    loop(0, count, [&](u32 i) { total += term(i); });
    return total;
  }
};

template <bool ConstantLengths>
using unrolled_team_if = thread_team<ConstantLengths ? unrolled::wholly : unrolled::never>;

/// The block is one warp, so that a threaded model's barriers hold. The teams' lanes alternate, as
/// their arrays' elements do, so that no two lanes meet in a bank of shared memory.
template <u32 PerWarp>
struct lane_team {
  static constexpr u32 size = warp_size / PerWarp;
  static constexpr u32 per_warp = PerWarp;
  static constexpr bool unrolls = false;

#ifdef __CUDA_ARCH__
  static CUBBY_HD u32 rank() { return threadIdx.x % warp_size / PerWarp; }
  static CUBBY_HD void sync() { __syncwarp(lanes()); }
#else
  static CUBBY_HD u32 rank() { return 0; }
  static CUBBY_HD void sync() {}
#endif

  template <class Work>
  static CUBBY_DETAIL_INLINE CUBBY_HD auto by_first(const Work& work) {
    sync();
    if constexpr (std::is_void_v<decltype(work())>) {
      if (rank() == 0) work();
      sync();
    } else {
      const bool flag = rank() == 0 && work();
      sync();
      return total_of(flag ? 1U : 0U) != 0;
    }
  }

  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void loop(u32 first, u32 last, const Visit& visit) {
    CUBBY_DETAIL_UNROLL_4
    for (u32 i = first; i < last; ++i) visit(i);
  }

  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void each(u32 first, u32 last, const Visit& visit) {
    sync();
    if constexpr (PerWarp == 1) {
      CUBBY_DETAIL_NO_UNROLL
      for (u32 i = first + rank(); i < last; i += size) visit(i);
    } else {
      // With a length that is the same in every lane, the loads of four visits overlap.
      const u32 whole = last - (last - first) % size;
      CUBBY_DETAIL_UNROLL_4
      for (u32 i = first; i < whole; i += size) visit(i + rank());
      if (whole + rank() < last) visit(whole + rank());
    }
    sync();
  }

  template <class T, class Term>
  static CUBBY_DETAIL_INLINE CUBBY_HD T sum(u32 count, const Term& term) {
    T total = 0;
    each(0, count, [&](u32 i) { total += term(i); });
    return total_of(total);
  }

 private:
  template <class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T total_of(T total) {
#ifdef __CUDA_ARCH__
    CUBBY_DETAIL_UNROLL
    for (int distance = warp_size / 2; distance >= int{PerWarp}; distance /= 2)
      total += __shfl_xor_sync(lanes(), total, distance);
#endif
    return total;
  }

#ifdef __CUDA_ARCH__
  static CUBBY_HD u32 lanes() { return full_mask / ((1U << PerWarp) - 1) << threadIdx.x % PerWarp; }
#endif
};

using warp_team = lane_team<1>;

/// The team's number in the grid.
template <class Team>
CUBBY_HD std::size_t team_index() {
#ifdef __CUDA_ARCH__
  return grid_thread_rank() / warp_size * Team::per_warp + threadIdx.x % Team::per_warp;
#else
  return 0;
#endif
}

}  // namespace cubby::detail::model
