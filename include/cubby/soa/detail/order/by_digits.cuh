// Sorts the live rows of a large container a byte of their keys at a time. It is a radix sort that
// reads its length on the device, which CUB's cannot.
#pragma once

#ifdef __CUDACC__
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>
#endif

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/shares.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail {

inline constexpr u32 digit_values = 256;
inline constexpr u32 digit_tile = digit_block * digit_items;
/// One block scans a digit's counts, with this many shares for each thread.
inline constexpr u32 scanned_shares = 4;
inline constexpr u32 most_digit_shares = scanned_shares * default_block;

template <class Word, class Row>
struct digit_pass {
  static constexpr std::size_t table_words = 1 + digit_values * (1 + most_digit_shares);
  static std::size_t scratch_words(std::size_t room) {
    return table_words + 2 * round_up(room, 2) * (sizeof(Word) + sizeof(Row)) / sizeof(u64);
  }

  /// The number of rows, the total of each digit, and then each digit's count in each share.
  u64* table;
  u32 share_count;
  u32 shift;
  Word* keys;
  Row* rows;  // Null for the rows in their own order.
  Word* sorted_keys;
  Row* sorted_rows;
  u64* order;  // The last pass writes this instead of those two.

  [[nodiscard]] CUBBY_HD shares dealt() const { return {*table, share_count, digit_tile}; }
  [[nodiscard]] CUBBY_HD u64& total(u32 digit) const { return table[1 + digit]; }
  [[nodiscard]] CUBBY_HD u64& count(u32 digit, u32 share) const {
    return table[1 + digit_values + digit * share_count + share];
  }
  // NOLINTNEXTLINE(readability-identifier-naming): CUB calls it by this name.
  [[nodiscard]] CUBBY_HD u32 Digit(Word key) const { return key >> shift & (digit_values - 1); }
};

#ifdef __CUDACC__

template <class Keys, class Row>
__global__ void __launch_bounds__(default_block)
    read_keys_kernel(Keys source, digit_pass<typename Keys::word, Row> pass) {
  const std::size_t count = source.source.size();
  if (grid_thread_rank() == 0) *pass.table = count;
  for (std::size_t i = grid_thread_rank(); i < count; i += grid_size()) {
    const u64 row = source.row_at(i);
    pass.keys[i] = source.of(row);
    if (pass.rows != nullptr) pass.rows[i] = static_cast<Row>(row);
  }
}

template <class Word, class Row>
__global__ void __launch_bounds__(digit_block) count_digits_kernel(digit_pass<Word, Row> pass) {
  __shared__ u32 counts[digit_values];
  const shares dealt = pass.dealt();
  if (blockIdx.x >= dealt.used()) return;
  if (threadIdx.x < digit_values) counts[threadIdx.x] = 0;
  __syncthreads();
  const std::size_t end = dealt.end(blockIdx.x);
  for (std::size_t i = dealt.begin(blockIdx.x) + threadIdx.x; i < end; i += digit_tile) {
    Word keys[digit_items];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < digit_items; ++k) keys[k] = pass.keys[min(i + k * digit_block, end - 1)];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < digit_items; ++k) {
      if (i + k * digit_block < end) atomicAdd(&counts[pass.Digit(keys[k])], 1);
    }
  }
  __syncthreads();
  if (threadIdx.x < digit_values) pass.count(threadIdx.x, blockIdx.x) = counts[threadIdx.x];
}

/// A block for each digit replaces the shares' counts by the sums of those before them.
template <class Word, class Row>
__global__ void __launch_bounds__(default_block) scan_digits_kernel(digit_pass<Word, Row> pass) {
  using scan = cub::BlockScan<u64, default_block, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ scan::TempStorage storage;
  const std::size_t used = pass.dealt().used();
  u64 sums[scanned_shares];
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0, share = threadIdx.x * scanned_shares; k < scanned_shares; ++k, ++share)
    sums[k] = share < used ? pass.count(blockIdx.x, share) : 0;
  u64 total = 0;
  scan(storage).ExclusiveSum(sums, sums, total);
  CUBBY_DETAIL_UNROLL
  for (u32 k = 0, share = threadIdx.x * scanned_shares; k < scanned_shares; ++k, ++share) {
    if (share < used) pass.count(blockIdx.x, share) = sums[k];
  }
  if (threadIdx.x == 0) pass.total(blockIdx.x) = total;
}

/// Orders each tile in shared memory, so that a digit's keys and rows are written together.
template <class Word, class Row>
__global__ void __launch_bounds__(digit_block, resident_blocks(digit_block, 1024))
    move_digits_kernel(digit_pass<Word, Row> pass) {
  using scan = cub::BlockScan<u64, digit_block, cub::BLOCK_SCAN_WARP_SCANS>;
  using rank = cub::BlockRadixRankMatch<digit_block, 8, false>;
  __shared__ union {
    scan::TempStorage scanning;
    rank::TempStorage ranking;
    Word keys[digit_tile];
    Row rows[digit_tile];
  } tile;
  __shared__ u32 starts[digit_values + 1];
  __shared__ u64 tile_to_all[digit_values];
  const shares dealt = pass.dealt();
  if (blockIdx.x >= dealt.used()) return;

  const u32 digit = threadIdx.x;
  const bool has_digit = digit < digit_values;
  u64 cursor = has_digit ? pass.total(digit) : 0;
  scan(tile.scanning).ExclusiveSum(cursor, cursor);
  if (has_digit) cursor += pass.count(digit, blockIdx.x);
  if (digit == 0) starts[digit_values] = digit_tile;

  const std::size_t end = dealt.end(blockIdx.x);
  // The ranking keeps the order of a warp's keys if its lanes take turns.
  const u32 own_first = threadIdx.x / warp_size * warp_size * digit_items + lane_id();
  for (std::size_t first = dealt.begin(blockIdx.x); first < end; first += digit_tile) {
    const auto length = static_cast<u32>(min(end - first, digit_tile));
    Word keys[digit_items];
    Row rows[digit_items];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, i = own_first; k < digit_items; ++k, i += warp_size) {
      keys[k] = i < length ? pass.keys[first + i] : max_value<Word>;
      rows[k] =
          i < length && pass.rows != nullptr ? pass.rows[first + i] : static_cast<Row>(first + i);
    }
    int places[digit_items];
    int start[1];
    __syncthreads();
    rank(tile.ranking).RankKeys(keys, places, pass, start);
    if (has_digit) {
      starts[digit] = start[0];
      tile_to_all[digit] = cursor - start[0];
    }
    __syncthreads();
    if (has_digit) cursor += starts[digit + 1] - start[0];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < digit_items; ++k) tile.keys[places[k]] = keys[k];
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < digit_items; ++k) keys[k] = tile.keys[k * digit_block + threadIdx.x];
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < digit_items; ++k) tile.rows[places[k]] = rows[k];
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, i = threadIdx.x; k < digit_items; ++k, i += digit_block) {
      if (i >= length) continue;
      const u64 to = tile_to_all[pass.Digit(keys[k])] + i;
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
void order_by_digits(const call<device_space>& call, const Keys& keys, Row, u64* order,
                     u64* scratch) {
  using Word = typename Keys::word;
  const std::size_t room = round_up(keys.source.rows, 2);
  auto* words = reinterpret_cast<Word*>(scratch + digit_pass<Word, Row>::table_words);
  auto* rows = reinterpret_cast<Row*>(words + 2 * room);
  const std::size_t resident = call.context().resident_threads();
  const auto share_count = static_cast<u32>(
      min(ceil_div(room, digit_tile), min(resident / digit_block, most_digit_shares)));

  for (u32 byte = 0; byte < Keys::bytes; ++byte) {
    const std::size_t from = byte % 2 * room;
    const digit_pass<Word, Row> pass{scratch,
                                     share_count,
                                     8 * byte,
                                     words + from,
                                     byte == 0 && keys.earlier == nullptr ? nullptr : rows + from,
                                     words + room - from,
                                     rows + room - from,
                                     byte + 1 == Keys::bytes ? order : nullptr};
    if (byte == 0)
      launch(call, read_keys_kernel<Keys, Row>, {resident / default_block}, keys, pass);
    launch(call, count_digits_kernel<Word, Row>, {share_count, digit_block}, pass);
    launch(call, scan_digits_kernel<Word, Row>, {digit_values}, pass);
    launch(call, move_digits_kernel<Word, Row>, {share_count, digit_block}, pass);
  }
}

#else
CUBBY_DETAIL_NEEDS_NVCC(order_by_digits)
#endif

}  // namespace cubby::detail
