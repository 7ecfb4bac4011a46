// A merge's output arrays, and the decoupled look-back that gives each tile its output offset in
// the same pass.
#pragma once

#include <cubby/sparse/detail/pattern.cuh>

namespace cubby::detail::sparse {

/// Entries past `capacity` are counted but not written, and row offsets are clamped to it.
template <class T, class Index, class Offset>
struct merge_output {
  Offset* offsets;
  Index* columns;
  T* values;
  u64 capacity;
  u32 base;

  [[nodiscard]] CUBBY_HD Offset offset_for(u64 entries) const {
    return static_cast<Offset>(min(entries, capacity) + base);
  }

  /// How many of `count` entries fit after the first `before`.
  [[nodiscard]] CUBBY_HD u32 count_that_fits(u64 before, u32 count) const {
    return static_cast<u32>(min(capacity - min(before, capacity), count));
  }
};

struct merge_status {
  std::size_t nnz;
  /// Also set for a matrix that is malformed.
  u32 not_canonical;
};

/// The host's counterpart of the look-back: an exclusive scan of the tiles' counts.
inline void scan_tile_counts(u64* counts, std::size_t tiles, merge_status* status) {
  status->nnz = 0;
  for (std::size_t tile = 0; tile < tiles; ++tile)
    status->nnz += std::exchange(counts[tile], status->nnz);
}

#ifdef __CUDACC__

/// A tile's state is zero until it is published, and then two flag bits above a count of entries:
/// the tile's own (aggregate), or that of all tiles up to it (inclusive prefix).
inline constexpr u64 has_aggregate = u64{1} << 62;
inline constexpr u64 has_prefix = u64{2} << 62;

__device__ inline void publish_count(u64* states, u32 count) {
  if (threadIdx.x == 0) atomic_store(states + blockIdx.x, has_aggregate | count);
}

/// Returns the exclusive prefix of the block's tile, whose `count` must be published already. Only
/// the first warp calls it.
__device__ inline u64 look_back(u64* states, u32 count, merge_status* status) {
  u64 before = 0;
  u32 prefix_lanes = 0;
  for (i64 tile = i64{blockIdx.x} - 1 - lane_id(); prefix_lanes == 0; tile -= warp_size) {
    u64 state = 0;
    u32 needed = 0;
    do {
      state = tile >= 0 ? atomic_load(states + tile) : has_prefix;
      prefix_lanes = __ballot_sync(full_mask, state >= has_prefix);
      needed =
          prefix_lanes ^ (prefix_lanes - 1);  // The lanes up to the nearest prefix, or all of them.
    } while ((__ballot_sync(full_mask, state == 0) & needed) != 0);

    const u64 part = (needed >> lane_id() & 1) != 0 ? state % has_aggregate : 0;
    before += warp_reduce(part, [](u64 a, u64 b) { return a + b; });
  }
  if (threadIdx.x == 0) {
    atomic_store(states + blockIdx.x, has_prefix | (before + count));
    if (blockIdx.x + 1 == gridDim.x) status->nnz = before + count;
  }
  return before;
}

#endif

}  // namespace cubby::detail::sparse
