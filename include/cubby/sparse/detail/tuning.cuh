// The tuned numbers of the sparse kernels, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail::sparse {

// geam/

inline constexpr u32 cut_threads = 128;
inline constexpr u32 merge_threads = 128;
inline constexpr u32 merge_items = 15;  // Odd, against bank conflicts.
inline constexpr u32 merge_tile = merge_threads * merge_items;

/// Each thread keeps its values and columns in registers, so wider ones leave room for fewer
/// blocks.
constexpr u32 merge_blocks_per_sm(std::size_t entry_bytes) {
  return entry_bytes > 16 ? 3 : entry_bytes > 12 ? 5 : entry_bytes > 8 ? 7 : 8;
}

/// A tile with no more entries than this for each thread is mostly empty rows, and is merged by
/// searching.
inline constexpr u32 few_merge_items = 4;

/// The spare room that each of a result's arrays may keep. Learning a small result's size first, or
/// copying it, would take as long as the merge.
constexpr std::size_t spare_entries(std::size_t nnz, std::size_t element_bytes) {
  return max(nnz / 8, (4 << 20) / element_bytes);
}

/// Entries for each thread of a `geam_plan`.
inline constexpr u32 plan_items = 4;

// linear_combination/

/// Terms for each pass.
inline constexpr u32 max_terms = 16;
inline constexpr u32 term_threads = 256;
inline constexpr u32 term_items = 7;  // Odd, against bank conflicts.
inline constexpr u32 term_tile = term_threads * term_items;
inline constexpr u32 term_threads_per_sm = 1536;
/// How far a cut may fall short, which ends its search sooner.
inline constexpr u32 cut_slack = 64;
inline constexpr std::size_t sampled_tiles = 256;

// spmv/

/// A small matrix wants a short chain of loads in each block, and a large one many blocks with many
/// loads in flight.
template <bool Splits>
inline constexpr u32 spmv_threads = Splits ? 128 : 256;
template <bool Splits, std::size_t NumberBytes>
inline constexpr u32 spmv_items = NumberBytes > 8   ? 4
                                  : !Splits         ? 8
                                  : NumberBytes > 4 ? 12
                                                    : 20;
inline constexpr u32 spmv_threads_per_sm = 1280;

/// A bound on the blocks of the whole-row kernel lets it hold a chunk's wide loads in registers.
/// With none, 0, it is fastest for narrow ones.
constexpr u32 whole_row_blocks(std::size_t number_bytes) { return number_bytes > 4 ? 4 : 0; }

/// For more entries and rows than this, a launch that finds the cuts costs less than each block's
/// own search.
inline constexpr std::size_t longest_searched_in_blocks = 1 << 22;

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
inline constexpr u32 entry_tile_length = 2048;

/// Mirroring is slower than sorting if three quarters of the images lie further away than L2
/// reaches.
inline constexpr u32 shortcut_samples = 256;
inline constexpr std::size_t near_image_bytes = 16 << 20;

/// An entry marks the starts of this many empty rows before it, so that they need no search.
inline constexpr u32 longest_marked_gap = 128;

/// Row starts are searched for if there are no more rows than this, or they are this long.
inline constexpr std::size_t searched_rows = 1 << 16;
inline constexpr std::size_t searched_row_length = 128;

}  // namespace cubby::detail::sparse
