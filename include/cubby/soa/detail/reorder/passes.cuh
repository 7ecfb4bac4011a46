// The two passes of a `row_plan`, by CPU threads and by kernels.
#pragma once

#include <numeric>

#ifdef __CUDACC__
#include <cub/block/block_scan.cuh>
#endif

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/reorder/plan.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail {

template <class Layout, class Choice>
void choose_rows(const call<host_space>&, const row_plan<Layout>& plan, const Choice& choice) {
  const shares dealt = plan.dealt(1);
  const std::size_t live = plan.source.size();
  for_each_task(plan.share_count, [&](std::size_t share) {
    typename row_plan<Layout>::sizes total{};
    for (std::size_t i = dealt.begin(share); i < dealt.end(share); ++i)
      total = total + plan.choose(choice, i, live);
    plan.totals[share] = total;
  });
}

struct copy_own_elements {
  template <class T>
  CUBBY_HD void operator()(const T* from, extent old, T* to, u32 begin) const {
    for (u32 k = 0; k < old.size; ++k) to[begin + k] = from[old.begin + k];
  }
};

template <class Layout>
void copy_rows(const call<host_space>&, const row_copy<Layout>& copy) {
  using sizes = typename row_copy<Layout>::sizes;
  const shares dealt = copy.dealt(1);
  const sizes all = std::accumulate(copy.totals, copy.totals + copy.share_count, sizes{});
  if (copy.fits(all)) copy.finish(all, copy.wanted(all));
  for_each_task(copy.share_count, [&](std::size_t share) {
    sizes before = std::accumulate(copy.totals, copy.totals + share, sizes{});
    for (std::size_t i = dealt.begin(share); i < dealt.end(share); ++i) {
      const sizes own = copy.measure(copy.rows[i]);
      copy.place(copy.rows[i], before, own, copy.wanted(all), copy_own_elements{});
      before = before + own;
    }
  });
}

#ifdef __CUDACC__

template <class Sizes>
struct block_amounts {
  Sizes before;
  Sizes total;
};

template <class Sizes>
__device__ block_amounts<Sizes> scan_amounts(const Sizes& own) {
  using scan = cub::BlockScan<Sizes, default_block, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename scan::TempStorage storage;
  block_amounts<Sizes> sums;
  scan(storage).ExclusiveSum(own, sums.before, sums.total);
  __syncthreads();
  return sums;
}

/// A warp's rows follow each other in the target, so its lanes share their elements evenly, however
/// long each row is.
struct copy_warp_elements {
  template <class T>
  __device__ void operator()(const T* from, extent old, T* to, u32 begin) const {
    constexpr u32 at_once = clamp<u32>(32 / sizeof(T), 1, 8);
    const u32 end = inclusive_warp_sum(old.size);
    const u32 count = shuffle(full_mask, end, warp_size - 1);
    const u32 shift = old.begin - (end - old.size);
    to += shuffle(full_mask, begin, 0);
    for (u64 first = 0; first < count; first += at_once * warp_size) {
      uninitialized<T> held[at_once];
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < at_once; ++k) {
        const auto i = static_cast<u32>(min(first + k * warp_size + lane_id(), count - 1));
        u32 owner = 0;
        CUBBY_DETAIL_UNROLL
        for (u32 by = warp_size / 2; by != 0; by /= 2)
          owner += shuffle(full_mask, end, owner + by - 1) <= i ? by : 0;
        held[k].get() = from[shuffle(full_mask, shift, owner) + i];
      }
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < at_once; ++k) {
        const u64 i = first + k * warp_size + lane_id();
        if (i < count) to[i] = held[k].get();
      }
    }
  }
};

template <class Layout, class Choice>
__global__ void __launch_bounds__(default_block)
    choose_rows_kernel(row_plan<Layout> plan, Choice choice) {
  const shares dealt = plan.dealt(default_block);
  const std::size_t live = plan.source.size();
  const std::size_t end = dealt.end(blockIdx.x);
  if (dealt.begin(blockIdx.x) == end) return;
  typename row_plan<Layout>::sizes own{};
  for (std::size_t i = dealt.begin(blockIdx.x) + threadIdx.x; i < end; i += default_block)
    own = own + plan.choose(choice, i, live);
  const auto sums = scan_amounts(own);
  if (threadIdx.x == 0) plan.totals[blockIdx.x] = sums.total;
}

template <class Layout>
__global__ void __launch_bounds__(default_block, resident_blocks(default_block, 1024))
    copy_rows_kernel(row_copy<Layout> copy) {
  using sizes = typename row_copy<Layout>::sizes;
  const shares dealt = copy.dealt(default_block);
  const std::size_t end = dealt.end(blockIdx.x);
  if (dealt.begin(blockIdx.x) == end && blockIdx.x != 0) return;
  const auto row_at = [&](std::size_t i) { return i < end ? copy.rows[i] : no_row; };
  u64 next_row = row_at(dealt.begin(blockIdx.x) + threadIdx.x);
  sizes before{};
  sizes all{};
  const std::size_t used = dealt.used();
  const bool alone = used <= few_row_shares;
  for (u32 share = alone ? 0 : threadIdx.x; share < used; share += alone ? 1 : default_block) {
    all = all + copy.totals[share];
    if (share < blockIdx.x) before = all;
  }
  if (!alone) {
    before = scan_amounts(before).total;
    all = scan_amounts(all).total;
  }
  if (grid_thread_rank() == 0 && copy.fits(all)) copy.finish(all, copy.wanted(all));
  for (std::size_t first = dealt.begin(blockIdx.x); first < end; first += default_block) {
    const u64 row = next_row;
    next_row = row_at(first + default_block + threadIdx.x);
    const sizes own = copy.measure(row);
    const auto sums = scan_amounts(own);
    copy.place(row, before + sums.before, own, copy.wanted(all), copy_warp_elements{});
    before = before + sums.total;
  }
}

template <class Layout, class Choice>
void choose_rows(const call<device_space>& call, const row_plan<Layout>& plan,
                 const Choice& choice) {
  launch(call, choose_rows_kernel<Layout, Choice>, {plan.share_count}, plan, choice);
}

template <class Layout>
void copy_rows(const call<device_space>& call, const row_copy<Layout>& copy) {
  launch(call, copy_rows_kernel<Layout>, {copy.share_count}, copy);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(choose_rows)
CUBBY_DETAIL_NEEDS_NVCC(copy_rows)
#endif

}  // namespace cubby::detail
