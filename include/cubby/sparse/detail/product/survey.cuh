// Checks a product's operands, counts each row's products, and learns which methods suit them.
#pragma once

#include <cubby/sparse/detail/product/factors.cuh>
#include <cubby/sparse/detail/spmv/row_sums.cuh>

namespace cubby::detail::sparse {

/// How long a row would keep one warp or block busy, in products.
CUBBY_HD inline u64 row_weight(u64 entries, u64 products) {
  return max(products, entries * products_per_step);
}

struct product_survey {
  /// Of a sample of the rows that are not heavy.
  u64 sampled_rows;
  u64 scattered_rows;
  u64 most_sampled_entries;
  u64 sampled_entries;
  u64 sampled_products;
  /// The heavy rows have at least so many entries in the result.
  u64 least_entries;
  /// Their products, by the `bit_width` of their weight.
  u64 heavy_products[65];

  /// A team has a lane for each entry of a usual row of B, or more if the rows are few.
  [[nodiscard]] u32 team_lanes(u64 rows) const {
    if (sampled_entries == 0) return warp_size;
    const u64 wanted = max(ceil_div(sampled_products, sampled_entries), min_product_threads / rows);
    return 1U << bit_width(clamp(wanted, min_team_lanes, warp_size) - 1);
  }

  /// Whether neighbouring rows of A seldom name neighbouring rows of B.
  [[nodiscard]] bool is_scattered() const { return 2 * scattered_rows > sampled_rows; }

  [[nodiscard]] u64 total_weight(u64 sample_stride) const {
    u64 total = row_weight(sampled_entries, sampled_products) * sample_stride;
    for (const u64 each : heavy_products) total += each;
    return total;
  }

  /// The lanes that merge a usual row, or 0 if merging would not pay. A merge finds one column at a
  /// time, so it needs many short rows.
  [[nodiscard]] u32 merging_lanes(u64 rows) const {
    if (sampled_rows == 0 || sampled_products > sampled_entries * max_merged_row_length) return 0;
    const u64 entries = min(most_sampled_entries, ceil_div(2 * sampled_entries, sampled_rows));
    const u64 lanes = u64{1} << bit_width(ceil_div(entries, merged_rows_per_lane) - 1);
    return lanes <= max_merging_lanes && rows * lanes >= min_merging_threads
               ? static_cast<u32>(lanes)
               : 0;
  }

  /// The weight from which rows are `sorted`, or 0 if none is. Those are the few that would hold up
  /// all the others, as far as they have no more than `budget` products.
  [[nodiscard]] u64 sorted_weight(u64 total, u64 budget) const {
    u64 chosen = 0;
    for (int bits = 64; bits > bit_width(total / max_row_share); --bits) {
      if (heavy_products[bits] > budget) break;
      budget -= heavy_products[bits];
      if (heavy_products[bits] != 0) chosen = u64{1} << (bits - 1);
    }
    return chosen;
  }
};

/// `Terms` for `sum_rows` over A. It leaves each row's products in `counts`, as far as they fit.
template <class Index, class Offset>
struct count_products {
  using number = u64;

  factor_patterns<Index, Offset> factors;
  Offset* counts;
  product_survey* survey;
  /// A power of two.
  u64 sample_stride;

  [[nodiscard]] CUBBY_HD uint_of<sizeof(Offset)> stage(i64, u64 column) const {
    const auto row = static_cast<i64>(column);
    return static_cast<uint_of<sizeof(Offset)>>(factors.b.start(row + 1) - factors.b.start(row));
  }

  static CUBBY_HD u64 term(i64, i64, u64 staged) { return staged; }

  CUBBY_HD void finish(i64 row, u64 products) const {
    counts[row] = static_cast<Offset>(min(products, max_value<Offset>));
    const u64 entries = factors.row_of_a(row).size;
    if (products == 0 || entries == 0) return;
    if (const u64 weight = row_weight(entries, products); weight >= min_heavy_weight) {
      atomic_add(survey->heavy_products + bit_width(weight), products);
      atomic_add(&survey->least_entries, products / entries);
    } else if ((mix(static_cast<u32>(row)) & (sample_stride - 1)) == 0) {
      atomic_add(&survey->sampled_rows, 1);
      if (factors.a.is_scattered_at(row)) atomic_add(&survey->scattered_rows, 1);
      atomic_max(&survey->most_sampled_entries, entries);
      atomic_add(&survey->sampled_entries, entries);
      atomic_add(&survey->sampled_products, products);
    }
  }
};

template <class Pattern>
struct check_ascending {
  Pattern matrix;
  error_flag error;

  CUBBY_HD void operator()(i64 row, i64 entry, u64 column) const {
    error.set_unless(entry == 0 || matrix.column(entry - 1) < column || entry == matrix.start(row));
  }
};

inline u64 sample_stride_for(i64 rows) { return u64{1} << bit_width(rows / surveyed_rows); }

/// Waits. The result means nothing if `error` is set.
template <class Space, class Index, class Offset>
product_survey survey_product(const call<Space>& call,
                              const factor_patterns<Index, Offset>& factors, Offset* counts,
                              error_flag error, const resource_ptr<Space>& resource) {
  auto survey = allocate_zeroed<product_survey>(call, resource);
  for_each_checked_entry(call, factors.b, error,
                         check_ascending<pattern<Index, Offset>>{factors.b, error});
  sum_rows(call, factors.a,
           count_products<Index, Offset>{factors, counts, survey.data(),
                                         sample_stride_for(factors.a.rows)},
           error, resource);
  return call.read(survey.data());
}

}  // namespace cubby::detail::sparse
