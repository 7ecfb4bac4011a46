// Chooses the keys to evict: those that have gone longest without a write, a lookup or a step.
#pragma once

#include <array>

#include <cubby/embedding/detail/write/tiers.cuh>

namespace cubby::detail {

/// At least `fewest` keys and at most `most`, or else none. `spared` keys are never chosen. It
/// needs the turn.
template <class Key, class Space>
std::vector<Key> coldest_keys(const call<Space>& call, const tiers<Key, Space>& stored,
                              const executor& workers, host_span<const Key> spared,
                              std::size_t fewest, std::size_t most) {
  usage_table usage = stored.usage();
  host_buffer<u16> stamps(usage.count);
  if constexpr (is_device<Space>) {
    call.copy_bytes(stamps.data(), usage.stamps, stamps.size() * sizeof(u16));
    call.wait();
  } else {
    for (std::size_t i = 0; i < stamps.size(); ++i) stamps[i] = atomic_load(usage.stamps + i);
  }
  usage.stamps = stamps.data();

  // By row id, and zero for a key that must stay.
  const host_table<Key>& table = stored.table();
  std::vector<u8> ages(table.capacity());
  workers.parallel_for(
      table.index().slot_count(), 1 << 14, [&](std::size_t first, std::size_t last) {
        table.for_each_entry(first, last, [&](Key key, row_id row) {
          ages[row] = static_cast<u8>(
              1 +
              min(min(stored.times().age_of(row), usage.age_of(key, stored.times().now())), 254));
        });
      });
  for (const Key key : spared) {
    if (const row_id row = table.find(key); row != no_row_id) ages[row] = 0;
  }

  std::array<std::size_t, 256> quotas{};
  for (const u8 age : ages) ++quotas[age];
  quotas[0] = 0;
  std::size_t total = 0;
  for (std::size_t age = quotas.size(); age-- > 0;)
    total += quotas[age] = min(quotas[age], most - total);
  std::vector<Key> chosen;
  if (total < fewest) return chosen;
  chosen.reserve(total);
  table.for_each_entry(0, table.index().slot_count(), [&](Key key, row_id row) {
    if (quotas[ages[row]] == 0) return;
    --quotas[ages[row]];
    chosen.push_back(key);
  });
  return chosen;
}

}  // namespace cubby::detail
