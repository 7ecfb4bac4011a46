// Combines the rows of each bag, in float and in the order of the keys, a slice of keys at a time.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/embedding/detail/pool/long_bags.cuh>

namespace cubby::detail::embedding {

template <class Key>
struct find_first_bag {
  bag_view<Key> bags;
  std::size_t slice_keys;
  u64* first_bags;

  CUBBY_HD void operator()(std::size_t slice) const {
    first_bags[slice] =
        slice == 0 ? 0 : min(bags.bag_of(min(slice * slice_keys, bags.key_count)), bags.count);
  }
};

template <class Key, class T>
struct pool_columns {
  static constexpr u32 columns = 4;

  pooled_slice<Key, T> slice;
  u64 bags_at_once;
  /// A longer bag gets zeros here, and `pool_long_bags` overwrites them.
  u64 longest;

  CUBBY_HD void operator()(std::size_t i) const {
    const u32 threads_per_bag = ceil_div(slice.width, columns);
    const auto first = static_cast<u32>(i % threads_per_bag) * columns;
    for (u64 bag = slice.first_bag() + i / threads_per_bag; bag < slice.end_of_bags();
         bag += bags_at_once)
      pool(bag, first);
    if (slice.bags.bad_bags != nullptr && slice.first == 0)
      count_bad_bags(i, bags_at_once * threads_per_bag);
  }

  /// The first slice does this for the whole batch, since slices are found by trusting the offsets.
  CUBBY_HD void count_bad_bags(u64 thread, u64 threads) const {
    for (u64 bag = thread; bag < slice.bags.count; bag += threads) {
      if (slice.bags.is_bad(bag)) increment(*slice.bags.bad_bags);
    }
  }

  CUBBY_HD void pool(u64 bag, u32 first) const {
    const auto column = [&](u32 j) { return min(first + j, slice.width - 1); };
    const u64 begin = slice.begin_in(bag);
    const u64 end = slice.end_in(bag) - begin > longest ? begin : slice.end_in(bag);
    column_total sizes = slice.initial_total(bag, first);
    float values[columns];
    CUBBY_DETAIL_UNROLL
    for (u32 j = 0; j < columns; ++j) values[j] = slice.initial_total(bag, column(j)).value;
    for (u64 key = begin; key < end; ++key) {
      if (!slice.bags.includes(key)) continue;
      const float weight = slice.bags.weight(key);
      sizes = {0, sizes.weight + weight, sizes.keys + 1};
      CUBBY_DETAIL_UNROLL
      for (u32 j = 0; j < columns; ++j) {
        const float term = slice.term(key, column(j), weight);
        values[j] = slice.bags.mode == pooling_mode::max ? slice.max_or_nan(values[j], term)
                                                         : values[j] + term;
      }
    }
    CUBBY_DETAIL_UNROLL
    for (u32 j = 0; j < columns; ++j) {
      if (first + j < slice.width)
        slice.carry_or_store(bag, first + j, {values[j], sizes.weight, sizes.keys});
    }
  }
};

template <class Space, class Key, class T>
void pool_slice(const call<Space>& call, const pooled_slice<Key, T>& slice) {
  const bag_bounds& bounds = slice.bags.bounds;
  const u64 keys = slice.last - slice.first;
  const bool may_be_long =
      is_device<Space> &&
      (bounds.offsets == nullptr ? min(keys, bounds.fixed_size) : keys) > max_short_bag;
  // Each thread takes several bags if this slice has more than its share.
  const u64 share =
      slice.first_bags == nullptr
          ? slice.bags.count
          : min(slice.bags.count, slice.bags.count / (slice.bags.key_count / keys) + 2);
  const u64 at_once =
      slice.first_bags == nullptr ? share : min(slice.bags.count, max(share, keys / 8));
  for_each_index(
      call, at_once * ceil_div(slice.width, pool_columns<Key, T>::columns),
      pool_columns<Key, T>{slice, at_once, may_be_long ? max_short_bag : max_value<u64>});
  if (may_be_long) pool_long_bags(call, slice);
}

/// Pools into `out`. `look_up(first, count, rows)` must queue the lookup of that many keys into
/// `rows`.
template <class T, class Space, class Key, class LookUp>
void pool_in_slices(const call<Space>& call, const bag_view<Key>& bags, std::size_t width,
                    std::size_t slice_keys, const byte_rows& out,
                    const resource_ptr<Space>& resource, const LookUp& look_up) {
  const std::size_t slices = max(ceil_div(bags.key_count, slice_keys), 1);
  auto rows = allocate<T>(call, clamp(bags.key_count, 1, slice_keys) * width, resource);
  auto first_bags = allocate<u64>(call, slices == 1 ? 0 : slices + 1, resource);
  auto carried = allocate<column_total>(call, slices == 1 ? 0 : 2 * width, resource);
  for_each_index(call, first_bags.size(), find_first_bag<Key>{bags, slice_keys, first_bags.data()});
  for (std::size_t i = 0; i < slices; ++i) {
    const std::size_t first = i * slice_keys;
    const std::size_t last = min(first + slice_keys, bags.key_count);
    look_up(first, last - first, rows.data());
    pooled_slice<Key, T> slice{bags,    rows.data(), first,   last, static_cast<u32>(width),
                               nullptr, nullptr,     nullptr, out};
    if (slices != 1) {
      slice.first_bags = first_bags.data() + i;
      slice.carried_in = carried.data() + i % 2 * width;
      slice.carried_out = carried.data() + (1 - i % 2) * width;
    }
    pool_slice(call, slice);
  }
}

}  // namespace cubby::detail::embedding
