// Combines the rows of each bag, in float and in the order of the keys.
//
// The rows are looked up a slice of keys at a time. The one bag that crosses a slice's end carries
// its sums on to the next.
#pragma once

#include <cmath>

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/embedding/detail/pool/checked_bags.cuh>
#include <cubby/embedding/detail/tuning.cuh>

namespace cubby::detail {

/// One column of a bag, so far.
struct pooled_column {
  float value;
  float weight;
  u32 keys;
};

template <class Key, class T>
struct pooled_slice {
  bag_view<Key> bags;
  /// Of the keys from `first` up to `last`. Null if only the bags' sizes are wanted.
  const T* rows;
  u64 first;
  u64 last;
  u32 width;
  /// The first bag that ends in this slice, and in the next. Null if there is one slice.
  const u64* first_bags;
  const pooled_column* carried_in;
  pooled_column* carried_out;
  /// Rows, or else one float for each bag: what `mean` divides by.
  byte_rows out;

  [[nodiscard]] CUBBY_HD u64 first_bag() const { return first_bags == nullptr ? 0 : first_bags[0]; }
  [[nodiscard]] CUBBY_HD u64 end_of_bags() const {
    return first_bags == nullptr ? bags.count : lesser(first_bags[1] + 1, bags.count);
  }
  [[nodiscard]] CUBBY_HD u64 begin_in(u64 bag) const {
    return clamped(bags.start(bag), first, last);
  }
  [[nodiscard]] CUBBY_HD u64 end_in(u64 bag) const {
    return clamped(bags.end(bag), begin_in(bag), last);
  }

  [[nodiscard]] CUBBY_HD float nothing() const {
    return bags.mode == pooling_mode::max ? -INFINITY : 0;
  }

  [[nodiscard]] CUBBY_HD pooled_column resume(u64 bag, u32 column) const {
    return bags.start(bag) < first && bags.end(bag) > first ? carried_in[column]
                                                            : pooled_column{nothing(), 0, 0};
  }

  [[nodiscard]] CUBBY_HD float term(u64 key, u32 column, float weight) const {
    return rows == nullptr
               ? 0
               : rounded_product(weight, static_cast<float>(rows[(key - first) * width + column]));
  }

  static CUBBY_HD float greatest(float so_far, float term) {
    return term > so_far || is_nan(term) ? term : so_far;
  }

  CUBBY_HD void suspend_or_finish(u64 bag, u32 column, const pooled_column& total) const {
    if (bags.end(bag) > last) {
      carried_out[column] = total;
      return;
    }
    const float divisor = bags.weights == nullptr ? static_cast<float>(total.keys) : total.weight;
    if (rows == nullptr) {
      *at_offset<float>(out.data, bag * out.stride) = divisor;
      return;
    }
    const bool is_empty = bags.mode != pooling_mode::sum && divisor == 0;
    at_offset<T>(out.data, bag * out.stride)[column] =
        static_cast<T>(is_empty                          ? 0
                       : bags.mode == pooling_mode::mean ? total.value / divisor
                                                         : total.value);
  }
};

template <class Key>
struct find_first_bag {
  bag_view<Key> bags;
  std::size_t slice_keys;
  u64* first_bags;

  CUBBY_HD void operator()(std::size_t slice) const {
    first_bags[slice] =
        slice == 0 ? 0
                   : lesser(bags.bag_of(lesser(slice * slice_keys, bags.key_count)), bags.count);
  }
};

template <class Key, class T>
struct pool_columns {
  static constexpr u32 columns = 4;

  pooled_slice<Key, T> slice;
  u64 bags_at_once;
  /// A longer bag gets zeros, until a block does it.
  u64 longest;

  CUBBY_HD void operator()(std::size_t i) const {
    const u32 threads_per_bag = ceil_div(slice.width, columns);
    const auto first = static_cast<u32>(i % threads_per_bag) * columns;
    for (u64 bag = slice.first_bag() + i / threads_per_bag; bag < slice.end_of_bags();
         bag += bags_at_once)
      pool(bag, first);
  }

  CUBBY_HD void pool(u64 bag, u32 first) const {
    const auto column = [&](u32 j) { return lesser(first + j, slice.width - 1); };
    const u64 begin = slice.begin_in(bag);
    const u64 end = slice.end_in(bag) - begin > longest ? begin : slice.end_in(bag);
    pooled_column sizes = slice.resume(bag, first);
    float values[columns];
    CUBBY_DETAIL_UNROLL
    for (u32 j = 0; j < columns; ++j) values[j] = slice.resume(bag, column(j)).value;
    for (u64 key = begin; key < end; ++key) {
      if (!slice.bags.counts(key)) continue;
      const float weight = slice.bags.weight(key);
      sizes = {0, sizes.weight + weight, sizes.keys + 1};
      CUBBY_DETAIL_UNROLL
      for (u32 j = 0; j < columns; ++j) {
        const float term = slice.term(key, column(j), weight);
        values[j] = slice.bags.mode == pooling_mode::max ? slice.greatest(values[j], term)
                                                         : values[j] + term;
      }
    }
    CUBBY_DETAIL_UNROLL
    for (u32 j = 0; j < columns; ++j) {
      if (first + j < slice.width)
        slice.suspend_or_finish(bag, first + j, {values[j], sizes.weight, sizes.keys});
    }
  }
};

template <class Key, class T>
void pool_long_bags(const call<host_space>&, const pooled_slice<Key, T>&) {}

#ifdef __CUDACC__

/// A long bag has some key whose place in the slice is a multiple of `longest_short_bag`, and the
/// blocks of the first such key take it. All threads fetch a tile while one for each column adds
/// the last tile up.
template <class Key, class T>
__global__ void __launch_bounds__(default_block)
    pool_long_bags_kernel(pooled_slice<Key, T> slice, u32 column_groups) {
  constexpr u32 keys_at_once = default_block / long_bag_columns;
  constexpr u32 items = long_bag_tile / keys_at_once;
  // One more column has the weights. The gaps keep the columns out of each other's banks.
  __shared__ alignas(16) float terms[long_bag_columns + 1][long_bag_tile + 4];
  __shared__ u32 counted;
  const u64 probe = slice.first + u64{blockIdx.x / column_groups} * longest_short_bag;
  const u64 bag = warp_partition_point(slice.first_bag(), slice.end_of_bags(),
                                       [&](i64 other) { return slice.bags.end(other) <= probe; });
  if (bag >= slice.end_of_bags()) return;
  const u64 begin = slice.begin_in(bag);
  const u64 end = slice.end_in(bag);
  if (end - begin <= longest_short_bag || probe - begin >= longest_short_bag) return;

  const u32 own = threadIdx.x % long_bag_columns;
  const u32 column = blockIdx.x % column_groups * long_bag_columns + own;
  const u32 read_column = lesser(column, slice.width - 1);
  const pooled_column resumed = slice.resume(bag, read_column);
  const bool adds_weights = threadIdx.x == long_bag_columns;
  const bool takes_greatest = slice.bags.mode == pooling_mode::max;
  float total = adds_weights ? resumed.weight : resumed.value;
  u32 own_keys = 0;
  if (threadIdx.x == 0) counted = resumed.keys;

  for (u64 first = begin; first < end + long_bag_tile; first += long_bag_tile) {
    float values[items];
    float weights[items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) {
      const u64 key = lesser(first + i * keys_at_once + threadIdx.x / long_bag_columns, end - 1);
      weights[i] = slice.bags.weight(key);
      values[i] = slice.term(key, read_column, 1);
    }
    if (first != begin && threadIdx.x <= long_bag_columns) {
      const auto* fours = reinterpret_cast<const float4*>(terms[threadIdx.x]);
#pragma unroll 8
      for (u32 i = 0; i < long_bag_tile / 4; ++i) {
        const float4 four = fours[i];
        total =
            takes_greatest
                ? slice.greatest(
                      slice.greatest(slice.greatest(slice.greatest(total, four.x), four.y), four.z),
                      four.w)
                : total + four.x + four.y + four.z + four.w;
      }
    }
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x / long_bag_columns; i < items; ++i, k += keys_at_once) {
      const bool counts = first + k < end && slice.bags.counts(first + k);
      terms[own][k] = counts ? rounded_product(weights[i], values[i]) : slice.nothing();
      if (own == 0) terms[long_bag_columns][k] = counts ? weights[i] : 0;
      own_keys += counts ? 1 : 0;
    }
    __syncthreads();
  }
  if (own == 0) atomicAdd(&counted, own_keys);
  __syncthreads();
  const float weight = shuffle(all_lanes, total, long_bag_columns);
  if (threadIdx.x < long_bag_columns && column < slice.width)
    slice.suspend_or_finish(bag, column, {total, weight, counted});
}

template <class Key, class T>
void pool_long_bags(const call<device_space>& call, const pooled_slice<Key, T>& slice) {
  const u32 column_groups = ceil_div(slice.width, long_bag_columns);
  launch(call, pool_long_bags_kernel<Key, T>,
         {ceil_div(slice.last - slice.first, longest_short_bag) * column_groups}, slice,
         column_groups);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(pool_long_bags)
#endif

template <class Space, class Key, class T>
void pool_slice(const call<Space>& call, const pooled_slice<Key, T>& slice) {
  const bag_bounds& bounds = slice.bags.bounds;
  const u64 keys = slice.last - slice.first;
  const bool may_be_long =
      is_device<Space> &&
      (bounds.offsets == nullptr ? lesser(keys, bounds.fixed_size) : keys) > longest_short_bag;
  // Each thread takes several bags if this slice has more than its share.
  const u64 share =
      slice.first_bags == nullptr
          ? slice.bags.count
          : lesser(slice.bags.count, slice.bags.count / (slice.bags.key_count / keys) + 2);
  const u64 at_once =
      slice.first_bags == nullptr ? share : lesser(slice.bags.count, greater(share, keys / 8));
  for_each_index(
      call, at_once * ceil_div(slice.width, pool_columns<Key, T>::columns),
      pool_columns<Key, T>{slice, at_once, may_be_long ? longest_short_bag : largest<u64>});
  if (may_be_long) pool_long_bags(call, slice);
}

/// Pools into `out`. `look_up(first, count, rows)` must queue the lookup of that many keys into
/// `rows`.
template <class T, class Space, class Key, class LookUp>
void pool_in_slices(const call<Space>& call, const bag_view<Key>& bags, std::size_t width,
                    std::size_t slice_keys, const byte_rows& out,
                    const resource_ptr<Space>& resource, const LookUp& look_up) {
  const std::size_t slices = greater(ceil_div(bags.key_count, slice_keys), 1);
  auto rows = allocate<T>(call, clamped(bags.key_count, 1, slice_keys) * width, resource);
  auto first_bags = allocate<u64>(call, slices == 1 ? 0 : slices + 1, resource);
  auto carried = allocate<pooled_column>(call, slices == 1 ? 0 : 2 * width, resource);
  for_each_index(call, first_bags.size(), find_first_bag<Key>{bags, slice_keys, first_bags.data()});
  for (std::size_t i = 0; i < slices; ++i) {
    const std::size_t first = i * slice_keys;
    const std::size_t last = lesser(first + slice_keys, bags.key_count);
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

}  // namespace cubby::detail
