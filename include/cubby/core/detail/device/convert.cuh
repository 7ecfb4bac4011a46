// Conversions between numbers that never change a value unnoticed.
#pragma once

#include <cubby/core/detail/device/bits.cuh>

namespace cubby::detail {

template <class T>
inline constexpr int digits_of = std::numeric_limits<T>::digits;

/// Whether `To` holds every value of `From` exactly.
template <class To, class From>
CUBBY_HD constexpr bool find_always_fits() {
  if constexpr (std::is_arithmetic_v<To> && std::is_arithmetic_v<From>) {
    return digits_of<To> >= digits_of<From> && (std::is_signed_v<To> || !std::is_signed_v<From>) &&
           (std::is_floating_point_v<To> || std::is_integral_v<From>);
  } else {
    return std::is_same_v<To, From>;
  }
}

template <class To, class From>
inline constexpr bool always_fits = find_always_fits<To, From>();

/// Whether a range of `A` can serve as one of `B`, as `unsigned long long` can for `std::uint64_t`.
template <class A, class B>
inline constexpr bool is_interchangeable =
    std::is_same_v<A, B> ||
    (std::is_integral_v<A> && std::is_integral_v<B> && always_fits<A, B> && always_fits<B, A>);

template <class T>
CUBBY_HD constexpr bool is_negative([[maybe_unused]] T value) {
  if constexpr (std::is_signed_v<T>) {
    return value < 0;
  } else {
    return false;
  }
}

/// Whether `To` holds this value exactly.
template <class To, class From>
CUBBY_HD constexpr bool fits([[maybe_unused]] const From& value) {
  if constexpr (always_fits<To, From>) {
    return true;
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    const auto converted = static_cast<To>(value);
    return static_cast<From>(converted) == value && is_negative(converted) == is_negative(value);
  } else if constexpr (std::is_integral_v<From>) {
    // Rounding may reach the power of two just past From's range, which cannot be converted back.
    const auto converted = static_cast<To>(value);
    return converted < static_cast<To>(max_value<From>) && static_cast<From>(converted) == value;
  } else if constexpr (std::is_integral_v<To>) {
    constexpr From past = 2 * static_cast<From>((max_value<To> >> 1) + 1);
    return value < past && value >= (std::is_signed_v<To> ? -past : 0) &&
           static_cast<From>(static_cast<To>(value)) == value;
  } else {
    return static_cast<From>(static_cast<To>(value)) == value || value != value;
  }
}

/// Whether a sum of integers has wrapped, given the same sum in `double`. If so, the two differ by
/// a multiple of the type's range.
template <class T>
CUBBY_HD bool has_wrapped(T sum, double approximate) {
  constexpr auto half_range = static_cast<double>(u64{1} << (8 * sizeof(T) - 1));
  const double error = approximate - static_cast<double>(sum);
  return error > half_range || error < -half_range;
}

}  // namespace cubby::detail
