// Y = alpha A X + beta Y for a dense X. A thread sums one row of A for a few columns of X, and
// neighbouring threads read neighbouring elements of X. If X is by columns, that takes a copy.
//
// The entries are cut into equal pieces. A row that is longer than one has its part of each summed
// first, by other threads.
#pragma once

#include <cubby/sparse/detail/error_flag.cuh>
#include <cubby/sparse/detail/pattern.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail::sparse {

template <class T>
struct dense_view {
  T* data;
  i64 row_stride;
  i64 column_stride;

  CUBBY_HD T& operator()(u64 row, u64 column) const {
    return data[static_cast<i64>(row) * row_stride + static_cast<i64>(column) * column_stride];
  }
};

template <std::size_t Bytes>
using loaded_words = std::conditional_t<Bytes == 16, uint4, uint_of<min(Bytes, 8)>>;

template <class T, class Index, class Offset>
struct spmm_job {
  using number = compute_type<T>;
  /// A thread's columns come in runs, each of which one load can read.
  static constexpr u32 run = clamp(16 / sizeof(T), 1, spmm_columns);

  pattern<Index, Offset> a;
  const T* values;
  dense_view<const T> x;
  dense_view<T> y;
  u64 width;
  scalar<T> alpha;
  scalar<T> beta;
  error_flag error;
  /// The threads that share a row are a power of two, and take a panel of the columns together.
  u32 lane_bits;
  /// Two rows of `width` for each piece: of the long row that it begins in, and of one that begins
  /// in it. Null if no row is split.
  number* partials;

  [[nodiscard]] CUBBY_HD u64 panel_width() const { return u64{spmm_columns} << lane_bits; }
  [[nodiscard]] CUBBY_HD u64 pieces() const {
    return ceil_div(static_cast<u64>(a.nnz), spmm_piece);
  }
  [[nodiscard]] CUBBY_HD u64 column(u64 first, u32 k) const {
    return first + (k / run * run << lane_bits) + k % run;
  }

  [[nodiscard]] CUBBY_HD bool is_split(i64 begin, i64 end) const {
    return partials != nullptr && end - begin > spmm_piece;
  }

  [[nodiscard]] CUBBY_HD number* partials_of(i64 piece, i64 row_begin) const {
    return partials + (2 * piece + (row_begin > piece * spmm_piece ? 1 : 0)) * width;
  }

  CUBBY_HD void add_entries(i64 begin, i64 end, u64 first, number (&sums)[spmm_columns]) const {
#ifdef __CUDA_ARCH__
    const u64 bytes = reinterpret_cast<std::uintptr_t>(x.data) | (x.row_stride | width) * sizeof(T);
    if (x.column_stride == 1 && bytes % (run * sizeof(T)) == 0)
      return add_in_loads<run, loaded_words<run * sizeof(T)>>(begin, end, first, sums);
#endif
    add_in_loads<1, T>(begin, end, first, sums);
  }

  template <u32 Length, class Load>
  CUBBY_HD void add_in_loads(i64 begin, i64 end, u64 first, number (&sums)[spmm_columns]) const {
    struct elements {
      T at[Length];
    };
    const T* columns[spmm_columns / Length];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < spmm_columns; k += Length)
      columns[k / Length] = &x(0, min(column(first, k), width - Length));
    bool is_valid = true;
    CUBBY_DETAIL_UNROLL_4
    for (i64 entry = begin; entry < end; ++entry) {
      const i64 offset =
          static_cast<i64>(a.checked_column(a.columns[entry], is_valid)) * x.row_stride;
      const number value = to_compute(values[entry]);
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < spmm_columns; k += Length) {
        const auto loaded =
            copy_bits<elements>(*reinterpret_cast<const Load*>(columns[k / Length] + offset));
        CUBBY_DETAIL_UNROLL
        for (u32 j = 0; j < Length; ++j)
          sums[k + j] = plus(sums[k + j], times(value, to_compute(loaded.at[j])));
      }
    }
    error.set_unless(is_valid);
  }

  /// Sums the parts that long rows have in a piece.
  CUBBY_HD void sum_piece(i64 piece, u64 first) const {
    const i64 low = piece * spmm_piece;
    const i64 high = min(low + spmm_piece, a.nnz);
    CUBBY_DETAIL_NO_UNROLL
    for (int side = 0; side < 2; ++side) {
      const i64 entry = side == 0 ? low : high - 1;
      const i64 row = partition_point<4>(i64{0}, a.rows - 1,
                                         [&](i64 other) { return a.start(other + 1) <= entry; });
      const i64 begin = a.start(row);
      const i64 end = a.start(row + 1);
      if (!is_split(begin, end)) continue;
      number sums[spmm_columns]{};
      add_entries(max(begin, low), min(end, high), first, sums);
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < spmm_columns; ++k) {
        if (column(first, k) < width) partials_of(piece, begin)[column(first, k)] = sums[k];
      }
      if (end >= high) return;
    }
  }

  CUBBY_HD void sum_row(i64 row, u64 first) const {
    if (first == 0) error.set_unless(a.has_valid_offsets(row));
    const i64 begin = a.start(row);
    const i64 end = a.start(row + 1);
    number sums[spmm_columns]{};
    if (is_split(begin, end)) {
      CUBBY_DETAIL_UNROLL_4
      for (i64 piece = begin / spmm_piece; piece <= (end - 1) / spmm_piece; ++piece) {
        CUBBY_DETAIL_UNROLL
        for (u32 k = 0; k < spmm_columns; ++k)
          sums[k] = plus(sums[k], partials_of(piece, begin)[min(column(first, k), width - 1)]);
      }
    } else {
      add_entries(begin, end, first, sums);
    }
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < spmm_columns; ++k) {
      if (column(first, k) < width)
        update(y(row, column(first, k)), alpha.get(), sums[k], beta.get());
    }
  }
};

template <class Job, bool OfPieces>
void sum_panels(const call<host_space>&, const Job& job, u64 items) {
  for_each_task(ceil_div(items, host_product_rows), [&](std::size_t task) {
    for (u64 item = task * host_product_rows; item < min((task + 1) * host_product_rows, items);
         ++item) {
      for (u64 first = 0; first < job.width; first += spmm_columns)
        OfPieces ? job.sum_piece(static_cast<i64>(item), first)
                 : job.sum_row(static_cast<i64>(item), first);
    }
  });
}

#ifdef __CUDACC__

/// A panel's rows, or pieces, all come before the next panel's, so that its part of X stays in L2.
template <class Job, bool OfPieces>
__global__ void __launch_bounds__(spmm_threads)
    spmm_kernel(const __grid_constant__ Job job, u64 items) {
  for (u64 first =
           blockIdx.y * job.panel_width() + (threadIdx.x & ((1U << job.lane_bits) - 1)) * Job::run;
       first < job.width; first += gridDim.y * job.panel_width()) {
    for (u64 item = grid_thread_rank() >> job.lane_bits; item < items;
         item += grid_size() >> job.lane_bits)
      OfPieces ? job.sum_piece(static_cast<i64>(item), first)
               : job.sum_row(static_cast<i64>(item), first);
  }
}

template <class Job, bool OfPieces>
void sum_panels(const call<device_space>& call, const Job& job, u64 items) {
  launch_shape shape{blocks_for(items << job.lane_bits, spmm_threads), spmm_threads};
  shape.block_rows =
      static_cast<unsigned>(min(ceil_div(job.width, job.panel_width()), max_value<u16>));
  launch(call, spmm_kernel<Job, OfPieces>, shape, job, items);
}

#else
template <class Job, bool OfPieces>
void sum_panels(const call<device_space>&, const Job&, u64) {
  static_assert(require_nvcc<Job>());
}
#endif

/// Copies columns into a matrix by rows. A warp reads 64 bytes of each of four columns, and writes
/// whole sectors.
template <class T>
struct copy_by_rows {
  dense_view<const T> from;
  T* to;
  u64 rows;
  u32 width;

  [[nodiscard]] CUBBY_HD u32 per_group() const { return 8 * width; }
  [[nodiscard]] std::size_t size() const { return ceil_div(rows, 8) * per_group(); }

  CUBBY_HD void operator()(std::size_t i) const {
    const u64 row = i / per_group() * 8 + i % 8;
    const auto column = static_cast<u32>(i % per_group() / 8);
    if (row < rows) to[row * width + column] = from(row, column);
  }
};

/// Queues the work.
template <class Space, class T, class Index, class Offset>
void multiply_columns(const call<Space>& call, const spmm_job<T, Index, Offset>& whole,
                      const resource_ptr<Space>& resource) {
  using job_type = spmm_job<T, Index, Offset>;
  if (whole.a.rows == 0 || whole.width == 0) return;
  const u64 height = whole.a.cols;
  const bool copies = whole.x.column_stride != 1 && whole.width > 1 &&
                      static_cast<u64>(whole.a.nnz) / max_uncopied_reads > height;
  const bool splits = min(height, whole.a.nnz) > spmm_piece;
  const u64 step = copies ? min(whole.width, spmm_copied_columns) : whole.width;
  auto copy = allocate<T>(call, copies ? height * step : 0, resource);
  auto partials = allocate<compute_type<T>>(
      call, splits ? checked_bytes(2 * whole.pieces(), step) : 0, resource);
  for (u64 first = 0; first < whole.width; first += step) {
    job_type job = whole;
    job.width = min(step, whole.width - first);
    job.y.data = &whole.y(0, first);
    job.partials = partials.data();
    if (copies) {
      const copy_by_rows<T> by_rows{{&whole.x(0, first), whole.x.row_stride, whole.x.column_stride},
                                    copy.data(),
                                    height,
                                    static_cast<u32>(job.width)};
      for_each_index(call, by_rows.size(), by_rows);
      job.x = {copy.data(), static_cast<i64>(job.width), 1};
    }
    if (is_device<Space> && job.x.column_stride == 1)
      job.lane_bits =
          bit_width(clamp(ceil_div(job.width, spmm_columns), min_spmm_lanes, max_spmm_lanes) - 1);
    if (splits) sum_panels<job_type, true>(call, job, job.pieces());
    sum_panels<job_type, false>(call, job, static_cast<u64>(job.a.rows));
  }
}

}  // namespace cubby::detail::sparse
