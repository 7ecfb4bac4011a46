// Packs key columns of up to 64 bits in all into one integer for each row, its code.
#pragma once

#include <algorithm>

#include <cubby/hash/detail/cardinality.cuh>
#include <cubby/hash/detail/table_owner.cuh>
#include <cubby/relational/detail/keys/column_ref.cuh>
#include <cubby/relational/detail/keys/row_keys.cuh>
#include <cubby/relational/detail/tuning.cuh>

namespace cubby::detail::relational {

/// The columns lie side by side, the first in the lowest bits. If null rows are kept, a nullable
/// column has one more bit, which is set for a null.
struct packed_keys {
  static constexpr u32 max_columns = 8;

  column_ref columns[max_columns];
  u32 count;
  null_rows nulls;

  /// The bits that a code needs, or over 64 if the columns cannot be packed.
  static u32 bits_for(const column_list& keys, null_rows nulls) {
    u32 bits = 0;
    for (const general_column& key : keys)
      bits += key.format.is_string() ? 128 : bits_of(key, nulls);
    return bits;
  }

  static packed_keys of(const column_list& keys, null_rows nulls) {
    packed_keys packed{{}, static_cast<u32>(keys.size()), nulls};
    std::copy(keys.begin(), keys.end(), packed.columns);
    return packed;
  }

  static CUBBY_HD u32 bits_of(const column_ref& key, null_rows nulls) {
    return 8 * key.format.bytes + (nulls == null_rows::kept && key.is_nullable() ? 1 : 0);
  }

  /// Returns the present rows that are not skipped.
  template <class Rows, class Code, u32 N>
  CUBBY_HD u32 load(const Rows& rows, Code (&codes)[N]) const {
    for_each_item<N>([&](u32 i) { codes[i] = 0; });
    u32 present = rows.present;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0, shift = 0; k < count; shift += bits_of(columns[k++], nulls)) {
      const column_ref& key = columns[k];
      u64 bits[N];
      const u32 valid = key.load_keys(rows, bits);
      if (nulls == null_rows::skipped) {
        present &= valid;
      } else if (key.is_nullable()) {
        for_each_item<N>(~valid, [&](u32 i) { bits[i] = 2 * key.format.top_bit(); });
      }
      for_each_item<N>([&](u32 i) { codes[i] |= static_cast<Code>(bits[i]) << shift; });
    }
    return present;
  }

  [[nodiscard]] bool may_skip_rows() const {
    return nulls == null_rows::skipped &&
           std::any_of(columns, columns + count, [](auto& key) { return key.is_nullable(); });
  }
};

/// The codes as a batch for the hash table.
template <class Code>
struct code_batch {
  using key_type = Code;
  static constexpr bool is_masked = true;

  code_batch(const packed_keys& its_keys, std::size_t rows)
      : keys(its_keys), count(rows), may_skip(its_keys.may_skip_rows()) {}

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] static CUBBY_HD hashing::no_value value(std::size_t) { return {}; }

  [[nodiscard]] CUBBY_HD bool has(std::size_t row) const {
    Code code[1];
    return !may_skip || keys.load(one_row(row), code) != 0;
  }

  [[nodiscard]] CUBBY_HD Code key(std::size_t row) const {
    Code code[1];
    keys.load(one_row(row), code);
    return code[0];
  }

  packed_keys keys;
  std::size_t count;
  bool may_skip;
};

template <class Code, class Space>
using code_set = hashing::table_owner<Code, hashing::no_value, Space, hash<Code>, equal_to<Code>>;

/// One row from every `stride`.
template <class Batch>
struct sampled_batch {
  Batch whole;
  u32 stride;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return whole.size() / stride; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const { return whole.has(row_of(i)); }
  [[nodiscard]] CUBBY_HD auto key(std::size_t i) const { return whole.key(row_of(i)); }

 private:
  [[nodiscard]] CUBBY_HD std::size_t row_of(std::size_t i) const {
    return i * stride + fast_range(mix(static_cast<u32>(i)), stride);
  }
};

/// Slightly overestimates the distinct codes among one row in every `stride`. Waits.
template <class Space, class Batch>
std::size_t count_codes(const call<Space>& call, const Batch& codes, std::size_t stride,
                        const resource_ptr<Space>& resource) {
  using table_type = typename code_set<decltype(codes.key(0)), Space>::table_type;
  const sampled_batch<Batch> sample{codes, static_cast<u32>(stride)};
  return hashing::sketch_cardinality(call, table_type{}, true, sample, resource).distinct().upper;
}

/// The same by a sample, which may miss rare codes. Gives the number of rows if the sample has too
/// many codes to tell.
template <class Space, class Batch>
std::size_t sample_codes(const call<Space>& call, const Batch& codes,
                         const resource_ptr<Space>& resource) {
  const std::size_t stride = max(codes.size() / sampled_rows, 1);
  const std::size_t seen = count_codes(call, codes, stride, resource);
  return stride == 1 || seen * trusted_rows_per_group <= sampled_rows ? seen : codes.size();
}

}  // namespace cubby::detail::relational
