// Inserts the rows of a batch that have no id yet, and gives each its id.
#pragma once

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/relational/detail/index/id_table_ref.cuh>
#include <cubby/relational/detail/tuning.cuh>

namespace cubby::detail::relational {

template <class Batch, class Id>
struct rows_without_ids : Batch {
  Id* ids;

  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return ids[i] == no_id<Id> && Batch::has(i);
  }
};

template <class Table, class Rows>
void assign_ids(const call<host_space>& call, const Table& table, const Rows& rows,
                when_full full) {
  for_each_index(call, rows.size(), [&](std::size_t i) {
    if (rows.has(i))
      rows.ids[i] = table.template insert<hashing::concurrent_writes::inserts>(rows.key(i), full);
  });
}

#ifdef __CUDACC__

/// Few rows lack an id, so a block compacts them first. It reserves the ids of all its new keys
/// with one atomic, since atomics on a single counter serialise.
template <class Table, class Rows>
__global__ void __launch_bounds__(assign_ids_threads, resident_blocks(assign_ids_threads, 1536))
    assign_ids_kernel(Table table, Rows rows, u32 items, when_full full) {
  __shared__ u16 missed[max_assign_ids_items * assign_ids_threads];
  __shared__ u64 first_id;
  const std::size_t first = std::size_t{blockIdx.x} * items * assign_ids_threads;

  u32 own_rows = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < max_assign_ids_items; ++i) {
    const std::size_t row = first + i * assign_ids_threads + threadIdx.x;
    if (i < items && row < rows.size() && rows.has(row)) own_rows |= 1U << i;
  }
  const block_sums misses = scan_block<assign_ids_threads>(popcount(own_rows));
  for (u32 place = misses.before; own_rows != 0; own_rows &= own_rows - 1)
    missed[place++] = static_cast<u16>(countr_zero(own_rows) * assign_ids_threads + threadIdx.x);
  __syncthreads();

  for (u32 k = threadIdx.x; k - threadIdx.x < misses.total; k += assign_ids_threads) {
    const bool has_row = k < misses.total;
    const std::size_t row = first + missed[has_row ? k : 0];
    const auto key = rows.key(row);
    typename Table::insert_result claimed{0, insert_outcome::no_room};
    if (has_row) claimed = table.template claim<hashing::concurrent_writes::inserts>(key, full);
    const bool is_new = claimed.outcome == insert_outcome::inserted;
    const block_sums added = scan_block<assign_ids_threads>(is_new ? 1 : 0);
    if (threadIdx.x == 0 && added.total != 0)
      first_id = atomic_add(&table.counters->size, added.total);
    __syncthreads();
    if (is_new) rows.ids[row] = table.publish(claimed, key, first_id + added.before);
    __syncwarp();
    if (has_row && !is_new) rows.ids[row] = table.await_id(claimed);
  }
}

template <class Table, class Rows>
void assign_ids(const call<device_space>& call, const Table& table, const Rows& rows,
                when_full full) {
  const auto items = static_cast<u32>(
      min(rows.size() / (2 * call.context().resident_threads()) + 1, max_assign_ids_items));
  launch(call, assign_ids_kernel<Table, Rows>,
         {blocks_for(rows.size(), std::size_t{items} * assign_ids_threads), assign_ids_threads},
         table, rows, items, full);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(assign_ids)
#endif

}  // namespace cubby::detail::relational
