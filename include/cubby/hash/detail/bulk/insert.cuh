// The partitioned route of insertion.
//
// Direct insertion is bound by random atomics. Partitioning the batch turns that into streaming: a
// coarse bin with few distinct keys goes through a block table, and the rest are built into their
// regions in shared memory.
#pragma once

#include <cubby/hash/detail/bulk/direct.cuh>
#include <cubby/hash/detail/bulk/partition_plan.cuh>
#include <cubby/hash/detail/bulk/route.cuh>
#include <cubby/hash/detail/bulk/shared_region.cuh>

namespace cubby::detail::hashing {

#ifdef __CUDACC__

/// A block inserts one fine bin into its region, in shared memory.
template <class Table, class Op>
__global__ void __launch_bounds__(region_threads, resident_blocks(region_threads, 2048))
    build_regions_kernel(Table table, partition<typename Table::cell> work, Op op) {
  using cell = typename Table::cell;
  // All are loaded before the first branch, so that their latencies overlap.
  const partition_status status = *work.status;
  const bool aborted = work.aborted();
  const bool overflowed = work.coarse.overflowed(blockIdx.x >> work.fine_shift);
  const u32 longest_probe = table.counters()->longest_probe;
  const u32 count = work.fine.size(blockIdx.x);
  // If the table was empty, the region still is and need not be loaded, unless its bin overflowed
  // or some key probed outside its own region.
  const bool fresh = (status.table_was_empty & static_cast<u32>(!overflowed) &
                      static_cast<u32>(longest_probe == 0)) != 0;
  if ((status.goes_direct | static_cast<u32>(aborted) | static_cast<u32>(count == 0)) != 0) return;

  const cell* cells = work.fine.bin(blockIdx.x);
  prefetch_block<region_threads>(cells, min(count, 1 << 13) * sizeof(cell));
  shared_region<Table> region(table);
  fresh ? region.start_empty() : region.load();
  const u32 appended = min(count, shared_region<Table>::max_deferred);
  region.append_to_buckets(cells, appended,
                           [](const cell&, const probe_sequence&) { return true; });
  region.merge_duplicates(op);
  region.insert_deferred(cells, appended, count, op,
                         [&](const cell& entry) { work.out_of_region.append(entry); });
  region.store(fresh);
  add_block_sum(table.counters()->local_stripe().inserted, region.added());
}

/// The parts that `combine_parts` inserts. Before the regions are built, they are the coarse bins
/// that fit a block table, and the coarse overflow. Afterwards they are the two other lists, or
/// every remaining bin if the fine pass was aborted. Each block gets a share of each list.
template <class Table>
struct partition_parts {
  using cell = typename Table::cell;
  using part = batch_part<cell_batch<Table, cell>>;

  partition<cell> work;
  bool after_regions;

  [[nodiscard]] __device__ u32 count() const { return bins() + gridDim.x * lists(); }

  [[nodiscard]] __device__ part at(u32 index) const {
    if (index < bins()) {
      return {{work.coarse.bin(index), work.coarse.size(index)},
              nullptr,
              !after_regions && work.fine.capacity != 0};
    }
    index -= bins();
    if (!after_regions) return share_of(work.coarse_overflow, index);
    return index < gridDim.x ? share_of(work.fine_overflow, index)
                             : share_of(work.out_of_region, index - gridDim.x);
  }

  /// Empties an inserted bin, so that the fine pass skips it.
  __device__ void finish(u32 index) const {
    if (index < bins() && threadIdx.x == 0 && work.coarse.size(index) != 0)
      work.coarse.counts[index] = 0;
  }

 private:
  [[nodiscard]] __device__ u32 bins() const {
    if (work.goes_direct()) return 0;
    return (after_regions ? work.aborted() : work.status->combines_bins != 0) ? work.coarse_bins
                                                                              : 0;
  }

  [[nodiscard]] __device__ u32 lists() const {
    if (work.goes_direct()) return 0;
    return !after_regions ? 1 : work.aborted() ? 0 : 2;
  }

  static __device__ part share_of(const append_list<cell>& list, u32 block) {
    const u32 share = round_up(ceil_div(list.size(0), gridDim.x), combine_threads);
    const u32 first = min(block * share, list.size(0));
    return {{list.cells + first, min(share, list.size(0) - first)}, nullptr, false};
  }
};

template <class Table, class Op>
sample_limits insertion_limits(const device_properties& gpu, const route_choice& route,
                               bulk_route forced) {
  if (forced == bulk_route::regions_only) return {0, 0, max_value<u32>};
  if (forced == bulk_route::bins_only || forced == bulk_route::bins_first) return {0, 0, 0};
  if (!updates<Op>) return {direct_insert_distinct, max_value<u32>, combined_bin_repeats};
  return {block_table_for<Table, Op>(gpu, max_chunk).entries / 2, direct_update_singletons,
          route.builds_regions ? combined_bin_repeats : 0};
}

/// Returns false, having done nothing, if the batch is better off direct or there is no scratch for
/// it.
template <class Table, class Batch, class Op>
bool try_insert_partitioned(const call<device_space>& call, const Table& table, const Batch& batch,
                            const Op& op, const bulk_workspace<device_space>& workspace) {
  using cell = typename Table::cell;
  const route_choice route =
      choose_route(call, updates<Op> ? bulk_operation::update : bulk_operation::insert, table,
                   batch.size(), workspace);
  const auto insert = [&](const batch_slice<Batch>& chunk, const partition<cell>& work) {
    const std::size_t blocks = call.context().multiprocessors;
    run_coarse_pass(call, table, chunk, work,
                    insertion_limits<Table, Op>(call.context(), route, workspace.route));
    // Either this does the whole chunk, if the sample says so, or the kernels after it do.
    insert_slice(call, table, chunk, op, nullptr, launch_condition{&work.status->goes_direct});
    combine_parts(call, table, partition_parts<Table>{work, false}, op, blocks, chunk.size());
    if (!route.builds_regions) return;
    run_fine_pass(call, table, work);
    launch(call, build_regions_kernel<Table, Op>, shared_region<Table>::shape_for(table), table,
           work, op);
    combine_parts(call, table, partition_parts<Table>{work, true}, op, blocks, chunk.size());
  };
  return route.partitioned &&
         for_each_partition<cell>(call, table.shape(), batch, route, workspace, insert);
}

#else
template <class... Args>
bool try_insert_partitioned(const Args&...);  // Never linked: insert_direct refuses to compile.
#endif

}  // namespace cubby::detail::hashing
