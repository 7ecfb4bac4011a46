// Chooses the length of the next step, from the errors of the last two.
#pragma once

#include <cubby/model/detail/solve/dense_lu.cuh>

namespace cubby::detail {

/// Gustafsson's predictive controller for an error of order 5. It works in `float` and on
/// logarithms, since a step needs few digits and a power of a `double` is slow.
class step_control {
 public:
  /// The factor for a step of `length`, whose error over its tolerance has this mean square.
  CUBBY_HD float factor(float mean_square, double length) {
    if (!(mean_square <= 1e30F)) return rejected(least_factor);
    const float error = log2f(max(mean_square, 1e-30F)) / 10;
    float factor = safety * exp2f(-error);
    if (mean_square > 1) return rejected(max(factor, least_factor));
    if (last_length_ != 0) {
      // An error that is rising will go on rising.
      factor *= min(static_cast<float>(length) / last_length_ * exp2f(last_error_ - error), 1);
    }
    last_length_ = static_cast<float>(length);
    last_error_ = max(error, least_trusted_error);
    factor = clamp(factor, least_factor, most_factor_);
    most_factor_ = growth;
    return factor;
  }

 private:
  static constexpr float safety = 0.9F;
  static constexpr float least_factor = 0.2F;
  static constexpr float growth = 6;
  /// That of a hundredth of the tolerance.
  static constexpr float least_trusted_error = -1.33F;

  CUBBY_HD float rejected(float factor) {
    most_factor_ = 1;
    return factor;
  }

  float last_length_ = 0;
  float last_error_ = 0;
  float most_factor_ = growth;
};

}  // namespace cubby::detail
