// Sorts the live rows of a small container in two launches. Blocks sort runs of rows, and then each
// row counts the rows before it in every run. CUB's sorts need their length on the host.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail {

inline constexpr std::size_t most_rows_in_runs = std::size_t{most_runs} * longest_run;

template <class Word>
struct sorted_runs {
  static std::size_t scratch_words(std::size_t room) { return 1 + room + ceil_div(room, 2); }

  sorted_runs(u64* scratch, std::size_t room)
      : count(scratch),
        keys(reinterpret_cast<Word*>(scratch + 1)),
        rows(reinterpret_cast<u32*>(scratch + 1 + room)) {}

  u64* count;
  Word* keys;
  u32* rows;
};

#ifdef __CUDACC__

static_assert(2 * wanted_runs <= most_runs);

/// A power of two.
__device__ inline u32 run_length(u32 count) {
  return clamped(1U << bit_width(count / wanted_runs) >> 1, shortest_run, longest_run);
}

/// Finds how many keys of one run come before key `i` of all, with a step for each power of two.
/// Among equal keys the earlier comes first.
template <class Word>
struct run_search {
  __device__ void step(const Word* keys, Word key, u32 i, u32 by) {
    const u32 probe = begin + found + by - 1;
    const Word other = keys[lesser(probe, end - 1)];  // Clamped, so that loads overlap.
    const bool is_before = other < key || (other == key && probe < i);
    found += probe < end && is_before ? by : 0;
  }

  u32 begin;
  u32 end;
  u32 found;
};

template <class Keys>
__global__ void __launch_bounds__(run_block)
    sort_runs_kernel(Keys source, sorted_runs<typename Keys::word> runs) {
  using Word = typename Keys::word;
  constexpr u32 items = longest_run / run_block;
  __shared__ Word keys[longest_run];
  const auto count = static_cast<u32>(source.source.size());
  if (grid_rank() == 0) *runs.count = count;
  const u32 first = blockIdx.x * run_length(count);
  if (first >= count) return;
  const u32 length = lesser(count - first, run_length(count));

  // A thread keeps its rows, and follows their places as the merged lengths double.
  Word own[items];
  u32 rows[items];
  u32 places[items];
  const auto for_own = [&](const auto& visit) {
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < items; ++k) {
      if (k * run_block + threadIdx.x < length) visit(k);
    }
  };
  for_own([&](u32 k) {
    places[k] = k * run_block + threadIdx.x;
    rows[k] = static_cast<u32>(source.row_at(first + places[k]));
    own[k] = source.of(rows[k]);
  });
  for (u32 merged = 1; merged < length; merged *= 2) {
    for_own([&](u32 k) { keys[places[k]] = own[k]; });
    __syncthreads();
    for_own([&](u32 k) {
      const u32 begin = (places[k] & ~(merged - 1)) ^ merged;
      run_search<Word> other{begin, lesser(begin + merged, length), 0};
      for (u32 by = merged; by != 0; by /= 2) other.step(keys, own[k], places[k], by);
      places[k] = (places[k] & ~merged) + other.found;
    });
    __syncthreads();
  }
  for_own([&](u32 k) {
    runs.keys[first + places[k]] = own[k];
    runs.rows[first + places[k]] = rows[k];
  });
}

template <class Word>
__global__ void __launch_bounds__(default_block)
    rank_in_runs_kernel(sorted_runs<Word> runs, u64* order) {
  const auto count = static_cast<u32>(*runs.count);
  const auto i = static_cast<u32>(grid_rank());
  if (i >= count) return;
  const u32 length = run_length(count);
  const Word key = runs.keys[i];
  const u32 row = runs.rows[i];
  u32 place = 0;
  for (u32 first = 0; first < count; first += runs_searched_at_once * length) {
    run_search<Word> searches[runs_searched_at_once];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, begin = first; k < runs_searched_at_once; ++k, begin += length)
      searches[k] = {begin, lesser(begin + length, count), 0};
    for (u32 by = length; by != 0; by /= 2) {
      CUBBY_DETAIL_UNROLL
      for (auto& search : searches) search.step(runs.keys, key, i, by);
    }
    CUBBY_DETAIL_UNROLL
    for (const auto& search : searches) place += search.found;
  }
  order[place] = row;
}

template <class Keys>
void order_by_runs(const call<device_space>& call, const Keys& keys, u64* order, u64* scratch) {
  using Word = typename Keys::word;
  const std::size_t room = keys.source.rows;
  const sorted_runs<Word> runs(scratch, room);
  launch(call, sort_runs_kernel<Keys>, {lesser(ceil_div(room, shortest_run), most_runs), run_block},
         keys, runs);
  launch(call, rank_in_runs_kernel<Word>, {blocks_for(room)}, runs, order);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(order_by_runs)
#endif

}  // namespace cubby::detail
