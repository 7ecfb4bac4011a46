// Finds the columns of a product's short rows by merging their rows of B, which needs neither a set
// nor a sort. A lane keeps the next column of several rows in registers.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/sparse/detail/product/column_sets.cuh>

namespace cubby::detail::sparse {

template <class Index, class Offset>
class column_merge {
  using factor_type = factor_patterns<Index, Offset>;
  using word = typename factor_type::word;

 public:
  using column_type = typename factor_type::column_type;
  static constexpr column_type none = max_value<column_type>;

  /// The thread has room for so many columns in shared memory.
  __device__ column_merge(const factor_type& factors, const row_team& team, entry_range<word> row,
                          u32 room)
      : columns_(factors.b.columns), team_(team) {
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < merged_rows_per_lane; ++k) {
      const u32 own = team.rank() + k * team.lanes;
      // Every load is made, because conditional ones wait for each other.
      const entry_range<word> entries = factors.row_for(own < row.size ? row.first + own : 0);
      next_[k] = entries.first;
      ends_[k] = own < row.size ? entries.first + entries.size : entries.first;
    }
    if (room != 0) stage(room);
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < merged_rows_per_lane; ++k) load(k, true);
  }

  /// The row's next column as B stores it, or `none`. The whole warp calls this.
  __device__ column_type pop() {
    column_type least = heads_[0];
    CUBBY_DETAIL_UNROLL
    for (const column_type head : heads_) least = min(least, head);
    for (u32 distance = 1; distance < team_.lanes; distance *= 2)
      least = min(least, __shfl_xor_sync(full_mask, least, static_cast<int>(distance)));
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < merged_rows_per_lane; ++k) load(k, heads_[k] == least);
    return least;
  }

 private:
  /// Scattered rows would evict each other from L1 while they are merged.
  __device__ void stage(u32 room) {
    extern __shared__ uint4 dynamic_shared[];
    word total = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < merged_rows_per_lane; ++k) {
      total += ends_[k] - next_[k];
      if (next_[k] != ends_[k]) prefetch_to_l2(columns_ + next_[k]);
    }
    if (total > room) return;
    Index* staged = reinterpret_cast<Index*>(dynamic_shared) + threadIdx.x * room;
    u32 used = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < merged_rows_per_lane; ++k) {
      const auto size = static_cast<u32>(ends_[k] - next_[k]);
      CUBBY_DETAIL_NO_UNROLL
      for (u32 done = 0; done < size; done += merged_rows_per_lane) {
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0; i < merged_rows_per_lane; ++i)
          heads_[i] = load_read_only(columns_ + next_[k] + min(done + i, size - 1));
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0; i < merged_rows_per_lane; ++i) {
          if (done + i < size) staged[used + done + i] = static_cast<Index>(heads_[i]);
        }
      }
      next_[k] = used;
      ends_[k] = used += size;
    }
    columns_ = staged;
  }

  __device__ void load(u32 k, bool advances) {
    if (advances) heads_[k] = none;
    if (advances && next_[k] < ends_[k]) heads_[k] = static_cast<column_type>(columns_[next_[k]]);
    next_[k] += advances ? 1 : 0;
  }

  const Index* columns_;
  row_team team_;
  column_type heads_[merged_rows_per_lane]{};
  word next_[merged_rows_per_lane];
  word ends_[merged_rows_per_lane];
};

/// Takes the rows that are short enough, and counts the others.
template <class Index, class Offset>
__global__ void __launch_bounds__(merged_row_threads)
    count_merges_kernel(const __grid_constant__ symbolic_job<Index, Offset> job, row_team team,
                        u32 room) {
  using merge_type = column_merge<Index, Offset>;
  const auto index = static_cast<i64>(grid_thread_rank() >> countr_zero(team.lanes));
  const i64 row = min(index, job.factors.a.rows - 1);
  auto own = job.factors.row_of_a(row);
  const bool is_open = index == row && job.methods[row] == row_method::small_set;
  const bool takes = is_open && own.size <= merged_rows_per_lane * team.lanes &&
                     job.offsets[row] <= Offset{max_merged_products};
  merge_type merge(job.factors, team, {own.first, takes ? own.size : 0}, room);
  u32 length = 0;
  for (bool has_more = true; __any_sync(full_mask, has_more) != 0; length += has_more ? 1 : 0)
    has_more = merge.pop() != merge_type::none;
  if (team.rank() != 0) length = 0;
  if (takes && team.rank() == 0) {
    job.offsets[row] = static_cast<Offset>(length);
    job.methods[row] = row_method::merge;
  }
  const u32 entries = scan_block<merged_row_threads>(length).total;
  const int left = __syncthreads_count(is_open && !takes);
  if (threadIdx.x != 0) return;
  atomic_add(&job.counts->entries, entries);
  if (left != 0) atomic_store(&job.counts->for_small_set, 1);
}

/// The teams of a warp find a run of columns each, and then the warp writes the runs.
template <class Index, class Offset>
__global__ void __launch_bounds__(merged_row_threads)
    write_merges_kernel(const __grid_constant__ symbolic_job<Index, Offset> job, row_team team,
                        u32 room) {
  using merge_type = column_merge<Index, Offset>;
  constexpr u32 run = warp_size / 2;
  __shared__ typename merge_type::column_type staged[merged_row_threads][run + 1];
  const auto index = static_cast<i64>(grid_thread_rank() >> countr_zero(team.lanes));
  const i64 row = min(index, job.factors.a.rows - 1);
  const auto own = job.factors.row_of_a(row);
  const bool takes = index == row && job.methods[row] == row_method::merge;
  const Offset first = job.offsets[row];
  const auto length = static_cast<u32>(takes ? job.offsets[row + 1] - first : 0);
  merge_type merge(job.factors, team, {own.first, takes ? own.size : 0}, room);
  const u32 lane = threadIdx.x % warp_size;
  for (u32 done = 0; __any_sync(full_mask, done < length) != 0; done += run) {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = 0; i < run && __any_sync(full_mask, done + i < length) != 0; ++i)
      staged[threadIdx.x][i] = merge.pop();
    __syncwarp();
    CUBBY_DETAIL_UNROLL_4
    for (u32 pair = 0; pair < warp_size; pair += 2 * team.lanes) {
      const u32 owner = pair + lane / run * team.lanes;
      const Offset start = shuffle(full_mask, first, owner);
      if (const u32 place = done + lane % run; place < shuffle(full_mask, length, owner))
        job.columns[start + place] =
            static_cast<Index>(staged[threadIdx.x - lane + owner][lane % run] - job.factors.b.base);
    }
    __syncwarp();
  }
}

}  // namespace cubby::detail::sparse

#endif
