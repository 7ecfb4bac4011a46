// Integer arithmetic, bit mixing and binary search.
#pragma once

#include <cubby/core/detail/device/traits.cuh>

namespace cubby::detail {

template <class T>
inline constexpr T max_value =
    static_cast<T>(std::is_signed_v<T> ? ~u64{0} >> (65 - 8 * sizeof(T)) : ~u64{0});

// std::min and std::max need a compiler flag in device code, and CCCL has no public header for them
// before 3.1. Its headers for the rest would add over half to the time of including core.cuh.
template <class T>
CUBBY_HD constexpr T min(T a, non_deduced<T> b) {
  return b < a ? b : a;
}

template <class T>
CUBBY_HD constexpr T max(T a, non_deduced<T> b) {
  return a < b ? b : a;
}

template <class T>
CUBBY_HD constexpr T clamp(T value, non_deduced<T> least, non_deduced<T> most) {
  return max(min(value, most), least);
}

template <class T>
CUBBY_HD constexpr T ceil_div(T a, non_deduced<T> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <class T>
CUBBY_HD constexpr T round_up(T a, non_deduced<T> multiple) {
  return ceil_div(a, multiple) * multiple;
}

CUBBY_HD constexpr int bit_width(u64 x) {
  int width = 0;
  for (int step = 32; step != 0; step /= 2) width += x >> width >> step != 0 ? step : 0;
  return x == 0 ? 0 : width + 1;
}

CUBBY_HD inline int popcount(u32 x) {
#ifdef __CUDA_ARCH__
  return __popc(x);
#else
  return __builtin_popcount(x);
#endif
}

/// The position of the lowest set bit, of which there must be one.
CUBBY_HD inline u32 countr_zero(u32 x) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(x)) - 1;
#else
  return __builtin_ctz(x);
#endif
}

/// Maps a uniform 32-bit `x` onto [0, n).
CUBBY_HD constexpr u32 fast_range(u32 x, u32 n) { return static_cast<u32>((u64{x} * n) >> 32); }

// MurmurHash3's finalisers: bijections in which every input bit reaches every output bit.
CUBBY_HD constexpr u32 mix(u32 x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

CUBBY_HD constexpr u64 mix(u64 x) {
  x = (x ^ (x >> 33)) * 0xff51afd7ed558ccdULL;
  x = (x ^ (x >> 33)) * 0xc4ceb9fe1a85ec53ULL;
  return x ^ (x >> 33);
}

/// The first index in [first, last) at which `holds` is false, given that it is true before that.
/// More `Ways` trade loads for fewer round trips to memory.
template <int Ways = 2, class I, class Predicate>
CUBBY_HD I partition_point(I first, non_deduced<I> last, Predicate holds) {
  if constexpr (Ways > 2) {
    for (I step = (last - first) / Ways; step > 0; step = (last - first) / Ways) {
      I passed = 0;
      CUBBY_DETAIL_UNROLL
      for (int i = 1; i < Ways; ++i) passed += holds(first + i * step - 1) ? 1 : 0;
      first += passed * step;
      if (passed != Ways - 1) last = first + step - 1;
    }
  }
  while (first < last) {
    const I middle = first + ((last - first) >> 1);
    if (holds(middle)) {
      first = middle + 1;
    } else {
      last = middle;
    }
  }
  return first;
}

}  // namespace cubby::detail
