// The spacing of the merge's tiles, and the scratch that describes them.
#pragma once

#include <cubby/sparse/detail/merge/cursor.cuh>

namespace cubby::detail::sparse {

constexpr u32 prime_below(u32 limit) {
  for (u32 candidate = limit - 1;; --candidate) {
    u32 divisor = 2;
    while (candidate % divisor != 0) ++divisor;
    if (divisor == candidate) return candidate;
  }
}

/// The distance between tile boundaries. It is below the tile's size, since a boundary may move by
/// one. It is prime, so that boundaries sample a periodic pattern evenly for the estimate of the
/// result's size.
inline constexpr u32 merge_stride = prime_below(merge_tile);

/// Each tile's start on the merge path, and its look-back state.
struct merge_tiles {
  std::size_t count;
  merge_coord<i64>* starts;
  u64* states;

  static std::size_t count_for(std::size_t length) {
    return max(ceil_div(length, merge_stride), 1);
  }

  static std::size_t bytes_for(std::size_t length) {
    return (count_for(length) + 1) * (sizeof(merge_coord<i64>) + sizeof(u64));
  }

  static merge_tiles in(std::byte* scratch, std::size_t length) {
    const std::size_t count = count_for(length);
    return {count, at_offset<merge_coord<i64>>(scratch, (count + 1) * sizeof(u64)),
            at_offset<u64>(scratch, 0)};
  }
};

}  // namespace cubby::detail::sparse
