// Finds the columns of a product's long rows with a block for each. It marks them in a bitmap in
// shared memory, a window of the columns at a time, which leaves them in order with no sort.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/sparse/detail/product/column_sets.cuh>

namespace cubby::detail::sparse {

template <class Index, class Offset>
class column_bitmap {
  using factor_type = factor_patterns<Index, Offset>;
  using column_type = typename factor_type::column_type;
  using word = typename factor_type::word;
  static constexpr u32 warps = bitmap_threads / warp_size;
  static constexpr u64 window = u64{bitmap_words} * 32;
  static constexpr column_type no_column = max_value<column_type>;

 public:
  struct storage {
    u32 bits[bitmap_words];
    /// For some entries of A: the running count of their products, and what turns the number of a
    /// product into its entry of B.
    u32 ends[bitmap_threads];
    word shifts[bitmap_threads];
    /// The first column after the window.
    column_type next;
  };

  __device__ column_bitmap(const factor_type& factors, storage& shared)
      : factors_(factors),
        shared_(shared),
        words_per_warp_(
            static_cast<u32>(ceil_div(min(u64{factors.b.cols}, window), 32 * bitmap_threads)) *
            warp_size) {}

  /// Returns the row's length. `columns` may be null.
  __device__ u64 run(i64 row, Index* columns) {
    const auto entries = factors_.row_of_a(row);
    const bool has_windows = factors_.b.cols > window;
    for (u32 i = threadIdx.x; i < words_per_warp_ * warps; i += bitmap_threads) shared_.bits[i] = 0;
    u64 length = 0;
    // A first pass with an empty window finds where the row begins.
    column_type low = has_windows ? mark(entries, 0, 0, true) : 0;
    while (low != no_column) {
      const auto end = static_cast<column_type>(min(low + window, factors_.b.cols));
      const column_type next = mark(entries, low, end, has_windows);
      length += drain(low, columns == nullptr ? nullptr : columns + length);
      low = next;
    }
    return length;
  }

 private:
  /// Marks the columns from `low` up to `end`, and returns the next one.
  __device__ column_type mark(entry_range<word> row, column_type low, column_type end,
                              bool narrows) {
    __syncthreads();
    if (threadIdx.x == 0) shared_.next = no_column;
    column_type next = no_column;
    for (word done = 0; done < row.size; done += bitmap_threads) {
      entry_range<word> own{};
      if (done + threadIdx.x < row.size) own = factors_.row_for(row.first + done + threadIdx.x);
      if (narrows) {
        const word last = own.first + own.size;
        own = low == end ? entry_range<word>{own.first, 0} : factors_.between(own, low, end - 1);
        if (own.first + own.size != last) next = min(next, factors_.b.column(own.first + own.size));
      }
      const block_sums sums = scan_block<bitmap_threads>(static_cast<u32>(own.size));
      shared_.ends[threadIdx.x] = sums.before + static_cast<u32>(own.size);
      shared_.shifts[threadIdx.x] = own.first - sums.before;
      __syncthreads();
      mark_products(sums.total, low);
      __syncthreads();
    }
    if (next != no_column) atomicMin(&shared_.next, next);
    __syncthreads();
    return shared_.next;
  }

  /// Each warp takes an equal run of them.
  __device__ void mark_products(u32 count, column_type low) {
    const u32 share = round_up(ceil_div(count, warps), warp_size);
    const u32 last = min((threadIdx.x / warp_size + 1) * share, count);
    u32 product = threadIdx.x / warp_size * share + threadIdx.x % warp_size;
    if (product >= last) return;
    u32 term =
        partition_point(0U, bitmap_threads, [&](u32 i) { return shared_.ends[i] <= product; });
    CUBBY_DETAIL_NO_UNROLL
    for (; product < last; product += product_rows_at_once * warp_size) {
      word entries[product_rows_at_once];
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < product_rows_at_once; ++k) {
        const u32 own = min(product + k * warp_size, last - 1);
        while (shared_.ends[term] <= own) ++term;
        entries[k] = shared_.shifts[term] + own;
      }
      u32 bits[product_rows_at_once];
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < product_rows_at_once; ++k)
        bits[k] = static_cast<u32>(factors_.b.column(entries[k]) - low);
      CUBBY_DETAIL_UNROLL
      for (const u32 bit : bits) {
        if ((atomic_load(shared_.bits + bit / 32) >> bit % 32 & 1) == 0)
          atomic_or(shared_.bits + bit / 32, 1U << bit % 32);
      }
    }
  }

  /// Counts the marks, writes their columns unless that is null, and clears them.
  __device__ u32 drain(column_type low, Index* columns) {
    const u32 first = threadIdx.x / warp_size * words_per_warp_ + threadIdx.x % warp_size;
    u32 count = 0;
    CUBBY_DETAIL_UNROLL_4
    for (u32 i = first; i < first + words_per_warp_; i += warp_size) {
      count += __popc(shared_.bits[i]);
      if (columns == nullptr) shared_.bits[i] = 0;
    }
    const block_sums sums = scan_block<bitmap_threads>(count);
    if (columns == nullptr || __any_sync(full_mask, count != 0) == 0) return sums.total;
    u32 written = shuffle(full_mask, sums.before, 0);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = first; i < first + words_per_warp_; i += warp_size) {
      u32 bits = shared_.bits[i];
      if (__any_sync(full_mask, bits != 0) == 0) continue;
      shared_.bits[i] = 0;
      const u32 through_own = inclusive_warp_sum(__popc(bits));
      for (u32 place = written + through_own - __popc(bits); bits != 0; bits &= bits - 1)
        columns[place++] = static_cast<Index>(low + 32 * i + countr_zero(bits));
      written += shuffle(full_mask, through_own, warp_size - 1);
    }
    return sums.total;
  }

  const factor_type& factors_;
  storage& shared_;
  u32 words_per_warp_;
};

/// A block takes one listed row, if that has this method. It counts if `job.columns` is null.
template <class Index, class Offset>
__global__ void __launch_bounds__(bitmap_threads)
    column_bitmaps_kernel(const __grid_constant__ symbolic_job<Index, Offset> job) {
  __shared__ typename column_bitmap<Index, Offset>::storage shared;
  const i64 row = job.listed[blockIdx.x];
  if (job.methods[row] != row_method::bitmap) return;
  const bool writes = job.columns != nullptr;
  const u64 length = column_bitmap<Index, Offset>(job.factors, shared)
                         .run(row, writes ? job.columns + job.offsets[row] : nullptr);
  if (writes || threadIdx.x != 0) return;
  job.offsets[row] = static_cast<Offset>(length);
  atomic_add(&job.counts->entries, length);
}

}  // namespace cubby::detail::sparse

#endif
