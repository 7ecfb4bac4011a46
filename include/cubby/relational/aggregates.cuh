/// What `group_by` computes for each group.
///
/// A column is a contiguous range or an `iterator_range` of numbers. An aggregate refers to its
/// column, or takes it over if that is a temporary.
#pragma once

#include <tuple>

#include <cubby/core/detail/runtime/ranges.cuh>

namespace cubby {

/// The sum: for integers a 64-bit integer, or `capacity_error` if that cannot hold it. Floats are
/// added up in `double`, and give a `double` if they are one and a `float` otherwise.
template <class Column>
struct sum_of {
  /// The numbers.
  Column column;
  explicit sum_of(Column&& numbers) : column(std::forward<Column>(numbers)) {}
};
template <class Column>
sum_of(Column&&) -> sum_of<Column>;

/// The mean, as a `double`.
template <class Column>
struct mean_of {
  /// The numbers.
  Column column;
  explicit mean_of(Column&& numbers) : column(std::forward<Column>(numbers)) {}
};
template <class Column>
mean_of(Column&&) -> mean_of<Column>;

/// The least number, in the column's type. It is NaN if any is, and -0 is below +0.
template <class Column>
struct min_of {
  /// The numbers.
  Column column;
  explicit min_of(Column&& numbers) : column(std::forward<Column>(numbers)) {}
};
template <class Column>
min_of(Column&&) -> min_of<Column>;

/// The greatest number, in the column's type. It is NaN if any is, and +0 is above -0.
template <class Column>
struct max_of {
  /// The numbers.
  Column column;
  explicit max_of(Column&& numbers) : column(std::forward<Column>(numbers)) {}
};
template <class Column>
max_of(Column&&) -> max_of<Column>;

/// The variance, as a `double`: the squared deviations over `rows - ddof`, or NaN if that is not
/// positive.
template <class Column>
struct variance_of {
  /// The numbers.
  Column column;
  /// 1 gives the sample variance, as in SQL and pandas, and 0 gives the population's.
  unsigned ddof;
  explicit variance_of(Column&& numbers, unsigned its_ddof = 1)
      : column(std::forward<Column>(numbers)), ddof(its_ddof) {}
};
template <class Column>
variance_of(Column&&, unsigned = 1) -> variance_of<Column>;

/// A column of any trivially copyable type, combined by `op(a, b)`. The operation must be
/// associative. It must be commutative too, unless the `group_by` is `reproducible`, which keeps
/// the rows' order.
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
struct row_count {};

/// The group's smallest row number, in the `Row` type of the `group_by`.
struct first_row {};

/// Has a value for each row rather than for each group: the position of the row's group in the
/// result.
struct group_of_row {};

/// The aggregates of one `group_by`: any of `sum_of`, `mean_of`, `min_of`, `max_of`, `variance_of`,
/// `reduction_of`, `row_count`, `first_row` and `group_of_row`. There may be none, which gives the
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
