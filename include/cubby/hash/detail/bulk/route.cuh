// What the bulk calls share in choosing between direct and partitioned work.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>

namespace cubby::detail {

/// Tests can force a route.
enum class bulk_route : u8 { automatic, direct, partitioned };

/// Direct work is fast in a table that L2 holds.
inline u64 cached_table_bytes(const device_properties& gpu) { return gpu.l2_bytes * 16 / 25; }

/// Empty if the memory cannot be had, and the caller then does without.
template <class Space>
buffer<std::byte, Space> optional_scratch(const call<Space>& call, std::size_t bytes,
                                          const resource_ptr<Space>& resource) {
  try {
    return allocate<std::byte>(call, bytes, resource);
  } catch (const out_of_memory&) {
    return {};
  }
}

}  // namespace cubby::detail
