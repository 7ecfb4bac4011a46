// Sums each key's gradients, in an order that depends on that key's own terms alone.
//
// They are the leaves of a tree of fixed fan-in. The last child to arrive at a node sums it, so one
// kernel does every level with no thread waiting. Most keys have a single node, which is never
// stored.
#pragma once

#include <cubby/embedding/detail/train/key_gradients.cuh>
#include <cubby/embedding/detail/train/key_order.cuh>

namespace cubby::detail::embedding {

/// A key's gradient: a row of floats if `size` is 0, and otherwise terms that are still to be
/// added.
struct key_gradient {
  /// Most keys have one term, and then this is its row, which saves a dependent load.
  const void* row;
  u32 first;
  u32 size;
  float factor = 1;

  template <class G>
  [[nodiscard]] CUBBY_HD quad at(const sorted_gradients<G>& terms, u32 column, u32 width) const {
    if (size == 0) return quad::load(static_cast<const float*>(row) + column, quad::size, true);
    quad total{};
    if (row == nullptr) {
      terms.add_to(total, first, size, column, width);
    } else {
      total.add(factor, quad::load(static_cast<const G*>(row) + column, width - column,
                                   terms.given.holds_quads));
    }
    return total;
  }
};

/// Calls `sink(has_key, the key's last position, its gradient)` with the whole group.
template <class G, class Sink>
struct reduce_gradients {
  static constexpr unsigned threads_per_sm = 16384;
  static constexpr unsigned resident_threads = step_threads_per_sm;
  static constexpr unsigned max_active_lanes = step_keys_per_warp;

  sorted_gradients<G> terms;
  const write_status* status;
  /// Each node has a row of `stride` floats, and two words with a byte of counts for each level.
  float* nodes;
  u32 stride;
  u32* arrivals;
  u32 lanes_per_row;
  Sink sink;
  key_order order = {};

  [[nodiscard]] CUBBY_HD std::size_t size() const { return order.size(); }

  CUBBY_HD void operator()(const warp_group& group, std::size_t index, bool has_term) const {
    const u32 i = order.entry(index, has_term);
    const u32 key = i != terms.count && status->bad_bags == 0 ? terms.keys[i] : terms.count;
    has_term = key != terms.count;
    const run_bounds run = has_term ? terms.runs[key] : run_bounds{};
    bool leads = has_term && (i - run.first) % gradient_fan_in == 0;
    key_gradient gradient{nullptr, i, min(run.last - i, gradient_fan_in)};
    if (const bool climbs = leads && run.last - run.first > gradient_fan_in; group.any(climbs)) {
      const bool is_at_root = climb(climbs, run, gradient, climbs ? sink.width_of(key) : 0);
      if (climbs) leads = is_at_root;
      if (climbs) gradient = {row_of(node_at(run, run.first)), 0, 0};
    }
    if (leads && gradient.size == 1 && terms.argmax == nullptr) {
      const gradient_term term = terms.terms[i];
      gradient = {terms.given.data + term.offset, i, 1, term.factor};
    }
    sink(terms, leads, key, gradient);
  }

 private:
  /// A node takes the place of its first leaf. Within `gradient_fan_in` terms, at most one leaf
  /// begins a long run and one continues another.
  static CUBBY_HD u32 node_at(const run_bounds& run, u64 first) {
    return static_cast<u32>(first / gradient_fan_in * 2 + (first == run.first ? 1 : 0));
  }

  [[nodiscard]] CUBBY_HD float* row_of(u32 node) const { return nodes + u64{node} * stride; }

  /// Returns whether this lane has summed its run's root.
  CUBBY_HD bool climb(bool pending, const run_bounds& run, const key_gradient& leaf,
                      u32 width) const {
    struct item {
      u32 node, first, size, width;
    };
    warp_group::for_each_row(lanes_per_row, pending,
                             item{node_at(run, leaf.first), leaf.first, leaf.size, width},
                             [&](const item& each, const row_lanes& lanes) {
                               for (u32 column = lanes.first_column(); column < each.width;
                                    column += lanes.columns_at_once()) {
                                 key_gradient{nullptr, each.first, each.size}
                                     .at(terms, column, each.width)
                                     .store(row_of(each.node) + column, quad::size, true);
                               }
                             });
    bool is_at_root = false;
    u64 span = gradient_fan_in;  // The terms below each child.
    CUBBY_DETAIL_NO_UNROLL
    for (u32 level = 0; warp_group::any(pending); ++level, span *= gradient_fan_in) {
      const u64 whole = span * gradient_fan_in;
      const auto first = static_cast<u32>(run.first + ((leaf.first - run.first) & ~(whole - 1)));
      const auto children = static_cast<u32>(
          (min(run.last - first + span - 1, whole) >> countr_zero(static_cast<u32>(span))));
      const u32 node = node_at(run, first);
      const u32 shift = level % 4 * 8;
      warp_group::fence();
      if (pending) {
        const u32 before = atomic_add_ordered(arrivals + 2 * node + level / 4, 1U << shift);
        pending = (before >> shift & 0xff) + 1 == children;
      }
      warp_group::sync();
      warp_group::for_each_row(
          lanes_per_row, pending && children > 1, item{node, first, children, width},
          [&](const item& each, const row_lanes& lanes) {
            sum_children(each.node, each.first, each.size, span, each.width, lanes);
          });
      is_at_root = is_at_root || (pending && whole >= run.last - run.first);
      pending = pending && !is_at_root;
    }
    warp_group::sync();
    return is_at_root;
  }

  CUBBY_HD void sum_children(u32 node, u32 first, u32 children, u64 span, u32 width,
                             const row_lanes& lanes) const {
    for (u32 column = lanes.first_column(); column < width; column += lanes.columns_at_once()) {
      quad total = quad::load(row_of(node) + column, quad::size, true);
      CUBBY_DETAIL_UNROLL_4
      for (u32 child = 1; child < children; ++child) {
        const auto other = static_cast<u32>((first + child * span) / gradient_fan_in * 2);
        const quad part = quad::load(row_of(other) + column, quad::size, true);
        quad::for_each([&](u32 j) { total.at[j] += part.at[j]; });
      }
      total.store(row_of(node) + column, quad::size, true);
    }
  }
};

/// Allocates all that the sums need, so that nothing can fail once rows begin to change.
template <class G, class Space>
class gradient_reducer {
 public:
  /// No key's row has more than `width` elements.
  gradient_reducer(const call<Space>& call, key_groups<Space>& groups,
                   const batch_gradients<G>& given, u32 width, const resource_ptr<Space>& resource)
      : groups_(groups),
        sorter_(call, groups, given, resource),
        stride_(round_up(width, quad::size)),
        nodes_(allocate<float>(call, node_count(groups.keys().count) * stride_, resource)) {}

  /// For a `key_scheduler` to run.
  template <class Sink>
  [[nodiscard]] reduce_gradients<G, Sink> job(const Sink& sink) {
    return {sorter_.view(),     groups_.status(),   nodes_.data(), stride_,
            groups_.arrivals(), lanes_for(stride_), sink};
  }

 private:
  static std::size_t node_count(std::size_t keys) {
    return keys <= gradient_fan_in ? 0 : 2 * ceil_div(keys, gradient_fan_in);
  }

  key_groups<Space>& groups_;
  gradient_sorter<G, Space> sorter_;
  u32 stride_;
  buffer<float, Space> nodes_;
};

}  // namespace cubby::detail::embedding
