// What a block needs to pool its bags, which are some of one feature's.
#pragma once

#include <cubby/embedding/detail/lookup/checked_bags.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>

namespace cubby::detail::embedding {

/// A block's scratch, as offsets from its start.
struct tile_layout {
  /// Rows are `row_bytes` long at most, and have `width` elements.
  static tile_layout of(u32 threads, u32 warps, u32 bags, u32 width, u32 row_bytes, u32 budget) {
    arena_layout arena;
    arena.add<u32>(bags + 1);
    const auto terms = static_cast<u32>(arena.add<key_term>(threads));
    const auto carries = static_cast<u32>(arena.add<quad>(2 * ceil_div(width, quad::size)));
    const auto rows = static_cast<u32>(arena.bytes());
    const u32 per_warp =
        clamp((budget - min(rows, budget)) / warps / row_bytes, 1, threads / warps);
    const u32 warp_bytes = (1U << (bit_width(per_warp) - 1)) * row_bytes;
    return {terms, carries, rows, warp_bytes, rows + warps * warp_bytes};
  }

  struct key_term {
    float weight;
    /// It is 0 for padding.
    u32 count;
  };

  u32 terms, carries, rows, warp_bytes, bytes;
};

template <class T>
struct pooling_job {
  lookup_batch batch;
  bag_view bags;
  bag_rows<T> out;
  u32 bags_per_block;
  /// They take turns among the blocks, so that the hot rows of many tables share the load on L2.
  u32 features;
  tile_layout tile;
  /// If this is not null, then in place of any output, a bag that takes maxima gets the position of
  /// each one's key here, in the layout of `out`.
  u32* argmax;
  /// Whether the batch is worth a launch of `pool_in_place` first.
  bool tries_in_place = false;

  /// Unless a feature takes maxima.
  [[nodiscard]] CUBBY_HD bool is_plain_sum() const {
    return bags.weights == nullptr && !batch.keys.padding.is_set && argmax == nullptr;
  }
};

}  // namespace cubby::detail::embedding
