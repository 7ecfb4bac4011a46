#pragma once

#include <cubby/core/detail/parallel/thread_pool.cuh>
#include <cubby/hash/detail/table_owner.cuh>

namespace cubby::detail {

/// The positions of each distinct key of a batch, in the batch's order.
template <class Key>
class key_groups {
 public:
  static constexpr u32 end = largest<u32>;

  key_groups(const call<host_space>& call, worker_pool& workers, const Key* keys, std::size_t count)
      : next_(allocate<u32>(call, count, nullptr)), firsts_(allocate<u32>(call, count, nullptr)) {
    const table_owner<Key, u32, host_space, hash<Key>, equal_to<Key>> owner(call, count, 0.5, {},
                                                                            {}, nullptr);
    const auto& latest = owner.get();
    // Each thread takes some of the keys, rather than of the positions, which keeps the order.
    const auto shares = static_cast<u32>(lesser(ceil_div(count, 4096), workers.threads()));
    workers.for_each_piece(shares, 1, [&](std::size_t share, std::size_t) {
      for (auto i = static_cast<u32>(count); i-- > 0;) {
        if (scale_to(static_cast<u32>(mix(u64{keys[i]}) >> 32), shares) != share) continue;
        const auto entry = latest.template insert<traffic::any>(keys[i], i);
        const bool repeated = entry.outcome == insert_outcome::existed;
        next_[i] = repeated ? latest.value_at(latest.at(entry.slot)) : end;
        if (repeated) latest.combine(entry.slot, i, replace{});
      }
    });

    std::vector<bool> follows(count);
    std::size_t groups = 0;
    for (u32 i = 0; i < count; ++i) {
      if (next_[i] != end) follows[next_[i]] = true;
      if (!follows[i]) firsts_[groups++] = i;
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
  host_buffer<u32> next_;
  host_buffer<u32> firsts_;
};

}  // namespace cubby::detail
