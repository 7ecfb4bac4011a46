// Sums a term for each entry of each row, in an order that does not vary from run to run.
//
// Each block takes an equal span of entries and rows, and cuts move back to the start of a row.
// Only a long row is split between spans, and a last step adds its parts.
//
// `Terms` first reads each entry as `stage(entry, column)`, makes that a number in `term(row,
// entry, staged)`, and takes each sum in `finish(row, sum)`. Rows, entries and columns are in range
// even if the matrix is malformed.
#pragma once

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/sparse/detail/entries.cuh>
#include <cubby/sparse/detail/range_sums.cuh>

namespace cubby::detail::sparse {

/// For the arrays of a matrix, which pass through once.
template <class T>
CUBBY_HD T read_once(const T* address) {
#ifdef __CUDA_ARCH__
  return load_streaming(address);
#else
  return *address;
#endif
}

template <class Number>
struct span_sums : partial_sums<Number> {
  /// The split row that ends in the span, or -1.
  i64 ended_row;
};

template <class Pattern, class Terms, bool Splits>
struct row_sums {
  using number = typename Terms::number;
  static constexpr bool splits = Splits;
  static constexpr u32 threads = spmv_threads<Splits>;
  static constexpr u32 items = spmv_items<Splits, sizeof(number)>;
  static constexpr i64 chunk = i64{threads} * items;
  /// Leaves room in a chunk for a cut to move back.
  static constexpr i64 span = chunk - terms_in_order;

  Pattern matrix;
  Terms terms;
  fault_flag fault;
  /// Null unless it `Splits` rows.
  span_sums<number>* partials;
  /// Null unless they have been found beforehand.
  row_cut* cuts;

  template <bool ByWarp = false>
  [[nodiscard]] CUBBY_HD row_cut cut(i64 index) const {
    const i64 position = min(index * span, matrix.length());
    const i64 row = matrix.template rows_before<ByWarp>(position);
    const i64 start = matrix.start(row);
    return {row, Splits && matrix.start(row + 1) - start > terms_in_order ? position - row : start};
  }

  [[nodiscard]] CUBBY_HD auto column(i64 entry, bool& is_sound) const {
    return matrix.checked_column(read_once(matrix.columns + entry), is_sound);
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
    if (!Splits) return;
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
    bool is_sound = true;
    for (i64 row = first.row; row < last.row; ++row) is_sound &= work.matrix.has_sound_offsets(row);
    // Bad offsets could give every span most of the entries.
    i64 entry = is_sound ? first.entry : last.entry;
    const auto sum_of = [&](i64 row) {
      typename Work::number sum{};
      for (const i64 end = min(work.matrix.start(row + 1), last.entry); entry < end; ++entry) {
        const auto staged = work.terms.stage(entry, work.column(entry, is_sound));
        sum = plus(sum, work.terms.term(row, entry, staged));
      }
      return sum;
    };
    for (i64 row = first.row; row < last.row; ++row)
      work.deliver(index, continued, row, sum_of(row));
    work.end_span(index, continued, sum_of(last.row));
    work.fault.raise_unless(is_sound);
  });
}

#ifdef __CUDACC__

template <class Work>
struct find_cut {
  Work work;

  __device__ void operator()(std::size_t index) const {
    work.cuts[index] = work.cut(static_cast<i64>(index));
  }
};

template <class Word>
struct stored_row {
  Word begin;
  Word end;
};

template <class Number>
struct open_row {
  int row;
  Number sum;
};

/// Stages the span's entries from `first` on, as far as one chunk goes, and then gives each row
/// from `carried`'s on a thread. With long rows a warp takes fewer than 32, so that every warp has
/// some. One thread calls `leave_open`. Clears `is_sound` in some thread if the rows' offsets
/// descend or a column is out of range.
template <class Work, class LeaveOpen>
__device__ void sum_chunk(const Work& work, const block_span& own, i64 first,
                          const open_row<typename Work::number>& carried, bool& is_sound,
                          const LeaveOpen& leave_open) {
  using number = typename Work::number;
  using staged_type = decltype(work.terms.stage(0, 0));
  using word = typename decltype(work.matrix)::offset_word;
  constexpr int warps = Work::threads / warp_size;
  __shared__ staged_terms<staged_type, Work::chunk> staged;
  const auto rows = static_cast<int>(clamp(own.last.row - own.first.row, 0, Work::span));
  const auto count = static_cast<int>(clamp(own.last.entry - first, 0, Work::chunk));
  const int per_warp = min(rows / warps + 1, warp_size);
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
  is_sound &= own.last.row - own.first.row == rows;

  // Rows that begin after this chunk get `count + 1`, and so does the end of the span's open row.
  const auto* offsets = work.matrix.offsets + own.first.row;
  const word origin = static_cast<word>(first) + work.matrix.base;
  const auto entries_of = [&](int row) {
    const bool is_taken = lane < per_warp;
    const word begin = is_taken && row <= rows ? static_cast<word>(offsets[row]) : max_value<word>;
    const word end = is_taken && row < rows ? static_cast<word>(offsets[row + 1]) : max_value<word>;
    return stored_row<word>{begin, end};
  };
  const auto local = [&](word offset) {
    return static_cast<int>(min(max(offset, origin) - origin, count + 1));
  };
  int row = carried.row + static_cast<int>(threadIdx.x / warp_size) * per_warp + lane;
  stored_row<word> stored = entries_of(row);
  if (rows > 2 * warps * per_warp) prefetch_block<Work::threads>(offsets, rows * sizeof *offsets);
  if (count > 0) {
    const auto entry = [&](u32 i) {
      return first + min(i * Work::threads + threadIdx.x, count - 1);
    };
    typename decltype(work.matrix)::column_type columns[Work::items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Work::items; ++i) columns[i] = work.column(entry(i), is_sound);
    // Without this, the compiler saves registers by waiting for one column after another.
    if (!Work::splits && sizeof(number) > 4) __syncwarp();
    staged_type items[Work::items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Work::items; ++i) items[i] = work.terms.stage(entry(i), columns[i]);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Work::items; ++i) staged[i * Work::threads + threadIdx.x] = items[i];
  }
  const i64 continued = work.continued_row(own.first, own.last);
  __syncthreads();

  CUBBY_DETAIL_NO_UNROLL
  for (; __any_sync(full_mask, row <= rows) != 0; row += warps * per_warp) {
    is_sound &= stored.begin <= stored.end;
    const int begin = local(stored.begin);
    const int end = local(stored.end);
    stored = entries_of(row + warps * per_warp);
    number sum = range_sums(number{}, begin, min(end, count), [&](int i, u32 owner) {
      return work.terms.term(own.first.row + (row - lane) + owner, first + i, staged[i]);
    });
    if (first != own.first.entry && row == carried.row) sum = plus(carried.sum, sum);
    if (end <= count) {
      work.deliver(blockIdx.x, continued, own.first.row + row, sum);
    } else if (begin <= count) {
      leave_open(open_row<number>{row, sum}, continued);
    }
  }
}

/// With long rows split, a span is one chunk.
template <class Work>
__global__ void __launch_bounds__(Work::threads,
                                  resident_blocks(Work::threads, spmv_threads_per_sm))
    sum_split_rows_kernel(Work work) {
  bool is_sound = check_ends_once(work.matrix);
  const block_span own =
      work.cuts != nullptr
          ? block_span{work.cuts[blockIdx.x], work.cuts[blockIdx.x + 1]}
          : find_block_span([&](i64 index) { return work.template cut<true>(index); });
  // Bad offsets might leave no row open.
  if (threadIdx.x == 0) work.partials[blockIdx.x] = {{}, -1};
  sum_chunk(work, own, own.first.entry, {}, is_sound, [&](const auto& open, i64 continued) {
    work.end_span(blockIdx.x, continued, open.sum);
  });
  work.fault.raise_unless(is_sound);
}

template <class Work>
__global__ void __launch_bounds__(Work::threads, whole_row_blocks(sizeof(typename Work::number)))
    sum_whole_rows_kernel(Work work) {
  __shared__ open_row<typename Work::number> carried;
  if (threadIdx.x == 0) carried = {};
  bool is_sound = check_ends_once(work.matrix);
  const block_span own = find_block_span([&](i64 index) { return work.template cut<true>(index); });
  for (i64 first = own.first.entry;; first += Work::chunk) {
    const auto earlier = carried;
    sum_chunk(work, own, first, earlier, is_sound, [&](const auto& open, i64) { carried = open; });
    if (first + Work::chunk >= own.last.entry) break;
    __syncthreads();
  }
  work.fault.raise_unless(is_sound);
}

template <class Work>
void sum_spans(const call<device_space>& call, const Work& work, std::size_t spans) {
  if constexpr (Work::splits) {
    if (work.cuts != nullptr) for_each_index(call, spans + 1, find_cut<Work>{work});
    launch(call, sum_split_rows_kernel<Work>, {spans, Work::threads}, work);
  } else {
    launch(call, sum_whole_rows_kernel<Work>, {spans, Work::threads}, work);
  }
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_spans)
#endif

/// Queues the work. A small matrix with too few columns for a long row takes one kernel and no
/// scratch.
template <class Space, class View, class Terms>
void sum_rows(const call<Space>& call, const View& matrix, const Terms& terms, fault_flag fault,
              const non_deduced<resource_ptr<Space>>& resource) {
  if (matrix.rows() == 0) return;
  using Whole = row_sums<decltype(pattern_of(matrix)), Terms, false>;
  using Split = row_sums<decltype(pattern_of(matrix)), Terms, true>;
  using Partial = span_sums<typename Terms::number>;
  const std::size_t length = matrix.rows() + matrix.nnz();
  const bool is_large = length > longest_searched_in_blocks;
  const bool splits = is_large || min(matrix.cols(), matrix.nnz()) > longest_whole_row;
  const std::size_t spans = ceil_div(length, splits ? Split::span : Whole::span);
  if (!splits)
    return sum_spans(call, Whole{pattern_of(matrix), terms, fault, nullptr, nullptr}, spans);

  const bool cuts_first = is_device<Space> && is_large;
  arena_layout arena;
  arena.add<Partial>(spans);
  const std::size_t cuts = arena.add<row_cut>(cuts_first ? spans + 1 : 0);
  const auto scratch = allocate<std::byte>(call, arena.bytes(), resource);
  const Split work{pattern_of(matrix), terms, fault, at_offset<Partial>(scratch.data(), 0),
                   cuts_first ? at_offset<row_cut>(scratch.data(), cuts) : nullptr};
  sum_spans(call, work, spans);
  finish_crossing_ranges(call, work, spans);
}

}  // namespace cubby::detail::sparse
