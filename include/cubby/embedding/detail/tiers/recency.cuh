// A sketch of when each key was last used, for the tables that have `max_rows`.
//
// As in a count-min sketch, a key writes the time to two hashed cells, and the older one counts. So
// a key can look more recent than it is, but never less.
#pragma once

#include <cubby/embedding/detail/tiers/table.cuh>

namespace cubby::detail::embedding {

/// One table's. It is in device memory, so that a captured lookup follows its clock.
struct recency_sketch {
  u16* timestamps;
  /// Zero if the table has no limit.
  u32 count;
  u32 clock;

  [[nodiscard]] CUBBY_HD u32 index_of(u64 key, int which) const {
    return fast_range(static_cast<u32>(mix(key ^ 0x5851f42d4c957f2dULL) >> (32 * which)), count);
  }

  /// The clock is odd, and a write counts as one tick earlier, so that later lookups outrank it.
  CUBBY_HD void touch(u64 key, bool is_write) const {
    if (count == 0) return;
    const auto now = static_cast<u16>(atomic_load(&clock));
    for (int which = 0; which < 2; ++which) {
      u16* cell = timestamps + index_of(key, which);
#ifdef __CUDA_ARCH__
      if (*cell == now) continue;  // Stores for a hot key would serialise, so test in L1.
#else
      if (atomic_load(cell) == now) continue;
#endif
      atomic_store(cell, static_cast<u16>(is_write ? now - 1 : now));
    }
  }

  [[nodiscard]] CUBBY_HD u16 age_of(u64 key) const {
    const auto now = static_cast<u16>(atomic_load(&clock));
    return max<u16>(now - atomic_load(timestamps + index_of(key, 0)),
                    now - atomic_load(timestamps + index_of(key, 1)));
  }
};

struct touch_keys {
  /// One for each table.
  const recency_sketch* sketches;
  key_batch keys;
  bool is_write;

  CUBBY_HD void operator()(std::size_t i) const {
    if (keys.table_of(i) != no_table) sketches[keys.table_of(i)].touch(keys[i], is_write);
  }
};

}  // namespace cubby::detail::embedding
