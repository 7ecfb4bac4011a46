// Chooses a bulk call's route: direct, in the batch's own order, or partitioned by table position.
#pragma once

#include <cubby/core/detail/memory/graph_scratch.cuh>
#include <cubby/hash/detail/table/probe.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

/// Tests can force a route.
enum class bulk_route : u8 {
  automatic,
  direct,
  partitioned,  ///< Whatever the sizes. The sample may still choose direct, unlike below.
  bins_only,    ///< One pass, and a block table for each bin.
  bins_first,   ///< The same for the bins that fit a block table, and regions for the rest.
  regions_only,
};

/// The memory that a bulk call may use.
template <class Space>
struct bulk_workspace {
  resource_ptr<Space> resource;
  bulk_route route;
  span<std::byte, Space> reserved;
  /// The size of batch that `reserved` is for.
  std::size_t reserved_keys;
  /// The scratch that a container's graphs own and share. Null if a captured call may take none.
  graph_block::weak_type* of_graphs = nullptr;
};

/// `update` is an insertion that changes existing values.
enum class bulk_operation : u8 { insert, update, erase, lookup };

/// A bulk call on a packed table in device memory.
struct bulk_request {
  bulk_operation operation;
  table_shape shape;
  u64 slots;
  std::size_t word_bytes;
  std::size_t count;
};

struct route_choice {
  bool partitioned;
  bool builds_regions;
  /// The most items to partition at a time, which bounds the scratch.
  std::size_t chunk;
};

inline constexpr std::size_t max_chunk = 1 << 30;

/// There is scratch for `scratch_keys` items at most. A partitioned call still goes direct if it
/// gets no scratch, or if its sample says so. The partitioned calls are:
///
/// - Changes, in a table from 64% of L2 to 32 GiB, with a key for every 80 bytes of it.
/// - Updates of a smaller table with a capacity over 2,000, with 2^22 keys and 4 times that
///   capacity.
/// - Lookups, in a table of 2.6 to 429 times L2, with 2^25 keys and one for every 32 bytes of it.
inline route_choice choose_route(const bulk_request& request, const device_properties& gpu,
                                 std::size_t scratch_keys, bulk_route forced) {
  if (request.count == 0 || scratch_keys == 0 || forced == bulk_route::direct) return {};
  const bool is_forced = forced != bulk_route::automatic;
  const u64 groups = request.shape.groups;
  const u64 bytes = groups * group_bytes;
  const auto even_chunk = [&](u64 most) {
    return ceil_div(request.count,
                    ceil_div(request.count, min(min(most, scratch_keys), max_chunk)));
  };

  if (request.operation == bulk_operation::lookup) {
    const std::size_t chunk = even_chunk(max(4 * groups, 4 * min_sorted_queries));
    const bool possible =
        groups > 4 && query_tile * (request.word_bytes + 1) <= gpu.shared_bytes_per_block;
    // Each group must be read a few times, or bringing it into L2 saves nothing.
    const bool pays = bytes > 4 * cached_table_bytes(gpu) &&
                      bytes <= section_bytes(gpu) * 3 * max_sections &&
                      chunk >= max(2 * groups, min_sorted_queries);
    return {possible && (pays || is_forced), false, chunk};
  }

  const std::size_t chunk = even_chunk(max(request.slots, default_chunk));
  const bool is_cached = bytes <= cached_table_bytes(gpu);
  // In a table that L2 holds, only the atomics of many updates for each key are worth saving.
  const bool combining_pays = is_cached && request.shape.capacity > small_table_capacity &&
                              chunk >= max(4 * request.shape.capacity, min_binned_updates);
  if (request.operation == bulk_operation::update &&
      (is_forced ? forced == bulk_route::bins_only : combining_pays)) {
    return {true, false, chunk};
  }
  const bool possible = request.shape.regions() <= (max_fan_out - 1) * max_fan_out;
  // Streaming the whole table must beat a random access for each key.
  const bool pays = !is_cached && chunk > bytes / bytes_per_random_insert;
  return {possible && (pays || is_forced), true, chunk};
}

template <class Table>
route_choice choose_route(const call<device_space>& call, bulk_operation operation,
                          const Table& table, std::size_t count,
                          const bulk_workspace<device_space>& workspace) {
  const bulk_request request{operation, table.shape(), table.slot_count(),
                             sizeof(typename Table::word), count};
  const bool is_limited = call.capturing() && workspace.of_graphs == nullptr;
  return choose_route(request, call.context(), is_limited ? workspace.reserved_keys : max_chunk,
                      workspace.route);
}

/// Enough to partition `keys` items, for any table that `choose_route` would partition for.
inline std::size_t scratch_bytes_for(std::size_t keys, std::size_t cell_bytes) {
  const double cells = scratch_cells_per_key * static_cast<double>(keys);
  return keys == 0 ? 0 : static_cast<std::size_t>(cells) * cell_bytes + (64 << 10);
}

/// Empty if the memory cannot be had, and the caller then does without.
template <class Space>
buffer<std::byte, Space> try_allocate_scratch(const call<Space>& call, std::size_t bytes,
                                              const resource_ptr<Space>& resource) {
  try {
    return allocate<std::byte>(call, bytes, resource);
  } catch (const out_of_memory&) {
    return {};
  } catch (const std::bad_alloc&) {
    return {};
  }
}

/// The same for a captured call, whose graph gets no memory node. Null if there is none.
inline std::byte* try_graph_scratch(const call<device_space>& call, std::size_t bytes,
                                    graph_block::weak_type* shared) {
  if (shared == nullptr) return nullptr;
  graph_block block = shared->lock();
  try {
    if (!block || block->bytes < bytes) *shared = block = allocate_graph_block(call, bytes);
  } catch (const out_of_memory&) {
    return nullptr;
  }
  hold_for_graph(call, block);
  return static_cast<std::byte*>(block->data);
}

}  // namespace cubby::detail::hashing
