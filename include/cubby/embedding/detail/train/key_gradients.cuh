// Sorts a batch's gradients by key, as terms that each scale a row of the gradients given.
#pragma once

#include <cubby/embedding/detail/lookup/checked_bags.cuh>
#include <cubby/embedding/detail/write/key_groups.cuh>

namespace cubby::detail::embedding {

struct alignas(16) gradient_term {
  /// Of its first element among the gradients.
  u64 offset;
  float factor;
  /// After max pooling, its key's position, and it counts only in the columns that came from there.
  u32 position;
};

inline constexpr u32 any_position = max_value<u32>;

/// The sorted terms of one key.
struct alignas(8) run_bounds {
  u32 first;
  u32 last;
};

/// The terms of a batch, in a stable order by key.
template <class G>
struct sorted_gradients {
  /// For each term, its key's last position in the batch, which is `count` if it is left out.
  const u32* keys;
  const gradient_term* terms;
  /// By those last positions.
  const run_bounds* runs;
  u32 count;
  bag_rows<const G> given;
  /// As in `pooling_job`.
  const u32* argmax;

  /// Adds `size` terms to `total`, in order, in the quad at `column` of a row of `width`.
  CUBBY_HD void add_to(quad& total, u32 first, u32 size, u32 column, u32 width) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 done = 0; done < size; done += gradients_at_once) {
      quad rows[gradients_at_once];
      float factors[gradients_at_once];
      // A branch for each row would make its loads wait for those of the one before.
      const auto load = [&](bool holds_quads) {
        CUBBY_DETAIL_UNROLL
        for (u32 k = 0; k < gradients_at_once; ++k) {
          const gradient_term term = terms[first + min(done + k, size - 1)];
          factors[k] = term.factor;
          rows[k] = quad::load(given.data + term.offset + column, width - column, holds_quads);
        }
      };
      given.holds_quads ? load(true) : load(false);
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < gradients_at_once; ++k) {
        if (done + k >= size) break;
        if (argmax != nullptr) keep_maxima(rows[k], terms[first + done + k], column, width);
        total.add(factors[k], rows[k]);
      }
    }
  }

 private:
  CUBBY_HD void keep_maxima(quad& row, const gradient_term& term, u32 column, u32 width) const {
    if (term.position == any_position) return;
    quad::for_each([&](u32 j) {
      if (column + j < width && argmax[term.offset + column + j] != term.position) row.at[j] = 0;
    });
  }
};

/// Counts bad offsets, and finds what each mean is divided by if that is not the bag's length.
struct inspect_bag {
  bag_view bags;
  key_batch keys;
  write_status* status;
  float* divisors;

  CUBBY_HD void operator()(std::size_t bag) const {
    if (bags.is_bad(bag)) return increment(status->bad_bags);
    if (divisors == nullptr || bags.feature(bag / bags.samples).mode != pooling_mode::mean) return;
    float weight = 0;
    u32 count = 0;
    const u64 last = bags.bounds.start_of(bag + 1);
    CUBBY_DETAIL_UNROLL_4
    for (u64 key = bags.bounds.start_of(bag); key < last; ++key) {
      const bool counts = !keys.padding.is_set || !keys.is_padding(keys[key]);
      weight += counts ? bags.weight(key) : 0;
      count += counts ? 1 : 0;
    }
    divisors[bag] = bags.weights == nullptr ? static_cast<float>(count) : weight;
  }
};

struct write_term {
  /// It has no bags after an unpooled lookup.
  bag_view bags;
  const u32* key_bags;
  const float* divisors;
  u64 stride;
  const u32* keys;
  const u32* order;
  u32 count;
  gradient_term* terms;
  run_bounds* runs;

  CUBBY_HD void operator()(std::size_t index) const {
    const auto i = static_cast<u32>(index);
    const u32 key = keys[i];
    if (key == count) return;
    if (i == 0 || keys[i - 1] != key) runs[key].first = i;
    if (i + 1 == count || keys[i + 1] != key) runs[key].last = i + 1;
    terms[i] = term_of(order[i]);
  }

 private:
  [[nodiscard]] CUBBY_HD gradient_term term_of(u32 position) const {
    if (bags.count == 0) return {position * stride, 1, any_position};
    const u32 bag = key_bags != nullptr ? key_bags[position] : bags.bag_of(position);
    const auto samples = static_cast<u32>(bags.samples);
    const feature_info feature = bags.feature(bag / samples);
    float factor = bags.weight(position);
    if (feature.mode == pooling_mode::mean) {
      const float divisor =
          divisors != nullptr
              ? divisors[bag]
              : static_cast<float>(bags.bounds.start_of(bag + 1) - bags.bounds.start_of(bag));
      factor = divisor == 0 ? 0 : factor / divisor;
    }
    return {bag % samples * stride + feature.column, factor,
            feature.mode == pooling_mode::max ? position : any_position};
  }
};

/// A batch's gradients as they are given.
template <class G>
struct batch_gradients {
  bag_rows<const G> rows;
  /// It has no bags after an unpooled lookup.
  bag_view bags = {};
  const u32* key_bags = nullptr;
  const u32* argmax = nullptr;
  bool has_means = false;
  /// Whether the host has seen that the offsets are good.
  bool are_checked = true;
};

/// Queues the sort of `groups`, and owns the terms.
template <class G, class Space>
class gradient_sorter {
 public:
  gradient_sorter(const call<Space>& call, key_groups<Space>& groups,
                  const batch_gradients<G>& given, const resource_ptr<Space>& resource) {
    const key_batch& keys = groups.keys();
    const bool divides = given.has_means && (given.bags.weights != nullptr || keys.padding.is_set);
    arena_layout arena;
    arena.add<gradient_term>(keys.count);
    const std::size_t first_run = arena.add<run_bounds>(keys.count);
    const std::size_t first_divisor = arena.add<float>(divides ? given.bags.count : 0);
    scratch_ = allocate<std::byte>(call, arena.bytes(), resource);
    auto* terms = at_offset<gradient_term>(scratch_.data(), 0);
    auto* runs = at_offset<run_bounds>(scratch_.data(), first_run);
    float* divisors = divides ? at_offset<float>(scratch_.data(), first_divisor) : nullptr;
    if (divides || !given.are_checked)
      for_each_index(call, given.bags.count,
                     inspect_bag{given.bags, keys, groups.status(), divisors});
    groups.sort(call);
    const auto count = static_cast<u32>(keys.count);
    for_each_index(call, count,
                   write_term{given.bags, given.key_bags, divisors, given.rows.stride,
                              groups.lasts(), groups.order(), count, terms, runs});
    view_ = {groups.lasts(), terms, runs, count, given.rows, given.argmax};
  }

  [[nodiscard]] const sorted_gradients<G>& view() const { return view_; }

 private:
  buffer<std::byte, Space> scratch_;
  sorted_gradients<G> view_{};
};

}  // namespace cubby::detail::embedding
