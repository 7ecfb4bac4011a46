// Turns the groups' records into columns of results.
#pragma once

#include <cmath>

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/relational/detail/group/plan.cuh>

namespace cubby::detail::relational {

/// The records in the order of the result.
template <class Row>
struct ordered_records {
  record_array records;
  /// Null if they are in that order already.
  const sort_word<Row>* order;

  [[nodiscard]] CUBBY_HD u64 operator[](std::size_t group) const {
    return order == nullptr ? group : order[group];
  }
};

/// CPUs and GPUs produce NaNs with different bits, which would spoil reproducibility.
template <class Real>
CUBBY_HD u64 result_bits(Real value) {
  return copy_bits<float_word<Real>>(is_nan(value) ? quiet_nan<Real>() : value);
}

/// Reads one aggregate's result from a record. `first` and `last` give the row of theirs.
struct result_reader {
  const aggregation& values;
  const state_layout& layout;
  const record_array& records;
  u64 record;

  /// For a result of this many bytes. Sets `overflows` for a sum that they cannot hold.
  CUBBY_HD u64 bits(u32 bytes, bool& overflows) const {
    switch (layout.kind) {
      case aggregate_kind::row_count:
      case aggregate_kind::count:
        return count();
      case aggregate_kind::sum:
        return sum(bytes, overflows);
      case aggregate_kind::mean:
        return mean();
      case aggregate_kind::variance:
      case aggregate_kind::standard_deviation:
        return spread();
      case aggregate_kind::min:
      case aggregate_kind::max:
        return extreme();
      case aggregate_kind::argmin:
      case aggregate_kind::argmax:
        return row_from_end(word(1));
      case aggregate_kind::last:
        return counter(layout.state) - 1;
      default:
        return row_from_end(counter(layout.state));
    }
  }

  [[nodiscard]] CUBBY_HD u64 count() const { return counter(layout.count); }

  [[nodiscard]] CUBBY_HD __int128_t exact_sum() const {
    const u64 top = word(layout.digits - 1);
    __int128_t total = format().sign() != 0 ? __int128_t{static_cast<i64>(top)} : __int128_t{top};
    for (u32 digit = layout.digits - 1; digit-- > 0;)
      total = total * (i64{1} << values.digit_bits) + word(digit);
    return total;
  }

 private:
  [[nodiscard]] CUBBY_HD const number_format& format() const {
    return values.columns[layout.column].format;
  }
  [[nodiscard]] CUBBY_HD u64 word(u32 index) const {
    return records.field<u64>(record, layout.state + 8 * index);
  }
  [[nodiscard]] CUBBY_HD u64 counter(u32 offset) const {
    return records.number(record, offset, values.counter_bytes);
  }
  [[nodiscard]] CUBBY_HD u64 row_from_end(u64 rows) const {
    return rows == 0 ? max_value<u64> : values.table_rows - rows;
  }

  CUBBY_HD u64 sum(u32 bytes, bool& overflows) const {
    if (format().is_real()) {
      const auto total = copy_bits<double>(word(0));
      return bytes == 8 ? result_bits(total) : result_bits(static_cast<float>(total));
    }
    const __int128_t total = exact_sum();
    const auto low = static_cast<u64>(total);
    overflows = format().sign() != 0 ? total != static_cast<i64>(low) : total != low;
    overflows |= format().is_time() && low == format().nan_bits();
    return low;
  }

  [[nodiscard]] CUBBY_HD u64 mean() const {
    const u64 rows = count();
    if (format().is_time())
      return rows == 0 ? format().nan_bits() : static_cast<u64>(exact_sum() / rows);
    const double total =
        format().is_real() ? copy_bits<double>(word(0)) : static_cast<double>(exact_sum());
    return result_bits(total / static_cast<double>(rows));
  }

  [[nodiscard]] CUBBY_HD u64 spread() const {
    const double variance = moments_arithmetic::variance(
        moments_accumulator::stored(state_at(records.from(layout.state), record)), layout.ddof);
    if (layout.kind == aggregate_kind::variance) return result_bits(variance);
    const double deviation = sqrt(variance);
    if (!format().is_time()) return result_bits(deviation);
    return is_nan(deviation) || deviation >= 0x1p63 ? format().nan_bits()
                                                    : static_cast<u64>(deviation);
  }

  [[nodiscard]] CUBBY_HD u64 extreme() const {
    const u64 rank = records.number(record, layout.state, max(format().bytes, 4));
    const bool is_nan = format().is_real() && rank == format().all_bits();
    if (is_nan || (layout.count != 0 && count() == 0)) return format().nan_bits();
    return format().from_ordered(layout.kind == aggregate_kind::min ? rank ^ format().all_bits()
                                                                    : rank);
  }
};

struct result_column {
  void* data;
  u32 bytes;
};

template <class Row>
struct write_results {
  static constexpr u32 max_results = aggregation_plan::max_aggregates + 1;

  aggregation values;
  ordered_records<Row> groups;
  state_layout layouts[max_results];
  result_column results[max_results];
  u32 result_count;
  /// The key columns that are unpacked from the codes.
  result_column keys[packed_keys::max_columns];
  u32 key_count;
  /// The first sum that overflows, as `group * max_results + result`.
  atomic_minimum* overflow;

  CUBBY_HD void operator()(std::size_t group) const {
    const u64 record = groups[group];
    u64 code = key_count == 0 ? 0 : groups.records.number(record, 0, values.code_bytes);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < key_count; code >>= 8 * keys[k++].bytes % 64)
      store_bits(keys[k].data, keys[k].bytes, group, code);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < result_count; ++k) {
      bool overflows = false;
      const result_reader reader{values, layouts[k], groups.records, record};
      store_bits(results[k].data, results[k].bytes, group,
                 reader.bits(results[k].bytes, overflows));
      if (overflows) overflow->update(u64{group} * max_results + k);
    }
  }
};

template <class Row>
struct read_exact_sum {
  write_results<Row> finish;
  std::size_t group;
  u32 result;
  __int128_t* out;

  CUBBY_HD void operator()(std::size_t) const {
    const record_array& records = finish.groups.records;
    *out = result_reader{finish.values, finish.layouts[result], records, finish.groups[group]}
               .exact_sum();
  }
};

/// Whether a group has any value of a nullable column.
template <class Row>
struct has_values {
  ordered_records<Row> groups;
  u32 count_offset;
  u32 count_bytes;

  CUBBY_HD bool operator()(std::size_t group) const {
    return groups.records.number(groups[group], count_offset, count_bytes) != 0;
  }
};

}  // namespace cubby::detail::relational
