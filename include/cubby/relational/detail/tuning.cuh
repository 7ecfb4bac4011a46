// The tuned numbers of the relational calls, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>

namespace cubby::detail {

// key_index/

/// A batch is numbered in chunks that double, so that most of its repeats find their key by a plain
/// lookup.
inline constexpr std::size_t first_chunk_rows = 1 << 18;
inline constexpr std::size_t max_chunk_rows = 1 << 26;

/// With more rows than this for each new key, the chunks grow much faster.
inline constexpr std::size_t settled_rows_per_key = 16;

inline constexpr u32 numbering_threads = 128;
inline constexpr u32 max_numbering_items = 16;

/// An index that lasts for one call spends memory to rehash less often.
inline constexpr std::size_t scratch_index_growth = 4;

// group_by/

inline constexpr u32 group_threads = 1024;
inline constexpr std::size_t fewest_rows_per_block = 4096;
inline constexpr std::size_t sampled_rows = 1 << 17;

/// A sample is trusted if it has this many rows for each group.
inline constexpr std::size_t trusted_rows_per_group = 16;

/// There is always room for this many, in case the sample has overlooked some.
inline constexpr std::size_t spare_groups = 1 << 14;
inline constexpr std::size_t fewest_partitioned_rows = 1 << 21;
inline constexpr std::size_t partitioned_piece_rows = 1 << 27;
inline constexpr std::size_t max_partitioned_row_bytes = 96;

/// A row looks at this many buckets of its block's table before it goes to the global one.
inline constexpr u32 block_probe_limit = 8;

/// A block reads its bin at most this often, for a share of the bin's groups each time.
inline constexpr u32 max_bin_rounds = 4;

/// If this many lanes of a warp have one key, they merge their rows among themselves.
inline constexpr int popular_lanes = 3;

/// The rows that a thread reads at a time.
template <std::size_t RowBytes>
inline constexpr u32 group_items = min(max(64 / RowBytes, 1), 4);

/// Any more would leave L1 too small for the loads in flight.
inline std::size_t block_groups_bytes(const device_properties& gpu) {
  return min(gpu.shared_bytes_per_block, 192 << 10);
}

/// The rows that an ordered reduction takes one after another, and the partial results likewise.
/// Changing it changes the last bits of reproducible sums.
inline constexpr u32 fold_length = 32;

// join/

/// A smaller build side is tried as unique keys without a census.
inline constexpr std::size_t fewest_counted_rows = 1 << 18;

/// The probe row of every such number of pairs is found first, and brackets the search for the
/// others.
inline constexpr std::size_t pairs_per_bracket = 64;

}  // namespace cubby::detail
