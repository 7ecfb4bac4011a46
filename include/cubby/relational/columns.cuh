/// The ways to give keys besides a plain range.
///
/// Each refers to the ranges that it is given, or takes them over if they are temporaries.
#pragma once

#include <tuple>

#include <cubby/core/detail/runtime/ranges.cuh>

namespace cubby {

/// A column of strings in Arrow's layout: string i is the bytes from `offsets[i]` up to
/// `offsets[i + 1]`. Strings are compared byte for byte.
///
/// A bulk call reads a string of more than 256 bytes with many threads, for scratch of up to a
/// fifth of its column's bytes. One thread reads a `string_key` that the caller makes, and the
/// strings of a `lookup_async` that was captured before the index had a long one.
template <class Offsets, class Bytes>
struct strings {
  /// Integers of 32 or 64 bits, one more than there are strings. They need not start at 0.
  Offsets offsets;
  /// Elements of any one-byte type.
  Bytes bytes;

  /// Refers to two contiguous ranges, or takes over temporaries. A plain call that reads them
  /// throws `invalid_argument` for offsets that descend or leave the bytes, or for a string of 4
  /// GiB or more. After an `_async` call, the container's next plain call throws it.
  strings(Offsets&& its_offsets, Bytes&& its_bytes)
      : offsets(std::forward<Offsets>(its_offsets)), bytes(std::forward<Bytes>(its_bytes)) {}

  /// The number of strings.
  [[nodiscard]] std::size_t size() const { return detail::max(std::size(offsets), 1) - 1; }
};

template <class Offsets, class Bytes>
strings(Offsets&&, Bytes&&) -> strings<Offsets, Bytes>;

/// A column with an Arrow validity mask: row i is null if bit `first_bit + i` is clear.
template <class Column, class Mask>
struct nullable {
  /// A range or `strings`.
  Column column;
  /// Integers of any width, whose bits count from the lowest. An empty mask means that no row is
  /// null.
  Mask mask;
  /// Arrow's offset.
  std::size_t first_bit;

  /// Refers to the column and the mask, or takes over temporaries.
  ///
  /// @param its_column A contiguous range, an `iterator_range` or `strings`.
  /// @param its_mask A contiguous range of integers other than `bool`. Unless it is empty, a call
  ///     that reads it throws `invalid_argument` if it has too few bits.
  nullable(Column&& its_column, Mask&& its_mask, std::size_t its_first_bit = 0)
      : column(std::forward<Column>(its_column)),
        mask(std::forward<Mask>(its_mask)),
        first_bit(its_first_bit) {}

  /// The number of rows.
  [[nodiscard]] std::size_t size() const { return std::size(column); }
};

template <class Column, class Mask>
nullable(Column&&, Mask&&, std::size_t = 0) -> nullable<Column, Mask>;

/// Several columns that together make each row's key. Columns of 8 bytes or fewer in all are as
/// fast as one integer.
template <class... Columns>
struct key_columns {
  static_assert(sizeof...(Columns) >= 1 && sizeof...(Columns) <= 32,
                "cubby: a key has 1 to 32 columns");

  /// Each is a range, `strings` or `nullable`.
  std::tuple<Columns...> columns;

  /// Refers to the columns, or takes over temporaries.
  ///
  /// @param each From 1 to 32 columns of one length. Each is a contiguous range, an
  ///     `iterator_range`, `strings` or `nullable`.
  explicit key_columns(Columns&&... each) : columns(std::forward<Columns>(each)...) {}

  /// The number of rows.
  [[nodiscard]] std::size_t size() const { return std::size(std::get<0>(columns)); }
};

template <class... Columns>
key_columns(Columns&&...) -> key_columns<Columns...>;

}  // namespace cubby
