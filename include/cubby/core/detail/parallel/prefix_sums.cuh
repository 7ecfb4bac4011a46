// Exclusive prefix sums of the sizes of items, which give the offsets for an ordered compaction.
#pragma once

#include <cubby/core/detail/parallel/scan.cuh>

namespace cubby::detail {

/// For each of `Measures` amounts, and each i up to `count`: the sum over the items before i.
template <std::size_t Measures = 1>
struct prefix_sums {
  /// The elements that `sums` needs.
  static std::size_t length_for(std::size_t count) { return Measures * (count + 1); }

  u64* sums;
  std::size_t count;

  [[nodiscard]] CUBBY_HD u64& slot(std::size_t i, std::size_t measure) const {
    return sums[measure * (count + 1) + i];
  }

  /// All the measures are one scan, so each starts where the last ended.
  [[nodiscard]] CUBBY_HD u64 before(std::size_t i, std::size_t measure = 0) const {
    return slot(i, measure) - (measure == 0 ? 0 : slot(0, measure));
  }

  [[nodiscard]] CUBBY_HD bool is_kept(std::size_t i) const { return sums[i + 1] != sums[i]; }

  /// Waits.
  template <class Space>
  [[nodiscard]] std::size_t total(const call<Space>& call, std::size_t measure = 0) const {
    return call.read(&slot(count, measure)) - (measure == 0 ? 0 : call.read(&slot(0, measure)));
  }
};

template <std::size_t Measures, class Measure>
struct store_amounts {
  prefix_sums<Measures> totals;
  Measure measure;

  CUBBY_HD void operator()(std::size_t i) const {
    u64 amounts[Measures] = {};
    if (i < totals.count) measure(i, amounts);
    for (std::size_t k = 0; k < Measures; ++k) totals.slot(i, k) = amounts[k];
  }
};

/// `measure(i, amounts)` sets item i's amounts, which start as zeros. An amount of 1 keeps an item.
template <class Space, std::size_t Measures, class Measure>
void compute_prefix_sums(const call<Space>& call, const prefix_sums<Measures>& totals,
                         const Measure& measure, const non_deduced<resource_ptr<Space>>& resource) {
  for_each_index(call, totals.count + 1, store_amounts<Measures, Measure>{totals, measure});
  exclusive_sum(call, totals.sums, totals.length_for(totals.count), resource);
}

}  // namespace cubby::detail
