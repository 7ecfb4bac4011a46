// Merges two patterns in either space.
#pragma once

#include <cmath>
#include <numeric>

#include <cubby/sparse/detail/merge/kernel.cuh>
#include <cubby/sparse/detail/merge/merge_into_new.cuh>
#include <cubby/sparse/detail/merge/tiling.cuh>

namespace cubby::detail::sparse {

/// The host counts each tile's entries while it partitions, and so knows the exact size before it
/// writes.
template <class Pair, class Begin>
void partition_tiles(const call<host_space>&, const Pair& pair, const merge_tiles& tiles,
                     bool intersect, u32*, merge_status* status, const Begin& begin) {
  begin();
  for_each_task(tiles.count, [&](std::size_t tile) {
    const i64 end = min(static_cast<i64>((tile + 1) * merge_stride), pair.length());
    merge_cursor<Pair> cursor(pair, static_cast<i64>(tile * merge_stride));
    u64 count = 0;
    bool is_valid = true;
    while (is_valid && cursor.canonical() && cursor.coord().position() < end) {
      const i64 row = cursor.coord().row;
      const auto item = cursor.next();
      // nvcc would take `column <` for the template `cubby::column`.
      is_valid = item.is_entry() ? pair.a.cols > item.column
                                 : pair.a.has_valid_offsets(row) && pair.b.has_valid_offsets(row);
      count += item.is_kept(intersect) ? 1 : 0;
    }
    tiles.states[tile] = count;

    const merge_coord<i64> next = merge_cursor<Pair>(pair, end).coord();
    const merge_coord<i64> reached = cursor.coord();
    if (!is_valid || !cursor.canonical() || reached.a != next.a || reached.b != next.b ||
        reached.row != next.row) {
      atomic_store(&status->not_canonical, 1);
    }
  });
  scan_tile_counts(tiles.states, tiles.count, status);
}

template <class Pair, class Values, class T, class Index, class Offset>
void merge_tiles_into(const call<host_space>&, const Pair& pair, const merge_tiles& tiles,
                      const Values& all_values, const merge_output<T, Index, Offset>& out,
                      const merge_status* status) {
  if (status->not_canonical != 0) return;
  const Values values = all_values.from(0, 0);
  out.offsets[0] = out.offset_for(0);
  for_each_task(tiles.count, [&](std::size_t tile) {
    const i64 end = min(static_cast<i64>((tile + 1) * merge_stride), pair.length());
    merge_cursor<Pair> cursor(pair, static_cast<i64>(tile * merge_stride));
    for (u64 entry = tiles.states[tile]; cursor.coord().position() < end;) {
      const auto item = cursor.next();
      if (!item.is_entry()) {
        out.offsets[cursor.coord().row] = out.offset_for(entry);
      } else if (item.is_kept(Values::intersect) && entry++ < out.capacity) {
        out.columns[entry - 1] = static_cast<Index>(item.column + out.base);
        out.values[entry - 1] = Values::finish(values(item.from_a, item.a, item.from_b, item.b));
      }
    }
  });
}

#ifndef __CUDACC__
CUBBY_DETAIL_NEEDS_NVCC(partition_tiles)
CUBBY_DETAIL_NEEDS_NVCC(merge_tiles_into)
#endif

struct no_status_reset {
  CUBBY_HD void operator()() const {}
};

/// The merge of two patterns, as a `Merge` for `merge_into_new`.
template <class Space, class Index, class Offset, class Values>
class pair_merge {
 public:
  pair_merge(const call<Space>& call, const pattern_pair<Index, Offset>& pair, const Values& values,
             const resource_ptr<Space>& resource)
      : call_(call),
        pair_(pair),
        values_(values),
        scratch_(allocate<std::byte>(call, merge_tiles::bytes_for(pair.length()), resource)),
        tiles_(merge_tiles::in(scratch_.data(), pair.length())) {}

  [[nodiscard]] std::size_t rows() const { return pair_.rows(); }
  [[nodiscard]] size_bounds bounds() const {
    const auto [a, b] = std::pair<std::size_t, std::size_t>(pair_.a.nnz, pair_.b.nnz);
    return Values::intersect ? size_bounds{0, min(a, b)} : size_bounds{max(a, b), a + b};
  }
  [[nodiscard]] std::size_t samples() const {
    return ceil_div(tiles_.count + 1, partition_threads);
  }

  void partition(u32* split_matches, merge_status* status) const {
    partition_tiles(call_, pair_, tiles_, Values::intersect, split_matches, status,
                    no_status_reset{});
  }

  /// A high estimate of the result's size. The fraction of tile boundaries that split a match
  /// estimates the fraction of entries that both operands have.
  [[nodiscard]] double estimate(const u32* split_matches) const {
    const double matches = std::accumulate(split_matches, split_matches + samples(), 0.0);
    const double margin = 3 * std::sqrt(matches + 1);
    if (Values::intersect) return (matches + margin) * merge_stride;
    return static_cast<double>(bounds().max_nnz) - (matches - margin) * merge_stride;
  }

  template <class Output>
  void fill(const Output& out, merge_status* status) const {
    merge_tiles_into(call_, pair_, tiles_, values_, out, status);
  }

 private:
  const call<Space>& call_;
  pattern_pair<Index, Offset> pair_;
  const Values& values_;
  buffer<std::byte, Space> scratch_;
  merge_tiles tiles_;
};

/// Waits. Returns nothing if a matrix is malformed or not canonical.
template <class Space, class Index, class Offset, class Values>
auto merge_pair(const call<Space>& call, const pattern<Index, Offset>& a,
                const pattern<Index, Offset>& b, const Values& values,
                const resource_ptr<Space>& resource) {
  return merge_into_new<decltype(Values::finish({})), Index, Offset>(
      call, pair_merge<Space, Index, Offset, Values>(call, {a, b}, values, resource), resource);
}

}  // namespace cubby::detail::sparse
