// Finds a product's pattern, and lays out the work of computing its values.
#pragma once

#include <tuple>

#include <cubby/sparse/detail/product/column_bitmaps.cuh>
#include <cubby/sparse/detail/product/column_merges.cuh>
#include <cubby/sparse/detail/product/values.cuh>

namespace cubby::detail::sparse {

template <class Index, class Space, class Offset>
class product_layout {
  using factor_type = factor_patterns<Index, Offset>;
  using job_type = symbolic_job<Index, Offset>;
  using pattern_type = owned_pattern<Index, Space, Offset>;

 public:
  /// Queues the result's pattern. Returns nothing if an operand is malformed, or B is not
  /// canonical.
  std::optional<pattern_type> analyse(const call<Space>& call, const factor_type& factors,
                                      error_report<Space>& errors,
                                      const resource_ptr<Space>& resource) {
    const auto rows = static_cast<std::size_t>(factors.a.rows);
    pattern_type out{allocate<Offset>(call, rows + 1, resource), {}, factors.b.cols};
    call.fill_bytes(out.offsets.data() + rows, 0, sizeof(Offset));
    const product_survey survey =
        survey_product(call, factors, out.offsets.data(), errors.flag(), resource);
    if (errors.has_error()) return std::nullopt;
    if (factors.a.nnz == 0 || factors.b.nnz == 0) return out;
    refuse_hopeless(call, survey.least_entries, resource);
    lanes_ = survey.team_lanes(rows);
    const u64 total = survey.total_weight(sample_stride_for(factors.a.rows));

    auto listed = allocate<Index>(call, is_device<Space> ? rows : 0, resource);
    auto counts = allocate_zeroed<symbolic_counts>(call, resource);
    methods_ = allocate<row_method>(call, rows, resource);
    zero_bytes(call, methods_.data(), rows);
    job_type job{factors,
                 out.offsets.data(),
                 nullptr,
                 methods_.data(),
                 listed.data(),
                 counts.data(),
                 max(total / max_set_share, min_passed_products)};
    std::optional<product_sorter<Index, Offset, Space>> sorter;
    // A row whose count has saturated must not be taken for a light one.
    const u64 budget = min(static_cast<u64>(factors.a.nnz + factors.b.nnz), max_value<Offset> - 1);
    if (const u64 weight = survey.sorted_weight(total, budget); weight != 0)
      sorter.emplace(call, job, weight, resource);

    const u32 merging_lanes = is_device<Space> ? survey.merging_lanes(rows) : 0;
    merge_rows<false>(call, job, merging_lanes, survey);
    symbolic_counts found{};
    if (merging_lanes != 0) found = call.read(counts.data());
    const bool uses_sets = merging_lanes == 0 || found.for_small_set != 0;
    if (uses_sets) {
      find_in_sets<false>(call, job, row_method::small_set, lanes_, rows);
      found = call.read(counts.data());
    }
    if (found.listed != 0) {
      found.for_bitmap += found.for_large_set;  // Any of those may overflow.
      find_listed<false>(call, job, found);
      found = call.read(counts.data());
    }
    check_entry_count<Offset>(call, found.entries);
    out.columns = allocate<Index>(call, found.entries, resource);
    exclusive_sum(call, out.offsets.data(), rows + 1, resource);
    if (found.entries == 0) return out;

    job.columns = out.columns.data();
    find_listed<true>(call, job, found);
    if (uses_sets) find_in_sets<true>(call, job, row_method::small_set, lanes_, rows);
    merge_rows<true>(call, job, merging_lanes, survey);
    if (sorter) runs_ = sorter->write(call, job);
    if (!sorter) methods_ = {};
    cut_tiles(call, out.view(), resource);
    return out;
  }

  /// Queues the result's values, and allocates nothing.
  template <class T>
  void multiply(const call<Space>& call, const factor_type& factors,
                const operand_values<T, Offset>& a, const operand_values<T, Offset>& b,
                const pattern<Index, Offset>& result, T* out) const {
    if (result.nnz == 0) return;
    sum_product_tiles(call,
                      numeric_job<T, Index, Offset>{factors, a, b, result, out, methods_.data(),
                                                    tile_starts_.data(), tile_entries_, lanes_},
                      tile_starts_.size() - 1);
    sum_product_runs(call,
                     run_job<T, Offset>{a, b, runs_.terms.data(), runs_.starts.data(),
                                        runs_.targets.data(), out},
                     runs_.targets.size());
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    set_streams<Space>(stream, methods_, tile_starts_, runs_.terms, runs_.starts, runs_.targets);
  }

 private:
  /// Counting a dense result could take hours.
  static void refuse_hopeless(const call<Space>& call, u64 least_entries,
                              const resource_ptr<Space>& resource) {
    if (!fits<Offset>(least_entries)) {
      call.template fail<capacity_error>("at least ", least_entries, " entries overflow ",
                                         8 * sizeof(Offset),
                                         "-bit row offsets; use a 64-bit Offset type");
    }
    if (!fits<std::int32_t>(least_entries))
      std::ignore = allocate<Index>(call, least_entries, resource);
  }

  template <bool Writes>
  static void merge_rows([[maybe_unused]] const call<Space>& call,
                         [[maybe_unused]] const job_type& job, [[maybe_unused]] u32 lanes,
                         [[maybe_unused]] const product_survey& survey) {
#ifdef __CUDACC__
    if constexpr (is_device<Space>) {
      if (lanes == 0) return;
      const u64 usual = ceil_div(survey.sampled_products, survey.sampled_rows * lanes);
      const u64 wanted = (usual + usual / 8) | 1;  // Odd, against bank conflicts.
      const auto room = static_cast<u32>(
          survey.is_scattered() && wanted * sizeof(Index) <= max_staged_merge_bytes ? wanted : 0);
      launch(call, Writes ? write_merges_kernel<Index, Offset> : count_merges_kernel<Index, Offset>,
             {ceil_div(static_cast<std::size_t>(job.factors.a.rows) * lanes, merged_row_threads),
              merged_row_threads, merged_row_threads * room * sizeof(Index)},
             job, {lanes}, room);
    }
#endif
  }

  template <bool Writes>
  static void find_listed([[maybe_unused]] const call<Space>& call,
                          [[maybe_unused]] const job_type& job,
                          [[maybe_unused]] const symbolic_counts& found) {
#ifdef __CUDACC__
    if constexpr (is_device<Space>) {
      if (found.for_large_set != 0)
        find_in_sets<Writes>(call, job, row_method::large_set, warp_size, found.listed);
      if (found.for_bitmap != 0)
        launch(call, column_bitmaps_kernel<Index, Offset>, {found.listed, bitmap_threads}, job);
    }
#endif
  }

  /// Tiles hold several usual rows, but a small result needs many of them too.
  void cut_tiles(const call<Space>& call, const pattern<Index, Offset>& result,
                 const resource_ptr<Space>& resource) {
    const auto wanted = static_cast<u64>(
        min(max(result.nnz / result.rows * rows_per_product_tile, usual_product_tile),
            result.length() / min_product_tiles));
    tile_entries_ = is_device<Space>
                        ? 1U << bit_width(clamp(wanted, min_product_tile, max_product_tile) - 1)
                        : host_product_tile;
    cut_product_tile<pattern<Index, Offset>> cut{result, tile_entries_, nullptr};
    tile_starts_ =
        allocate<path_coord>(call, ceil_div(result.length(), cut.stride()) + 1, resource);
    cut.starts = tile_starts_.data();
    for_each_index(call, tile_starts_.size(), cut);
  }

  u32 lanes_ = 0;
  u32 tile_entries_ = 0;
  buffer<path_coord, Space> tile_starts_;
  /// Empty unless a row is `sorted`.
  buffer<row_method, Space> methods_;
  product_runs<Offset, Space> runs_;
};

}  // namespace cubby::detail::sparse
