// The rows in device memory, and a chained hash table over them.
//
// Memory is cut into pages, which pools take as they need them. A page has a record and a row for
// each of its slots. Each slot is a seqlock, so readers take no lock: a copy is consistent if the
// version is even, and the same afterwards.
//
// A few chains share a stripe, whose lock is needed to change them. The stripe is also the seqlock
// of its keys' rows on the host. No thread waits while it holds a lock.
#pragma once

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/embedding/detail/tiers/table.cuh>
#include <cubby/embedding/detail/tuning.cuh>
#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::embedding {

/// A row of the host tier, within its pool.
using row_id = u32;
inline constexpr row_id no_row_id = max_value<row_id>;
inline constexpr u32 no_slot = max_value<u32>;

/// Zero bytes are an empty slot, so ids are stored as their complements.
struct alignas(32) slot_record {
  u64 key;
  u32 next_link;
  u32 version;
  /// One more than the key's table.
  u16 table_tag;
  /// Whether the row is newer than its home.
  u16 is_dirty;
  /// The host row that this one can be evicted to, if any.
  u32 home_link;
  /// The epoch of its last change, unless it has a home, which then keeps that.
  u32 epoch;
  /// An entry of the pool's stack of free slots, which has nothing to do with this slot's key.
  u32 free_entry;
};

/// The eight slots that a key may replace, as admission.cuh sees them.
struct alignas(32) usage_set {
  static constexpr u32 ways = 8;
  /// Updates race, and a lost one does no harm.
  u8 frequencies[ways];
  /// The tag of the last prefetch that asked for each.
  u8 prefetches[ways];
  /// Grows with repeated misses. At `halving_age` the set's counts are halved, and it restarts.
  u16 age;
};

/// A page has its records, their sets, the sets' ghosts, and then the rows.
struct page_layout {
  static constexpr u32 set_bytes = sizeof(usage_set) / usage_set::ways;
  static constexpr u32 ghost_bytes = ghosts_per_set * sizeof(u16) / usage_set::ways;
  static constexpr u32 metadata_bytes = sizeof(slot_record) + set_bytes + ghost_bytes;

  u64 rows;

  [[nodiscard]] CUBBY_HD u64 sets() const { return rows * sizeof(slot_record); }
  [[nodiscard]] CUBBY_HD u64 ghosts() const { return sets() + rows * set_bytes; }
  [[nodiscard]] CUBBY_HD u64 first_row() const {
    return round_up(rows * metadata_bytes, arena_layout::alignment);
  }
};

/// A pool's slots are numbered through its pages. The first ones are closed: only a write changes
/// them. The last `open` ones have homes on the host, so that lookups can replace their rows.
struct pool_state {
  /// Of the closed slots.
  u64 used;
  u64 host_used;
  u32 capacity;
  u32 open;
  u32 host_capacity;
  u32 page_rows;

  [[nodiscard]] CUBBY_HD u32 closed() const { return capacity - open; }
};

/// Bit 0 is the lock, and bit 1 is set while its holder changes a host row. The rest advances
/// whenever a reader that has missed could be wrong.
class stripe {
 public:
  CUBBY_HD explicit stripe(u32* word) : word_(word) {}

  [[nodiscard]] CUBBY_HD u32 sequence() const { return atomic_load(word_) & ~1U; }
  [[nodiscard]] static CUBBY_HD bool is_readable(u32 sequence) { return (sequence & 2) == 0; }
  [[nodiscard]] CUBBY_HD const u32* word() const { return word_; }

  /// Fails unless the sequence is still `seen`.
  [[nodiscard]] CUBBY_HD bool try_lock(u32 seen) const {
    if (!is_readable(seen) || atomic_cas(word_, seen, seen + 1) != seen) return false;
    device_fence();
    return true;
  }

  [[nodiscard]] CUBBY_HD bool try_lock() const { return try_lock(sequence()); }

  /// Runs `change()` with the lock, once that can be had.
  template <class Change>
  CUBBY_HD void with_lock(const Change& change) const {
    backoff wait(16, 2000);
    for (bool is_done = false; !is_done;) {
      if (try_lock()) {
        change();
        device_fence();
        unlock();
        is_done = true;
      } else {
        wait.pause();
      }
    }
  }

  // The holder calls these, after a fence if it has changed anything.

  CUBBY_HD void advance() const { atomic_store(word_, atomic_load(word_) + 4); }
  /// Once before a host row changes, and once after.
  CUBBY_HD void toggle_writing() const { atomic_store(word_, atomic_load(word_) + 2); }
  CUBBY_HD void unlock() const { atomic_store(word_, atomic_load(word_) - 1); }

 private:
  u32* word_;
};

struct device_tier {
  /// A slot is the index of its record from here on.
  slot_record* records;
  /// The bits of a slot that are within its page.
  u32 page_shift;
  u32 page_count;
  u32 head_count;
  u32* heads;
  u32* stripes;
  /// For each pool, `page_count` entries, of which the first are its pages.
  u32* page_lists;
  pool_state* pools;

  /// A key's slot, and the version that it had then.
  struct entry {
    u32 slot = no_slot;
    u32 version = 0;

    [[nodiscard]] CUBBY_HD bool exists() const { return slot != no_slot; }
    [[nodiscard]] CUBBY_HD bool is_readable() const { return exists() && version % 2 == 0; }
  };

  [[nodiscard]] CUBBY_HD u32 bucket_of(u64 hashed) const {
    return fast_range(static_cast<u32>(hashed >> 32), head_count);
  }

  [[nodiscard]] CUBBY_HD stripe stripe_of(u32 bucket) const {
    return stripe(stripes + bucket / heads_per_stripe);
  }

  [[nodiscard]] CUBBY_HD std::byte* page_of(u32 slot) const {
    return reinterpret_cast<std::byte*>(records + (slot >> page_shift << page_shift));
  }

  [[nodiscard]] CUBBY_HD u32 index_in_page(u32 slot) const {
    return slot & ((1U << page_shift) - 1);
  }

  [[nodiscard]] CUBBY_HD std::byte* row_of(const table_info& table, u32 slot) const {
    return page_of(slot) + page_layout{table.page_rows}.first_row() +
           u64{index_in_page(slot)} * table.format.bytes;
  }

  /// The pool's slot of that number.
  [[nodiscard]] CUBBY_HD u32 slot_at(u32 pool, u32 page_rows, u32 number) const {
    if (page_count == 1) return number;
    return page_lists[pool * page_count + number / page_rows] << page_shift | number % page_rows;
  }

  /// Reads through L1, and gives up on a long chain. So it may miss a key that is there.
  [[nodiscard]] CUBBY_HD entry find_quickly(u32 table, u64 key, u32 bucket) const {
#ifdef __CUDA_ARCH__
    u32 slot = ~heads[bucket];
    for (u32 steps = 0; slot != no_slot && steps < max_quick_steps; ++steps) {
      const uint4 seen = *reinterpret_cast<const uint4*>(records + slot);
      asm volatile("" : : : "memory");  // The version must be read first.
      const u32 tag = records[slot].table_tag;
      if ((u64{seen.y} << 32 | seen.x) == key && tag == table + 1) return {slot, seen.w};
      slot = ~seen.z;
    }
    return {};
#else
    return find(table, key, bucket, stripe_of(bucket).sequence());
#endif
  }

  /// A miss counts only if the stripe still has `sequence` afterwards, since a slot that is being
  /// reused leads into another chain.
  [[nodiscard]] CUBBY_HD entry find(u32 table, u64 key, u32 bucket, u32 sequence) const {
    u32 slot = ~atomic_load(heads + bucket);
    for (u32 steps = 1; slot != no_slot; ++steps) {
      const slot_record& record = records[slot];
      const u32 version = atomic_load(&record.version);
      acquire_fence(false);
      const u64 seen = atomic_load(&record.key);
      const u32 tag = atomic_load(&record.table_tag);
      const u32 next = ~atomic_load(&record.next_link);
      if (seen == key && tag == table + 1) return {slot, version};
      if (steps % max_quick_steps == 0 && stripe_of(bucket).sequence() != sequence) break;
      slot = next;
    }
    return {};
  }

  /// Whether `slot` is a closed one with this key. Only a write may ask, since no other changes
  /// that.
  [[nodiscard]] CUBBY_HD bool is_closed_on(u32 slot, u32 table, u64 key) const {
    if (slot == no_slot) return false;
    const slot_record& record = records[slot];
    const u64 seen = atomic_load(&record.key);
    const u32 tag = atomic_load(&record.table_tag);
    const u32 home_link = atomic_load(&record.home_link);
    return seen == key && tag == table + 1 && home_link == 0;
  }

  /// With the stripe locked.
  [[nodiscard]] CUBBY_HD entry find_locked(u32 table, u64 key, u32 bucket) const {
    return find(table, key, bucket, stripe_of(bucket).sequence());
  }

  /// Fails if the slot has changed since it was found. A fence must follow.
  [[nodiscard]] CUBBY_HD bool try_lock(const entry& found) const {
    return found.is_readable() && atomic_cas(&records[found.slot].version, found.version,
                                             found.version + 1) == found.version;
  }

  /// Locks or unlocks a slot that no other thread can lock.
  CUBBY_HD void toggle_lock(u32 slot) const {
#ifdef __CUDA_ARCH__
    atomicAdd(&records[slot].version, 1);  // Needs no round trip.
#else
    atomic_add_ordered(&records[slot].version, 1);
#endif
  }

  /// With the slot locked, and in no chain.
  CUBBY_HD void assign(u32 slot, u32 table, u64 key, row_id home) const {
    slot_record& record = records[slot];
    atomic_store(&record.key, key);
    atomic_store(&record.next_link, 0);
    atomic_store(&record.table_tag, static_cast<u16>(table + 1));
    atomic_store(&record.is_dirty, home == no_row_id ? 1 : 0);
    atomic_store(&record.home_link, ~home);
    atomic_store(&record.epoch, 0);
  }

  /// With the stripe locked. The oldest keys, which tend to be the hottest, stay in front.
  CUBBY_HD void link(u32 bucket, u32 slot) const { atomic_store(link_to(bucket, no_slot), ~slot); }

  /// With both the stripe and the slot locked. The stripe must advance before the slot is reused.
  CUBBY_HD void unlink(u32 bucket, u32 slot) const {
    atomic_store(link_to(bucket, slot), atomic_load(&records[slot].next_link));
    atomic_store(&records[slot].table_tag, 0);
  }

 private:
  [[nodiscard]] CUBBY_HD u32* link_to(u32 bucket, u32 slot) const {
    u32* link = heads + bucket;
    for (u32 seen = ~atomic_load(link); seen != slot; seen = ~atomic_load(link))
      link = &records[seen].next_link;
    return link;
  }
};

}  // namespace cubby::detail::embedding
