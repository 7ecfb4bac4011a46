// Brings a row from the host into an open slot, whose own row goes back to its home.
//
// Lookups and prefetches do this beside each other and beside writes. They only try each lock.
#pragma once

#include <cubby/embedding/detail/tiers/store_view.cuh>

namespace cubby::detail::embedding {

/// One lane's part in a promotion.
class promotion {
 public:
  /// `from` is the key's row on the host. With no slot in `into`, the lane only helps the others.
  CUBBY_HD promotion(const store_view& store, const table_info& table, u64 key,
                     const row_source& from, const replacement& into)
      : store_(store),
        tier_(store.device),
        table_(table),
        key_(key),
        from_(from),
        into_(into),
        bucket_(tier_.bucket_of(table.hash_of(key))) {}

  /// The whole group calls this. Returns whether this lane's row has moved. `tag` is a
  /// `prefetch_tag`, or 0.
  CUBBY_HD bool run(u8 tag) {
    if (!warp_group::any(into_.slot != no_slot)) return false;
    const bool is_locked = into_.slot != no_slot && try_lock();
    if (!warp_group::any(is_locked)) return false;
    std::byte* row = is_locked ? tier_.row_of(table_, into_.slot) : nullptr;
    if (is_locked) {
      const slot_usage usage(tier_, table_.page_rows, into_.slot);
      usage.set_frequency(into_.frequency);
      usage.set_prefetch_tag(tag);
    }
    evict(is_locked && old_bucket_ != no_bucket, row);
    warp_group::fence();
    if (is_locked) tier_.assign(into_.slot, table_.index, key_, from_.id);
    move_rows(store_, is_locked, {from_.row, row, table_.format.bytes});
    warp_group::fence();
    if (!is_locked) return false;
    // A write must not get at the slot before readers can find it.
    tier_.link(bucket_, into_.slot);
    device_fence();
    tier_.toggle_lock(into_.slot);
    tier_.stripe_of(bucket_).unlock();
    return true;
  }

 private:
  static constexpr u32 no_bucket = max_value<u32>;

  [[nodiscard]] CUBBY_HD bool locks_old_stripe() const {
    return old_bucket_ != no_bucket && old_bucket_ / heads_per_stripe != bucket_ / heads_per_stripe;
  }

  /// Takes the key's stripe, the slot, and the stripe of the slot's key, or else none of them.
  CUBBY_HD bool try_lock() {
    const slot_record& old = tier_.records[into_.slot];
    const device_tier::entry victim{into_.slot, atomic_load(&old.version)};
    const stripe own = tier_.stripe_of(bucket_);
    if (!victim.is_readable() || !own.try_lock(from_.expected)) return false;
    const u32 tag = atomic_load(&old.table_tag);
    const u64 old_key = atomic_load(&old.key);
    if (tag != 0) old_bucket_ = tier_.bucket_of(table_info::hash_key(tag - 1, old_key));
    if (!tier_.find(table_.index, key_, bucket_, from_.expected).exists() &&
        (!locks_old_stripe() || tier_.stripe_of(old_bucket_).try_lock())) {
      if (tier_.try_lock(victim)) return true;
      if (locks_old_stripe()) tier_.stripe_of(old_bucket_).unlock();
    }
    own.unlock();
    return false;
  }

  CUBBY_HD void evict(bool has_old, const std::byte* row) const {
    const slot_record& old = tier_.records[has_old ? into_.slot : 0];
    const bool is_dirty = has_old && atomic_load(&old.is_dirty) != 0;
    if (warp_group::any(is_dirty)) {
      // A slow reader from before the old key came here may still be copying its home.
      if (is_dirty) tier_.stripe_of(old_bucket_).advance();
      warp_group::fence();
      std::byte* home =
          is_dirty ? store_.host.row_of(table_, ~atomic_load(&old.home_link)) : nullptr;
      move_rows(store_, is_dirty, {row, home, table_.format.bytes});
      warp_group::fence(is_dirty);
    }
    if (!has_old) return;
    tier_.unlink(old_bucket_, into_.slot);
    device_fence();
    tier_.stripe_of(old_bucket_).advance();
    if (locks_old_stripe()) tier_.stripe_of(old_bucket_).unlock();
  }

  const store_view& store_;
  const device_tier& tier_;
  const table_info& table_;
  u64 key_;
  const row_source& from_;
  replacement into_;
  u32 bucket_;
  u32 old_bucket_ = no_bucket;
};

/// Counts a miss of each lane that `has_missed`, and promotes the keys that are admitted.
CUBBY_HD inline void count_misses(const store_view& store, const table_info& table, u64 key,
                                  bool has_missed, const row_source& from) {
  replacement into;
  if (has_missed) {
    into = candidate_set(store.device, table, table.hash_of(key)).count_miss([&] {
      return store.locate(table, key, /*probes_host=*/false).tier != embedding_tier::missing;
    });
  }
  promotion(store, table, key, from, into).run(0);
}

}  // namespace cubby::detail::embedding
