// Collects the distinct labels of an array in a set, looking at each run of equal labels once.
#pragma once

#include <cubby/hash/detail/container/growth.cuh>

namespace cubby::detail::hashing {

/// The first label of each run.
template <class Label>
struct run_heads {
  const Label* labels;
  std::size_t count;
  bool skips_zero;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    const Label label = labels[i];
    const Label before = labels[i == 0 ? 0 : i - 1];
    return (i == 0 || label != before) && !(skips_zero && label == 0);
  }
  [[nodiscard]] CUBBY_HD Label key(std::size_t i) const { return labels[i]; }
  [[nodiscard]] static CUBBY_HD no_value value(std::size_t) { return {}; }
};

/// A worker finds its run heads before it inserts any, so that a warp's few insertions converge. It
/// gives up if the set is full.
template <class Table>
struct insert_run_heads {
  static constexpr u32 labels_per_worker = 16;
  static constexpr u32 stride = is_device<typename Table::space> ? warp_size : 1;
  Table table;
  run_heads<typename Table::key_type> heads;

  [[nodiscard]] std::size_t workers() const {
    return ceil_div(heads.size(), stride * labels_per_worker) * stride;
  }

  CUBBY_HD void operator()(std::size_t worker) const {
    const std::size_t first = worker / stride * stride * labels_per_worker + worker % stride;
    const bool is_full = atomic_load(&table.counters()->local_stripe().rejected) != 0;
    u32 own = 0;
    if (first + (labels_per_worker - 1) * stride < heads.size() && first != 0) {
      const auto* labels = heads.labels + first;
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < labels_per_worker; ++i)
        own |= static_cast<u32>(labels[i * stride] != (labels - 1)[i * stride]) << i;
    } else {
      own = (1U << labels_per_worker) - 1;
    }
    for (; own != 0 && !is_full; own &= own - 1) {
      const std::size_t i = first + std::size_t{countr_zero(own)} * stride;
      if (i < heads.size() && heads.has(i))
        table.template insert<concurrent_writes::inserts>(heads.key(i), {});
    }
  }
};

/// Most arrays have few distinct labels, and one pass into a set of a fixed size finds them. Only
/// if that fills up does it take the slower path that can grow.
template <class Label, class Space>
class distinct_labels {
  using owner = table_owner<Label, no_value, Space, hash<Label>, equal_to<Label>>;

 public:
  distinct_labels(const call<Space>& call, std::size_t labels, const resource_ptr<Space>& resource)
      : set_(call, min(labels, sizeof(Label) <= 2 ? 1 << 16 : initial_distinct_labels), 0.5, {}, {},
             resource) {}

  [[nodiscard]] const typename owner::table_type& table() const { return set_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Waits for the stream.
  void add(const call<Space>& call, const run_heads<Label>& heads) {
    if (!has_filled_) {
      const insert_run_heads<typename owner::table_type> insert{table(), heads};
      for_each_index(call, insert.workers(), insert);
      const table_counters held = set_.counters(call);
      size_ = held.size();
      has_filled_ = held.total().rejected != 0;
      if (!has_filled_) return;
      set_.adopt(call, set_.rehashed(call, size_, 0.5));
    }
    size_ = insert_growing(call, set_, size_, heads, keep_existing{});
  }

 private:
  owner set_;
  std::size_t size_ = 0;
  bool has_filled_ = false;
};

}  // namespace cubby::detail::hashing
