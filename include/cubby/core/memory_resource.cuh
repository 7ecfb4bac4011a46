#pragma once

#include <memory>

#include <cubby/core/space.cuh>

namespace cubby {

/// The interface through which cubby allocates. Derive from it to plug in another allocator.
/// cubby calls a resource from any thread, with the memory's device current.
template <class Space>
class memory_resource {
 public:
  /// Every allocation must be aligned to this many bytes.
  static constexpr std::size_t alignment = 256;

  memory_resource() = default;
  memory_resource(const memory_resource&) = delete;
  memory_resource& operator=(const memory_resource&) = delete;
  virtual ~memory_resource() = default;

  /// Allocates memory that is usable in the order of `stream`. Host memory must be usable at once.
  ///
  /// @param bytes The size, which is never 0.
  /// @return An address that is a multiple of `alignment`. On failure, return null, or throw
  ///     `out_of_memory` or `std::bad_alloc`.
  virtual void* allocate(std::size_t bytes, cuda::stream_ref stream) = 0;

  /// Takes back memory that work already queued on `stream` may still use.
  virtual void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept = 0;

  /// Takes back host memory that no stream is using.
  virtual void deallocate_idle(void* memory, std::size_t bytes) noexcept {
    deallocate(memory, bytes, cudaStream_t{});
  }

  /// Gives cached memory back to the system. May wait for the whole device.
  virtual void release_unused() {}
};

/// Every allocation shares ownership of its resource, so a resource never dies too early.
template <class Space>
using resource_ptr = std::shared_ptr<memory_resource<Space>>;

}  // namespace cubby
