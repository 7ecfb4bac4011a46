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

/// The type that arithmetic on `T` is done in: `float` for half types, and unsigned for integers,
/// so that overflow wraps.
template <class T>
using compute_type =
    std::conditional_t<std::is_integral_v<T>, uint_of<max(sizeof(T), 4)>,
                       std::conditional_t<is_complex<T>, complex_number<real_of<T>>, real_of<T>>>;

template <class T>
CUBBY_HD compute_type<T> to_compute(const T& value) {
  if constexpr (is_complex<T>) {
    return copy_bits<compute_type<T>>(value);
  } else {
    return static_cast<compute_type<T>>(value);
  }
}

template <class T>
CUBBY_HD T from_compute(const compute_type<T>& number) {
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

/// Negative zero. Adding it changes no number, whereas adding +0 would turn -0 into +0.
template <class N>
CUBBY_HD N additive_identity() {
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

/// A real factor scales each part separately: in a full product, its zero imaginary part times an
/// infinity would give NaN.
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
    return from_compute<T>({to_compute(value).re, -to_compute(value).im});
  } else {
    return value;
  }
}

template <class T>
CUBBY_HD T negated(const T& value) {
  if constexpr (is_complex<T>) {
    return from_compute<T>({-to_compute(value).re, -to_compute(value).im});
  } else if constexpr (std::is_integral_v<T>) {
    return from_compute<T>(0 - to_compute(value));
  } else {
    return from_compute<T>(-to_compute(value));
  }
}

template <class T>
CUBBY_HD T one() {
  if constexpr (is_complex<T>) {
    return from_compute<T>({1, 0});
  } else {
    return from_compute<T>(1);
  }
}

/// Adds term number `term` to one entry of a sum. Half types are rounded between terms, as they
/// would be in a chain of `geam` calls.
template <class T>
CUBBY_HD compute_type<T> add_term(compute_type<T> sum, u32 term, compute_type<T> factor,
                                  const T& value) {
  return plus(is_half<T> && term > 1 ? to_compute(from_compute<T>(sum)) : sum,
              scaled(factor, to_compute(value)));
}

/// y = alpha sum + beta y. With a zero beta, `y` is not read.
template <class T>
CUBBY_HD void update(T& y, compute_type<T> alpha, compute_type<T> sum, compute_type<T> beta) {
  const compute_type<T> left = scaled(alpha, sum);
  y = from_compute<T>(is_zero(beta) ? left : plus(left, scaled(beta, to_compute(y))));
}

/// One entry of alpha A + beta B. An absent side is skipped, not treated as zero, so an infinite
/// scalar affects only its own operand's entries.
template <class N>
CUBBY_HD N scaled_sum(N alpha, bool has_a, N a, N beta, bool has_b, N b) {
  const N left = scaled(alpha, a);
  const N right = scaled(beta, b);
  return has_a && has_b ? plus(left, right) : has_a ? left : right;
}

}  // namespace cubby::detail::sparse
