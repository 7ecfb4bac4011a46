// A merge sort of few live rows in two launches. Each block sorts one run in shared
// memory, and then each row finds its final rank by a binary search of every other run. CUB's sorts
// need their length on the host.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/gather/plan.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail::columnar {

inline constexpr std::size_t max_merge_sort_rows = std::size_t{max_runs} * max_run_length;

/// The last run is padded with the largest key, so that a search needs no bounds.
template <class Word>
struct sorted_runs {
  static std::size_t scratch_words(std::size_t capacity) {
    return 1 + round_up(capacity, max_run_length) + ceil_div(capacity, 2);
  }

  sorted_runs(u64* scratch, std::size_t capacity)
      : radix_tasks(scratch),
        keys(reinterpret_cast<Word*>(scratch + 1)),
        rows(reinterpret_cast<u32*>(scratch + 1 + round_up(capacity, max_run_length))) {}

  /// The first kernel zeroes this word for the radix sort, which saves that a launch.
  u64* radix_tasks;
  Word* keys;
  u32* rows;
};

#ifdef __CUDACC__

static_assert(2 * target_runs <= max_runs);

/// None if there are too many, which the radix sort takes.
template <class Layout>
__device__ u32 rows_to_merge(const gather_plan<Layout>& plan) {
  const std::size_t live = plan.source.size();
  return live <= max_merge_sort_rows ? static_cast<u32>(live) : 0;
}

/// The length of the sorted runs for `count` rows: a power of two, for about `target_runs` runs.
__device__ inline u32 run_length(u32 count) {
  const auto requested = static_cast<int>(count / target_runs);
  return clamp(1U << (31 - __clz(requested | 1)), min_run_length, max_run_length);
}

/// A binary search that counts a run's keys before `key`. For stability, equal keys count only in
/// an earlier run.
template <class Word>
struct run_search {
  run_search() = default;
  __device__ run_search(u32 run, u32 length, Word key, bool is_earlier)
      : probe(run + max(length / 2, 1) - 1), bound(is_earlier ? key : key - 1) {}

  /// The count, after `search_runs`. Key 0 is special because `key - 1` wrapped around.
  [[nodiscard]] __device__ u32 found(u32 run, Word key, bool is_earlier) const {
    return is_earlier || key != 0 ? probe - run : 0;
  }

  u32 probe;
  Word bound;
};

/// Interleaves branchless searches, so that their loads overlap. The steps are half the run, then a
/// quarter, and so on down to one key, with a last step of one.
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

/// A bottom-up merge sort of one run in shared memory. Each thread ranks `Items` keys a round.
template <u32 Items, class Word>
__device__ void merge_run(Word* keys, u16* origins, u32 length) {
  const bool is_active = threadIdx.x < length;
  CUBBY_DETAIL_NO_UNROLL
  for (u32 merged = 1; merged < length; merged *= 2) {
    Word own[Items];
    u16 own_origins[Items];
    run_search<Word> searches[Items];
    const auto sibling_run = [&](u32 i) { return (i & ~(merged - 1)) ^ merged; };
    if (is_active) {
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0, i = threadIdx.x; k < Items; ++k, i += merge_sort_block) {
        own[k] = keys[i];
        own_origins[k] = origins[i];
        searches[k] = {sibling_run(i), merged, own[k], (i & merged) != 0};
      }
      search_runs(searches, keys, merged);
    }
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, i = threadIdx.x; k < Items && is_active; ++k, i += merge_sort_block) {
      const u32 rank = (i & ~merged) + searches[k].found(sibling_run(i), own[k], (i & merged) != 0);
      keys[rank] = own[k];
      origins[rank] = own_origins[k];
    }
    __syncthreads();
  }
}

template <class Keys, class Layout>
__global__ void __launch_bounds__(merge_sort_block, 1)
    sort_runs_kernel(Keys source, sorted_runs<typename Keys::word> runs, gather_plan<Layout> plan) {
  using Word = typename Keys::word;
  static_assert(max_run_length == 4 * merge_sort_block);
  __shared__ Word keys[max_run_length];
  __shared__ u16 origins[max_run_length];
  if (grid_thread_rank() == 0) *runs.radix_tasks = 0;
  const u32 count = rows_to_merge(plan);
  const u32 length = run_length(count);
  const u32 first = blockIdx.x * length;
  if (first >= count) return;
  for (u32 i = threadIdx.x; i < length; i += merge_sort_block) {
    keys[i] = first + i < count ? source.key_of(source.row_at(first + i)) : max_value<Word>;
    origins[i] = static_cast<u16>(i);
    if (i % default_block == 0 && first + i < count)
      plan.totals[(first + i) / default_block] = {{min(count - first - i, default_block)}};
  }
  __syncthreads();
  if (length <= merge_sort_block) merge_run<1>(keys, origins, length);
  if (length == 2 * merge_sort_block) merge_run<2>(keys, origins, length);
  if (length == 4 * merge_sort_block) merge_run<4>(keys, origins, length);
  for (u32 i = threadIdx.x; i < length; i += merge_sort_block) {
    runs.keys[first + i] = keys[i];
    if (first + i < count)
      runs.rows[first + i] = static_cast<u32>(source.row_at(first + origins[i]));
  }
}

/// Writes each row to its final rank in `plan.rows`. Also sums the jagged sizes for each share of
/// `default_block` rows, which saves launching the gather's first pass.
template <class Word, class Layout>
__global__ void __launch_bounds__(default_block, resident_blocks(default_block, 1024))
    rank_in_runs_kernel(sorted_runs<Word> runs, gather_plan<Layout> plan) {
  static_assert(max_merge_sort_rows <= max_row_shares * default_block);
  const u32 count = rows_to_merge(plan);
  const auto i = static_cast<u32>(grid_thread_rank());
  if (i >= count) return;
  const u32 length = run_length(count);
  const u32 own_run = i & ~(length - 1);
  const u32 last_run = (count - 1) & ~(length - 1);
  const Word key = runs.keys[i];
  const u32 row = runs.rows[i];
  const auto taken = plan.sizes_of(row);
  u32 rank = i - own_run;
  for (u32 first = 0; first < count && last_run != 0; first += interleaved_searches * length) {
    run_search<Word> searches[interleaved_searches];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < interleaved_searches; ++k) {
      const u32 run = min(first + k * length, last_run);
      searches[k] = {run, length, key, run < own_run};
    }
    search_runs(searches, runs.keys, length);
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0, run = first; k < interleaved_searches; ++k, run += length)
      rank += run > last_run || run == own_run ? 0 : searches[k].found(run, key, run < own_run);
  }
  plan.rows[rank] = row;
  for (std::size_t k = 1; k <= Layout::jagged_columns; ++k)
    atomicAdd(&plan.totals[rank / default_block].of[k], taken.of[k]);
}

template <class Keys, class Layout>
void merge_sort_rows(const call<device_space>& call, const Keys& keys,
                     const gather_plan<Layout>& plan, u64* scratch) {
  using Word = typename Keys::word;
  const std::size_t most = clamp(plan.capacity, 1, max_merge_sort_rows);
  const sorted_runs<Word> runs(scratch, most);
  launch(call, sort_runs_kernel<Keys, Layout>,
         {min(ceil_div(most, min_run_length), max_runs), merge_sort_block}, keys, runs, plan);
  launch(call, rank_in_runs_kernel<Word, Layout>, {blocks_for(most)}, runs, plan);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(merge_sort_rows)
#endif

}  // namespace cubby::detail::columnar
