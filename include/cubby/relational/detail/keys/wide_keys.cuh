// Hashes and compares rows whose keys do not fit 64 bits, where they are in their columns.
#pragma once

#include <algorithm>

#include <cubby/relational/detail/keys/column_ref.cuh>
#include <cubby/relational/detail/keys/intern_strings.cuh>
#include <cubby/relational/detail/keys/row_keys.cuh>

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
    // g++ 13 wrongly warns that `std::copy` would overrun a list of one.
    for (u32 k = 0; k < wide.count; ++k) wide.columns[k] = keys[k];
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
    visit(interned_column{column.data, column.format.bytes, rows, column.text,
                          piece_index(column.first_offset)},
          column.interned);
}

template <class Visit>
void for_each_long_column(wide_keys& keys, const Visit& visit) {
  for (u32 k = 0; k < keys.count; ++k) visit_if_long(keys.columns[k], keys.rows, visit);
}

template <class Batch, class Space, class Visit>
void for_each_long_column(typed_keys<Batch, Space>& keys, const Visit& visit) {
  for_each_long_column(keys.batch, visit);
}

}  // namespace cubby::detail::relational
