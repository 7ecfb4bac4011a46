// A tile of consecutive rows that one warp works on. On the CPU a warp has one lane.
#pragma once

#include <cubby/relational/detail/keys/column_ref.cuh>

namespace cubby::detail::relational {

/// Waits for the warp's other lanes. Stores that have diverged write partial sectors, which is
/// slow.
CUBBY_HD inline void reconverge() {
#ifdef __CUDA_ARCH__
  __syncwarp();
#endif
}

/// One worker's part of a tile, for a `for_each_index` over `workers_for` the rows.
template <class Space, u32 DeviceItems>
struct warp_tile {
  static constexpr u32 lanes = is_device<Space> ? warp_size : 1;
  static constexpr u32 items = is_device<Space> ? DeviceItems : 32;
  static constexpr u32 rows = lanes * items;

  static std::size_t workers_for(std::size_t count) { return ceil_div(count, rows) * lanes; }

  explicit CUBBY_HD warp_tile(std::size_t worker)
      : index(worker / lanes), lane(static_cast<u32>(worker % lanes)) {}

  [[nodiscard]] CUBBY_HD std::size_t row(u32 item) const {
    return index * rows + (item * lanes + lane);
  }

  /// This lane's rows, of `count` in all.
  [[nodiscard]] CUBBY_HD row_batch<items> batch(std::size_t count) const {
    row_batch<items> own{index * rows, {}, 0};
    const auto last = static_cast<u32>(min(count - own.first, u64{rows}) - 1);
    for_each_item<items>([&](u32 i) {
      const u32 offset = i * lanes + lane;
      own.offsets[i] = min(offset, last);
      own.present |= u32{offset <= last} << i;
    });
    return own;
  }

  // Every lane must call these.

  [[nodiscard]] static CUBBY_HD u32 ballot(bool holds) {
#ifdef __CUDA_ARCH__
    return __ballot_sync(full_mask, holds);
#else
    return holds ? 1 : 0;
#endif
  }

  [[nodiscard]] static CUBBY_HD u32 sum(u32 value) {
#ifdef __CUDA_ARCH__
    return warp_sum(value);
#else
    return value;
#endif
  }

  [[nodiscard]] static CUBBY_HD u64 greatest(u64 value) {
#ifdef __CUDA_ARCH__
    return warp_reduce(value, [](u64 a, u64 b) { return max(a, b); });
#else
    return value;
#endif
  }

  std::size_t index;
  u32 lane;
};

}  // namespace cubby::detail::relational
