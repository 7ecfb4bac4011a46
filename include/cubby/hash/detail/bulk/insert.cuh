// Inserts a batch, by the route that was chosen.
//
// Direct insertion is bound by random compare-and-swaps on DRAM. Partitioning the batch by region
// and building each region in shared memory turns all of that into streaming.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/hash/detail/bulk/direct_insert.cuh>
#include <cubby/hash/detail/bulk/region_build.cuh>
#include <cubby/hash/detail/bulk/route.cuh>

namespace cubby::detail {

#ifdef __CUDACC__

/// What a partitioned insertion left undone: all of the batch if it was abandoned.
template <class Table, class Batch>
struct unplaced_items {
  using K = typename Table::key_type;
  using cell = typename Table::cell;

  Batch batch;
  partition<cell> work;

  [[nodiscard]] CUBBY_HD cell at(std::size_t i) const {
    const u64 spilled = work.status->spilled;
    return i < spilled ? work.spills[i] : work.coarse.cells[i - spilled];
  }

  [[nodiscard]] CUBBY_HD std::size_t size() const {
    return work.abandoned() ? batch.size() : work.status->spilled + work.status->unplaced;
  }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const { return !work.abandoned() || batch.has(i); }
  [[nodiscard]] CUBBY_HD K key(std::size_t i) const {
    return work.abandoned() ? batch.key(i) : Table::key_in(at(i));
  }
  [[nodiscard]] CUBBY_HD auto value(std::size_t i) const {
    return work.abandoned() ? batch.value(i) : Table::value_in(at(i));
  }
};

/// Sizes the bins for a batch of `count` items, and lays them out in one allocation.
template <class Cell>
class partition_plan {
 public:
  partition_plan(const table_shape& shape, std::size_t count) {
    const double per_region =
        static_cast<double>(count) * lesser(shape.groups, region_groups) / shape.groups;
    work_.fine_shift = static_cast<u32>(bit_width(shape.regions() - 1) + 1) / 2;
    work_.coarse_bins = ceil_div(shape.regions(), 1U << work_.fine_shift);
    work_.coarse.capacity = with_slack(per_region * (1U << work_.fine_shift));
    work_.fine.capacity = lesser(with_slack(per_region), region_storage<Cell>::max_items);
    work_.spill_capacity = count / 32 + 64;

    layout_.add<partition_status>(1);
    coarse_counts_ = layout_.add<u32>(work_.coarse_bins);
    fine_counts_ = layout_.add<u32>(shape.regions());
    coarse_ = layout_.add<Cell>(u64{work_.coarse_bins} * work_.coarse.capacity);
    fine_ = layout_.add<Cell>(u64{shape.regions()} * work_.fine.capacity);
    spills_ = layout_.add<Cell>(work_.spill_capacity);
  }

  [[nodiscard]] std::size_t bytes() const { return layout_.bytes(); }
  [[nodiscard]] std::size_t counter_bytes() const { return coarse_; }

  [[nodiscard]] partition<Cell> in(std::byte* scratch) const {
    partition<Cell> work = work_;
    work.status = at_offset<partition_status>(scratch, 0);
    work.coarse.counts = at_offset<u32>(scratch, coarse_counts_);
    work.fine.counts = at_offset<u32>(scratch, fine_counts_);
    work.coarse.cells = at_offset<Cell>(scratch, coarse_);
    work.fine.cells = at_offset<Cell>(scratch, fine_);
    work.spills = at_offset<Cell>(scratch, spills_);
    return work;
  }

 private:
  /// Four standard deviations above the mean, in whole sectors.
  static u32 with_slack(double mean) {
    return round_up(static_cast<u32>(mean + 4 * __builtin_sqrt(mean)) + 1, 16);
  }

  partition<Cell> work_{};
  arena_layout layout_;
  std::size_t coarse_counts_, fine_counts_, coarse_, fine_, spills_;
};

template <class Table, class Batch, class Op>
void insert_partitioned(const call<device_space>& call, const Table& table, const Batch& batch,
                        const Op& op, const partition<typename Table::cell>& work) {
  using cell = typename Table::cell;
  constexpr std::size_t tile_bytes = scatter_tile_size<cell> * sizeof(cell);
  const u32 tiles_per_bin = ceil_div(work.coarse.capacity, scatter_tile_size<cell>);
  const std::size_t coarse_tiles = ceil_div(batch.size(), scatter_tile_size<cell>);
  const std::size_t fine_tiles = std::size_t{work.coarse_bins} * tiles_per_bin;

  launch(call, sample_batch_kernel<Table, Batch>, {1, sample_threads}, table, batch, work);
  launch(call, coarse_partition_kernel<Table, Batch>, {coarse_tiles, scatter_threads, tile_bytes},
         table, batch, work);
  launch(call, fine_partition_kernel<Table>, {fine_tiles, scatter_threads, tile_bytes}, table, work,
         tiles_per_bin);
  launch(call, build_regions_kernel<Table, Op>,
         {table.shape().regions(), build_threads, sizeof(region_storage<cell>)}, table, work, op);
  // Usually there is next to nothing left, so the grid is small and strides if there is more.
  insert_direct(call, table, unplaced_items<Table, Batch>{batch, work},
                lesser(batch.size(), std::size_t{1} << (updates<Op> ? 23 : 21)), op);
}

/// Returns false, having done nothing, if there is no scratch for it.
template <class Table, class Batch, class Op>
bool try_partitioned(const call<device_space>& call, const Table& table, const Batch& batch,
                     const Op& op, const resource_ptr<device_space>& resource, std::size_t piece) {
  using cell = typename Table::cell;
  const std::size_t count = batch.size();
  const partition_plan<cell> plan(table.shape(), piece);
  auto scratch = optional_scratch(call, plan.bytes(), resource);
  if (scratch.empty()) return false;
  for (std::size_t first = 0; first < count; first += piece) {
    call.fill_bytes(scratch.data(), 0, plan.counter_bytes());
    insert_partitioned(call, table, batch_slice<Batch>{batch, first, lesser(piece, count - first)},
                       op, plan.in(scratch.data()));
  }
  return true;
}

#else
template <class... Args>
bool try_partitioned(const Args&...);  // Never linked: insert_direct refuses to compile.
#endif

/// Queues the insertion of a batch, without growing the table. Never fails for want of scratch.
template <class Space, class Table, class Batch, class Op>
void insert_batch(const call<Space>& call, const Table& table, const Batch& batch, const Op& op,
                  [[maybe_unused]] const resource_ptr<Space>& resource,
                  [[maybe_unused]] bulk_route route) {
  if (batch.size() == 0) return;
  if constexpr (is_device<Space> && Table::packed) {
    const route_choice chosen =
        choose_route(bulk_request::of(bulk_operation::insert, table, batch.size()), call.context(),
                     call.capturing(), route);
    if (chosen.partitioned && try_partitioned(call, table, batch, op, resource, chosen.piece))
      return;
  }
  insert_direct(call, table, batch, batch.size(), op);
}

}  // namespace cubby::detail
