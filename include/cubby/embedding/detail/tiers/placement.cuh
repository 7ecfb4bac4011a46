// Gives new rows a place, on the device while there is room, and takes those of erased rows back.
// Only a write does this, and no kernel both takes and frees.
//
// Each pool has a stack of free ids in each tier. An entry holds its id XOR the id of its own
// position, so that zero bytes are a stack of them all.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/embedding/detail/tiers/store_view.cuh>

namespace cubby::detail::embedding {

/// Where a key's row is while a write runs: in a closed slot, or with a home, or nowhere. One with
/// a home may come and go from the device meanwhile.
struct alignas(8) row_place {
  u32 slot = no_slot;
  row_id home = no_row_id;

  [[nodiscard]] CUBBY_HD bool exists() const { return slot != no_slot || home != no_row_id; }
};

/// `hint` is any slot, or `no_slot`.
CUBBY_HD inline row_place place_of(const store_view& store, const table_info& table, u64 key,
                                   u32 hint = no_slot) {
  if (store.device.is_closed_on(hint, table.index, key)) return {hint, no_row_id};
  if (const row_source hit = store.locate_quickly(table, key);
      hit.row != nullptr && store.device.is_closed_on(hit.id, table.index, key))
    return {hit.id, no_row_id};
  for (backoff wait(16, 2000);; wait.pause()) {
    const row_source from = store.locate(table, key);
    row_place place;
    if (from.tier == embedding_tier::host) place.home = from.id;
    if (from.tier == embedding_tier::cache) {
      place.home = ~atomic_load(&store.device.records[from.id].home_link);
      if (place.home == no_row_id) return {from.id, no_row_id};
    }
    acquire_fence(false);
    if (from.is_current()) return place;
  }
}

/// How a pool takes some new rows.
struct pool_growth {
  /// `free_pages` is what the pools before this one have left.
  CUBBY_HD pool_growth(const pool_state& pool, u64 rows, u32 free_pages) {
    const u64 beyond = rows - min(rows, pool.closed() - pool.used);
    pages = static_cast<u32>(min(ceil_div(beyond, pool.page_rows), free_pages));
    host_rows = beyond - min(beyond, u64{pages} * pool.page_rows);
  }

  u32 pages;
  u64 host_rows;
};

/// One thread calls this.
CUBBY_HD inline void add_pages(const store_view& store, u32 pool, u32 count) {
  pool_state& state = store.device.pools[pool];
  u32* list = store.device.page_lists + pool * store.device.page_count;
  for (u32 i = 0; i < count; ++i)
    list[state.capacity / state.page_rows + i] = store.counters->pages_used++;
  atomic_store(&state.capacity, state.capacity + count * state.page_rows);
}

/// The host tier must have room.
CUBBY_HD inline row_id take_host_row(const store_view& store, const table_info& table) {
  const auto top = static_cast<row_id>(fetch_increment(&store.device.pools[table.pool].host_used));
  return top ^ store.host.record_of(table, top).free_entry;
}

CUBBY_HD inline row_place take_place(const store_view& store, const table_info& table) {
  pool_state& pool = store.device.pools[table.pool];
  const u64 top = atomic_load(&pool.used) < pool.closed() ? fetch_increment(&pool.used) : no_slot;
  if (top < pool.closed()) {
    const u32 own = store.device.slot_at(table.pool, table.page_rows, static_cast<u32>(top));
    return {own ^ store.device.records[own].free_entry, no_row_id};
  }
  if (top != no_slot) atomic_add(&pool.used, max_value<u64>);
  return {no_slot, take_host_row(store, table)};
}

CUBBY_HD inline void free_place(const store_view& store, const table_info& table,
                                const row_place& place) {
  pool_state& pool = store.device.pools[table.pool];
  const bool is_on_host = place.slot == no_slot;
  const auto top =
      static_cast<u32>(atomic_add(is_on_host ? &pool.host_used : &pool.used, max_value<u64>) - 1);
  if (is_on_host) {
    store.host.record_of(table, top).free_entry = top ^ place.home;
  } else {
    const u32 own = store.device.slot_at(table.pool, table.page_rows, top);
    store.device.records[own].free_entry = own ^ place.slot;
  }
}

CUBBY_HD inline void index_home(const store_view& store, u32 table, u64 key, row_id home) {
  if (store.host.directory->current().set(table, key, home)) increment(store.counters->index_cells);
}

/// Gives homes to the last closed slots of a pool that is full. They hold its newest rows, which
/// tend to be the rarest.
struct give_home {
  store_view store;
  u32 pool;

  CUBBY_HD void operator()(std::size_t i) const {
    const device_tier& tier = store.device;
    const pool_state& state = tier.pools[pool];
    slot_record& record =
        tier.records[tier.slot_at(pool, state.page_rows, state.closed() - 1 - static_cast<u32>(i))];
    const table_info& table = store.tables[record.table_tag - 1];
    const row_id home = take_host_row(store, table);
    if (store.counters->epoch != 0) store.host.record_of(table, home).epoch = record.epoch;
    atomic_store(&record.home_link, ~home);
    // The home has no row yet, so a reader that missed before the key was added must not trust it.
    const stripe own = tier.stripe_of(tier.bucket_of(table.hash_of(record.key)));
    own.with_lock([&] { own.advance(); });
    index_home(store, table.index, record.key, home);
  }
};

struct open_slots {
  pool_state* pool;
  u32 count;

  CUBBY_HD void operator()(std::size_t) const {
    pool->used -= count;
    atomic_store(&pool->open, pool->open + count);
  }
};

/// Closes the open slots of a pool, which are all empty.
struct close_slot {
  device_tier tier;
  u32 pool;
  u32 first;

  CUBBY_HD void operator()(std::size_t i) const {
    pool_state& state = tier.pools[pool];
    tier.records[tier.slot_at(pool, state.page_rows, first + static_cast<u32>(i))].free_entry = 0;
    if (i == 0) atomic_store(&state.open, 0);
  }
};

}  // namespace cubby::detail::embedding
