// Lock-free reads of the host table, by read-copy-update.
//
// A stored row is never changed. A write fills another row and points the index at it. The old row
// is reused only after the epoch has advanced, so a reader's copy is consistent if the state is the
// same afterwards as before. A reader pins an index during a probe, so that an old one can be
// freed. Readers never wait, and a writer waits only for those probes.
#pragma once

#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::embedding {

using row_id = u32;

/// The index value of an erased key. Keys leave an index only when it is rebuilt.
inline constexpr row_id no_row_id = max_value<row_id>;

/// Rows lie in segments that never move: sixteen to each doubling of the table.
struct row_segments {
  static constexpr u32 count = 368;

  static CUBBY_HD u32 shift_of(row_id row) {
#ifdef __CUDA_ARCH__
    return 27 - __clz(static_cast<int>(row | 1024));
#else
    return 27 - __builtin_clz(row | 1024);
#endif
  }

  static CUBBY_HD u32 segment_of(row_id row) {
    return (shift_of(row) - 6) * 16 + (row >> shift_of(row));
  }

  /// The number of rows in the segment that holds `row`.
  static CUBBY_HD u32 segment_size(row_id row) { return 1U << shift_of(row); }
};

/// The indexes and row segments of a host table. The CPU owns one, and the device has a replica.
template <class Key>
struct directory {
  using index_type = hashing::table_ref<Key, row_id, host_space, hash<Key>, equal_to<Key>>;
  /// The device mirror, and two on the host, which alternate at each rebuild.
  static constexpr u32 max_indexes = 4;
  /// The number of the index that lies in device memory.
  static constexpr u32 mirror = 0;

  /// An entry is written only while nothing refers to it.
  index_type indexes[max_indexes];
  std::byte* segments[row_segments::count];
  /// The epoch times `max_indexes`, plus the number of the index in use.
  u32 state;
  /// The readers that have each index pinned. The CPU's directory and the device's count their own.
  struct alignas(64) pin_counts {
    u32 of_index[max_indexes];
  };
  static constexpr u32 pin_stripes = 16;
  mutable pin_counts pins[pin_stripes];

  static CUBBY_HD u32 epoch_of(u32 state) { return state / max_indexes; }
  static CUBBY_HD u32 index_of(u32 state) { return state % max_indexes; }

  /// Loads the state with acquire ordering.
  [[nodiscard]] CUBBY_HD u32 load_state() const {
    const u32 seen = atomic_load(&state);
    acquire_fence(index_of(seen) != mirror);
    return seen;
  }

  /// `load_state`, after which the state's index stays allocated until `unpin`. The mirror always
  /// does.
  [[nodiscard]] CUBBY_HD u32 pin() const {
    for (;;) {
      const u32 seen = load_state();
      if (index_of(seen) == mirror) return seen;
      atomic_add_ordered(&pins[stripe_index(pin_stripes)].of_index[index_of(seen)], 1);
      if (load_state() == seen) return seen;
      unpin(seen);
    }
  }

  CUBBY_HD void unpin(u32 seen_state) const {
    if (index_of(seen_state) == mirror) return;
    atomic_add_ordered(&pins[stripe_index(pin_stripes)].of_index[index_of(seen_state)],
                       max_value<u32>);
  }

  /// For an index that the state no longer names.
  CUBBY_HD void wait_until_unpinned(u32 index) const {
    for (pin_counts& stripe : pins) {
      for (backoff wait; atomic_add_ordered(&stripe.of_index[index], 0) != 0;) wait.pause();
    }
  }

  [[nodiscard]] CUBBY_HD row_id find(u32 seen_state, Key key) const {
    const index_type& index = indexes[index_of(seen_state)];
    const auto where = index.template find<hashing::concurrent_writes::any>(key);
    return where.found() ? index.value_at(where) : no_row_id;
  }

  /// Null for `no_row_id`. Any id is safe, since a stale reader may read garbage.
  [[nodiscard]] CUBBY_HD std::byte* address_of(row_id row, std::size_t row_bytes) const {
    if (row == no_row_id) return nullptr;
    std::byte* segment = atomic_load(&segments[row_segments::segment_of(row)]);
    return segment == nullptr ? nullptr
                              : segment + (row & (row_segments::segment_size(row) - 1)) * row_bytes;
  }
};

}  // namespace cubby::detail::embedding
