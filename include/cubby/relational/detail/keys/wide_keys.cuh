// Gives a code to each row whose key does not fit 64 bits: the number of one row with that key, its
// representative.
//
// The hash table holds no keys. A slot has a row number and the rest of the word for a fingerprint,
// and rows are compared in their columns.
#pragma once

#include <cubby/relational/detail/keys/intern_strings.cuh>
#include <cubby/relational/detail/keys/key_codes.cuh>

namespace cubby::detail::relational {

/// The keys of any columns. As a batch, its keys are their hashes.
struct wide_keys {
  static constexpr u32 max_columns = 32;

  general_column columns[max_columns];
  u32 count;
  null_rows nulls;
  std::size_t rows;

  static wide_keys of(const column_list& keys, std::size_t rows, null_rows nulls) {
    wide_keys wide{{}, static_cast<u32>(keys.size()), nulls, rows};
    std::copy(keys.begin(), keys.end(), wide.columns);
    return wide;
  }

  [[nodiscard]] CUBBY_HD std::size_t size() const { return rows; }

  [[nodiscard]] CUBBY_HD bool has(std::size_t row) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < count && nulls == null_rows::skipped; ++k) {
      if (!columns[k].is_valid(row)) return false;
    }
    return true;
  }

  [[nodiscard]] CUBBY_HD u64 key(std::size_t row) const {
    u64 state = 0;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < count; ++k) {
      const general_column& column = columns[k];
      u64 word = ~u64{0};
      if (!column.format.is_string()) {
        word = column.load(row, word) ? column.format.canonical(word) : ~u64{0};
      } else if (column.passes_mask(row)) {
        word = hash<string_key>{}(column.string(row));
      }
      state = hashing::hash_combine(state, word);
    }
    return state;
  }

  /// Compares `row` with a row of `others`, whose columns have the same types.
  [[nodiscard]] CUBBY_HD bool equals(u64 row, const wide_keys& others, u64 other) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < count; ++k) {
      const general_column& a = columns[k];
      const general_column& b = others.columns[k];
      if (a.format.is_string()) {
        const bool is_valid = a.passes_mask(row);
        if (is_valid != b.passes_mask(other)) return false;
        if (is_valid && !equal_to<string_key>{}(a.string(row), b.string(other))) return false;
      } else {
        u64 x = 0;
        u64 y = 0;
        const bool is_valid = a.load(row, x);
        if (is_valid != b.load(other, y)) return false;
        if (is_valid && x != y && a.format.canonical(x) != a.format.canonical(y)) return false;
      }
    }
    return true;
  }
};

/// The same for a typed batch, whose key type may have a hash and an equality of its own.
template <class Batch, class Space>
struct typed_keys {
  using K = typename Batch::key_type;
  Batch batch;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return batch.size(); }
  [[nodiscard]] CUBBY_HD bool has(std::size_t row) const { return batch.has(row); }

  [[nodiscard]] CUBBY_HD u64 key(std::size_t row) const {
    return static_cast<u64>(invoke_in(Space{}, hash<K>{}, batch.key(row)));
  }

  [[nodiscard]] CUBBY_HD bool equals(u64 row, const typed_keys& others, u64 other) const {
    return hashing::keys_equal(Space{}, equal_to<K>{}, batch.key(row), others.batch.key(other));
  }
};

template <class Visit>
void visit_if_long(general_column& column, std::size_t rows, const Visit& visit) {
  if (column.has_long_strings)
    visit(interned_column{column.data, column.format.bytes, rows, column.text}, column.interned);
}

template <class Visit>
void for_each_long_column(wide_keys& keys, const Visit& visit) {
  for (u32 k = 0; k < keys.count; ++k) visit_if_long(keys.columns[k], keys.rows, visit);
}

template <class Batch, class Space, class Visit>
void for_each_long_column(typed_keys<Batch, Space>& keys, const Visit& visit) {
  for_each_long_column(keys.batch, visit);
}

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

/// Each row's representative, or -1 for a row that is skipped.
template <class Row, class Space, class Keys>
buffer<Row, Space> find_representatives(const call<Space>& call, Keys keys,
                                        const resource_ptr<Space>& resource) {
  const auto interned = intern_strings(call, resource, keys);
  const std::size_t rows = keys.size();
  auto out = allocate<Row>(call, rows, resource);
  // A small table stays in the cache, and so is worth a try if a sample shows few keys.
  const std::size_t sampled = rows < min_sampled_rows<Space>
                                  ? rows
                                  : max(sample_codes(call, keys, resource), min_table_groups);
  for (std::size_t room = min(4 * sampled, rows);; room = rows) {
    auto slots = allocate<u64>(call, room + room / 2 + 2, resource);
    zero_bytes(call, slots.data(), slots.size() * sizeof(u64));
    auto* flag = reinterpret_cast<u32*>(slots.data() + slots.size() - 1);
    const representative_table table{slots.data(), slots.size() - 1,
                                     static_cast<u32>(bit_width(rows)),
                                     room < rows ? flag : nullptr};
    for_each_index(call, rows, find_representative<Keys, Row>{keys, table, out.data()});
    if (room == rows || call.read(slots.data() + table.slot_count) == 0) return out;
  }
}

}  // namespace cubby::detail::relational
