// Orders a block's tile of items by bin, in shared memory. It is not stable.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/device/block_scan.cuh>

namespace cubby::detail {

/// A bin's items within a tile.
struct bin_run {
  u32 start;
  u32 count;
};

/// Every thread of the block constructs one, gives `count` the bin of each item that it has, calls
/// one of the layouts, and then asks for each item's `place`. A tile and its bins number under
/// 2^16.
template <u32 Threads, u32 Items>
class tile_partition {
 public:
  /// `shared` has a word for each bin.
  __device__ tile_partition(u32* shared, u32 bins) : shared_(shared), bins_(bins) {
    for (u32 bin = threadIdx.x; bin < bins; bin += Threads) shared[bin] = 0;
    __syncthreads();
  }

  __device__ void count(u32 item, u32 bin) {
    bin_and_rank_[item] = bin << 16 | atomicAdd(&shared_[bin], 1);
  }

  /// For exactly `Owned * Threads` bins. A thread owns every `Threads`th, and gets their runs; with
  /// one each, the runs are in the bins' order. `counted(k, count)` comes before the scan, so that
  /// a global atomic in it overlaps the rest. Returns the tile's number of items.
  template <u32 Owned, class Counted>
  __device__ u32 lay_out(bin_run (&runs)[Owned], const Counted& counted) {
    __syncthreads();
    u32 owned_items = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < Owned; ++k) {
      runs[k] = {owned_items, shared_[threadIdx.x + k * Threads]};
      counted(k, runs[k].count);
      owned_items += runs[k].count;
    }
    const block_sums sums = scan_block<Threads>(owned_items);
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < Owned; ++k)
      shared_[threadIdx.x + k * Threads] = runs[k].start += sums.before;
    __syncthreads();
    return sums.total;
  }

  /// For any number of bins, whose runs may then lie in any order. With few bins that is faster
  /// than a scan. `filled` is a shared word that is zero. Calls `placed(bin, run)` for each bin
  /// with items.
  template <class Placed>
  __device__ void lay_out_unordered(u32& filled, const Placed& placed) {
    __syncthreads();
    for (u32 bin = threadIdx.x; bin < bins_; bin += Threads) {
      const u32 items = shared_[bin];
      if (items == 0) continue;
      shared_[bin] = atomicAdd(&filled, items);
      placed(bin, bin_run{shared_[bin], items});
    }
    __syncthreads();
  }

  [[nodiscard]] __device__ u32 bin(u32 item) const { return bin_and_rank_[item] >> 16; }
  [[nodiscard]] __device__ u32 place(u32 item) const {
    return shared_[bin(item)] + (bin_and_rank_[item] & 0xffff);
  }

 private:
  u32* shared_;
  u32 bins_;
  u32 bin_and_rank_[Items];
};

}  // namespace cubby::detail

#endif
