// The jobs that apply a write to the device: to its directory, its index mirror and its cache.
#pragma once

#include <cubby/embedding/detail/cache/cache.cuh>
#include <cubby/embedding/detail/cache/for_each_key.cuh>
#include <cubby/embedding/detail/host/directory.cuh>

namespace cubby::detail::embedding {

/// A key's row from now on, or `no_row_id`.
template <class Key>
struct row_change {
  Key key;
  row_id row;
};

/// A copy that is safe under concurrent readers. A copy engine might tear words.
struct copy_words {
  const u64* from;
  u64* to;

  CUBBY_HD void operator()(std::size_t i) const {
    const u64 word = from[i];
    if (atomic_load(to + i) != word) atomic_store(to + i, word);
  }
};

struct store_word {
  u32* state;
  u32 value;

  CUBBY_HD void operator()(std::size_t) const { atomic_store(state, value); }
};

template <class Key>
struct drain_index {
  const directory<Key>* table;
  u32 index;

  CUBBY_HD void operator()(std::size_t) const { table->wait_until_unpinned(index); }
};

template <class Key>
struct update_index {
  typename directory<Key>::index_type index;
  const row_change<Key>* changes;

  CUBBY_HD void operator()(std::size_t i) const {
    const row_change<Key> change = changes[i];
    index.template insert_or_apply<hashing::concurrent_writes::any>(change.key, change.row,
                                                                    hashing::overwrite{});
  }
};

enum class write_kind : u8 { insert, update, accumulate, erase, prefetch, write_back };

/// Refreshes cached rows, marks them clean after a write-back, or admits them for a prefetch. Runs
/// after the index has changed. A promotion of a stale row has then either finished, and is
/// corrected here, or will fail `try_lock` because the set's sequence number has advanced.
template <class Key>
struct update_cache {
  static constexpr unsigned threads_per_sm = 1024;

  row_cache<Key> cache;
  const directory<Key>* table;
  const row_change<Key>* changes;
  std::size_t count;
  row_shape shape;
  write_kind kind;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool pending) const {
    const row_change<Key> change = pending ? changes[i] : row_change<Key>{0, no_row_id};
    const auto home = cache.home_of(change.key);
    const std::byte* row = table->address_of(change.row, cache.row_bytes);
    // Waiters back off in lockstep, so each pause lets only one through, and pauses must be short.
    for (backoff wait(16, 2000); group.any(pending); wait.pause()) {
      const u32 sequence = pending ? cache.sequence_of(home.set) : 0;
      const bool locked = pending && cache.try_lock(home.set, sequence);
      if (!group.any(locked)) continue;
      const u32 slot = locked ? slot_to_fill(home) : no_slot;
      group.fence();
      group.copy_rows(shape, slot == no_slot ? nullptr : row,
                      slot == no_slot ? nullptr : cache.row_of(slot));
      group.fence();
      if (slot != no_slot) cache.end_update(slot, row != nullptr);
      if (locked) cache.unlock(home.set, sequence, kind != write_kind::prefetch);
      pending = pending && !locked;
    }
    return no_tier;
  }

 private:
  [[nodiscard]] CUBBY_HD u32 slot_to_fill(const typename row_cache<Key>::home& home) const {
    if (kind == write_kind::prefetch) return cache.force_admit(home);
    const u32 slot = cache.find(home).slot;
    if (slot == no_slot) return slot;
    kind == write_kind::write_back ? cache.set_dirty(slot, false) : cache.begin_update(slot);
    return kind == write_kind::write_back ? no_slot : slot;
  }
};

/// Copies out the dirty rows of some keys, or else of the slots from `first_slot` on. Only writers
/// change those.
template <class Key>
struct fetch_dirty {
  static constexpr unsigned threads_per_sm = 1024;

  row_cache<Key> cache;
  u32 first_slot;
  /// Each gets its key, and `no_row_id` unless its row has been copied.
  row_change<Key>* found;
  std::size_t count;
  row_shape shape;
  std::byte* rows;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool has_key) const {
    u32 slot = no_slot;
    if (has_key && first_slot == no_slot) {
      const auto home = cache.home_of(found[i].key);
      slot = cache.find_dirty(home, cache.status_of(home.set)).slot;
    } else if (has_key && cache.is_dirty(first_slot + static_cast<u32>(i))) {
      slot = first_slot + static_cast<u32>(i);
    }
    const bool is_dirty = slot != no_slot;
    if (has_key)
      found[i] = is_dirty ? row_change<Key>{static_cast<Key>(cache.slots[slot].value), 0}
                          : row_change<Key>{0, no_row_id};
    group.copy_rows(shape, is_dirty ? cache.row_of(slot) : nullptr, rows + i * cache.row_bytes);
    return no_tier;
  }
};

template <class Key>
struct clear_set {
  row_cache<Key> cache;
  bool keeps_dirty;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto set = static_cast<u32>(i);
    for (backoff wait;; wait.pause()) {
      const u32 sequence = cache.sequence_of(set);
      if (!cache.try_lock(set, sequence)) continue;
      for (u32 slot = set * cache_ways; slot < (set + 1) * cache_ways; ++slot) {
        if (keeps_dirty && cache.is_dirty(slot)) continue;
        cache.set_dirty(slot, false);
        cache.begin_update(slot);
        cache.end_update(slot, false);
      }
      return cache.unlock(set, sequence, true);
    }
  }
};

}  // namespace cubby::detail::embedding
