// The multiway merge on the host, and its dispatch for both spaces.
#pragma once

#include <cmath>

#include <cubby/sparse/detail/merge/merge_into_new.cuh>
#include <cubby/sparse/detail/terms/kernel.cuh>
#include <cubby/sparse/detail/terms/partition.cuh>

namespace cubby::detail::sparse {

/// Walks one tile on the host.
template <class T, class Index, class Offset>
class term_cursor {
 public:
  term_cursor(const term_list<T, Index, Offset>& list, const term_tiles& tiles, std::size_t tile)
      : list_(list), tiles_(tiles), tile_(tile) {
    for (u32 t = 0; t < list.count; ++t) next_[t] = tiles.entry(tile, t);
  }

  /// Calls `entry(column, sum)` and `row_end(row)` in order. Returns whether the tile is canonical.
  template <bool Sums, class Entry, class RowEnd>
  bool walk(const Entry& entry, const RowEnd& row_end) {
    const i64 last_row = tiles_.row(tile_ + 1);
    for (i64 row = tiles_.row(tile_); row <= last_row; ++row) {
      for (u32 t = 0; t < list_.count; ++t) {
        end_[t] =
            row == last_row ? tiles_.entry(tile_ + 1, t) : list_.terms[t].matrix.start(row + 1);
        if (end_[t] < next_[t]) return false;
        if (row < last_row && !list_.terms[t].matrix.has_valid_offsets(row)) return false;
        read_column(t);
      }
      for (u64 least = 0;;) {
        u64 column = exhausted;
        for (u32 t = 0; t < list_.count; ++t) column = min(column, columns_[t]);
        if (column == exhausted) break;
        if (column < least || column >= list_.cols()) return false;
        least = column + 1;
        entry(column, take<Sums>(column));
      }
      if (row != last_row) row_end(row);
    }
    return tiles_.row(tile_) <= last_row;
  }

 private:
  static constexpr u64 exhausted = max_value<u64>;

  void read_column(u32 t) {
    columns_[t] = next_[t] < end_[t]
                      ? min(u64{list_.terms[t].matrix.column(next_[t])}, list_.cols())
                      : exhausted;
  }

  template <bool Sums>
  compute_type<T> take(u64 column) {
    auto sum = additive_identity<compute_type<T>>();
    for (u32 t = 0; t < list_.count; ++t) {
      if (columns_[t] != column) continue;
      if (Sums)
        sum = add_term(sum, t, list_.terms[t].factor.get(), list_.terms[t].values[next_[t]]);
      ++next_[t];
      read_column(t);
    }
    return sum;
  }

  const term_list<T, Index, Offset>& list_;
  const term_tiles& tiles_;
  std::size_t tile_;
  i64 next_[max_terms]{};
  i64 end_[max_terms]{};
  u64 columns_[max_terms]{};
};

template <class List>
void count_term_tiles(const call<host_space>&, const List& list, const term_tiles& tiles, u32*,
                      merge_status* status) {
  for_each_task(tiles.count, [&](std::size_t tile) {
    u64 count = 0;
    if (!term_cursor(list, tiles, tile)
             .template walk<false>([&](u64, const auto&) { ++count; }, [](i64) {}))
      atomic_store(&status->not_canonical, 1);
    tiles.states[tile] = count;
  });
  scan_tile_counts(tiles.states, tiles.count, status);
}

template <class T, class Index, class Offset>
void merge_term_tiles(const call<host_space>&, const term_list<T, Index, Offset>& list,
                      const term_tiles& tiles, const merge_output<T, Index, Offset>& out,
                      merge_status*) {
  out.offsets[0] = out.offset_for(0);
  for_each_task(tiles.count, [&](std::size_t tile) {
    u64 entry = tiles.states[tile];
    const auto write = [&](u64 column, const compute_type<T>& sum) {
      if (entry++ >= out.capacity) return;
      out.columns[entry - 1] = static_cast<Index>(column);
      out.values[entry - 1] = from_compute<T>(sum);
    };
    term_cursor(list, tiles, tile).template walk<true>(write, [&](i64 row) {
      out.offsets[row + 1] = out.offset_for(entry);
    });
  });
}

#ifndef __CUDACC__
CUBBY_DETAIL_NEEDS_NVCC(count_term_tiles)
CUBBY_DETAIL_NEEDS_NVCC(merge_term_tiles)
#endif

/// The multiway merge, as a `Merge` for `merge_into_new`.
template <class Space, class List>
class term_merge {
 public:
  term_merge(const call<Space>& call, const List& list, const resource_ptr<Space>& resource)
      : call_(call),
        list_(list),
        tiles_{static_cast<std::size_t>(max(ceil_div(list.length(), term_stride), 1)), list.count,
               nullptr, nullptr},
        scratch_(allocate<u64>(call, (tiles_.count + 1) * (list.count + 2), resource)) {
    tiles_.states = scratch_.data();
    tiles_.starts = reinterpret_cast<i64*>(scratch_.data() + tiles_.count + 1);
  }

  [[nodiscard]] std::size_t rows() const { return list_.rows(); }
  [[nodiscard]] size_bounds bounds() const {
    size_bounds size{};
    for (u32 t = 0; t < list_.count; ++t) {
      size = {max(size.min_nnz, list_.terms[t].matrix.nnz),
              size.max_nnz + list_.terms[t].matrix.nnz};
    }
    return size;
  }
  [[nodiscard]] std::size_t samples() const { return min(tiles_.count, sampled_tiles); }

  void partition(u32* counts, merge_status* status) const {
    for_each_index(call_, tiles_.count + 1,
                   partition_terms<List>{list_, tiles_, {&status->not_canonical}});
    count_term_tiles(call_, list_, tiles_, counts, status);
  }

  /// The number of tiles times their sampled mean plus three standard errors.
  [[nodiscard]] double estimate(const u32* counts) const {
    double sum = 0;
    double squares = 0;
    for (std::size_t i = 0; i < samples(); ++i) {
      sum += counts[i];
      squares += static_cast<double>(counts[i]) * counts[i];
    }
    const auto count = static_cast<double>(samples());
    const double deviation = std::sqrt(max(squares - sum * sum / count, 0));
    return (sum + 3 * deviation) / count * static_cast<double>(tiles_.count);
  }

  template <class Output>
  void fill(const Output& out, merge_status* status) const {
    merge_term_tiles(call_, list_, tiles_, out, status);
  }

 private:
  const call<Space>& call_;
  const List& list_;
  term_tiles tiles_;
  buffer<u64, Space> scratch_;
};

}  // namespace cubby::detail::sparse
