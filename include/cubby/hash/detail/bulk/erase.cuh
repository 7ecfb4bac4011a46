// The partitioned route of erasure: the batch is partitioned as for insertion, and erased region by
// region in shared memory.
#pragma once

#include <cubby/hash/detail/bulk/compaction_steps.cuh>
#include <cubby/hash/detail/bulk/direct.cuh>
#include <cubby/hash/detail/bulk/partition_plan.cuh>
#include <cubby/hash/detail/bulk/route.cuh>
#include <cubby/hash/detail/bulk/shared_region.cuh>

namespace cubby::detail::hashing {

#ifdef __CUDACC__

template <compaction_step Step, class Table>
__device__ void compact_region(const shared_region<Table>& region) {
  const Table copy = region.table();
  for (u32 slot = threadIdx.x; slot < region.slot_count(); slot += region_threads) {
    compaction_steps::run<Step, probe_scope::region>(copy, slot);
  }
  __syncthreads();
}

/// A region that loses an eighth of its slots is compacted while it is in shared memory.
template <class Table>
__global__ void __launch_bounds__(region_threads, resident_blocks(region_threads, 2048))
    erase_regions_kernel(Table table, partition<tag_cell<typename Table::word>> work) {
  if (work.goes_direct() || work.aborted()) return;
  table_counters& counters = *table.counters();
  const bool keys_are_near_home = counters.longest_probe == 0;
  const auto* tags = work.fine.bin(blockIdx.x);
  const u32 count = work.fine.size(blockIdx.x);
  if (count == 0) return;
  prefetch_block<region_threads>(tags, min(count, 1 << 13) * sizeof *tags);
  const shared_region<Table> region(table);
  region.load();
  const Table copy = region.table();
  u32 own = 0;
  for (u32 i = threadIdx.x; i < count; i += region_threads) {
    const auto where =
        copy.template find<concurrent_writes::none, probe_scope::region>(Table::key_in(tags[i]));
    if (where.slot == Table::out_of_scope && !keys_are_near_home)
      work.out_of_region.append(tags[i]);
    own += copy.template erase_uncounted<concurrent_writes::any>(where) ? 1 : 0;
  }
  const u32 lost = scan_block<region_threads>(own).total;
  if (lost == 0) return;
  const bool compacts = keys_are_near_home && lost >= region.slot_count() / 8;
  if (compacts) {
    compact_region<compaction_step::move_toward_home>(region);
    compact_region<compaction_step::clear_overflow_bits>(region);
    compact_region<compaction_step::restore_overflow_bits>(region);
  }
  region.store();
  if (threadIdx.x != 0) return;
  atomic_add(&counters.local_stripe().erased, lost);
  if (compacts) atomic_add(&counters.erased_at_compaction, lost);
}

/// The keys on a list. A list that has overflowed gives those that it has.
template <class Table, class Cell>
struct listed_keys : cell_batch<Table, Cell> {
  explicit listed_keys(const append_list<Cell>& list)
      : cell_batch<Table, Cell>{list.cells, list.capacity}, length(list.counts) {}

  [[nodiscard]] __device__ std::size_t size() const { return min(this->count, *length); }

  const u32* length;
};

template <class Cell>
struct go_direct_if_aborted {
  partition<Cell> work;

  __device__ void operator()(std::size_t) const {
    if (work.aborted()) work.status->goes_direct = 1;
  }
};

/// Returns false, having done nothing, if the batch is better off direct or there is no scratch for
/// it.
template <class Table, class Batch>
bool try_erase_partitioned(const call<device_space>& call, const Table& table, const Batch& batch,
                           const bulk_workspace<device_space>& workspace) {
  using cell = tag_cell<typename Table::word>;
  const route_choice route =
      choose_route(call, bulk_operation::erase, table, batch.size(), workspace);
  const bool uses_sample =
      workspace.route == bulk_route::automatic || workspace.route == bulk_route::partitioned;
  const auto erase = [&](const batch_slice<Batch>& chunk, const partition<cell>& work) {
    const auto erase_listed = [&](const append_list<cell>& list) {
      launch_thread_per_key(call, table, listed_keys<Table, cell>(list), erasure_steps<Table>{},
                            chunk.size(), launch_condition{list.counts});
    };
    run_coarse_pass(call, table, chunk, work,
                    {uses_sample ? direct_erase_distinct : 0, max_value<u32>, 0});
    erase_listed(work.coarse_overflow);
    run_fine_pass(call, table, work);
    launch(call, erase_regions_kernel<Table>, shared_region<Table>::shape_for(table), table, work);
    erase_listed(work.fine_overflow);
    erase_listed(work.out_of_region);
    // Erasing a key twice does no harm, so an aborted batch simply starts again.
    for_each_index(call, 1, go_direct_if_aborted<cell>{work});
    launch_thread_per_key(call, table, chunk, erasure_steps<Table>{}, chunk.size(),
                          launch_condition{&work.status->goes_direct});
  };
  return route.partitioned &&
         for_each_partition<cell>(call, table.shape(), batch, route, workspace, erase);
}

#else
template <class... Args>
bool try_erase_partitioned(const Args&...);  // Never linked: erase_direct refuses to compile.
#endif

}  // namespace cubby::detail::hashing
