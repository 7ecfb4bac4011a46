// A stable radix sort of 32-bit pairs with digits of 10 bits, which takes two passes for a million
// keys where CUB's takes three.
//
// A pass counts each tile's digits, scans the counts, and scatters each tile through shared memory.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/core/detail/parallel/scan.cuh>
#include <cubby/relational/detail/tuning.cuh>

namespace cubby::detail::relational {

struct digit_pass {
  /// A thread looks after two bins, whose counts in a tile share a word.
  static constexpr u32 bins = 1U << wide_digit_bits;
  static constexpr u32 threads = bins / 2;
  static constexpr u32 warps = threads / warp_size;
  static constexpr u32 items = warps;
  static constexpr u32 tile = threads * items;

  const u32* keys;
  /// Null if each key's value is its position.
  const u32* values;
  u32* keys_out;
  u32* values_out;
  u32 count;
  u32 shift;
  u32 mask;
  /// A stripe is `tiles_per_stripe` tiles. As [bin][stripe]: its count, and then its start.
  u32* stripe_starts;
  u32 stripes;
  /// As [tile][bin]: the count in the stripe's earlier tiles.
  u32* tile_starts;

  [[nodiscard]] __device__ u32 digit(u32 key) const { return key >> shift & mask; }

  /// The position of one of this thread's items. A warp has consecutive ones.
  [[nodiscard]] static __device__ u32 position(u32 tile_index, u32 item) {
    return tile_index * tile + (threadIdx.x / warp_size * items + item) * warp_size +
           threadIdx.x % warp_size;
  }

  /// The padding has the last digit, and so stays at the end of its tile.
  __device__ void load_keys(u32 tile_index, u32 (&own)[items]) const {
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i)
      own[i] = position(tile_index, i) < count ? keys[position(tile_index, i)] : max_value<u32>;
  }
};

template <class Pass>
__global__ void __launch_bounds__(Pass::threads) count_digits_kernel(Pass pass) {
  __shared__ u32 counts[Pass::bins];
  for (u32 bin = threadIdx.x; bin < Pass::bins; bin += Pass::threads) counts[bin] = 0;
  const u32 first = blockIdx.x * tiles_per_stripe;
  for (u32 tile = first; tile < first + tiles_per_stripe && tile * Pass::tile < pass.count;
       ++tile) {
    u32 keys[Pass::items];
    pass.load_keys(tile, keys);
    for (u32 bin = threadIdx.x; bin < Pass::bins; bin += Pass::threads)
      pass.tile_starts[tile * Pass::bins + bin] = counts[bin];
    __syncthreads();
    // To count the padding moves no key's start.
    CUBBY_DETAIL_UNROLL
    for (const u32 key : keys) atomicAdd(&counts[pass.digit(key)], 1U);
    __syncthreads();
  }
  for (u32 bin = threadIdx.x; bin < Pass::bins; bin += Pass::threads)
    pass.stripe_starts[bin * pass.stripes + blockIdx.x] = counts[bin];
}

__device__ inline u32 half_for(u32 digit, u32 word) { return word >> digit % 2 * 16 & 0xffff; }

/// Counts a warp's next 32 digits, and returns how many equal ones came before this lane's. Few of
/// them are equal, so ordering just those is cheaper than a ballot for each bit.
__device__ inline u32 rank_in_warp(u32* counts, u32 digit) {
  u32 rank = half_for(digit, counts[digit / 2]);
  __syncwarp();
  const u32 seen = half_for(digit, atomicAdd(&counts[digit / 2], 1U << digit % 2 * 16));
  __syncwarp();
  for (u32 repeats = __ballot_sync(full_mask, seen != rank); repeats != 0;) {
    const bool is_peer = digit == shuffle(full_mask, digit, countr_zero(repeats));
    const u32 peers = __ballot_sync(full_mask, is_peer);
    if (is_peer) rank += popcount(peers & lanemask_lt());
    repeats &= ~peers;
  }
  return rank;
}

template <class Pass>
__global__ void __launch_bounds__(Pass::threads, 2) scatter_digits_kernel(Pass pass) {
  constexpr u32 threads = Pass::threads;
  constexpr u32 items = Pass::items;
  // First each warp's counts, then the sorted keys, and then their values.
  __shared__ u32 words[Pass::tile];
  // From a place in the tile to one in the output.
  __shared__ u32 offsets[Pass::bins];
  u32* const counts = words + threadIdx.x / warp_size * threads;
  const u32 size = min(pass.count - blockIdx.x * Pass::tile, Pass::tile);

  u32 own[items];
  pass.load_keys(blockIdx.x, own);
  const auto start_of = [&](u32 bin) {
    return pass.stripe_starts[bin * pass.stripes + blockIdx.x / tiles_per_stripe] +
           pass.tile_starts[blockIdx.x * Pass::bins + bin];
  };
  const u32 even_start = start_of(2 * threadIdx.x);
  const u32 odd_start = start_of(2 * threadIdx.x + 1);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < Pass::warps; ++i) words[i * threads + threadIdx.x] = 0;
  __syncthreads();

  u32 places[items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) places[i] = rank_in_warp(counts, pass.digit(own[i]));
  __syncthreads();

  u32 totals = 0;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < Pass::warps; ++i) totals += words[i * threads + threadIdx.x];
  const u32 even = scan_block<threads>(half_for(0, totals) + half_for(1, totals)).before;
  const u32 odd = even + half_for(0, totals);
  offsets[2 * threadIdx.x] = even_start - even;
  offsets[2 * threadIdx.x + 1] = odd_start - odd;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, next = even | odd << 16; i < Pass::warps; ++i) {
    const u32 counted = words[i * threads + threadIdx.x];
    words[i * threads + threadIdx.x] = next;
    next += counted;
  }
  __syncthreads();

  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i)
    places[i] += half_for(pass.digit(own[i]), counts[pass.digit(own[i]) / 2]);
  __syncthreads();
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) {
    words[places[i]] = own[i];
    const u32 position = Pass::position(blockIdx.x, i);
    own[i] = pass.values != nullptr && position < pass.count ? pass.values[position] : position;
  }
  __syncthreads();

  // To save registers, the digit of an outgoing item shares one with the place of an incoming item.
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) {
    const u32 place = i * threads + threadIdx.x;
    const u32 key = words[place];
    places[i] |= pass.digit(key) << 16;
    if (place < size) pass.keys_out[offsets[pass.digit(key)] + place] = key;
  }
  __syncthreads();
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) words[half_for(0, places[i])] = own[i];
  __syncthreads();
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < items; ++i) {
    const u32 place = i * threads + threadIdx.x;
    if (place < size) pass.values_out[offsets[half_for(1, places[i])] + place] = words[place];
  }
}

/// As `sort_pairs`, for fewer than 2^31 keys. Without `values`, it sorts the positions into them.
template <class Value>
void sort_by_wide_digits(const call<device_space>& call, buffer<u32>& keys, buffer<Value>& values,
                         int bits) {
  static_assert(sizeof(Value) == sizeof(u32));
  const resource_ptr<device_space> resource = keys.resource();
  const std::size_t tiles = ceil_div(keys.size(), digit_pass::tile);
  const std::size_t stripes = ceil_div(tiles, tiles_per_stripe);
  auto tile_starts = allocate<u32>(call, tiles * digit_pass::bins, resource);
  auto stripe_starts = allocate<u32>(call, stripes * digit_pass::bins, resource);
  auto keys_out = allocate<u32>(call, keys.size(), resource);
  buffer<Value> values_out;
  for (u32 shift = 0, left = bits; left != 0;) {
    const u32 width = ceil_div(left, ceil_div(left, wide_digit_bits));
    if (values_out.empty()) values_out = allocate<Value>(call, keys.size(), resource);
    const digit_pass pass{keys.data(),
                          reinterpret_cast<const u32*>(values.empty() ? nullptr : values.data()),
                          keys_out.data(),
                          reinterpret_cast<u32*>(values_out.data()),
                          static_cast<u32>(keys.size()),
                          shift,
                          (1U << width) - 1,
                          stripe_starts.data(),
                          static_cast<u32>(stripes),
                          tile_starts.data()};
    launch(call, count_digits_kernel<digit_pass>, {stripes, digit_pass::threads}, pass);
    exclusive_sum(call, stripe_starts.data(), stripe_starts.size(), resource);
    launch(call, scatter_digits_kernel<digit_pass>, {tiles, digit_pass::threads}, pass);
    keys.swap(keys_out);
    values.swap(values_out);
    shift += width;
    left -= width;
  }
}

}  // namespace cubby::detail::relational

#endif
