// The device merge: one small kernel partitions the merge path into tiles, and one pass does the
// rest. A block loads its tile's pattern into shared memory, merges it, gets its output offset by
// decoupled look-back, and writes. Every array is read once.
#pragma once

#ifdef __CUDACC__

#include <cub/block/block_scan.cuh>

#include <cubby/sparse/detail/merge/cursor.cuh>
#include <cubby/sparse/detail/merge/tiling.cuh>

namespace cubby::detail::sparse {

/// Marks a boundary at which the input was bad. The tile that begins or ends there reports it.
inline constexpr i64 invalid_row = -1;

/// Finds each tile's start on the merge path, and clears its look-back state. Only the grid's last
/// thread touches `status`, so `begin` may reset it.
template <class Pair, class Begin>
__global__ void __launch_bounds__(partition_threads)
    partition_tiles_kernel(Pair pair, merge_tiles tiles, u32* split_matches, merge_status* status,
                           Begin begin) {
  const std::size_t tile = grid_thread_rank();
  if (tile + 1 == grid_size()) {
    const bool has_valid_ends = pair.has_valid_ends();
    begin();
    if (!has_valid_ends) status->not_canonical = 1;
  }
  bool splits_match = false;
  if (tile <= tiles.count) {
    const i64 position = min(static_cast<i64>(tile * merge_stride), pair.length());
    merge_cursor<Pair> cursor(pair, position);
    tiles.starts[tile] = cursor.coord();
    tiles.states[tile] = 0;
    splits_match = cursor.splits_match();
    // A tile cannot see the columns before it, so the order across a boundary is checked here.
    if (cursor.coord().position() < pair.length()) cursor.next();
    if (!cursor.canonical()) tiles.starts[tile].row = invalid_row;
  }
  const int count = __syncthreads_count(splits_match);
  if (split_matches != nullptr && threadIdx.x == 0) split_matches[blockIdx.x] = count;
}

/// A tile in shared memory: A's columns, B's columns, and then a word for each row, with its start
/// in A in the low 16 bits and in B in the high 16. B's entries are numbered after A's, so
/// merge-path positions begin at `a_count`.
template <class Column>
struct staged_pair {
  using index = int;
  using column_type = Column;
  static constexpr int search_ways = 2;

  const Column* words;
  int a_count;
  int entry_count;
  int row_count;

  [[nodiscard]] __device__ int rows() const { return row_count; }
  [[nodiscard]] __device__ int length() const { return entry_count + row_count; }
  [[nodiscard]] __device__ Column a_column(int i) const { return words[i]; }
  [[nodiscard]] __device__ Column b_column(int i) const { return words[i]; }
  /// Whether neither offset decreases across `row`: tests the sign bits of both 16-bit differences.
  [[nodiscard]] __device__ bool offsets_ascend_at(int row) const {
    return (((words + entry_count)[row + 1] - (words + entry_count)[row]) & 0x80008000) == 0;
  }
  [[nodiscard]] __device__ row_starts<int> starts(int row) const {
    const auto both = static_cast<u32>((words + entry_count)[row]);
    return {static_cast<int>(both & 0xffff), static_cast<int>(both >> 16)};
  }
};

template <class Index, class Offset, class Values, class T>
class tile_merger {
  using Column = typename pattern<Index, Offset>::column_type;
  using offset_word = typename pattern<Index, Offset>::offset_word;
  using block_scan = cub::BlockScan<u32, merge_threads, cub::BLOCK_SCAN_WARP_SCANS>;

  // A source packs an entry's indices in the tile's A and B, 16 bits each.
  static constexpr u32 absent = 0xffff;
  static constexpr u32 row_end = 0xffffffff;
  static constexpr int max_search_entries = search_merge_items * merge_threads;

 public:
  struct storage {
    Column words[merge_tile + 2];
    u32 sources[merge_tile];  // Entries fill it from the front, and row offsets from the back.
    union {
      u32 thread_starts[merge_threads + 1];
      u16 matches_before[max_search_entries + 1];  // Exclusive scan of B's entries that A has too.
    };
    typename block_scan::TempStorage scan;
    u64 entries_before;
  };

  __device__ tile_merger(const pattern_pair<Index, Offset>& pair, const merge_tiles& tiles,
                         storage& shared)
      : pair_(pair), tiles_(tiles), shared_(shared), first_(tiles.starts[blockIdx.x]) {
    const merge_coord<i64> last = tiles.starts[blockIdx.x + 1];
    const merge_coord<i64> size{last.row - first_.row, last.a - first_.a, last.b - first_.b};
    canonical_ = first_.row != invalid_row && size.row >= 0 && size.a >= 0 && size.b >= 0 &&
                 size.position() <= merge_tile;
    tile_ = {shared.words, 0, 0, 0};
    if (!canonical_) return;
    tile_ = {shared.words, static_cast<int>(size.a), static_cast<int>(size.a + size.b),
             static_cast<int>(size.row)};
  }

  __device__ void run(const Values& all_values, const merge_output<T, Index, Offset>& out,
                      merge_status* status) {
    stage();
    if constexpr (sizeof(typename Values::result) > 1) {
      prefetch(all_values.a + first_.a, tile_.a_count);
      prefetch(all_values.b + first_.b, tile_.entry_count - tile_.a_count);
    }
    __syncthreads();
    const bool is_mostly_empty = tile_.entry_count <= max_search_entries;
    u32 count = is_mostly_empty ? merge_by_search() : merge();
    if (__syncthreads_or(!canonical_) != 0) {
      status->not_canonical = 1;
      tile_.row_count = 0;
      count = 0;
    }

    if (is_mostly_empty) {
      write<search_merge_items>(all_values, out, count, status);
    } else {
      write<merge_items>(all_values, out, count, status);
    }
    const u32 kept = out.count_that_fits(shared_.entries_before, count);
    const Offset first_offset = out.offset_for(shared_.entries_before);
    Offset* offsets = opaque(out.offsets + first_.row + 1);
    for (int row = threadIdx.x; row < tile_.row_count; row += merge_threads)
      offsets[row] = first_offset + min(shared_.sources[merge_tile - 1 - row], kept);
    if (grid_thread_rank() == 0) out.offsets[0] = out.offset_for(0);
  }

 private:
  /// Computes and writes the tile's entries. The values are loaded first, to overlap the look-back.
  template <u32 Items>
  __device__ void write(const Values& all_values, const merge_output<T, Index, Offset>& out,
                        u32 count, merge_status* status) {
    const Values values = all_values.from(first_.a, first_.b - tile_.a_count);
    typename Values::result results[Items];
    Column found_columns[Items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x; i < Items; ++i, k += merge_threads) {
      const u32 source = k < count ? shared_.sources[k] : row_end;
      const u32 a = source & absent;
      const u32 b = source >> 16;
      results[i] = values(a != absent, a, b != absent, b);
      found_columns[i] = k < count ? shared_.words[min(a, b)] + out.base : 0;
    }
    if (threadIdx.x < warp_size) {
      const u64 found = look_back(tiles_.states, tile_count_, status);
      if (threadIdx.x == 0) shared_.entries_before = found;
    }
    __syncthreads();

    const u64 before = shared_.entries_before;
    const u32 kept = out.count_that_fits(before, count);
    Index* columns = opaque(out.columns + before + threadIdx.x);
    T* written = opaque(out.values + before + threadIdx.x);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x; i < Items; ++i, k += merge_threads) {
      if (k >= kept) continue;
      columns[i * merge_threads] = static_cast<Index>(found_columns[i]);
      written[i * merge_threads] = Values::finish(results[i]);
    }
  }

  template <class V>
  static __device__ void prefetch(const V* values, int count) {
    prefetch_block<merge_threads>(values, count * sizeof(V));
  }

  /// Loads the tile's pattern into shared memory. The columns' loads are all issued before their
  /// first store, so that they overlap.
  __device__ void stage() {
    const Index* a = opaque(pair_.a.columns + first_.a + threadIdx.x);
    const Index* b = opaque(pair_.b.columns + first_.b + threadIdx.x - tile_.a_count);
    Column columns[merge_items];
    CUBBY_DETAIL_UNROLL
    for (int i = 0, k = threadIdx.x; i < static_cast<int>(merge_items); ++i, k += merge_threads) {
      if (k < tile_.entry_count)
        columns[i] = static_cast<Column>((k < tile_.a_count ? a : b)[i * merge_threads]);
    }

    const u32 b_count = tile_.entry_count - tile_.a_count;
    const Offset* a_offsets = pair_.a.offsets + first_.row + 1;
    const Offset* b_offsets = pair_.b.offsets + first_.row + 1;
    if (tile_.row_count > static_cast<int>(3 * merge_threads)) {
      prefetch(a_offsets, tile_.row_count);
      prefetch(b_offsets, tile_.row_count);
    }
    const offset_word a_origin = static_cast<offset_word>(first_.a) + pair_.a.base;
    const offset_word b_origin = static_cast<offset_word>(first_.b) + pair_.b.base;
#pragma unroll 4
    for (int row = threadIdx.x; row < tile_.row_count; row += merge_threads) {
      const offset_word a_end = static_cast<offset_word>(a_offsets[row]) - a_origin;
      const offset_word b_end = static_cast<offset_word>(b_offsets[row]) - b_origin;
      canonical_ &= a_end <= static_cast<u32>(tile_.a_count) && b_end <= b_count;
      shared_.words[tile_.entry_count + 1 + row] =
          min(static_cast<u32>(a_end), tile_.a_count) |
          (min(static_cast<u32>(b_end), b_count) + tile_.a_count) << 16;
    }
    if (threadIdx.x == 0) {
      shared_.words[tile_.entry_count] = tile_.a_count << 16;
      shared_.words[tile_.length() + 1] = shared_.thread_starts[merge_threads] =
          tile_.a_count | tile_.entry_count << 16;
    }

    CUBBY_DETAIL_UNROLL
    for (int i = 0, k = threadIdx.x; i < static_cast<int>(merge_items); ++i, k += merge_threads) {
      if (k < tile_.entry_count) {
        const Column column = columns[i] - (k < tile_.a_count ? pair_.a.base : pair_.b.base);
        shared_.words[k] = min(column, pair_.a.cols);
        canonical_ &= column < pair_.a.cols;
      }
    }
  }

  /// Later tiles wait for the count, so it is published before the offsets are checked.
  __device__ void publish_and_check_offsets() {
    publish_count(tiles_.states, tile_count_);
    CUBBY_DETAIL_NO_UNROLL
    for (int row = threadIdx.x; row < tile_.row_count; row += merge_threads)
      canonical_ &= tile_.offsets_ascend_at(row);
  }

  /// Fills `sources`, publishes the tile's entry count, and returns it.
  __device__ u32 merge() {
    const int begin = min(static_cast<int>(threadIdx.x * merge_items), tile_.length());
    const int end = min(begin + static_cast<int>(merge_items), tile_.length()) + tile_.a_count;
    merge_cursor<staged_pair<Column>> cursor(tile_, begin + tile_.a_count);
    const int first_row = cursor.coord().row;
    shared_.thread_starts[threadIdx.x] = cursor.coord().a | cursor.coord().b << 16;

    u32 sources[merge_items]{};
    u32 steps = 0;
    u32 matched_steps = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < merge_items; ++i) {
      if (cursor.coord().position() >= end) break;
      const auto item = cursor.next();
      sources[i] =
          __byte_perm(item.from_a ? item.a : absent, item.from_b ? item.b : absent, 0x5410);
      steps = i + 1;
      if (Values::intersect && item.is_kept(true)) matched_steps |= 1U << i;
    }
    const u32 count =
        Values::intersect ? popcount(matched_steps) : steps - (cursor.coord().row - first_row);

    u32 next = 0;
    block_scan(shared_.scan).ExclusiveSum(count, next, tile_count_);
    publish_and_check_offsets();
    // With unsorted input, this thread's serial merge may not end where the next thread's began.
    canonical_ &=
        cursor.canonical() && shared_.thread_starts[threadIdx.x + 1] ==
                                  static_cast<u32>(cursor.coord().a | cursor.coord().b << 16);
    if (!canonical_) return tile_count_;

    u32 back = merge_tile - 1 - first_row;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < merge_items; ++i) {
      const bool ends = sources[i] == row_end;
      if (Values::intersect && !ends && (matched_steps >> i & 1) == 0) continue;
      if (i < steps) shared_.sources[ends ? back : next] = ends ? next : sources[i];
      ends ? --back : ++next;
    }
    return tile_count_;
  }

  /// `merge` for a tile that is mostly empty rows, which a cursor would have to step through. Each
  /// entry searches for its row, and then for its column on the other side.
  __device__ u32 merge_by_search() {
    int others[search_merge_items]{};
    u32 matches = 0;
    u32 thread_matches = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < search_merge_items; ++i) {
      const auto k = static_cast<int>(threadIdx.x * search_merge_items + i);
      if (k >= tile_.entry_count) break;
      const bool in_a = k < tile_.a_count;
      const auto own_side = [&](const row_starts<int>& at) { return in_a ? at.a : at.b; };
      const auto other_side = [&](const row_starts<int>& at) { return in_a ? at.b : at.a; };
      const int row = partition_point(0, tile_.row_count,
                                      [&](int r) { return own_side(tile_.starts(r + 1)) <= k; });
      const row_starts<int> begin = tile_.starts(row);
      const int end = other_side(tile_.starts(row + 1));
      const Column column = shared_.words[k];
      canonical_ &= k == own_side(begin) || (k > own_side(begin) && shared_.words[k - 1] < column);
      others[i] =
          partition_point(other_side(begin), end, [&](int j) { return shared_.words[j] < column; });
      if (others[i] >= end || shared_.words[others[i]] != column) continue;
      matches |= 1U << i;
      thread_matches += in_a ? 0 : 1;
    }

    u32 prefix = 0;
    u32 total_matches = 0;
    block_scan(shared_.scan).ExclusiveSum(thread_matches, prefix, total_matches);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x * search_merge_items; i < search_merge_items; ++i, ++k) {
      shared_.matches_before[k] = static_cast<u16>(prefix);
      if (static_cast<int>(k) >= tile_.a_count) prefix += matches >> i & 1;
    }
    if (threadIdx.x == 0)
      shared_.matches_before[max_search_entries] = static_cast<u16>(total_matches);
    tile_count_ = Values::intersect ? total_matches : tile_.entry_count - total_matches;
    publish_and_check_offsets();
    if (__syncthreads_and(canonical_) == 0) return tile_count_;

    // The output index for these indices in A and in B.
    const auto out_index = [&](int a, int b) -> u32 {
      return Values::intersect ? shared_.matches_before[b]
                               : a + b - tile_.a_count - shared_.matches_before[b];
    };
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < search_merge_items; ++i) {
      const auto k = static_cast<int>(threadIdx.x * search_merge_items + i);
      const bool is_match = (matches >> i & 1) != 0;
      if (k >= tile_.entry_count || (Values::intersect && !is_match)) continue;
      if (k < tile_.a_count) {
        shared_.sources[out_index(k, others[i])] = k | (is_match ? others[i] : absent) << 16;
      } else if (!is_match) {
        shared_.sources[out_index(others[i], k)] = absent | k << 16;
      }
    }
    for (int row = threadIdx.x; row < tile_.row_count; row += merge_threads) {
      const row_starts<int> end = tile_.starts(row + 1);
      shared_.sources[merge_tile - 1 - row] = out_index(end.a, end.b);
    }
    return tile_count_;
  }

  const pattern_pair<Index, Offset>& pair_;
  const merge_tiles& tiles_;
  storage& shared_;
  merge_coord<i64> first_;
  staged_pair<Column> tile_;
  u32 tile_count_ = 0;
  /// False once this thread has seen an unsorted, duplicate or out-of-range column, or a bad
  /// offset.
  bool canonical_;
};

template <class Index, class Offset, class Values, class T>
__global__ void __launch_bounds__(merge_threads,
                                  merge_blocks_per_sm(sizeof(typename Values::result) +
                                                      sizeof(Index)))
    merge_kernel(pattern_pair<Index, Offset> pair, merge_tiles tiles, Values values,
                 merge_output<T, Index, Offset> out, merge_status* status) {
  using merger = tile_merger<Index, Offset, Values, T>;
  __shared__ typename merger::storage shared;
  merger(pair, tiles, shared).run(values, out, status);
}

/// `split_matches`, unless null, receives a count for each `partition_threads` tiles. `begin()`
/// runs once, before anything is written to `status`.
template <class Pair, class Begin>
void partition_tiles(const call<device_space>& call, const Pair& pair, const merge_tiles& tiles,
                     bool /*intersect*/, u32* split_matches, merge_status* status,
                     const Begin& begin) {
  launch(call, partition_tiles_kernel<Pair, Begin>,
         {blocks_for(tiles.count + 1, partition_threads), partition_threads}, pair, tiles,
         split_matches, status, begin);
}

/// Needs `partition_tiles` before every run.
template <class Index, class Offset, class Values, class T>
void merge_tiles_into(const call<device_space>& call, const pattern_pair<Index, Offset>& pair,
                      const merge_tiles& tiles, const Values& values,
                      const merge_output<T, Index, Offset>& out, merge_status* status) {
  launch(call, merge_kernel<Index, Offset, Values, T>, {tiles.count, merge_threads}, pair, tiles,
         values, out, status);
}

}  // namespace cubby::detail::sparse

#endif
