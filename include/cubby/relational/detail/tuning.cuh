// The tuned numbers of the relational calls, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>
#include <cubby/core/space.cuh>

namespace cubby::detail::relational {

// key_index/

/// A batch gets its ids in chunks that double, so that most repeated keys are found by a read-only
/// lookup.
inline constexpr std::size_t first_chunk_rows = 1 << 18;
inline constexpr std::size_t max_chunk_rows = 1 << 26;

/// Up to here one CPU thread inserts, since it needs no atomics, estimate or reordering.
inline constexpr std::size_t max_serial_rows = 1 << 16;

/// With more rows than this for each new key, the chunks grow much faster.
inline constexpr std::size_t mostly_hits_rows_per_key = 16;

inline constexpr u32 assign_ids_threads = 128;
inline constexpr u32 max_assign_ids_items = 16;

/// The growth factor of a temporary index, which spends memory to rehash less often.
inline constexpr std::size_t scratch_index_growth = 4;

// group_by/

/// The rows that a thread aggregates at a time.
template <class Space>
inline constexpr u32 group_items = is_device<Space> ? 8 : 32;

/// With fewer rows, a table for all of them costs less than estimating the groups.
template <class Space>
inline constexpr std::size_t min_sampled_rows = is_device<Space> ? 1 << 21 : 1 << 14;
inline constexpr std::size_t max_unsampled_table_bytes = 64 << 20;
inline constexpr std::size_t sampled_rows = 1 << 18;

/// A sample is trusted if it has this many rows for each group.
inline constexpr std::size_t trusted_rows_per_group = 16;

/// A sample this many times smaller tells whether a few groups have most of the rows.
inline constexpr std::size_t hot_sample_ratio = 16;

/// The global table holds at least this many groups, in case the sample has missed some.
inline constexpr std::size_t min_table_groups = 1 << 14;

/// A table that is sized by an estimate counts as full at a probe of the second
/// length, and probes from the first length on check whether it does.
inline constexpr u32 short_probe_length = 8;
inline constexpr u32 max_probe_length = 256;

inline constexpr std::size_t min_rows_per_block = 2048;
inline constexpr std::size_t max_privatized_groups = 256;
inline constexpr std::size_t max_private_copies = 256;
inline constexpr std::size_t spare_buckets_per_group = 8;

/// A block's table. Any more would leave L1 too small for the loads in flight.
inline std::size_t group_table_bytes(const device_properties& gpu) {
  return min(gpu.shared_bytes_per_block - 1024, std::size_t{192} << 10);
}

/// A block asks L2 for this many columns of a tile while it probes.
inline constexpr u32 prefetched_columns = 2;

/// If this many lanes have their neighbour's group, the warp adds up its floats before the atomics.
inline constexpr int clustered_lanes = 8;

inline constexpr u32 partition_threads = 1024;
inline constexpr u32 partition_tile_items = 16;
inline constexpr u32 max_histogram_bits = 15;
inline constexpr std::size_t min_bin_rows = 1 << 15;

/// With more bins, a tile's runs are so short that two passes cost less.
inline constexpr u32 max_single_pass_bits = 9;

/// More rows are partitioned in chunks, to bound the scratch, unless they have too few for a group.
inline constexpr std::size_t partitioned_chunk_rows = 1 << 28;
inline constexpr std::size_t min_chunk_rows_per_group = 32;

/// One kernel orders up to this many groups of this many rows, and a radix sort any others.
inline constexpr std::size_t max_ranked_groups = 1 << 15;
inline constexpr std::size_t max_ranked_rows = 1 << 23;

/// Wide keys are aggregated in row order, by atomics, if at most this many rows repeat one.
inline std::size_t max_repeated_rows(std::size_t rows) { return rows / 16 + 1024; }

/// Host columns go to the device in chunks of this size, if they are over twice that.
template <class Space>
inline constexpr std::size_t usual_chunk_bytes = is_device<Space> ? 256 << 20 : 0;

/// The CPU prefetches from a table with more slots than this.
inline constexpr std::size_t max_cached_slots = 1 << 15;

/// The rows for which the CPU threads find slots before each updates its own groups.
inline constexpr std::size_t host_chunk_rows = 1 << 20;

/// The fan-in of a reproducible reduction: the rows, or partial results, that one thread folds.
/// Changing it changes the last bits of reproducible sums.
inline constexpr u32 fold_length = 32;

// join/

/// A smaller build side is first inserted as if its keys were unique, with no cardinality estimate.
inline constexpr std::size_t min_sketched_rows = 1 << 18;

/// The load-balanced search first finds the probe row of each tile of this many pairs, which bounds
/// the search for the pairs within it.
inline constexpr std::size_t pairs_per_tile = 64;

/// The rows that a GPU thread takes when it compacts the matches, codes keys, or finds their range.
inline constexpr u32 selected_items = 16;
inline constexpr u32 coded_items = 4;
inline constexpr u32 measured_items = 8;

/// With no more tiles than this, each adds up the counts before its own, which saves the scan.
template <class Space>
inline constexpr std::size_t max_unscanned_tiles = is_device<Space> ? 2048 : 32;

/// Up to this many rows, launches and waits cost more than the work, so a join makes the fewest.
template <class Space>
inline constexpr std::size_t small_join_rows = is_device<Space> ? 1 << 21 : 1 << 12;

/// A result that was written before it was counted is kept if it fills half its memory, give or
/// take this many rows.
inline constexpr std::size_t max_spare_rows = 1 << 14;

// join_columns/

/// A join builds on its left side if the right one has this many times its rows. The pairs must
/// then be sorted, so it starts again if there are too many for each right row.
inline constexpr std::size_t mirrored_join_ratio = 4;
inline constexpr std::size_t max_sorted_pairs_per_row = 2;

/// A warp waits for its longest probe, so a table of row numbers is sparse while that is cheap.
constexpr std::size_t row_table_slots(std::size_t rows) { return rows * (rows <= 1 << 21 ? 3 : 2); }

/// Codes index an array if that stays in the cache, and is not much larger than a hash table.
inline constexpr std::size_t max_dense_words = 1 << 23;
inline constexpr std::size_t dense_words_per_row = 8;

/// A larger table is probed by the bulk lookup, which needs the codes in memory.
template <class Space>
inline constexpr std::size_t max_direct_probe_bytes = is_device<Space> ? 128 << 20 : 512 << 10;

/// The probe rows that can match nothing are spread over this many spare codes.
inline constexpr u32 absent_codes = 1 << 24;

/// Up to this many rows are kept as a set, of half a table's size, if only membership matters.
template <class Space>
inline constexpr std::size_t max_set_rows = is_device<Space> ? 1 << 23 : 1 << 15;

}  // namespace cubby::detail::relational
