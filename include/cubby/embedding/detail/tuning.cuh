// The tuned numbers of the embedding store, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail::embedding {

// embedding_hits/

inline constexpr unsigned group_block_size = 128;
inline constexpr unsigned group_threads_per_sm = 1024;

// embedding/

/// With fewer misses, reading them in place takes less time than listing them.
inline constexpr std::size_t min_listed_misses = 4096;
/// These bound a list's scratch, and a gather's pinned rows. Misses that do not fit are read in
/// place.
inline constexpr std::size_t max_listed_misses = 1 << 21;
inline constexpr std::size_t max_staging_bytes = std::size_t{256} << 20;
/// A batch is cut so that at least this share of it can be listed.
inline constexpr std::size_t keys_per_listed_miss = 4;
inline constexpr std::size_t max_address_bins = 1 << 17;

/// Gathered rows queue behind the scattered reads that are in flight, so those are kept few.
inline constexpr unsigned listed_threads_per_sm = 64;
inline constexpr unsigned listed_rows_per_warp = 4;
inline constexpr unsigned gathered_threads_per_sm = 256;

/// The share of time that may go to trying slower routes again.
inline constexpr double retry_share = 0.005;

/// A warp with at most this many keys is in a latency-bound batch.
inline constexpr u32 latency_bound_keys = 2;

/// The rows that a thread gathers at a time.
inline constexpr u32 gather_chunk = 128;

/// The most changes that go to the device at a time.
inline constexpr std::size_t max_write_round = 1 << 16;

/// The CPU's prefetch distances, for a key's bucket and for its rows.
inline constexpr std::size_t prefetched_keys = 16;
inline constexpr std::size_t prefetched_rows = 4;

// embedding_pooled/

/// The bytes of rows in a slice. The smaller fits in L2, and the larger has enough misses to be
/// worth listing.
inline constexpr std::size_t pooled_hit_bytes = 16 << 20;
inline constexpr std::size_t pooled_miss_bytes = 64 << 20;

/// A longer bag gets a block for every `long_bag_columns` columns.
inline constexpr u32 max_short_bag = 256;
inline constexpr u32 long_bag_columns = 8;
inline constexpr u32 long_bag_tile = 512;
inline constexpr u32 long_bag_fetchers = 256;

// embedding_step/

/// The sorted gradients that a thread adds. Changing it changes the last bits of training.
inline constexpr u32 gradient_chunk = 64;

/// The most bytes of rows that are written back, or evicted, at a time.
inline constexpr std::size_t write_back_bytes = 16 << 20;

/// Each eviction scans the whole table, so it removes at least `max_rows` divided by this.
inline constexpr std::size_t evictions_per_turnover = 32;
inline constexpr std::size_t timestamps_per_row = 4;

// embedding_warm/

inline constexpr u32 max_frequency = 15;
/// Ghost entries count the misses of keys that are not cached, so that a key seen only once evicts
/// nothing.
inline constexpr u32 ghosts_per_set = 32;
/// From its third miss on, a key adds the square of its frequency to its set's age, and at this age
/// the set's counts are halved. So a scan ages nothing, even if it looks each key up twice, and a
/// shift in popularity ages a set fast.
inline constexpr u32 halving_age = 32;

}  // namespace cubby::detail::embedding
