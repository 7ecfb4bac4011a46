/// What `group_by` computes for each group.
///
/// A column is a contiguous range or an `iterator_range` of numbers, and may be `nullable`. Nulls
/// are skipped, but a NaN is a value. An aggregate refers to its column, or takes it over if that
/// is a temporary.
#pragma once

#include <tuple>

#include <cubby/relational/any_column.cuh>

namespace cubby {

/// The aggregates that can be chosen at run time. Each is as the type of that name describes it.
enum class aggregate_kind : std::uint8_t {
  row_count,
  first_row,
  group_of_row,
  count,
  sum,
  mean,
  variance,
  standard_deviation,
  min,
  max,
  argmin,
  argmax,
  first,
  last,
  median,
  distinct_count,
};

/// An aggregate that is chosen at run time.
///
/// Strings have a `count`, a `first`, a `last` and a `distinct_count`. The sum, mean, median and
/// standard deviation of times are times, rounded towards zero. A sum of floats of under 32 bits is
/// a `float64`.
struct any_aggregate {
  /// What to compute, and of which values. The first three kinds need none.
  aggregate_kind kind{};
  any_column column{};
  /// As for `variance_of`.
  unsigned ddof = 1;
};

/// What the aggregates of one column have in common.
template <aggregate_kind Kind, class Column>
struct aggregate_of {
  /// What it computes, and the values.
  static constexpr aggregate_kind kind = Kind;
  Column column;
  explicit aggregate_of(Column&& values) : column(std::forward<Column>(values)) {}
};

/// The number of values that are not null, as a `std::int64_t`.
template <class Column>
struct count_of : aggregate_of<aggregate_kind::count, Column> {
  using aggregate_of<aggregate_kind::count, Column>::aggregate_of;
};
template <class Column>
count_of(Column&&) -> count_of<Column>;

/// The sum: for integers a 64-bit integer, or `capacity_error` if that cannot hold it. Floats are
/// added up in `double`, and give a `double` if they are one and a `float` otherwise. The sum of no
/// values is 0.
template <class Column>
struct sum_of : aggregate_of<aggregate_kind::sum, Column> {
  using aggregate_of<aggregate_kind::sum, Column>::aggregate_of;
};
template <class Column>
sum_of(Column&&) -> sum_of<Column>;

/// The mean, as a `double`. It is NaN if there are no values.
template <class Column>
struct mean_of : aggregate_of<aggregate_kind::mean, Column> {
  using aggregate_of<aggregate_kind::mean, Column>::aggregate_of;
};
template <class Column>
mean_of(Column&&) -> mean_of<Column>;

/// The variance, as a `double`: the squared deviations over `values - ddof`, or NaN if that is not
/// positive. It does not come from a sum of squares.
template <class Column>
struct variance_of : aggregate_of<aggregate_kind::variance, Column> {
  /// 1 gives the sample variance, as in SQL and pandas, and 0 gives the population's.
  unsigned ddof;
  explicit variance_of(Column&& values, unsigned its_ddof = 1)
      : variance_of::aggregate_of(std::forward<Column>(values)), ddof(its_ddof) {}
};
template <class Column>
variance_of(Column&&, unsigned = 1) -> variance_of<Column>;

/// The square root of the variance.
template <class Column>
struct standard_deviation_of : aggregate_of<aggregate_kind::standard_deviation, Column> {
  /// As for `variance_of`.
  unsigned ddof;
  explicit standard_deviation_of(Column&& values, unsigned its_ddof = 1)
      : standard_deviation_of::aggregate_of(std::forward<Column>(values)), ddof(its_ddof) {}
};
template <class Column>
standard_deviation_of(Column&&, unsigned = 1) -> standard_deviation_of<Column>;

/// The least number, in the column's type. It is NaN if any is, and -0 is below +0.
template <class Column>
struct min_of : aggregate_of<aggregate_kind::min, Column> {
  using aggregate_of<aggregate_kind::min, Column>::aggregate_of;
};
template <class Column>
min_of(Column&&) -> min_of<Column>;

/// The greatest number, in the column's type. It is NaN if any is, and +0 is above -0.
template <class Column>
struct max_of : aggregate_of<aggregate_kind::max, Column> {
  using aggregate_of<aggregate_kind::max, Column>::aggregate_of;
};
template <class Column>
max_of(Column&&) -> max_of<Column>;

/// The first row that has the least number, or a NaN, in the `Row` type of the `group_by`. It is -1
/// if there are no values. The two zeros count as equal.
template <class Column>
struct argmin_of : aggregate_of<aggregate_kind::argmin, Column> {
  using aggregate_of<aggregate_kind::argmin, Column>::aggregate_of;
};
template <class Column>
argmin_of(Column&&) -> argmin_of<Column>;

/// The same for the greatest number.
template <class Column>
struct argmax_of : aggregate_of<aggregate_kind::argmax, Column> {
  using aggregate_of<aggregate_kind::argmax, Column>::aggregate_of;
};
template <class Column>
argmax_of(Column&&) -> argmax_of<Column>;

/// The first value that is not null, in the column's type.
template <class Column>
struct first_of : aggregate_of<aggregate_kind::first, Column> {
  using aggregate_of<aggregate_kind::first, Column>::aggregate_of;
};
template <class Column>
first_of(Column&&) -> first_of<Column>;

/// The last value that is not null, in the column's type.
template <class Column>
struct last_of : aggregate_of<aggregate_kind::last, Column> {
  using aggregate_of<aggregate_kind::last, Column>::aggregate_of;
};
template <class Column>
last_of(Column&&) -> last_of<Column>;

/// The middle value, or the mean of the middle two, as a `double`. It is NaN if any value is, or if
/// there are none. It takes a sort of the column, with up to 28 bytes of scratch a row.
template <class Column>
struct median_of : aggregate_of<aggregate_kind::median, Column> {
  using aggregate_of<aggregate_kind::median, Column>::aggregate_of;
};
template <class Column>
median_of(Column&&) -> median_of<Column>;

/// The number of different values, as a `std::int64_t`. All NaNs are one value, as are both zeros.
/// It takes a sort of the column, as `median_of` does.
template <class Column>
struct distinct_count_of : aggregate_of<aggregate_kind::distinct_count, Column> {
  using aggregate_of<aggregate_kind::distinct_count, Column>::aggregate_of;
};
template <class Column>
distinct_count_of(Column&&) -> distinct_count_of<Column>;

/// A column of any trivially copyable type, combined by `op(a, b)`. The operation must be
/// associative. It must be commutative too, unless the `group_by` is `reproducible`, which keeps
/// the rows' order. It takes a pass of its own.
template <class Column, class Op>
struct reduction_of {
  /// The values, and the operation.
  Column column;
  Op op;
  reduction_of(Column&& values, Op its_op)
      : column(std::forward<Column>(values)), op(std::move(its_op)) {}
};
template <class Column, class Op>
reduction_of(Column&&, Op) -> reduction_of<Column, Op>;

/// The number of rows, as a `std::int64_t`.
struct row_count {
  /// What it computes.
  static constexpr aggregate_kind kind = aggregate_kind::row_count;
};

/// The group's smallest row number, in the `Row` type of the `group_by`.
struct first_row {
  /// What it computes.
  static constexpr aggregate_kind kind = aggregate_kind::first_row;
};

/// Has a value for each row rather than for each group: the position of the row's group in the
/// result, or -1 if the row was dropped.
struct group_of_row {
  /// What it computes.
  static constexpr aggregate_kind kind = aggregate_kind::group_of_row;
};

/// The aggregates of one `group_by`, of any of the types above. There may be none, which gives the
/// distinct keys alone.
template <class... Each>
struct aggregates {
  /// In the order of the result's `get<I>()`.
  std::tuple<Each...> list;
  explicit aggregates(Each&&... each) : list(std::forward<Each>(each)...) {}
};
template <class... Each>
aggregates(Each&&...) -> aggregates<Each...>;

}  // namespace cubby
