// The tuned numbers of the SoA kernels. The benchmarks `transfer/` and `reorder/` set them.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail::columnar {

/// A few blocks saturate PCIe, and leave the rest of the GPU to other work.
inline std::size_t batched_copy_blocks(const device_properties& gpu, bool crosses_link) {
  return crosses_link ? 32 : gpu.resident_threads() / default_block;
}

/// Every block of a gather sums the totals of all the others, so the grid must be small.
inline constexpr std::size_t max_row_shares = 2048;
/// Up to this many totals, each thread sums them itself instead of joining a block scan.
inline constexpr std::size_t max_serially_summed_shares = 8;

/// The merge sort aims at `target_runs` sorted runs. It searches every run for every row, so beyond
/// `max_runs` runs of the greatest length the radix sort is faster.
inline constexpr u32 min_run_length = 256;
inline constexpr u32 max_run_length = 4096;
inline constexpr u32 target_runs = 16;
inline constexpr u32 max_runs = 56;
inline constexpr u32 merge_sort_block = 1024;
inline constexpr u32 interleaved_searches = 8;

/// The rows of a thread in a search for segments, and the most blocks.
inline constexpr u32 segment_items = 4;
inline constexpr std::size_t max_segment_shares = 1024;

/// Threads a block, and keys a thread, in the radix sort.
inline constexpr u32 radix_block = 512;
inline constexpr u32 radix_items = 8;
inline constexpr u32 radix_threads_per_sm = 1024;

}  // namespace cubby::detail::columnar
