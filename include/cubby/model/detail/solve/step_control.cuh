// The step-size controller: chooses the next step from the errors of the last two.
#pragma once

#include <cubby/model/detail/solve/system.cuh>

namespace cubby::detail::model {

/// Gustafsson's predictive controller for an error of this order. It works in `float` and on
/// logarithms, since a step needs few digits and a power of a `double` is slow.
template <u32 Order>
class step_controller {
 public:
  /// Returns what to multiply the step size by, after a step of `length` with this squared error
  /// norm.
  CUBBY_HD float factor(float squared_norm, double length) {
    if (!(squared_norm <= 1e30F)) return rejected(min_factor);
    const float error = log2_of(max(squared_norm, 1e-30F)) * (0.5F / Order);
    float factor = safety * exp2f(-error);
    if (squared_norm > 1) return rejected(max(factor, min_factor));
    if (last_length_ != 0) {
      // The predictive term: expect a rising error to go on rising.
      factor *= min(
          static_cast<float>(length) * rough_inverse(last_length_) * exp2f(last_error_ - error), 1);
    }
    last_length_ = static_cast<float>(length);
    last_error_ = max(error, min_log_error);
    factor = clamp(factor, min_factor, max_factor_);
    max_factor_ = max_growth;
    return factor;
  }

 private:
  static constexpr float safety = 0.9F;
  static constexpr float min_factor = 0.2F;
  static constexpr float max_growth = 6;
  /// From log2(0.01): an error below 1% of the tolerance predicts nothing.
  static constexpr float min_log_error = -6.65F / Order;

  static CUBBY_HD float log2_of(float x) {
#ifdef __CUDA_ARCH__
    return __log2f(x);
#else
    return log2f(x);
#endif
  }

  CUBBY_HD float rejected(float factor) {
    max_factor_ = 1;
    return factor;
  }

  float last_length_ = 0;
  float last_error_ = 0;
  float max_factor_ = max_growth;
};

}  // namespace cubby::detail::model
