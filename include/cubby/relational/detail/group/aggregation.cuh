// The accumulators of one pass, whose list is known only at run time, and the columns that they
// read.
#pragma once

#include <cubby/relational/detail/group/accumulators.cuh>
#include <cubby/relational/detail/keys/key_codes.cuh>

namespace cubby::detail::relational {

/// What an accumulator takes from a row.
enum class operand : u8 {
  one,
  digit,      ///< Up to 32 bits of an integer, from `shift` on. Sums of digits cannot overflow.
  top_digit,  ///< The same, with the sign.
  real,       ///< A float as a `double`.
  rank,       ///< A number that sorts as the value does, and is greatest for a NaN.
  rank_down,  ///< The same in descending order.
  row,        ///< The row's number, plus one.
  row_down,   ///< The rows from this one to the end.
};

struct accumulator {
  static constexpr u8 no_column = max_value<u8>;

  operation op;
  operand from;
  u8 column;
  u8 shift;
  /// Of its state within a record.
  u32 offset;
};

struct aggregation {
  static constexpr u32 max_columns = 16;
  static constexpr u32 max_accumulators = 64;

  column_ref columns[max_columns];
  /// Ordered by column, so that each is read once.
  accumulator accumulators[max_accumulators];
  u32 column_count;
  u32 accumulator_count;
  /// A record starts with its group's code.
  u32 code_bytes;
  u32 record_bytes;
  /// Of a count or a row number.
  u32 counter_bytes;
  u32 digit_bits;

  /// The whole table has `table_rows`. Row i of the columns is its row `first_row + i`, or else
  /// `first_row + row_numbers[i]` if they have been partitioned.
  u64 table_rows;
  u64 first_row;
  const u32* row_numbers;
  bool reads_row_numbers;

  /// Merges the states of one record into another's.
  template <sharing Sharing, class To, class ToIndex, class From, class FromIndex>
  CUBBY_HD void merge(const To& to, ToIndex target, const From& others, FromIndex source) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < accumulator_count; ++k) {
      const u32 offset = accumulators[k].offset;
      with_accumulator(accumulators[k].op, [&](const auto& each) {
        each.merge(state_at<Sharing>(to.from(offset), target),
                   each.load(state_at(others.from(offset), source)));
      });
    }
  }
};

/// The input of one pass.
struct keyed_rows {
  packed_keys keys;
  aggregation values;
  std::size_t count;

  /// At most `length` rows, from a multiple of 8 on.
  [[nodiscard]] keyed_rows slice(std::size_t first, std::size_t length) const {
    keyed_rows part{keys, values, min(length, count - first)};
    const auto advance = [&](column_ref& column) { column.skip_rows(first); };
    std::for_each_n(part.keys.columns, keys.count, advance);
    std::for_each_n(part.values.columns, values.column_count, advance);
    part.values.first_row += first;
    return part;
  }
};

}  // namespace cubby::detail::relational
