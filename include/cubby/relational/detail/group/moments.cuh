// The state of a variance: sums of the deviations from an origin, and of their squares.
//
// The origin is one of the group's values, or near their mean, so the sums suffer little
// cancellation. Unlike Welford's state, they can be added to by plain atomics.
#pragma once

#include <cubby/core/detail/device/floats.cuh>

namespace cubby::detail::relational {

struct moments {
  /// A `double`, or an integer as `number_format::ordered` gives it, which a `double` might round.
  u64 origin;
  u64 count;
  double sum;
  double squares;
};

CUBBY_HD inline bool is_finite(double number) {
  return magnitude_bits(number) < float_format<double>::largest;
}

/// No product is fused, so that both spaces round alike.
struct moments_arithmetic {
  bool of_integers;

  [[nodiscard]] CUBBY_HD moments about(u64 origin, const moments& given) const {
    const double step = distance(origin, given.origin);
    const double sum = given.sum + rounded_product(static_cast<double>(given.count), step);
    return {origin, given.count, sum, given.squares + rounded_product(step, given.sum + sum)};
  }

  /// Moves the origin to the mean, in case it was an outlier.
  [[nodiscard]] CUBBY_HD moments centred(const moments& given) const {
    if (given.count < 2 || !is_finite(given.squares)) return given;
    const double step = given.sum / static_cast<double>(given.count);
    if (!of_integers) return about(copy_bits<u64>(copy_bits<double>(given.origin) + step), given);
    const u64 origin = given.origin + static_cast<i64>(clamp(step, -0x1p62, 0x1p62));
    return (origin < given.origin) == (step < 0) ? about(origin, given) : given;
  }

  /// Centres the result each time that its count passes a power of two.
  [[nodiscard]] CUBBY_HD moments operator()(const moments& a, const moments& b) const {
    if (b.count == 0) return a;
    const moments added = about(a.count == 0 ? b.origin : a.origin, b);
    const moments both{added.origin, a.count + b.count, a.sum + added.sum,
                       a.squares + added.squares};
    return (both.count ^ a.count) > a.count ? centred(both) : both;
  }

  static CUBBY_HD double variance(const moments& all, u32 ddof) {
    if (all.count <= ddof || !is_finite(all.sum)) return quiet_nan<double>();
    if (!is_finite(all.squares)) return copy_bits<double>(float_format<double>::largest);
    const double offset = rounded_product(all.sum, all.sum / static_cast<double>(all.count));
    return max(all.squares - offset, 0) / static_cast<double>(all.count - ddof);
  }

 private:
  [[nodiscard]] CUBBY_HD double distance(u64 from, u64 to) const {
    if (!of_integers) return copy_bits<double>(to) - copy_bits<double>(from);
    const auto magnitude = static_cast<double>(to < from ? from - to : to - from);
    return to < from ? -magnitude : magnitude;
  }
};

}  // namespace cubby::detail::relational
