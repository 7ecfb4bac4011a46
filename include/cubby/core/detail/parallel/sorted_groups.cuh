// Groups the items of a sequence by key, in the order of the keys. chained_groups.cuh needs no
// sort.
#pragma once

#include <cubby/core/detail/parallel/prefix_sums.cuh>
#include <cubby/core/detail/parallel/sort.cuh>

namespace cubby::detail {

/// A key of up to 128 bits is `keys.high(i)`, and then `keys.low(i)`. Each has so many bits.
struct key_widths {
  int high;
  int low;

  [[nodiscard]] CUBBY_HD bool fit_one_word() const { return high + low <= 64 && low < 64; }
};

/// For kernels. A place is a position in the sorted sequence.
struct group_view {
  /// The item at each place. A group's items keep their order.
  const u64* order;
  prefix_sums<> heads;

  [[nodiscard]] CUBBY_HD bool begins_group(std::size_t place) const { return heads.is_kept(place); }
  [[nodiscard]] CUBBY_HD bool continues_group(std::size_t place) const {
    return place < heads.count && !begins_group(place);
  }
  /// The number of the group that begins here.
  [[nodiscard]] CUBBY_HD u64 group_at(std::size_t place) const { return heads.before(place); }
};

/// Makes the words for one round of sorting. Keys that do not fit one go by their low part first.
template <class Keys>
struct make_sort_words {
  Keys keys;
  key_widths widths;
  u64* words;
  u64* order;
  bool first_round;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!first_round) {
      words[i] = keys.high(order[i]);
      return;
    }
    order[i] = i;
    words[i] = (widths.fit_one_word() ? keys.high(i) << widths.low : 0) | keys.low(i);
  }
};

template <class Keys>
struct flag_heads {
  Keys keys;
  const u64* words;
  const u64* order;
  bool words_are_whole;

  CUBBY_HD void operator()(std::size_t i, u64* head) const {
    const bool differs = i == 0 || words[i] != words[i - 1] ||
                         (!words_are_whole && keys.low(order[i]) != keys.low(order[i - 1]));
    *head = differs ? 1 : 0;
  }
};

template <class Space>
class sorted_groups {
 public:
  /// Queues the work.
  template <class Keys>
  sorted_groups(const call<Space>& call, const Keys& keys, std::size_t count, key_widths widths,
                const resource_ptr<Space>& resource)
      : order_(allocate<u64>(call, count, resource)) {
    auto words = allocate<u64>(call, count, resource);
    const auto sort = [&](bool first_round, int bits) {
      for_each_index(call, count,
                     make_sort_words<Keys>{keys, widths, words.data(), order_.data(), first_round});
      sort_pairs(call, words, order_, bits);
    };
    const bool whole = widths.fit_one_word();
    sort(true, widths.low + (whole ? widths.high : 0));
    if (!whole) sort(false, widths.high);
    heads_ = allocate<u64>(call, prefix_sums<>::length_for(count), resource);
    compute_prefix_sums(call, view().heads,
                        flag_heads<Keys>{keys, words.data(), order_.data(), whole}, resource);
  }

  [[nodiscard]] group_view view() { return {order_.data(), {heads_.data(), order_.size()}}; }

  /// The number of groups. Waits.
  [[nodiscard]] std::size_t size(const call<Space>& call) { return view().heads.total(call); }

 private:
  buffer<u64, Space> order_;
  buffer<u64, Space> heads_;
};

}  // namespace cubby::detail
