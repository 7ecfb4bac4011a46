// What cubby keeps for each GPU: its pools, events and properties.
#pragma once

#include <atomic>

#include <cubby/core/detail/runtime/block_cache.cuh>
#include <cubby/core/detail/runtime/heap.cuh>
#include <cubby/core/detail/runtime/pools.cuh>

namespace cubby::detail {

/// Never destroyed, because CUDA may be gone by the time that statics are. Each shared library may
/// have its own, and a reset device gets a new one; allocations point to the one they came from.
class device_context : public device_state {
 public:
  static device_context& of(int device) {
    if (device == any_device) device = current_device();
    device_context* known = all()[device];
    return known != nullptr && known->alive() ? *known : create(device);
  }

  resource_ptr<device_space> pool;
  resource_ptr<host_space> pinned;
  /// For large, long-lived blocks that only kernels and the CPU touch.
  resource_ptr<host_space> registered;
  resource_ptr<device_space> graph_memory;
  /// Frees memory that outlives its owner, whose own stream may be gone by then.
  owned_stream retire_stream = make_stream();

  /// Makes later frees on the retire stream follow the work now queued on `stream`.
  void retire_after(cudaStream_t stream) { retire_after(stream, events); }

  /// The same for a stream of any device, given that device's events.
  void retire_after(cudaStream_t stream, event_pool& its_events) const {
    check(cudaStreamWaitEvent(retire_stream.get(), its_events.record(stream).get()),
          "cudaStreamWaitEvent");
  }

 private:
  device_context(int id, const device_context* predecessor)
      : device_state(id), predecessor_(predecessor) {
    pinned = share(pinned_);
    registered = share(registered_);
    graph_memory = share(graph_);
    if (has_memory_pools)
      cuda_pool_ =
          new device_pool(*this, predecessor != nullptr ? predecessor->cuda_pool_ : nullptr);
    pool = has_memory_pools ? share<device_space>(*cuda_pool_) : share(without_pools_);
  }

  /// An aliasing pointer, which allocates no control block. Neither it nor the heap is ever
  /// destroyed.
  template <class Space>
  static resource_ptr<Space> share(memory_resource<Space>& resource) {
    return {shared_heap(), &resource};
  }

  static std::atomic<device_context*>* all() {
    static auto* const contexts = new std::atomic<device_context*>[device_count()] {};
    return contexts;
  }

  static device_context& create(int device) {
    static std::mutex creation;
    const std::lock_guard lock(creation);
    device_context* known = all()[device];
    if (known != nullptr && known->alive()) return *known;
    const device_guard guard(device);
    const relaxed_capture relaxed;
    auto* made = new device_context(device, known);
    for (int other = 0; other < device_count(); ++other) {
      const device_context* peer = all()[other];
      if (other == device || peer == nullptr) continue;
      if (made->cuda_pool_ != nullptr) made->cuda_pool_->grant_access(other);
      if (peer->cuda_pool_ != nullptr) peer->cuda_pool_->grant_access(device);
    }
    return *(all()[device] = made);
  }

  /// Only so that a leak checker can still reach it.
  [[maybe_unused]] const device_context* predecessor_;
  device_pool* cuda_pool_ = nullptr;
  block_cache pinned_blocks_{*this, block_source::pinned};
  block_cache registered_blocks_{*this, block_source::registered};
  block_cache device_blocks_{*this, block_source::device};
  cached_resource<host_space> pinned_{pinned_blocks_, block_sizes::rounded, &registered_blocks_};
  cached_resource<host_space> registered_{registered_blocks_, block_sizes::exact};
  cached_resource<device_space> without_pools_{device_blocks_, block_sizes::rounded};
  graph_resource graph_;
};

}  // namespace cubby::detail
