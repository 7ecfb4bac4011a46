// Sizes a partition's bins, lays them out in one run of scratch, and launches its passes.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/partition.cuh>
#include <cubby/hash/detail/bulk/route.cuh>

namespace cubby::detail::hashing {

template <class Cell>
class partition_plan {
 public:
  partition_plan(const table_shape& shape, const route_choice& route,
                 const device_properties& gpu) {
    const u32 regions = route.builds_regions ? shape.regions() : 0;
    const auto count = static_cast<double>(route.chunk);
    if (route.builds_regions) {
      // Both passes have about the same fan-out, but the first has enough bins to occupy the GPU.
      work_.fine_shift = min((bit_width(regions - 1) + 1) / 2, bit_width((regions - 1) / 256));
      work_.coarse_bins = ceil_div(regions, 1U << work_.fine_shift);
      work_.coarse_scale = 1U << (32 - region_shift - work_.fine_shift);
      const double per_group = count / shape.groups;
      const double repeats = max(count / static_cast<double>(shape.capacity), 1);
      work_.coarse.capacity =
          with_slack(1.03 * per_group * min(shape.groups, region_groups << work_.fine_shift), 1);
      work_.fine.capacity = with_slack(per_group * min(shape.groups, region_groups), repeats);
    } else {
      work_.coarse_bins = combined_bins(shape.capacity, gpu);
      work_.coarse_scale =
          static_cast<u32>(min((u64{work_.coarse_bins} << 32) / shape.groups, max_value<u32>));
      // With few keys in a bin, its size varies widely.
      work_.coarse.capacity = with_slack(1.3 * count / work_.coarse_bins, 1);
    }
    const u64 coarse_cells = u64{work_.coarse_bins} * work_.coarse.capacity;
    const u64 fine_cells = u64{regions} * work_.fine.capacity;
    const auto budget = static_cast<u64>((scratch_cells_per_key - 0.01) * count);
    const u64 later_cells = max(max(budget - min(coarse_cells, budget), fine_cells), route.chunk);
    work_.coarse_overflow.capacity = work_.out_of_region.capacity = static_cast<u32>(route.chunk);
    work_.fine_overflow.capacity = static_cast<u32>(later_cells - fine_cells);
    work_.count_words = lists + work_.coarse_bins + regions;

    layout_.add<partition_status>(1);
    counts_ = layout_.add<u32>(work_.count_words);
    coarse_ = layout_.add<Cell>(coarse_cells);
    fine_ = layout_.add<Cell>(later_cells);
    fine_overflow_ = fine_ + fine_cells * sizeof(Cell);
  }

  [[nodiscard]] std::size_t bytes() const { return layout_.bytes(); }

  [[nodiscard]] partition<Cell> in(std::byte* scratch) const {
    partition<Cell> work = work_;
    work.status = at_offset<partition_status>(scratch, 0);
    work.coarse_overflow.counts = at_offset<u32>(scratch, counts_);
    work.fine_overflow.counts = work.coarse_overflow.counts + 1;
    work.out_of_region.counts = work.coarse_overflow.counts + 2;
    work.coarse.counts = work.coarse_overflow.counts + lists;
    work.fine.counts = work.coarse.counts + work.coarse_bins;
    work.coarse.cells = work.out_of_region.cells = at_offset<Cell>(scratch, coarse_);
    work.fine.cells = work.coarse_overflow.cells = at_offset<Cell>(scratch, fine_);
    work.fine_overflow.cells = at_offset<Cell>(scratch, fine_overflow_);
    return work;
  }

 private:
  static constexpr u32 lists = 3;

  /// Four standard deviations above the mean, as far as the scratch allows, in whole sectors. Each
  /// key comes about `repeats` times.
  static u32 with_slack(double mean, double repeats) {
    return round_up(static_cast<u32>(mean + min(4 * __builtin_sqrt(mean * repeats), mean / 5)) + 1,
                    8);
  }

  partition<Cell> work_{};
  arena_layout layout_;
  std::size_t counts_, coarse_, fine_, fine_overflow_;
};

/// Calls `run(chunk, work)` for each chunk of the batch. Returns false, having done nothing, if
/// there is no scratch for it.
template <class Cell, class Batch, class Run>
bool for_each_partition(const call<device_space>& call, const table_shape& shape,
                        const Batch& batch, const route_choice& route,
                        const bulk_workspace<device_space>& workspace, const Run& run) {
  const partition_plan<Cell> plan(shape, route, call.context());
  buffer<std::byte> allocated;
  std::byte* scratch = workspace.reserved.data();
  if (plan.bytes() > workspace.reserved.size()) {
    if (!call.capturing()) allocated = try_allocate_scratch(call, plan.bytes(), workspace.resource);
    scratch = call.capturing() ? try_graph_scratch(call, plan.bytes(), workspace.of_graphs)
                               : allocated.data();
    if (scratch == nullptr) return false;
  }
  const batch_slice<Batch> whole{batch, 0, batch.size()};
  for (std::size_t first = 0; first < batch.size(); first += route.chunk)
    run(whole.slice(first, route.chunk), plan.in(scratch));
  return true;
}

template <class Table, class Batch, class Cell>
void run_coarse_pass(const call<device_space>& call, const Table& table, const Batch& batch,
                     const partition<Cell>& work, const sample_limits& limits) {
  launch(call, begin_partition_kernel<Table, Batch, Cell>, {1, sample_threads}, table, batch, work,
         limits);
  launch(call, coarse_partition_kernel<Table, Batch, Cell>,
         scatter_shape<Cell>(ceil_div(batch.size(), scatter_tile_size<Cell>)), table, batch, work);
}

template <class Table, class Cell>
void run_fine_pass(const call<device_space>& call, const Table& table,
                   const partition<Cell>& work) {
  const u32 tiles_per_bin = ceil_div(work.coarse.capacity, scatter_tile_size<Cell>);
  launch(call, fine_partition_kernel<Table, Cell>,
         scatter_shape<Cell>(std::size_t{work.coarse_bins} * tiles_per_bin), table, work,
         tiles_per_bin);
}

}  // namespace cubby::detail::hashing

#endif
