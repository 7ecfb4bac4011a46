// Orders a batch by the rank that owns each key.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/functional.cuh>

namespace cubby::detail {

inline constexpr u32 max_ranks = 4096;

/// Mixes the hash otherwise than a table does. A shard's keys would else crowd one part of it.
template <class Space, class Hash>
struct owner_rule {
  Hash hash;
  u32 ranks;

  template <class K>
  CUBBY_HD u32 operator()(const K& key) const {
    const auto hashed = static_cast<u64>(invoke_in(Space{}, hash, key));
    return scale_to(static_cast<u32>(mix(hashed ^ 0xa0761d6478bd642fULL) >> 32), ranks);
  }
};

/// `values` and `positions` are optional. The order within a rank's part is arbitrary.
template <class K, class V, class Rule>
struct owner_partition {
  Rule owner_of;
  const K* keys;
  const V* values;
  u32 count;
  K* sorted_keys;
  V* sorted_values;
  /// Where each sorted key came from.
  u32* positions;
  /// For each rank its number of keys, and then for each the next free place in its part.
  u32* counters;

  [[nodiscard]] CUBBY_HD u32* cursors() const { return counters + owner_of.ranks; }
};

template <class Partition>
struct start_cursors {
  Partition work;

  CUBBY_HD void operator()(std::size_t) const {
    for (u32 rank = 0, sum = 0; rank < work.owner_of.ranks; sum += work.counters[rank++]) {
      work.cursors()[rank] = sum;
    }
  }
};

/// Both passes cut the batch into tiles, each of which reserves one run in every rank's part.
template <bool Moves, class Partition>
void visit_tiles(const call<host_space>&, const Partition& work) {
  for_each_piece(work.count, [&](std::size_t first, std::size_t last) {
    std::vector<u32> next(work.owner_of.ranks);
    for (std::size_t i = first; i < last; ++i) ++next[work.owner_of(work.keys[i])];
    u32* totals = Moves ? work.cursors() : work.counters;
    for (std::size_t rank = 0; rank < next.size(); ++rank)
      next[rank] = atomic_add(totals + rank, next[rank]);
    for (auto i = static_cast<u32>(first); Moves && i < last; ++i) {
      const u32 to = next[work.owner_of(work.keys[i])]++;
      work.sorted_keys[to] = work.keys[i];
      if (work.values != nullptr) work.sorted_values[to] = work.values[i];
      if (work.positions != nullptr) work.positions[to] = i;
    }
  });
}

#ifdef __CUDACC__

inline constexpr u32 owner_items = 8;
inline constexpr u32 owner_tile = owner_items * default_block;

template <class Partition>
__global__ void __launch_bounds__(default_block) count_owners_kernel(Partition work) {
  extern __shared__ u32 per_rank[];
  const u32 ranks = work.owner_of.ranks;
  for (u32 rank = threadIdx.x; rank < ranks; rank += default_block) per_rank[rank] = 0;
  __syncthreads();
  for (u32 first = blockIdx.x * owner_tile; first < work.count; first += gridDim.x * owner_tile) {
    u32 owners[owner_items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = first + threadIdx.x; i < owner_items; ++i, k += default_block) {
      owners[i] =
          work.owner_of(work.keys[lesser(k, work.count - 1)]);  // Clamped, so loads overlap.
    }
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = first + threadIdx.x; i < owner_items; ++i, k += default_block) {
      if (k < work.count) atomicAdd(&per_rank[owners[i]], 1);
    }
  }
  __syncthreads();
  for (u32 rank = threadIdx.x; rank < ranks; rank += default_block) {
    if (per_rank[rank] != 0) atomicAdd(&work.counters[rank], per_rank[rank]);
  }
}

/// Makes every load before the first store, which the compiler cannot know to be safe.
template <class T>
__device__ void move_items(const T* source, const u32 (&from)[owner_items], T* target,
                           const u32 (&to)[owner_items], u32 count) {
  uninitialized<T> held[owner_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < owner_items; ++i) held[i].get() = source[from[i]];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < owner_items; ++i) {
    if (i < count) target[to[i]] = held[i].get();
  }
}

/// Sorts only the tile's positions in shared memory, so it serves keys and values of any size. The
/// entries are then gathered from the L1 cache, and written in runs.
template <class Partition>
__global__ void __launch_bounds__(default_block) move_to_owners_kernel(Partition work) {
  __shared__ u32 sorted[owner_tile];  // The owner, then the position in the tile.
  __shared__ u32 filled;
  extern __shared__ u32 per_rank[];  // First a rank's count, then where its run starts in the tile.
  const u32 ranks = work.owner_of.ranks;
  u32* tile_to_batch = per_rank + ranks;
  const u32 first = blockIdx.x * owner_tile;
  const u32 count = lesser(work.count - first, owner_tile);

  u32 owners[owner_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = threadIdx.x; i < owner_items; ++i, k += default_block) {
    owners[i] = work.owner_of(work.keys[first + lesser(k, count - 1)]);
  }
  for (u32 rank = threadIdx.x; rank < ranks; rank += default_block) per_rank[rank] = 0;
  if (threadIdx.x == 0) filled = 0;
  __syncthreads();

  u32 places[owner_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = threadIdx.x; i < owner_items; ++i, k += default_block) {
    if (k < count) places[i] = atomicAdd(&per_rank[owners[i]], 1);
  }
  __syncthreads();

  for (u32 rank = threadIdx.x; rank < ranks; rank += default_block) {
    const u32 length = per_rank[rank];
    if (length == 0) continue;
    per_rank[rank] = atomicAdd(&filled, length);  // Runs may lie in any order, which saves a scan.
    tile_to_batch[rank] = atomicAdd(&work.cursors()[rank], length) - per_rank[rank];
  }
  __syncthreads();

  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = threadIdx.x; i < owner_items; ++i, k += default_block) {
    if (k < count) sorted[per_rank[owners[i]] + places[i]] = owners[i] << 16 | k;
  }
  __syncthreads();

  u32 from[owner_items];
  u32 to[owner_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < owner_items; ++i) {
    const u32 k = lesser(i * default_block + threadIdx.x, count - 1);
    from[i] = first + (sorted[k] & 0xffff);
    to[i] = tile_to_batch[sorted[k] >> 16] + k;
  }
  const u32 mine = ceil_div(count - lesser(threadIdx.x, count), default_block);
  move_items(work.keys, from, work.sorted_keys, to, mine);
  if (work.values != nullptr) move_items(work.values, from, work.sorted_values, to, mine);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < owner_items; ++i) {
    if (work.positions != nullptr && i < mine) work.positions[to[i]] = from[i];
  }
}

template <bool Moves, class Partition>
void visit_tiles(const call<device_space>& call, const Partition& work) {
  const std::size_t tiles = blocks_for(work.count, owner_tile);
  const std::size_t bytes = work.owner_of.ranks * sizeof(u32);
  if constexpr (Moves) {
    launch(call, move_to_owners_kernel<Partition>, {tiles, default_block, 2 * bytes}, work);
  } else {
    const std::size_t resident = 8 * call.context().multiprocessors;
    launch(call, count_owners_kernel<Partition>, {lesser(tiles, resident), default_block, bytes},
           work);
  }
}

#else
template <bool Moves, class Partition>
void visit_tiles(const call<device_space>&, const Partition&) {
  static_assert(always_false<Partition>,
                "cubby: this device-space call launches a kernel; compile it with nvcc");
}
#endif

/// Queues the partition of fewer than 2^31 keys.
template <class Space, class Partition>
void partition_by_owner(const call<Space>& call, const Partition& work) {
  call.fill_bytes(work.counters, 0, work.owner_of.ranks * sizeof(u32));
  visit_tiles<false>(call, work);
  for_each_index(call, 1, start_cursors<Partition>{work});
  visit_tiles<true>(call, work);
}

}  // namespace cubby::detail
