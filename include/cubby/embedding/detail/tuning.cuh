// The tuned numbers of the embedding store, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail {

// embedding_hits/

inline constexpr unsigned group_block = 128;
inline constexpr unsigned group_threads_per_sm = 1024;

// embedding/

/// With fewer misses, reading them in place takes less time than a round trip to the CPU.
inline constexpr std::size_t fewest_gathered_misses = 4096;
/// Bounds a gather's pinned rows. Misses that do not fit are read in place.
inline constexpr std::size_t max_staging_bytes = std::size_t{256} << 20;
/// A batch is cut so that at least this share of it can be gathered.
inline constexpr std::size_t keys_per_staged_row = 4;

/// The rows that a thread gathers at a time.
inline constexpr u32 gather_chunk = 128;

/// The most changes that go to the device at a time.
inline constexpr std::size_t max_write_round = 1 << 15;

// embedding_warm/

inline constexpr u32 max_frequency = 15;
/// Keys outside the cache are counted here, each under a fingerprint, so that a key seen only once
/// replaces nothing.
inline constexpr u32 ghosts_per_set = 32;
/// From its third miss on, a key adds the square of its frequency to its set's age, and at this age
/// the set's counts are halved. So a scan ages nothing, even if it looks each key up twice, and a
/// shift in popularity ages a set fast.
inline constexpr u32 halving_age = 32;

}  // namespace cubby::detail
