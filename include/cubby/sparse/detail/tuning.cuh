// The tuned numbers of the sparse kernels, each under the benchmarks that set it.
#pragma once

#include <cstdlib>

#include <cubby/core/detail/device/math.cuh>
#ifndef VARIANT
#define VARIANT 0
#endif
#define SPMV_THREADS 256
#define SPMV_ITEMS 8
#define MIRROR_BLOCKS 8
#define ENTRY_TILE 2048
#if VARIANT == 0
#define TERM_THREADS 256
#define TERM_ITEMS 7
#define TERM_RESIDENT 1536
#define SPMV_BLOCKS 4
#define PREFETCH 1
#elif VARIANT == 1
#define TERM_THREADS 128
#define TERM_ITEMS 15
#define TERM_RESIDENT 1024
#define SPMV_BLOCKS 5
#define PREFETCH 1
#else
#define TERM_THREADS 256
#define TERM_ITEMS 11
#define TERM_RESIDENT 1280
#define SPMV_BLOCKS 5
#define PREFETCH 0
#endif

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

/// A tile with no more entries than this for each thread is mostly empty rows, and is merged by
/// searching.
inline constexpr u32 few_merge_items = 4;

/// The spare room that each of a result's arrays may keep. Learning a small result's size first, or
/// copying it, would take as long as the merge.
constexpr std::size_t spare_entries(std::size_t nnz, std::size_t element_bytes) {
  return greater(nnz / 8, (4 << 20) / element_bytes);
}

/// Entries for each thread of a `geam_plan`.
inline constexpr u32 plan_items = 4;

// linear_combination/

/// Terms for each pass.
inline constexpr u32 max_terms = 16;
inline constexpr u32 term_threads = TERM_THREADS;
inline constexpr u32 term_items = TERM_ITEMS;  // Odd, against bank conflicts.
inline constexpr u32 term_tile = term_threads * term_items;
/// How far a cut may fall short, which ends its search sooner.
inline constexpr u32 cut_slack = 64;
inline constexpr std::size_t sampled_tiles = 256;

// spmv/

inline constexpr u32 spmv_threads = SPMV_THREADS;
inline constexpr u32 spmv_items = SPMV_ITEMS;
inline constexpr u32 spmv_chunk = spmv_threads * spmv_items;

/// A block takes several chunks of a large matrix for one search. It leaves room for its start to
/// move back.
inline i64 spmv_span(std::size_t length) {
  static const int most = getenv("SPAN") ? atoi(getenv("SPAN")) : 8;
  return static_cast<i64>(clamped(length >> 21, 1, most)) * spmv_chunk - 64;
}

/// One block sums a row of this length in about the time that a launch takes.
inline constexpr std::size_t longest_whole_row = 1 << 15;

/// The longest range that one thread sums. Changing it, or an assembly's tile, changes the last
/// bits of results.
inline constexpr int terms_in_order = 64;

// assembly/

inline constexpr u32 assembly_threads = 256;
inline constexpr u32 assembly_items = 8;
inline constexpr u32 assembly_tile = assembly_threads * assembly_items;
/// A plan with a longer run takes scratch and a second kernel.
inline constexpr u32 longest_whole_run = 2 * assembly_tile;

/// `from_triplets` gives a longer run to a warp, whose lanes each fetch `run_items` at a time.
inline constexpr u32 longest_run_alone = 32;
inline constexpr u32 run_items = 8;

// transpose/

inline constexpr u32 entry_threads = 256;
inline constexpr u32 entry_tile_length = ENTRY_TILE;

/// Mirroring is slower than sorting if three quarters of the images lie further away than L2
/// reaches.
inline constexpr u32 shortcut_samples = 256;
inline constexpr std::size_t near_image_bytes = 16 << 20;

/// An entry marks the starts of this many empty rows before it, so that they need no search.
inline constexpr u32 longest_marked_gap = 128;

/// Row starts are searched for if there are no more rows than this, or they are this long.
inline constexpr std::size_t searched_rows = 1 << 16;
inline constexpr std::size_t searched_row_length = 128;

}  // namespace cubby::detail
