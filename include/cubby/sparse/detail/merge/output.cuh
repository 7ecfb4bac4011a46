// Where a merge writes, and how a tile learns its place there in the same pass: by decoupled
// look-back.
#pragma once

#include <cubby/sparse/detail/pattern.cuh>

namespace cubby::detail::sparse {

/// Entries past `capacity` are counted and left out, and offsets stop there.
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
  [[nodiscard]] CUBBY_HD u32 room(u64 before, u32 count) const {
    return static_cast<u32>(min(capacity - min(before, capacity), count));
  }
};

struct merge_status {
  std::size_t nnz;
  /// Also set for a matrix that is malformed.
  u32 not_canonical;
};

/// The host counts each tile first. This turns the counts into places.
inline void place_tiles(u64* counts, std::size_t tiles, merge_status* status) {
  status->nnz = 0;
  for (std::size_t tile = 0; tile < tiles; ++tile)
    status->nnz += std::exchange(counts[tile], status->nnz);
}

#ifdef __CUDACC__

/// A tile's state starts as zero, and is then two flag bits above a count of entries.
inline constexpr u64 has_own_count = u64{1} << 62;
inline constexpr u64 has_running_count = u64{2} << 62;

__device__ inline void publish_count(u64* states, u32 count) {
  if (threadIdx.x == 0) atomic_store(states + blockIdx.x, has_own_count | count);
}

/// The entries in all tiles before the block's, which has published `count`. The first warp calls
/// it.
__device__ inline u64 look_back(u64* states, u32 count, merge_status* status) {
  u64 before = 0;
  u32 running = 0;
  for (i64 mine = i64{blockIdx.x} - 1 - lane_id(); running == 0; mine -= warp_size) {
    u64 state = 0;
    u32 needed = 0;
    do {
      state = mine >= 0 ? atomic_load(states + mine) : has_running_count;
      running = __ballot_sync(full_mask, state >= has_running_count);
      needed = running ^ (running - 1);  // Up to the nearest running count, or every lane.
    } while ((__ballot_sync(full_mask, state == 0) & needed) != 0);

    const u64 part = (needed >> lane_id() & 1) != 0 ? state % has_own_count : 0;
    before += warp_reduce(part, [](u64 a, u64 b) { return a + b; });
  }
  if (threadIdx.x == 0) {
    atomic_store(states + blockIdx.x, has_running_count | (before + count));
    if (blockIdx.x + 1 == gridDim.x) status->nnz = before + count;
  }
  return before;
}

#endif

}  // namespace cubby::detail::sparse
