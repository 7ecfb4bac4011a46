// CCCL's plus, minimum and maximum, with stand-ins for the last two before CCCL 2.8.
#pragma once

#include <cuda/functional>
#include <cuda/std/functional>

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail::hashing {

#if CCCL_VERSION < 2008000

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
