// The default memory resources.
#pragma once

#include <cstdlib>
#include <map>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <cubby/core/detail/runtime/handles.cuh>
#include <cubby/core/memory_resource.cuh>

namespace cubby::detail {

/// Ordinary host memory.
class heap_resource final : public memory_resource<host_space> {
 public:
  void* allocate(std::size_t bytes, cuda::stream_ref) override {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const std::size_t unit = bytes >= 4 * huge_page ? huge_page : alignment;
    void* memory = std::aligned_alloc(unit, round_up(bytes, unit));
#ifdef MADV_HUGEPAGE
    // Page faults and TLB misses otherwise dominate work on large arrays.
    if (memory != nullptr && unit == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
  }

  void deallocate(void* memory, std::size_t, cuda::stream_ref) noexcept override {
    std::free(memory);
  }
};

/// Never destroyed, so that containers in statics can still reach it at exit.
inline resource_ptr<host_space>& shared_heap() {
  static auto* const heap = new resource_ptr<host_space>(std::make_shared<heap_resource>());
  return *heap;
}

/// A CUDA memory pool of cubby's own, which keeps what is freed.
class device_pool final : public memory_resource<device_space> {
 public:
  explicit device_pool(int device) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    check(cudaMemPoolCreate(&pool_, &properties), "cudaMemPoolCreate");

    std::uint64_t keep = largest<std::uint64_t>;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep),
          "cudaMemPoolSetAttribute");
    // The driver would otherwise make one stream wait for another in order to reuse a block.
    int off = 0;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolReuseAllowInternalDependencies, &off),
          "cudaMemPoolSetAttribute");

    std::size_t free_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &device_bytes_), "cudaMemGetInfo");
  }

  ~device_pool() override { handled(cudaMemPoolDestroy(pool_)); }

  void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
    // The driver would take all the memory there is before it gave up.
    if (bytes > device_bytes_) return nullptr;
    void* memory = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool_, stream.get());
    if (handled(status) == cudaErrorMemoryAllocation) return nullptr;
    check(status, "cudaMallocFromPoolAsync");
    return memory;
  }

  void deallocate(void* memory, std::size_t, cuda::stream_ref stream) noexcept override {
    handled(cudaFreeAsync(memory, stream.get()));
  }

  void release_unused() override { check(cudaMemPoolTrimTo(pool_, 0), "cudaMemPoolTrimTo"); }

 private:
  cudaMemPool_t pool_{};
  std::size_t device_bytes_ = 0;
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
    handled(cudaFreeAsync(memory, stream.get()));
  }
};

/// Caches pinned blocks by size. A block is reused once its stream has passed its release.
class pinned_cache {
 public:
  pinned_cache(int device, event_pool& events) : device_(device), events_(events) {}

  void* allocate(std::size_t size) {
    if (void* cached = take(size)) return cached;
    if (void* fresh = pin(size)) return fresh;
    release_unused();
    return pin(size);
  }

  void keep_after(cudaStream_t stream, void* memory, std::size_t size) noexcept {
    try {
      const device_guard guard(device_);
      // A graph may use the block at any later time, so one freed under capture is never reused.
      if (!is_capturing(stream)) keep(memory, size, events_.record(stream));
    } catch (...) {  // NOLINT(bugprone-empty-catch): without an event, reuse would be unsafe
    }
  }

  void keep_idle(void* memory, std::size_t size) noexcept {
    try {
      keep(memory, size, {});
    } catch (const std::bad_alloc&) {
      handled(cudaFreeHost(memory));
    }
  }

  void release_unused() {
    const relaxed_capture relaxed;
    std::vector<void*> unused;
    {
      const std::lock_guard lock(mutex_);
      unused.reserve(cached_.size());
      for (auto block = cached_.begin(); block != cached_.end();) {
        const bool idle = block->second.idle();
        if (idle) unused.push_back(block->second.memory);
        block = idle ? cached_.erase(block) : std::next(block);
      }
    }
    for (void* memory : unused) handled(cudaFreeHost(memory));
  }

 private:
  struct cached_block {
    void* memory;
    event_pool::event released;

    [[nodiscard]] bool idle() const {
      if (!released) return true;
      const relaxed_capture relaxed;
      return cudaEventQuery(released.get()) == cudaSuccess;
    }
  };

  void* take(std::size_t size) {
    const std::lock_guard lock(mutex_);
    for (auto [block, last] = cached_.equal_range(size); block != last; ++block) {
      if (!block->second.idle()) continue;
      void* memory = block->second.memory;
      cached_.erase(block);
      return memory;
    }
    return nullptr;
  }

  void keep(void* memory, std::size_t size, event_pool::event released) {
    const std::lock_guard lock(mutex_);
    cached_.emplace(size, cached_block{memory, std::move(released)});
  }

  [[nodiscard]] void* pin(std::size_t size) const {
    const device_guard guard(device_);
    const relaxed_capture relaxed;
    void* memory = nullptr;
    const cudaError_t status =
        cudaHostAlloc(&memory, size, cudaHostAllocPortable | cudaHostAllocMapped);
    if (handled(status) == cudaErrorMemoryAllocation) return nullptr;
    check(status, "cudaHostAlloc");
    return memory;
  }

  int device_;
  event_pool& events_;
  std::mutex mutex_;
  std::multimap<std::size_t, cached_block> cached_;
};

/// Rounded sizes let blocks be reused. Exact ones suit large blocks that stay.
enum class block_sizes : u8 { rounded, exact };

class pinned_pool final : public memory_resource<host_space> {
 public:
  pinned_pool(pinned_cache& cache, block_sizes sizes) : cache_(cache), sizes_(sizes) {}

  void* allocate(std::size_t bytes, cuda::stream_ref) override {
    return cache_.allocate(block_size(bytes));
  }

  void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
    cache_.keep_after(stream.get(), memory, block_size(bytes));
  }

  void deallocate_idle(void* memory, std::size_t bytes) noexcept override {
    cache_.keep_idle(memory, block_size(bytes));
  }

  void release_unused() override { cache_.release_unused(); }

 private:
  /// Four sizes to each doubling: at most a quarter of a block is wasted.
  [[nodiscard]] std::size_t block_size(std::size_t bytes) const {
    if (sizes_ == block_sizes::exact) return bytes;
    const std::size_t size = greater(bytes, 4096);
    return round_up(size, std::size_t{1} << (bit_width(size) - 3));
  }

  pinned_cache& cache_;
  block_sizes sizes_;
};

}  // namespace cubby::detail
