// The threads that solve one system: one alone, or a warp.
//
// Every thread of a team keeps its own copy of each scalar, and they share the arrays. Arrays are
// written only inside `each`, whose visits must not depend on one another.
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
#ifdef __CUDA_ARCH__
  static constexpr bool unrolls = Loops == unrolled::wholly;
#else
  static constexpr bool unrolls = false;
#endif

  static CUBBY_HD u32 rank() { return 0; }
  static CUBBY_HD void sync() {}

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

/// A block of one warp, so that a threaded model's barriers hold.
struct warp_team {
  static constexpr u32 size = warp_size;
  static constexpr bool unrolls = false;

#ifdef __CUDA_ARCH__
  static CUBBY_HD u32 rank() { return threadIdx.x; }
  static CUBBY_HD void sync() { __syncwarp(); }
#else
  static CUBBY_HD u32 rank() { return 0; }
  static CUBBY_HD void sync() {}
#endif

  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void loop(u32 first, u32 last, const Visit& visit) {
    CUBBY_DETAIL_UNROLL_4
    for (u32 i = first; i < last; ++i) visit(i);
  }

  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void each(u32 first, u32 last, const Visit& visit) {
    sync();
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = first + rank(); i < last; i += size) visit(i);
    sync();
  }

  template <class T, class Term>
  static CUBBY_DETAIL_INLINE CUBBY_HD T sum(u32 count, const Term& term) {
    T total = 0;
    each(0, count, [&](u32 i) { total += term(i); });
#ifdef __CUDA_ARCH__
    total = warp_reduce(total, [](T a, T b) { return a + b; });
#endif
    return total;
  }
};

}  // namespace cubby::detail::model
