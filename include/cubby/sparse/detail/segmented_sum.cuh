// Segmented sums, with the same order of additions on the host and on the device.
//
// One thread adds a short segment in order. A long one is strided over 32 lanes, whose sums are
// then reduced as a tree.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/sparse/detail/arithmetic.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail::sparse {

/// A tile's partial sums of the segments that cross its first and its last boundary.
template <class Number>
struct partial_sums {
  Number first;
  Number last;
};

template <class Number, class I, class Term>
Number segment_sum(const Number& start, I begin, I end, const Term& term) {
  Number parts[warp_size];
  const u32 lanes = end - begin > max_serial_segment ? warp_size : 1;
  for (u32 lane = 0; lane < lanes; ++lane) {
    parts[lane] = start;
    for (I i = begin + static_cast<I>(lane); i < end; i += static_cast<I>(lanes))
      parts[lane] = plus(parts[lane], term(i));
  }
  for (u32 distance = lanes / 2; distance != 0; distance /= 2) {
    for (u32 lane = 0; lane < distance; ++lane)
      parts[lane] = plus(parts[lane], parts[lane + distance]);
  }
  return parts[0];
}

#ifdef __CUDACC__

/// `segment_sum` of one segment for each lane of a warp. `start` must be a zero. `term(i, lane)`
/// also receives the lane that owns the segment.
template <class Number, class I, class Term>
__device__ Number warp_segment_sums(const Number& start, I begin, I end, const Term& term) {
  Number total = start;
  const bool is_long = end - begin > max_serial_segment;
  const I own_end = is_long ? begin : end;
#pragma unroll 4
  for (I i = begin; i < own_end; ++i) total = plus(total, term(i, lane_id()));
  for (u32 lanes = __ballot_sync(full_mask, is_long); lanes != 0; lanes &= lanes - 1) {
    const u32 owner = countr_zero(lanes);
    const I last = shuffle(full_mask, end, owner);
    Number part = start;
#pragma unroll 4
    for (I i = shuffle(full_mask, begin, owner) + lane_id(); i < last; i += warp_size)
      part = plus(part, term(i, owner));
    part = warp_reduce(part, [](const Number& a, const Number& b) { return plus(a, b); });
    if (lane_id() == owner) total = part;
  }
  return total;
}

/// An array in shared memory, padded after every 128 bytes so that segments of even length cause no
/// bank conflicts.
template <class Term, u32 Length>
struct padded_array {
  static constexpr u32 per_line = 128 / sizeof(Term);
  Term slots[Length + Length / per_line];

  __device__ Term& operator[](u32 i) { return slots[i + i / per_line]; }
};

#endif

/// The tiles [first, last), each of which holds a partial sum of one segment.
struct tile_range {
  i64 first;
  i64 last;
};

/// The fix-up pass for segments that span tiles. `work.fixup_tiles(tile)` is empty unless that tile
/// completes such a segment. The sum of `work.partial(i)` over those tiles is then passed to
/// `work.fixup(tile, sum)`.
template <class Work>
void fixup_segments(const call<host_space>& call, const Work& work, std::size_t tiles) {
  for_each_index(call, tiles, [&](std::size_t tile) {
    const tile_range others = work.fixup_tiles(static_cast<i64>(tile));
    if (others.first >= others.last) return;
    work.fixup(static_cast<i64>(tile),
               segment_sum(additive_identity<typename Work::number>(), others.first, others.last,
                           [&](i64 i) { return work.partial(i); }));
  });
}

#ifdef __CUDACC__

template <class Work>
__global__ void __launch_bounds__(default_block) fixup_kernel(Work work, std::size_t tiles) {
  const auto tile = static_cast<i64>(grid_thread_rank());
  const tile_range others = grid_thread_rank() < tiles ? work.fixup_tiles(tile) : tile_range{};
  const auto sum = warp_segment_sums(additive_identity<typename Work::number>(), others.first,
                                     others.last, [&](i64 i, u32) { return work.partial(i); });
  if (others.first < others.last) work.fixup(tile, sum);
}

template <class Work>
void fixup_segments(const call<device_space>& call, const Work& work, std::size_t tiles) {
  launch(call, fixup_kernel<Work>, {blocks_for(tiles)}, work, tiles);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(fixup_segments)
#endif

}  // namespace cubby::detail::sparse
