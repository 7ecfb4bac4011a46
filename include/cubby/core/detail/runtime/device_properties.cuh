// The properties of a GPU that tuning depends on.
#pragma once

#include <cubby/core/error.cuh>

namespace cubby::detail {

struct device_properties {
  static device_properties of(int device) {
    const auto attribute = [&](cudaDeviceAttr which) {
      int value = 0;
      check(cudaDeviceGetAttribute(&value, which, device), "cudaDeviceGetAttribute");
      return static_cast<std::size_t>(value);
    };
    return {attribute(cudaDevAttrMultiProcessorCount),
            attribute(cudaDevAttrMaxThreadsPerMultiProcessor),
            attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
            attribute(cudaDevAttrL2CacheSize),
            attribute(cudaDevAttrMemoryPoolsSupported) != 0,
            attribute(cudaDevAttrConcurrentManagedAccess) != 0};
  }

  [[nodiscard]] std::size_t resident_threads() const {
    return multiprocessors * threads_per_multiprocessor;
  }

  std::size_t multiprocessors;
  std::size_t threads_per_multiprocessor;
  std::size_t shared_bytes_per_block;
  std::size_t l2_bytes;
  bool has_memory_pools;
  /// Whether the CPU may touch managed memory while a kernel runs.
  bool shares_managed_memory;
};

}  // namespace cubby::detail
