// Sums many ranges of any length, in an order that both spaces share.
//
// A short range is added in order. A long one is dealt out to 32 sums, which are then added as a
// tree.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/sparse/detail/arithmetic.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail::sparse {

/// What a tile has summed of the ranges that cross its ends.
template <class Number>
struct partial_sums {
  Number first;
  Number last;
};

template <class Number, class I, class Term>
Number range_sum(const Number& start, I begin, I end, const Term& term) {
  Number parts[warp_size];
  const u32 lanes = end - begin > terms_in_order ? warp_size : 1;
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

/// `range_sum` for each lane of a warp, where `start` is a zero. `term(i, lane)` is told whose
/// range it is.
template <class Number, class I, class Term>
__device__ Number range_sums(const Number& start, I begin, I end, const Term& term) {
  Number total = start;
  const bool is_long = end - begin > terms_in_order;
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

/// Terms in shared memory. A gap after every 128 bytes keeps ranges of even length out of each
/// other's banks.
template <class Term, u32 Length>
struct staged_terms {
  static constexpr u32 per_line = 128 / sizeof(Term);
  Term slots[Length + Length / per_line];

  __device__ Term& operator[](u32 i) { return slots[i + i / per_line]; }
};

#endif

/// The tiles [first, last), each of which has summed a part of one range.
struct tile_range {
  i64 first;
  i64 last;
};

/// Finishes the ranges that cross tiles. For each tile, `work.crossing(tile)` is empty unless that
/// tile is to finish one. The sum of `work.partial(i)` over it then goes to
/// `work.finish_crossing(tile, sum)`.
template <class Work>
void finish_crossing_ranges(const call<host_space>& call, const Work& work, std::size_t tiles) {
  for_each_index(call, tiles, [&](std::size_t tile) {
    const tile_range others = work.crossing(static_cast<i64>(tile));
    if (others.first >= others.last) return;
    work.finish_crossing(static_cast<i64>(tile),
                         range_sum(empty_sum<typename Work::number>(), others.first, others.last,
                                   [&](i64 i) { return work.partial(i); }));
  });
}

#ifdef __CUDACC__

template <class Work>
__global__ void __launch_bounds__(default_block)
    finish_crossing_kernel(Work work, std::size_t tiles) {
  const auto tile = static_cast<i64>(grid_thread_rank());
  const tile_range others = grid_thread_rank() < tiles ? work.crossing(tile) : tile_range{};
  const auto sum = range_sums(empty_sum<typename Work::number>(), others.first, others.last,
                              [&](i64 i, u32) { return work.partial(i); });
  if (others.first < others.last) work.finish_crossing(tile, sum);
}

template <class Work>
void finish_crossing_ranges(const call<device_space>& call, const Work& work, std::size_t tiles) {
  launch(call, finish_crossing_kernel<Work>, {blocks_for(tiles)}, work, tiles);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(finish_crossing_ranges)
#endif

}  // namespace cubby::detail::sparse
