// Interface: `sketch_cardinality` counts the items of a batch whose keys a table lacks, and
// estimates by HyperLogLog how many distinct keys they have.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/hash/detail/bulk/host_loop.cuh>

namespace cubby::detail::hashing {

/// A HyperLogLog sketch, whose estimate has a standard error of 1.6%, and an exact count of its
/// items.
struct cardinality_sketch {
  static constexpr u32 index_bits = 12;
  static constexpr u32 registers = 1U << index_bits;

  u64 items;
  u32 ranks[registers];

  template <class Table>
  CUBBY_HD void add(const Table& table, const typename Table::key_type& key) {
    add_hash(static_cast<u64>(invoke_in(typename Table::space{}, table.hash_function(), key)));
  }

  CUBBY_HD void add_hash(u64 hashed) {
    const u64 mixed = mix(hashed + 0x9e3779b97f4a7c15ULL);
    atomic_max(&ranks[mixed >> (64 - index_bits)],
               countr_zero(static_cast<u32>(mixed) | 1U << 31) + 1);
  }

  /// Bounds on the number of distinct keys, six standard errors from the estimate. A hash with many
  /// collisions makes both too low.
  struct bounds {
    std::size_t lower, upper;
  };

  [[nodiscard]] bounds distinct() const {
    if (items == 0) return {};
    double sum = 0;
    double unused = 0;
    for (const u32 rank : ranks) {
      sum += 1 / static_cast<double>(u64{1} << rank);
      unused += rank == 0 ? 1 : 0;
    }
    double estimate = 0.7211 * registers * registers / sum;
    if (estimate <= 2.5 * registers && unused != 0)
      estimate = registers * __builtin_log(registers / unused);
    return {min(static_cast<std::size_t>(0.9 * estimate), items),
            min(static_cast<std::size_t>(1.1 * estimate) + 1, items)};
  }
};

template <class Table, class Batch>
void add_absent_keys(const call<host_space>&, const Table& table, bool table_is_empty,
                     const Batch& batch, cardinality_sketch* total) {
  parallel_for(batch.size(), [&](std::size_t first, std::size_t last) {
    local_count items(total->items);
    bool is_absent = true;
    const auto count = [&](std::size_t) { items.add(is_absent); };
    const auto add = [&](std::size_t i, const auto& key, const probe_sequence& probe) {
      is_absent = table_is_empty || !find_on_host(table, key, probe).found();
      count(i);
      if (is_absent) total->add(table, key);
    };
    for_each_prefetched(table, batch, first, last, add, [](std::size_t) {}, count);
  });
}

#ifdef __CUDACC__

template <class Table, class Batch>
__global__ void __launch_bounds__(sketch_threads)
    sketch_kernel(Table table, bool table_is_empty, Batch batch, cardinality_sketch* total) {
  using K = typename Table::key_type;
  constexpr u32 in_flight = sizeof(K) <= 8 ? 4 : 1;
  __shared__ cardinality_sketch sketch;
  for (u32 i = threadIdx.x; i < cardinality_sketch::registers; i += sketch_threads)
    sketch.ranks[i] = 0;
  __syncthreads();

  u32 items = 0;
  for (std::size_t first = grid_thread_rank(); first < batch.size();
       first += in_flight * grid_size()) {
    in_words<K> keys[in_flight]{};
    bool present[in_flight];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < in_flight; ++i) {
      const std::size_t index = first + i * grid_size();
      present[i] = index < batch.size() && batch.has(index);
      if (present[i]) keys[i].set(batch.key(index));
    }
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < in_flight; ++i) {
      if (!present[i] ||
          (!table_is_empty && table.template find<concurrent_writes::none>(keys[i].get()).found()))
        continue;
      ++items;
      sketch.add(table, keys[i].get());
    }
  }
  items = warp_sum(items);
  if (lane_id() == 0 && items != 0) atomic_add(&total->items, items);
  __syncthreads();
  for (u32 i = threadIdx.x; i < cardinality_sketch::registers; i += sketch_threads) {
    if (sketch.ranks[i] != 0) atomic_max(&total->ranks[i], sketch.ranks[i]);
  }
}

template <class Table, class Batch>
void add_absent_keys(const call<device_space>& call, const Table& table, bool table_is_empty,
                     const Batch& batch, cardinality_sketch* total) {
  const std::size_t blocks = min(blocks_for(batch.size(), 4 * sketch_threads),
                                 call.context().resident_threads() / sketch_threads);
  launch(call, sketch_kernel<Table, Batch>, {blocks, sketch_threads}, table, table_is_empty, batch,
         total);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(add_absent_keys)
#endif

/// Waits for the stream.
template <class Space, class Table, class Batch>
cardinality_sketch sketch_cardinality(const call<Space>& call, const Table& table,
                                      bool table_is_empty, const Batch& batch,
                                      const resource_ptr<Space>& resource) {
  auto sketch = allocate_zeroed<cardinality_sketch>(call, resource);
  add_absent_keys(call, table, table_is_empty, batch, sketch.data());
  return call.read(sketch.data());
}

}  // namespace cubby::detail::hashing
