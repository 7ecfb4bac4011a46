// Finds the distinct keys of a write's batch, and where their rows are. Each is known by its last
// position in the batch, so nothing that follows depends on the store's state or on timing.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/embedding/detail/tiers/placement.cuh>

namespace cubby::detail::embedding {

/// What a write does with a key that no tier has.
enum class unknown_keys : u8 { create, skip, refuse };

/// What a write needs to know of its keys.
struct grouping_needs {
  bool may_repeat = true;
  bool places = true;
  bool sort = false;
  /// For the tables that have no initializer, in a write that creates the rows of the others.
  unknown_keys without_initializer = unknown_keys::create;
  /// If it is set, the keys of other tables are foreign.
  u32 only_table = no_table;
};

/// What the kernels of one write tell each other. A count of absent keys for each pool follows it.
struct write_status {
  u64 bad_bags;
  /// It is set if a step checks its gradients, and one is not finite.
  u64 has_bad_gradients;
  /// Entries of tables that the store does not have.
  u64 foreign_keys;
  /// Those that `grouping_needs::without_initializer` refuses.
  u64 refused_keys;
  /// For a kernel that counts or lists some keys.
  u64 counted;
  /// For a step: its `step_constants`.
  u64 step;
  float rate;
  float corrected_rate;
  /// Whether the write must change nothing.
  u64 is_refused;

  [[nodiscard]] CUBBY_HD u64* absent() { return reinterpret_cast<u64*>(this + 1); }
};

/// A scratch hash table with linear probing. A cell is one more than a position, or 0.
struct key_set {
  key_batch keys;
  u32* cells;
  u32 size;

  /// The key's cell, after `position` has been offered for it unless that is `no_slot`. Gives
  /// `no_slot` if there is none.
  [[nodiscard]] CUBBY_HD u32 find(u32 table, u64 key, u32 position = no_slot) const {
    for (u32 i = fast_range(static_cast<u32>(table_info::hash_key(table, key)), size);;
         i = i + 1 == size ? 0 : i + 1) {
#ifdef __CUDA_ARCH__
      u32 seen = cells[i];  // Through L1, which then serves the hot keys.
#else
      u32 seen = atomic_load(cells + i);
#endif
      if (seen == 0 && position == no_slot) return no_slot;
      if (seen == 0) seen = atomic_cas(cells + i, 0, position + 1);
      if (seen == 0) return i;
      if (keys[seen - 1] != key || keys.table_of(seen - 1) != table) continue;
      if (seen < position + 1) atomic_max(cells + i, position + 1);
      return i;
    }
  }
};

/// Goes backwards, so that a hot key's last position comes early.
struct insert_key {
  static constexpr unsigned threads_per_sm = 16384;
  static constexpr unsigned resident_threads = 2048;

  key_set set;
  u32* cells_of_keys;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return set.keys.count; }

  CUBBY_HD void operator()(const warp_group& group, std::size_t from_end, bool has_key) const {
    const auto i = static_cast<u32>(set.keys.count - 1 - from_end);
    const bool is_included = has_key && set.keys.includes(i);
    const u32 table = is_included ? set.keys.table_of(i) : no_table;
    const u64 key = is_included ? set.keys[i] : 0;
    // Or the atomics of a small table's few keys would queue up.
    const u32 cell =
        group.once_per_key(key, table, [&] { return is_included ? set.find(table, key, i) : 0; });
    if (has_key) cells_of_keys[i] = cell;
  }
};

struct resolve_key {
  store_view store;
  u32 table_count;
  grouping_needs needs;
  key_set set;
  u32* lasts;
  /// These two may be null.
  u32* order;
  row_place* places;
  write_status* status;

  CUBBY_HD void operator()(std::size_t i) const {
    const key_batch& keys = set.keys;
    const u32 hint = store.hints.at(i);
    auto last = static_cast<u32>(keys.count);
    if (keys.includes(i)) last = set.size == 0 ? static_cast<u32>(i) : set.cells[lasts[i]] - 1;
    if (last == i && places != nullptr && is_foreign(keys.table_of(i))) {
      increment(status->foreign_keys);
      last = static_cast<u32>(keys.count);
    }
    lasts[i] = last;
    if (order != nullptr) order[i] = static_cast<u32>(i);
    if (last != i || places == nullptr) return;
    const table_info& table = store.tables[keys.table_of(i)];
    const row_place place = places[i] = place_of(store, table, keys[i], hint);
    if (place.exists()) return;
    if (table.has_initializer || needs.without_initializer == unknown_keys::create) {
      increment(status->absent()[table.pool]);
    } else if (needs.without_initializer == unknown_keys::refuse) {
      increment(status->refused_keys);
    }
  }

 private:
  [[nodiscard]] CUBBY_HD bool is_foreign(u32 table) const {
    return needs.only_table == no_table ? table >= table_count : table != needs.only_table;
  }
};

/// The constructor queues the work.
template <class Space>
class key_groups {
 public:
  /// Only `places` need a `store`.
  key_groups(const call<Space>& call, const executor& workers, const store_view& store,
             u32 table_count, const key_batch& keys, const grouping_needs& needs,
             const resource_ptr<Space>& resource)
      : needs_(needs),
        lasts_(allocate<u32>(call, keys.count, resource)),
        order_(allocate<u32>(call, needs.sort ? keys.count : 0, resource)) {
    const auto cells = static_cast<u32>(needs.may_repeat ? min(2 * keys.count, max_value<u32>) : 0);
    arena_layout arena;
    arena.add<std::byte>(sizeof(write_status) + store.pool_count * sizeof(u64));
    const std::size_t first_cell = arena.add<u32>(cells);
    const std::size_t arrivals = arena.add<u32>(needs.sort ? arrival_count(keys.count) : 0);
    const std::size_t places = arena.add<row_place>(needs.places ? keys.count : 0);
    scratch_ = allocate<std::byte>(call, arena.bytes(), resource);
    std::byte* base = scratch_.data();
    set_ = {keys, at_offset<u32>(base, first_cell), cells};
    arrivals_ = at_offset<u32>(base, arrivals);
    places_ = needs.places ? at_offset<row_place>(base, places) : nullptr;
    zero_bytes(call, base, places);
    if (needs.may_repeat)
      for_each_key(call, workers, nullptr, keys.count, insert_key{set_, lasts_.data()});
    for_each_index(call, keys.count,
                   resolve_key{store, table_count, needs, set_, lasts_.data(), order_.data(),
                               places_, status()});
  }

  [[nodiscard]] const grouping_needs& needs() const { return needs_; }
  [[nodiscard]] const key_batch& keys() const { return set_.keys; }
  [[nodiscard]] const key_set& set() const { return set_; }
  [[nodiscard]] write_status* status() const { return at_offset<write_status>(scratch_.data(), 0); }

  /// For each position, the last one with its key, or the batch's size if it is left out.
  [[nodiscard]] const u32* lasts() const { return lasts_.data(); }
  /// For those last positions.
  [[nodiscard]] const row_place* places() const { return places_; }

  /// Sorts `lasts()` stably. Then `order()` has the position that each came from.
  void sort(const call<Space>& call) { sort_pairs(call, lasts_, order_, bit_width(keys().count)); }
  [[nodiscard]] const u32* order() const { return order_.data(); }

  /// Zeroed counters for the tree that sums a sorted batch, which share the cells' memset.
  [[nodiscard]] u32* arrivals() const { return arrivals_; }

 private:
  static std::size_t arrival_count(std::size_t keys) { return 4 * ceil_div(keys, gradient_fan_in); }

  grouping_needs needs_;
  buffer<std::byte, Space> scratch_;
  buffer<u32, Space> lasts_;
  buffer<u32, Space> order_;
  key_set set_{};
  u32* arrivals_ = nullptr;
  row_place* places_ = nullptr;
};

}  // namespace cubby::detail::embedding
