// The tuned numbers of the sparse kernels, each under the benchmarks that set it.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail::sparse {

// geam/

inline constexpr u32 partition_threads = 128;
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
inline constexpr u32 search_merge_items = 4;

/// The unused capacity that each of a result's arrays may keep. For a small result, counting it
/// first or copying it would take as long as the merge.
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
/// A tile boundary may fall this many entries short of its target, which ends its search sooner.
inline constexpr u32 partition_slack = 64;
inline constexpr std::size_t sampled_tiles = 256;

// spmv/

/// A small matrix needs a short chain of dependent loads in each block. A large one needs many
/// blocks, with many loads in flight.
template <bool Splits>
inline constexpr u32 spmv_threads = Splits ? 128 : 256;
template <bool Splits, std::size_t NumberBytes>
inline constexpr u32 spmv_items = NumberBytes > 8   ? 4
                                  : !Splits         ? 8
                                  : NumberBytes > 4 ? 12
                                                    : 20;
inline constexpr u32 spmv_threads_per_sm = 1280;

/// The whole-row kernel's minimum of blocks in `__launch_bounds__`. A bound lets it keep a chunk's
/// wide loads in registers; narrow ones are fastest with none (0).
constexpr u32 whole_row_blocks(std::size_t number_bytes) { return number_bytes > 4 ? 4 : 0; }

/// Above this many entries and rows, a separate partitioning kernel costs less than a search in
/// each block.
inline constexpr std::size_t max_block_search_length = 1 << 22;

/// One block sums a row of this length in about the time that a launch takes.
inline constexpr std::size_t max_unsplit_row = 1 << 15;

/// The longest segment that one thread sums. Changing it, or `assembly_tile`, changes the last bits
/// of results.
inline constexpr int max_serial_segment = 64;

// assembly/

inline constexpr u32 assembly_threads = 256;
inline constexpr u32 assembly_items = 8;
inline constexpr u32 assembly_tile = assembly_threads * assembly_items;
/// A longer run of duplicates is split between tiles, which takes scratch and a second kernel.
inline constexpr u32 max_unsplit_run = 2 * assembly_tile;

/// `from_triplets` sums a longer run with a warp, whose lanes each load `run_items` at a time.
inline constexpr u32 max_serial_run = 32;
inline constexpr u32 run_items = 8;

// transpose/

inline constexpr u32 entry_threads = 256;
inline constexpr u32 entry_tile_length = 2048;

/// The symmetric fast path is slower than sorting if 3/4 of the sampled entries are further than
/// this from their mirror entries, which then miss L2.
inline constexpr u32 fast_path_samples = 256;
inline constexpr std::size_t near_mirror_bytes = 16 << 20;

/// An entry writes the offsets of up to this many empty rows before it, which saves searching for
/// them.
inline constexpr u32 max_marked_gap = 128;

/// Every row offset is found by binary search if there are no more rows than this, or if rows are
/// this long on average.
inline constexpr std::size_t searched_rows = 1 << 16;
inline constexpr std::size_t searched_row_length = 128;

}  // namespace cubby::detail::sparse
