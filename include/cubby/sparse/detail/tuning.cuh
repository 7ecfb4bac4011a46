// The tuned numbers of the sparse kernels, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail {

// geam/

inline constexpr u32 cut_threads = 128;
inline constexpr u32 merge_threads = 128;
inline constexpr u32 merge_items = 15;  // Odd, against bank conflicts.
inline constexpr u32 merge_tile = merge_threads * merge_items;

/// Each thread keeps its values and columns in registers, so wider ones leave room for fewer
/// blocks.
constexpr u32 merge_blocks_per_sm(std::size_t entry_bytes) {
  return entry_bytes > 16 ? 3 : entry_bytes > 12 ? 5 : 7;
}

/// With fewer cuts the sample is poor, and the round trip for it costs more than a trim.
inline constexpr std::size_t tiles_worth_sampling = 1024;

/// Entries for each thread of a `geam_plan`.
inline constexpr u32 plan_items = 4;

// spmv/

inline constexpr u32 spmv_threads = 128;
inline constexpr u32 spmv_items = 8;
inline constexpr u32 spmv_tile = spmv_threads * spmv_items;
/// The most terms of a row, and partial sums of one, that a lane adds without its warp.
inline constexpr int spmv_terms_alone = 64;
inline constexpr int spmv_partials_alone = 8;

// transpose/

inline constexpr u32 entries_per_warp = 1024;

}  // namespace cubby::detail
