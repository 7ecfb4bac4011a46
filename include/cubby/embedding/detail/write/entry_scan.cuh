// Goes through the entries of a table, which only a write can change. The caller holds the lock.
#pragma once

#include <cubby/embedding/detail/tiers/storage.cuh>
#include <cubby/embedding/detail/write/row_editor.cuh>

namespace cubby::detail::embedding {

/// The closed slots of a table's pool, and then the cells of the host's index.
struct entry_range {
  store_view store;
  table_info table;
  u32 slots;
  host_index index;

  template <class Space>
  static entry_range of(tiered_storage<Space>& storage, u32 table) {
    const table_info& info = storage.tables()[table];
    return {storage.view(), info, storage.pools()[info.pool].closed(), storage.host().index()};
  }

  [[nodiscard]] std::size_t size() const { return slots + index.size; }

  /// Returns false if the table has no entry there.
  CUBBY_HD bool read(std::size_t i, u64& key, row_place& place) const {
    if (i < slots) {
      place = {store.device.slot_at(table.pool, table.page_rows, static_cast<u32>(i)), no_row_id};
      const slot_record& record = store.device.records[place.slot];
      key = record.key;
      return atomic_load(&record.table_tag) == table.index + 1;
    }
    const host_index::cell seen = hashing::load_cell(index.cells + (i - slots));
    key = seen.value;
    place = {no_slot, host_index::row_of(seen)};
    return host_index::has_row(seen) && host_index::table_of(seen) == table.index;
  }
};

struct erase_entry {
  entry_range entries;

  CUBBY_HD void operator()(std::size_t i) const {
    u64 key = 0;
    if (row_place place; entries.read(i, key, place))
      erase_row(entries.store, entries.table, key, place);
  }
};

/// Chooses the entries that have changed after an epoch, or all if that is negative.
struct changed_after {
  i64 epoch;

  CUBBY_HD bool operator()(const entry_range& entries, u64, const row_place& place) const {
    const store_view& store = entries.store;
    return epoch < 0 ||
           (place.slot != no_slot ? store.device.records[place.slot].epoch
                                  : store.host.record_of(entries.table, place.home).epoch) > epoch;
  }
};

template <class Chooses>
struct list_entry {
  entry_range entries;
  std::size_t first;
  Chooses chooses;
  /// The count, and then the keys.
  u64* list;

  CUBBY_HD void operator()(std::size_t i) const {
    u64 key = 0;
    if (row_place place; entries.read(first + i, key, place) && chooses(entries, key, place))
      list[1 + fetch_increment(list)] = key;
  }
};

/// Calls `take(keys)` with those for which `chooses(entries, key, place)`, a part at a time.
template <class Space, class Chooses, class Take>
void scan_keys(const call<Space>& call, tiered_storage<Space>& storage, u32 table,
               const Chooses& chooses, const Take& take) {
  if (storage.size_of(table) == 0) return;
  const auto entries = entry_range::of(storage, table);
  auto list =
      allocate<u64>(call, 1 + min(storage.size_of(table), scanned_entries), storage.resource());
  host_buffer<u64> keys(list.size());
  for (std::size_t first = 0; first < entries.size(); first += scanned_entries) {
    call.fill_bytes(list.data(), 0, sizeof(u64));
    for_each_index(call, min(scanned_entries, entries.size() - first),
                   list_entry<Chooses>{entries, first, chooses, list.data()});
    const std::size_t count = call.read(list.data());
    call.copy_bytes(keys.data(), list.data() + 1, count * sizeof(u64));
    call.wait();
    take(host_span<const u64>(keys.data(), count));
  }
}

}  // namespace cubby::detail::embedding
