// Computes the values of a product whose pattern is known. Each is the sum of its products in the
// order of A's entries, so every method gives the same bits.
//
// A warp takes a tile of the result, and keeps its columns and sums in shared memory. A tile may
// have many rows, or part of a long one.
#pragma once

#include <cubby/sparse/detail/product/sorted_rows.cuh>
#include <cubby/sparse/detail/transpose/sources.cuh>

namespace cubby::detail::sparse {

/// Cuts the result's merge path so that no tile has more than `entries`.
template <class Pattern>
struct cut_product_tile {
  Pattern result;
  u32 entries;
  path_coord* starts;

  /// A tile's start moves back to that of a row of up to this length.
  [[nodiscard]] CUBBY_HD i64 whole_row() const { return entries / 4; }
  [[nodiscard]] CUBBY_HD i64 stride() const { return entries - whole_row(); }

  CUBBY_HD void operator()(std::size_t tile) const {
    const i64 position = min(static_cast<i64>(tile) * stride(), result.length());
    const i64 row = result.rows_before(position);
    const i64 start = result.start(row);
    starts[tile] = {row, position - row - start <= whole_row() ? start : position - row};
  }
};

template <class T, class Offset>
struct operand_values {
  const T* values;
  value_permutation<Offset> order;

  CUBBY_HD compute_type<T> operator[](u64 entry) const {
    return to_compute(order.read(values, static_cast<i64>(entry)));
  }
};

template <class T, class Index, class Offset>
struct numeric_job {
  factor_patterns<Index, Offset> factors;
  operand_values<T, Offset> a;
  operand_values<T, Offset> b;
  pattern<Index, Offset> result;
  T* out;
  /// Null if no row is `sorted`.
  const row_method* methods;
  const path_coord* tile_starts;
  u32 tile_entries;
  u32 lanes;
};

/// A walk's visitor, which adds to the part of a row that is in a tile.
template <class T, class Index, class Offset>
class row_accumulator {
  using job_type = numeric_job<T, Index, Offset>;
  using number = compute_type<T>;
  using column_type = typename pattern<Index, Offset>::column_type;
  using word = typename pattern<Index, Offset>::offset_word;

 public:
  struct term {
    entry_range<word> entries;
    number factor;
  };
  struct item {
    column_type column;
    u32 slot;
    number product;
  };

  /// `columns` and `sums` are the tile's, which has the entries from `first` up to `last`.
  CUBBY_HD row_accumulator(const job_type& job, i64 row, i64 first, i64 last,
                           const column_type* columns, number* sums)
      : job_(job), columns_(columns), sums_(sums) {
    const i64 begin = job.result.start(row);
    const i64 end = job.result.start(row + 1);
    if (max(begin, first) >= min(end, last) ||
        (job.methods != nullptr && job.methods[row] == row_method::sorted))
      return;
    first_ = static_cast<u32>(max(begin, first) - first);
    const auto size = static_cast<u32>(min(end, last) - max(begin, first));
    low_ = columns[first_];
    span_ = columns[first_ + size - 1] - low_;
    searched_ = span_ + 1 == size ? 0 : size;
    is_partial_ = begin < first || end > last;
    row_ = job.factors.row_of_a(row);
  }

  /// The entries of A to walk.
  [[nodiscard]] CUBBY_HD entry_range<word> row() const { return row_; }

  [[nodiscard]] CUBBY_HD term term_of(word entry) const {
    const entry_range<word> all = job_.factors.row_for(entry);
    return {is_partial_ ? job_.factors.between(all, low_, low_ + span_) : all, job_.a[entry]};
  }

  [[nodiscard]] CUBBY_HD item load(const term& of, word entry) const {
    return {job_.factors.b.column(entry), first_, times(of.factor, job_.b[entry])};
  }

  /// A binary search, unless the columns have no gap.
  template <std::size_t Count>
  CUBBY_HD void locate(item (&items)[Count]) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 size = searched_; size > 1; size -= size / 2) {
      CUBBY_DETAIL_UNROLL
      for (item& each : items)
        each.slot += columns_[each.slot + size / 2] <= each.column ? size / 2 : 0;
    }
  }

  CUBBY_HD void use(const item& each) const {
    number& sum = sums_[each.slot + (searched_ == 0 ? static_cast<u32>(each.column - low_) : 0)];
    sum = plus(sum, each.product);
  }

 private:
  const job_type& job_;
  const column_type* columns_;
  number* sums_;
  entry_range<word> row_{};
  u32 first_ = 0;
  u32 searched_ = 0;
  column_type low_ = 0;
  column_type span_ = 0;
  bool is_partial_ = false;
};

/// The sum of each run of the `sorted` rows.
template <class T, class Offset>
struct run_job {
  operand_values<T, Offset> a;
  operand_values<T, Offset> b;
  const entry_pair<Offset>* terms;
  const u64* starts;
  const Offset* targets;
  T* out;

  [[nodiscard]] CUBBY_HD compute_type<T> product(u64 term) const {
    const entry_pair<Offset> entries = terms[term];
    return times(a[entries.a], b[entries.b]);
  }

  [[nodiscard]] CUBBY_HD compute_type<T> sum(u64 first, u64 last) const {
    auto total = additive_identity<compute_type<T>>();
    for (u64 term = first; term < last; ++term) total = plus(total, product(term));
    return total;
  }
};

template <class T, class Index, class Offset>
void sum_product_tiles(const call<host_space>&, const numeric_job<T, Index, Offset>& job,
                       std::size_t tiles) {
  for_each_task(tiles, [&](std::size_t tile) {
    const path_coord first = job.tile_starts[tile];
    const path_coord last = job.tile_starts[tile + 1];
    const std::vector<typename pattern<Index, Offset>::column_type> columns(
        job.result.columns + first.entry, job.result.columns + last.entry);
    std::vector sums(columns.size(), additive_identity<compute_type<T>>());
    for (i64 row = first.row; row <= last.row; ++row) {
      const row_accumulator<T, Index, Offset> own(job, row, first.entry, last.entry, columns.data(),
                                                  sums.data());
      walk_serially(own.row(), own);
    }
    std::transform(sums.begin(), sums.end(), job.out + first.entry, from_compute<T>);
  });
}

template <class T, class Offset>
void sum_product_runs(const call<host_space>& call, const run_job<T, Offset>& job,
                      std::size_t runs) {
  for_each_index(call, runs, [&](std::size_t run) {
    job.out[job.targets[run]] = from_compute<T>(job.sum(job.starts[run], job.starts[run + 1]));
  });
}

#ifdef __CUDACC__

template <class T, class Index, class Offset>
__global__ void __launch_bounds__(
    product_threads,
    resident_blocks(product_threads, product_threads_per_sm(sizeof(T) + sizeof(Index))))
    product_tiles_kernel(const __grid_constant__ numeric_job<T, Index, Offset> job,
                         std::size_t tiles) {
  using number = compute_type<T>;
  using column_type = typename pattern<Index, Offset>::column_type;
  extern __shared__ uint4 dynamic_shared[];
  const std::size_t tile = grid_thread_rank() / warp_size;
  if (tile >= tiles) return;
  const u32 tile_words = job.tile_entries * (sizeof(number) + sizeof(column_type)) / sizeof(uint4);
  auto* sums = reinterpret_cast<number*>(dynamic_shared + threadIdx.x / warp_size * tile_words);
  auto* columns = reinterpret_cast<column_type*>(sums + job.tile_entries);
  const path_coord first = job.tile_starts[tile];
  const path_coord last = job.tile_starts[tile + 1];
  const auto size = static_cast<u32>(last.entry - first.entry);
  if (size == 0) return;
  CUBBY_DETAIL_UNROLL_4
  for (u32 i = threadIdx.x % warp_size; i < size; i += warp_size) {
    columns[i] = static_cast<column_type>(load_streaming(job.result.columns + first.entry + i));
    sums[i] = additive_identity<number>();
  }
  const auto rows =
      static_cast<u32>(last.row - first.row + (job.result.start(last.row) < last.entry ? 1 : 0));
  row_team team{job.lanes};
  while (team.lanes < warp_size && 2 * rows <= team.count()) team.lanes *= 2;
  __syncwarp();

  CUBBY_DETAIL_NO_UNROLL
  for (u32 done = 0; done < rows; done += team.count()) {
    const row_accumulator<T, Index, Offset> own(job, first.row + done + team.index(), first.entry,
                                                last.entry, columns, sums);
    walk_products(team, own.row(), own);
  }
  CUBBY_DETAIL_UNROLL_4
  for (u32 i = threadIdx.x % warp_size; i < size; i += warp_size)
    job.out[first.entry + i] = from_compute<T>(sums[i]);
}

template <class T, class Index, class Offset>
void sum_product_tiles(const call<device_space>& call, const numeric_job<T, Index, Offset>& job,
                       std::size_t tiles) {
  const std::size_t bytes = job.tile_entries * (sizeof(compute_type<T>) + sizeof(Index));
  const auto warps =
      static_cast<u32>(clamp(plain_shared_bytes / bytes, 1, product_threads / warp_size));
  launch(call, product_tiles_kernel<T, Index, Offset>,
         {ceil_div(tiles, warps), warps * warp_size, warps * bytes}, job, tiles);
}

/// A lane sums a short run. The additions of a long one are sequential too, so the warp only loads
/// it together.
template <class T, class Offset>
__global__ void __launch_bounds__(default_block)
    product_runs_kernel(run_job<T, Offset> job, std::size_t runs) {
  using number = compute_type<T>;
  const std::size_t run = grid_thread_rank();
  const u64 first = job.starts[min(run, runs)];
  const u64 last = job.starts[min(run + 1, runs)];
  const bool is_long = last - first > max_serial_run;
  number total = job.sum(first, is_long ? first : last);
  for (u32 owners = __ballot_sync(full_mask, is_long); owners != 0; owners &= owners - 1) {
    const u32 owner = countr_zero(owners);
    const u64 end = shuffle(full_mask, last, owner);
    auto sum = additive_identity<number>();
    for (u64 term = shuffle(full_mask, first, owner); term < end; term += run_items * warp_size) {
      number products[run_items];
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < run_items; ++k) {
        const u64 own = term + k * warp_size + lane_id();
        const number product = job.product(min(own, end - 1));
        products[k] = own < end ? product : additive_identity<number>();
      }
      CUBBY_DETAIL_UNROLL
      for (const number& product : products) {
        CUBBY_DETAIL_UNROLL_8
        for (u32 lane = 0; lane < warp_size; ++lane)
          sum = plus(sum, shuffle(full_mask, product, lane));
      }
    }
    if (lane_id() == owner) total = sum;
  }
  if (run < runs) job.out[job.targets[run]] = from_compute<T>(total);
}

template <class T, class Offset>
void sum_product_runs(const call<device_space>& call, const run_job<T, Offset>& job,
                      std::size_t runs) {
  launch(call, product_runs_kernel<T, Offset>, {blocks_for(runs)}, job, runs);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_product_tiles)
CUBBY_DETAIL_NEEDS_NVCC(sum_product_runs)
#endif

}  // namespace cubby::detail::sparse
