// How each aggregate is computed.
//
// An accumulator reads an `input` from each row and lifts it to a `state`. Its `op` merges two
// states, and zero bytes are the state of no rows. `finish` gives the result from a group's state
// and its number of rows.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/hash/detail/combine.cuh>
#include <cubby/relational/aggregates.cuh>
#include <cubby/relational/detail/keys/column_readers.cuh>

namespace cubby::detail::relational {

struct stateless_accumulator {
  using input = hashing::no_value;
  using state = hashing::no_value;
  static constexpr bool needs_count = false;
  static constexpr bool is_per_row = false;
  static constexpr bool may_overflow = false;

  static CUBBY_HD hashing::no_value read(std::size_t) { return {}; }
  static CUBBY_HD hashing::no_value lift(hashing::no_value) { return {}; }
};

/// Counts the rows for all the aggregates that need that.
template <class Row>
struct row_counter : stateless_accumulator {
  using state = uint_of<sizeof(Row)>;

  static CUBBY_HD sum op() { return {}; }
  static CUBBY_HD state lift(hashing::no_value) { return 1; }
};

struct count_accumulator : stateless_accumulator {
  static constexpr bool needs_count = true;

  static CUBBY_HD std::int64_t finish(hashing::no_value, u64 rows) {
    return static_cast<std::int64_t>(rows);
  }
};

template <class Row>
struct group_of_row_accumulator : stateless_accumulator {
  static constexpr bool is_per_row = true;

  static CUBBY_HD Row finish(hashing::no_value, u64) { return {}; }
};

template <class Reader>
struct column_accumulator : stateless_accumulator {
  using input = typename Reader::value_type;
  static_assert(!Reader::is_masked, "cubby: an aggregate takes a plain range");
  Reader column;

  [[nodiscard]] CUBBY_HD input read(std::size_t row) const { return column[row]; }
};

template <class Reader>
struct number_accumulator : column_accumulator<Reader> {
  using T = typename Reader::value_type;
  static_assert((std::is_integral_v<T> && sizeof(T) <= 8) || is_float<T>,
                "cubby: this aggregate takes integers, or floats of up to 64 bits");

  static CUBBY_HD double to_double(T value) {
    return static_cast<double>(
        static_cast<std::conditional_t<is_float<T> && sizeof(T) < 4, float, T>>(value));
  }
};

/// CPUs and GPUs produce NaNs with different bits, which would spoil reproducibility.
template <class Real>
CUBBY_HD Real canonical_nan(Real value) {
  return is_nan(value) ? quiet_nan<Real>() : value;
}

/// `Exact` adds integers as integers.
template <class Reader, bool Exact = std::is_integral_v<typename Reader::value_type>>
struct sum_accumulator : number_accumulator<Reader> {
  using T = typename Reader::value_type;
  using state = std::conditional_t<Exact, u64, double>;

  static CUBBY_HD sum op() { return {}; }

  static CUBBY_HD state lift(T value) {
    if constexpr (Exact) {
      return static_cast<u64>(value);
    } else {
      return number_accumulator<Reader>::to_double(value);
    }
  }

  static CUBBY_HD auto finish(state total, u64) {
    if constexpr (Exact) {
      return static_cast<std::conditional_t<std::is_unsigned_v<T> && !std::is_same_v<T, bool>,
                                            std::uint64_t, std::int64_t>>(total);
    } else {
      return canonical_nan(static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(total));
    }
  }
};

/// A sum of integers that `sum_overflow_check` watches.
template <class Reader>
struct checked_sum_accumulator : sum_accumulator<Reader> {
  static constexpr bool may_overflow = true;
  u64 safe_magnitude = 0;
  u64* found_larger = nullptr;

  [[nodiscard]] CUBBY_HD u64 lift(typename Reader::value_type value) const {
    const auto bits = static_cast<u64>(value);
    if ((is_negative(value) ? -bits : bits) > safe_magnitude) atomic_max(found_larger, 1);
    return bits;
  }
};

template <class Reader, class Row, class T = typename Reader::value_type>
using sum_of_accumulator =
    std::conditional_t<std::is_integral_v<T> && sizeof(T) + sizeof(Row) >= 12,
                       checked_sum_accumulator<Reader>, sum_accumulator<Reader>>;

/// The sum of 32-bit integers cannot wrap while the rows have 32-bit numbers.
template <class Reader, class Row>
using mean_sum =
    sum_accumulator<Reader, std::is_integral_v<typename Reader::value_type> &&
                                sizeof(typename Reader::value_type) <= 4 && sizeof(Row) == 4>;

template <class Reader, class Row>
struct mean_accumulator : mean_sum<Reader, Row> {
  using state = typename mean_sum<Reader, Row>::state;
  static constexpr bool needs_count = true;

  static CUBBY_HD double finish(state total, u64 rows) {
    using number = std::conditional_t<std::is_integral_v<state>, i64, double>;
    return canonical_nan(static_cast<double>(static_cast<number>(total)) /
                         static_cast<double>(rows));
  }
};

/// The state is an unsigned number that is reduced by `maximum`. So it is inverted for a minimum,
/// and is greatest for a NaN.
template <class Reader, bool Maximum>
struct min_max_accumulator : number_accumulator<Reader> {
  using T = typename Reader::value_type;
  using bits = uint_of<sizeof(T)>;
  using state = sort_word<T>;

  static CUBBY_HD maximum op() { return {}; }

  static CUBBY_HD state lift(T value) {
    if constexpr (is_float<T>) {
      return is_nan(value) ? max_value<bits>
                           : flipped_for_min(ordered_bits<T>(copy_bits<bits>(value)));
    } else {
      return flipped_for_min(sort_key(value));
    }
  }

  static CUBBY_HD T finish(state best, u64) {
    const bits ordered = flipped_for_min(static_cast<bits>(best));
    if constexpr (is_float<T>) {
      return canonical_nan(copy_bits<T>(
          static_cast<bits>((ordered & sign_bit<T>) != 0 ? ordered ^ sign_bit<T> : ~ordered)));
    } else {
      return copy_bits<T>(sort_key(copy_bits<T>(ordered)));
    }
  }

 private:
  static CUBBY_HD bits flipped_for_min(bits ordered) {
    return static_cast<bits>(Maximum ? ordered : ~ordered);
  }
};

template <class Row>
struct row_number_reader {
  using value_type = Row;
  static constexpr bool is_masked = false;

  CUBBY_HD Row operator[](std::size_t row) const { return static_cast<Row>(row); }
};

/// The state of Chan's parallel variance: the mean, and the sum of squared deviations from it. A
/// plain sum of squares would suffer cancellation.
struct moments {
  double rows;
  double mean;
  double deviations;
};

struct merge_moments {
  CUBBY_HD moments operator()(const moments& a, const moments& b) const {
    if (a.rows == 0 || b.rows == 0) return a.rows == 0 ? b : a;
    const double step = b.mean - a.mean;
    const double share = b.rows / (a.rows + b.rows);
    return {a.rows + b.rows, a.mean + rounded_product(step, share),
            a.deviations + b.deviations +
                rounded_product(rounded_product(step, step), rounded_product(a.rows, share))};
  }
};

template <class Reader>
struct variance_accumulator : number_accumulator<Reader> {
  using state = moments;
  double ddof;

  static CUBBY_HD merge_moments op() { return {}; }

  static CUBBY_HD moments lift(typename Reader::value_type value) {
    const double number = number_accumulator<Reader>::to_double(value);
    return {1, number,
            magnitude_bits(number) < float_format<double>::largest ? 0 : quiet_nan<double>()};
  }

  [[nodiscard]] CUBBY_HD double finish(const moments& all, u64) const {
    return all.rows > ddof ? canonical_nan(all.deviations / (all.rows - ddof))
                           : quiet_nan<double>();
  }
};

/// A user's operation has no identity, so its state says whether it has a value.
template <class T>
struct optional_state {
  in_words<T> value;
  typename in_words<T>::word is_set;
};

template <class T, class Op, class Space>
struct merge_optional {
  const Op& op;

  CUBBY_HD optional_state<T> operator()(optional_state<T> a, const optional_state<T>& b) const {
    if (a.is_set == 0 || b.is_set == 0) return a.is_set == 0 ? b : a;
    a.value.set(hashing::apply_op<Space>(op, a.value.get(), b.value.get()));
    return a;
  }
};

template <class Reader, class Op, class Space>
struct reduction_accumulator : column_accumulator<Reader> {
  using T = typename Reader::value_type;
  using state = optional_state<T>;
  Op user_op;

  [[nodiscard]] CUBBY_HD merge_optional<T, Op, Space> op() const { return {user_op}; }
  static CUBBY_HD state lift(const T& value) { return {copy_bits<in_words<T>>(value), 1}; }
  static CUBBY_HD T finish(const state& total, u64) { return total.value.get(); }
};

/// Checks an aggregate's column, and returns its accumulator.
template <class Row, class Space>
struct accumulator_maker {
  const column_checker<Space>& check;

  template <class Column>
  using reader = decltype(std::declval<const column_checker<Space>&>()("", std::declval<Column>()));

  template <class Column>
  sum_of_accumulator<reader<Column>, Row> operator()(const sum_of<Column>& given) const {
    return {sum_accumulator<reader<Column>>{read("the column of sum_of", given)}};
  }

  template <class Column>
  mean_accumulator<reader<Column>, Row> operator()(const mean_of<Column>& given) const {
    return {{read("the column of mean_of", given)}};
  }

  template <class Column>
  min_max_accumulator<reader<Column>, false> operator()(const min_of<Column>& given) const {
    return {read("the column of min_of", given)};
  }

  template <class Column>
  min_max_accumulator<reader<Column>, true> operator()(const max_of<Column>& given) const {
    return {read("the column of max_of", given)};
  }

  template <class Column>
  variance_accumulator<reader<Column>> operator()(const variance_of<Column>& given) const {
    return {read("the column of variance_of", given), static_cast<double>(given.ddof)};
  }

  template <class Column, class Op>
  reduction_accumulator<reader<Column>, Op, Space> operator()(
      const reduction_of<Column, Op>& given) const {
    return {{{}, check("the column of reduction_of", given.column)}, given.op};
  }

  count_accumulator operator()(row_count) const { return {}; }
  min_max_accumulator<row_number_reader<Row>, false> operator()(first_row) const { return {}; }
  group_of_row_accumulator<Row> operator()(group_of_row) const { return {}; }

 private:
  template <class Aggregate>
  auto read(const char* what, const Aggregate& given) const {
    return number_accumulator<decltype(check(what, given.column))>{{{}, check(what, given.column)}};
  }
};

}  // namespace cubby::detail::relational
