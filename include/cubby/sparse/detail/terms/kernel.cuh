// The multiway merge on the device, in one pass.
//
// A term is one scaled matrix of the sum. A block concatenates its terms' entries into the slots of
// a tile, and gives each the key (row, column, slot). Rounds of pairwise merges, as in a merge
// sort, then bring the entries with equal (row, column) together, in the order of the terms.
#pragma once

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/core/detail/parallel/merge_path.cuh>
#include <cubby/sparse/detail/terms/partition.cuh>

#ifdef __CUDACC__

namespace cubby::detail::sparse {

template <class T, class Index, class Offset>
class term_merger {
  using number = compute_type<T>;
  static constexpr u32 slot_bits = 12;
  static constexpr u32 slot_mask = (1U << slot_bits) - 1;
  static_assert(term_tile < slot_mask && max_terms << slot_bits <= 1U << 16);
  static_assert(merged_column_bits + 2 * slot_bits == 64);

 public:
  /// A term's pointers, offset so that a slot indexes them.
  struct staged_term {
    const Offset* offsets;
    const Index* columns;
    const T* values;
    number factor;
    i64 origin;
    u32 base;
  };

  struct storage {
    /// From the top: 12 bits of row within the tile, the column, and 12 bits of slot.
    u64 keys[term_tile + 1];
    /// Each slot's term in the high bits, and its row in the low ones.
    u16 labels[term_tile];
    /// Where each entry of the result begins among the sorted keys.
    u16 heads[term_tile + 1];
    /// Each term's first slot.
    int starts[max_terms + 1];
    staged_term terms[max_terms];
    u32 warp_labels[term_threads / warp_size];
    u64 entries_before;
  };

  __device__ term_merger(const term_list<T, Index, Offset>& list, const term_tiles& tiles,
                         std::size_t tile, storage& shared)
      : shared_(shared), terms_(list.count), first_row_(tiles.row(tile)) {
    const i64 rows = tiles.row(tile + 1) - first_row_;
    canonical_ = rows >= 0 && rows <= term_tile;
    if (threadIdx.x < warp_size) stage_terms(list, tiles, tile);
    for (u32 k = threadIdx.x; k < term_tile; k += term_threads) shared.labels[k] = 0;
    if (__syncthreads_and(canonical_) == 0) {
      canonical_ = false;
      return;
    }
    rows_ = static_cast<int>(rows);
    entries_ = shared.starts[terms_];
    label_slots();
    make_keys(list.cols());
  }

  /// Returns the number of entries in the result.
  __device__ u32 merge() {
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x + 1; i < term_items; ++i, k += term_threads) {
      // Within a term, (row, column) must strictly ascend. The slot bits do not count.
      if (static_cast<int>(k) < entries_ && (shared_.keys[k - 1] | slot_mask) >= shared_.keys[k])
        canonical_ &= term_at(k - 1) != term_at(k);
    }
    canonical_ = __syncthreads_and(canonical_) != 0;
    if (!canonical_) return rows_ = 0;
    for (u32 width = 1; width < terms_; width *= 2) merge_round(width);
    return find_heads();
  }

  [[nodiscard]] __device__ bool canonical() const { return canonical_; }

  __device__ void write(u32 count, u64* states, const merge_output<T, Index, Offset>& out,
                        merge_status* status) {
    publish_count(states, count);
    if (threadIdx.x < warp_size) {
      const u64 found = look_back(states, count, status);
      if (threadIdx.x == 0) shared_.entries_before = found;
    }
    __syncthreads();
    const u64 before = shared_.entries_before;
    const u32 kept = out.count_that_fits(before, count);
    for (u32 entry = threadIdx.x; entry < kept; entry += term_threads) {
      const u32 end = shared_.heads[entry + 1];
      auto sum = additive_identity<number>();

      for (u32 k = shared_.heads[entry]; k < end; ++k) {
        const u32 slot = shared_.keys[k] & slot_mask;
        const staged_term& term = shared_.terms[term_at(slot)];
        sum = add_term(sum, term_at(slot), term.factor, term.values[slot]);
      }
      out.columns[before + entry] =
          static_cast<Index>(shared_.keys[shared_.heads[entry]] << slot_bits >> 2 * slot_bits);
      out.values[before + entry] = from_compute<T>(sum);
    }
    for (u32 row = threadIdx.x; row < static_cast<u32>(rows_); row += term_threads) {
      const u32 end = partition_point(0U, count, [&](u32 entry) {
        return shared_.keys[shared_.heads[entry]] >> (64 - slot_bits) <= row;
      });
      out.offsets[first_row_ + row + 1] = out.offset_for(before + end);
    }
    if (grid_thread_rank() == 0) out.offsets[0] = out.offset_for(0);
  }

 private:
  [[nodiscard]] __device__ u32 term_at(u32 slot) const { return shared_.labels[slot] >> slot_bits; }

  /// Each lane of the first warp loads one term.
  __device__ void stage_terms(const term_list<T, Index, Offset>& list, const term_tiles& tiles,
                              std::size_t tile) {
    const u32 t = min(threadIdx.x, terms_ - 1);
    const i64 first = tiles.entry(tile, t);
    const i64 count = threadIdx.x < terms_ ? tiles.entry(tile + 1, t) - first : 0;
    const u32 end = inclusive_warp_sum(static_cast<u32>(clamp(count, 0, term_tile + 1)));
    canonical_ &= count >= 0 && end <= term_tile;
    if (threadIdx.x == 0) shared_.starts[0] = 0;
    if (threadIdx.x >= terms_) return;
    shared_.starts[t + 1] = static_cast<int>(end);
    const auto& term = list.terms[t];
    const i64 origin = first + count - end;
    shared_.terms[t] = {term.matrix.offsets + first_row_ + 1,
                        term.matrix.columns + origin,
                        term.values + origin,
                        term.factor.get(),
                        origin + term.matrix.base,
                        term.matrix.base};
  }

  /// Labels the first slot of each row of each term, and then fills in the rest by a max-scan.
  __device__ void label_slots() {
    constexpr u32 warps = term_threads / warp_size;
    // With few terms, several warps work on each.
    const u32 warps_per_term = max(warps / terms_, 1);
    const u32 warp = threadIdx.x / warp_size;
    for (u32 t = warp / warps_per_term; t < terms_; t += warps) {
      const staged_term& term = shared_.terms[t];
      const int begin = shared_.starts[t];
      const int end = shared_.starts[t + 1];
      const auto rank = static_cast<int>(warp % warps_per_term * warp_size + lane_id());
      const auto step = static_cast<int>(warps_per_term * warp_size);
      for (int k = begin + rank * 8; k < end; k += step * 8) {
        prefetch_to_l2(term.columns + k);
        prefetch_to_l2(term.values + k);
      }
      for (int row = rank; row <= rows_; row += step) {
        const i64 from = row == 0 ? begin : term.offsets[row - 1] - term.origin;
        const i64 to = row == rows_ ? end : term.offsets[row] - term.origin;
        const bool is_valid = begin <= from && from <= to && to <= end;
        canonical_ &= is_valid;
        if (is_valid && from < to) shared_.labels[from] = static_cast<u16>(t << slot_bits | row);
      }
    }
    if (__syncthreads_and(canonical_) == 0) {
      canonical_ = false;
      entries_ = 0;
    }

    u32 labels[term_items];
    u32 latest = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < term_items; ++i)
      labels[i] = latest = max(latest, shared_.labels[threadIdx.x * term_items + i]);
    const u32 marked = __ballot_sync(full_mask, latest != 0);
    const u32 below = marked & lanemask_lt();
    u32 earlier = shuffle(full_mask, latest, 31 - __clz(static_cast<int>(below | 1)));
    if (below == 0) earlier = 0;
    if (lane_id() == warp_size - 1) shared_.warp_labels[warp] = max(earlier, latest);
    __syncthreads();
    for (u32 other = 0; other < warp; ++other) earlier = max(earlier, shared_.warp_labels[other]);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < term_items; ++i)
      shared_.labels[threadIdx.x * term_items + i] = static_cast<u16>(max(earlier, labels[i]));
    __syncthreads();
  }

  __device__ void make_keys(u64 cols) {
    if (entries_ == 0) return;
    uint_of<sizeof(Index)> columns[term_items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < term_items; ++i) {
      const u32 k = min(i * term_threads + threadIdx.x, entries_ - 1);
      const staged_term& term = shared_.terms[term_at(k)];
      columns[i] = static_cast<uint_of<sizeof(Index)>>(term.columns[k]) - term.base;
    }
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0, k = threadIdx.x; i < term_items; ++i, k += term_threads) {
      canonical_ &= columns[i] < cols;
      shared_.keys[k] =
          u64{shared_.labels[k]} << (64 - slot_bits) | u64{columns[i]} << slot_bits | k;
    }
    __syncthreads();
  }

  /// One merge-sort round: merges adjacent pairs of sorted runs, each of `width` terms.
  __device__ void merge_round(u32 width) {
    const u64* keys = shared_.keys;
    const int first = min(static_cast<int>(threadIdx.x * term_items), entries_);
    const int count = min(entries_ - first, term_items);
    u32 pair = count == 0 ? 0 : term_at(first) & ~(2 * width - 1);
    int a = shared_.starts[pair];
    int a_end = shared_.starts[min(pair + width, terms_)];
    int b_end = shared_.starts[min(pair + 2 * width, terms_)];
    const int from_a =
        count == 0 ? 0 : merge_path(first - a, a_end - a, b_end - a_end, [&](int i, int j) {
          return keys[a + i] < keys[a_end + j];
        });
    int b = count == 0 ? a_end : a_end + first - a - from_a;
    a += from_a;

    const auto key_at = [&](int k, int end) { return k < end ? keys[k] : max_value<u64>; };
    u64 next_a = key_at(a, a_end);
    u64 next_b = key_at(b, b_end);
    u64 merged[term_items];
    CUBBY_DETAIL_UNROLL
    for (int i = 0; i < static_cast<int>(term_items); ++i) {
      if (first + i == b_end && i < count) {
        pair = term_at(a = b_end) & ~(2 * width - 1);
        b = a_end = shared_.starts[min(pair + width, terms_)];
        b_end = shared_.starts[min(pair + 2 * width, terms_)];
        next_a = key_at(a, a_end);
        next_b = key_at(b, b_end);
      }
      const bool takes_a = next_a < next_b;
      merged[i] = takes_a ? next_a : next_b;
      a += takes_a ? 1 : 0;
      b += takes_a ? 0 : 1;
      const u64 next = key_at(takes_a ? a : b, takes_a ? a_end : b_end);
      if (takes_a) {
        next_a = next;
      } else {
        next_b = next;
      }
    }
    __syncthreads();
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < term_items; ++i) shared_.keys[threadIdx.x * term_items + i] = merged[i];
    __syncthreads();
  }

  /// Fills `heads` with the first key of each distinct (row, column), and returns their number.
  __device__ u32 find_heads() {
    const u32 first = threadIdx.x * term_items;
    u64 previous = first == 0 ? max_value<u64> : shared_.keys[first - 1] >> slot_bits;
    u32 heads = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < term_items; ++i) {
      const u64 position = shared_.keys[first + i] >> slot_bits;
      if (static_cast<int>(first + i) < entries_ && position != previous) heads |= 1U << i;
      previous = position;
    }
    const block_sums sums = scan_block<term_threads>(popcount(heads));
    for (u32 entry = sums.before; heads != 0; heads &= heads - 1)
      shared_.heads[entry++] = static_cast<u16>(first + countr_zero(heads));
    if (threadIdx.x == 0) shared_.heads[sums.total] = static_cast<u16>(entries_);
    return sums.total;
  }

  storage& shared_;
  u32 terms_;
  i64 first_row_;
  int rows_ = 0;
  int entries_ = 0;

  bool canonical_;
};

/// Stratified sampling: one random tile from each of `samples` equal ranges, so that a periodic
/// pattern does not bias the estimate.
__device__ inline std::size_t sampled_tile(u32 sample, u32 samples, std::size_t tiles) {
  return (sample * tiles + fast_range(mix(sample), static_cast<u32>(tiles))) / samples;
}

/// If `samples` is not null, each block only counts the result of one sampled tile.
template <class T, class Index, class Offset>
__global__ void __launch_bounds__(term_threads, resident_blocks(term_threads, term_threads_per_sm))
    merge_terms_kernel(const __grid_constant__ term_list<T, Index, Offset> list, term_tiles tiles,
                       merge_output<T, Index, Offset> out, u32* samples, merge_status* status) {
  using merger_type = term_merger<T, Index, Offset>;
  __shared__ typename merger_type::storage shared;
  const std::size_t tile =
      samples == nullptr ? blockIdx.x : sampled_tile(blockIdx.x, gridDim.x, tiles.count);
  merger_type merger(list, tiles, tile, shared);
  const u32 count = merger.merge();
  if (!merger.canonical() && threadIdx.x == 0) status->not_canonical = 1;
  if (samples == nullptr) return merger.write(count, tiles.states, out, status);
  if (threadIdx.x == 0) samples[blockIdx.x] = count;
}

template <class T, class Index, class Offset>
void count_term_tiles(const call<device_space>& call, const term_list<T, Index, Offset>& list,
                      const term_tiles& tiles, u32* samples, merge_status* status) {
  if (samples == nullptr) return;
  launch(call, merge_terms_kernel<T, Index, Offset>,
         {min(tiles.count, sampled_tiles), term_threads}, list, tiles, {}, samples, status);
}

template <class T, class Index, class Offset>
void merge_term_tiles(const call<device_space>& call, const term_list<T, Index, Offset>& list,
                      const term_tiles& tiles, const merge_output<T, Index, Offset>& out,
                      merge_status* status) {
  launch(call, merge_terms_kernel<T, Index, Offset>, {tiles.count, term_threads}, list, tiles, out,
         nullptr, status);
}

}  // namespace cubby::detail::sparse

#endif
