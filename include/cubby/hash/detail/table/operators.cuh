// CCCL's plus, minimum and maximum, by their own headers: <cuda/functional> takes seconds to
// compile.
#pragma once

#include <cubby/core/detail/device/config.cuh>

#if __has_include(<cuda/std/__functional/operations.h>)
#include <cuda/std/__functional/operations.h>
#else
#include <cuda/std/functional>
#endif

#if __has_include(<cuda/__functional/minimum.h>)
#include <cuda/__functional/maximum.h>
#include <cuda/__functional/minimum.h>
#elif CCCL_VERSION >= 2008000
#include <cuda/functional>
#else
#define CUBBY_DETAIL_OWN_MINIMUM
#endif

namespace cubby::detail::hashing {

#ifdef CUBBY_DETAIL_OWN_MINIMUM

/// CCCL has these from 2.8 on.
template <class, bool Maximum>
struct extreme_of {
  template <class A, class B>
  CUBBY_HD constexpr std::common_type_t<A, B> operator()(const A& a, const B& b) const {
    return (a < b) == Maximum ? b : a;
  }
};

template <class T>
using minimum_of = extreme_of<T, false>;
template <class T>
using maximum_of = extreme_of<T, true>;

#else

template <class T>
using minimum_of = cuda::minimum<T>;
template <class T>
using maximum_of = cuda::maximum<T>;

#endif

}  // namespace cubby::detail::hashing
