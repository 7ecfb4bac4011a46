#pragma once

#include <atomic>

#include <cubby/core/detail/runtime/pools.cuh>

namespace cubby::detail {

/// What cubby keeps for each device. Never destroyed, because CUDA may be gone by the time that
/// statics are. Each shared library may have its own; allocations point to the one they came from.
struct device_context {
  explicit device_context(int id)
      : device(id), pool(std::make_shared<device_pool>(id)), retire_stream(make_stream()) {
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, id),
          "cudaDeviceGetAttribute");
    int shared_bytes = 0;
    check(cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, id),
          "cudaDeviceGetAttribute");
    shared_bytes_per_block = static_cast<std::size_t>(shared_bytes);
  }

  static device_context& of(int device) {
    static auto* const contexts = new std::atomic<device_context*>[device_count()] {};
    static std::mutex creation;
    std::atomic<device_context*>& context =
        contexts[device == any_device ? current_device() : device];
    if (context.load() == nullptr) {
      const std::lock_guard lock(creation);
      const auto id = static_cast<int>(&context - contexts);
      const device_guard guard(id);
      const relaxed_capture relaxed;
      if (context.load() == nullptr) context = new device_context(id);
    }
    return *context;
  }

  int device;
  int multiprocessors = 0;
  std::size_t shared_bytes_per_block = 0;
  event_pool events;
  resource_ptr<device_space> pool;
  pinned_cache pinned_blocks{device, events};
  resource_ptr<host_space> pinned =
      std::make_shared<pinned_pool>(pinned_blocks, block_sizes::rounded);
  resource_ptr<host_space> pinned_exact =
      std::make_shared<pinned_pool>(pinned_blocks, block_sizes::exact);
  resource_ptr<device_space> graph_memory = std::make_shared<graph_resource>();
  /// Frees memory that outlives its owner, whose own stream may be gone by then.
  owned_stream retire_stream;
};

}  // namespace cubby::detail
