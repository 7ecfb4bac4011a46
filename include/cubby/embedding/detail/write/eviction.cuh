// Chooses the keys to evict from the host table: the least recently written, looked up or trained.
#pragma once

#include <array>

#include <cubby/embedding/detail/write/storage.cuh>

namespace cubby::detail::embedding {

/// Returns from `min_count` to `max_count` keys, or else none. `excluded` keys are never chosen.
/// The caller holds the write lock.
template <class Key, class Space>
std::vector<Key> least_recent_keys(const call<Space>& call,
                                   const tiered_storage<Key, Space>& storage,
                                   const executor& workers, host_span<const Key> excluded,
                                   std::size_t min_count, std::size_t max_count) {
  recency_sketch recency = storage.recency();
  host_buffer<u16> timestamps(recency.count);
  if constexpr (is_device<Space>) {
    call.copy_bytes(timestamps.data(), recency.timestamps, timestamps.size() * sizeof(u16));
    call.wait();
  } else {
    for (std::size_t i = 0; i < timestamps.size(); ++i)
      timestamps[i] = atomic_load(recency.timestamps + i);
  }
  recency.timestamps = timestamps.data();

  // By row id, and zero for a key that must stay.
  const host_table<Key>& table = storage.table();
  std::vector<u8> ages(table.capacity());
  workers.parallel_for(
      table.index().slot_count(), 1 << 14, [&](std::size_t first, std::size_t last) {
        table.for_each_entry(first, last, [&](Key key, row_id row) {
          ages[row] = static_cast<u8>(
              1 + min(min(storage.times().age_of(row), recency.age_of(key, storage.times().now())),
                      254));
        });
      });
  for (const Key key : excluded) {
    if (const row_id row = table.find(key); row != no_row_id) ages[row] = 0;
  }

  std::array<std::size_t, 256> quotas{};
  for (const u8 age : ages) ++quotas[age];
  quotas[0] = 0;
  std::size_t total = 0;
  for (std::size_t age = quotas.size(); age-- > 0;)
    total += quotas[age] = min(quotas[age], max_count - total);
  std::vector<Key> chosen;
  if (total < min_count) return chosen;
  chosen.reserve(total);
  table.for_each_entry(0, table.index().slot_count(), [&](Key key, row_id row) {
    if (quotas[ages[row]] == 0) return;
    --quotas[ages[row]];
    chosen.push_back(key);
  });
  return chosen;
}

}  // namespace cubby::detail::embedding
