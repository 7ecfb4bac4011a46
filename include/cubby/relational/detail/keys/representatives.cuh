// Gives a code to each row whose key does not fit 64 bits: the number of one row with that key, its
// representative.
//
// The hash table holds no keys. A slot has a row number and the rest of the word for a fingerprint,
// and rows are compared in their columns.
#pragma once

#include <cubby/relational/detail/keys/key_codes.cuh>
#include <cubby/relational/detail/keys/wide_keys.cuh>

namespace cubby::detail::relational {

/// Linear probing. A slot never changes once it is set, so a stale read costs only a failed CAS.
struct representative_table {
  u64* slots;
  u64 slot_count;
  u32 row_bits;
  /// Set when a probe is too long. It is null if the table has room for every row.
  u32* overflowed;

  /// Returns the first row to have been inserted for which `is_equal` holds, which may be `row`.
  template <class IsEqual>
  CUBBY_HD u64 insert(u64 row, u64 hashed, const IsEqual& is_equal) const {
    hashed = mix(hashed);
    const u64 own = hashed << row_bits | (row + 1);
    auto slot = static_cast<u64>(__uint128_t{hashed} * slot_count >> 64);
    for (u32 steps = 0;; ++steps, slot = slot + 1 == slot_count ? 0 : slot + 1) {
#ifdef __CUDA_ARCH__
      u64 seen = slots[slot];  // Through L1, which then serves the hot keys.
#else
      u64 seen = atomic_load(slots + slot);
#endif
      if (seen == 0) seen = atomic_cas(slots + slot, 0, own);
      if (seen == 0) return row;
      const u64 other = (seen & ((u64{1} << row_bits) - 1)) - 1;
      if ((seen ^ own) >> row_bits == 0 && is_equal(other)) return other;
      if (overflowed == nullptr || steps < short_probe_length) continue;
      if (steps == max_probe_length) atomic_store(overflowed, 1);
      if (atomic_load(overflowed) != 0) return row;
    }
  }

  /// The row for which `is_equal` holds, or -1. Nothing may insert meanwhile.
  template <class IsEqual>
  [[nodiscard]] CUBBY_HD i64 find(u64 hashed, const IsEqual& is_equal) const {
    hashed = mix(hashed);
    auto slot = static_cast<u64>(__uint128_t{hashed} * slot_count >> 64);
    for (;; slot = slot + 1 == slot_count ? 0 : slot + 1) {
      const u64 seen = slots[slot];
      if (seen == 0) return -1;
      const u64 other = (seen & ((u64{1} << row_bits) - 1)) - 1;
      if ((seen ^ hashed << row_bits) >> row_bits == 0 && is_equal(other))
        return static_cast<i64>(other);
    }
  }
};

template <class Keys, class Row>
struct find_representative {
  Keys keys;
  representative_table table;
  Row* out;

  CUBBY_HD void operator()(std::size_t row) const {
    const auto is_equal = [&](u64 other) { return keys.equals(row, keys, other); };
    out[row] = keys.has(row) ? static_cast<Row>(table.insert(row, keys.key(row), is_equal)) : -1;
  }
};

/// The keys that a table should have room for. A small one stays in the cache, and so is worth a
/// try if a sample shows few keys, and worth a pass to count them if it shows some twice.
template <class Space, class Keys>
std::size_t estimate_keys(const call<Space>& call, const Keys& keys,
                          const resource_ptr<Space>& resource) {
  const std::size_t rows = keys.size();
  if (rows < min_sampled_rows<Space>) return rows;
  const std::size_t stride = max(rows / sampled_rows, 1);
  const std::size_t seen = count_codes(call, keys, stride, resource);
  if (seen >= rows / stride) return rows;
  const bool is_trusted = stride == 1 || seen * trusted_rows_per_group <= sampled_rows;
  return min(is_trusted ? 4 * max(seen, min_table_groups) : count_codes(call, keys, 1, resource),
             rows);
}

template <class Row, class Space>
struct representatives {
  /// One for each row, and -1 for a row that is skipped.
  buffer<Row, Space> rows;
  /// At least the number of keys.
  std::size_t most_keys;
};

template <class Row, class Space, class Keys>
representatives<Row, Space> find_representatives(const call<Space>& call, Keys keys,
                                                 const resource_ptr<Space>& resource) {
  const auto interned = intern_strings(call, resource, keys);
  const std::size_t rows = keys.size();
  auto out = allocate<Row>(call, rows, resource);
  for (std::size_t room = estimate_keys(call, keys, resource);; room = rows) {
    auto slots = allocate<u64>(call, room + room / 2 + 2, resource);
    zero_bytes(call, slots.data(), slots.size() * sizeof(u64));
    auto* flag = reinterpret_cast<u32*>(slots.data() + slots.size() - 1);
    const representative_table table{slots.data(), slots.size() - 1,
                                     static_cast<u32>(bit_width(rows)),
                                     room < rows ? flag : nullptr};
    for_each_index(call, rows, find_representative<Keys, Row>{keys, table, out.data()});
    if (room == rows || call.read(slots.data() + table.slot_count) == 0)
      return {std::move(out), table.slot_count};
  }
}

}  // namespace cubby::detail::relational
