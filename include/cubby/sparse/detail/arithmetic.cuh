// Arithmetic on matrix values. Every product and sum is rounded by itself, never fused, so results
// do not depend on which kernel computed them.
#pragma once

#include <cubby/core/detail/device/floats.cuh>

namespace cubby::detail::sparse {

template <class Real>
struct complex_number {
  Real re;
  Real im;
};

template <class T>
using imaginary_part = decltype(std::declval<const T&>().imag());

/// std::complex, cuda::std::complex, thrust::complex, cuFloatComplex or cuDoubleComplex.
template <class T>
inline constexpr bool is_complex =
    detected<imaginary_part, T> || std::is_same_v<T, float2> || std::is_same_v<T, double2>;

template <class T>
inline constexpr bool is_matrix_value =
    is_half<T> || is_complex<T> || std::is_same_v<T, float> || std::is_same_v<T, double> ||
    (std::is_integral_v<T> && !std::is_same_v<T, bool>);

template <class T>
using real_of =
    std::conditional_t<is_half<T> || sizeof(T) == (is_complex<T> ? 8 : 4), float, double>;

/// The type that arithmetic on `T` is done in. Integers are unsigned, so that overflow wraps.
template <class T>
using number_of =
    std::conditional_t<std::is_integral_v<T>, uint_of<max(sizeof(T), 4)>,
                       std::conditional_t<is_complex<T>, complex_number<real_of<T>>, real_of<T>>>;

template <class T>
CUBBY_HD number_of<T> to_number(const T& value) {
  if constexpr (is_complex<T>) {
    return copy_bits<number_of<T>>(value);
  } else {
    return static_cast<number_of<T>>(value);
  }
}

template <class T>
CUBBY_HD T from_number(const number_of<T>& number) {
  if constexpr (is_complex<T>) {
    return copy_bits<T>(number);
  } else {
    return static_cast<T>(number);
  }
}

template <class N>
CUBBY_HD N times(N a, N b) {
  if constexpr (std::is_floating_point_v<N>) {
    return rounded_product(a, b);
  } else {
    return a * b;
  }
}

template <class N>
CUBBY_HD N plus(N a, N b) {
  return a + b;
}

template <class R>
CUBBY_HD complex_number<R> times(complex_number<R> a, complex_number<R> b) {
  return {times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re)};
}

template <class R>
CUBBY_HD complex_number<R> plus(complex_number<R> a, complex_number<R> b) {
  return {a.re + b.re, a.im + b.im};
}

/// Adding this changes no number, whereas a plain zero would change -0.
template <class N>
CUBBY_HD N empty_sum() {
  if constexpr (std::is_arithmetic_v<N>) {
    return -N{};
  } else {
    return {-0.0F, -0.0F};
  }
}

template <class N>
CUBBY_HD N scaled(N factor, N value) {
  return times(factor, value);
}

/// A real factor scales each part alone. Its zero times an infinite part would spoil the other.
template <class R>
CUBBY_HD complex_number<R> scaled(complex_number<R> factor, complex_number<R> value) {
  if (factor.im != 0) return times(factor, value);
  return {times(factor.re, value.re), times(factor.re, value.im)};
}

template <class N>
CUBBY_HD bool is_zero(N a) {
  return a == 0;
}

template <class R>
CUBBY_HD bool is_zero(complex_number<R> a) {
  return a.re == 0 && a.im == 0;
}

template <class T>
CUBBY_HD T conjugate(const T& value) {
  if constexpr (is_complex<T>) {
    return from_number<T>({to_number(value).re, -to_number(value).im});
  } else {
    return value;
  }
}

template <class T>
CUBBY_HD T negated(const T& value) {
  if constexpr (is_complex<T>) {
    return from_number<T>({-to_number(value).re, -to_number(value).im});
  } else if constexpr (std::is_integral_v<T>) {
    return from_number<T>(0 - to_number(value));
  } else {
    return from_number<T>(-to_number(value));
  }
}

template <class T>
CUBBY_HD T one() {
  if constexpr (is_complex<T>) {
    return from_number<T>({1, 0});
  } else {
    return from_number<T>(1);
  }
}

/// Adds term number `term` to one entry of a sum, as a chain of `geam` calls would: the second and
/// each later call starts from a stored `T`.
template <class T>
CUBBY_HD number_of<T> add_term(number_of<T> sum, u32 term, number_of<T> factor, const T& value) {
  return plus(is_half<T> && term > 1 ? to_number(from_number<T>(sum)) : sum,
              scaled(factor, to_number(value)));
}

/// One entry of alpha A + beta B. An absent side adds nothing, not even a zero, so an infinite
/// scalar touches only its own operand's entries.
template <class N>
CUBBY_HD N scaled_sum(N alpha, bool has_a, N a, N beta, bool has_b, N b) {
  const N left = scaled(alpha, a);
  const N right = scaled(beta, b);
  return has_a && has_b ? plus(left, right) : has_a ? left : right;
}

}  // namespace cubby::detail::sparse
