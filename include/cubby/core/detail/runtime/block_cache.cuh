// A caching allocator for pinned memory, and for device memory where CUDA has no memory pools.
#pragma once

#include <new>

#include <cubby/core/detail/runtime/device_state.cuh>
#include <cubby/core/detail/runtime/heap.cuh>
#include <cubby/core/detail/runtime/registered_memory.cuh>
#include <cubby/core/detail/runtime/slab_heap.cuh>
#include <cubby/core/memory_resource.cuh>

namespace cubby::detail {

/// Rounding to a size class lets blocks be reused. Exact sizes suit large, long-lived blocks.
enum class block_sizes : u8 { rounded, exact };

/// `registered` is pinned too, but for kernels only. See `registered_memory`.
enum class block_source : u8 { device, pinned, registered };

/// A freed block is reused once the event recorded at its free has completed. It stays cached for
/// another request of its size, the usual case, and is coalesced into the slab heap only when a
/// request misses the cache.
class block_cache {
 public:
  block_cache(device_state& gpu, block_source source) : gpu_(gpu), source_(source) {}

  /// Tries the cache, the slab heap, and then the driver. Returns null if out of memory.
  void* allocate(std::size_t size, block_sizes sizes) {
    gpu_.check_alive();
    std::size_t slab_size = size <= small_block ? small_slab : size;
    {
      const std::lock_guard lock(mutex_);
      if (void* cached = take(size)) return cached;
      coalesce_idle_blocks();
      if (void* carved = heap_for(size).take(size)) return carved;
      if (size > small_block && sizes == block_sizes::rounded)
        slab_size = large_.slab_size_for(size);
    }
    if (void* fresh = from_new_slab(size, slab_size)) return fresh;
    release_unused();
    return from_new_slab(size, size);
  }

  /// A stream-ordered free: the block is reusable after the work now queued on `stream`.
  void free_async(cudaStream_t stream, void* memory, std::size_t size) noexcept {
    if (!gpu_.alive()) return;
    try {
      const device_guard guard(gpu_.device);
      // A graph may use the block at any later time, so one freed under capture is never reused.
      if (!is_capturing(stream)) keep({memory, size, gpu_.events.record(stream)});
    } catch (...) {  // NOLINT(bugprone-empty-catch): without an event, reuse would be unsafe
    }
  }

  /// Frees a block that no stream is using, so that it is reusable at once.
  void free_idle(void* memory, std::size_t size) noexcept {
    if (!gpu_.alive()) return;
    try {
      keep({memory, size, {}});
    } catch (const std::bad_alloc&) {
      const std::lock_guard lock(mutex_);
      merge(memory, size);
    }
  }

  /// Returns wholly free slabs to the driver, after waiting for the cached blocks' events.
  void release_unused() {
    if (!gpu_.alive()) return;
    const device_guard guard(gpu_.device);
    const relaxed_capture relaxed;
    for (const block& each : take_all()) {
      if (each.released) clear_error(cudaEventSynchronize(each.released.get()));
      const std::lock_guard lock(mutex_);
      merge(each.memory, each.size);
    }
    while (void* slab = take_unused_slab()) to_driver(slab);
  }

 private:
  /// Small blocks have slabs of their own, so that one which lives long does not keep a large slab
  /// from being released.
  static constexpr std::size_t small_block = 256 << 10;
  static constexpr std::size_t small_slab = 1 << 20;

  struct block {
    void* memory;
    std::size_t size;
    event_pool::event released;

    [[nodiscard]] bool idle() const {
      if (!released) return true;
      const relaxed_capture relaxed;
      return cudaEventQuery(released.get()) == cudaSuccess;
    }
  };

  struct at_most {
    const block* blocks;
    std::size_t size;
    CUBBY_HD bool operator()(std::size_t i) const { return blocks[i].size <= size; }
  };

  /// The first cached block of more than `size` bytes.
  std::vector<block>::iterator first_larger(std::size_t size) {
    return cached_.begin() + static_cast<std::ptrdiff_t>(partition_point(
                                 std::size_t{0}, cached_.size(), at_most{cached_.data(), size}));
  }

  slab_heap& heap_for(std::size_t size) { return size <= small_block ? small_ : large_; }

  void merge(void* memory, std::size_t size) noexcept {
    heap_for(size).give_back({static_cast<std::byte*>(memory), size});
  }

  void coalesce_idle_blocks() noexcept {
    auto kept = cached_.begin();
    for (block& each : cached_) {
      if (each.idle()) {
        merge(each.memory, each.size);
      } else {
        std::swap(*kept++, each);
      }
    }
    cached_.erase(kept, cached_.end());
  }

  void* from_new_slab(std::size_t size, std::size_t slab_size) {
    auto* slab = static_cast<std::byte*>(from_driver(slab_size));
    if (slab == nullptr) return nullptr;
    try {
      const std::lock_guard lock(mutex_);
      heap_for(size).reserve_bookkeeping();
      heap_for(size).add_slab({slab, slab_size}, size);
    } catch (const std::bad_alloc&) {
      to_driver(slab);
      throw;
    }
    return slab;
  }

  void* take_unused_slab() {
    const std::lock_guard lock(mutex_);
    void* slab = large_.take_unused_slab();
    return slab != nullptr ? slab : small_.take_unused_slab();
  }

  void* take(std::size_t size) {
    for (auto each = first_larger(size - 1); each != cached_.end() && each->size == size; ++each) {
      if (!each->idle()) continue;
      void* memory = each->memory;
      cached_.erase(each);
      return memory;
    }
    return nullptr;
  }

  std::vector<block> take_all() {
    const std::lock_guard lock(mutex_);
    return std::exchange(cached_, {});
  }

  void keep(block&& freed) {
    const std::lock_guard lock(mutex_);
    cached_.insert(first_larger(freed.size), std::move(freed));
  }

  [[nodiscard]] void* from_driver(std::size_t size) {
    const bool on_device = source_ == block_source::device;
    if (!on_device && exceeds_host_memory(size)) return nullptr;
    const device_guard guard(gpu_.device);
    const relaxed_capture relaxed;
    void* memory = source_ == block_source::registered ? registered_.allocate(size) : nullptr;
    if (memory != nullptr) return memory;
    const cudaError_t status =
        on_device ? cudaMalloc(&memory, size)
                  : cudaHostAlloc(&memory, size, cudaHostAllocPortable | cudaHostAllocMapped);
    if (clear_error(status) == cudaErrorMemoryAllocation) return nullptr;
    check(status, on_device ? "cudaMalloc" : "cudaHostAlloc");
    if (!on_device) yield_driver_lock();
    return memory;
  }

  void to_driver(void* memory) noexcept {
    if (!registered_.free(memory))
      clear_error(source_ == block_source::device ? cudaFree(memory) : cudaFreeHost(memory));
  }

  device_state& gpu_;
  block_source source_;
  registered_memory registered_;
  std::mutex mutex_;
  std::vector<block> cached_;  // By size, and then oldest first.
  slab_heap small_;
  slab_heap large_;
};

template <class Space>
class cached_resource final : public memory_resource<Space> {
 public:
  /// `release_unused` also empties `sibling`, if there is one.
  cached_resource(block_cache& cache, block_sizes sizes, block_cache* sibling = nullptr)
      : cache_(cache), sibling_(sibling), sizes_(sizes) {}

  void* allocate(std::size_t bytes, cuda::stream_ref) override {
    return cache_.allocate(block_size(bytes), sizes_);
  }

  void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
    cache_.free_async(stream.get(), memory, block_size(bytes));
  }

  void deallocate_idle(void* memory, std::size_t bytes) noexcept override {
    cache_.free_idle(memory, block_size(bytes));
  }

  void release_unused() override {
    cache_.release_unused();
    if (sibling_ != nullptr) sibling_->release_unused();
  }

 private:
  /// Four size classes for each power of two, so at most a quarter of a block is wasted.
  [[nodiscard]] std::size_t block_size(std::size_t bytes) const {
    if (sizes_ == block_sizes::exact) return round_up(bytes, memory_resource<Space>::alignment);
    const std::size_t size = max(bytes, 4096);
    return round_up(size, std::size_t{1} << (bit_width(size) - 3));
  }

  block_cache& cache_;
  block_cache* sibling_;
  block_sizes sizes_;
};

}  // namespace cubby::detail
