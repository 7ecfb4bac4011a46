// The kernel of `assembly_plan`: a segmented sum whose order depends only on the triplets'
// positions.
//
// A slot is a position in the sorted triplets, and a run is the triplets of one matrix entry. The
// slots are cut into tiles, and a tile sums the runs that start in it. Only a long run is split
// between tiles, and a fix-up pass adds its parts.
#pragma once

#include <cubby/sparse/detail/assembly/run_layout.cuh>
#include <cubby/sparse/detail/segmented_sum.cuh>

namespace cubby::detail::sparse {

template <class T>
struct run_sums {
  using number = compute_type<T>;

  run_layout layout;
  const T* in;
  T* out;
  partial_sums<number>* partials;

  /// The value of the triplet at `slot`, gathered through the sort's permutation.
  [[nodiscard]] CUBBY_HD number term(i64 slot) const {
    return to_compute(
        in[layout.low[slot] | (layout.high == nullptr ? 0 : u64{layout.high[slot]} << 32)]);
  }

  /// For `fixup_segments`: the later tiles that hold parts of a long run starting in this one.
  [[nodiscard]] CUBBY_HD tile_range fixup_tiles(i64 tile) const {
    const first_run next = layout.first_runs[tile + 1];
    if (!next.follows_long_run || next.entry == layout.first_runs[tile].entry) return {};
    return {tile + 1, ceil_div(next.slot, assembly_stride)};
  }
  [[nodiscard]] CUBBY_HD number partial(i64 tile) const { return partials[tile].first; }
  CUBBY_HD void fixup(i64 tile, const number& later) const {
    out[layout.first_runs[tile + 1].entry - 1] = from_compute<T>(plus(partials[tile].last, later));
  }
};

/// The segments that a tile sums: the runs that start in it, and then, as segment `runs_`, its part
/// of a long run that started in an earlier tile.
template <class T>
class tile_runs {
 public:
  CUBBY_HD tile_runs(const run_sums<T>& work, i64 tile)
      : work_(work), tile_(tile), first_entry_(work.layout.first_runs[tile].entry) {
    const first_run first = work.layout.first_runs[tile];
    const first_run next = work.layout.first_runs[tile + 1];
    runs_ = static_cast<int>(next.entry - first.entry);
    ends_split_ = next.follows_long_run;
    last_end_ = static_cast<int>(ends_split_ ? assembly_stride : next.slot - origin());
    continued_ =
        static_cast<int>(first.follows_long_run ? min(first.slot - origin(), assembly_stride) : 0);
  }

  [[nodiscard]] CUBBY_HD i64 origin() const { return tile_ * assembly_stride; }
  [[nodiscard]] CUBBY_HD int size() const { return runs_ + (continued_ != 0 ? 1 : 0); }
  [[nodiscard]] CUBBY_HD const u16* starts() const { return work_.layout.starts + first_entry_; }

  /// A run's slots, relative to `origin()`. Runs past the last are empty.
  [[nodiscard]] CUBBY_HD int begin(int run) const { return run < runs_ ? starts()[run] : 0; }
  [[nodiscard]] CUBBY_HD int end(int run) const {
    if (run + 1 < runs_) return starts()[run + 1];
    return run + 1 == runs_ ? last_end_ : run == runs_ ? continued_ : 0;
  }

  CUBBY_HD void store_sum(int run, const compute_type<T>& sum) const {
    if (run == runs_) {
      work_.partials[tile_].first = sum;
    } else if (run + 1 == runs_ && ends_split_) {
      work_.partials[tile_].last = sum;
    } else {
      work_.out[first_entry_ + run] = from_compute<T>(sum);
    }
  }

 private:
  const run_sums<T>& work_;
  i64 tile_;
  i64 first_entry_;
  int runs_;
  int last_end_;
  int continued_;
  bool ends_split_;
};

template <class T>
void sum_tiles(const call<host_space>&, const run_sums<T>& work) {
  for_each_task(work.layout.tiles(), [&](std::size_t tile) {
    const tile_runs<T> runs(work, static_cast<i64>(tile));
    for (int run = 0; run < runs.size(); ++run) {
      runs.store_sum(
          run, segment_sum(additive_identity<compute_type<T>>(), runs.begin(run), runs.end(run),
                           [&](int i) { return work.term(runs.origin() + i); }));
    }
  });
}

#ifdef __CUDACC__

template <class T>
__global__ void __launch_bounds__(assembly_threads) assembly_kernel(run_sums<T> work) {
  using number = compute_type<T>;
  __shared__ padded_array<number, assembly_tile> staged;
  const tile_runs<T> runs(work, blockIdx.x);
  const auto last = static_cast<u32>(min(work.layout.slots - runs.origin(), assembly_tile) - 1);
  number terms[assembly_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < assembly_items; ++i)
    terms[i] = work.term(runs.origin() + min(i * assembly_threads + threadIdx.x, last));
  prefetch_block<assembly_threads>(runs.starts(), runs.size() * sizeof(u16));
  int run = static_cast<int>(threadIdx.x);
  int begin = runs.begin(run);
  int end = runs.end(run);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < assembly_items; ++i) staged[i * assembly_threads + threadIdx.x] = terms[i];
  __syncthreads();

  for (; run - static_cast<int>(lane_id()) < runs.size(); run += assembly_threads) {
    const int next_begin = runs.begin(run + static_cast<int>(assembly_threads));
    const int next_end = runs.end(run + static_cast<int>(assembly_threads));
    const number sum = warp_segment_sums(additive_identity<number>(), begin, end, [&](u32 i, u32) {
      return i < assembly_tile ? staged[i] : work.term(runs.origin() + i);
    });
    if (run < runs.size()) runs.store_sum(run, sum);
    begin = next_begin;
    end = next_end;
  }
}

template <class T>
void sum_tiles(const call<device_space>& call, const run_sums<T>& work) {
  launch(call, assembly_kernel<T>, {work.layout.tiles(), assembly_threads}, work);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_tiles)
#endif

/// Queues the work.
template <class Space, class T>
void sum_runs(const call<Space>& call, const planned_runs<Space>& runs, const T* in, T* out) {
  run_sums<T> work{runs.layout(), in, out, nullptr};
  if (!runs.has_long_run()) return sum_tiles(call, work);
  auto partials =
      allocate<partial_sums<compute_type<T>>>(call, work.layout.tiles(), runs.memory.resource());
  work.partials = partials.data();
  sum_tiles(call, work);
  fixup_segments(call, work, work.layout.tiles());
}

}  // namespace cubby::detail::sparse
