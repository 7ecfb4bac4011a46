// Orders the groups' records by their first rows.
#pragma once

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/relational/detail/group/aggregation.cuh>

namespace cubby::detail::relational {

/// A record holds the number of rows from its first to the table's end.
struct first_row_reader {
  record_array records;
  u32 offset;
  u32 bytes;
  u64 table_rows;

  CUBBY_HD u64 operator[](std::size_t record) const {
    return table_rows - records.number(record, offset, bytes);
  }
};

template <class Word>
struct load_first_row {
  first_row_reader from;
  Word* first_rows;
  Word* order;

  CUBBY_HD void operator()(std::size_t record) const {
    first_rows[record] = from[record];
    order[record] = record;
  }
};

#ifdef __CUDACC__

inline constexpr u32 rank_threads = 1024;
inline constexpr u32 ranked_rows_per_block = 64 * rank_threads;

/// Each block marks the first rows of its own range in a bitmap, and counts those before it.
template <class Word>
__global__ void __launch_bounds__(rank_threads)
    rank_records_kernel(first_row_reader first_rows, u32 groups, Word* order) {
  __shared__ u64 marks[rank_threads];
  __shared__ u32 starts[rank_threads];
  const u32 begin = blockIdx.x * ranked_rows_per_block;
  const auto for_each_own = [&](const auto& visit) {
    u32 earlier = 0;
    CUBBY_DETAIL_UNROLL_4
    for (u32 record = threadIdx.x; record < groups; record += rank_threads) {
      const auto row = static_cast<u32>(first_rows[record]);
      earlier += row < begin ? 1 : 0;
      if (row - begin < ranked_rows_per_block) visit(record, row - begin);
    }
    return earlier;
  };
  marks[threadIdx.x] = 0;
  __syncthreads();
  const u32 earlier = for_each_own(
      [&](u32, u32 row) { atomicOr(reinterpret_cast<u32*>(marks) + row / 32, 1U << row % 32); });
  const u32 first = scan_block<rank_threads>(earlier).total;
  __syncthreads();
  starts[threadIdx.x] = first + scan_block<rank_threads>(__popcll(marks[threadIdx.x])).before;
  __syncthreads();
  for_each_own([&](u32 record, u32 row) {
    order[starts[row / 64] + __popcll(marks[row / 64] & ((u64{1} << row % 64) - 1))] = record;
  });
}

#endif

/// Returns the record of each group, for first rows below `rows`.
template <class Word, class Space>
buffer<Word, Space> order_records(const call<Space>& call, const first_row_reader& first_rows,
                                  std::size_t groups, std::size_t rows,
                                  const resource_ptr<Space>& resource) {
  auto order = allocate<Word>(call, groups, resource);
#ifdef __CUDACC__
  if constexpr (is_device<Space>) {
    if (groups <= max_ranked_groups && rows <= max_ranked_rows) {
      launch(call, rank_records_kernel<Word>, {ceil_div(rows, ranked_rows_per_block), rank_threads},
             first_rows, static_cast<u32>(groups), order.data());
      return order;
    }
  }
#endif
  auto keys = allocate<Word>(call, groups, resource);
  for_each_index(call, groups, load_first_row<Word>{first_rows, keys.data(), order.data()});
  sort_pairs(call, keys, order, bit_width(rows));
  return order;
}

}  // namespace cubby::detail::relational
