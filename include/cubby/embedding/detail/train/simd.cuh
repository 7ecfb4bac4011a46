// The arithmetic of an update: scalar, or four columns at a time with SSE. Both give the same bits.
#pragma once

#include <cmath>

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/embedding/detail/cache/row_copy.cuh>

namespace cubby::detail::embedding {

struct scalar_ops {
  template <class T>
  static CUBBY_HD float load(const T* from) {
    return static_cast<float>(*from);
  }
  template <class T>
  static CUBBY_HD void store(T* to, float value) {
    store_element(to, static_cast<T>(value));
  }
  static CUBBY_HD float broadcast(float value) { return value; }
  static CUBBY_HD float product(float a, float b) { return rounded_product(a, b); }
  static CUBBY_HD float square_root(float value) { return sqrtf(value); }
};

#if defined(CUBBY_DETAIL_VECTOR_STORES) && !defined(__CUDA_ARCH__)
#define CUBBY_DETAIL_SSE_OPS

/// Compilers do not auto-vectorise this, because `sqrtf` sets `errno` and the stores are atomic.
struct sse_ops {
  static CUBBY_HD __m128 load(const float* from) { return _mm_loadu_ps(from); }
  static CUBBY_HD void store(float* to, __m128 values) { _mm_storeu_ps(to, values); }
  static CUBBY_HD __m128 broadcast(float value) { return _mm_set1_ps(value); }
  static CUBBY_HD __m128 product(__m128 a, __m128 b) { return rounded_product(a, b); }
  static CUBBY_HD __m128 square_root(__m128 values) { return _mm_sqrt_ps(values); }
};

#endif

}  // namespace cubby::detail::embedding
