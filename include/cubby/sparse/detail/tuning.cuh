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

/// Scattered reads of x gain more from a large L1 than from many blocks.
inline constexpr int scattered_shared_percent = 25;

/// A plan codes a column in 16 bits, as one of its tile's pages and a place in that.
inline constexpr u32 column_page_bits = 12;
inline constexpr u32 pages_per_tile = 1 << (16 - column_page_bits);

// spmm/

inline constexpr u32 spmm_threads = 128;
/// The columns of X that a thread takes, and the threads that share a row.
inline constexpr u32 spmm_columns = 4;
inline constexpr u32 min_spmm_lanes = 2;
inline constexpr u32 max_spmm_lanes = 16;
/// A column-major X is copied by rows, so many columns at a time, if each row is read more often
/// than this.
inline constexpr u32 spmm_copied_columns = 64;
inline constexpr u32 max_uncopied_reads = 2;
/// A longer row is summed in pieces of this length.
inline constexpr u32 spmm_piece = 128;

// spgemm/

/// A row's weight counts each step along A's row as so many products.
inline constexpr u64 products_per_step = 16;
inline constexpr u64 min_heavy_weight = 1 << 14;
/// A heavy row with more than the whole product's weight divided by this is sorted.
inline constexpr u64 max_row_share = 512;
inline constexpr i64 surveyed_rows = 1024;

/// Rows whose middle columns are further apart share little of what they read.
inline constexpr u32 near_columns = 64;

inline constexpr u32 merged_row_threads = 64;
inline constexpr u32 merged_rows_per_lane = 8;
inline constexpr u32 max_merging_lanes = 16;
inline constexpr u32 max_merged_row_length = 32;
inline constexpr u32 max_merged_products = 2048;
inline constexpr u32 max_staged_merge_bytes = 512;
inline constexpr u32 min_merging_threads = 1 << 15;

inline constexpr u32 product_threads = 64;
inline constexpr u32 min_team_lanes = 4;
inline constexpr u32 min_product_threads = 1 << 18;
/// The rows of B that a team has in flight.
inline constexpr u32 product_rows_at_once = 4;

/// For each warp. A set is not tried for a row with many products for each column that it holds.
inline constexpr u32 small_set_slots = 1024;
inline constexpr u32 large_set_bytes = 16 << 10;
inline constexpr u32 max_products_per_entry = 16;
inline constexpr u32 set_threads_per_sm = 1536;
inline constexpr u64 max_set_share = 8192;
inline constexpr u64 min_passed_products = 128;
inline constexpr u32 max_set_rounds = 8;

inline constexpr u32 bitmap_threads = 256;
inline constexpr u32 bitmap_words = 8192;
/// With more columns for each product, a bitmap takes longer than a set and a sort.
inline constexpr u32 bitmap_columns_per_product = 1024;

/// The entries of the result that a warp sums at once.
inline constexpr u32 min_product_tile = 64;
inline constexpr u32 usual_product_tile = 256;
inline constexpr u32 max_product_tile = 1024;
inline constexpr i64 rows_per_product_tile = 4;
inline constexpr i64 min_product_tiles = 8192;

constexpr u32 product_threads_per_sm(std::size_t entry_bytes) {
  return entry_bytes > 12 ? 768 : 1024;
}

inline constexpr std::size_t host_product_rows = 256;
inline constexpr u32 host_product_tile = 8192;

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

/// The CPU's counting sort cuts a matrix into this many tiles, unless they would be too short.
inline constexpr std::size_t counted_tiles = 64;
inline constexpr std::size_t min_counted_tile = 1 << 16;

inline constexpr u32 entry_threads = 256;
inline constexpr u32 entry_tile_length = 2048;

/// The symmetric fast path is slower than sorting if 3/4 of the sampled entries are further than
/// this from their mirror entries, which then miss L2.
inline constexpr u32 fast_path_samples = 256;
inline constexpr std::size_t near_mirror_bytes = 16 << 20;

/// With more than one entry in so many lacking its mirror entry, sorting is faster than mending.
inline constexpr u32 entries_per_stray = 8;
/// On the device, mending a smaller matrix takes as long as sorting it.
inline constexpr i64 min_mended_entries = 1 << 22;
/// Mending looks up where it is among the strays once for this many entries.
inline constexpr u32 stray_block = 256;

/// An entry writes the offsets of up to this many empty rows before it, which saves searching for
/// them.
inline constexpr u32 max_marked_gap = 128;

/// Every row offset is found by binary search if there are no more rows than this, or if rows are
/// this long on average.
inline constexpr std::size_t searched_rows = 1 << 16;
inline constexpr std::size_t searched_row_length = 128;

}  // namespace cubby::detail::sparse
