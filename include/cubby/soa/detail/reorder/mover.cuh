// Copies chosen rows of one container into another, in a chosen order, with no count on the host.
#pragma once

#include <vector>

#include <cubby/core/buffer.cuh>
#include <cubby/soa/detail/reorder/passes.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail {

/// Whatever prepares the choice takes its scratch from here too, which saves an allocation.
template <class Layout, class Space>
class row_mover {
  using sizes = typename row_plan<Layout>::sizes;
  static constexpr std::size_t tile = is_device<Space> ? default_block : host_grain;

 public:
  row_mover(const call<Space>& call, const soa_storage<Layout>& source, std::size_t room,
            bool follows_source, const resource_ptr<Space>& resource, std::size_t spare_words = 0)
      : call_(call),
        plan_{source,         room,
              follows_source, static_cast<u32>(clamp(ceil_div(room, tile), 1, most_row_shares)),
              nullptr,        nullptr},
        scratch_(allocate<u64>(
            call, room + spare_words + plan_.share_count * sizeof(sizes) / sizeof(u64), resource)) {
    plan_.rows = scratch_.data();
    plan_.totals = reinterpret_cast<sizes*>(scratch_.data() + room + spare_words);
  }

  [[nodiscard]] const row_plan<Layout>& plan() const { return plan_; }
  [[nodiscard]] u64* spare() const { return plan_.rows + plan_.room; }

  template <class Choice>
  void choose(const Choice& choice) const {
    choose_rows(call_, plan_, choice);
  }

  /// Exactly the room that the chosen rows take, if the host knows their candidates' number. Waits.
  [[nodiscard]] soa_capacity<Layout> needed() const {
    std::vector<sizes> totals(
        shares(plan_.room, plan_.share_count, is_device<Space> ? tile : 1).used());
    call_.copy_bytes(totals.data(), plan_.totals, totals.size() * sizeof(sizes));
    call_.wait();
    const sizes all = std::accumulate(totals.begin(), totals.end(), sizes{});
    const u64* next = all.of;
    return access::make<soa_capacity<Layout>>(std::in_place, all.of[0], [&](auto field) {
      return is_jagged<decltype(field)> ? *++next : 0;
    });
  }

  void move_into(const soa_storage<Layout>& target, bool unchosen_are_dropped) const {
    copy_rows(call_, row_copy<Layout>{plan_, target, unchosen_are_dropped, false});
  }

  void move_into_new(const soa_storage<Layout>& target) const {
    copy_rows(call_, row_copy<Layout>{plan_, target, false, true});
  }

 private:
  const call<Space>& call_;
  row_plan<Layout> plan_;
  buffer<u64, Space> scratch_;
};

}  // namespace cubby::detail
