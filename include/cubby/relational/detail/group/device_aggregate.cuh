// Aggregates rows on the device through shared-memory tables. If the groups do not fit one such
// table, the rows are first hash-partitioned into bins whose groups do.
#pragma once

#include <cubby/hash/detail/scatter.cuh>
#include <cubby/relational/detail/group/global_table.cuh>
#include <cubby/relational/detail/group/shared_table.cuh>

namespace cubby::detail::relational {

#ifdef __CUDACC__

template <class Table, class Codes>
struct input_rows {
  typename Table::aggregation_type aggregation;
  Codes codes;
  std::size_t first;

  __device__ group_row<Table> operator[](u32 i) const {
    return {{aggregation.read(first + i), codes.key(first + i)}};
  }
};

template <class Table, class Codes>
__global__ void __launch_bounds__(group_threads, 1)
    aggregate_input_kernel(Table table, Codes codes, u32 rows_per_block, shared_table_shape shape) {
  const std::size_t first = std::size_t{blockIdx.x} * rows_per_block;
  const auto count = static_cast<u32>(min(codes.size() - first, rows_per_block));
  shared_table<Table>(table, shape)
      .aggregate(input_rows<Table, Codes>{table.aggregation, codes, first}, count, 0, 1);
}

/// Bins have a fixed capacity. A hot key's excess rows go to an overflow list that could hold
/// every row.
template <class Table>
struct binned_rows {
  hashing::bin_array<group_row<Table>> bins;
  hashing::append_list<group_row<Table>> overflow;
  u32 bin_count;
};

template <class Table, class Codes>
__global__ void __launch_bounds__(hashing::scatter_threads, 2)
    scatter_rows_kernel(Table table, input_rows<Table, Codes> rows, u32 count,
                        binned_rows<Table> out) {
  using row = group_row<Table>;
  const u32 first = blockIdx.x * hashing::scatter_tile_size<row> + threadIdx.x;
  row cells[hashing::scatter_items<row>];
  u32 present = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < hashing::scatter_items<row>; ++i) {
    cells[i] = rows[min(first + i * hashing::scatter_threads, count - 1)];
    if (first + i * hashing::scatter_threads < count) present |= 1U << i;
  }
  // Bin by the global table's hash, so that a bin's groups are contiguous in that table.
  hashing::table_shape by_bin = table.codes.shape();
  by_bin.groups = out.bin_count;
  hashing::scatter_tile(
      cells, present,
      [&](const row& cell) { return hashing::probe_sequence(cell.code, by_bin).group(); },
      out.bin_count, out.bins, out.overflow);
}

/// Each bin has `blocks_per_bin` blocks, and the blocks after those share the overflow list.
template <class Table>
__global__ void __launch_bounds__(group_threads, 1)
    aggregate_bins_kernel(Table table, binned_rows<Table> rows, u32 passes, u32 blocks_per_bin,
                          shared_table_shape shape) {
  const u32 bin_blocks = rows.bin_count * blocks_per_bin;
  const bool has_bin = blockIdx.x < bin_blocks;
  const hashing::bin_array<group_row<Table>> source =
      has_bin ? rows.bins.from(blockIdx.x / blocks_per_bin) : rows.overflow;
  // The blocks of a bin split its groups if there are several passes, and otherwise its rows.
  const bool splits_groups = has_bin && passes > 1;
  const u32 blocks = splits_groups ? 1 : has_bin ? blocks_per_bin : gridDim.x - bin_blocks;
  const u32 rank = has_bin ? blockIdx.x % blocks_per_bin : blockIdx.x - bin_blocks;
  const u32 share = round_up(ceil_div(source.size(0), blocks), group_threads);
  const u32 first = splits_groups ? 0 : rank * share;
  if (first >= source.size(0)) return;
  shared_table<Table>(table, shape)
      .aggregate(source.cells + first, min(share, source.size(0) - first), splits_groups ? rank : 0,
                 splits_groups ? passes : 1);
}

template <class Table>
class shared_table_plan {
 public:
  explicit shared_table_plan(const device_properties& gpu)
      : bytes_(shared_table_bytes(gpu)),
        slots_(static_cast<u32>(bytes_ / shared_table<Table>::slot_bytes / 4 * 4)) {}

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// The groups that one block should be given.
  [[nodiscard]] std::size_t capacity() const { return max(slots_ / 2, 1); }

  /// As many replicas as keep the load factor under a third, with no more slots than the block's
  /// rows can use.
  [[nodiscard]] shared_table_shape shape_for(std::size_t groups, std::size_t rows) const {
    const auto slots = static_cast<u32>(min(4 * rows + 8, slots_));
    u32 shift = 0;
    while (shift < 8 && (3 * groups + 4) << (shift + 1) <= slots) ++shift;
    return {max((slots >> shift) / 2, 1) - 1, shift};
  }

 private:
  std::size_t bytes_;
  u32 slots_;
};

/// Returns false, having done nothing, if there is no scratch for it.
template <class Table, class Codes>
bool try_aggregate_in_bins(const call<device_space>& call, const Table& table, const Codes& codes,
                           std::size_t groups, const resource_ptr<device_space>& resource) {
  using row = group_row<Table>;
  const std::size_t multiprocessors = call.context().multiprocessors;
  const shared_table_plan<Table> plan(call.context());
  const std::size_t chunk = ceil_div(codes.size(), ceil_div(codes.size(), partitioned_chunk_rows));
  const auto bins = static_cast<u32>(
      min(max(ceil_div(groups, plan.capacity() * multiprocessors), 2) * multiprocessors,
          hashing::max_fan_out - 1));
  const auto capacity = static_cast<u32>(round_up(chunk / bins * 13 / 10 + 1, 8));
  // Fuller tables are cheaper than reading a bin once more.
  const std::size_t passes = ceil_div(groups, plan.capacity() * bins * 8 / 5);
  // With too many groups to combine, the partition still keeps each block's part of the global
  // table in L2.
  const bool combines = passes <= max_bin_passes;
  const auto blocks_per_bin =
      static_cast<u32>(combines ? passes : ceil_div(capacity, min_rows_per_block));
  const shared_table_shape shape =
      combines ? plan.shape_for(groups / bins / passes * 5 / 4 + 4, chunk) : shared_table_shape{};

  arena_layout arena;
  arena.add<u32>(bins + 1);
  const std::size_t binned = arena.add<row>(std::size_t{bins} * capacity);
  const std::size_t overflow = arena.add<row>(chunk);
  auto scratch = hashing::try_allocate_scratch(call, arena.bytes(), resource);
  if (scratch.empty()) return false;
  auto* counts = at_offset<u32>(scratch.data(), 0);
  const binned_rows<Table> out{
      {at_offset<row>(scratch.data(), binned), counts, capacity},
      {{at_offset<row>(scratch.data(), overflow), counts + bins, static_cast<u32>(chunk)}},
      bins};

  for (std::size_t first = 0; first < codes.size(); first += chunk) {
    const auto count = static_cast<u32>(min(chunk, codes.size() - first));
    call.fill_bytes(counts, 0, binned);
    launch(call, scatter_rows_kernel<Table, Codes>,
           hashing::scatter_shape<row>(ceil_div(count, hashing::scatter_tile_size<row>)), table,
           {table.aggregation, codes, first}, count, out);
    launch(call, aggregate_bins_kernel<Table>,
           {std::size_t{bins} * blocks_per_bin + multiprocessors, group_threads, plan.bytes()},
           table, out, combines ? blocks_per_bin : 1, blocks_per_bin, shape);
  }
  return true;
}

/// `groups` is an estimate.
template <class Table, class Codes>
void aggregate_rows(const call<device_space>& call, const Table& table, const Codes& codes,
                    std::size_t groups,
                    [[maybe_unused]] const resource_ptr<device_space>& resource) {
  const shared_table_plan<Table> plan(call.context());
  if constexpr (sizeof(group_row<Table>) <= max_partitioned_row_bytes) {
    if (groups > plan.capacity() && codes.size() >= min_partitioned_rows &&
        try_aggregate_in_bins(call, table, codes, groups, resource))
      return;
  }
  const std::size_t share =
      round_up(ceil_div(codes.size(), call.context().multiprocessors), group_threads);
  const auto rows = static_cast<u32>(min(max(share, min_rows_per_block), 1 << 30));
  launch(call, aggregate_input_kernel<Table, Codes>,
         {ceil_div(codes.size(), rows), group_threads, plan.bytes()}, table, codes, rows,
         plan.shape_for(groups, min(codes.size(), rows)));
}

#else
CUBBY_DETAIL_NEEDS_NVCC(aggregate_rows)
#endif

}  // namespace cubby::detail::relational
