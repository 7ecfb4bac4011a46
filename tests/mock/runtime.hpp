// A stand-in for the CUDA runtime, for machines that differ from any that the tests run on. It has
// two GPUs, whose memory is the heap's and whose streams finish their work at once.
#pragma once

#include <atomic>
#include <cstddef>
#include <set>
#include <utility>

#include <cuda_runtime_api.h>

namespace mock {

struct machine {
  bool has_pools = true;
  bool capturing = false;
  /// Makes every stream and event report that it is busy.
  std::atomic<bool> stalled{false};

  std::atomic<bool> has_context[2] = {};
  std::atomic<int> driver_allocations{0};
  std::atomic<int> uses_of_dead_handles{0};
  /// A pool's device, and a peer that may use it.
  std::set<std::pair<int, int>> pool_access;
};

/// Resets both GPUs, and returns the machine with its defaults.
machine& restart();

/// Describes `address` as memory of this type, which kernels reach as `on_device`.
void describe(const void* address, cudaMemoryType type, void* on_device, std::size_t bytes = 1);

}  // namespace mock
