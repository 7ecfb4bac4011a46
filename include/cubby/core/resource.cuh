/// The memory resources that cubby uses unless it is given another.
#pragma once

#include <cubby/core/detail/runtime/device_context.cuh>
#include <cubby/core/detail/runtime/heap.cuh>
#include <cubby/core/memory_resource.cuh>

namespace cubby {

/// The current device's stream-ordered pool, or the heap for the host space. The pool is cubby's
/// own, and keeps freed memory until `release_unused`. After `cudaDeviceReset`, ask for it again.
template <class Space>
resource_ptr<Space> default_resource() {
  if constexpr (detail::is_device<Space>) {
    return detail::device_context::of(detail::any_device).pool;
  } else {
    return detail::shared_heap();
  }
}

/// Makes `resource` the current device's default, such as to share another library's allocator.
/// Call it while no other thread uses cubby on that device. Memory that exists keeps its resource.
///
/// @throws invalid_argument If it is null.
inline void set_default_resource(resource_ptr<device_space> resource) {
  if (!resource) throw invalid_argument("cubby::set_default_resource: the resource is null");
  detail::device_context::of(detail::any_device).pool = std::move(resource);
}

/// The current device's pool of pinned host memory, which kernels can read and write.
inline resource_ptr<host_space> pinned_resource() {
  return detail::device_context::of(detail::any_device).pinned;
}

}  // namespace cubby
