// An LSD radix sort of many live rows, with an upsweep, a scan and a downsweep for each byte.
// Unlike CUB's, it reads its length on the device, so its time follows the live rows.
//
// It is one kernel, so that a container with few live rows pays for one idle launch. Blocks take
// tasks by ticket, and a task waits for those of the earlier phases. Those are all held by running
// blocks, so the grid need not be resident at once.
#pragma once

#ifdef __CUDACC__
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_scan.cuh>
#endif

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/sort/merge_sort.cuh>

namespace cubby::detail::columnar {

inline constexpr u32 radix_digits = 256;
inline constexpr u32 radix_tile = radix_block * radix_items;
/// A share is the contiguous range of rows that one task sorts.
inline constexpr u32 max_radix_shares = 10 * warp_size;
inline constexpr u32 radix_warps = radix_block / warp_size;

template <class Word, class Row>
struct radix_scratch {
  static constexpr std::size_t table_words = 1 + radix_digits * (1 + max_radix_shares);
  static std::size_t words(std::size_t capacity) {
    return table_words + 2 * round_up(capacity, 2) * (sizeof(Word) + sizeof(Row)) / sizeof(u64);
  }

  /// The counts of tasks taken and done, the total of each digit, and then each digit's count in
  /// each share. Two arrays of keys follow, and two of rows.
  u64* table;
  std::size_t capacity;
  u32 share_count;

  [[nodiscard]] CUBBY_HD u32* taken() const { return reinterpret_cast<u32*>(table); }
  [[nodiscard]] CUBBY_HD u32* done() const { return taken() + 1; }
  [[nodiscard]] CUBBY_HD u64& total(u32 digit) const { return table[1 + digit]; }
  [[nodiscard]] CUBBY_HD u64& count(u32 digit, u32 share) const {
    return table[1 + radix_digits + digit * share_count + share];
  }
  [[nodiscard]] CUBBY_HD Word* keys(u32 byte) const {
    return reinterpret_cast<Word*>(table + table_words) + byte % 2 * capacity;
  }
  [[nodiscard]] CUBBY_HD Row* rows(u32 byte) const {
    return reinterpret_cast<Row*>(keys(0) + 2 * capacity) + byte % 2 * capacity;
  }
};

/// CUB's digit extractor.
template <class Word>
struct radix_digit {
  u32 byte;

  // NOLINTNEXTLINE(readability-identifier-naming): CUB calls it by this name.
  [[nodiscard]] CUBBY_HD u32 Digit(Word key) const { return key >> 8 * byte & (radix_digits - 1); }
};

#ifdef __CUDACC__

/// One task's rows and byte.
struct radix_task {
  u32 byte;
  u32 share;
  std::size_t begin;
  std::size_t end;
};

/// Counts a share's digits. For the first byte, it also packs the keys.
template <class Keys, class Word, class Row>
__device__ void radix_upsweep(const Keys& source, const radix_scratch<Word, Row>& scratch,
                              const radix_task& task) {
  __shared__ u32 counts[radix_digits];
  if (threadIdx.x < radix_digits) counts[threadIdx.x] = 0;
  __syncthreads();
  for (std::size_t first = task.begin + threadIdx.x; first < task.end; first += radix_tile) {
    Word keys[radix_items];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < radix_items; ++k) {
      const std::size_t i = min(first + k * radix_block, task.end - 1);
      keys[k] = task.byte == 0 ? source.key_of(source.row_at(i)) : scratch.keys(task.byte)[i];
    }
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < radix_items; ++k) {
      const std::size_t i = first + k * radix_block;
      if (i >= task.end) break;
      atomicAdd(&counts[radix_digit<Word>{task.byte}.Digit(keys[k])], 1);
      if (task.byte != 0) continue;
      scratch.keys(0)[i] = keys[k];
      if (source.previous_order != nullptr) scratch.rows(0)[i] = static_cast<Row>(source.row_at(i));
    }
  }
  __syncthreads();
  if (threadIdx.x < radix_digits) scratch.count(threadIdx.x, task.share) = counts[threadIdx.x];
}

/// A warp takes the exclusive scan of one digit's counts over the shares.
template <class Scratch>
__device__ void radix_scan(const Scratch& scratch, u32 digit, u32 active_shares) {
  constexpr u32 items = max_radix_shares / warp_size;
  using scan = cub::WarpScan<u64>;
  __shared__ scan::TempStorage storage[radix_warps];
  u64 counts[items];
  u64 sum = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0, share = lane_id() * items; k < items; ++k, ++share)
    sum += counts[k] = share < active_shares ? scratch.count(digit, share) : 0;
  scan(storage[threadIdx.x / warp_size]).ExclusiveSum(sum, sum);
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0, share = lane_id() * items; k < items; sum += counts[k++], ++share) {
    if (share < active_shares) scratch.count(digit, share) = sum;
  }
  if (lane_id() == warp_size - 1) scratch.total(digit) = sum;
}

/// Sorts each tile in shared memory first, so that the scatter of a digit's keys is coalesced. The
/// last byte's rows go to `order`.
template <class Keys, class Word, class Row>
__device__ void radix_downsweep(const Keys& source, const radix_scratch<Word, Row>& scratch,
                                const radix_task& task, u64* order) {
  using scan = cub::BlockScan<u64, radix_block, cub::BLOCK_SCAN_WARP_SCANS>;
  using rank = cub::BlockRadixRankMatch<radix_block, 8, false>;
  __shared__ union {
    scan::TempStorage scanning;
    rank::TempStorage ranking;
    Word keys[radix_tile];
    Row rows[radix_tile];
  } tile;
  __shared__ u32 starts[radix_digits + 1];
  __shared__ u64 global_offsets[radix_digits];
  const radix_digit<Word> extractor{task.byte};
  const bool has_rows = task.byte != 0 || source.previous_order != nullptr;

  const u32 digit = threadIdx.x;
  const bool has_digit = digit < radix_digits;
  u64 cursor = has_digit ? scratch.total(digit) : 0;
  scan(tile.scanning).ExclusiveSum(cursor, cursor);
  if (has_digit) cursor += scratch.count(digit, task.share);
  if (digit == 0) starts[radix_digits] = radix_tile;

  // The ranking is stable only if the keys are warp-striped.
  const u32 own_first = threadIdx.x / warp_size * warp_size * radix_items + lane_id();
  for (std::size_t first = task.begin; first < task.end; first += radix_tile) {
    const auto length = static_cast<u32>(min(task.end - first, radix_tile));
    Word keys[radix_items];
    Row rows[radix_items];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, i = own_first; k < radix_items; ++k, i += warp_size) {
      keys[k] = i < length ? scratch.keys(task.byte)[first + i] : max_value<Word>;
      rows[k] =
          i < length && has_rows ? scratch.rows(task.byte)[first + i] : static_cast<Row>(first + i);
    }
    int ranks[radix_items];
    int start[1];
    __syncthreads();
    rank(tile.ranking).RankKeys(keys, ranks, extractor, start);
    if (has_digit) {
      starts[digit] = start[0];
      global_offsets[digit] = cursor - start[0];
    }
    __syncthreads();
    if (has_digit) cursor += starts[digit + 1] - start[0];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < radix_items; ++k) tile.keys[ranks[k]] = keys[k];
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < radix_items; ++k) keys[k] = tile.keys[k * radix_block + threadIdx.x];
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < radix_items; ++k) tile.rows[ranks[k]] = rows[k];
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, i = threadIdx.x; k < radix_items; ++k, i += radix_block) {
      if (i >= length) continue;
      const u64 to = global_offsets[extractor.Digit(keys[k])] + i;
      if (task.byte + 1 == Keys::bytes) {
        order[to] = tile.rows[i];
      } else {
        scratch.keys(task.byte + 1)[to] = keys[k];
        scratch.rows(task.byte + 1)[to] = tile.rows[i];
      }
    }
  }
}

/// A warp sums the sizes of one share of the gather that follows, which saves that its first pass.
template <class Layout>
__device__ void sum_sorted_sizes(const gather_plan<Layout>& plan, u32 share) {
  using sizes = typename gather_plan<Layout>::sizes;
  if (share >= plan.share_count) return;
  const even_share split = plan.split(default_block);
  sizes own{};
  CUBBY_DETAIL_UNROLL_8
  for (std::size_t i = split.begin(share) + lane_id(); i < split.end(share); i += warp_size)
    own = own + plan.select(preselected{}, i, 0);
  own = warp_reduce(own, [](const sizes& a, const sizes& b) { return a + b; });
  if (lane_id() == 0) plan.totals[share] = own;
}

template <class Keys, class Row, class Layout>
__global__ void __launch_bounds__(radix_block, resident_blocks(radix_block, radix_threads_per_sm))
    radix_sort_kernel(const __grid_constant__ Keys source,
                      const __grid_constant__ radix_scratch<typename Keys::word, Row> scratch,
                      const __grid_constant__ gather_plan<Layout> plan) {
  constexpr u32 scan_tasks = radix_digits / radix_warps;
  __shared__ u32 ticket;
  if (plan.source.size() <= max_merge_sort_rows) return;
  for (;;) {
    const even_share split(plan.source.size(), scratch.share_count, radix_tile);
    const auto shares = static_cast<u32>(split.active_shares());
    if (threadIdx.x == 0) ticket = atomicAdd(scratch.taken(), 1);
    __syncthreads();
    const u32 byte = min(ticket / (2 * shares + scan_tasks), Keys::bytes);
    const u32 place = ticket - byte * (2 * shares + scan_tasks);
    const bool is_sum = byte == Keys::bytes;
    const bool is_upsweep = !is_sum && place < shares;
    const bool is_scan = !is_sum && !is_upsweep && place < shares + scan_tasks;
    const u32 index = is_sum || is_upsweep ? place : place - shares - (is_scan ? 0 : scan_tasks);
    if (is_sum && index * radix_warps >= plan.share_count) return;

    if (threadIdx.x == 0) {
      for (backoff wait(32, 256); atomic_load(scratch.done()) < ticket - index;) wait.pause();
      device_fence();
    }
    __syncthreads();
    const radix_task task{byte, index, split.begin(index), split.end(index)};
    const u32 warp = index * radix_warps + threadIdx.x / warp_size;
    if (is_sum) {
      sum_sorted_sizes(plan, warp);
    } else if (is_upsweep) {
      radix_upsweep(source, scratch, task);
    } else if (is_scan) {
      radix_scan(scratch, warp, shares);
    } else {
      radix_downsweep(source, scratch, task, plan.rows);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      device_fence();
      atomicAdd(scratch.done(), 1);
    }
  }
}

/// The merge sort must come first, with the same scratch.
template <class Keys, class Row, class Layout>
void radix_sort_rows(const call<device_space>& call, const Keys& keys, Row,
                     const gather_plan<Layout>& plan, u64* scratch) {
  const std::size_t resident =
      call.context().multiprocessors * (radix_threads_per_sm / radix_block);
  const auto shares =
      static_cast<u32>(min(ceil_div(plan.capacity, radix_tile), min(resident, max_radix_shares)));
  launch(call, radix_sort_kernel<Keys, Row, Layout>, {shares, radix_block}, keys,
         {scratch, round_up(plan.capacity, 2), shares}, plan);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(radix_sort_rows)
#endif

}  // namespace cubby::detail::columnar
