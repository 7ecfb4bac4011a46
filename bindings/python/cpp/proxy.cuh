// Three floats that stand for a table's gradient, so that PyTorch can measure, unscale and clip it.
#pragma once

#include <cfloat>
#include <cmath>

#include <cubby/core.cuh>

namespace binding {

struct proxy_gradient {
  /// If it has shrunk by more than `probe` has, it has been clamped, and is now the limit.
  float norm;
  /// A power of two that is too small to add to any norm or to be clamped, so what it has been
  /// multiplied by is known exactly.
  float probe;
  /// Shows whether anything has been added.
  float zero;
};

struct proxy_memo {
  /// As they were last seen.
  float norm;
  float probe;
  /// What was done to them before that.
  float factor;
  float limit;
};

struct fill_proxy {
  proxy_gradient* proxy;
  proxy_memo* memo;

  __host__ __device__ void operator()(std::size_t) const {
    const float norm = memo->norm;
    const int exponent = norm > 0x1p-30F && norm < HUGE_VALF ? ilogbf(norm) : -30;
    memo->probe = ldexpf(1, exponent - 50);
    *proxy = {norm, memo->probe, 0};
  }
};

struct read_proxy {
  proxy_gradient* proxy;
  proxy_memo* memo;
  /// It is set if the change cannot be followed, and then the gradient is zeroed.
  volatile int* has_failed;

  __host__ __device__ void operator()(std::size_t) const {
    constexpr float rounding = 1e-5F;
    float factor = memo->probe == 0 ? 0 : proxy->probe / memo->probe;
    const float scaled = fabsf(factor * memo->norm);
    const bool has_grown = fabsf(proxy->norm) > scaled * (1 + rounding) + FLT_MIN;
    const bool has_lost_nan = std::isnan(memo->norm) && !std::isnan(proxy->norm) && factor != 0;
    if (fabsf(proxy->zero) > 0 || has_grown || has_lost_nan) {
      *has_failed = 1;
      *proxy = {};
      factor = 0;
    }
    const bool is_clamped = fabsf(proxy->norm) < scaled * (1 - rounding);
    *memo = {proxy->norm, proxy->probe, factor, is_clamped ? fabsf(proxy->norm) : HUGE_VALF};
  }
};

}  // namespace binding
