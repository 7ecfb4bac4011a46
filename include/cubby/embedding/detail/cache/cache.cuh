// The row cache, for both spaces: 8-way set-associative, with frequency-based admission and
// eviction.
//
// Each slot is a seqlock, so readers take no lock. Its version is odd while it holds a valid row,
// and changes before the row does, so a copy is consistent if the version is the same afterwards.
// Writers lock the set, and never wait while holding a lock.
//
// Training updates cached rows in place, which makes them dirty: newer than the host table's. A
// dirty row keeps its slot until it has been written back, and a reader that finds it mid-update
// retries instead of going to the host.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/device/warp.cuh>
#include <cubby/embedding/detail/tuning.cuh>
#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::embedding {

inline constexpr u32 cache_ways = 8;
inline constexpr u32 no_slot = max_value<u32>;
inline constexpr std::size_t max_cache_rows = std::size_t{1} << 31;

/// A set's metadata. It fills one 32-byte sector, which is all that a miss reads.
struct alignas(32) cache_set {
  /// Fingerprints of the keys.
  u16 tags[cache_ways];
  /// 0 for an empty way. Updates race, and a lost one does no harm.
  u8 frequencies[cache_ways];
  /// Bit 0 is the set's lock. The rest counts the writes to keys that map to this set, cached or
  /// not.
  u32 sequence;
  /// Grows with repeated misses. At `halving_age` the set's counts are halved, and it restarts.
  u16 age;
  /// The dirty bit of each way.
  u8 dirty;
};

/// An atomic snapshot of a set's sequence number and dirty bits.
struct set_status {
  u32 sequence;
  u8 dirty;
};

template <class Key>
struct row_cache {
  /// The tag is the version, and the value is the key.
  using slot_cell = hashing::pair_cell<uint_of<sizeof(Key)>>;

  cache_set* sets;
  slot_cell* slots;
  /// Ghost entries: miss counts of uncached keys, in the low 4 bits below a 12-bit fingerprint.
  u16* ghosts;
  std::byte* rows;
  u32 set_count;
  u32 row_bytes;

  /// A key, its set, and the hash bits that give its tag and its ghost entry.
  struct home {
    Key key;
    u32 set;
    u32 bits;

    [[nodiscard]] CUBBY_HD u16 tag() const { return static_cast<u16>(bits); }
  };

  struct entry {
    u32 slot = no_slot;
    u32 version = 0;
    u8 frequency = 0;
  };

  [[nodiscard]] CUBBY_HD home home_of(Key key) const {
    const u64 hashed = mix(u64{key} + 0x9e3779b97f4a7c15ULL);
    return {key, fast_range(static_cast<u32>(hashed >> 32), set_count), static_cast<u32>(hashed)};
  }

  [[nodiscard]] CUBBY_HD std::byte* row_of(u32 slot) const {
    return rows + std::size_t{slot} * row_bytes;
  }

  [[nodiscard]] CUBBY_HD u32* version_of(u32 slot) const {
    return reinterpret_cast<u32*>(&slots[slot].tag);
  }

  [[nodiscard]] CUBBY_HD entry find(const home& at) const {
    return find_among(at, hashing::load_cell(tags_of(at.set)), 0);
  }

  /// Looks only at dirty ways, and also finds a slot that is mid-update, whose version is even.
  [[nodiscard]] CUBBY_HD entry find_dirty(const home& at, const set_status& seen) const {
    return seen.dirty == 0
               ? entry{}
               : find_among<true>(at, hashing::load_cell(tags_of(at.set)), 0, seen.dirty);
  }

  [[nodiscard]] CUBBY_HD set_status status_of(u32 set) const {
    const u64 word = atomic_load(reinterpret_cast<const u64*>(&sets[set].sequence));
    return {static_cast<u32>(word) & ~1U, static_cast<u8>(word >> 48)};
  }

  [[nodiscard]] CUBBY_HD bool is_dirty(u32 slot) const {
    return (status_of(slot / cache_ways).dirty >> slot % cache_ways & 1) != 0;
  }

  /// With the set locked.
  CUBBY_HD void set_dirty(u32 slot, bool dirty) const {
    const u32 bit = 1U << slot % cache_ways;
    const u32 others = status_of(slot / cache_ways).dirty & ~bit;
    atomic_store(&sets[slot / cache_ways].dirty, static_cast<u8>(dirty ? others | bit : others));
  }

  /// The dirty slot that a missing key would have replaced if it were clean, or `no_slot`.
  [[nodiscard]] CUBBY_HD u32 blocking_dirty_slot(const home& at) const {
    const u32 frequency = ghost_frequency(at);
    const victim ignoring_dirty = pick_victim(at, 0);
    return frequency > ignoring_dirty.frequency && frequency <= pick_victim(at).frequency
               ? ignoring_dirty.slot
               : no_slot;
  }

  /// `find` that also returns the frequency. Reads through L1, so it may miss a key that was just
  /// admitted.
  [[nodiscard]] CUBBY_HD entry find_via_l1(const home& at) const {
#ifdef __CUDA_ARCH__
    return find_among(at, *tags_of(at.set), *frequencies_of(at.set));
#else
    return find_among(at, hashing::load_cell(tags_of(at.set)), atomic_load(frequencies_of(at.set)));
#endif
  }

#ifdef __CUDACC__
  /// For a key that may be about to miss.
  __device__ void prefetch_ghost(const home& at) const { prefetch_to_l2(ghost_of(at)); }
#endif

  CUBBY_HD void count_hit(const entry& hit) const {
    if (hit.frequency < max_frequency) atomic_store(frequency_of(hit.slot), hit.frequency + 1);
  }

  /// Read this before looking a row up in the host table. If `try_lock` later succeeds with it, no
  /// write has made that row stale.
  [[nodiscard]] CUBBY_HD u32 sequence_of(u32 set) const {
    return atomic_load(&sets[set].sequence) & ~1U;
  }

  [[nodiscard]] CUBBY_HD bool try_lock(u32 set, u32 sequence) const {
    if (atomic_cas(&sets[set].sequence, sequence, sequence + 1) != sequence) return false;
    device_fence();
    return true;
  }

  /// `after_write` advances the sequence, so that a `try_lock` with an older one fails.
  CUBBY_HD void unlock(u32 set, u32 sequence, bool after_write) const {
    device_fence();
    atomic_store(&sets[set].sequence, after_write ? sequence + 2 : sequence);
  }

  /// Counts a miss. If the key is admitted, returns its slot, mid-update and with the set locked.
  [[nodiscard]] CUBBY_HD u32 count_miss(const home& at, u32 sequence) const {
    const u32 frequency = count_ghost(at);
    // A hot key misses many times at once. Once one miss has admitted it, the rest must not age the
    // set.
    if (const u32 slot = frequency > 1 ? find(at).slot : no_slot; slot != no_slot) {
      count_hit({slot, 0, atomic_load(frequency_of(slot))});
      return no_slot;
    }
    if (frequency > 2) {
      const u32 age = atomic_load(&sets[at.set].age) + frequency * frequency;
      atomic_store(&sets[at.set].age, static_cast<u16>(age < halving_age ? age : 0));
      if (age >= halving_age) halve(at.set);
    }

    if (frequency <= pick_victim(at).frequency || !try_lock(at.set, sequence)) return no_slot;
    const victim evicted = pick_victim(at);
    if (frequency > evicted.frequency && find(at).slot == no_slot) {
      return assign(evicted.slot, at, frequency);
    }
    unlock(at.set, sequence, false);
    return no_slot;
  }

  /// With the set locked: admits a key unconditionally, at `max_frequency`, and decays the other
  /// ways. Returns its slot, mid-update, or `no_slot` if it was cached already or every way is
  /// dirty.
  [[nodiscard]] CUBBY_HD u32 force_admit(const home& at) const {
    const u32 cached = find(at).slot;
    const u32 chosen = cached != no_slot ? cached : pick_victim(at).slot;
    if (cached == no_slot && is_dirty(chosen)) return no_slot;
    for (u32 slot = at.set * cache_ways; slot < (at.set + 1) * cache_ways; ++slot) {
      const u8 frequency = atomic_load(frequency_of(slot));
      if (frequency > 1) atomic_store(frequency_of(slot), frequency - 1);
    }
    atomic_store(frequency_of(chosen), max_frequency);
    return cached != no_slot ? no_slot : assign(chosen, at, max_frequency);
  }

  /// With the set locked: makes the version even, so that readers reject the slot while its row
  /// changes.
  CUBBY_HD void begin_update(u32 slot) const {
    atomic_store(version_of(slot), (atomic_load(version_of(slot)) + 1) & ~1U);
  }

  /// With the set locked: makes the slot valid again, or leaves it empty.
  CUBBY_HD void end_update(u32 slot, bool filled) const {
    if (filled) {
      atomic_store(version_of(slot), atomic_load(version_of(slot)) + 1);
    } else {
      atomic_store(frequency_of(slot), 0);
    }
  }

 private:
  struct victim {
    u32 slot;
    u32 frequency;
  };

  [[nodiscard]] CUBBY_HD const hashing::pair_cell<u64>* tags_of(u32 set) const {
    return reinterpret_cast<const hashing::pair_cell<u64>*>(sets[set].tags);
  }

  template <bool FindsUpdating = false>
  [[nodiscard]] CUBBY_HD entry find_among(const home& at, hashing::pair_cell<u64> tags,
                                          u64 frequencies, u32 ways = 0xff) const {
    u32 candidates = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 way = 0; way < cache_ways; ++way) {
      const auto tag = static_cast<u16>((way < 4 ? tags.tag : tags.value) >> (way % 4 * 16));
      candidates |= (tag == at.tag() ? 1U : 0U) << way;
    }
    for (candidates &= ways; candidates != 0; candidates &= candidates - 1) {
      const u32 way = popcount(~candidates & (candidates - 1));
      const slot_cell seen = hashing::load_cell(slots + at.set * cache_ways + way);
      if ((!FindsUpdating && seen.tag % 2 == 0) || seen.value != at.key) continue;
      return {at.set * cache_ways + way, static_cast<u32>(seen.tag),
              static_cast<u8>(frequencies >> (8 * way))};
    }
    return {};
  }

  [[nodiscard]] CUBBY_HD u8* frequency_of(u32 slot) const {
    return &sets[slot / cache_ways].frequencies[slot % cache_ways];
  }

  [[nodiscard]] CUBBY_HD u64* frequencies_of(u32 set) const {
    return reinterpret_cast<u64*>(sets[set].frequencies);
  }

  /// The least frequently used way outside `excluded_ways`. Each key breaks ties in its own order,
  /// or two hot keys could keep evicting each other.
  [[nodiscard]] CUBBY_HD victim pick_victim(const home& at, u32 excluded_ways) const {
    const u64 frequencies = atomic_load(frequencies_of(at.set));
    const u32 order = at.bits % cache_ways;
    u32 least = max_value<u32>;
    CUBBY_DETAIL_UNROLL
    for (u32 way = 0; way < cache_ways; ++way) {
      const u32 frequency =
          (excluded_ways >> way & 1) != 0 ? 0xff : static_cast<u8>(frequencies >> (8 * way));
      least = min(least, frequency * cache_ways + (way ^ order));
    }
    return {at.set * cache_ways + (least % cache_ways ^ order), least / cache_ways};
  }

  [[nodiscard]] CUBBY_HD victim pick_victim(const home& at) const {
    return pick_victim(at, status_of(at.set).dirty);
  }

  /// Ages a set by halving its counts. A way's frequency rounds up, so that one in use never looks
  /// empty.
  CUBBY_HD void halve(u32 set) const {
    constexpr u64 ones = 0x0101010101010101ULL;
    atomic_store(frequencies_of(set), (atomic_load(frequencies_of(set)) + ones) >> 1 & 0x7f * ones);
    constexpr u64 counts = max_frequency * 0x0001000100010001ULL;
    auto* four = reinterpret_cast<u64*>(ghosts + std::size_t{set} * ghosts_per_set);
    for (u32 i = 0; i < ghosts_per_set / 4; ++i) {
      const u64 seen = atomic_load(four + i);
      atomic_store(four + i, (seen & ~counts) | ((seen & counts) >> 1 & counts));
    }
  }

  [[nodiscard]] CUBBY_HD u16* ghost_of(const home& at) const {
    return ghosts + std::size_t{at.set} * ghosts_per_set + (at.bits >> 16) % ghosts_per_set;
  }

  /// The key's recent misses, from its ghost entry.
  [[nodiscard]] CUBBY_HD u32 ghost_frequency(const home& at) const {
    const u32 seen = atomic_load(ghost_of(at)) ^ (at.tag() & ~max_frequency);
    return seen > max_frequency ? 0 : seen;
  }

  /// Adds this miss to the ghost entry, and returns the new count.
  [[nodiscard]] CUBBY_HD u32 count_ghost(const home& at) const {
    const u32 frequency = min(ghost_frequency(at) + 1, max_frequency);
    atomic_store(ghost_of(at), static_cast<u16>((at.tag() & ~max_frequency) | frequency));
    return frequency;
  }

  [[nodiscard]] CUBBY_HD u32 assign(u32 slot, const home& at, u32 frequency) const {
    begin_update(slot);
    device_fence();
    atomic_store(&slots[slot].value, at.key);
    atomic_store(&sets[at.set].tags[slot % cache_ways], at.tag());
    atomic_store(frequency_of(slot), static_cast<u8>(frequency));
    return slot;
  }
};

}  // namespace cubby::detail::embedding
