// The tuned numbers of the shared primitives. The benchmarks `primitives/`, `owners/` and
// `remap_host/` set them.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail {

inline constexpr u32 default_block = 256;

/// Items for each thread of a block that partitions, or that compacts.
inline constexpr u32 partition_items = 8;
inline constexpr u32 compaction_items = 8;

/// A partition gathers its tile through L1, which more resident tiles would overflow.
inline constexpr u32 partition_threads_per_sm = 1280;

/// The CPU threads that an option `threads` gives by default, and at most.
inline constexpr std::size_t max_default_threads = 16;
inline constexpr std::size_t max_threads = 1024;
/// The items that are worth waking a CPU thread for.
inline constexpr std::size_t host_grain = 8192;
/// A radix sort's cursors for this many bits fit the CPU's L1 cache.
inline constexpr int host_digit_bits = 11;
/// A bin of this many keys, and its table, fit the CPU's L2 cache.
inline constexpr std::size_t chained_bin_keys = 4096;

struct staging_shape {
  std::size_t chunk_bytes;
  std::size_t threads;
};

/// Copying pageable memory to and from pinned staging takes many cores to keep up with the link.
inline constexpr staging_shape pageable_staging{2 << 20, 12};
inline constexpr staging_shape pinned_staging{8 << 20, 4};
inline constexpr std::size_t min_threaded_copy_bytes = 8 << 20;
/// Registering this much host memory keeps the driver's lock for about a millisecond.
inline constexpr std::size_t registered_piece_bytes = 16 << 20;
/// Long enough for another thread to wake up and make a small call.
inline constexpr int driver_lock_pause_us = 100;
/// A larger copy on the host is pageable, since the pinned pool would keep its block for good.
inline constexpr std::size_t max_pinned_copy_bytes = 256 << 20;

}  // namespace cubby::detail
