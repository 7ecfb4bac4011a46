// Partitions the multiway merge into tiles, for both spaces.
//
// The merge path is each row's entries from all terms, in column order, and then the row's end. A
// tile starts at a row and a column, so entries at the same position stay in one tile.
#pragma once

#include <cubby/sparse/detail/error_flag.cuh>
#include <cubby/sparse/detail/merge/output.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail::sparse {

template <class T, class Index, class Offset>
struct scaled_term {
  pattern<Index, Offset> matrix;
  const T* values;
  scalar<T> factor;
};

template <class T, class Index, class Offset>
struct term_list {
  scaled_term<T, Index, Offset> terms[max_terms];
  u32 count;

  [[nodiscard]] CUBBY_HD i64 rows() const { return terms[0].matrix.rows; }
  [[nodiscard]] CUBBY_HD u64 cols() const { return terms[0].matrix.cols; }

  /// Where `row` begins on the merge path. A row's end weighs more with more terms, since each has
  /// an offset to read.
  [[nodiscard]] CUBBY_HD i64 position_of(i64 row) const {
    i64 position = row * ceil_div(count, 4);
    for (u32 t = 0; t < count; ++t) position += terms[t].matrix.start(row);
    return position;
  }

  /// `position_of(rows())`, which reads no offsets.
  [[nodiscard]] CUBBY_HD i64 length() const { return position_of(rows()); }
};

/// The device merge keeps a column in this many bits of a key.
inline constexpr u32 merged_column_bits = 40;

inline constexpr i64 term_stride = term_tile - partition_slack;

struct term_tiles {
  std::size_t count;
  u32 terms;
  /// For each tile and for the end: the row, and then each term's entry, at which it starts.
  i64* starts;
  u64* states;

  [[nodiscard]] CUBBY_HD i64& row(std::size_t tile) const { return starts[tile * (terms + 1)]; }
  [[nodiscard]] CUBBY_HD i64& entry(std::size_t tile, u32 term) const {
    return (&row(tile))[1 + term];
  }
};

template <class List>
struct partition_terms {
  List list;
  term_tiles tiles;
  error_flag error;

  CUBBY_HD void operator()(std::size_t tile) const {
    // The tiles check the offsets in between.
    for (u32 t = 0; tile == 0 && t < list.count; ++t)
      error.set_unless(list.terms[t].matrix.has_valid_ends());
    const i64 target = min(static_cast<i64>(tile) * term_stride, list.length());
    const i64 row = partition_point(i64{0}, list.rows(),
                                    [&](i64 r) { return list.position_of(r + 1) <= target; });
    i64 low[max_terms];
    for (u32 t = 0; t < list.count; ++t) low[t] = list.terms[t].matrix.start(row);
    if (const i64 within = target - list.position_of(row); within >= partition_slack)
      advance(low, row, within);
    tiles.row(tile) = row;
    for (u32 t = 0; t < list.count; ++t) tiles.entry(tile, t) = low[t];
    tiles.states[tile] = 0;
  }

  /// Advances `low` by up to `within` entries of the row in total, by a binary search on the
  /// column.
  CUBBY_HD void advance(i64* low, i64 row, i64 within) const {
    i64 high[max_terms];
    i64 middle[max_terms];
    u64 lower = max_value<u64>;
    u64 upper = 0;
    for (u32 t = 0; t < list.count; ++t) {
      const auto& matrix = list.terms[t].matrix;
      high[t] = max(matrix.start(row + 1), low[t]);
      if (high[t] == low[t]) continue;
      lower = min(lower, matrix.column(low[t]));
      upper = max(upper, min(u64{matrix.column(high[t] - 1)}, list.cols()) + 1);
    }
    while (within >= partition_slack && lower < upper && upper - lower > 1) {
      const u64 column = lower + (upper - lower) / 2;
      i64 passed = 0;
      for (u32 t = 0; t < list.count; ++t) {
        middle[t] = partition_point(low[t], high[t],
                                    [&](i64 i) { return list.terms[t].matrix.column(i) < column; });
        passed += middle[t] - low[t];
      }
      const bool fits_in = passed <= within;
      (fits_in ? lower : upper) = column;
      if (fits_in) within -= passed;
      for (u32 t = 0; t < list.count; ++t) (fits_in ? low : high)[t] = middle[t];
    }
  }
};

}  // namespace cubby::detail::sparse
