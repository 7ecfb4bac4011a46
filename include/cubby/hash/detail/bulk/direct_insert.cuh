// Bulk insertion with one thread for each key.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail {

template <class Table, class Batch, class Op>
struct insert_one {
  Table table;
  Batch batch;
  Op op;
  insert_outcome* outcomes;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!batch.has(i)) return;
    const insert_outcome outcome =
        table.template insert_or_apply<writers::inserts>(batch.key(i), batch.value(i), op);
    if (outcomes != nullptr) outcomes[i] = outcome;
  }
};

/// `expected` is about the batch's size, which may be known only on the device.
template <class Table, class Batch, class Op>
void insert_direct(const call<host_space>& call, const Table& table, const Batch& batch,
                   std::size_t /*expected*/, const Op& op, insert_outcome* outcomes = nullptr) {
  for_each_index(call, batch.size(), insert_one<Table, Batch, Op>{table, batch, op, outcomes});
}

#ifdef __CUDACC__

/// Combines a block's updates to popular keys in shared memory. Without it, a group-by over few
/// keys would queue the whole GPU on a few words.
template <class V>
class update_cache {
 public:
  static constexpr u32 lines = lesser(update_cache_bytes / (sizeof(stored_value<V>) + 16), 512);

  __device__ void clear() {
    for (u32 i = threadIdx.x; i < lines; i += blockDim.x) owner_[i] = unowned;
  }

  /// Takes the update if `name` has a line. Given the key's `slot`, it may also start one.
  template <class Op>
  __device__ bool absorb(u64 name, const V& value, const Op& op, const u64* slot = nullptr) {
    if (name >= filling) return false;
    u32 line = scale_to(static_cast<u32>(name ^ name >> 32) * 0x9e3779b1U, lines);
    for (int tries = 0; tries < 4; ++tries, line = line + 1 == lines ? 0 : line + 1) {
      u64 owner = atomic_load(&owner_[line]);
      if (owner == unowned && slot == nullptr) return false;
      if (owner == unowned) owner = atomic_cas(&owner_[line], unowned, filling);
      if (owner == unowned) {
        atomic_store(&slots_[line], *slot);
        values_[line].set_atomically(value);
        block_fence();
        atomic_store(&owner_[line], name);
        return true;
      }
      if (owner == filling) return false;
      if (owner != name) continue;
      block_fence();
      values_[line].template combine<device_space>(value, op);
      return true;
    }
    return false;
  }

  template <class Table, class Op>
  __device__ void flush(const Table& table, const Op& op) const {
    for (u32 i = threadIdx.x; i < lines; i += blockDim.x) {
      if (owner_[i] != unowned) table.combine(slots_[i], values_[i].template get<false>(), op);
    }
  }

 private:
  static constexpr u64 unowned = largest<u64>;
  static constexpr u64 filling = unowned - 1;

  u64 owner_[lines];
  u64 slots_[lines];
  stored_value<V> values_[lines];
};

/// A packed key is its own name in the cache, which spares a hit the table. A wide one goes by its
/// slot.
template <class Table, class Op, class K, class V>
__device__ insert_outcome apply_through(update_cache<V>& cache, const Table& table, const K& key,
                                        const V& value, const Op& op) {
  u64 name = 0;
  if constexpr (Table::packed) {
    // The cache refuses two names. This makes them obscure keys, rather than -1 and -2.
    name = key_bits(key) ^ 0x6a09e667f3bcc908ULL;
    if (cache.absorb(name, value, op)) return insert_outcome::existed;
  }
  const auto result = table.template insert<writers::inserts>(key, value);
  if (result.outcome != insert_outcome::existed) return result.outcome;
  if (!Table::packed) name = result.slot;
  if (!cache.absorb(name, value, op, &result.slot)) table.combine(result.slot, value, op);
  return result.outcome;
}

template <class Table, class Batch, class Op>
__global__ void __launch_bounds__(insert_threads, resident_blocks(insert_threads, 1536))
    insert_kernel(insert_one<Table, Batch, Op> work) {
  const std::size_t count = work.batch.size();
  for (std::size_t i = grid_rank(); i < count; i += grid_size()) work(i);
}

template <class Table, class Batch, class Op>
__global__ void __launch_bounds__(default_block)
    apply_kernel(insert_one<Table, Batch, Op> work, std::size_t tile) {
  __shared__ update_cache<typename Table::mapped_type> cache;
  const std::size_t count = work.batch.size();
  for (std::size_t first = blockIdx.x * tile; first < count; first += gridDim.x * tile) {
    cache.clear();
    __syncthreads();
    for (std::size_t i = first + threadIdx.x; i < lesser(count, first + tile); i += default_block) {
      if (!work.batch.has(i)) continue;
      const insert_outcome outcome =
          apply_through(cache, work.table, work.batch.key(i), work.batch.value(i), work.op);
      if (work.outcomes != nullptr) work.outcomes[i] = outcome;
    }
    __syncthreads();
    cache.flush(work.table, work.op);
  }
}

template <class Table, class Batch, class Op>
void insert_direct(const call<device_space>& call, const Table& table, const Batch& batch,
                   std::size_t expected, const Op& op, insert_outcome* outcomes = nullptr) {
  const insert_one<Table, Batch, Op> work{table, batch, op, outcomes};
  if constexpr (updates<Op> && sizeof(typename Table::mapped_type) <= 1024) {
    const std::size_t tile = default_block * update_items_per_thread(expected);
    launch(call, apply_kernel<Table, Batch, Op>, {blocks_for(expected, tile)}, work, tile);
  } else {
    launch(call, insert_kernel<Table, Batch, Op>,
           {blocks_for(expected, insert_threads), insert_threads}, work);
  }
}

#else
CUBBY_DETAIL_NEEDS_NVCC(insert_direct)
#endif

}  // namespace cubby::detail
