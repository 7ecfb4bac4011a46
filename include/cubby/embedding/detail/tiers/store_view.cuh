// Both tiers as kernels see them, and how a reader finds a row's current copy without a lock.
#pragma once

#include <cubby/embedding/detail/rows/for_each_key.cuh>
#include <cubby/embedding/detail/tiers/admission.cuh>
#include <cubby/embedding/detail/tiers/host_tier.cuh>

namespace cubby::detail::embedding {

/// The pools' states and the tables' sizes follow this, so that one copy reads them all.
struct alignas(16) store_counters {
  /// It changes without the write lock, so that copy starts after it.
  u32 prefetches;
  u64 steps;
  u64 index_cells;
  u32 pages_used;
  /// Advances at each mark, and is 0 until the first.
  u32 epoch;
};

/// Where a row can be read, and the seqlock that validates a copy of it.
struct row_source {
  /// Null for an unknown key.
  const std::byte* row = nullptr;
  /// A slot's version, or a stripe.
  const u32* guard = nullptr;
  u32 expected = 0;
  /// The slot, or the row of the host tier.
  u32 id = 0;
  /// It is `no_tier` while the row is changing.
  embedding_tier tier = no_tier;

  [[nodiscard]] CUBBY_HD bool is_current() const {
    if (tier == no_tier || guard == nullptr) return tier != no_tier;
    return (atomic_load(guard) & (tier == embedding_tier::cache ? ~0U : ~1U)) == expected;
  }
};

/// The slot in which the last lookup found the key at each position of its batch. A step tries that
/// slot first. Any lookup may overwrite these, so they are only hints.
struct slot_hints {
  u32* slots;
  u32 count;

  CUBBY_HD void note(std::size_t position, u32 slot) const {
    if (position < count) store_element(slots + position, slot);
  }

  [[nodiscard]] CUBBY_HD u32 at(std::size_t position) const {
    return position < count ? atomic_load(slots + position) : no_slot;
  }
};

struct store_view {
  device_tier device;
  host_tier host;
  slot_hints hints;
  const table_info* tables;
  store_counters* counters;
  u64* table_sizes;
  u32 pool_count;
  /// For `warp_group::for_each_row`.
  u32 lanes_per_row;

  /// A row of the device tier, as most lookups find it. It may miss one.
  [[nodiscard]] CUBBY_HD row_source locate_quickly(const table_info& table, u64 key) const {
    return in_slot(table,
                   device.find_quickly(table.index, key, device.bucket_of(table.hash_of(key))));
  }

  /// Unless it `probes_host`, it gives a key that is not on the device as missing.
  [[nodiscard]] CUBBY_HD row_source locate(const table_info& table, u64 key,
                                           bool probes_host = true) const {
    const u32 bucket = device.bucket_of(table.hash_of(key));
    const u32 sequence = device.stripe_of(bucket).sequence();
    acquire_fence(false);
    const device_tier::entry found = device.find(table.index, key, bucket, sequence);
    if (found.exists()) return in_slot(table, found);
    if (!stripe::is_readable(sequence)) return {};
    // The reserve's index is in host memory, where the probes of a hot new key would queue up.
    probes_host = probes_host && atomic_load(&device.pools[table.pool].host_used) != 0;
    return on_host(table, key, probes_host ? host.directory->find(table.index, key) : no_row_id,
                   sequence);
  }

  /// For a key that was not on the device while its stripe had `sequence`.
  [[nodiscard]] CUBBY_HD row_source on_host(const table_info& table, u64 key, row_id row,
                                            u32 sequence) const {
    const u32* guard = device.stripe_of(device.bucket_of(table.hash_of(key))).word();
    if (row == no_row_id) return {nullptr, guard, sequence, row, embedding_tier::missing};
    return {host.row_of(table, row), guard, sequence, row, embedding_tier::host};
  }

  /// Has `copy(row or null)` read the row of each `pending` key, until that is consistent. `from`
  /// may be known already. The whole group calls this.
  template <class Copy>
  CUBBY_HD void read(const table_info& table, u64 key, bool pending, row_source& from,
                     const Copy& copy) const {
    for (backoff wait(16, 2000);; wait.pause()) {
      if (pending && from.tier == no_tier) from = locate(table, key);
      warp_group::acquire();
      copy(pending ? from.row : nullptr);
      warp_group::acquire();
      pending = pending && !from.is_current();
      if (!warp_group::any(pending)) return;
      if (pending) from = {};
    }
  }

 private:
  [[nodiscard]] CUBBY_HD row_source in_slot(const table_info& table,
                                            const device_tier::entry& found) const {
    if (!found.is_readable()) return {};
    return {device.row_of(table, found.slot), &device.records[found.slot].version, found.version,
            found.slot, embedding_tier::cache};
  }
};

/// A row that a group's lanes hand to each other.
struct row_move {
  const std::byte* from;
  std::byte* to;
  u32 bytes;
};

/// Copies stored rows, for the lanes that `has_row`.
CUBBY_HD inline void move_rows(const store_view& store, bool has_row, const row_move& move) {
  warp_group::for_each_row(store.lanes_per_row, has_row, move,
                           [](const row_move& each, const row_lanes& lanes) {
                             lanes.copy(vector_bytes, each.bytes, each.from, each.to);
                           });
}

/// Writes the weights that a key starts with, for the lanes that are `wanted`. `to` is a stored row
/// if `is_stored`, and otherwise may have any alignment.
template <class T>
CUBBY_HD void write_initial_weights(const store_view& store, bool wanted, u32 table, u64 key,
                                    std::byte* to, bool is_stored) {
  struct item {
    u64 key;
    T* to;
    u32 table;
  };
  const auto write = [&](const item& each, const row_lanes& lanes) {
    const table_info& info = store.tables[each.table];
    const embedding_initializer draw = info.initializer;
    const auto* given =
        info.has_initializer ? nullptr : reinterpret_cast<const T*>(info.initial_row);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 column = lanes.first_column(); column < info.width;
         column += lanes.columns_at_once()) {
      quad::store(each.to + column, info.width - column, is_stored, [&](u32 j) {
        return given != nullptr ? given[column + j] : static_cast<T>(draw(each.key, column + j));
      });
    }
  };
  warp_group::for_each_row(store.lanes_per_row, wanted, item{key, reinterpret_cast<T*>(to), table},
                           write);
}

}  // namespace cubby::detail::embedding
