// Groups integer keys on the CPU's threads, in the order in which they first appear.
//
// It hashes where sorted_groups.cuh sorts, since a 64-bit key would take the CPU six passes.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/parallel/host_partition.cuh>
#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail {

/// The positions of each distinct key of a batch, in the batch's order.
class chained_groups {
 public:
  static constexpr u32 end = max_value<u32>;

  template <class Key>
  chained_groups(const call<host_space>& call, const executor& workers, const Key* keys,
                 std::size_t count)
      : next_(allocate<u32>(call, count, nullptr)), firsts_(allocate<u32>(call, count, nullptr)) {
    const auto bins = static_cast<u32>(min(count / chained_bin_keys + 1, 1024));
    auto items = allocate<item<Key>>(call, count, nullptr);
    auto tables = allocate<u32>(call, 2 * count, nullptr);
    host_partition partition(count, bins);
    partition.run(
        workers,
        [&](std::size_t i) { return fast_range(static_cast<u32>(mix(u64{keys[i]}) >> 32), bins); },
        [&](std::size_t from, std::size_t to) {
          items[to] = {keys[from], static_cast<u32>(from)};
        });
    workers.parallel_for(count, 8 * host_grain, [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i) {
        next_[i] = end;
        firsts_[i] = static_cast<u32>(i);
      }
    });
    workers.for_each_task(bins, [&](std::size_t bin, std::size_t) {
      const std::size_t first = partition.begin(bin);
      link(items.data() + first, partition.end(bin) - first, tables.data() + 2 * first);
    });

    std::size_t groups = 0;
    for (const u32 position : firsts_) {
      if (position != end) firsts_[groups++] = position;
    }
    firsts_.truncate(groups);
  }

  [[nodiscard]] std::size_t size() const { return firsts_.size(); }
  [[nodiscard]] u32 first(std::size_t group) const { return firsts_[group]; }

  /// The next position with the same key, or `end`.
  [[nodiscard]] u32 next(u32 position) const { return next_[position]; }

  [[nodiscard]] u32 last(u32 position) const {
    while (next(position) != end) position = next(position);
    return position;
  }

  [[nodiscard]] std::size_t count_from(u32 position) const {
    std::size_t count = 0;
    for (; position != end; position = next(position)) ++count;
    return count;
  }

 private:
  template <class Key>
  struct item {
    Key key;
    u32 position;
  };

  /// Chains one bin's repeats through an open-addressing table of each key's latest item.
  template <class Key>
  void link(const item<Key>* items, std::size_t count, u32* table) {
    const auto slots = static_cast<u32>(min(2 * count, end));
    for (u32 slot = 0; slot < slots; ++slot) table[slot] = end;
    for (u32 i = 0; i < count; ++i) {
      u32 slot = fast_range(static_cast<u32>(mix(u64{items[i].key})), slots);
      while (table[slot] != end && items[table[slot]].key != items[i].key)
        slot = slot + 1 == slots ? 0 : slot + 1;
      if (table[slot] != end) {
        next_[items[table[slot]].position] = items[i].position;
        firsts_[items[i].position] = end;
      }
      table[slot] = i;
    }
  }

  host_buffer<u32> next_;
  host_buffer<u32> firsts_;
};

}  // namespace cubby::detail
