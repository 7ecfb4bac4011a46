// Sorts the live rows of a small container in two launches. Blocks sort runs of rows, and then each
// row counts the rows before it in every run. CUB's sorts need their length on the host.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/reorder/plan.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail {

inline constexpr std::size_t most_rows_in_runs = std::size_t{most_runs} * longest_run;

/// The last run is padded with the largest key, so that a search needs no bounds.
template <class Word>
struct sorted_runs {
  static std::size_t scratch_words(std::size_t room) {
    return round_up(room, longest_run) + ceil_div(room, 2);
  }

  sorted_runs(u64* scratch, std::size_t room)
      : keys(reinterpret_cast<Word*>(scratch)),
        rows(reinterpret_cast<u32*>(scratch + round_up(room, longest_run))) {}

  Word* keys;
  u32* rows;
};

#ifdef __CUDACC__

static_assert(2 * wanted_runs <= most_runs);

/// A power of two.
__device__ inline u32 run_length(u32 count) {
  const auto wanted = static_cast<int>(count / wanted_runs);
  return clamp(1U << (31 - __clz(wanted | 1)), shortest_run, longest_run);
}

/// Counts the keys of a run that come before `key`. Ties do if the run is the earlier.
template <class Word>
struct run_search {
  run_search() = default;
  __device__ run_search(u32 run, u32 length, Word key, bool is_earlier)
      : probe(run + max(length / 2, 1) - 1), bound(is_earlier ? key : key - 1) {}

  [[nodiscard]] __device__ u32 found(u32 run, Word key, bool is_earlier) const {
    return is_earlier || key != 0 ? probe - run : 0;
  }

  u32 probe;
  Word bound;
};

/// The searches advance together, so that their loads overlap. A probe passes half the run's keys,
/// then a quarter, and so on down to one key, and then one again.
template <class Word, u32 Count>
__device__ void search_runs(run_search<Word> (&searches)[Count], const Word* keys, u32 length) {
  CUBBY_DETAIL_NO_UNROLL
  for (u32 left = length; left != 0; left /= 2) {
    const u32 forward = max(left / 4, 1);
    const u32 back = forward - max(left / 2, 1);
    Word probed[Count];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < Count; ++k) probed[k] = keys[searches[k].probe];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < Count; ++k)
      searches[k].probe += probed[k] <= searches[k].bound ? forward : back;
  }
}

/// Merges ever longer parts of a run in shared memory. Each thread places `Items` keys a round.
template <u32 Items, class Word>
__device__ void merge_run(Word* keys, u16* origins, u32 length) {
  const bool takes_part = threadIdx.x < length;
  CUBBY_DETAIL_NO_UNROLL
  for (u32 merged = 1; merged < length; merged *= 2) {
    Word own[Items];
    u16 own_origins[Items];
    run_search<Word> searches[Items];
    const auto other_part = [&](u32 i) { return (i & ~(merged - 1)) ^ merged; };
    if (takes_part) {
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0, i = threadIdx.x; k < Items; ++k, i += run_block) {
        own[k] = keys[i];
        own_origins[k] = origins[i];
        searches[k] = {other_part(i), merged, own[k], (i & merged) != 0};
      }
      search_runs(searches, keys, merged);
    }
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, i = threadIdx.x; k < Items && takes_part; ++k, i += run_block) {
      const u32 place = (i & ~merged) + searches[k].found(other_part(i), own[k], (i & merged) != 0);
      keys[place] = own[k];
      origins[place] = own_origins[k];
    }
    __syncthreads();
  }
}

template <class Keys, class Layout>
__global__ void __launch_bounds__(run_block, 1)
    sort_runs_kernel(Keys source, sorted_runs<typename Keys::word> runs, row_plan<Layout> plan) {
  using Word = typename Keys::word;
  static_assert(longest_run == 4 * run_block);
  __shared__ Word keys[longest_run];
  __shared__ u16 origins[longest_run];
  const auto count = static_cast<u32>(plan.source.size());
  const u32 length = run_length(count);
  const u32 first = blockIdx.x * length;
  if (first >= count) return;
  for (u32 i = threadIdx.x; i < length; i += run_block) {
    keys[i] = first + i < count ? source.of(source.row_at(first + i)) : max_value<Word>;
    origins[i] = static_cast<u16>(i);
    if (i % default_block == 0 && first + i < count)
      plan.totals[(first + i) / default_block] = {{min(count - first - i, default_block)}};
  }
  __syncthreads();
  if (length <= run_block) merge_run<1>(keys, origins, length);
  if (length == 2 * run_block) merge_run<2>(keys, origins, length);
  if (length == 4 * run_block) merge_run<4>(keys, origins, length);
  for (u32 i = threadIdx.x; i < length; i += run_block) {
    runs.keys[first + i] = keys[i];
    if (first + i < count)
      runs.rows[first + i] = static_cast<u32>(source.row_at(first + origins[i]));
  }
}

/// Also does the plan's first pass, which saves a launch. Each of its shares is one block's rows.
template <class Word, class Layout>
__global__ void __launch_bounds__(default_block, resident_blocks(default_block, 1024))
    rank_in_runs_kernel(sorted_runs<Word> runs, row_plan<Layout> plan) {
  static_assert(most_rows_in_runs <= most_row_shares * default_block);
  const auto count = static_cast<u32>(plan.source.size());
  const auto i = static_cast<u32>(grid_thread_rank());
  if (i >= count) return;
  const u32 length = run_length(count);
  const u32 own_run = i & ~(length - 1);
  const u32 last_run = (count - 1) & ~(length - 1);
  const Word key = runs.keys[i];
  const u32 row = runs.rows[i];
  const auto taken = plan.measure(row);
  u32 place = i - own_run;
  for (u32 first = 0; first < count && last_run != 0; first += runs_searched_at_once * length) {
    run_search<Word> searches[runs_searched_at_once];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < runs_searched_at_once; ++k) {
      const u32 run = min(first + k * length, last_run);
      searches[k] = {run, length, key, run < own_run};
    }
    search_runs(searches, runs.keys, length);
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, run = first; k < runs_searched_at_once; ++k, run += length)
      place += run > last_run || run == own_run ? 0 : searches[k].found(run, key, run < own_run);
  }
  plan.rows[place] = row;
  for (std::size_t k = 1; k <= Layout::jagged_columns; ++k)
    atomicAdd(&plan.totals[place / default_block].of[k], taken.of[k]);
}

template <class Keys, class Layout>
void order_by_runs(const call<device_space>& call, const Keys& keys, const row_plan<Layout>& plan,
                   u64* scratch) {
  using Word = typename Keys::word;
  const sorted_runs<Word> runs(scratch, plan.room);
  launch(call, sort_runs_kernel<Keys, Layout>,
         {min(ceil_div(plan.room, shortest_run), most_runs), run_block}, keys, runs, plan);
  launch(call, rank_in_runs_kernel<Word, Layout>, {blocks_for(plan.room)}, runs, plan);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(order_by_runs)
#endif

}  // namespace cubby::detail
