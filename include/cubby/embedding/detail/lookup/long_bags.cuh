// Sums a few long bags from rows that have been looked up already.
//
// A sum follows the order of the keys, so its additions cannot overlap. A block takes one quad of a
// bag's columns. Its first warp only adds, while the others load the next tile.
#pragma once

#include <cubby/embedding/detail/lookup/pooling_job.cuh>

namespace cubby::detail::embedding {

template <class T>
struct long_bag_slice {
  /// A quad, and the weights.
  static constexpr u32 sums = quad::size + 1;

  bag_view bags;
  bag_rows<T> out;
  u32 width;
  /// The rows of the keys from `first` up to `last`, each padded to whole quads.
  const T* rows;
  u64 first;
  u64 last;
  /// Each block's `sums` of the earlier slices.
  float* carries;

  [[nodiscard]] CUBBY_HD u32 quads() const { return ceil_div(width, quad::size); }
};

#ifdef __CUDACC__

template <class T>
__global__ void __launch_bounds__(long_bag_threads)
    sum_long_bags_kernel(const __grid_constant__ long_bag_slice<T> slice) {
  constexpr u32 sums = long_bag_slice<T>::sums;
  constexpr u32 tile = long_bag_threads - warp_size;
  // The padding puts each sum's terms in other banks, and takes the loads that run past them.
  __shared__ __align__(16) float terms[2][sums][tile + 20];
  const bag_view& bags = slice.bags;
  const u32 bag = blockIdx.x / slice.quads();
  const u32 column = blockIdx.x % slice.quads() * quad::size;
  const bool is_bad = bags.is_bad(bag);
  const u64 begin = is_bad ? 0 : bags.bounds.start_of(bag);
  const u64 end = is_bad ? 0 : bags.bounds.start_of(bag + 1);
  const u64 first = max(begin, slice.first);
  const u64 last = clamp(end, first, max(first, slice.last));
  const u64 tiles = ceil_div(last - first, tile);
  float* carry = slice.carries + std::size_t{blockIdx.x} * sums + min(threadIdx.x, sums - 1);
  float total = threadIdx.x < sums ? *carry : 0;

  for (u64 loaded = 0; loaded <= tiles; ++loaded) {
    if (threadIdx.x >= warp_size) {
      const u32 place = threadIdx.x - warp_size;
      const u64 key = first + loaded * tile + place;
      // A sum starts at +0, so adding zeros changes nothing.
      const float weight = key < last ? bags.weight(key) : 0;
      const T* from = slice.rows + (key - slice.first) * slice.quads() * quad::size + column;
      const quad row = key < last ? quad::load(from, slice.width - column, false) : quad{};
      quad::for_each(
          [&](u32 j) { terms[loaded % 2][j][place] = rounded_product(weight, row.at[j]); });
      terms[loaded % 2][quad::size][place] = weight;
    } else if (threadIdx.x < sums && loaded != 0) {
      const auto* own = reinterpret_cast<const float4*>(terms[(loaded - 1) % 2][threadIdx.x]);
      // The loads run ahead of the additions.
      constexpr u32 ahead = 4;
      float4 next[ahead] = {own[0], own[1], own[2], own[3]};
      CUBBY_DETAIL_UNROLL_4
      for (u32 done = 0; done < tile / 4; done += ahead) {
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0; i < ahead; ++i) {
          total = total + next[i].x + next[i].y + next[i].z + next[i].w;
          next[i] = own[done + ahead + i];
        }
      }
    }
    __syncthreads();
  }
  if (threadIdx.x >= warp_size) return;
  if (threadIdx.x < sums) *carry = total;
  if (slice.last != bags.key_count) return;

  const float weight = shuffle(full_mask, total, quad::size);
  const float divisor = bags.weights == nullptr ? static_cast<float>(end - begin) : weight;
  if (bags.only_feature.mode == pooling_mode::mean) total = divisor == 0 ? 0 : total / divisor;
  if (threadIdx.x < min(slice.width - column, quad::size)) {
    store_element(
        slice.out.data + bag * slice.out.stride + bags.only_feature.column + column + threadIdx.x,
        static_cast<T>(total));
  }
  if (is_bad && column + threadIdx.x == 0 && bags.bad_bags != nullptr) increment(*bags.bad_bags);
}

template <class T>
void sum_long_bags(const call<device_space>& call, const long_bag_slice<T>& slice) {
  launch(call, sum_long_bags_kernel<T>, {slice.bags.count * slice.quads(), long_bag_threads},
         slice);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_long_bags)
#endif

}  // namespace cubby::detail::embedding
