// Aggregates rows whose keys are nearly all distinct, given their representatives.
//
// Each group's place is the rank of its first row among the first rows. So the groups come out in
// order, and nearly every row updates the record after the last row's.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/relational/detail/group/add_rows.cuh>
#include <cubby/relational/detail/group/group_table.cuh>

namespace cubby::detail::relational {

template <class Row>
struct is_representative {
  const Row* representatives;

  CUBBY_HD bool operator()(std::size_t row) const {
    return representatives[row] == static_cast<Row>(row);
  }
};

/// Afterwards a representative's own entry is its group's first row.
template <class Row>
struct offer_first_row {
  Row* representatives;

  CUBBY_HD void operator()(std::size_t row) const {
    const Row chosen = atomic_load(representatives + row);
    if (chosen <= static_cast<Row>(row)) return;
    auto* first = reinterpret_cast<sort_word<Row>*>(representatives + chosen);
    for (sort_word<Row> seen = atomic_load(first); seen > row;) seen = atomic_cas(first, seen, row);
  }
};

template <class Row>
struct first_row_finder {
  const Row* representatives;

  /// It is -1 for a row that is skipped.
  CUBBY_HD Row operator[](std::size_t row) const {
    const Row chosen = representatives[row];
    return chosen < 0 || chosen == static_cast<Row>(row) ? chosen
                                                         : min(chosen, representatives[chosen]);
  }

  CUBBY_HD bool operator()(std::size_t row) const { return (*this)[row] == static_cast<Row>(row); }
};

template <class Row>
struct add_distinct_row {
  aggregation values;
  first_row_finder<Row> first_rows;
  selection_view groups;
  record_array records;
  /// Null unless each row's group is wanted.
  Row* row_groups;

  CUBBY_HD void operator()(std::size_t row) const {
    const Row first = first_rows[row];
    const u64 group[1] = {first < 0 ? max_value<u64> : groups.place(first)};
    if (row_groups != nullptr) row_groups[row] = static_cast<Row>(group[0]);
    if (first >= 0) add_rows<sharing::any>(values, records, group, one_row(row), 1);
  }
};

/// Finds the groups, unless too many rows repeat a key: a hot one's atomics would then queue up.
template <class Row, class Space>
class distinct_rows {
 public:
  /// Waits. If it `applies`, `representatives` are no longer codes.
  distinct_rows(const call<Space>& call, buffer<Row, Space>& representatives,
                const resource_ptr<Space>& resource)
      : call_(call),
        resource_(resource),
        first_rows_{representatives.data()},
        rows_(representatives.size()),
        firsts_(call, rows_, is_representative<Row>{representatives.data()}, resource),
        groups_(firsts_.size(call)) {
    if (!applies() || groups_ == rows_) return;
    for_each_index(call, rows_, offer_first_row<Row>{representatives.data()});
    firsts_ = {call, rows_, first_rows_, resource};
  }

  [[nodiscard]] bool applies() const { return rows_ - groups_ <= max_repeated_rows(rows_); }

  /// The records have no codes. `row_groups` may be null.
  group_records<Space> aggregate(const aggregation& values, Row* row_groups) {
    group_records<Space> records{
        allocate<std::byte>(call_, checked_bytes(groups_, values.record_bytes), resource_),
        values.record_bytes, groups_, true};
    zero_bytes(call_, records.bytes.data(), records.bytes.size());
    for_each_index(
        call_, rows_,
        add_distinct_row<Row>{values, first_rows_, firsts_.view(), records.view(), row_groups});
    return records;
  }

 private:
  const call<Space>& call_;
  const resource_ptr<Space>& resource_;
  first_row_finder<Row> first_rows_;
  std::size_t rows_;
  selection<Space> firsts_;
  std::size_t groups_;
};

}  // namespace cubby::detail::relational
