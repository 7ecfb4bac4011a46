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
  explicit checked_sum(const T& first) : total_(to_compute(first)) {}

  void add(const T& value) {
    const compute_type<T> before = std::exchange(total_, plus(total_, to_compute(value)));
    if constexpr (std::is_integral_v<T>) {
      // A total that wraps and then wraps back is exact.
      T unused{};
      if (__builtin_add_overflow(from_compute<T>(before), value, &unused))
        overflows_ += is_negative(value) ? -1 : 1;
    } else if constexpr (is_complex<T>) {
      check(before.re, to_compute(value).re, total_.re);
      check(before.im, to_compute(value).im, total_.im);
    } else {
      check(before, to_compute(value), total_);
    }
  }

  /// Nothing if `T` cannot hold the sum.
  [[nodiscard]] std::optional<T> value() const {
    if (overflows_ != 0) return {};
    const T stored = from_compute<T>(total_);
    if constexpr (is_half<T>) {
      if (std::isinf(to_compute(stored)) && !std::isinf(total_)) return {};
    }
    return stored;
  }

 private:
  void check(real_of<T> a, real_of<T> b, real_of<T> sum) {
    if (std::isinf(sum) && !std::isinf(a) && !std::isinf(b)) ++overflows_;
  }

  compute_type<T> total_;
  i64 overflows_ = 0;
};

}  // namespace cubby::detail::sparse::market
