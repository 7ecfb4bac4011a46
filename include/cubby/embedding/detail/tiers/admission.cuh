// Chooses which rows the open slots hold, by how often their keys have been looked up.
//
// A key may replace one of a set of eight. Ghost entries count the misses of the set's other keys.
#pragma once

#include <cubby/embedding/detail/tiers/device_tier.cuh>

namespace cubby::detail::embedding {

/// The tag that the prefetch of this number leaves on its slots. That of the others is 0.
CUBBY_HD inline u8 prefetch_tag(u32 number) { return static_cast<u8>(number % 255 + 1); }

/// What admission knows of one slot.
class slot_usage {
 public:
  CUBBY_HD slot_usage(const device_tier& tier, u32 page_rows, u32 slot)
      : set_(at_offset<usage_set>(tier.page_of(slot), page_layout{page_rows}.sets()) +
             tier.index_in_page(slot) / usage_set::ways),
        way_(slot % usage_set::ways) {}

  [[nodiscard]] CUBBY_HD usage_set& set() const { return *set_; }

  [[nodiscard]] CUBBY_HD u32 frequency() const {
#ifdef __CUDA_ARCH__
    return set_->frequencies[way_];
#else
    return atomic_load(set_->frequencies + way_);
#endif
  }

  CUBBY_HD void set_frequency(u32 frequency) const {
    atomic_store(set_->frequencies + way_, static_cast<u8>(frequency));
  }

  /// `seen` is its `frequency()`.
  CUBBY_HD void count_hit(u32 seen) const {
    if (seen < max_frequency) set_frequency(seen + 1);
  }

  CUBBY_HD void set_prefetch_tag(u8 tag) const {
    if (tag == 0 || atomic_load(set_->prefetches + way_) != tag)
      atomic_store(set_->prefetches + way_, tag);
  }

 private:
  usage_set* set_;
  u32 way_;
};

/// A slot that a key may take, and the frequency that it would start with.
struct replacement {
  u32 slot = no_slot;
  u32 frequency = 0;
};

/// The set of a key that is on the host.
class candidate_set {
 public:
  CUBBY_HD candidate_set(const device_tier& tier, const table_info& table, u64 hashed)
      : bits_(static_cast<u32>(hashed)) {
    const pool_state& pool = tier.pools[table.pool];
    const u32 sets = atomic_load(&pool.open) / usage_set::ways;
    if (sets == 0) return;
    const u32 from_end = fast_range(static_cast<u32>(hashed >> 32) * 0x9e3779b1U, sets) + 1;
    first_ = tier.slot_at(table.pool, table.page_rows,
                          atomic_load(&pool.capacity) - from_end * usage_set::ways);
    set_ = &slot_usage(tier, table.page_rows, first_).set();
    ghosts_ = at_offset<u16>(tier.page_of(first_), page_layout{table.page_rows}.ghosts()) +
              u64{tier.index_in_page(first_) / usage_set::ways} * ghosts_per_set;
  }

  /// Counts a miss, and gives the rarest slot if the key has been more frequent. `is_admitted()`
  /// tells whether another of its misses has just brought the key in.
  template <class IsAdmitted>
  [[nodiscard]] CUBBY_HD replacement count_miss(const IsAdmitted& is_admitted) const {
    if (set_ == nullptr) return {};
    u64 frequencies = atomic_load(all(set_->frequencies));
    const u32 frequency = min(ghost_frequency() + 1, max_frequency);
    atomic_store(ghost(), static_cast<u16>(ghost_tag() | frequency));
    // A hot key misses many times at once, and only the misses before it gets in may age the set.
    if (frequency > 2) {
      if (is_admitted()) return {};
      const u32 age = atomic_load(&set_->age) + frequency * frequency;
      atomic_store(&set_->age, static_cast<u16>(age < halving_age ? age : 0));
      if (age >= halving_age) frequencies = halve();
    }
    const replacement rarest = rarest_of(frequencies);
    return frequency > rarest.frequency ? replacement{rarest.slot, frequency} : replacement{};
  }

  /// The rarest slot that neither this prefetch nor the one before it has asked for.
  [[nodiscard]] CUBBY_HD replacement for_prefetch(u32 number) const {
    if (set_ == nullptr) return {};
    u64 frequencies = atomic_load(all(set_->frequencies));
    const u64 prefetches = atomic_load(all(set_->prefetches));
    for (u32 shift = 0; shift < 64; shift += 8) {
      const auto tag = static_cast<u8>(prefetches >> shift);
      const bool is_recent = tag == prefetch_tag(number) || tag == prefetch_tag(number - 1);
      if (is_recent && static_cast<u8>(frequencies >> shift) != 0)
        frequencies |= u64{0xff} << shift;
    }
    const replacement rarest = rarest_of(frequencies);
    if (rarest.frequency > max_frequency) return {};
    return {rarest.slot, max(ghost_frequency(), prefetched_frequency)};
  }

 private:
  static CUBBY_HD u64* all(u8* ways) { return reinterpret_cast<u64*>(ways); }

  /// Each key breaks ties in its own order, or two hot keys could keep evicting each other.
  [[nodiscard]] CUBBY_HD replacement rarest_of(u64 frequencies) const {
    constexpr u32 ways = usage_set::ways;
    const u32 order = bits_ % ways;
    u32 least = max_value<u32>;
    CUBBY_DETAIL_UNROLL
    for (u32 way = 0; way < ways; ++way)
      least = min(least, static_cast<u8>(frequencies >> (8 * way)) * ways + (way ^ order));
    return {first_ + (least % ways ^ order), least / ways};
  }

  /// Halves the set's counts, and returns its frequencies. Those round up, so that a slot in use
  /// never looks empty.
  [[nodiscard]] CUBBY_HD u64 halve() const {
    constexpr u64 ones = 0x0101010101010101ULL;
    const u64 halved = (atomic_load(all(set_->frequencies)) + ones) >> 1 & 0x7f * ones;
    atomic_store(all(set_->frequencies), halved);
    constexpr u64 counts = max_frequency * 0x0001000100010001ULL;
    auto* four = reinterpret_cast<u64*>(ghosts_);
    for (u32 i = 0; i < ghosts_per_set / 4; ++i) {
      const u64 seen = atomic_load(four + i);
      atomic_store(four + i, (seen & ~counts) | ((seen & counts) >> 1 & counts));
    }
    return halved;
  }

  /// A ghost has a count in its low 4 bits, below a fingerprint of the key.
  [[nodiscard]] CUBBY_HD u16* ghost() const { return ghosts_ + (bits_ >> 16) % ghosts_per_set; }
  [[nodiscard]] CUBBY_HD u32 ghost_tag() const { return bits_ & 0xffff & ~max_frequency; }

  [[nodiscard]] CUBBY_HD u32 ghost_frequency() const {
    const u32 seen = atomic_load(ghost()) ^ ghost_tag();
    return seen > max_frequency ? 0 : seen;
  }

  u32 bits_;
  u32 first_ = 0;
  usage_set* set_ = nullptr;
  u16* ghosts_ = nullptr;
};

}  // namespace cubby::detail::embedding
