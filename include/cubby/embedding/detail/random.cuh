// Counter-based random numbers, with the same bits on the CPU and on the GPU.
//
// The two have different `log` and `sin`, so these use their own series.
#pragma once

#include <cmath>

#include <cubby/core/detail/device/floats.cuh>

namespace cubby::detail::embedding {

/// In (0, 1), from the top 23 bits.
CUBBY_HD inline float uniform_from_bits(u32 bits) {
  return rounded_product(static_cast<float>(bits >> 9) + 0.5F, 0x1p-23F);
}

/// The coefficients go from the highest power down.
template <class... Lower>
CUBBY_HD float polynomial(float x, float highest, Lower... lower) {
  ((highest = rounded_product(highest, x) + lower), ...);
  return highest;
}

/// For x in (0, 1), by the series of artanh.
CUBBY_HD inline float logarithm(float x) {
  // Splits x into a power of two and a factor between the square roots of 1/2 and 2.
  const u32 shifted = copy_bits<u32>(x) + (0x3f800000 - 0x3f3504f3);
  const auto exponent = static_cast<float>(static_cast<int>(shifted >> 23) - 127);
  const auto factor = copy_bits<float>((shifted & 0x7fffff) + 0x3f3504f3);
  const float t = (factor - 1) / (factor + 1);
  return rounded_product(
             t, polynomial(rounded_product(t, t), 2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F, 2.0F)) +
         rounded_product(exponent, 0.69314718F);
}

/// For |x| <= pi / 2.
CUBBY_HD inline float sine(float x) {
  return rounded_product(x, polynomial(rounded_product(x, x), -1 / 39916800.0F, 1 / 362880.0F,
                                       -1 / 5040.0F, 1 / 120.0F, -1 / 6.0F, 1.0F));
}

/// By the Box-Muller transform.
CUBBY_HD inline float normal_from_bits(u64 bits) {
  const float radius =
      sqrtf(rounded_product(-2.0F, logarithm(uniform_from_bits(static_cast<u32>(bits >> 32)))));
  return rounded_product(
      radius, sine(rounded_product(uniform_from_bits(static_cast<u32>(bits)) - 0.5F, 3.14159265F)));
}

}  // namespace cubby::detail::embedding
