// The bulk operations other than insertion and lookup: one small function object each.
#pragma once

#include <cubby/hash/detail/bulk/batches.cuh>

namespace cubby::detail {

template <class Table, class Keys>
struct erase_one {
  Table table;
  Keys keys;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!reads_exactly<typename Table::key_type>(keys, i)) return;
    // Other erasures only turn entries into erased slots, and `erase` checks that it is first.
    table.erase(table.template find<traffic::none>(read_as<typename Table::key_type>(keys, i)));
  }
};

/// Calls a user's function with an entry: its key, and its value unless the table is a set.
template <class Table, class Function, class Value>
CUBBY_HD decltype(auto) visit_entry(const Table& table, const typename Table::position& where,
                                    const Function& function, [[maybe_unused]] Value& value) {
  const auto key = table.key_at(where);
  if constexpr (Table::slots_type::has_values) {
    return invoke_in(typename Table::space{}, function, key, value);
  } else {
    return invoke_in(typename Table::space{}, function, key);
  }
}

template <class Table, class Predicate>
struct erase_slot_if {
  Table table;
  Predicate predicate;

  CUBBY_HD void operator()(std::size_t slot) const {
    const auto where = table.at(slot);
    if (!where.found()) return;
    const auto value = table.value_at(where);
    if (visit_entry(table, where, predicate, value)) table.erase(where);
  }
};

template <class Table, class Function, bool Mutable>
struct visit_slot {
  Table table;
  Function function;

  CUBBY_HD void operator()(std::size_t slot) const {
    using V = typename Table::mapped_type;
    const auto where = table.at(slot);
    if (!where.found()) return;
    std::conditional_t<Mutable, V, const V> value = table.value_at(where);
    visit_entry(table, where, function, value);
    if constexpr (Mutable && Table::slots_type::has_values) table.combine(slot, value, replace{});
  }
};

struct write_size {
  const table_counters* counters;
  std::size_t* size;

  CUBBY_HD void operator()(std::size_t) const { *size = counters->size(); }
};

/// Where `retrieve_all` puts entries. `*count` starts at zero and ends as the table's size.
template <class Table>
struct retrieval {
  table_batch<Table> entries;
  typename Table::key_type* keys;
  typename Table::mapped_type* values;
  std::size_t room;
  u64* count;

  CUBBY_HD void write(std::size_t slot, u64 index) const {
    if (index >= room) return;
    keys[index] = entries.key(slot);
    if (values != nullptr) values[index] = entries.value(slot);
  }
};

template <class Table>
void retrieve_entries(const call<host_space>&, const retrieval<Table>& work) {
  for_each_piece(work.entries.size(), [&](std::size_t first, std::size_t last) {
    u64 count = 0;
    for (std::size_t slot = first; slot < last; ++slot) count += work.entries.has(slot) ? 1 : 0;
    u64 index = atomic_add(work.count, count);
    for (std::size_t slot = first; slot < last; ++slot) {
      if (work.entries.has(slot)) work.write(slot, index++);
    }
  });
}

#ifdef __CUDACC__

inline constexpr u32 retrieve_items = 8;

template <class Table>
__global__ void __launch_bounds__(default_block) retrieve_kernel(retrieval<Table> work) {
  __shared__ u32 block_count;
  __shared__ u64 block_start;
  if (threadIdx.x == 0) block_count = 0;
  __syncthreads();

  const std::size_t first = std::size_t{blockIdx.x} * default_block * retrieve_items + threadIdx.x;
  u32 occupied[retrieve_items];
  u32 warp_count = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < retrieve_items; ++i) {
    const std::size_t slot = first + i * default_block;
    occupied[i] = __ballot_sync(all_lanes, slot < work.entries.size() && work.entries.has(slot));
    warp_count += __popc(occupied[i]);
  }
  u32 start = shuffle(all_lanes, lane_id() == 0 ? atomicAdd(&block_count, warp_count) : 0, 0);
  __syncthreads();
  if (threadIdx.x == 0) block_start = atomic_add(work.count, block_count);
  __syncthreads();

  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < retrieve_items; start += __popc(occupied[i++])) {
    if ((occupied[i] >> lane_id() & 1) == 0) continue;
    work.write(first + i * default_block,
               block_start + start + __popc(occupied[i] & lanes_below()));
  }
}

template <class Table>
void retrieve_entries(const call<device_space>& call, const retrieval<Table>& work) {
  launch(call, retrieve_kernel<Table>,
         {blocks_for(work.entries.size(), std::size_t{default_block} * retrieve_items)}, work);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(retrieve_entries)
#endif

}  // namespace cubby::detail
