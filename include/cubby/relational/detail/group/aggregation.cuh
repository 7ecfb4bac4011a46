// Applies a list of accumulators, which is known only at run time, to rows or to whole records.
//
// It is a vectorised interpreter: each branch is taken once for all of a thread's rows.
#pragma once

#include <cubby/relational/detail/group/accumulators.cuh>
#include <cubby/relational/detail/keys/key_codes.cuh>

namespace cubby::detail::relational {

/// What an accumulator takes from a row.
enum class operand : u8 {
  one,
  digit,      ///< An integer's bits from `shift` on. Sums of digits cannot overflow.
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
  u32 digit_bits;

  /// The whole table has `table_rows`. Row i of the columns is its row `first_row + i`, or else
  /// `first_row + row_numbers[i]` if they have been partitioned.
  u64 table_rows;
  u64 first_row;
  const u32* row_numbers;
  bool reads_row_numbers;

  /// Adds each present row to its record in `targets`. Calls `before(column)` before each load.
  template <sharing Sharing, u32 N, class Records, class Index, class Before>
  CUBBY_HD void add_rows(const Records& records, const Index (&targets)[N],
                         const row_batch<N>& rows, bool is_clustered, const Before& before) const {
    u64 bits[N] = {};
    u32 valid = rows.present;
    u32 loaded = accumulator::no_column;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < accumulator_count; ++k) {
      const accumulator step = accumulators[k];
      if (step.column != loaded) {
        before(loaded = step.column);
        valid = columns[loaded].load(rows, bits);
      }
      u64 operands[N];
      find_operands(step, rows, bits, operands);
      with_accumulator(step.op, [&](const auto& each) {
        constexpr bool takes_row = std::is_same_v<decltype(each), const argmax_accumulator&>;
        for_each_item<N>(valid, [&](u32 i) {
          each.merge(state_at<Sharing>(records, targets[i], step.offset, is_clustered),
                     each.lift(operands[i], takes_row ? table_rows - row_of(rows, i) : 0));
        });
      });
    }
  }

  template <sharing Sharing, u32 N, class Records, class Index>
  CUBBY_HD void add_rows(const Records& records, const Index (&targets)[N],
                         const row_batch<N>& rows) const {
    add_rows<Sharing>(records, targets, rows, false, [](u32) {});
  }

  /// Merges the states of one record into another's.
  template <sharing Sharing, class To, class ToIndex, class From, class FromIndex>
  CUBBY_HD void merge(const To& to, ToIndex target, const From& from, FromIndex source) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < accumulator_count; ++k) {
      const u32 offset = accumulators[k].offset;
      with_accumulator(accumulators[k].op, [&](const auto& each) {
        each.merge(state_at<Sharing>(to, target, offset),
                   each.load(state_at(from, source, offset)));
      });
    }
  }

  template <u32 N>
  CUBBY_HD void find_operands(const accumulator& step, const row_batch<N>& rows,
                              const u64 (&bits)[N], u64 (&out)[N]) const {
    const auto set = [&](const auto& of) { for_each_item<N>([&](u32 i) { out[i] = of(i); }); };
    if (step.from == operand::one) return set([](u32) { return 1; });
    if (step.from == operand::row) return set([&](u32 i) { return row_of(rows, i) + 1; });
    if (step.from == operand::row_down)
      return set([&](u32 i) { return table_rows - row_of(rows, i); });

    const number_format format = columns[step.column].format;
    if (step.from == operand::real) {
      if (format.bytes == 8) return set([&](u32 i) { return bits[i]; });
      return set([&](u32 i) { return copy_bits<u64>(format.widened(bits[i])); });
    }
    if (step.from == operand::digit)
      return set([&](u32 i) { return bits[i] >> step.shift & ((u64{1} << digit_bits) - 1); });
    if (step.from == operand::top_digit) {
      const u64 sign = format.sign() >> step.shift;
      return set([&](u32 i) { return (bits[i] >> step.shift ^ sign) - sign; });
    }
    const u64 flip = step.from == operand::rank_down ? format.all_bits() : 0;
    if (!format.is_real()) return set([&](u32 i) { return bits[i] ^ format.sign() ^ flip; });
    // The two zeros tie for a row, but not for a value.
    const u64 zero = step.op == operation::argmax ? format.top_bit() : 0;
    set([&](u32 i) {
      return format.is_nan(bits[i]) ? format.all_bits()
                                    : format.ordered(bits[i] == zero ? 0 : bits[i]) ^ flip;
    });
  }

 private:
  template <u32 N>
  [[nodiscard]] CUBBY_HD u64 row_of(const row_batch<N>& rows, u32 i) const {
    return row_numbers == nullptr
               ? first_row + rows.first + rows.offsets[i]
               : first_row + load_word<u32>(row_numbers + rows.first, rows.offsets[i]);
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
    const auto advance = [&](column_ref& column) {
      column.data = static_cast<const std::byte*>(column.data) + first * column.format.bytes;
      if (column.mask != nullptr) column.mask += first / 8;
    };
    std::for_each_n(part.keys.columns, keys.count, advance);
    std::for_each_n(part.values.columns, values.column_count, advance);
    part.values.first_row += first;
    return part;
  }
};

}  // namespace cubby::detail::relational
