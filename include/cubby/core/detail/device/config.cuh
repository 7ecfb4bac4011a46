// Compiler differences, and the small utilities that every part uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include <cuda/std/bit>
#include <cuda/std/type_traits>
#include <cuda_runtime_api.h>

#if __has_include(<cuda/stream>)
#include <cuda/stream>
#else
#include <cuda/stream_ref>
#endif

/// `__host__ __device__`, or nothing for a plain C++ compiler.
#ifdef __CUDACC__
#define CUBBY_HD __host__ __device__
#else
#define CUBBY_HD
#endif

#ifdef __NVCC__
#define CUBBY_DETAIL_ALLOW_HOST_CALLEE _Pragma("nv_exec_check_disable")
#else
#define CUBBY_DETAIL_ALLOW_HOST_CALLEE
#endif

#ifdef __CUDA_ARCH__
#define CUBBY_DETAIL_UNROLL _Pragma("unroll")
#else
#define CUBBY_DETAIL_UNROLL
#endif

namespace cubby::detail {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = unsigned long long;  // The type that CUDA's atomics take.
using i64 = long long;

template <class...>
inline constexpr bool always_false = false;

using cuda::std::popcount;
using cuda::std::remove_cvref_t;

/// Keeps a parameter out of template argument deduction.
template <class T>
using non_deduced = cuda::std::type_identity_t<T>;

/// The smallest unsigned integer of at least `Bytes` bytes, up to 8.
template <std::size_t Bytes>
using uint_of = std::conditional_t<
    Bytes <= 1, u8, std::conditional_t<Bytes <= 2, u16, std::conditional_t<Bytes <= 4, u32, u64>>>;

template <class T>
inline constexpr T largest =
    static_cast<T>(std::is_signed_v<T> ? ~u64{0} >> (65 - 8 * sizeof(T)) : ~u64{0});

// std::min and std::max need a compiler flag in device code, and the headers of CCCL's min, max and
// ceil_div would add a third to the cost of including core.cuh.
template <class T>
CUBBY_HD constexpr T lesser(T a, non_deduced<T> b) {
  return b < a ? b : a;
}

template <class T>
CUBBY_HD constexpr T greater(T a, non_deduced<T> b) {
  return a < b ? b : a;
}

template <class T>
CUBBY_HD constexpr T ceil_div(T a, non_deduced<T> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <class T>
CUBBY_HD constexpr T round_up(T a, non_deduced<T> multiple) {
  return ceil_div(a, multiple) * multiple;
}

/// CCCL 2 returns an unsigned number.
constexpr int bit_width(u64 x) { return static_cast<int>(cuda::std::bit_width(x)); }

/// Maps a uniform 32-bit `x` onto [0, n).
CUBBY_HD constexpr u32 scale_to(u32 x, u32 n) { return static_cast<u32>((u64{x} * n) >> 32); }

/// A pointer to global memory, hidden from the optimiser. nvcc otherwise redoes the 64-bit
/// arithmetic behind it for every access.
template <class T>
CUBBY_HD T* opaque(T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

/// Room for a `T` that need not be default constructible.
template <class T>
struct uninitialized {
  alignas(T) unsigned char bytes[sizeof(T)];

  CUBBY_HD T& get() { return *reinterpret_cast<T*>(bytes); }
  CUBBY_HD const T& get() const { return *reinterpret_cast<const T*>(bytes); }
};

/// The leading bytes of `from` as a `To`, padded with zeros. `from` is taken by value because nvcc
/// turns a memcpy from device memory into byte loads.
template <class To, class From>
CUBBY_HD To copy_bits(From from) {
  uninitialized<To> to{};
  memcpy(to.bytes, &from, lesser(sizeof(To), sizeof(From)));
  return to.get();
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
