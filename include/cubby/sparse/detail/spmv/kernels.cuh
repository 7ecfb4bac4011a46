// y = alpha A x + beta y, over equal tiles of the sequence "a row's entries, then its end".
//
// A tile finishes the rows that lie wholly inside it. For a row that crosses tiles it leaves
// partial sums, which a last step adds in a fixed order, so results do not vary from run to run.
#pragma once

#include <cubby/core/detail/parallel/merge_path.cuh>
#include <cubby/sparse/detail/pattern.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail {

template <class Number>
struct partial_sums {
  Number first_row;  // Of the first row that ends in the tile, if it began earlier.
  Number last_row;   // Of the row that is still open at the tile's end.
};

template <class T, class Index, class Offset>
struct product {
  using number = number_of<T>;

  pattern<Index, Offset> matrix;
  const T* values;
  const T* x;
  T* y;
  scalar<T> alpha;
  scalar<T> beta;
  std::size_t tiles;
  i64* first_rows;  // One for each tile, and one more.
  partial_sums<number>* partials;

  [[nodiscard]] CUBBY_HD i64 position_of(std::size_t tile) const {
    return lesser(static_cast<i64>(tile * spmv_tile), matrix.rows + matrix.nnz);
  }

  [[nodiscard]] CUBBY_HD number term(i64 entry) const {
    return times(to_number(values[entry]), to_number(x[matrix.column(entry)]));
  }

  /// With a zero beta, `y` is not read.
  CUBBY_HD void finish(i64 row, const number& total) const {
    const number left = scaled(alpha.get(), total);
    const number factor = beta.get();
    y[row] = from_number<T>(is_zero(factor) ? left : plus(left, scaled(factor, to_number(y[row]))));
  }

  /// Takes the sum over one tile's part of its `i`th row, of `ended` that end in it.
  CUBBY_HD void deliver(std::size_t tile, i64 first_row, i64 i, i64 ended,
                        const number& total) const {
    if (i == ended) {
      partials[tile].last_row = total;
    } else if (i == 0) {
      partials[tile].first_row = total;
    } else {
      finish(first_row + i, total);
    }
  }
};

template <class Product>
struct cut_product {
  Product work;

  CUBBY_HD void operator()(std::size_t tile) const {
    work.first_rows[tile] =
        merge_path(work.position_of(tile), work.matrix.rows, work.matrix.nnz,
                   [&](i64 row, i64 entry) { return work.matrix.start(row + 1) <= entry; });
  }
};

/// The tile in which a row's entries begin.
template <class Product>
CUBBY_HD std::size_t first_tile_of(const Product& work, i64 row) {
  return static_cast<std::size_t>(work.matrix.start(row) + row) / spmv_tile;
}

template <class Product>
void multiply_tiles(const call<host_space>& call, const Product& work) {
  for_each_task(work.tiles, [&](std::size_t tile) {
    const i64 first_row = work.first_rows[tile];
    const i64 ended = work.first_rows[tile + 1] - first_row;
    const i64 last_entry = work.position_of(tile + 1) - first_row - ended;
    i64 entry = work.position_of(tile) - first_row;
    for (i64 i = 0; i <= ended; ++i) {
      typename Product::number total{};
      const i64 end = lesser(work.matrix.start(first_row + i + 1), last_entry);
      for (; entry < end; ++entry) total = plus(total, work.term(entry));
      work.deliver(tile, first_row, i, ended, total);
    }
  });
  for_each_index(call, work.tiles, [&](std::size_t tile) {
    const i64 row = work.first_rows[tile];
    if (work.first_rows[tile + 1] == row) return;
    auto total = work.partials[tile].first_row;
    for (std::size_t i = first_tile_of(work, row); i < tile; ++i)
      total = plus(total, work.partials[i].last_row);
    work.finish(row, total);
  });
}

#ifdef __CUDACC__

/// Sums `term(i)` over each lane's [begin, end). A lane adds a short range up itself, and the whole
/// warp shares each long one.
template <class Number, class I, class Term>
__device__ Number balanced_sums(I begin, I end, int longest_alone, const Term& term) {
  Number total{};
  const bool shared = end - begin > longest_alone;
  for (I i = begin; !shared && i < end; ++i) total = plus(total, term(i));
  for (u32 lanes = __ballot_sync(all_lanes, shared); lanes != 0; lanes &= lanes - 1) {
    const u32 owner = __ffs(static_cast<int>(lanes)) - 1;
    const I last = shuffle(all_lanes, end, owner);
    Number part{};
#pragma unroll 4
    for (I i = shuffle(all_lanes, begin, owner) + lane_id(); i < last; i += warp_size)
      part = plus(part, term(i));
    part = warp_reduce(part, [](const Number& a, const Number& b) { return plus(a, b); });
    if (lane_id() == owner) total = part;
  }
  return total;
}

template <class Product>
__global__ void __launch_bounds__(spmv_threads) multiply_kernel(Product work) {
  using number = typename Product::number;
  // A gap after every 128 bytes keeps rows of even length out of each other's banks.
  constexpr int per_line = 128 / sizeof(number);
  __shared__ number terms[spmv_tile + spmv_tile / per_line];
  const auto term = [&](int i) -> number& { return terms[i + i / per_line]; };

  const i64 first_row = work.first_rows[blockIdx.x];
  const i64 first_entry = work.position_of(blockIdx.x) - first_row;
  const auto length =
      static_cast<int>(work.position_of(blockIdx.x + 1) - work.position_of(blockIdx.x));
  const auto ended =
      static_cast<int>(greater(lesser(work.first_rows[blockIdx.x + 1] - first_row, length), 0));
  const auto count = static_cast<int>(lesser(work.matrix.nnz - first_entry, length - ended));
  const auto local_start = [&](int row) {
    return static_cast<int>(
        greater(lesser(work.matrix.start(first_row + row) - first_entry, count), 0));
  };
  int begin = local_start(lesser(static_cast<int>(threadIdx.x), ended + 1));
  int end = local_start(lesser(static_cast<int>(threadIdx.x), ended) + 1);

  if (count > 0) {
    number products[spmv_items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < spmv_items; ++i) {
      products[i] = work.term(first_entry +
                              lesser(static_cast<int>(i * spmv_threads + threadIdx.x), count - 1));
    }
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < spmv_items; ++i) term(i * spmv_threads + threadIdx.x) = products[i];
  }
  __syncthreads();

  for (int row = threadIdx.x; row - static_cast<int>(lane_id()) <= ended;) {
    const auto total =
        balanced_sums<number>(begin, row <= ended ? end : begin, spmv_terms_alone, term);
    if (row <= ended) work.deliver(blockIdx.x, first_row, row, ended, total);
    row += spmv_threads;
    if (row > ended) continue;
    begin = local_start(row);
    end = local_start(row + 1);
  }
}

template <class Product>
__global__ void __launch_bounds__(default_block) finish_crossing_rows_kernel(Product work) {
  const std::size_t tile = lesser(grid_rank(), work.tiles);
  const i64 row = work.first_rows[tile];
  const bool ends_here = tile < work.tiles && work.first_rows[tile + 1] > row;
  const auto earlier = balanced_sums<typename Product::number>(
      static_cast<i64>(ends_here ? first_tile_of(work, row) : tile), static_cast<i64>(tile),
      spmv_partials_alone, [&](i64 i) { return work.partials[i].last_row; });
  if (ends_here) work.finish(row, plus(earlier, work.partials[tile].first_row));
}

template <class Product>
void multiply_tiles(const call<device_space>& call, const Product& work) {
  launch(call, multiply_kernel<Product>, {work.tiles, spmv_threads}, work);
  launch(call, finish_crossing_rows_kernel<Product>, {blocks_for(work.tiles)}, work);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(multiply_tiles)
#endif

}  // namespace cubby::detail
