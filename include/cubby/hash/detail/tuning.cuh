// The tuned numbers of the hash table, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>

namespace cubby::detail {

// insert/ and sum/

/// Small, because a block holds its place until its unluckiest key is in.
inline constexpr u32 insert_threads = 128;

/// The shared memory in which a block combines its updates to popular keys.
inline constexpr std::size_t update_cache_bytes = 12288;

/// Longer tiles let that cache absorb more, but a small batch needs every block it can get.
constexpr std::size_t update_items_per_thread(std::size_t count) {
  return greater(lesser(count >> 19, 64), 1);
}

inline constexpr u32 sample_threads = 1024;
inline constexpr u32 scatter_threads = 512;
inline constexpr u32 max_fan_out = 1024;
inline constexpr u32 build_threads = 512;

/// A 48 KB tile gives long runs in each bin, and still fits the shared memory of sm_75.
template <class Cell>
inline constexpr u32 scatter_items = 96 / greater(sizeof(Cell), 8);

/// Direct work is fast in a table that L2 holds beside the batch: 32 MiB on an H100.
inline u64 cached_table_bytes(const device_properties& gpu) { return gpu.l2_bytes * 16 / 25; }

/// A random insertion costs as much as streaming this many bytes of the table.
inline constexpr u64 bytes_per_random_insert = 80;

// hit/ and miss/

inline constexpr u32 query_threads = 512;
inline constexpr u32 query_items = 16;
inline constexpr u32 query_tile = query_threads * query_items;
inline constexpr u32 max_sections = query_threads - 1;
inline constexpr std::size_t fewest_sorted_queries = 1 << 25;

/// The part of a table that is answered at a time: 12 MiB on an H100.
inline u64 section_bytes(const device_properties& gpu) {
  return greater(gpu.l2_bytes * 6 / 25, 1 << 16);
}

// churn/

inline constexpr std::size_t compaction_threads = 1 << 19;

// remap/

/// A dense table takes two passes over the map to build, and on the device a round trip to the
/// host.
constexpr u64 labels_worth_dense_table(u64 slots, bool on_device) {
  return 4 * slots + (on_device ? 1 << 23 : 1 << 16);
}

}  // namespace cubby::detail
