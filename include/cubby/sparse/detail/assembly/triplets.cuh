// Checks COO triplets, and sorts them so that the duplicates of each entry form a run.
#pragma once

#include <cubby/core/detail/parallel/sorted_groups.cuh>
#include <cubby/sparse/detail/arrays.cuh>
#include <cubby/sparse/detail/row_starts.cuh>

namespace cubby::detail::sparse {

enum class negative_indices : u8 { refused, skipped };

template <class Index>
struct triplet_positions {
  const Index* rows;
  const Index* columns;
  std::size_t count;
  std::size_t row_count;
  std::size_t column_count;
  u32 column_base;
  /// Whether any triplet has a negative index. Those sort after the last row.
  bool skips;

  [[nodiscard]] CUBBY_HD bool is_negative(u64 i) const { return rows[i] < 0 || columns[i] < 0; }
  /// The two parts of the sort key.
  [[nodiscard]] CUBBY_HD u64 high(u64 i) const {
    return skips && is_negative(i) ? row_count : static_cast<u64>(rows[i]);
  }
  [[nodiscard]] CUBBY_HD u64 low(u64 i) const {
    return skips && is_negative(i) ? 0 : static_cast<u64>(columns[i]) - column_base;
  }
};

struct triplet_check {
  atomic_minimum first_invalid;
  u32 has_negative;
};

template <class Index>
struct check_triplet {
  triplet_positions<Index> in;
  negative_indices rule;
  triplet_check* found;

  CUBBY_HD void operator()(std::size_t i) const {
    const bool is_negative = in.is_negative(i);
    if (in.rows[i] >= static_cast<i64>(in.row_count) ||
        in.columns[i] >= static_cast<i64>(in.column_count) ||
        (is_negative && rule == negative_indices::refused)) {
      found->first_invalid.update(i);
    } else if (is_negative) {
      atomic_max(&found->has_negative, 1);
    }
  }
};

/// Waits.
template <class Index, class Space, class Rows, class Columns>
triplet_positions<Index> checked_positions(const call<Space>& call, std::size_t rows,
                                           std::size_t cols, const Rows& row_indices,
                                           const Columns& column_indices, negative_indices rule) {
  const std::size_t count = std::size(row_indices);
  triplet_positions<Index> in{input_of<Index>(call, "row_indices", row_indices, count),
                              input_of<Index>(call, "column_indices", column_indices, count),
                              count,
                              rows,
                              cols,
                              0,
                              false};
  auto scratch = allocate_zeroed<triplet_check>(call, resource_of<Space>(row_indices));
  for_each_index(call, count, check_triplet<Index>{in, rule, scratch.data()});
  const triplet_check found = call.read(scratch.data());
  if (found.first_invalid.has_value()) {
    const u64 index = found.first_invalid.value();
    call.fail("triplet ", index, " is at (", call.read(in.rows + index), ", ",
              call.read(in.columns + index), "), outside a ", rows, " x ", cols, " matrix");
  }
  in.skips = found.has_negative != 0;
  return in;
}

template <class Index>
struct write_position {
  triplet_positions<Index> in;
  group_view runs;
  std::size_t nnz;
  Index* rows;
  Index* columns;

  CUBBY_HD void operator()(std::size_t slot) const {
    if (!runs.begins_group(slot) || runs.group_at(slot) == nnz) return;
    const u64 triplet = runs.order[slot];
    const u64 entry = runs.group_at(slot);
    const Index row = in.rows[triplet];
    columns[entry] = static_cast<Index>(in.columns[triplet] - in.column_base);
    rows[entry] = row;
  }
};

/// The triplets in stably sorted order. The skipped ones form an extra run at the end.
template <class Index, class Space>
class triplet_runs {
 public:
  /// Waits.
  triplet_runs(const call<Space>& call, const triplet_positions<Index>& in,
               const resource_ptr<Space>& resource)
      : in_(in),
        runs_(call, in, in.count,
              {bit_width(in.skips ? in.row_count : max(in.row_count, 1) - 1),
               bit_width(max(in.column_count, 1) - 1)},
              resource),
        nnz_(runs_.size(call) - (in.skips ? 1 : 0)) {}

  [[nodiscard]] group_view view() { return runs_.view(); }
  [[nodiscard]] std::size_t nnz() const { return nnz_; }

  /// Queues the writing of the matrix's pattern.
  template <class Offset>
  void write_pattern(const call<Space>& call, Offset* offsets, Index* columns,
                     const resource_ptr<Space>& resource) {
    auto rows = allocate<Index>(call, nnz_, resource);
    for_each_index(call, in_.count, write_position<Index>{in_, view(), nnz_, rows.data(), columns});
    find_row_starts(call, rows.data(), nnz_, offsets, in_.row_count);
  }

 private:
  triplet_positions<Index> in_;
  sorted_groups<Space> runs_;
  std::size_t nnz_;
};

}  // namespace cubby::detail::sparse
