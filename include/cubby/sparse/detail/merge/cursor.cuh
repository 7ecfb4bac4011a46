// The merge of two patterns, for both spaces.
//
// Rows are not units of work. Each row's entries from A and from B, in column order, and then a
// mark for the row's end, make one long merge path that is cut into equal tiles wherever they fall.
// So a huge row and a million empty ones are balanced alike.
//
// The code here reads a `Pair`: two patterns' row starts and columns, whole or one tile's worth.
#pragma once

#include <cubby/core/detail/parallel/merge_path.cuh>
#include <cubby/sparse/detail/merge/output.cuh>

namespace cubby::detail::sparse {

/// A point on the merge path: the numbers of row ends, of entries of A and of entries of B before
/// it.
template <class I>
struct merge_coord {
  I row;
  I a;
  I b;

  [[nodiscard]] CUBBY_HD I position() const { return row + a + b; }
};

/// Columns are clamped to this, so that not even a bad one looks like the end of a row.
template <class Column>
inline constexpr Column last_column = max_value<Column> - 1;

template <class I>
struct row_starts {
  I a;
  I b;
};

template <class Index, class Offset>
struct pattern_pair {
  using index = i64;
  using column_type = typename pattern<Index, Offset>::column_type;
  static constexpr int search_ways = 4;

  pattern<Index, Offset> a;
  pattern<Index, Offset> b;

  [[nodiscard]] CUBBY_HD i64 rows() const { return a.rows; }
  [[nodiscard]] CUBBY_HD i64 length() const { return a.rows + a.nnz + b.nnz; }
  [[nodiscard]] CUBBY_HD bool has_valid_ends() const {
    const bool of_b = b.has_valid_ends();  // Its loads need not wait for A's.
    return a.has_valid_ends() && of_b;
  }
  [[nodiscard]] CUBBY_HD row_starts<i64> starts(i64 row) const {
    return {a.start(row), b.start(row)};
  }
  [[nodiscard]] CUBBY_HD column_type a_column(i64 i) const {
    return min(a.column(i), last_column<column_type>);
  }
  [[nodiscard]] CUBBY_HD column_type b_column(i64 i) const {
    return min(b.column(i), last_column<column_type>);
  }
};

/// One element of the union, or a row's end if it comes from neither side.
template <class I, class Column>
struct merge_item {
  I a;
  I b;
  Column column;
  bool from_a;
  bool from_b;

  [[nodiscard]] CUBBY_HD bool is_entry() const { return from_a || from_b; }
  [[nodiscard]] CUBBY_HD bool is_kept(bool intersect) const {
    return intersect ? from_a && from_b : is_entry();
  }
};

/// Walks the merge path from a given position. It detects unsorted columns with no extra memory
/// traffic, and stays within bounds whatever the input holds.
template <class Pair>
class merge_cursor {
  using I = typename Pair::index;
  using Column = typename Pair::column_type;
  static constexpr Column exhausted = max_value<Column>;

 public:
  /// Starts at `position`, or one later if that would split a match: two equal columns.
  CUBBY_HD merge_cursor(const Pair& pair, I position) : pair_(pair) {
    // Row ends are merged with entries, of which no more than `position` matter.
    const I row = merge_path<Pair::search_ways>(position, pair.rows(), position, [&](I r, I entry) {
      const row_starts<I> next = pair.starts(r + 1);
      return next.a + next.b <= entry;
    });
    const row_starts<I> begin = pair.starts(row);
    end_ = pair.starts(row + 1);
    coord_ = {row, begin.a, begin.b};

    const I within = position - coord_.position();
    const I a_length = end_.a - begin.a;
    const I b_length = end_.b - begin.b;
    canonical_ = within >= 0 && a_length >= 0 && b_length >= 0 && within <= a_length + b_length;
    if (!canonical_) return;

    const I from_a = merge_path<Pair::search_ways>(within, a_length, b_length, [&](I i, I j) {
      return pair.a_column(begin.a + i) <= pair.b_column(begin.b + j);
    });
    coord_.a += from_a;
    coord_.b += within - from_a;
    if (from_a != within) min_column_ = pair.b_column(coord_.b - 1) + 1;
    if (from_a != 0) {
      const Column previous = pair.a_column(coord_.a - 1);
      splits_match_ = previous == next_b();
      canonical_ = !splits_match_ || previous >= min_column_;
      min_column_ = max(min_column_, previous + 1);
      coord_.b += splits_match_ ? 1 : 0;
    }
  }

  [[nodiscard]] CUBBY_HD const merge_coord<I>& coord() const { return coord_; }

  /// Whether the starting position fell between two equal columns.
  [[nodiscard]] CUBBY_HD bool splits_match() const { return splits_match_; }

  /// Whether everything seen so far was in order.
  [[nodiscard]] CUBBY_HD bool canonical() const { return canonical_; }

  /// Must not be called at the end of the path.
  CUBBY_HD merge_item<I, Column> next() {
    const Column a = next_a();
    const Column b = next_b();
    const Column column = min(a, b);
    const Column wanted = min(column, last_column<Column>);
    const merge_item<I, Column> item{coord_.a, coord_.b, column, a == wanted, b == wanted};
    canonical_ &= column >= min_column_;
    min_column_ = column + 1;  // Wraps to 0 at a row's end.
    if (item.from_a) ++coord_.a;
    if (item.from_b) ++coord_.b;
    if (column == exhausted) end_ = pair_.starts(++coord_.row + 1);
    return item;
  }

 private:
  [[nodiscard]] CUBBY_HD Column next_a() const {
    return coord_.a < end_.a ? pair_.a_column(coord_.a) : exhausted;
  }
  [[nodiscard]] CUBBY_HD Column next_b() const {
    return coord_.b < end_.b ? pair_.b_column(coord_.b) : exhausted;
  }

  const Pair& pair_;
  merge_coord<I> coord_{};
  row_starts<I> end_{};
  Column min_column_ = 0;  // The smallest column that may come next.
  bool canonical_ = true;
  bool splits_match_ = false;
};

}  // namespace cubby::detail::sparse
