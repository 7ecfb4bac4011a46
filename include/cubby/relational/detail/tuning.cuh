// The tuned numbers of the relational calls, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>

namespace cubby::detail::relational {

// key_index/

/// A batch gets its ids in chunks that double, so that most repeated keys are found by a read-only
/// lookup.
inline constexpr std::size_t first_chunk_rows = 1 << 18;
inline constexpr std::size_t max_chunk_rows = 1 << 26;

/// With more rows than this for each new key, the chunks grow much faster.
inline constexpr std::size_t mostly_hits_rows_per_key = 16;

inline constexpr u32 assign_ids_threads = 128;
inline constexpr u32 max_assign_ids_items = 16;

/// The growth factor of a temporary index, which spends memory to rehash less often.
inline constexpr std::size_t scratch_index_growth = 4;

// group_by/

inline constexpr u32 group_threads = 1024;
inline constexpr std::size_t min_rows_per_block = 4096;
inline constexpr std::size_t sampled_rows = 1 << 17;

/// A sample is trusted if it has this many rows for each group.
inline constexpr std::size_t trusted_rows_per_group = 16;

/// The global table holds at least this many groups, in case the sample has missed some.
inline constexpr std::size_t min_table_groups = 1 << 14;
inline constexpr std::size_t min_partitioned_rows = 1 << 21;
inline constexpr std::size_t partitioned_chunk_rows = 1 << 27;
inline constexpr std::size_t max_partitioned_row_bytes = 96;

/// A row probes this many buckets of the shared-memory table before it spills to the global one.
inline constexpr u32 shared_probe_limit = 8;

/// A bin is read in at most this many passes, each for a subset of its groups.
inline constexpr u32 max_bin_passes = 4;

/// If this many lanes of a warp have one key, they reduce their rows within the warp first.
inline constexpr int hot_key_lanes = 3;

/// The rows that a thread reads at a time.
template <std::size_t RowBytes>
inline constexpr u32 group_items = min(max(64 / RowBytes, 1), 4);

/// Any more would leave L1 too small for the loads in flight.
inline std::size_t shared_table_bytes(const device_properties& gpu) {
  return min(gpu.shared_bytes_per_block, 192 << 10);
}

/// The fan-in of a reproducible reduction: the rows, or partial results, that one thread folds.
/// Changing it changes the last bits of reproducible sums.
inline constexpr u32 fold_length = 32;

// join/

/// A smaller build side is first inserted as if its keys were unique, with no cardinality estimate.
inline constexpr std::size_t min_sketched_rows = 1 << 18;

/// The load-balanced search first finds the probe row of each tile of this many pairs, which bounds
/// the search for the pairs within it.
inline constexpr std::size_t pairs_per_tile = 64;

}  // namespace cubby::detail::relational
