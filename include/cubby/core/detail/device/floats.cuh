// The floating-point types by their bits, which no compiler flag can reinterpret.
#pragma once

#include <cubby/core/detail/device/bits.cuh>

// Declared only, so that users who do not need these types do not pay for their headers.
// NOLINTBEGIN(*-identifier*)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(*-identifier*)

namespace cubby::detail {

/// `largest` is the greatest magnitude that is not a NaN. It is zero for types that are not floats.
template <u64 Largest, u64 QuietNan>
struct float_limits {
  static constexpr u64 largest = Largest;
  static constexpr u64 quiet_nan = QuietNan;
};

template <class T>
struct float_format : float_limits<0, 0> {};
template <>
struct float_format<double> : float_limits<0x7ffULL << 52, 0x7ff8ULL << 48> {};
template <>
struct float_format<float> : float_limits<0x7f800000, 0x7fc00000> {};
template <>
struct float_format<__nv_bfloat16> : float_limits<0x7f80, 0x7fc0> {};
template <>
struct float_format<__half> : float_limits<0x7c00, 0x7e00> {};
template <>
struct float_format<__nv_fp8_e5m2> : float_limits<0x7c, 0x7e> {};
template <>
struct float_format<__nv_fp8_e4m3> : float_limits<0x7e, 0x7f> {};

template <class T>
inline constexpr bool is_float = float_format<T>::largest != 0;

template <class T>
inline constexpr bool is_half = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <class T>
using float_word = uint_of<sizeof(T)>;

template <class T>
inline constexpr auto sign_bit = static_cast<float_word<T>>(u64{1} << (8 * sizeof(T) - 1));

template <class T>
CUBBY_HD float_word<T> magnitude_bits(T value) {
  return static_cast<float_word<T>>(copy_bits<float_word<T>>(value) & (sign_bit<T> - 1));
}

template <class T>
CUBBY_HD bool is_nan(T value) {
  return magnitude_bits(value) > float_format<T>::largest;
}

template <class T>
CUBBY_HD T quiet_nan() {
  return copy_bits<T>(static_cast<float_word<T>>(float_format<T>::quiet_nan));
}

/// Both zeros give +0, and every NaN gives the same NaN.
template <class T>
CUBBY_HD float_word<T> canonical_bits(T value) {
  if (is_nan(value)) return static_cast<float_word<T>>(float_format<T>::quiet_nan);
  return magnitude_bits(value) == 0 ? float_word<T>{0} : copy_bits<float_word<T>>(value);
}

/// Turns a float's bits into an unsigned number of the same order, in which -0 is below +0.
template <class T>
CUBBY_HD float_word<T> ordered_bits(float_word<T> bits) {
  return static_cast<float_word<T>>((bits & sign_bit<T>) != 0 ? ~bits : bits | sign_bit<T>);
}

/// IEEE 754's minimum and maximum, which do not depend on the order of the arguments.
template <bool Maximum, class T>
CUBBY_HD T float_extreme(T a, T b) {
  if constexpr (is_float<T>) {
    if (is_nan(a) || is_nan(b)) return quiet_nan<T>();
    const bool ascending =
        ordered_bits<T>(copy_bits<float_word<T>>(a)) < ordered_bits<T>(copy_bits<float_word<T>>(b));
    return ascending == Maximum ? b : a;
  } else {  // The bits of a long double differ between platforms.
    if (a != a || b != b) return quiet_nan<double>();
    return (a == b ? 1 / a < 1 / b : a < b) == Maximum ? b : a;
  }
}

/// A product that is rounded by itself, and never fused with the sum that it goes into.
template <class Real>
CUBBY_HD Real rounded_product(Real a, Real b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Real, float>) {
    return __fmul_rn(a, b);
  } else {
    return __dmul_rn(a, b);
  }
#else
  Real product = a * b;
#if defined(__x86_64__)
  asm("" : "+x"(product));
#elif defined(__aarch64__)
  asm("" : "+w"(product));
#else
  asm("" : "+m"(product));
#endif
  return product;
#endif
}

}  // namespace cubby::detail
