// How a reader finds a row of the host table, with no lock.
//
// A stored row is never changed. A write fills another row and points the index at it. The old row,
// or an old index, is reused only after the epoch has advanced, so what a reader copied is whole if
// the state is the same afterwards as before. Readers and writers never wait for each other.
#pragma once

#include <cubby/hash/detail/table/table.cuh>

namespace cubby::detail {

using row_id = u32;

/// The index value of an erased key. Keys leave an index only when it is rebuilt.
inline constexpr row_id no_row_id = largest<row_id>;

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
  static CUBBY_HD u32 size_around(row_id row) { return 1U << shift_of(row); }
};

/// The CPU has one, and the device a copy that follows it.
template <class Key>
struct directory {
  using index_type = table<Key, row_id, host_space, hash<Key>, equal_to<Key>>;
  static constexpr u32 max_indexes = 64;
  /// The number of the index that lies in device memory.
  static constexpr u32 mirror = 0;

  /// Entries are written once, before anything refers to them.
  index_type indexes[max_indexes];
  std::byte* segments[row_segments::count];
  /// The epoch times `max_indexes`, plus the number of the index in use.
  u32 state;

  static CUBBY_HD u32 epoch_of(u32 state) { return state / max_indexes; }
  static CUBBY_HD u32 index_of(u32 state) { return state % max_indexes; }

  /// Returns the state, and orders this thread's later reads after it.
  [[nodiscard]] CUBBY_HD u32 enter() const {
    const u32 seen = atomic_load(&state);
    acquire_fence(index_of(seen) != mirror);
    return seen;
  }

  [[nodiscard]] CUBBY_HD row_id find(u32 seen_state, Key key) const {
    const index_type& index = indexes[index_of(seen_state)];
    const auto where = index.template find<traffic::any>(key);
    return where.found() ? index.value_at(where) : no_row_id;
  }

  /// Null for `no_row_id`. Any id is safe, since an outdated reader may find nonsense.
  [[nodiscard]] CUBBY_HD std::byte* address_of(row_id row, std::size_t row_bytes) const {
    if (row == no_row_id) return nullptr;
    std::byte* segment = atomic_load(&segments[row_segments::segment_of(row)]);
    return segment == nullptr ? nullptr
                              : segment + (row & (row_segments::size_around(row) - 1)) * row_bytes;
  }
};

}  // namespace cubby::detail
