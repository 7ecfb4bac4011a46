// Cuts the merge of several patterns into tiles, for both spaces.
//
// The sequence is each row's entries from all terms, in column order, and then the row's end. A cut
// lies before a row and a column, so equal entries stay together.
#pragma once

#include <cubby/sparse/detail/faults.cuh>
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

  /// Where `row` begins in the sequence. A row's end counts for more if it has many offsets to
  /// read.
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

inline constexpr i64 term_stride = term_tile - cut_slack;

struct term_tiles {
  std::size_t count;
  u32 terms;
  /// For each cut, its row and then each term's entries before it.
  i64* cuts;
  u64* states;

  [[nodiscard]] CUBBY_HD i64& row(std::size_t cut) const { return cuts[cut * (terms + 1)]; }
  [[nodiscard]] CUBBY_HD i64& entry(std::size_t cut, u32 term) const {
    return (&row(cut))[1 + term];
  }
};

template <class List>
struct cut_terms {
  List list;
  term_tiles tiles;
  fault_flag fault;

  CUBBY_HD void operator()(std::size_t cut) const {
    // The tiles check the offsets in between.
    for (u32 t = 0; cut == 0 && t < list.count; ++t)
      fault.raise_unless(list.terms[t].matrix.has_sound_ends());
    const i64 target = min(static_cast<i64>(cut) * term_stride, list.length());
    const i64 row = partition_point(i64{0}, list.rows(),
                                    [&](i64 r) { return list.position_of(r + 1) <= target; });
    i64 low[max_terms];
    for (u32 t = 0; t < list.count; ++t) low[t] = list.terms[t].matrix.start(row);
    if (const i64 within = target - list.position_of(row); within >= cut_slack)
      advance(low, row, within);
    tiles.row(cut) = row;
    for (u32 t = 0; t < list.count; ++t) tiles.entry(cut, t) = low[t];
    tiles.states[cut] = 0;
  }

  /// Moves on by nearly `within` entries of the row, by bisecting its columns.
  CUBBY_HD void advance(i64* low, i64 row, i64 within) const {
    i64 high[max_terms];
    i64 middle[max_terms];
    u64 least = max_value<u64>;
    u64 beyond = 0;
    for (u32 t = 0; t < list.count; ++t) {
      const auto& matrix = list.terms[t].matrix;
      high[t] = max(matrix.start(row + 1), low[t]);
      if (high[t] == low[t]) continue;
      least = min(least, matrix.column(low[t]));
      beyond = max(beyond, min(u64{matrix.column(high[t] - 1)}, list.cols()) + 1);
    }
    while (within >= cut_slack && least < beyond && beyond - least > 1) {
      const u64 column = least + (beyond - least) / 2;
      i64 passed = 0;
      for (u32 t = 0; t < list.count; ++t) {
        middle[t] = partition_point(low[t], high[t],
                                    [&](i64 i) { return list.terms[t].matrix.column(i) < column; });
        passed += middle[t] - low[t];
      }
      const bool fits_in = passed <= within;
      (fits_in ? least : beyond) = column;
      if (fits_in) within -= passed;
      for (u32 t = 0; t < list.count; ++t) (fits_in ? low : high)[t] = middle[t];
    }
  }
};

}  // namespace cubby::detail::sparse
