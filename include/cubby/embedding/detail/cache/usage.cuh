// When each key was last looked up or trained, for a store with a limit on its rows.
//
// A key stamps two places that its hash picks, and the older stamp counts. So a key can look warmer
// than it is, but never colder.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail {

struct usage_table {
  u16* stamps;
  /// Zero if the store has no limit.
  u32 count;
  /// In device memory, so that a captured lookup follows it.
  u32* clock;

  [[nodiscard]] CUBBY_HD u32 place_of(u64 key, int which) const {
    return fast_range(static_cast<u32>(mix(key ^ 0x5851f42d4c957f2dULL) >> (32 * which)), count);
  }

  CUBBY_HD void touch(u64 key) const {
    const auto now = static_cast<u16>(atomic_load(clock));
    for (int which = 0; which < 2; ++which) {
      u16* stamp = stamps + place_of(key, which);
#ifdef __CUDA_ARCH__
      if (*stamp == now) continue;  // From L1, since stores for a hot key would queue up.
#endif
      atomic_store(stamp, now);
    }
  }

  [[nodiscard]] u16 age_of(u64 key, u16 now) const {
    return max<u16>(now - stamps[place_of(key, 0)], now - stamps[place_of(key, 1)]);
  }
};

template <class Key>
struct touch_keys {
  usage_table usage;
  const Key* keys;

  CUBBY_HD void operator()(std::size_t i) const { usage.touch(keys[i]); }
};

}  // namespace cubby::detail
