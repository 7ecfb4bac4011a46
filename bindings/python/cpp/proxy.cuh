// Two floats that stand for a table's gradient, so that PyTorch can measure, unscale and clip it.
//
// The first is the gradient's norm. The second is a power of two that is too small to add to any
// norm or to be clipped by value, so what it has been multiplied by is known exactly. If the first
// has shrunk by more than that, it has been clipped by value, and is now the limit.
#pragma once

#include <cmath>

#include <cubby/core.cuh>

namespace binding {

/// Four floats that go with a proxy.
struct proxy_memo {
  /// The proxy as it was last seen.
  float norm;
  float probe;
  /// What was done to it before that.
  float factor;
  float limit;
};

struct fill_proxy {
  float* proxy;
  proxy_memo* memo;

  __host__ __device__ void operator()(std::size_t) const {
    const float norm = memo->norm;
    const int exponent = norm > 0x1p-60F && norm < HUGE_VALF ? ilogbf(norm) : -30;
    proxy[0] = norm;
    proxy[1] = memo->probe = ldexpf(1, exponent - 30);
  }
};

struct read_proxy {
  const float* proxy;
  proxy_memo* memo;

  __host__ __device__ void operator()(std::size_t) const {
    constexpr float rounding = 1e-5F;
    const float factor = memo->probe == 0 ? 0 : proxy[1] / memo->probe;
    const bool is_clipped = fabsf(proxy[0]) < fabsf(factor * memo->norm) * (1 - rounding);
    *memo = {proxy[0], proxy[1], factor, is_clipped ? fabsf(proxy[0]) : HUGE_VALF};
  }
};

}  // namespace binding
