// The rows in host memory, and their index. Only kernels change them, and the CPU only adds memory.
//
// A reader pins an index during a probe, so that an old one can be freed. Readers never wait, and
// growth waits only for those probes.
#pragma once

#include <cubby/embedding/detail/tiers/device_tier.cuh>

namespace cubby::detail::embedding {

inline constexpr std::size_t max_pool_rows = 4'000'000'000;

/// Linear probing. A key keeps its cell when it is erased, until the index is rebuilt.
struct host_index {
  /// The tag has the row in its low word, and one more than the table above that. The value is the
  /// key.
  using cell = hashing::pair_cell<u64>;

  cell* cells;
  u64 size;

  static CUBBY_HD row_id row_of(const cell& seen) { return static_cast<row_id>(seen.tag); }
  static CUBBY_HD u32 table_of(const cell& seen) { return static_cast<u32>(seen.tag >> 32) - 1; }
  static CUBBY_HD bool has_row(const cell& seen) {
    return seen.tag != 0 && row_of(seen) != no_row_id;
  }

  /// The cells that may be in use.
  [[nodiscard]] CUBBY_HD u64 limit() const { return size / 5 * 4; }

  /// Cells are in the order of their hashes at any size, so a rebuild is sequential.
  [[nodiscard]] CUBBY_HD u64 first_cell(u32 table, u64 key) const {
    return static_cast<u64>(__uint128_t{table_info::hash_key(table, key)} * size >> 64);
  }

  [[nodiscard]] CUBBY_HD row_id find(u32 table, u64 key) const {
    for (u64 i = first_cell(table, key);; i = i + 1 == size ? 0 : i + 1) {
      const cell seen = hashing::load_cell(cells + i);
      if (seen.tag == 0) return no_row_id;
      if (seen.value == key && table_of(seen) == table) return row_of(seen);
    }
  }

  /// Returns whether that took a new cell. Threads that do this at once have distinct keys.
  [[nodiscard]] CUBBY_HD bool set(u32 table, u64 key, row_id row) const {
    constexpr u64 claimed = no_row_id;
    const u64 tag = u64{table + 1} << 32 | row;
    for (u64 i = first_cell(table, key);; i = i + 1 == size ? 0 : i + 1) {
      const cell seen = hashing::load_cell(cells + i);
      const bool is_new = seen.tag == 0 && atomic_cas(&cells[i].tag, 0, claimed) == 0;
      if (is_new) {
        atomic_store(&cells[i].value, key);
        device_fence();
      } else if (seen.value != key || table_of(seen) != table) {
        continue;
      }
      atomic_store(&cells[i].tag, tag);
      return is_new;
    }
  }
};

/// Tells which index is in use. The CPU has one for its own threads, and the device another.
struct index_directory {
  /// The two on the host alternate at each rebuild.
  enum place : u8 { nowhere, on_device, on_host, places = 4 };
  static constexpr u32 pin_stripes = 16;

  /// An entry is written only while nothing refers to it.
  host_index indexes[places];
  /// A count of changes times `places`, plus the place of the index in use.
  u32 state;
  struct alignas(64) pin_counts {
    u32 of_index[places];
  };
  mutable pin_counts pins[pin_stripes];

  [[nodiscard]] CUBBY_HD u32 load_state() const {
    const u32 seen = atomic_load(&state);
    acquire_fence(seen % places >= on_host);
    return seen;
  }

  /// For a writer, beside which the index stays the same.
  [[nodiscard]] CUBBY_HD const host_index& current() const { return indexes[state % places]; }

  /// `load_state`, after which the state's index stays allocated until `unpin`.
  [[nodiscard]] CUBBY_HD u32 pin() const {
    for (;;) {
      const u32 seen = load_state();
      if (seen % places < on_host) return seen;
      atomic_add_ordered(pin_of(seen), 1);
      if (load_state() == seen) return seen;
      unpin(seen);
    }
  }

  CUBBY_HD void unpin(u32 seen) const {
    if (seen % places >= on_host) atomic_add_ordered(pin_of(seen), max_value<u32>);
  }

  /// For an index that the state no longer names.
  CUBBY_HD void wait_until_unpinned(u32 old_place) const {
    for (pin_counts& each : pins) {
      for (backoff wait; atomic_add_ordered(&each.of_index[old_place], 0) != 0;) wait.pause();
    }
  }

  /// The index on the device is never freed, but may be refilled during a probe.
  [[nodiscard]] CUBBY_HD row_id find(u32 table, u64 key) const {
    for (;;) {
      const u32 seen = pin();
      if (seen % places == nowhere) return no_row_id;
      const row_id row = indexes[seen % places].find(table, key);
      unpin(seen);
      if (load_state() == seen) return row;
    }
  }

 private:
  [[nodiscard]] CUBBY_HD u32* pin_of(u32 seen) const {
    return &pins[stripe_index(pin_stripes)].of_index[seen % places];
  }
};

/// Rows lie in segments that never move: sixteen to each doubling of a pool. After its rows, a
/// segment has a `host_record` for each.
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

/// As in `slot_record`.
struct host_record {
  u32 epoch;
  u32 free_entry;
};

struct host_tier {
  index_directory* directory;
  /// `row_segments::count` for each pool.
  std::byte** segments;

  [[nodiscard]] CUBBY_HD bool has_row(const table_info& table, row_id row) const {
    return segment_of(table, row) != nullptr;
  }

  [[nodiscard]] CUBBY_HD std::byte* row_of(const table_info& table, row_id row) const {
    return segment_of(table, row) + u64{index_in_segment(row)} * table.format.bytes;
  }

  [[nodiscard]] CUBBY_HD host_record& record_of(const table_info& table, row_id row) const {
    const u64 offset = u64{row_segments::segment_size(row)} * table.format.bytes;
    return at_offset<host_record>(segment_of(table, row), offset)[index_in_segment(row)];
  }

 private:
  static CUBBY_HD u32 index_in_segment(row_id row) {
    return row & (row_segments::segment_size(row) - 1);
  }

  [[nodiscard]] CUBBY_HD std::byte* segment_of(const table_info& table, row_id row) const {
    return atomic_load(segments + table.pool * row_segments::count + row_segments::segment_of(row));
  }
};

}  // namespace cubby::detail::embedding
