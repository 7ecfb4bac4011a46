// Ordered compaction with a bit for each item, for items that are either kept or not.
#pragma once

#include <cubby/core/detail/parallel/prefix_sums.cuh>

namespace cubby::detail {

/// For kernels.
struct selection_view {
  u32* masks;
  prefix_sums<> words;

  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return (masks[i / 32] >> i % 32 & 1) != 0;
  }

  /// The number of chosen items before this one.
  [[nodiscard]] CUBBY_HD u64 place(std::size_t i) const {
    return words.before(i / 32) + popcount(masks[i / 32] & ((1U << i % 32) - 1));
  }

  [[nodiscard]] CUBBY_HD const u64* total() const { return &words.slot(words.count, 0); }
};

/// A worker is a thread for each item on the device, and for each word on the host.
template <class Space, class Chooses>
struct fill_masks {
  static constexpr u32 workers_per_word = is_device<Space> ? warp_size : 1;
  Chooses chooses;
  std::size_t count;
  u32* masks;

  CUBBY_HD void operator()(std::size_t worker) const {
    u32 mask = 0;
#ifdef __CUDA_ARCH__
    mask = __ballot_sync(full_mask, worker < count && chooses(worker));
#else
    for (std::size_t i = 32 * worker; i < min(32 * worker + 32, count); ++i)
      mask |= static_cast<u32>(chooses(i)) << i % 32;
#endif
    if (worker % workers_per_word == 0) masks[worker / workers_per_word] = mask;
  }
};

template <class ItemAt>
struct mark_item {
  ItemAt item_at;
  u32* masks;

  CUBBY_HD void operator()(std::size_t k) const {
    const u64 item = item_at(k);
    atomic_or(masks + item / 32, 1U << item % 32);
  }
};

struct count_mask {
  const u32* masks;

  CUBBY_HD void operator()(std::size_t word, u64* amount) const { *amount = popcount(masks[word]); }
};

/// Some of the items below `count`. The constructors queue the work.
template <class Space>
class selection {
 public:
  /// Those for which `chooses(i)` holds.
  template <class Chooses>
  selection(const call<Space>& call, std::size_t count, const Chooses& chooses,
            const resource_ptr<Space>& resource)
      : selection(call, count, resource) {
    using fill = fill_masks<Space, Chooses>;
    for_each_index(call, masks_.size() * fill::workers_per_word,
                   fill{chooses, count, masks_.data()});
    compute_prefix_sums(call, view().words, count_mask{masks_.data()}, resource);
  }

  /// The items `item_at(k)`, for k below `chosen`.
  template <class ItemAt>
  selection(const call<Space>& call, std::size_t count, std::size_t chosen, const ItemAt& item_at,
            const resource_ptr<Space>& resource)
      : selection(call, count, resource) {
    call.fill_bytes(masks_.data(), 0, masks_.size() * sizeof(u32));
    for_each_index(call, chosen, mark_item<ItemAt>{item_at, masks_.data()});
    compute_prefix_sums(call, view().words, count_mask{masks_.data()}, resource);
  }

  /// Those whose bits are set.
  selection(const call<Space>& call, buffer<u32, Space>&& masks,
            const resource_ptr<Space>& resource)
      : masks_(std::move(masks)),
        sums_(allocate<u64>(call, prefix_sums<>::length_for(masks_.size()), resource)) {
    compute_prefix_sums(call, view().words, count_mask{masks_.data()}, resource);
  }

  [[nodiscard]] selection_view view() { return {masks_.data(), {sums_.data(), masks_.size()}}; }

  /// Waits.
  [[nodiscard]] std::size_t size(const call<Space>& call) { return call.read(view().total()); }

 private:
  selection(const call<Space>& call, std::size_t count, const resource_ptr<Space>& resource)
      : masks_(allocate<u32>(call, ceil_div(count, 32), resource)),
        sums_(allocate<u64>(call, prefix_sums<>::length_for(masks_.size()), resource)) {}

  buffer<u32, Space> masks_;
  buffer<u64, Space> sums_;
};

}  // namespace cubby::detail
