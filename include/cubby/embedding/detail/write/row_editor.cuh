// Changes, creates and erases the rows of distinct keys, in whichever tier they are, beside
// lookups.
#pragma once

#include <cubby/core/detail/parallel/staging.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>
#include <cubby/embedding/detail/tiers/deferred_errors.cuh>
#include <cubby/embedding/detail/write/key_groups.cuh>

namespace cubby::detail::embedding {

/// Gives the pools the pages that a write needs, or else refuses it. One thread runs this.
struct plan_write {
  store_view store;
  write_status* status;
  unknown_keys unknown;
  /// How many absent keys a further tier has given rows for.
  u64 restored;
  u64* errors;

  CUBBY_HD void operator()(std::size_t) const { static_cast<void>(run()); }

  [[nodiscard]] CUBBY_HD bool run() const {
    if (status->bad_bags != 0) return refuse(failure::bad_offsets);
    if (status->has_bad_gradients != 0) return refuse(failure::bad_gradients);
    u64 absent = 0;
    for (u32 pool = 0; pool < store.pool_count; ++pool) absent += status->absent()[pool];
    if (status->foreign_keys + status->refused_keys != 0 ||
        (unknown == unknown_keys::refuse && absent != restored))
      return refuse(failure::unknown_keys);
    if (absent == 0) return true;
    u32 free_pages = store.device.page_count - store.counters->pages_used;
    u64 cells = 0;
    for (u32 pool = 0; pool < store.pool_count; ++pool) {
      const pool_state& state = store.device.pools[pool];
      const pool_growth growth(state, created(pool), free_pages);
      if (state.host_used + growth.host_rows > state.host_capacity) return refuse(failure::no_room);
      free_pages -= growth.pages;
      cells += growth.host_rows;
    }
    if (cells != 0 && store.counters->index_cells + cells > store.host.directory->current().limit())
      return refuse(failure::no_room);
    for (u32 pool = 0; pool < store.pool_count; ++pool) {
      const u32 left = store.device.page_count - store.counters->pages_used;
      add_pages(store, pool, pool_growth(store.device.pools[pool], created(pool), left).pages);
    }
    return true;
  }

  [[nodiscard]] CUBBY_HD bool refuse(failure why) const {
    status->is_refused = 1;
    atomic_add(errors + static_cast<u8>(why), 1);
    return false;
  }

 private:
  [[nodiscard]] CUBBY_HD u64 created(u32 pool) const {
    return unknown == unknown_keys::create ? status->absent()[pool] : restored;
  }
};

template <class T>
struct row_editor {
  store_view store;
  key_batch keys;
  const row_place* places;
  const write_status* status;
  /// Optional: an absent key that has one is created, with the row that it may give.
  const given_row* origins;
  bool creates;
  bool needs_initializer;

  /// Locks the row of the key at each lane's `position`, and calls `edit(row)`, where `row` is null
  /// in the lanes that have none. The whole group calls both. A new row starts with its weights
  /// only if the edit `reads_weights`.
  template <class Edit>
  CUBBY_HD void operator()(bool pending, u32 position, bool reads_weights, const Edit& edit) const {
    if (!warp_group::any(pending) || status->is_refused != 0) return;
    row_place place = pending ? places[position] : row_place{};
    const bool is_absent = pending && !place.exists();
    const bool is_new =
        warp_group::any(is_absent) && create(is_absent, position, reads_weights, place);
    pending = pending && (is_new || !is_absent);

    // The key and its table are read where they are needed, which leaves the registers to `edit`.
    for (backoff wait(16, 2000);; wait.pause()) {
      u32 slot = place.slot;
      const bool is_held = pending && try_lock(position, is_new, slot);
      if (warp_group::any(is_held)) {
        const table_info& table = table_at(is_held, position);
        std::byte* row = is_held ? address_of(table, {slot, place.home}) : nullptr;
        warp_group::fence();
        if (is_held && is_new && slot != no_slot)
          store.device.assign(slot, table.index, keys[position], no_row_id);
        if (is_held) record_change(table, slot, place.home, store.counters->epoch);
        edit(row);
        warp_group::fence(is_held && slot == no_slot);
        if (is_held) unlock(position, is_new, slot);
      }
      pending = pending && !is_held;
      if (!warp_group::any(pending)) break;
    }
    if (is_new) publish(position, place);
  }

 private:
  [[nodiscard]] CUBBY_HD const table_info& table_at(bool has_key, u32 position) const {
    return store.tables[has_key ? keys.table_of(position) : 0];
  }

  [[nodiscard]] CUBBY_HD u32 bucket_at(u32 position) const {
    return store.device.bucket_of(table_info::hash_key(keys.table_of(position), keys[position]));
  }

  [[nodiscard]] CUBBY_HD std::byte* address_of(const table_info& table,
                                               const row_place& place) const {
    return place.slot != no_slot ? store.device.row_of(table, place.slot)
                                 : store.host.row_of(table, place.home);
  }

  /// Returns whether the key gets a row, and then sets its `place`.
  CUBBY_HD bool create(bool is_absent, u32 position, bool reads_weights, row_place& place) const {
    const table_info& table = table_at(is_absent, position);
    const given_row given = is_absent && origins != nullptr ? origins[position] : given_row{};
    const bool is_new =
        is_absent && ((creates && (table.has_initializer || !needs_initializer)) || given.is_set());
    if (is_new) place = take_place(store, table);
    const std::byte* origin = given.source().row;
    std::byte* row = is_new ? address_of(table, place) : nullptr;
    const u32 skipped = origin != nullptr ? 0 : table.format.state_offset;
    const std::byte* from = origin != nullptr ? origin : table.initial_row;
    move_rows(store, is_new && skipped != table.format.bytes,
              {from + skipped, is_new ? row + skipped : nullptr, table.format.bytes - skipped});
    if (reads_weights)
      write_initial_weights<T>(store, is_new && origin == nullptr, table.index,
                               is_new ? keys[position] : 0, row, true);
    return is_new;
  }

  /// Only a write changes a closed slot, and no reader can find a new row on the host. A row with a
  /// home may be in an open slot, which `slot` then becomes.
  CUBBY_HD bool try_lock(u32 position, bool is_new, u32& slot) const {
    const device_tier& tier = store.device;
    if (slot != no_slot) tier.toggle_lock(slot);
    if (slot != no_slot || is_new) return true;
    const u32 table = keys.table_of(position);
    const u64 key = keys[position];
    const u32 bucket = bucket_at(position);
    const stripe own = tier.stripe_of(bucket);
    if (const auto found = tier.find(table, key, bucket, own.sequence()); found.exists()) {
      if (!tier.try_lock(found)) return false;
      slot = found.slot;
      return true;
    }
    if (!own.try_lock()) return false;
    const bool has_moved = tier.find_locked(table, key, bucket).exists();
    has_moved ? own.unlock() : own.toggle_writing();
    return !has_moved;
  }

  CUBBY_HD void unlock(u32 position, bool is_new, u32 slot) const {
    if (slot != no_slot) return store.device.toggle_lock(slot);
    if (is_new) return;
    const stripe own = store.device.stripe_of(bucket_at(position));
    own.toggle_writing();
    own.unlock();
  }

  /// A slot remembers that its home has this epoch, which saves a write over the link.
  CUBBY_HD void record_change(const table_info& table, u32 slot, row_id home, u32 epoch) const {
    if (slot != no_slot) {
      slot_record& record = store.device.records[slot];
      if (home != no_row_id) atomic_store(&record.is_dirty, 1);
      if (epoch == 0 || atomic_load(&record.epoch) == epoch) return;
      atomic_store(&record.epoch, epoch);
    }
    if (epoch != 0 && home != no_row_id) store.host.record_of(table, home).epoch = epoch;
  }

  CUBBY_HD void publish(u32 position, const row_place& place) const {
    const u32 table = keys.table_of(position);
    increment(store.table_sizes[table]);
    if (place.slot == no_slot) return index_home(store, table, keys[position], place.home);
    const u32 bucket = bucket_at(position);
    store.device.stripe_of(bucket).with_lock([&] { store.device.link(bucket, place.slot); });
  }
};

/// Stores the weights, and maybe the states, that are given for the positions from `first` on.
template <class T>
struct assign_rows {
  static constexpr unsigned threads_per_sm = 4096;

  row_editor<T> editor;
  const u32* lasts;
  u32 first;
  byte_rows rows;
  u32 word_bytes;
  /// With a stride of 0 this is one state for all. If it is null, known keys keep theirs.
  const float* states;
  u32 state_stride;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return rows.count; }

  CUBBY_HD void operator()(const warp_group& group, std::size_t i, bool has_key) const {
    struct item {
      std::byte* row;
      u64 index;
    };
    const auto position = static_cast<u32>(first + i);
    const row_format format = editor.store.tables[editor.keys.only_table].format;
    const auto assign = [&](const item& each, const row_lanes& lanes) {
      lanes.copy(word_bytes, format.weight_bytes, rows.data + each.index * rows.stride, each.row);
      if (states == nullptr) return;
      lanes.copy(sizeof(float), format.state_floats * sizeof(float),
                 reinterpret_cast<const std::byte*>(states + each.index * state_stride),
                 each.row + format.state_offset);
    };
    editor(has_key && lasts[position] == position, position, false, [&](std::byte* row) {
      group.for_each_row(editor.store.lanes_per_row, row != nullptr, item{row, i}, assign);
    });
  }
};

template <class T>
struct create_rows {
  static constexpr unsigned threads_per_sm = 4096;

  row_editor<T> editor;
  const u32* lasts;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return editor.keys.count; }

  CUBBY_HD void operator()(const warp_group&, std::size_t i, bool has_key) const {
    editor(has_key && lasts[i] == i && !editor.places[i].exists(), static_cast<u32>(i), true,
           [](std::byte*) {});
  }
};

/// The home goes first, since its copy may be older than the slot's.
CUBBY_HD inline void erase_row(const store_view& store, const table_info& table, u64 key,
                               const row_place& place) {
  const device_tier& tier = store.device;
  const u32 bucket = tier.bucket_of(table.hash_of(key));
  for (bool is_done = false; !is_done;) {
    tier.stripe_of(bucket).with_lock([&] {
      const device_tier::entry found = tier.find_locked(table.index, key, bucket);
      if (found.exists() && !tier.try_lock(found)) return;
      if (place.home != no_row_id) index_home(store, table.index, key, no_row_id);
      device_fence();
      if (found.exists()) tier.unlink(bucket, found.slot);
      device_fence();
      tier.stripe_of(bucket).advance();
      is_done = true;
      if (!found.exists()) return;
      slot_usage(tier, table.page_rows, found.slot).set_frequency(0);
      device_fence();
      tier.toggle_lock(found.slot);
    });
  }
  free_place(store, table, place);
  atomic_add(store.table_sizes + table.index, max_value<u64>);
}

struct erase_key {
  store_view store;
  key_batch keys;
  const u32* lasts;
  const row_place* places;

  CUBBY_HD void operator()(std::size_t i) const {
    if (lasts[i] == i && places[i].exists())
      erase_row(store, store.tables[keys.only_table], keys[i], places[i]);
  }
};

}  // namespace cubby::detail::embedding
