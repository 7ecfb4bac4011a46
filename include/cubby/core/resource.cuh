/// The memory resources that cubby uses unless it is given another.
#pragma once

#include <cubby/core/detail/runtime/device_context.cuh>
#include <cubby/core/detail/runtime/heap.cuh>
#include <cubby/core/memory_resource.cuh>

namespace cubby {

/// The current device's stream-ordered pool, or the heap for the host space. The pool is cubby's
/// own, and keeps freed memory until `release_unused`.
///
/// `release_unused` first waits for pending frees, but a block under 8 MiB goes back only once you
/// have waited for its stream. The pools of devices that can reach each other are opened to each
/// other when cubby has been used on both. On a device without CUDA's memory pools, cubby caches
/// blocks from `cudaMalloc` instead.
///
/// After `cudaDeviceReset`, ask for the resource again. New containers work as before, older
/// containers and transfers can only be destroyed, and older resources throw. The reset does not
/// free a pool's memory, so destroy containers and call `release_unused` first.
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
///
/// It grows by slabs, and blocks split and merge only within one. It holds up to twice the peak in
/// use, or up to four times if single blocks are nearly as large as that peak. Its `release_unused`
/// also empties the second pinned pool, from which an embedding store's host rows come.
inline resource_ptr<host_space> pinned_resource() {
  return detail::device_context::of(detail::any_device).pinned;
}

}  // namespace cubby
