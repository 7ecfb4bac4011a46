// Finds gradients that are not finite, before a step changes any row.
#pragma once

#include <cubby/embedding/detail/rows/for_each_quad.cuh>
#include <cubby/embedding/detail/train/key_gradients.cuh>

namespace cubby::detail::embedding {

inline constexpr float max_float = 0x1.fffffep127F;

/// A visitor for `for_each_quad`, with a row for each bag, or for each key if there are no bags.
template <class G>
struct check_gradient {
  const table_info* tables;
  key_batch keys;
  batch_gradients<G> given;
  /// For rows that are not in bags.
  u32 width;
  /// No sum of the batch's gradients overflows if each is within this.
  float limit;
  write_status* status;

  /// Padding has no gradient, so it may be given anything.
  [[nodiscard]] CUBBY_HD row_extent row(std::size_t i) const {
    const bag_view& bags = given.bags;
    if (bags.count == 0) return {i * given.rows.stride, keys.includes(i) ? width : 0};
    if (bags.is_bad(i)) return {};
    const u64 end = bags.bounds.start_of(i + 1);
    u64 key = bags.bounds.start_of(i);
    while (key < end && !keys.includes(key)) ++key;
    const feature_info feature = bags.feature(i / bags.samples);
    return {i % bags.samples * given.rows.stride + feature.column,
            key < end ? tables[feature.table].width : 0};
  }

  CUBBY_HD void operator()(u64 offset, u32 columns) const {
    const quad gradient = quad::load(given.rows.data + offset, columns, given.rows.holds_quads);
    bool is_good = true;
    quad::for_each([&](u32 j) { is_good = is_good && fabsf(gradient.at[j]) <= limit; });
    if (!is_good) atomic_store(&status->has_bad_gradients, 1);
  }
};

struct check_weight {
  key_batch keys;
  const float* weights;
  write_status* status;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!(fabsf(weights[i]) <= max_float) && keys.includes(i))
      atomic_store(&status->has_bad_gradients, 1);
  }
};

/// No row of `given` has more than `width` elements.
template <class G, class Space>
void queue_finite_check(const call<Space>& call, const executor& workers, const table_info* tables,
                        const key_groups<Space>& groups, const batch_gradients<G>& given,
                        u32 width) {
  const key_batch& keys = groups.keys();
  if (keys.count == 0) return;
  const float limit = max_float / static_cast<float>(keys.count);
  for_each_quad(call, workers, given.bags.count != 0 ? given.bags.count : keys.count, width,
                check_gradient<G>{tables, keys, given, width, limit, groups.status()});
  if (given.bags.weights != nullptr)
    for_each_index(call, keys.count, check_weight{keys, given.bags.weights, groups.status()});
}

}  // namespace cubby::detail::embedding
