// Chooses between a thread for each key and work that is ordered by table position.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/hash/detail/table/probe.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail {

/// Tests can force a route.
enum class bulk_route : u8 { automatic, direct, partitioned };

enum class bulk_operation : u8 { insert, lookup };

/// A bulk call on a packed table in device memory.
struct bulk_request {
  template <class Table>
  static bulk_request of(bulk_operation operation, const Table& table, std::size_t count) {
    return {operation, table.shape(), table.slot_count(), sizeof(typename Table::word), count};
  }

  bulk_operation operation;
  table_shape shape;
  u64 slots;
  std::size_t word_bytes;
  std::size_t count;
};

struct route_choice {
  bool partitioned;
  /// The most items to partition at a time, which bounds the scratch.
  std::size_t piece;
};

/// A partitioned call still goes direct if it gets no scratch, or if its sample shows skew.
inline route_choice choose_route(const bulk_request& request, const device_properties& gpu,
                                 bool capturing, bulk_route forced) {
  if (request.count == 0 || capturing || forced == bulk_route::direct) return {false, 0};
  const u64 groups = request.shape.groups;
  const u64 bytes = groups * group_bytes;
  const auto even_piece = [&](u64 most) {
    return ceil_div(request.count, ceil_div(request.count, lesser(most, 1 << 30)));
  };

  std::size_t piece = 0;
  bool possible = false;
  bool pays = false;
  if (request.operation == bulk_operation::insert) {
    piece = even_piece(request.slots);
    possible = request.shape.regions() <= max_fan_out * max_fan_out;
    // Streaming the whole table must beat a random access for each key.
    pays = bytes > cached_table_bytes(gpu) && piece > bytes / bytes_per_random_insert;
  } else {
    piece = even_piece(greater(4 * groups, 4 * fewest_sorted_queries));
    possible = groups > 4 && query_tile * (request.word_bytes + 1) <= gpu.shared_bytes_per_block;
    // Each group must be asked for a few times over, or bringing it into L2 saves nothing.
    pays = bytes > 4 * cached_table_bytes(gpu) && bytes <= section_bytes(gpu) * 3 * max_sections &&
           piece >= greater(2 * groups, fewest_sorted_queries);
  }
  return {possible && (pays || forced == bulk_route::partitioned), piece};
}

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
