// Scratch that a captured graph owns, in place of memory nodes. Those slow each replay down, and a
// child graph or a conditional node cannot have them.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>

namespace cubby::detail {

using graph_block = std::shared_ptr<allocation<device_space>>;

/// Memory that is ready now, for `hold_for_graph`. It comes from cubby's own pool, since a user's
/// resource may be gone before the graph is.
inline graph_block allocate_graph_block(const call<device_space>& call, std::size_t bytes) {
  device_context& gpu = call.context();
  const owned_stream side = make_stream();
  auto block = std::make_shared<allocation<device_space>>(bytes, gpu.pool, side.get(), gpu);
  block->stream = gpu.retire_stream.get();
  check(cudaStreamSynchronize(side.get()), call.name());
  return block;
}

/// Beyond this, a call's work hides a memory node's cost, and graphs had better share their memory.
inline constexpr std::size_t max_graph_scratch_bytes = std::size_t{64} << 20;

/// `allocate`, but under capture a small buffer belongs to the graph.
template <class T, class Space>
buffer<T, Space> allocate_scratch(const call<Space>& call, std::size_t size,
                                  non_deduced<resource_ptr<Space>> resource) {
  if constexpr (is_device<Space>) {
    if (call.capturing() && size != 0 && size <= max_graph_scratch_bytes / sizeof(T)) {
      graph_block block = allocate_graph_block(call, size * sizeof(T));
      hold_for_graph(call, block);
      const span<T, Space> all(static_cast<T*>(block->data), size);
      return access::make<buffer<T, Space>>(std::move(block), all);
    }
  }
  return allocate<T>(call, size, std::move(resource));
}

}  // namespace cubby::detail
