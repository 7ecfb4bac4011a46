// The two passes of a gather, as CPU loops and as kernels.
#pragma once

#include <numeric>

#ifdef __CUDACC__
#include <cub/block/block_scan.cuh>
#endif

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/gather/plan.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail::columnar {

/// The first pass: records each candidate's source row, and sums the sizes in each share, which is
/// the contiguous range of candidates of one task or block.
template <class Layout, class Selector>
void select_rows(const call<host_space>&, const gather_plan<Layout>& plan,
                 const Selector& selector) {
  const even_share split = plan.split(1);
  const std::size_t live = plan.source.size();
  for_each_task(plan.share_count, [&](std::size_t share) {
    typename gather_plan<Layout>::sizes total{};
    for (std::size_t i = split.begin(share); i < split.end(share); ++i)
      total = total + plan.select(selector, i, live);
    plan.totals[share] = total;
  });
}

struct copy_elements_serially {
  template <class T>
  CUBBY_HD void operator()(const T* from, extent old, T* to, u32 begin) const {
    for (u32 k = 0; k < old.size; ++k) to[begin + k] = from[old.begin + k];
  }
};

/// The second pass: scans the sizes into target offsets, and copies the rows.
template <class Layout>
void copy_rows(const call<host_space>&, const gather_copy<Layout>& copy) {
  using sizes = typename gather_copy<Layout>::sizes;
  const even_share split = copy.split(1);
  const sizes all = std::accumulate(copy.totals, copy.totals + copy.share_count, sizes{});
  if (copy.fits(all)) copy.write_counters(all, copy.requested(all));
  for_each_task(copy.share_count, [&](std::size_t share) {
    sizes before = std::accumulate(copy.totals, copy.totals + share, sizes{});
    for (std::size_t i = split.begin(share); i < split.end(share); ++i) {
      const sizes own = copy.sizes_of(copy.rows[i]);
      copy.copy_row(copy.rows[i], before, own, copy.requested(all), copy_elements_serially{});
      before = before + own;
    }
  });
}

#ifdef __CUDACC__

template <class Sizes>
struct block_scan_result {
  Sizes before;
  Sizes total;
};

template <class Sizes>
__device__ block_scan_result<Sizes> block_scan_sizes(const Sizes& own) {
  using scan = cub::BlockScan<Sizes, default_block, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename scan::TempStorage storage;
  block_scan_result<Sizes> sums;
  scan(storage).ExclusiveSum(own, sums.before, sums.total);
  __syncthreads();
  return sums;
}

/// A warp's rows are contiguous in the target, so their elements are spread evenly over its lanes,
/// however long each row is. A lane finds each element's row by a binary search with shuffles.
struct copy_elements_by_warp {
  template <class T>
  __device__ void operator()(const T* from, extent old, T* to, u32 begin) const {
    constexpr u32 items_per_lane = clamp<u32>(32 / sizeof(T), 1, 8);
    const u32 end = inclusive_warp_sum(old.size);
    const u32 count = shuffle(full_mask, end, warp_size - 1);
    const u32 shift = old.begin - (end - old.size);
    to += shuffle(full_mask, begin, 0);
    for (u64 first = 0; first < count; first += items_per_lane * warp_size) {
      uninitialized<T> loaded[items_per_lane];
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < items_per_lane; ++k) {
        const auto i = static_cast<u32>(min(first + k * warp_size + lane_id(), count - 1));
        u32 owner = 0;
        CUBBY_DETAIL_UNROLL
        for (u32 by = warp_size / 2; by != 0; by /= 2)
          owner += shuffle(full_mask, end, owner + by - 1) <= i ? by : 0;
        loaded[k].get() = from[shuffle(full_mask, shift, owner) + i];
      }
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < items_per_lane; ++k) {
        const u64 i = first + k * warp_size + lane_id();
        if (i < count) to[i] = loaded[k].get();
      }
    }
  }
};

template <class Layout, class Selector>
__global__ void __launch_bounds__(default_block)
    select_rows_kernel(gather_plan<Layout> plan, Selector selector) {
  const even_share split = plan.split(default_block);
  const std::size_t live = plan.source.size();
  const std::size_t end = split.end(blockIdx.x);
  if (split.begin(blockIdx.x) == end) return;
  typename gather_plan<Layout>::sizes own{};
  for (std::size_t i = split.begin(blockIdx.x) + threadIdx.x; i < end; i += default_block)
    own = own + plan.select(selector, i, live);
  const auto sums = block_scan_sizes(own);
  if (threadIdx.x == 0) plan.totals[blockIdx.x] = sums.total;
}

template <class Layout>
__global__ void __launch_bounds__(default_block, resident_blocks(default_block, 1024))
    copy_rows_kernel(gather_copy<Layout> copy) {
  using sizes = typename gather_copy<Layout>::sizes;
  const even_share split = copy.split(default_block);
  const std::size_t end = split.end(blockIdx.x);
  if (split.begin(blockIdx.x) == end && blockIdx.x != 0) return;
  const auto row_at = [&](std::size_t i) { return i < end ? copy.rows[i] : no_row; };
  u64 next_row = row_at(split.begin(blockIdx.x) + threadIdx.x);
  sizes before{};
  sizes all{};
  const std::size_t active_shares = split.active_shares();
  const bool sums_serially = active_shares <= max_serially_summed_shares;
  for (u32 share = sums_serially ? 0 : threadIdx.x; share < active_shares;
       share += sums_serially ? 1 : default_block) {
    all = all + copy.totals[share];
    if (share < blockIdx.x) before = all;
  }
  if (!sums_serially) {
    before = block_scan_sizes(before).total;
    all = block_scan_sizes(all).total;
  }
  if (grid_thread_rank() == 0 && copy.fits(all)) copy.write_counters(all, copy.requested(all));
  for (std::size_t first = split.begin(blockIdx.x); first < end; first += default_block) {
    const u64 row = next_row;
    next_row = row_at(first + default_block + threadIdx.x);
    const sizes own = copy.sizes_of(row);
    const auto sums = block_scan_sizes(own);
    copy.copy_row(row, before + sums.before, own, copy.requested(all), copy_elements_by_warp{});
    before = before + sums.total;
  }
}

template <class Layout, class Selector>
void select_rows(const call<device_space>& call, const gather_plan<Layout>& plan,
                 const Selector& selector) {
  launch(call, select_rows_kernel<Layout, Selector>, {plan.share_count}, plan, selector);
}

template <class Layout>
void copy_rows(const call<device_space>& call, const gather_copy<Layout>& copy) {
  launch(call, copy_rows_kernel<Layout>, {copy.share_count}, copy);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(select_rows)
CUBBY_DETAIL_NEEDS_NVCC(copy_rows)
#endif

}  // namespace cubby::detail::columnar
