// Compiles the aggregates of one pass into accumulators, which they share where they can.
#pragma once

#include <cubby/relational/aggregates.cuh>
#include <cubby/relational/detail/group/aggregation.cuh>

namespace cubby::detail::relational {

/// An aggregate whose column has been checked.
struct checked_aggregate {
  aggregate_kind kind;
  general_column column;
  u32 ddof;
  /// What errors call it.
  std::string name;
  /// Whether a sum of floats of under 32 bits is a `double`, and not a `float`.
  bool widens_sum = false;
};

constexpr bool takes_column(aggregate_kind kind) { return kind > aggregate_kind::group_of_row; }
constexpr bool takes_sort(aggregate_kind kind) { return kind >= aggregate_kind::median; }

constexpr bool is_combinable(aggregate_kind kind) {
  return kind != aggregate_kind::group_of_row && !takes_sort(kind);
}

/// Whether the result is one of the column's own values, and so a null if there is none.
constexpr bool picks_value(aggregate_kind kind) {
  return kind == aggregate_kind::min || kind == aggregate_kind::max ||
         kind == aggregate_kind::first || kind == aggregate_kind::last;
}

constexpr data_type result_type(aggregate_kind kind, data_type column, data_type row) {
  const number_format format = format_of(column);
  switch (kind) {
    case aggregate_kind::row_count:
    case aggregate_kind::count:
    case aggregate_kind::distinct_count:
      return data_type::int64;
    case aggregate_kind::sum:
      if (format.kind == number_kind::real)
        return format.bytes == 8 ? data_type::float64 : data_type::float32;
      if (column == data_type::time) return column;
      return format.kind == number_kind::unsigned_integer && column != data_type::boolean
                 ? data_type::uint64
                 : data_type::int64;
    case aggregate_kind::variance:
      return data_type::float64;
    case aggregate_kind::mean:
    case aggregate_kind::standard_deviation:
    case aggregate_kind::median:
      return column == data_type::time ? column : data_type::float64;
    default:
      return picks_value(kind) ? column : row;
  }
}

/// Where an aggregate's states are in a record.
struct state_layout {
  aggregate_kind kind;
  u8 column;
  /// For a sum of integers, the words from `state` on.
  u8 digits;
  u16 state;
  /// The offset of the count of non-null values, or 0 if there is none.
  u16 count;
  u32 ddof;
};

class aggregation_plan {
 public:
  /// This many aggregates always fit.
  static constexpr std::size_t max_aggregates = aggregation::max_columns - 1;

  /// A record keeps `code_room` bytes for its code.
  aggregation_plan(std::size_t first_row, std::size_t table_rows, u32 code_bytes, u32 code_room)
      : is_narrow_(table_rows <= max_value<u32>), spare_half_(code_room == 4 ? 4 : 0) {
    values_.code_bytes = code_bytes;
    values_.record_bytes = 8;
    values_.counter_bytes = is_narrow_ ? 4 : 8;
    values_.digit_bits = is_narrow_ ? 32 : 22;
    values_.table_rows = table_rows;
    values_.first_row = first_row;
  }

  [[nodiscard]] const aggregation& values() const { return values_; }

  state_layout add(const checked_aggregate& wanted) {
    const u8 column = takes_column(wanted.kind) ? index_of(wanted) : accumulator::no_column;
    const number_format& format = wanted.column.format;
    // Rows of a column without nulls are counted and numbered once for all such columns.
    const u8 masked = wanted.column.is_nullable() ? column : accumulator::no_column;
    const auto count = [&] {
      return state(is_narrow_ ? operation::add32 : operation::add64, operand::one, masked);
    };
    const auto rank = [&](aggregate_kind greatest) {
      return wanted.kind == greatest ? operand::rank : operand::rank_down;
    };
    state_layout layout{wanted.kind, column, 0, 0, 0, wanted.ddof};
    switch (wanted.kind) {
      case aggregate_kind::row_count:
      case aggregate_kind::count:
        layout.count = count();
        break;
      case aggregate_kind::mean:
        layout.count = count();
        [[fallthrough]];
      case aggregate_kind::sum:
        add_sum(format, layout);
        break;
      case aggregate_kind::variance:
      case aggregate_kind::standard_deviation:
        layout.state = format.is_real() ? state(operation::real_moments, operand::real, column)
                                        : state(operation::integer_moments, operand::rank, column);
        break;
      case aggregate_kind::min:
      case aggregate_kind::max:
        layout.state = state(format.bytes <= 4 ? operation::max32 : operation::max64,
                             rank(aggregate_kind::max), column);
        if (wanted.column.is_nullable()) layout.count = count();
        break;
      case aggregate_kind::argmin:
      case aggregate_kind::argmax:
        layout.state = state(operation::argmax, rank(aggregate_kind::argmax), column);
        values_.reads_row_numbers = true;
        break;
      default:
        layout.state =
            state(is_narrow_ ? operation::max32 : operation::max64,
                  wanted.kind == aggregate_kind::last ? operand::row : operand::row_down, masked);
        values_.reads_row_numbers = true;
    }
    return layout;
  }

 private:
  /// A column of which only the nulls matter is not read if it has none.
  u8 index_of(const checked_aggregate& wanted) {
    const bool needs_values = wanted.kind != aggregate_kind::count &&
                              wanted.kind != aggregate_kind::first &&
                              wanted.kind != aggregate_kind::last;
    if (!needs_values && !wanted.column.is_nullable()) return accumulator::no_column;
    column_ref* last = values_.columns + values_.column_count;
    const column_ref* found = std::find(values_.columns, last, wanted.column);
    if (found == last) values_.columns[values_.column_count++] = wanted.column;
    return static_cast<u8>(found - values_.columns);
  }

  void add_sum(const number_format& format, state_layout& layout) {
    if (format.is_real()) {
      layout.state = state(operation::add_reals, operand::real, layout.column);
      return;
    }
    layout.digits = static_cast<u8>(ceil_div(8U * format.bytes, values_.digit_bits));
    for (u32 digit = 0; digit < layout.digits; ++digit) {
      const u16 offset =
          state(operation::add64, digit + 1 == layout.digits ? operand::top_digit : operand::digit,
                layout.column, static_cast<u8>(digit * values_.digit_bits));
      if (digit == 0) layout.state = offset;
    }
  }

  /// Returns the offset of this accumulator's state, and adds it if it is new.
  u16 state(operation op, operand from, u8 column, u8 shift = 0) {
    accumulator* first = values_.accumulators;
    accumulator* last = first + values_.accumulator_count;
    const accumulator* found = std::find_if(first, last, [&](const accumulator& other) {
      return other.op == op && other.from == from && other.column == column && other.shift == shift;
    });
    if (found != last) return static_cast<u16>(found->offset);

    const u32 bytes = state_bytes(op);
    const bool fills_word = bytes == 4 && spare_half_ != 0;
    const u32 offset = fills_word ? spare_half_ : values_.record_bytes;
    if (bytes == 4) spare_half_ = fills_word ? 0 : offset + 4;
    if (!fills_word) values_.record_bytes += round_up(bytes, 8);
    // Those without a column come first, since their index wraps to 0.
    const auto order = [](u8 index) { return static_cast<u8>(index + 1); };
    accumulator* place = std::find_if(
        first, last, [&](const accumulator& other) { return order(other.column) > order(column); });
    *last = {op, from, column, shift, offset};
    std::rotate(place, last, last + 1);
    ++values_.accumulator_count;
    return static_cast<u16>(offset);
  }

  aggregation values_{};
  /// Whether counts and row numbers fit 32 bits.
  bool is_narrow_;
  /// The offset of the free half of a word, or 0.
  u32 spare_half_;
};

}  // namespace cubby::detail::relational
