// Finds the first row of each run of equal keys, by a reduce-then-scan over the live rows.
#pragma once

#include <cubby/soa/detail/row_operation.cuh>

namespace cubby::detail::columnar {

template <class Layout, class... Keys>
struct segment_plan {
  static_assert(sizeof...(Keys) != 0 &&
                    ((sort_field<Keys>::type::kind == field_kind::column) && ...),
                "cubby: name the plain columns that make a segment's key");
  static constexpr u32 tile = segment_items * default_block;

  soa_storage<Layout> source;
  u32 share_count;
  /// The heads in each share.
  u64* totals;

  [[nodiscard]] CUBBY_HD even_share split() const { return {source.size(), share_count, tile}; }

  [[nodiscard]] CUBBY_HD bool is_head(std::size_t i) const {
    return i == 0 || (differs<typename sort_field<Keys>::type>(i) || ...);
  }

  template <class Field>
  [[nodiscard]] CUBBY_HD bool differs(std::size_t i) const {
    const auto* keys = source.template get<Field>().data;
    return sort_key(keys[i]) != sort_key(keys[i - 1]);
  }
};

/// `count` may be null.
template <class Offset>
struct segment_output {
  Offset* offsets;
  std::size_t length;
  std::size_t* count;

  CUBBY_HD void write(u64 segment, std::size_t row) const {
    if (segment < length) offsets[segment] = static_cast<Offset>(row);
  }

  /// Writes the count, and makes the spare segments empty. Each of `workers` calls it.
  CUBBY_HD void finish(u64 segments, std::size_t rows, std::size_t worker,
                       std::size_t workers) const {
    if (worker == 0 && count != nullptr) *count = segments;
    for (u64 spare = segments + worker; spare < length; spare += workers) write(spare, rows);
  }
};

template <class Plan>
void count_heads(const call<host_space>&, const Plan& plan) {
  const even_share split = plan.split();
  for_each_task(plan.share_count, [&](std::size_t share) {
    u64 heads = 0;
    for (std::size_t i = split.begin(share); i < split.end(share); ++i) heads += plan.is_head(i);
    plan.totals[share] = heads;
  });
}

template <class Plan, class Output>
void write_offsets(const call<host_space>&, const Plan& plan, const Output& out) {
  const even_share split = plan.split();
  for_each_task(plan.share_count, [&](std::size_t share) {
    u64 segment = std::accumulate(plan.totals, plan.totals + share, u64{0});
    for (std::size_t i = split.begin(share); i < split.end(share); ++i) {
      if (plan.is_head(i)) out.write(segment++, i);
    }
    if (share + 1 == plan.share_count) out.finish(segment, split.count, 0, 1);
  });
}

#ifdef __CUDACC__

template <class Plan>
__global__ void __launch_bounds__(default_block) count_heads_kernel(Plan plan) {
  const even_share split = plan.split();
  u64 heads = 0;
  CUBBY_DETAIL_UNROLL_4
  for (std::size_t i = split.begin(blockIdx.x) + threadIdx.x; i < split.end(blockIdx.x);
       i += default_block)
    heads += plan.is_head(i);
  heads = block_scan_sizes(heads).total;
  if (threadIdx.x == 0) plan.totals[blockIdx.x] = heads;
}

template <class Plan, class Output>
__global__ void __launch_bounds__(default_block) write_offsets_kernel(Plan plan, Output out) {
  const even_share split = plan.split();
  u64 before = 0;
  u64 all = 0;
  for (u32 share = threadIdx.x; share < split.active_shares(); share += default_block) {
    all += plan.totals[share];
    if (share < blockIdx.x) before = all;
  }
  before = block_scan_sizes(before).total;
  out.finish(block_scan_sizes(all).total, split.count, grid_thread_rank(), grid_size());
  const std::size_t end = split.end(blockIdx.x);
  for (std::size_t tile = split.begin(blockIdx.x); tile < end; tile += Plan::tile) {
    const std::size_t first = tile + threadIdx.x * segment_items;
    u32 heads = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < segment_items; ++k)
      heads |= first + k < end && plan.is_head(first + k) ? 1U << k : 0;
    const auto sums = block_scan_sizes(static_cast<u32>(__popc(heads)));
    for (u64 segment = before + sums.before; heads != 0; heads &= heads - 1)
      out.write(segment++, first + countr_zero(heads));
    before += sums.total;
  }
}

template <class Plan>
void count_heads(const call<device_space>& call, const Plan& plan) {
  launch(call, count_heads_kernel<Plan>, {plan.share_count}, plan);
}

template <class Plan, class Output>
void write_offsets(const call<device_space>& call, const Plan& plan, const Output& out) {
  const std::size_t for_spares = min(blocks_for(out.length, Plan::tile), max_segment_shares);
  launch(call, write_offsets_kernel<Plan, Output>, {max(for_spares, plan.share_count)}, plan, out);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(count_heads)
CUBBY_DETAIL_NEEDS_NVCC(write_offsets)
#endif

/// The constructor queues the first pass.
template <class Source, class... Keys>
class segment_finder : public row_operation<Source> {
  using Space = typename Source::space_type;
  using plan = segment_plan<typename Source::layout_type, Keys...>;
  static constexpr std::size_t min_share = is_device<Space> ? plan::tile : host_grain;

 public:
  segment_finder(const char* name, const Source& from, cuda::stream_ref stream, capture rule)
      : row_operation<Source>(name, from, stream, rule),
        totals_(allocate_scratch<u64>(
            this->call,
            clamp(ceil_div(this->candidates.max_rows, min_share), 1, max_segment_shares),
            this->resource)),
        plan_{this->candidates, static_cast<u32>(totals_.size()), totals_.data()} {
    count_heads(this->call, plan_);
  }

  /// Waits.
  [[nodiscard]] std::size_t count() const {
    std::vector<u64> totals(totals_.size());
    this->call.copy_bytes(totals.data(), totals_.data(), totals.size() * sizeof(u64));
    this->call.wait();
    return std::accumulate(totals.begin(), totals.end(), u64{0});
  }

  template <class Offset>
  void write(Offset* offsets, std::size_t length, std::size_t* count) const {
    write_offsets(this->call, plan_, segment_output<Offset>{offsets, length, count});
  }

 private:
  buffer<u64, Space> totals_;
  plan plan_;
};

}  // namespace cubby::detail::columnar
