// The device merge: one small kernel cuts the sequence into tiles, and one pass does the rest. A
// block stages its tile's pattern, merges it, learns its place in the output by decoupled
// look-back, and writes. Every array is read once.
#pragma once

#ifdef __CUDACC__

#include <cub/block/block_scan.cuh>

#include <cubby/sparse/detail/merge/cursor.cuh>
#include <cubby/sparse/detail/merge/tiling.cuh>

namespace cubby::detail::sparse {

/// Marks a cut that met a fault, for the tile that begins or ends there to report.
inline constexpr i64 bad_cut_row = -1;

/// Only the grid's last thread touches `status`, so `begin` may reset it.
template <class Pair, class Begin>
__global__ void __launch_bounds__(cut_threads)
    cut_tiles_kernel(Pair pair, merge_tiles tiles, u32* parted_pairs, merge_status* status,
                     Begin begin) {
  const std::size_t tile = grid_thread_rank();
  if (tile + 1 == grid_size()) {
    const bool has_sound_ends = pair.has_sound_ends();
    begin();
    if (!has_sound_ends) status->not_canonical = 1;
  }
  bool parted = false;
  if (tile <= tiles.count) {
    const i64 position = min(static_cast<i64>(tile * merge_stride), pair.length());
    merge_cursor<Pair> cursor(pair, position);
    tiles.starts[tile] = cursor.place();
    tiles.states[tile] = 0;
    parted = cursor.parted_pair();
    // A tile cannot see the columns before it, so the order across the cut is checked here.
    if (cursor.place().position() < pair.length()) cursor.next();
    if (!cursor.canonical()) tiles.starts[tile].row = bad_cut_row;
  }
  const int count = __syncthreads_count(parted);
  if (parted_pairs != nullptr && threadIdx.x == 0) parted_pairs[blockIdx.x] = count;
}

/// A tile in shared memory: A's columns, B's columns, then both row starts packed into one word.
/// B's entries are numbered on from A's, so positions begin at `a_count`.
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
  [[nodiscard]] __device__ bool ascends_at(int row) const {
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

  // A source names an entry's places in the tile's A and B, 16 bits each.
  static constexpr u32 nowhere = 0xffff;
  static constexpr u32 row_end = 0xffffffff;
  static constexpr int few_entries = few_merge_items * merge_threads;

 public:
  struct storage {
    Column words[merge_tile + 2];
    u32 sources[merge_tile];  // From the front. Row ends, as entry counts, fill it from the back.
    union {
      u32 thread_starts[merge_threads + 1];
      u16 shared_before[few_entries + 1];  // Of B's entries, those that A has too.
    };
    typename block_scan::TempStorage scan;
    u64 entries_before;
  };

  __device__ tile_merger(const pattern_pair<Index, Offset>& pair, const merge_tiles& tiles,
                         storage& shared)
      : pair_(pair), tiles_(tiles), shared_(shared), first_(tiles.starts[blockIdx.x]) {
    const merge_place<i64> last = tiles.starts[blockIdx.x + 1];
    const merge_place<i64> size{last.row - first_.row, last.a - first_.a, last.b - first_.b};
    canonical_ = first_.row != bad_cut_row && size.row >= 0 && size.a >= 0 && size.b >= 0 &&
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
    const bool has_few = tile_.entry_count <= few_entries;
    u32 count = has_few ? merge_few() : merge();
    if (__syncthreads_or(!canonical_) != 0) {
      status->not_canonical = 1;
      tile_.row_count = 0;
      count = 0;
    }

    if (has_few) {
      write<few_merge_items>(all_values, out, count, status);
    } else {
      write<merge_items>(all_values, out, count, status);
    }
    const u32 room = out.room(shared_.entries_before, count);
    const Offset first_offset = out.offset_for(shared_.entries_before);
    Offset* offsets = opaque(out.offsets + first_.row + 1);
    for (int row = threadIdx.x; row < tile_.row_count; row += merge_threads)
      offsets[row] = first_offset + min(shared_.sources[merge_tile - 1 - row], room);
    if (grid_thread_rank() == 0) out.offsets[0] = out.offset_for(0);
  }

 private:
  /// The values' loads are in flight while the look-back waits.
  template <u32 Items>
  __device__ void write(const Values& all_values, const merge_output<T, Index, Offset>& out,
                        u32 count, merge_status* status) {
    const Values values = all_values.from(first_.a, first_.b - tile_.a_count);
    typename Values::result results[Items];
    Column found_columns[Items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x; i < Items; ++i, k += merge_threads) {
      const u32 source = k < count ? shared_.sources[k] : row_end;
      const u32 a = source & nowhere;
      const u32 b = source >> 16;
      results[i] = values(a != nowhere, a, b != nowhere, b);
      found_columns[i] = k < count ? shared_.words[min(a, b)] + out.base : 0;
    }
    if (threadIdx.x < warp_size) {
      const u64 found = look_back(tiles_.states, own_count_, status);
      if (threadIdx.x == 0) shared_.entries_before = found;
    }
    __syncthreads();

    const u64 before = shared_.entries_before;
    const u32 room = out.room(before, count);
    Index* columns = opaque(out.columns + before + threadIdx.x);
    T* written = opaque(out.values + before + threadIdx.x);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x; i < Items; ++i, k += merge_threads) {
      if (k >= room) continue;
      columns[i * merge_threads] = static_cast<Index>(found_columns[i]);
      written[i * merge_threads] = Values::finish(results[i]);
    }
  }

  template <class V>
  static __device__ void prefetch(const V* values, int count) {
    prefetch_block<merge_threads>(values, count * sizeof(V));
  }

  /// Issues every load before the first store, so that they overlap.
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

  /// Publishes the tile's entry count. Later tiles wait for that, so this check comes after it.
  __device__ void publish_and_check_offsets() {
    publish_count(tiles_.states, own_count_);
    CUBBY_DETAIL_NO_UNROLL
    for (int row = threadIdx.x; row < tile_.row_count; row += merge_threads)
      canonical_ &= tile_.ascends_at(row);
  }

  /// Fills `sources`, publishes the tile's entry count, and returns it.
  __device__ u32 merge() {
    const int begin = min(static_cast<int>(threadIdx.x * merge_items), tile_.length());
    const int end = min(begin + static_cast<int>(merge_items), tile_.length()) + tile_.a_count;
    merge_cursor<staged_pair<Column>> cursor(tile_, begin + tile_.a_count);
    const int first_row = cursor.place().row;
    shared_.thread_starts[threadIdx.x] = cursor.place().a | cursor.place().b << 16;

    u32 sources[merge_items]{};
    u32 steps = 0;
    u32 shared_steps = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < merge_items; ++i) {
      if (cursor.place().position() >= end) break;
      const auto item = cursor.next();
      sources[i] =
          __byte_perm(item.from_a ? item.a : nowhere, item.from_b ? item.b : nowhere, 0x5410);
      steps = i + 1;
      if (Values::intersect && item.is_kept(true)) shared_steps |= 1U << i;
    }
    const u32 count =
        Values::intersect ? popcount(shared_steps) : steps - (cursor.place().row - first_row);

    u32 next = 0;
    block_scan(shared_.scan).ExclusiveSum(count, next, own_count_);
    publish_and_check_offsets();
    // With rows out of order, a walk need not end where the next thread's search began.
    canonical_ &=
        cursor.canonical() && shared_.thread_starts[threadIdx.x + 1] ==
                                  static_cast<u32>(cursor.place().a | cursor.place().b << 16);
    if (!canonical_) return own_count_;

    u32 back = merge_tile - 1 - first_row;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < merge_items; ++i) {
      const bool ends = sources[i] == row_end;
      if (Values::intersect && !ends && (shared_steps >> i & 1) == 0) continue;
      if (i < steps) shared_.sources[ends ? back : next] = ends ? next : sources[i];
      ends ? --back : ++next;
    }
    return own_count_;
  }

  /// `merge` for a tile that is mostly empty rows, which a cursor would have to step through. Each
  /// entry searches for its row, and then for its column on the other side.
  __device__ u32 merge_few() {
    int others[few_merge_items]{};
    u32 matches = 0;
    u32 own_shared = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < few_merge_items; ++i) {
      const auto k = static_cast<int>(threadIdx.x * few_merge_items + i);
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
      own_shared += in_a ? 0 : 1;
    }

    u32 shared = 0;
    u32 all_shared = 0;
    block_scan(shared_.scan).ExclusiveSum(own_shared, shared, all_shared);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x * few_merge_items; i < few_merge_items; ++i, ++k) {
      shared_.shared_before[k] = static_cast<u16>(shared);
      if (static_cast<int>(k) >= tile_.a_count) shared += matches >> i & 1;
    }
    if (threadIdx.x == 0) shared_.shared_before[few_entries] = static_cast<u16>(all_shared);
    own_count_ = Values::intersect ? all_shared : tile_.entry_count - all_shared;
    publish_and_check_offsets();
    if (__syncthreads_and(canonical_) == 0) return own_count_;

    // The entries of the result that come before these places in A and in B.
    const auto place = [&](int a, int b) -> u32 {
      return Values::intersect ? shared_.shared_before[b]
                               : a + b - tile_.a_count - shared_.shared_before[b];
    };
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < few_merge_items; ++i) {
      const auto k = static_cast<int>(threadIdx.x * few_merge_items + i);
      const bool is_shared = (matches >> i & 1) != 0;
      if (k >= tile_.entry_count || (Values::intersect && !is_shared)) continue;
      if (k < tile_.a_count) {
        shared_.sources[place(k, others[i])] = k | (is_shared ? others[i] : nowhere) << 16;
      } else if (!is_shared) {
        shared_.sources[place(others[i], k)] = nowhere | k << 16;
      }
    }
    for (int row = threadIdx.x; row < tile_.row_count; row += merge_threads) {
      const row_starts<int> end = tile_.starts(row + 1);
      shared_.sources[merge_tile - 1 - row] = place(end.a, end.b);
    }
    return own_count_;
  }

  const pattern_pair<Index, Offset>& pair_;
  const merge_tiles& tiles_;
  storage& shared_;
  merge_place<i64> first_;
  staged_pair<Column> tile_;
  u32 own_count_ = 0;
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

/// `parted_pairs`, unless null, receives a count for each `cut_threads` tiles. `begin()` runs once,
/// before anything is written to `status`.
template <class Pair, class Begin>
void cut_tiles(const call<device_space>& call, const Pair& pair, const merge_tiles& tiles,
               bool /*intersect*/, u32* parted_pairs, merge_status* status, const Begin& begin) {
  launch(call, cut_tiles_kernel<Pair, Begin>,
         {blocks_for(tiles.count + 1, cut_threads), cut_threads}, pair, tiles, parted_pairs, status,
         begin);
}

/// Needs `cut_tiles` before every run.
template <class Index, class Offset, class Values, class T>
void merge_tiles_into(const call<device_space>& call, const pattern_pair<Index, Offset>& pair,
                      const merge_tiles& tiles, const Values& values,
                      const merge_output<T, Index, Offset>& out, merge_status* status) {
  launch(call, merge_kernel<Index, Offset, Values, T>, {tiles.count, merge_threads}, pair, tiles,
         values, out, status);
}

}  // namespace cubby::detail::sparse

#endif
