// What an `spmv_plan` keeps: the pattern, its tiles, and if they allow it, columns of 16 bits.
#pragma once

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/detail/plan_scratch.cuh>
#include <cubby/sparse/detail/spmv/terms.cuh>

namespace cubby::detail::sparse {

/// For a transposed operand, it gathers the values.
template <class T, class Index, class Offset>
struct planned_product_terms : product_terms<T, Index> {
  value_permutation<Offset> order;

  [[nodiscard]] CUBBY_HD compute_type<T> stage(i64 entry, uint_of<sizeof(Index)> column) const {
    return times(to_compute(order.read(this->values, entry)), to_compute(this->x[column]));
  }
};

template <class Work>
struct coded_row_sums : Work {
  using column_type = typename decltype(Work::matrix)::column_type;

  const u16* codes;
  /// For each tile, one more than the number of each of its pages.
  const column_type* pages;

  /// On the device, the whole warp calls this.
  [[nodiscard]] CUBBY_HD column_type column(i64 tile, i64 entry, bool& /*is_valid*/) const {
    const u32 code = load_evict_first(codes + entry);
    const column_type* own = pages + tile * pages_per_tile;
#ifdef __CUDA_ARCH__
    const column_type page =
        shuffle(full_mask, own[threadIdx.x % pages_per_tile], code >> column_page_bits);
#else
    const column_type page = own[code >> column_page_bits];
#endif
    return (page - 1) << column_page_bits | code % (1 << column_page_bits);
  }
};

struct spmv_findings {
  u32 splits_rows;
  u32 has_many_pages;
};

template <class Work>
struct plan_tile_start {
  Work work;
  spmv_findings* found;

  CUBBY_HD void operator()(std::size_t tile) const {
    const path_coord start = work.tile_starts[tile] = work.tile_start(static_cast<i64>(tile));
    // That includes a cut between a row's last entry and its end.
    if (start.entry > work.matrix.start(start.row)) atomic_store(&found->splits_rows, 1);
  }
};

template <class Pattern>
struct code_column {
  using column_type = typename Pattern::column_type;

  Pattern matrix;
  const path_coord* tile_starts;
  i64 stride;
  u16* codes;
  column_type* pages;
  spmv_findings* found;

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    // A tile's start has moved back by less than a stride.
    i64 tile = (row + entry) / stride;
    if (tile_starts[tile + 1].entry <= entry) ++tile;
    if (atomic_load(&found->has_many_pages) != 0) return;
    const column_type column = matrix.column(entry);
    const column_type page = (column >> column_page_bits) + 1;
    for (u32 probe = 0; probe < pages_per_tile; ++probe) {
      const auto place = static_cast<u32>((page + probe) % pages_per_tile);
      column_type* slot = pages + tile * pages_per_tile + place;
      column_type seen = atomic_load(slot);
      if (seen == 0) seen = atomic_cas(slot, 0, page);
      if (seen != 0 && seen != page) continue;
      codes[entry] = static_cast<u16>(place << column_page_bits | column % (1 << column_page_bits));
      return;
    }
    atomic_store(&found->has_many_pages, 1);
  }
};

template <class T, class Index, class Space, class Offset>
class planned_spmv {
  using pattern_type = pattern<Index, Offset>;
  using column_type = typename pattern_type::column_type;
  using plain_terms = product_terms<T, Index>;
  template <class Terms>
  using work = row_sums<pattern_type, Terms, true>;

 public:
  /// Waits.
  template <class Operand>
  planned_spmv(const call<Space>& call, const Operand& given) {
    const auto resource = resource_of<Space>(given);
    matrix_operand<Operand> operand(call, "A", given);
    check_contents(call, "A", operand.given, column_order::any, resource);
    error_report<Space> errors(error_flag{});
    const pattern_type matrix = operand.analyse(call, resource, errors, stored_);
    constexpr i64 stride = work<plain_terms>::stride;
    const auto tiles = static_cast<std::size_t>(ceil_div(matrix.length(), stride));
    tile_starts_ = allocate<path_coord>(call, tiles + 1, resource);
    auto findings = allocate_zeroed<spmv_findings>(call, resource);
    for_each_index(call, tiles + 1,
                   plan_tile_start<work<plain_terms>>{
                       {matrix, {}, {}, nullptr, tile_starts_.data()}, findings.data()});

    codes_ = allocate<u16>(call, stored_.nnz, resource);
    pages_ = allocate<column_type>(call, tiles * pages_per_tile, resource);
    zero_bytes(call, pages_.data(), pages_.size() * sizeof(column_type));
    for_each_entry(call, matrix,
                   code_column<pattern_type>{matrix, tile_starts_.data(), stride, codes_.data(),
                                             pages_.data(), findings.data()});
    const spmv_findings found = call.read(findings.data());
    // One kernel that needs no partial sums is faster for a small matrix.
    keeps_rows_whole_ = found.splits_rows != 0 && !splits_rows(matrix) && !operand.is_transposed;
    is_scattered_ = found.has_many_pages != 0 && matrix.nnz >= 2 * matrix.rows;
    pattern_type kept = matrix;
    // The time of a transposed operand goes into gathering its values.
    if (found.has_many_pages != 0 || operand.is_transposed || keeps_rows_whole_) {
      codes_ = {};
      pages_ = {};
    } else {
      kept.nnz = 0;
    }
    pattern_ = pattern_.of(call, kept, resource);
    partials_ = {call, found.splits_rows != 0 && !keeps_rows_whole_ ? tiles : 0, resource};
    call.wait();
  }

  [[nodiscard]] const owned_pattern<Index, Space, Offset>& shape() const { return pattern_; }
  [[nodiscard]] std::size_t nnz() const { return stored_.nnz; }

  template <class Alpha, class Values, class X, class Beta, class Y>
  void enqueue(const call<Space>& call, const Alpha& alpha, const Values& values, const X& x,
               const Beta& beta, Y& y) const {
    if (pattern_.offsets.empty()) call.fail("the plan was moved from");
    pattern_type matrix = pattern_.view();
    matrix.nnz = static_cast<i64>(stored_.nnz);
    const plain_terms terms{
        input_of<T>(call, "values", values, stored_.nnz), input_of<T>(call, "x", x, matrix.cols),
        output_of<T>(call, "y", y, static_cast<std::size_t>(matrix.rows)),
        make_scalar<T>(call, "alpha", alpha), make_scalar<T>(call, "beta", beta)};
    if (overlap(y, x) || overlap(y, values)) call.fail("y shares memory with x or with A");
    if (keeps_rows_whole_) return sum_rows(call, matrix, terms, {}, nullptr);
    partials_.use(call, [&](auto* partials) {
      const auto run = [&](auto job) {
        job.is_scattered = is_scattered_;
        sum_row_tiles(call, job, tile_starts_.size() - 1);
        if (partials != nullptr) fixup_segments(call, job, tile_starts_.size() - 1);
      };
      using gathering = planned_product_terms<T, Index, Offset>;
      auto* starts = const_cast<path_coord*>(tile_starts_.data());
      const work<plain_terms> plain{matrix, terms, {}, partials, starts};
      if (!stored_.sources.empty())
        return run(work<gathering>{matrix, {terms, stored_.order()}, {}, partials, starts});
      if (codes_.empty()) return run(plain);
      run(coded_row_sums<work<plain_terms>>{plain, codes_.data(), pages_.data()});
    });
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    set_streams<Space>(stream, pattern_.offsets, pattern_.columns, stored_.sources, tile_starts_,
                       codes_, pages_);
    partials_.set_stream(stream);
  }

 private:
  /// It has no columns if there are `codes_`.
  owned_pattern<Index, Space, Offset> pattern_;
  planned_operand<Offset, Space> stored_;
  bool is_scattered_ = false;
  bool keeps_rows_whole_ = false;
  buffer<path_coord, Space> tile_starts_;
  buffer<u16, Space> codes_;
  buffer<column_type, Space> pages_;
  plan_scratch<row_partials<compute_type<T>>, Space> partials_;
};

}  // namespace cubby::detail::sparse
