// Pinned memory that can be had without holding up other threads.
//
// `cudaHostAlloc` keeps the driver's lock while it faults pages in, which is over a second for 2
// GB. This faults them in first, and registers a piece at a time. Only kernels may use such memory,
// since a copy cannot span two pieces.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include <sys/mman.h>

#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/core/detail/runtime/thread_state.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail {

/// The driver's lock is not fair, so a thread that pins again and again would starve the others.
inline void yield_driver_lock() {
  std::this_thread::sleep_for(std::chrono::microseconds(driver_lock_pause_us));
}

class registered_memory {
 public:
  /// Returns null if the block is small, or cannot be had this way.
  void* allocate(std::size_t bytes) {
    if (bytes < huge_page_bytes) return nullptr;
    const std::size_t length = bytes + huge_page_bytes;
    void* mapped =
        mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    block made{mapped, length, 0};
    try {
      if (pin(made, bytes)) {
        const std::lock_guard lock(mutex_);
        return blocks_.emplace(made.start(), made).first->first;
      }
    } catch (...) {
      made.release();
      throw;
    }
    made.release();
    return nullptr;
  }

  /// Returns false for memory that it has not given.
  bool free(void* memory) noexcept {
    std::unique_lock lock(mutex_);
    const auto found = blocks_.extract(memory);
    lock.unlock();
    if (found) found.mapped().release();
    return !found.empty();
  }

 private:
  static constexpr std::size_t huge_page_bytes = 2 << 20;

  struct block {
    void* mapped;
    std::size_t length;
    std::size_t registered;

    [[nodiscard]] std::byte* start() const {
      return copy_bits<std::byte*>(round_up(copy_bits<std::uintptr_t>(mapped), huge_page_bytes));
    }

    void release() const noexcept {
      for (std::size_t at = 0; at < registered; at += registered_piece_bytes)
        clear_error(cudaHostUnregister(start() + at));
      munmap(mapped, length);
    }
  };

  static bool pin(block& made, std::size_t bytes) {
    madvise(made.mapped, made.length, MADV_HUGEPAGE);
    madvise(made.mapped, made.length, MADV_DONTFORK);  // A child would get a copy of pinned pages.
    executor(0).parallel_for(bytes, huge_page_bytes, [&](std::size_t first, std::size_t last) {
      for (std::size_t at = first; at < last; at += 4096) made.start()[at] = {};
    });
    while (made.registered < bytes) {
      std::byte* piece = made.start() + made.registered;
      const std::size_t size = min(registered_piece_bytes, bytes - made.registered);
      if (clear_error(cudaHostRegister(
              piece, size, cudaHostRegisterPortable | cudaHostRegisterMapped)) != cudaSuccess)
        return false;
      made.registered += size;
      void* on_device = nullptr;
      if (clear_error(cudaHostGetDevicePointer(&on_device, piece, 0)) != cudaSuccess ||
          on_device != piece)
        return false;
      if (made.registered < bytes) yield_driver_lock();
    }
    return true;
  }

  std::mutex mutex_;
  std::map<void*, block> blocks_;
};

}  // namespace cubby::detail
