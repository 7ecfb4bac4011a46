// Device memory from CUDA's stream-ordered allocator.
#pragma once

#include <cubby/core/detail/runtime/device_state.cuh>
#include <cubby/core/memory_resource.cuh>

namespace cubby::detail {

/// A CUDA memory pool of cubby's own, which keeps what is freed. It is never destroyed.
class device_pool final : public memory_resource<device_space> {
 public:
  /// A pool outlives `cudaDeviceReset`, so the next context takes over from its `predecessor`.
  device_pool(device_state& gpu, const device_pool* predecessor)
      : gpu_(gpu), pool_(predecessor != nullptr ? predecessor->pool_ : create(gpu.device)) {
    std::size_t free_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &device_bytes_), "cudaMemGetInfo");
  }

  void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
    gpu_.check_alive();
    // The driver would take all the memory there is before it gave up.
    if (bytes > device_bytes_) return nullptr;
    void* memory = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool_, stream.get());
    if (clear_error(status) == cudaErrorMemoryAllocation) return nullptr;
    check(status, "cudaMallocFromPoolAsync");
    return memory;
  }

  void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
    clear_error(cudaFreeAsync(memory, stream.get()));
    if (bytes >= tracked_free_bytes) record_free(stream.get());
  }

  /// A trim leaves alone any block whose free the host has not seen complete.
  void release_unused() override {
    if (!gpu_.alive()) return;
    const device_guard guard(gpu_.device);
    const relaxed_capture relaxed;
    for (const auto& freed : take_frees()) clear_error(cudaEventSynchronize(freed.get()));
    check(cudaMemPoolTrimTo(pool_, 0), "cudaMemPoolTrimTo");
  }

  /// What the pool holds from the driver, in use or not.
  [[nodiscard]] std::size_t reserved_bytes() const {
    std::uint64_t bytes = 0;
    check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemCurrent, &bytes),
          "cudaMemPoolGetAttribute");
    return bytes;
  }

  /// Enabling peer access does not cover a pool. Where this fails, calls say what they cannot
  /// reach.
  void grant_access(int peer) const {
    int possible = 0;
    clear_error(cudaDeviceCanAccessPeer(&possible, peer, gpu_.device));
    cudaMemAccessDesc access{};
    access.location.type = cudaMemLocationTypeDevice;
    access.location.id = peer;
    access.flags = cudaMemAccessFlagsProtReadWrite;
    if (possible != 0) clear_error(cudaMemPoolSetAccess(pool_, &access, 1));
  }

 private:
  /// An event would double the cost of a free, which only work on a block this large hides.
  static constexpr std::size_t tracked_free_bytes = std::size_t{8} << 20;

  static cudaMemPool_t create(int device) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    cudaMemPool_t pool{};
    check(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");

    std::uint64_t keep = max_value<std::uint64_t>;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep),
          "cudaMemPoolSetAttribute");
    // The driver would otherwise make one stream wait for another in order to reuse a block.
    int off = 0;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &off),
          "cudaMemPoolSetAttribute");
    return pool;
  }

  void record_free(cudaStream_t stream) noexcept {
    try {
      if (is_capturing(stream)) return;
      const std::lock_guard lock(mutex_);
      auto pending = frees_.begin();
      while (pending != frees_.end() && cudaEventQuery(pending->get()) != cudaErrorNotReady)
        ++pending;
      frees_.erase(frees_.begin(), pending);
      frees_.push_back(gpu_.events.record(stream));
    } catch (...) {  // NOLINT(bugprone-empty-catch): a later trim will return the block
    }
  }

  std::vector<event_pool::event> take_frees() {
    const std::lock_guard lock(mutex_);
    return std::exchange(frees_, {});
  }

  device_state& gpu_;
  cudaMemPool_t pool_;
  std::size_t device_bytes_ = 0;
  std::mutex mutex_;
  std::vector<event_pool::event> frees_;
};

/// Scratch for a call that is being captured. It must be the graph's own memory, since any other
/// would be freed long before the graph is replayed.
class graph_resource final : public memory_resource<device_space> {
 public:
  void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, stream.get()), "cudaMallocAsync");
    return memory;
  }

  void deallocate(void* memory, std::size_t, cuda::stream_ref stream) noexcept override {
    clear_error(cudaFreeAsync(memory, stream.get()));
  }
};

}  // namespace cubby::detail
