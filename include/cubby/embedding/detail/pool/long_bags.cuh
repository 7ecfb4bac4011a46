// Pools a long bag with a block. Only the loads are parallel, since the sum must be in key order.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/embedding/detail/pool/slice.cuh>
#include <cubby/embedding/detail/tuning.cuh>

namespace cubby::detail::embedding {

template <class Key, class T>
void pool_long_bags(const call<host_space>&, const pooled_slice<Key, T>&) {}

#ifdef __CUDACC__

/// The extra column holds the weights. The padding avoids bank conflicts.
using long_bag_terms = float[long_bag_columns + 1][long_bag_tile + 4];

/// Loads this thread's part of the tile that starts at key `first`. Returns how many of its keys
/// are not padding.
template <class Key, class T>
__device__ u32 fetch_terms(const pooled_slice<Key, T>& slice, u64 first, u64 end, u32 column,
                           long_bag_terms& terms) {
  constexpr u32 keys_at_once = long_bag_fetchers / long_bag_columns;
  constexpr u32 items = long_bag_tile / keys_at_once;
  const u32 own = threadIdx.x % long_bag_columns;
  const u32 own_first = (threadIdx.x - warp_size) / long_bag_columns;
  const auto last = static_cast<u32>(min(end - first, long_bag_tile) - 1);
  const auto key = [&](u32 i) { return first + min(own_first + i * keys_at_once, last); };
  float values[items];
  float weights[items];
  bool counts[items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) values[i] = slice.term(key(i), column, 1);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) weights[i] = slice.bags.weight(key(i));
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) counts[i] = slice.bags.includes(key(i));
  u32 counted = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = own_first; i < items; ++i, k += keys_at_once) {
    const bool is_term = counts[i] && k <= last;
    terms[own][k] = is_term ? rounded_product(weights[i], values[i]) : slice.identity();
    if (own == 0) terms[long_bag_columns][k] = is_term ? weights[i] : 0;
    counted += is_term ? 1 : 0;
  }
  return counted;
}

/// Reads ahead, so that the one chain of additions never waits for shared memory.
template <class Op>
__device__ float fold_terms(float total, const float* terms, const Op& op) {
  constexpr u32 ahead = 4;
  const auto* fours = reinterpret_cast<const float4*>(terms);
  float4 next[ahead];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < ahead; ++i) next[i] = fours[i];
#pragma unroll 32
  for (u32 i = 0; i < long_bag_tile / 4; ++i) {
    const float4 four = next[i % ahead];
    next[i % ahead] = fours[min(i + ahead, long_bag_tile / 4 - 1)];
    total = op(op(op(op(total, four.x), four.y), four.z), four.w);
  }
  return total;
}

/// Every long bag contains a key whose index in the slice is a multiple of `max_short_bag`, and the
/// blocks of the first such key take it. The tiles are double-buffered: the first warp, with a lane
/// for each column, reduces one while the other warps load the next.
template <class Key, class T>
__global__ void __launch_bounds__(warp_size + long_bag_fetchers)
    pool_long_bags_kernel(pooled_slice<Key, T> slice, u32 column_groups) {
  __shared__ alignas(16) long_bag_terms terms[2];
  __shared__ u32 counted;
  const u64 probe = slice.first + u64{blockIdx.x / column_groups} * max_short_bag;
  const u64 bag = warp_partition_point(slice.first_bag(), slice.end_of_bags(),
                                       [&](i64 other) { return slice.bags.end(other) <= probe; });
  if (bag >= slice.end_of_bags()) return;
  const u64 begin = slice.begin_in(bag);
  const u64 end = slice.end_in(bag);
  if (end - begin <= max_short_bag || probe - begin >= max_short_bag) return;

  const u32 own = threadIdx.x % long_bag_columns;
  const u32 column = blockIdx.x % column_groups * long_bag_columns + own;
  const u32 read_column = min(column, slice.width - 1);
  const column_total initial = slice.initial_total(bag, read_column);
  float total = threadIdx.x == long_bag_columns ? initial.weight : initial.value;
  u32 own_keys = 0;
  if (threadIdx.x == 0) counted = initial.keys;

  u32 side = 0;
  for (u64 first = begin; first < end + long_bag_tile; first += long_bag_tile, side ^= 1) {
    if (threadIdx.x >= warp_size) {
      if (first < end) own_keys += fetch_terms(slice, first, end, read_column, terms[side]);
    } else if (first != begin && threadIdx.x <= long_bag_columns) {
      const float* fetched = terms[side ^ 1][threadIdx.x];
      total =
          slice.bags.mode == pooling_mode::max
              ? fold_terms(total, fetched, [&](float a, float b) { return slice.max_or_nan(a, b); })
              : fold_terms(total, fetched, [](float a, float b) { return a + b; });
    }
    __syncthreads();
  }
  if (own == 0) atomicAdd(&counted, own_keys);
  __syncthreads();
  const float weight = shuffle(full_mask, total, long_bag_columns);
  if (threadIdx.x < long_bag_columns && column < slice.width)
    slice.carry_or_store(bag, column, {total, weight, counted});
}

template <class Key, class T>
void pool_long_bags(const call<device_space>& call, const pooled_slice<Key, T>& slice) {
  const u32 column_groups = ceil_div(slice.width, long_bag_columns);
  launch(call, pool_long_bags_kernel<Key, T>,
         {ceil_div(slice.last - slice.first, max_short_bag) * column_groups,
          warp_size + long_bag_fetchers},
         slice, column_groups);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(pool_long_bags)
#endif

}  // namespace cubby::detail::embedding
