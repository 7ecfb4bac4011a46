// The median and the distinct count, which need each group's values in order.
//
// Two stable radix sorts order the whole column by group and by value, so no group is too large.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/relational/detail/group/finish.cuh>

namespace cubby::detail::relational {

/// A null, and a row in no group, gets the id `groups`.
template <class Rank, class Id>
struct ranked_rows {
  Rank* ranks;
  Id* ids;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t start_of(std::size_t group) const {
    return partition_point(std::size_t{0}, count, [&](std::size_t i) { return ids[i] < group; });
  }

  /// Whether row `i` starts a run of equal values.
  CUBBY_HD bool operator()(std::size_t i) const {
    return i == 0 || i == count || ids[i] != ids[i - 1] || ranks[i] != ranks[i - 1];
  }
};

template <class Rows, class Row>
struct rank_row {
  Rows out;
  column_ref column;
  const Row* row_groups;
  std::size_t groups;

  CUBBY_HD void operator()(std::size_t row) const {
    u64 bits = 0;
    const bool is_valid = column.load(row, bits) && row_groups[row] >= 0;
    out.ranks[row] = column.format.ordered(column.format.canonical(bits));
    out.ids[row] = is_valid ? row_groups[row] : groups;
  }
};

template <class Rows>
struct find_median {
  Rows sorted;
  number_format format;
  void* out;

  CUBBY_HD void operator()(std::size_t group) const {
    store_bits(out, 8, group, median(sorted.start_of(group), sorted.start_of(group + 1)));
  }

 private:
  [[nodiscard]] CUBBY_HD u64 median(std::size_t first, std::size_t last) const {
    const auto at = [&](std::size_t i) { return format.from_ordered(sorted.ranks[i]); };
    if (first == last || format.is_nan(at(last - 1)))
      return format.is_time() ? format.nan_bits() : result_bits(quiet_nan<double>());
    const u64 low = at(first + (last - first - 1) / 2);
    const u64 high = at(first + (last - first) / 2);
    if (format.is_real()) {
      const double a = format.widened(low);
      const double b = format.widened(high);
      return result_bits(is_finite(a + b) ? (a + b) / 2 : a / 2 + b / 2);
    }
    const __int128_t both = format.sign() == 0
                                ? __int128_t{low} + high
                                : __int128_t{static_cast<i64>(format.extended(low))} +
                                      static_cast<i64>(format.extended(high));
    return format.is_time() ? static_cast<u64>(both / 2)
                            : result_bits(static_cast<double>(both) / 2);
  }
};

template <class Rows>
struct count_runs {
  Rows sorted;
  selection_view heads;
  void* out;

  CUBBY_HD void operator()(std::size_t group) const {
    store_bits(out, 8, group,
               heads.place(sorted.start_of(group + 1)) - heads.place(sorted.start_of(group)));
  }
};

/// Writes the results of one column that are asked for: `medians` and `counts` may be null.
template <class Rank, class Row, class Space>
void order_statistics(const call<Space>& call, const column_ref& column,
                      const buffer<Row, Space>& row_groups, std::size_t groups, void* medians,
                      void* counts, const resource_ptr<Space>& resource) {
  using Rows = ranked_rows<Rank, sort_word<Row>>;
  const std::size_t rows = row_groups.size();
  auto ranks = allocate<Rank>(call, rows, resource);
  auto ids = allocate<sort_word<Row>>(call, rows, resource);
  for_each_index(
      call, rows,
      rank_row<Rows, Row>{{ranks.data(), ids.data(), rows}, column, row_groups.data(), groups});
  sort_pairs(call, ranks, ids, 8 * column.format.bytes);
  sort_pairs(call, ids, ranks, bit_width(groups));
  const Rows sorted{ranks.data(), ids.data(), rows};
  if (medians != nullptr)
    for_each_index(call, groups, find_median<Rows>{sorted, column.format, medians});
  if (counts == nullptr) return;
  selection<Space> heads(call, rows + 1, sorted, resource);
  for_each_index(call, groups, count_runs<Rows>{sorted, heads.view(), counts});
}

}  // namespace cubby::detail::relational
