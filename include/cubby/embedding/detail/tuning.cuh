// The tuned numbers of the embedding store, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail::embedding {

// embedding_hits/

inline constexpr unsigned group_block_size = 128;
inline constexpr unsigned group_threads_per_sm = 1024;

/// The device tier's hash table.
inline constexpr std::size_t heads_per_row = 2;
inline constexpr std::size_t min_heads = 256;
inline constexpr u32 heads_per_stripe = 4;
inline constexpr u32 max_quick_steps = 16;

// embedding/

/// With fewer misses, reading them in place takes less time than listing them. From this many on,
/// judged from recent large batches, a lookup takes the route that `route_timer` finds fastest.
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

// embedding_training/

inline constexpr u32 pooling_threads = 128;
inline constexpr u32 long_bag_threads = 1024;
/// So few bags, of this length on average, are looked up first and summed afterwards.
inline constexpr std::size_t max_long_bags = 32;
inline constexpr std::size_t min_long_bag = 4096;
inline constexpr u32 pooling_shared_bytes = 32 << 10;
inline constexpr std::size_t pooled_keys_per_block = 256;
inline constexpr u32 pooled_rows_at_once = 4;
inline constexpr unsigned in_place_threads_per_sm = 1024;
/// For a block, and for the batch that is worth a second launch.
inline constexpr std::size_t max_keys_in_place = 1024;
inline constexpr std::size_t second_pass_blocks_per_sm = 32;
inline constexpr std::size_t min_batch_in_place = 1 << 15;
inline constexpr std::size_t pooled_keys_per_group = 16;
inline constexpr std::size_t host_pooled_keys = 1024;

/// A pooled lookup's scratch for the rows of its misses, and for long bags or oversized tiles.
inline constexpr std::size_t max_pooled_miss_bytes = 128 << 20;
inline constexpr std::size_t max_pooling_scratch_bytes = 64 << 20;

/// The fan-in of the tree that sums a key's gradients. Changing it changes the last bits of
/// training.
inline constexpr u32 gradient_fan_in = 32;
/// The rows of gradients that a lane has in flight.
inline constexpr u32 gradients_at_once = 3;

inline constexpr unsigned step_threads_per_sm = 1024;
inline constexpr unsigned step_keys_per_warp = 32;
/// A warp asks L2 for the row that it will update so many turns later.
inline constexpr u32 prefetched_rows_ahead = 2;
/// The rows on the host that a step changes at once.
inline constexpr std::size_t updated_host_rows = 2048;

/// The positions of a batch for which a lookup leaves its slots to a step.
inline constexpr std::size_t rows_per_slot_hint = 4;
inline constexpr std::size_t max_slot_hints = 1 << 22;

inline constexpr unsigned prefetch_threads_per_sm = 256;

/// The reserve that `_async` steps have by default.
inline constexpr std::size_t budget_per_reserve_byte = 8;
inline constexpr std::size_t max_default_reserve_bytes = 64 << 20;

/// A budget is cut into at least this many pages for each size of row.
inline constexpr std::size_t min_pages_per_pool = 64;
inline constexpr std::size_t max_page_bytes = 8 << 20;

// embedding_beside_write/

/// The most bytes of rows that are staged for a write, or read for an export, at a time.
inline constexpr std::size_t staged_row_bytes = 16 << 20;
/// The rows that a write has on their way to the host at once. That fills the link, and leaves
/// most of the device to lookups.
inline constexpr std::size_t host_rows_in_flight = 1024;
/// The slots and cells that an export scans at a time.
inline constexpr std::size_t scanned_entries = 1 << 21;

/// Each eviction scans the whole table, so it removes at least `max_rows` divided by this.
inline constexpr std::size_t evictions_per_turnover = 32;
inline constexpr std::size_t timestamps_per_row = 4;

// embedding_warm/

/// The slots that can take rows from the host, for each row that is only there.
inline constexpr u32 open_slots_per_host_row = 2;

inline constexpr u32 max_frequency = 15;
/// A prefetched row starts at least here, so that a key that is seen once does not replace it.
inline constexpr u32 prefetched_frequency = 2;
/// Ghost entries count the misses of keys that are not on the device, so that a key seen only once
/// evicts nothing.
inline constexpr u32 ghosts_per_set = 32;
/// From its third miss on, a key adds the square of its frequency to its set's age, and at this age
/// the set's counts are halved. So a scan ages nothing, even if it looks each key up twice, and a
/// shift in popularity ages a set fast.
inline constexpr u32 halving_age = 32;

}  // namespace cubby::detail::embedding
