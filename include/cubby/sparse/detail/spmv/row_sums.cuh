// Sums a term for each entry of each row, in an order that does not vary from run to run.
//
// Each block takes an equal span of entries and rows, and cuts move back to the start of a row.
// Only a long row is split between spans, and a last step adds its parts.
//
// `Terms` first reads each entry as `stage(entry)`, makes that a number in `term(row, entry,
// staged)`, and takes each sum in `finish(row, sum)`.
#pragma once

#include <cubby/sparse/detail/entries.cuh>
#include <cubby/sparse/detail/range_sums.cuh>

namespace cubby::detail {

template <class Number>
struct span_sums : partial_sums<Number> {
  /// The split row that ends in the span, or -1.
  i64 ended_row;
};

template <class Pattern, class Terms>
struct row_sums {
  using number = typename Terms::number;

  Pattern matrix;
  Terms terms;
  i64 span;
  /// Null if no row is split.
  span_sums<number>* partials;

  /// On the device a whole warp calls it.
  [[nodiscard]] CUBBY_HD row_cut cut(i64 index) const {
    const i64 position = lesser(index * span, matrix.length());
    const i64 row = matrix.rows_before(position);
    const i64 start = matrix.start(row);
    const bool splits = partials != nullptr && matrix.start(row + 1) - start > spmv_chunk;
    return {row, splits ? position - row : start};
  }

  /// The row that the span from `first` to `last` ends but does not begin, or -1.
  [[nodiscard]] CUBBY_HD i64 continued_row(const row_cut& first, const row_cut& last) const {
    return first.row < last.row && first.entry > matrix.start(first.row) ? first.row : -1;
  }

  CUBBY_HD void deliver(i64 index, i64 continued, i64 row, const number& sum) const {
    if (row == continued) {
      partials[index].first = sum;
    } else {
      terms.finish(row, sum);
    }
  }

  CUBBY_HD void end_span(i64 index, i64 continued, const number& open_row) const {
    if (partials == nullptr) return;
    partials[index].last = open_row;
    partials[index].ended_row = continued;
  }

  [[nodiscard]] CUBBY_HD tile_range crossing(i64 index) const {
    const i64 row = partials[index].ended_row;
    if (row < 0 || row >= matrix.rows) return {};
    return {(matrix.start(row) + row) / span, index};
  }
  [[nodiscard]] CUBBY_HD number partial(i64 index) const { return partials[index].last; }
  CUBBY_HD void finish_crossing(i64 index, const number& earlier) const {
    terms.finish(partials[index].ended_row, plus(earlier, partials[index].first));
  }
};

template <class Work>
void sum_spans(const call<host_space>&, const Work& work, std::size_t spans) {
  for_each_task(spans, [&](std::size_t task) {
    const auto index = static_cast<i64>(task);
    const row_cut first = work.cut(index);
    const row_cut last = work.cut(index + 1);
    const i64 continued = work.continued_row(first, last);
    i64 entry = first.entry;
    const auto sum_of = [&](i64 row) {
      typename Work::number sum{};
      for (const i64 end = lesser(work.matrix.start(row + 1), last.entry); entry < end; ++entry)
        sum = plus(sum, work.terms.term(row, entry, work.terms.stage(entry)));
      return sum;
    };
    for (i64 row = first.row; row < last.row; ++row)
      work.deliver(index, continued, row, sum_of(row));
    work.end_span(index, continued, sum_of(last.row));
  });
}

#ifdef __CUDACC__

/// Stages a chunk of entries at a time, and then gives each of its rows a thread. With long rows a
/// warp takes fewer than 32, so that every warp has some.
template <class Work>
__global__ void __launch_bounds__(spmv_threads, SPMV_BLOCKS) sum_spans_kernel(Work work) {
  using number = typename Work::number;
  using staged_type = decltype(work.terms.stage(0));
  __shared__ staged_terms<staged_type, spmv_chunk> staged;
  // The row that the last chunk left open.
  __shared__ int open_row;
  __shared__ number open_sum;
  if (threadIdx.x == 0) {
    open_row = 0;
    open_sum = {};
  }
  const block_span own = find_block_span([&](i64 index) { return work.cut(index); });
  const i64 continued = work.continued_row(own.first, own.last);
  const auto rows = static_cast<int>(clamped(own.last.row - own.first.row, 0, work.span));
  prefetch_block<spmv_threads>(work.matrix.offsets + own.first.row,
                               rows * sizeof *work.matrix.offsets);

  constexpr int warps = spmv_threads / warp_size;
  const auto chunks = static_cast<int>(work.span / spmv_chunk + 1);
  const int per_warp = lesser(rows / (chunks * warps) + 2, warp_size);
  const int lane = static_cast<int>(threadIdx.x % warp_size);
  const int warps_slot = static_cast<int>(threadIdx.x / warp_size) * per_warp;

  for (i64 first = own.first.entry;; first += spmv_chunk) {
    const auto count = static_cast<int>(clamped(own.last.entry - first, 0, spmv_chunk));
    const bool is_last = first + spmv_chunk >= own.last.entry;
    // Rows that begin after this chunk get `count + 1`, and so does the end of the span's open row.
    const auto local_start = [&](int row) {
      if (lane >= per_warp || row > rows) return count + 1;
      return static_cast<int>(
          clamped(work.matrix.start(own.first.row + row) - first, 0, count + 1));
    };
    const int carried_row = open_row;
    const number carried_sum = open_sum;
    int row = carried_row + warps_slot + lane;
    int begin = local_start(row);
    int end = local_start(row + 1);
    if (count > 0) {
      staged_type items[spmv_items];
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < spmv_items; ++i)
        items[i] = work.terms.stage(first + lesser(i * spmv_threads + threadIdx.x, count - 1));
      if (!is_last && PREFETCH)
        work.terms.prefetch(
            first + spmv_chunk,
            static_cast<u32>(lesser(own.last.entry - first - spmv_chunk, spmv_chunk)));
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < spmv_items; ++i) staged[i * spmv_threads + threadIdx.x] = items[i];
    }
    __syncthreads();

    for (; __any_sync(all_lanes, begin <= count) != 0; row += warps * per_warp) {
      const int next_begin = local_start(row + warps * per_warp);
      const int next_end = local_start(row + warps * per_warp + 1);
      number sum = range_sums(number{}, begin, lesser(end, count), [&](int i, u32 owner) {
        return work.terms.term(own.first.row + (row - lane) + owner, first + i, staged[i]);
      });
      if (row == carried_row) sum = plus(carried_sum, sum);
      if (end <= count) {
        work.deliver(blockIdx.x, continued, own.first.row + row, sum);
      } else if (begin <= count) {
        open_row = row;
        open_sum = sum;
      }
      begin = next_begin;
      end = next_end;
    }
    __syncthreads();
    if (is_last) break;
  }
  if (threadIdx.x == 0) work.end_span(blockIdx.x, continued, open_sum);
}

template <class Work>
void sum_spans(const call<device_space>& call, const Work& work, std::size_t spans) {
  launch(call, sum_spans_kernel<Work>, {spans, spmv_threads}, work);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_spans)
#endif

/// Queues the work. A matrix with too few columns for a long row takes one kernel and no scratch.
template <class Space, class View, class Terms>
void sum_rows(const call<Space>& call, const View& matrix, const Terms& terms,
              const non_deduced<resource_ptr<Space>>& resource) {
  if (matrix.rows() == 0) return;
  const std::size_t length = matrix.rows() + matrix.nnz();
  const std::size_t spans = ceil_div(length, spmv_span(length));
  const bool splits = lesser(matrix.cols(), matrix.nnz()) > longest_whole_row;
  auto partials = allocate<span_sums<typename Terms::number>>(call, splits ? spans : 0, resource);
  const row_sums<decltype(pattern_of(matrix)), Terms> work{pattern_of(matrix), terms,
                                                           spmv_span(length), partials.data()};
  sum_spans(call, work, spans);
  if (splits) finish_crossing_ranges(call, work, spans);
}

}  // namespace cubby::detail
