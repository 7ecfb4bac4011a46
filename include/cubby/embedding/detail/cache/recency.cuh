// A sketch of when each key was last looked up or trained, for a store with `max_rows`.
//
// As in a count-min sketch, a key writes the time to two hashed cells, and the older one counts. So
// a key can look more recent than it is, but never less.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail::embedding {

struct recency_sketch {
  u16* timestamps;
  /// Zero if the store has no limit.
  u32 count;
  /// In device memory, so that a captured lookup follows it.
  u32* clock;

  [[nodiscard]] CUBBY_HD u32 index_of(u64 key, int which) const {
    return fast_range(static_cast<u32>(mix(key ^ 0x5851f42d4c957f2dULL) >> (32 * which)), count);
  }

  CUBBY_HD void touch(u64 key) const {
    const auto now = static_cast<u16>(atomic_load(clock));
    for (int which = 0; which < 2; ++which) {
      u16* cell = timestamps + index_of(key, which);
#ifdef __CUDA_ARCH__
      if (*cell == now) continue;  // Stores for a hot key would serialise, so test in L1.
#endif
      atomic_store(cell, now);
    }
  }

  [[nodiscard]] u16 age_of(u64 key, u16 now) const {
    return max<u16>(now - timestamps[index_of(key, 0)], now - timestamps[index_of(key, 1)]);
  }
};

template <class Key>
struct touch_keys {
  recency_sketch recency;
  const Key* keys;

  CUBBY_HD void operator()(std::size_t i) const { recency.touch(keys[i]); }
};

}  // namespace cubby::detail::embedding
