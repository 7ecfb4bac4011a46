// Rehashes every entry of a table into a new one.
//
// Tables with the same seed keep their keys in the same order, whatever their sizes. A region of
// the larger then comes from one or two regions of the smaller, and the whole rehash streams.
#pragma once

#include <cubby/hash/detail/bulk/direct.cuh>
#include <cubby/hash/detail/bulk/shared_region.cuh>
#include <cubby/hash/detail/table_layout.cuh>

namespace cubby::detail::hashing {

#ifdef __CUDACC__

/// Leaves out the entries that are, or would be, outside their home regions.
template <class Table>
__global__ void __launch_bounds__(region_threads, resident_blocks(region_threads, 2048))
    grow_regions_kernel(Table from, Table to) {
  using cell = typename Table::cell;
  const u64 old_groups = from.shape().groups;
  const u64 new_groups = to.shape().groups;
  const u32 index = blockIdx.x;
  const u64 first_group = u64{index} * region_groups;
  const u64 last_group = min(first_group + region_groups, new_groups);
  const auto first =
      from.region(static_cast<u32>(first_group * old_groups / new_groups) / region_groups);
  const auto last =
      from.region(static_cast<u32>((last_group * old_groups - 1) / new_groups) / region_groups);
  const auto count = static_cast<u32>(last.cells - first.cells) + last.groups * Table::group_slots;
  prefetch_block<region_threads>(first.cells, count * sizeof(cell));

  shared_region<Table> region(to);
  region.start_empty();
  region.append_to_buckets(first.cells, count, [&](const cell& entry, const probe_sequence& probe) {
    return !is_sentinel(entry.tag) && probe.group() / region_groups == index;
  });
  region.insert_deferred(first.cells, 0, 0, keep_existing{}, [](const cell&) {});
  region.store();
  add_block_sum(to.counters()->local_stripe().inserted, region.added());
}

/// Returns whether that moved all `size` entries.
template <class Table>
bool grow_by_regions(const call<device_space>& call, const Table& from, const Table& to,
                     std::size_t size) {
  table_layout<Table>::clear_all_but_regions(call, to);
  launch(call, grow_regions_kernel<Table>, shared_region<Table>::shape_for(to), from, to);
  const batch_slice<table_batch<Table>> last_group{
      {from}, from.slot_count() - Table::group_slots, Table::group_slots};
  insert_slice(call, to, last_group, keep_existing{}, nullptr, {});
  return call.read(to.counters()).size() == size;
}

#else
template <class... Args>
bool grow_by_regions(const Args&...);  // Never linked: insert_direct refuses to compile.
#endif

/// `from` has `size` entries. The memory of `to` need not have been cleared.
template <class Space, class Table>
void move_entries(const call<Space>& call, const Table& from, const Table& to, std::size_t size) {
  if constexpr (is_device<Space> && Table::packed) {
    if (to.shape().seed == from.shape().seed && to.shape().groups >= from.shape().groups) {
      if (!grow_by_regions(call, from, to, size))
        insert_direct(call, to, table_batch<Table>{from}, keep_existing{});
      return;
    }
  }
  table_layout<Table>::clear(call, to);
  if (size != 0) insert_direct(call, to, table_batch<Table>{from}, keep_existing{});
}

}  // namespace cubby::detail::hashing
