// An exclusive prefix sum, in place.
#pragma once

#ifdef __CUDACC__
// At -O1, g++ 12 takes an empty member of CUB's for an uninitialised one.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <cub/device/device_scan.cuh>
#pragma GCC diagnostic pop
#endif

#include <cubby/core/detail/parallel/cub_call.cuh>
#include <cubby/core/detail/runtime/launch.cuh>

namespace cubby::detail {

/// Replaces each of `count` numbers by the sum of those before it.
template <class T>
void exclusive_sum(const call<host_space>&, T* numbers, std::size_t count,
                   const resource_ptr<host_space>&) {
  T sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += std::exchange(numbers[i], sum);
}

#ifdef __CUDACC__

template <class T>
void exclusive_sum(const call<device_space>& call, T* numbers, std::size_t count,
                   const resource_ptr<device_space>& resource) {
  run_cub(call, resource, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, numbers, numbers, count, call.stream());
  });
}

#else
CUBBY_DETAIL_NEEDS_NVCC(exclusive_sum)
#endif

}  // namespace cubby::detail
