// The tuned numbers of the hash table, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>

namespace cubby::detail::hashing {

// host_map/

/// The CPU prefetches a key's bucket this many items ahead.
inline constexpr std::size_t prefetch_distance = 32;
inline constexpr std::size_t update_cache_bytes = 8192;

// sum/ and sweep/

inline constexpr u32 combine_threads = 1024;
inline constexpr std::size_t max_combined_entry_bytes = 4096;

/// The items that a thread takes at a time, for entries of this size.
template <std::size_t Bytes>
inline constexpr u32 combine_items = min(max(32 / Bytes, 1), 4);

/// Any more would leave L1 too small for the loads in flight.
inline std::size_t block_table_bytes(const device_properties& gpu) {
  return min(gpu.shared_bytes_per_block, 192 << 10);
}

/// Without a native atomic for the operation, blocks flush a hot key one after another. Fewer
/// blocks then finish sooner.
inline std::size_t min_combined_items(bool has_atomic) { return has_atomic ? 1024 : 4096; }

/// A block table takes this many groups of any packed type, so a table that small needs no sample.
inline constexpr u64 small_table_capacity = 2000;
inline constexpr std::size_t min_binned_updates = 1 << 22;

inline constexpr u32 max_fan_out = 1024;

/// Whole waves of blocks, and enough that the keys of a bin fit a block table.
inline u32 combined_bins(u64 groups, const device_properties& gpu) {
  const u64 waves = max(ceil_div(groups, u64{3000} * gpu.multiprocessors), 2);
  return static_cast<u32>(min(waves * gpu.multiprocessors, max_fan_out - 1));
}

inline constexpr u32 sample_threads = 1024;
inline constexpr u32 sample_size = 8192;

/// A batch goes direct if its sample has fewer distinct keys than this, or fewer that occur once.
inline constexpr u32 direct_insert_distinct = sample_size * 13 / 20;
inline constexpr u32 direct_erase_distinct = sample_size * 2 / 5;
inline constexpr u32 direct_update_singletons = sample_size / 5;

/// With fewer repeats in the sample, a bin has too many keys for a block table.
inline constexpr u32 combined_bin_repeats = 4;

// insert/, erase/ and grow/

/// Small, because a block stays resident until its longest probe ends.
inline constexpr u32 direct_threads = 128;

/// More items for each thread let a block see more repeats, but a small batch needs every block it
/// can get.
inline u32 direct_rounds(std::size_t waves) { return static_cast<u32>(min(max(waves / 8, 1), 16)); }

/// The probes of a warp's lanes diverge, so a batch too small to fill the GPU is spread over more
/// warps, with idle lanes.
inline u32 direct_lane_shift(std::size_t items, std::size_t wave) {
  return min(bit_width(static_cast<u32>(wave / 4 / max(items, 1)) | 1) - 1, 5);
}

/// The grid of a kernel that may turn out to have nothing to do.
inline constexpr std::size_t conditional_waves = 8;

inline constexpr u32 sketch_threads = 512;

/// A batch is partitioned in chunks of this size, or of the table's slot count if that is more.
inline constexpr std::size_t default_chunk = 1 << 27;
inline constexpr double scratch_cells_per_key = 2.4;
inline constexpr u32 scatter_threads = 512;
inline constexpr u32 region_threads = 512;

/// A 48 KB tile gives long runs in each bin, and still fits the shared memory of sm_75.
template <class Cell>
inline constexpr u32 scatter_items = 96 / max(sizeof(Cell), 8);

/// Direct work is fast in a table that L2 holds beside the batch: 32 MiB on an H100.
inline u64 cached_table_bytes(const device_properties& gpu) { return gpu.l2_bytes * 16 / 25; }

/// A random insertion costs as much as streaming this many bytes of the table.
inline constexpr u64 bytes_per_random_insert = 80;

// hit/ and miss/

inline constexpr u32 query_threads = 512;
inline constexpr u32 query_items = 16;
inline constexpr u32 query_tile = query_threads * query_items;
inline constexpr u32 max_sections = query_threads - 1;
inline constexpr std::size_t min_sorted_queries = 1 << 25;

/// About this many keys of a sample repeat when a batch has as many distinct keys as L2 has room
/// for.
inline constexpr u32 cached_lookup_repeats = 50;

/// The part of a table that is searched at a time, while L2 holds it: 14 MiB on an H100.
inline u64 section_bytes(const device_properties& gpu) {
  return max(gpu.l2_bytes * 28 / 100, 1 << 16);
}

// churn/

inline constexpr std::size_t compaction_threads = 1 << 19;

// remap/

inline constexpr std::size_t initial_distinct_labels = 1 << 20;

/// A dense table takes two passes over the map to build, and on the device a round trip to the
/// host.
constexpr u64 min_labels_for_dense(u64 slots, bool on_device) {
  return 4 * slots + (on_device ? 1 << 23 : 1 << 16);
}

}  // namespace cubby::detail::hashing
