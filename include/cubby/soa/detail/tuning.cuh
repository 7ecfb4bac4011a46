// The tuned numbers of the SoA kernels. The benchmarks `transfer/` and `reorder/` set them.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail {

/// A few blocks fill the link to the host, and leave the GPU to other work.
inline std::size_t live_copy_blocks(const device_properties& gpu, bool to_host) {
  return to_host ? 32 : gpu.resident_threads() / default_block;
}

/// Every block that moves rows adds up the totals of the others, so they must be few.
inline constexpr std::size_t most_row_shares = 2048;
/// Each thread adds up so few by itself.
inline constexpr std::size_t few_row_shares = 8;

/// A sort by runs aims at `wanted_runs` of them. It searches every run for every row, so beyond
/// `most_runs` of the longest a radix sort is faster.
inline constexpr u32 shortest_run = 256;
inline constexpr u32 longest_run = 4096;
inline constexpr u32 wanted_runs = 16;
inline constexpr u32 most_runs = 56;
inline constexpr u32 run_block = 1024;
inline constexpr u32 runs_searched_at_once = 8;

inline constexpr u32 digit_block = 512;
inline constexpr u32 digit_items = 8;

}  // namespace cubby::detail
