// An LSD radix sort of a large container's live rows, with an upsweep, a scan and a downsweep for
// each byte. Unlike CUB's, it reads its length on the device, so its time follows the live rows.
// CUB's would have to sort the whole capacity in an `_async` call.
#pragma once

#ifdef __CUDACC__
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>
#endif

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/even_share.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail::columnar {

inline constexpr u32 radix_digits = 256;
inline constexpr u32 radix_tile = radix_block * radix_items;
/// A share is the contiguous range of rows that one block sorts. One block scans a digit's counts,
/// with this many shares for each thread.
inline constexpr u32 scan_items = 4;
inline constexpr u32 max_radix_shares = scan_items * default_block;

/// The arguments of the pass over one byte, which is also CUB's digit extractor.
template <class Word, class Row>
struct radix_pass {
  static constexpr std::size_t table_words = 1 + radix_digits * (1 + max_radix_shares);
  static std::size_t scratch_words(std::size_t capacity) {
    return table_words + 2 * round_up(capacity, 2) * (sizeof(Word) + sizeof(Row)) / sizeof(u64);
  }

  /// The number of rows, the total of each digit, and then each digit's count in each share.
  u64* table;
  u32 share_count;
  u32 shift;
  Word* keys;
  Row* rows;  // Null stands for 0, 1, 2, ...
  Word* sorted_keys;
  Row* sorted_rows;
  u64* order;  // The final permutation, which the last pass writes instead. Else null.

  [[nodiscard]] CUBBY_HD even_share split() const { return {*table, share_count, radix_tile}; }
  [[nodiscard]] CUBBY_HD u64& total(u32 digit) const { return table[1 + digit]; }
  [[nodiscard]] CUBBY_HD u64& count(u32 digit, u32 share) const {
    return table[1 + radix_digits + digit * share_count + share];
  }
  // NOLINTNEXTLINE(readability-identifier-naming): CUB calls it by this name.
  [[nodiscard]] CUBBY_HD u32 Digit(Word key) const { return key >> shift & (radix_digits - 1); }
};

#ifdef __CUDACC__

template <class Keys, class Row>
__global__ void __launch_bounds__(default_block)
    radix_load_keys_kernel(Keys source, radix_pass<typename Keys::word, Row> pass) {
  const std::size_t count = source.source.size();
  if (grid_thread_rank() == 0) *pass.table = count;
  for (std::size_t i = grid_thread_rank(); i < count; i += grid_size()) {
    const u64 row = source.row_at(i);
    pass.keys[i] = source.key_of(row);
    if (pass.rows != nullptr) pass.rows[i] = static_cast<Row>(row);
  }
}

template <class Word, class Row>
__global__ void __launch_bounds__(radix_block) radix_upsweep_kernel(radix_pass<Word, Row> pass) {
  __shared__ u32 counts[radix_digits];
  const even_share split = pass.split();
  if (blockIdx.x >= split.active_shares()) return;
  if (threadIdx.x < radix_digits) counts[threadIdx.x] = 0;
  __syncthreads();
  const std::size_t end = split.end(blockIdx.x);
  for (std::size_t i = split.begin(blockIdx.x) + threadIdx.x; i < end; i += radix_tile) {
    Word keys[radix_items];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < radix_items; ++k) keys[k] = pass.keys[min(i + k * radix_block, end - 1)];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < radix_items; ++k) {
      if (i + k * radix_block < end) atomicAdd(&counts[pass.Digit(keys[k])], 1);
    }
  }
  __syncthreads();
  if (threadIdx.x < radix_digits) pass.count(threadIdx.x, blockIdx.x) = counts[threadIdx.x];
}

/// One block for each digit takes the exclusive scan of its counts over the shares.
template <class Word, class Row>
__global__ void __launch_bounds__(default_block) radix_scan_kernel(radix_pass<Word, Row> pass) {
  using scan = cub::BlockScan<u64, default_block, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ scan::TempStorage storage;
  const std::size_t active_shares = pass.split().active_shares();
  u64 sums[scan_items];
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0, share = threadIdx.x * scan_items; k < scan_items; ++k, ++share)
    sums[k] = share < active_shares ? pass.count(blockIdx.x, share) : 0;
  u64 total = 0;
  scan(storage).ExclusiveSum(sums, sums, total);
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0, share = threadIdx.x * scan_items; k < scan_items; ++k, ++share) {
    if (share < active_shares) pass.count(blockIdx.x, share) = sums[k];
  }
  if (threadIdx.x == 0) pass.total(blockIdx.x) = total;
}

/// Sorts each tile in shared memory first, so that the scatter of a digit's keys is coalesced.
template <class Word, class Row>
__global__ void __launch_bounds__(radix_block, resident_blocks(radix_block, 1024))
    radix_downsweep_kernel(radix_pass<Word, Row> pass) {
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
  const even_share split = pass.split();
  if (blockIdx.x >= split.active_shares()) return;

  const u32 digit = threadIdx.x;
  const bool has_digit = digit < radix_digits;
  u64 cursor = has_digit ? pass.total(digit) : 0;
  scan(tile.scanning).ExclusiveSum(cursor, cursor);
  if (has_digit) cursor += pass.count(digit, blockIdx.x);
  if (digit == 0) starts[radix_digits] = radix_tile;

  const std::size_t end = split.end(blockIdx.x);
  // The ranking is stable only if the keys are warp-striped.
  const u32 own_first = threadIdx.x / warp_size * warp_size * radix_items + lane_id();
  for (std::size_t first = split.begin(blockIdx.x); first < end; first += radix_tile) {
    const auto length = static_cast<u32>(min(end - first, radix_tile));
    Word keys[radix_items];
    Row rows[radix_items];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, i = own_first; k < radix_items; ++k, i += warp_size) {
      keys[k] = i < length ? pass.keys[first + i] : max_value<Word>;
      rows[k] =
          i < length && pass.rows != nullptr ? pass.rows[first + i] : static_cast<Row>(first + i);
    }
    int ranks[radix_items];
    int start[1];
    __syncthreads();
    rank(tile.ranking).RankKeys(keys, ranks, pass, start);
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
      const u64 to = global_offsets[pass.Digit(keys[k])] + i;
      if (pass.order != nullptr) {
        pass.order[to] = tile.rows[i];
      } else {
        pass.sorted_keys[to] = keys[k];
        pass.sorted_rows[to] = tile.rows[i];
      }
    }
  }
}

template <class Keys, class Row>
void radix_sort_rows(const call<device_space>& call, const Keys& keys, Row, u64* order,
                     u64* scratch) {
  using Word = typename Keys::word;
  const std::size_t capacity = round_up(keys.source.max_rows, 2);
  auto* words = reinterpret_cast<Word*>(scratch + radix_pass<Word, Row>::table_words);
  auto* rows = reinterpret_cast<Row*>(words + 2 * capacity);
  const std::size_t resident = call.context().resident_threads();
  const auto share_count = static_cast<u32>(
      min(ceil_div(capacity, radix_tile), min(resident / radix_block, max_radix_shares)));

  for (u32 byte = 0; byte < Keys::bytes; ++byte) {
    const std::size_t from = byte % 2 * capacity;
    const radix_pass<Word, Row> pass{
        scratch,
        share_count,
        8 * byte,
        words + from,
        byte == 0 && keys.previous_order == nullptr ? nullptr : rows + from,
        words + capacity - from,
        rows + capacity - from,
        byte + 1 == Keys::bytes ? order : nullptr};
    if (byte == 0)
      launch(call, radix_load_keys_kernel<Keys, Row>, {resident / default_block}, keys, pass);
    launch(call, radix_upsweep_kernel<Word, Row>, {share_count, radix_block}, pass);
    launch(call, radix_scan_kernel<Word, Row>, {radix_digits}, pass);
    launch(call, radix_downsweep_kernel<Word, Row>, {share_count, radix_block}, pass);
  }
}

#else
CUBBY_DETAIL_NEEDS_NVCC(radix_sort_rows)
#endif

}  // namespace cubby::detail::columnar
