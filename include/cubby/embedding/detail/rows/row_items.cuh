// `warp_group::for_each_row` for large items, in a job of `for_each_key`. On the device they wait
// in shared memory, since in registers they would make the work on a row spill.
#pragma once

#include <cubby/embedding/detail/rows/warp_group.cuh>
#include <cubby/embedding/detail/tuning.cuh>

namespace cubby::detail::embedding {

/// The whole group makes each call, and has one object of a type at a time.
template <class Item>
class row_items {
 public:
  CUBBY_HD explicit row_items(const Item& own) {
#ifdef __CUDA_ARCH__
    __syncwarp();
    of_warp().items[lane_id()].get() = own;
#else
    own_.get() = own;
#endif
  }

  /// Calls `work(row, item, lanes)` for each lane whose `row` is not null.
  template <class Work>
  CUBBY_HD void for_each_row([[maybe_unused]] u32 lanes_per_row, [[maybe_unused]] u32 quad_bytes,
                             std::byte* row, const Work& work) const {
#ifdef __CUDA_ARCH__
    warp_items& all = of_warp();
    const u32 with_rows = __ballot_sync(full_mask, row != nullptr);
    if (row != nullptr) {
      const u32 place = __popc(with_rows & lanemask_lt());
      all.rows[place] = row;
      all.owners[place] = static_cast<u8>(lane_id());
    }
    __syncwarp();
    const u32 count = __popc(with_rows);
    const u32 shift = countr_zero(lanes_per_row);
    const row_lanes lanes{lane_id() & (lanes_per_row - 1), lanes_per_row};
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = lane_id() >> shift; i < count; i += warp_size >> shift) {
      // A byte more for each lane reaches the state that follows a row's weights.
      if (const u32 later = i + prefetched_rows_ahead * (warp_size >> shift); later < count)
        prefetch_to_l2(all.rows[later] + lanes.rank * (quad_bytes + 1));
      work(all.rows[i], all.items[all.owners[i]].get(), lanes);
    }
    __syncwarp();
#else
    if (row != nullptr) work(row, own_.get(), row_lanes{});
#endif
  }

 private:
#ifdef __CUDA_ARCH__
  struct warp_items {
    std::byte* rows[warp_size];
    uninitialized<Item> items[warp_size];
    u8 owners[warp_size];
  };

  static __device__ warp_items& of_warp() {
    __shared__ warp_items block[group_block_size / warp_size];
    return block[threadIdx.x / warp_size];
  }
#else
  uninitialized<Item> own_;
#endif
};

}  // namespace cubby::detail::embedding
