// Owns a gather's scratch, and queues its two passes, with no count on the host.
#pragma once

#include <vector>

#include <cubby/core/detail/memory/graph_scratch.cuh>
#include <cubby/soa/detail/gather/kernels.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail::columnar {

/// `extra_words` is scratch for a sort that selects the rows, which saves it an allocation.
template <class Layout, class Space>
class row_gather {
  using sizes = typename gather_plan<Layout>::sizes;
  static constexpr std::size_t tile = is_device<Space> ? default_block : host_grain;

 public:
  row_gather(const call<Space>& call, const soa_storage<Layout>& source, std::size_t capacity,
             bool uses_live_count, const resource_ptr<Space>& resource, std::size_t extra_words = 0)
      : call_(call),
        plan_{source,          capacity,
              uses_live_count, static_cast<u32>(clamp(ceil_div(capacity, tile), 1, max_row_shares)),
              nullptr,         nullptr},
        scratch_(allocate_scratch<u64>(
            call, capacity + extra_words + plan_.share_count * sizeof(sizes) / sizeof(u64),
            resource)) {
    plan_.rows = scratch_.data();
    plan_.totals = reinterpret_cast<sizes*>(scratch_.data() + capacity + extra_words);
  }

  [[nodiscard]] const gather_plan<Layout>& plan() const { return plan_; }
  [[nodiscard]] u64* extra_scratch() const { return plan_.rows + plan_.capacity; }

  template <class Selector>
  void select(const Selector& selector) const {
    select_rows(call_, plan_, selector);
  }

  /// Exactly the capacity that the selected rows need. Not for `uses_live_count`. Waits.
  [[nodiscard]] soa_capacity<Layout> required_capacity() const {
    std::vector<sizes> totals(
        even_share(plan_.capacity, plan_.share_count, is_device<Space> ? tile : 1).active_shares());
    call_.copy_bytes(totals.data(), plan_.totals, totals.size() * sizeof(sizes));
    call_.wait();
    const sizes all = std::accumulate(totals.begin(), totals.end(), sizes{});
    const u64* next = all.of;
    return access::make<soa_capacity<Layout>>(std::in_place, all.of[0], [&](auto field) {
      return is_jagged<decltype(field)> ? *++next : 0;
    });
  }

  void copy_into(const soa_storage<Layout>& target, bool unselected_are_dropped) const {
    copy_rows(call_, gather_copy<Layout>{plan_, target, unselected_are_dropped, false});
  }

  void copy_into_new(const soa_storage<Layout>& target) const {
    copy_rows(call_, gather_copy<Layout>{plan_, target, false, true});
  }

 private:
  const call<Space>& call_;
  gather_plan<Layout> plan_;
  buffer<u64, Space> scratch_;
};

}  // namespace cubby::detail::columnar
