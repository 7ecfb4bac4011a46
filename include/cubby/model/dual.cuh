/// Dual numbers, with which `solve` differentiates a model. NVRTC can compile this header.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>  // Unlike <cmath>, it promises the overloads for float without `std::`.
#endif

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/detail/device/traits.cuh>

namespace cubby {

/// A product of `float`s or `double`s that the compiler does not fuse with a sum. With it, a
/// model's `calc_jump` and `hold_branches` round alike, and so agree on the side of each jump.
template <class T>
CUBBY_HD T unfused_product(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return detail::rounded_product(a, b);
  } else {
    return a * b;
  }
}

/// A value and its derivative in one direction. It has the arithmetic operators, comparisons of
/// values, and the usual functions of `<cmath>`, which must be called without `std::`. A
/// `dual<dual<T>>` gives a second derivative.
template <class T>
struct dual {
  /// A variable's derivative is `tangent`. A constant's is zero even beside an infinity, and where
  /// the compiler can follow `varies`, it costs no arithmetic.
  T value;
  T tangent;
  bool varies;

  dual() = default;

  /// A constant.
  template <class Number, detail::only_if<std::is_arithmetic_v<Number>> = 0>
  CUBBY_HD constexpr dual(Number constant)
      : value(static_cast<T>(constant)), tangent(0), varies(false) {}

  /// A variable with this derivative, or a constant if `varies` is false.
  CUBBY_HD constexpr dual(T value, T tangent, bool varies = true)
      : value(value), tangent(varies ? tangent : T{0}), varies(varies) {}

  /// Arithmetic.
  friend CUBBY_HD dual operator+(dual x) { return x; }
  friend CUBBY_HD dual operator-(dual x) { return x.chain(-x.value, -1); }
  friend CUBBY_HD dual operator+(dual x, dual y) { return chain(x.value + y.value, x, 1, y, 1); }
  friend CUBBY_HD dual operator-(dual x, dual y) { return chain(x.value - y.value, x, 1, y, -1); }
  friend CUBBY_HD dual operator*(dual x, dual y) {
    return chain(x.value * y.value, x, y.value, y, x.value);
  }
  friend CUBBY_HD dual operator/(dual x, dual y) {
    const T quotient = x.value / y.value;
    const T inverse = 1 / y.value;
    const T by_y = -quotient * inverse;
    return chain(quotient, x, inverse, y.unless_flat(by_y), by_y);
  }
  CUBBY_HD dual& operator+=(dual y) { return *this = *this + y; }
  CUBBY_HD dual& operator-=(dual y) { return *this = *this - y; }
  CUBBY_HD dual& operator*=(dual y) { return *this = *this * y; }
  CUBBY_HD dual& operator/=(dual y) { return *this = *this / y; }

  /// Comparisons.
  friend CUBBY_HD bool operator==(dual x, dual y) { return x.value == y.value; }
  friend CUBBY_HD bool operator!=(dual x, dual y) { return x.value != y.value; }
  friend CUBBY_HD bool operator<(dual x, dual y) { return x.value < y.value; }
  friend CUBBY_HD bool operator>(dual x, dual y) { return x.value > y.value; }
  friend CUBBY_HD bool operator<=(dual x, dual y) { return x.value <= y.value; }
  friend CUBBY_HD bool operator>=(dual x, dual y) { return x.value >= y.value; }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUBBY_DETAIL_DIFFERENTIATE(name, slope)       \
  friend CUBBY_HD dual name(dual argument) {          \
    const T x = argument.value;                       \
    const T y = name(x);                              \
    const T by_x = slope;                             \
    return argument.unless_flat(by_x).chain(y, by_x); \
  }
  // NOLINTEND(bugprone-macro-parentheses)

  /// Functions of one argument, y = f(x), with their slopes. That of a root at 0 is taken as 0, so
  /// that a system can start there.
  CUBBY_DETAIL_DIFFERENTIATE(sqrt, y == 0 ? 0 : 1 / (2 * y))
  CUBBY_DETAIL_DIFFERENTIATE(cbrt, y == 0 ? 0 : 1 / (3 * y * y))
  CUBBY_DETAIL_DIFFERENTIATE(exp, y)
  CUBBY_DETAIL_DIFFERENTIATE(expm1, y + 1)
  CUBBY_DETAIL_DIFFERENTIATE(log, 1 / x)
  CUBBY_DETAIL_DIFFERENTIATE(log1p, 1 / (1 + x))
  CUBBY_DETAIL_DIFFERENTIATE(log10, 1 / (x * log(T{10})))
  CUBBY_DETAIL_DIFFERENTIATE(sin, cos(x))
  CUBBY_DETAIL_DIFFERENTIATE(cos, -sin(x))
  CUBBY_DETAIL_DIFFERENTIATE(tan, 1 + y * y)
  CUBBY_DETAIL_DIFFERENTIATE(asin, 1 / sqrt(1 - x * x))
  CUBBY_DETAIL_DIFFERENTIATE(acos, -1 / sqrt(1 - x * x))
  CUBBY_DETAIL_DIFFERENTIATE(atan, 1 / (1 + x * x))
  CUBBY_DETAIL_DIFFERENTIATE(sinh, cosh(x))
  CUBBY_DETAIL_DIFFERENTIATE(cosh, sinh(x))
  CUBBY_DETAIL_DIFFERENTIATE(tanh, 1 - y * y)
  CUBBY_DETAIL_DIFFERENTIATE(asinh, 1 / sqrt(x * x + 1))
  CUBBY_DETAIL_DIFFERENTIATE(acosh, 1 / sqrt(x * x - 1))
  CUBBY_DETAIL_DIFFERENTIATE(atanh, 1 / (1 - x * x))
  CUBBY_DETAIL_DIFFERENTIATE(fabs, x < 0 ? -1 : 1)
  CUBBY_DETAIL_DIFFERENTIATE(floor, 0)
#undef CUBBY_DETAIL_DIFFERENTIATE
  friend CUBBY_HD dual abs(dual x) { return fabs(x); }

  /// Functions of two arguments.
  friend CUBBY_HD dual fmin(dual x, dual y) { return fmin(x.value, y.value) == x.value ? x : y; }
  friend CUBBY_HD dual fmax(dual x, dual y) { return fmax(x.value, y.value) == x.value ? x : y; }
  friend CUBBY_HD dual copysign(dual x, dual y) {
    const T result = copysign(x.value, y.value);
    return x.chain(result, result == x.value ? 1 : -1);
  }
  friend CUBBY_HD dual pow(dual x, dual y) {
    const T power = pow(x.value, y.value);
    if (x.value == 0) return x.chain(power, y.value == 1 ? 1 : 0);
    const T by_x = y.value * power / x.value;
    const T by_y = y.varies && power != 0 ? power * log(x.value) : 0;
    return chain(power, x.unless_flat(by_x), by_x, y.unless_flat(by_y), by_y);
  }

 private:
  /// Where a function is flat, its argument's tangent may have overflowed, as in 1 / (1 + exp(x)).
  [[nodiscard]] CUBBY_HD dual unless_flat(T slope) const {
    bool is_flat = slope == 0;
    if constexpr (!std::is_floating_point_v<T>) is_flat = is_flat && slope.tangent == 0;
    return {value, is_flat ? 0 : tangent, varies};
  }

  [[nodiscard]] CUBBY_HD dual chain(T result, T slope) const {
    return {result, slope * tangent, varies};
  }

  static CUBBY_HD dual chain(T result, dual x, T by_x, dual y, T by_y) {
    if (!y.varies) return x.chain(result, by_x);
    if (!x.varies) return y.chain(result, by_y);
    return {result, by_x * x.tangent + by_y * y.tangent};
  }
};

}  // namespace cubby
