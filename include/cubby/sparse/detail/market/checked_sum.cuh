// Sums the entries that a file lists for one position, and notices if their type overflows.
#pragma once

#include <cmath>
#include <optional>
#include <utility>

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/sparse/detail/arithmetic.cuh>

namespace cubby::detail::sparse::market {

template <class T>
class checked_sum {
 public:
  explicit checked_sum(const T& first) : total_(to_number(first)) {}

  void add(const T& value) {
    const number_of<T> before = std::exchange(total_, plus(total_, to_number(value)));
    if constexpr (std::is_integral_v<T>) {
      // A total that wraps and then wraps back is exact.
      T unused{};
      if (__builtin_add_overflow(from_number<T>(before), value, &unused))
        overflows_ += is_negative(value) ? -1 : 1;
    } else if constexpr (is_complex<T>) {
      check(before.re, to_number(value).re, total_.re);
      check(before.im, to_number(value).im, total_.im);
    } else {
      check(before, to_number(value), total_);
    }
  }

  /// Nothing if `T` cannot hold the sum.
  [[nodiscard]] std::optional<T> value() const {
    if (overflows_ != 0) return {};
    const T stored = from_number<T>(total_);
    if constexpr (is_half<T>) {
      if (std::isinf(to_number(stored)) && !std::isinf(total_)) return {};
    }
    return stored;
  }

 private:
  void check(real_of<T> a, real_of<T> b, real_of<T> sum) {
    if (std::isinf(sum) && !std::isinf(a) && !std::isinf(b)) ++overflows_;
  }

  number_of<T> total_;
  i64 overflows_ = 0;
};

}  // namespace cubby::detail::sparse::market
