// A deterministic, merge-path reduction of each row, for SpMV and for the diagonal.
//
// Each block takes an equal tile of entries and rows, whose start is moved back to the start of its
// row. Only a long row is split between tiles, and a fix-up pass adds its parts.
//
// `Terms` loads each entry with `stage(entry, column)`, makes a summand of that with `term(row,
// entry, staged)`, and stores a sum with `finish(row, sum)`. Rows, entries and columns are in range
// even if the matrix is malformed.
#pragma once

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/sparse/detail/entries.cuh>
#include <cubby/sparse/detail/segmented_sum.cuh>

namespace cubby::detail::sparse {

/// A streaming load, for the matrix's arrays.
template <class T>
CUBBY_HD T load_evict_first(const T* address) {
#ifdef __CUDA_ARCH__
  return load_streaming(address);
#else
  return *address;
#endif
}

template <class Number>
struct row_partials : partial_sums<Number> {
  /// The split row that ends in the tile, or -1.
  i64 ended_row;
};

template <class Pattern, class Terms, bool Splits>
struct row_sums {
  using number = typename Terms::number;
  static constexpr bool splits = Splits;
  static constexpr u32 threads = spmv_threads<Splits>;
  static constexpr u32 items = spmv_items<Splits, sizeof(number)>;
  /// The entries that a block stages in shared memory at a time.
  static constexpr i64 chunk = i64{threads} * items;
  /// The distance between tiles. It leaves room in a chunk for a tile's start to move back.
  static constexpr i64 stride = chunk - max_serial_segment;

  Pattern matrix;
  Terms terms;
  error_flag error;
  /// One for each tile. Null if no row is split.
  row_partials<number>* partials;
  /// The tiles' starts, or null if each block searches for its own.
  path_coord* tile_starts;
  /// Only a plan knows this.
  bool is_scattered = false;

  template <bool ByWarp = false>
  [[nodiscard]] CUBBY_HD path_coord tile_start(i64 index) const {
    const i64 position = min(index * stride, matrix.length());
    const i64 row = matrix.template rows_before<ByWarp>(position);
    const i64 start = matrix.start(row);
    return {row,
            Splits && matrix.start(row + 1) - start > max_serial_segment ? position - row : start};
  }

  [[nodiscard]] CUBBY_HD auto column(i64 /*tile*/, i64 entry, bool& is_valid) const {
    return matrix.checked_column(load_evict_first(matrix.columns + entry), is_valid);
  }

  /// The row that ends in the tile [first, last) but began in an earlier one, or -1.
  [[nodiscard]] CUBBY_HD i64 continued_row(const path_coord& first, const path_coord& last) const {
    return first.row < last.row && first.entry > matrix.start(first.row) ? first.row : -1;
  }

  CUBBY_HD void store_sum(i64 index, i64 continued, i64 row, const number& sum) const {
    if (row == continued) {
      partials[index].first = sum;
    } else {
      terms.finish(row, sum);
    }
  }

  CUBBY_HD void finish_tile(i64 index, i64 continued, const number& carry) const {
    if (partials == nullptr) return;
    partials[index].last = carry;
    partials[index].ended_row = continued;
  }

  /// For `fixup_segments`: the earlier tiles that hold parts of the split row ending in this one.
  [[nodiscard]] CUBBY_HD tile_range fixup_tiles(i64 index) const {
    const i64 row = partials[index].ended_row;
    if (row < 0 || row >= matrix.rows) return {};
    return {(matrix.start(row) + row) / stride, index};
  }
  [[nodiscard]] CUBBY_HD number partial(i64 index) const { return partials[index].last; }
  CUBBY_HD void fixup(i64 index, const number& earlier) const {
    terms.finish(partials[index].ended_row, plus(earlier, partials[index].first));
  }
};

template <class Work>
struct find_tile_start {
  Work work;

  CUBBY_HD void operator()(std::size_t index) const {
    work.tile_starts[index] = work.tile_start(static_cast<i64>(index));
  }
};

template <class Work>
void sum_row_tiles(const call<host_space>&, const Work& work, std::size_t tiles) {
  for_each_task(tiles, [&](std::size_t task) {
    const auto index = static_cast<i64>(task);
    const path_coord first = work.tile_start(index);
    const path_coord last = work.tile_start(index + 1);
    const i64 continued = work.continued_row(first, last);
    bool is_valid = true;
    for (i64 row = first.row; row < last.row; ++row) is_valid &= work.matrix.has_valid_offsets(row);
    // Skip the entries if the offsets are bad, or every tile might traverse most of the matrix.
    i64 entry = is_valid ? first.entry : last.entry;
    const auto sum_of = [&](i64 row) {
      typename Work::number sum{};
      for (const i64 end = min(work.matrix.start(row + 1), last.entry); entry < end; ++entry) {
        const auto staged = work.terms.stage(entry, work.column(index, entry, is_valid));
        sum = plus(sum, work.terms.term(row, entry, staged));
      }
      return sum;
    };
    for (i64 row = first.row; row < last.row; ++row)
      work.store_sum(index, continued, row, sum_of(row));
    work.finish_tile(index, continued, sum_of(last.row));
    work.error.set_unless(is_valid);
  });
}

#ifdef __CUDACC__

template <class Word>
struct row_extent {
  Word begin;
  Word end;
};

template <class Number>
struct row_carry {
  int row;
  Number sum;
};

/// Loads one chunk of the tile's entries, from `first` on, into shared memory. Then sums the rows
/// from `carried.row` on, a thread for each. If rows are long, a warp takes fewer than 32, so that
/// every warp has work.
///
/// One thread calls `carry_out` with the row that is unfinished. Some thread clears `is_valid` if
/// offsets decrease or a column is out of range.
template <class Work, class CarryOut>
__device__ void sum_chunk(const Work& work, const tile_bounds& tile, i64 first,
                          const row_carry<typename Work::number>& carried, bool& is_valid,
                          const CarryOut& carry_out) {
  using number = typename Work::number;
  using staged_type = decltype(work.terms.stage(0, 0));
  using word = typename decltype(work.matrix)::offset_word;
  constexpr int warps = Work::threads / warp_size;
  __shared__ padded_array<staged_type, Work::chunk> staged;
  const auto rows = static_cast<int>(clamp(tile.last.row - tile.first.row, 0, Work::stride));
  const auto count = static_cast<int>(clamp(tile.last.entry - first, 0, Work::chunk));
  const int per_warp = min(rows / warps + 1, warp_size);
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
  is_valid &= tile.last.row - tile.first.row == rows;

  // `local` maps to `count + 1` both an offset past this chunk and the end of the tile's unfinished
  // row.
  const auto* offsets = work.matrix.offsets + tile.first.row;
  const word origin = static_cast<word>(first) + work.matrix.base;
  const auto entries_of = [&](int row) {
    const bool is_taken = lane < per_warp;
    const word begin = is_taken && row <= rows ? static_cast<word>(offsets[row]) : max_value<word>;
    const word end = is_taken && row < rows ? static_cast<word>(offsets[row + 1]) : max_value<word>;
    return row_extent<word>{begin, end};
  };
  const auto local = [&](word offset) {
    return static_cast<int>(min(max(offset, origin) - origin, count + 1));
  };
  int row = carried.row + static_cast<int>(threadIdx.x / warp_size) * per_warp + lane;
  row_extent<word> stored = entries_of(row);
  if (rows > 2 * warps * per_warp) prefetch_block<Work::threads>(offsets, rows * sizeof *offsets);
  if (count > 0) {
    const auto entry = [&](u32 i) {
      return first + min(i * Work::threads + threadIdx.x, count - 1);
    };
    typename decltype(work.matrix)::column_type columns[Work::items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Work::items; ++i) columns[i] = work.column(blockIdx.x, entry(i), is_valid);
    // Without this, the compiler serialises the column loads to save registers.
    if (!Work::splits && sizeof(number) > 4) __syncwarp();
    staged_type items[Work::items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Work::items; ++i) items[i] = work.terms.stage(entry(i), columns[i]);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < Work::items; ++i) staged[i * Work::threads + threadIdx.x] = items[i];
  }
  const i64 continued = work.continued_row(tile.first, tile.last);
  __syncthreads();

  CUBBY_DETAIL_NO_UNROLL
  for (; __any_sync(full_mask, row <= rows) != 0; row += warps * per_warp) {
    is_valid &= stored.begin <= stored.end;
    const int begin = local(stored.begin);
    const int end = local(stored.end);
    stored = entries_of(row + warps * per_warp);
    number sum = warp_segment_sums(number{}, begin, min(end, count), [&](int i, u32 owner) {
      return work.terms.term(tile.first.row + (row - lane) + owner, first + i, staged[i]);
    });
    if (first != tile.first.entry && row == carried.row) sum = plus(carried.sum, sum);
    if (end <= count) {
      work.store_sum(blockIdx.x, continued, tile.first.row + row, sum);
    } else if (begin <= count) {
      carry_out(row_carry<number>{row, sum}, continued);
    }
  }
}

/// Splits long rows, so a tile is one chunk.
template <class Work>
__global__ void __launch_bounds__(Work::threads,
                                  resident_blocks(Work::threads, spmv_threads_per_sm))
    sum_split_rows_kernel(Work work) {
  bool is_valid = check_ends_once(work.matrix);
  const tile_bounds tile =
      work.tile_starts != nullptr
          ? tile_bounds{work.tile_starts[blockIdx.x], work.tile_starts[blockIdx.x + 1]}
          : find_tile_bounds([&](i64 index) { return work.template tile_start<true>(index); });
  // With bad offsets, no thread might call `carry_out`.
  if (threadIdx.x == 0 && work.partials != nullptr) work.partials[blockIdx.x] = {{}, -1};
  sum_chunk(work, tile, tile.first.entry, {}, is_valid, [&](const auto& carry, i64 continued) {
    work.finish_tile(blockIdx.x, continued, carry.sum);
  });
  work.error.set_unless(is_valid);
}

/// Never splits a row, so a block may loop over several chunks.
template <class Work>
__global__ void __launch_bounds__(Work::threads, whole_row_blocks(sizeof(typename Work::number)))
    sum_whole_rows_kernel(Work work) {
  __shared__ row_carry<typename Work::number> carried;
  if (threadIdx.x == 0) carried = {};
  bool is_valid = check_ends_once(work.matrix);
  const tile_bounds tile =
      find_tile_bounds([&](i64 index) { return work.template tile_start<true>(index); });
  for (i64 first = tile.first.entry;; first += Work::chunk) {
    const auto earlier = carried;
    const bool is_last = first + Work::chunk >= tile.last.entry;
    sum_chunk(work, tile, first, earlier, is_valid, [&](const auto& carry, i64) {
      if (!is_last) carried = carry;
    });
    if (is_last) break;
    __syncthreads();
  }
  work.error.set_unless(is_valid);
}

template <class Work>
void sum_row_tiles(const call<device_space>& call, const Work& work, std::size_t tiles) {
  if constexpr (Work::splits) {
    launch_shape shape{tiles, Work::threads};
    if (work.is_scattered) shape.shared_percent = scattered_shared_percent;
    launch(call, sum_split_rows_kernel<Work>, shape, work);
  } else {
    launch(call, sum_whole_rows_kernel<Work>, {tiles, Work::threads}, work);
  }
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_row_tiles)
#endif

/// A small matrix with too few columns for a long row takes one kernel and no scratch.
template <class Pattern>
bool splits_rows(const Pattern& matrix) {
  return static_cast<u64>(matrix.length()) > max_block_search_length ||
         min(u64{matrix.cols}, matrix.nnz) > max_unsplit_row;
}

/// Queues the work.
template <class Space, class Pattern, class Terms>
void sum_rows(const call<Space>& call, const Pattern& matrix, const Terms& terms, error_flag error,
              const non_deduced<resource_ptr<Space>>& resource) {
  if (matrix.rows == 0) return;
  using Whole = row_sums<Pattern, Terms, false>;
  using Split = row_sums<Pattern, Terms, true>;
  using Partial = row_partials<typename Terms::number>;
  const auto length = static_cast<std::size_t>(matrix.length());
  const bool is_large = length > max_block_search_length;
  const bool splits = splits_rows(matrix);
  const std::size_t tiles = ceil_div(length, splits ? Split::stride : Whole::stride);
  if (!splits) return sum_row_tiles(call, Whole{matrix, terms, error, nullptr, nullptr}, tiles);

  const bool partitions_first = is_device<Space> && is_large;
  arena_layout arena;
  arena.add<Partial>(tiles);
  const std::size_t tile_starts = arena.add<path_coord>(partitions_first ? tiles + 1 : 0);
  const auto scratch = allocate<std::byte>(call, arena.bytes(), resource);
  const Split work{matrix, terms, error, at_offset<Partial>(scratch.data(), 0),
                   partitions_first ? at_offset<path_coord>(scratch.data(), tile_starts) : nullptr};
  if (partitions_first) for_each_index(call, tiles + 1, find_tile_start<Split>{work});
  sum_row_tiles(call, work, tiles);
  fixup_segments(call, work, tiles);
}

}  // namespace cubby::detail::sparse
