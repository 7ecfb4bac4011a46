// Makes one integer of a row's key columns, its code, with a digit for each column.
//
// A digit need only span the values that the table has, or in a join that the build side has. So
// wide columns of small numbers get short codes.
#pragma once

#include <optional>

#include <cubby/relational/detail/keys/gather.cuh>
#include <cubby/relational/detail/keys/key_codes.cuh>
#include <cubby/relational/detail/keys/warp_tile.cuh>

namespace cubby::detail::relational {

/// The checked key columns of a table, or of some of its rows.
struct table_keys {
  column_list columns;
  std::size_t rows;
};

/// Where a probe writes each row's value or -1, and whether it has a match. Either may be null.
template <class Row>
struct match_output {
  Row* values;
  u8* flags;

  CUBBY_HD void write(std::size_t row, Row value) const {
    if (values != nullptr) values[row] = value;
    if (flags != nullptr) flags[row] = value == -1 ? 0 : 1;
  }
};

/// An element's digit is `(bits ^ sign) - first`, and is at most `last`.
struct code_digit {
  u64 sign;
  u64 first;
  u64 last;
  u64 weight;
};

struct value_range {
  atomic_minimum least;
  u64 greatest;
};

template <class Space>
struct find_range {
  using tile = warp_tile<Space, measured_items>;
  column_ref column;
  std::size_t count;
  value_range* range;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    u64 bits[tile::items];
    u64 complement = 0;
    u64 greatest = 0;
    for_each_item<tile::items>(column.load(own.batch(count), bits), [&](u32 i) {
      const u64 rank = column.format.canonical(bits[i]) ^ column.format.sign();
      complement = max(complement, ~rank);
      greatest = max(greatest, rank);
    });
    complement = tile::greatest(complement);
    greatest = tile::greatest(greatest);
    if (own.lane != 0) return;
    if (peek(&range->least.complement) < complement) range->least.update(~complement);
    if (peek(&range->greatest) < greatest) atomic_max(&range->greatest, greatest);
  }
};

struct code_layout {
  static constexpr u32 max_columns = packed_keys::max_columns;

  /// The columns' bits side by side, unless they are more than 64.
  static std::optional<code_layout> of_types(const column_list& columns) {
    if (packed_keys::bits_for(columns, null_rows::skipped) > 64) return std::nullopt;
    code_layout layout{};
    for (std::size_t k = 0; k < columns.size(); ++k)
      layout.add(k, 0, 0, columns[k].format.all_bits());
    return layout;
  }

  /// The layout for these keys' values, unless it needs more than 64 bits. Waits.
  template <class Space>
  static std::optional<code_layout> of_values(const call<Space>& call, const table_keys& keys,
                                              const resource_ptr<Space>& resource) {
    const column_list& columns = keys.columns;
    const auto is_string = [](const column_ref& column) { return column.format.is_string(); };
    if (columns.size() > max_columns || std::any_of(columns.begin(), columns.end(), is_string))
      return std::nullopt;
    struct each_range {
      value_range of[max_columns];
    };
    using measure = find_range<Space>;
    auto found = allocate_zeroed<each_range>(call, resource);
    for (std::size_t k = 0; k < columns.size(); ++k) {
      for_each_index(call, measure::tile::workers_for(keys.rows),
                     measure{columns[k], keys.rows, found.data()->of + k});
    }
    const each_range ranges = call.read(found.data());
    code_layout layout{{}, 0, true};
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const u64 first = min(ranges.of[k].least.value(), ranges.of[k].greatest);
      const u64 last = ranges.of[k].greatest - first;
      if (last >= max_value<u64> / (layout.last_code + 1)) return std::nullopt;
      layout.add(k, columns[k].format.sign(), first, last);
    }
    return layout;
  }

  [[nodiscard]] bool fits_32_bits() const {
    return last_code <= max_value<u32> - (is_measured ? 1 : 0);
  }

  void add(std::size_t column, u64 sign, u64 first, u64 last) {
    digits[column] = {sign, first, last, last_code + 1};
    last_code += last * (last_code + 1);
  }

  code_digit digits[max_columns];
  u64 last_code;
  /// If so, some codes are spare: at least that whose bits are all set.
  bool is_measured;
};

/// A table's codes, which are also a batch for the hash table if the layout is for its values.
template <class Code>
struct range_codes {
  static constexpr bool is_masked = true;

  range_codes(const table_keys& side, const code_layout& its_layout)
      : keys(packed_keys::of(side.columns, null_rows::skipped)),
        layout(its_layout),
        count(side.rows),
        is_nullable(keys.may_skip_rows()) {}

  /// Returns the present rows that have a code. A null has none, nor has a value outside its digit.
  template <class Rows, u32 N>
  CUBBY_HD u32 load(const Rows& rows, Code (&codes)[N]) const {
    for_each_item<N>([&](u32 i) { codes[i] = 0; });
    u32 valid = rows.present;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < keys.count; ++k) {
      const column_ref& column = keys.columns[k];
      const code_digit& digit = layout.digits[k];
      u64 bits[N];
      valid &= column.load_keys(rows, bits);
      for_each_item<N>([&](u32 i) {
        const u64 value = (bits[i] ^ digit.sign) - digit.first;
        valid &= ~(u32{value > digit.last} << i);
        codes[i] += static_cast<Code>(value) * static_cast<Code>(digit.weight);
      });
    }
    return valid;
  }

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] static CUBBY_HD hashing::no_value value(std::size_t) { return {}; }

  [[nodiscard]] CUBBY_HD bool has(std::size_t row) const {
    Code code[1];
    return !is_nullable || load(one_row(row), code) != 0;
  }

  [[nodiscard]] CUBBY_HD Code key(std::size_t row) const {
    Code code[1];
    load(one_row(row), code);
    return code[0];
  }

  /// Whether the first column's elements are the codes.
  [[nodiscard]] bool are_stored() const {
    const number_format& format = keys.columns[0].format;
    return !layout.is_measured && format.bytes == sizeof(Code) && !format.is_real();
  }

  packed_keys keys;
  code_layout layout;
  std::size_t count;
  bool is_nullable;
};

/// Looks up the codes as it makes them. Every lane calls `value_of`, whatever its code.
template <class Code, class Row, class Space, class Ref>
struct find_codes {
  using tile = warp_tile<Space, coded_items>;
  Ref value_of;
  range_codes<Code> probe;
  match_output<Row> out;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    const auto rows = own.batch(probe.count);
    Code codes[tile::items];
    const u32 valid = probe.load(rows, codes);
    Row values[tile::items];
    for_each_item<tile::items>([&](u32 i) { values[i] = value_of(codes[i]); });
    for_each_item<tile::items>(rows.present, [&](u32 i) {
      out.write(own.row(i), (valid >> i & 1) != 0 ? values[i] : Row{-1});
    });
  }
};

template <class Space, class Ref, class Code, class Row>
void find_directly(const call<Space>& call, const Ref& table, const range_codes<Code>& probe,
                   const match_output<Row>& out) {
  using find = find_codes<Code, Row, Space, Ref>;
  for_each_index(call, find::tile::workers_for(probe.count), find{table, probe, out});
}

template <class Code>
struct own_code {
  CUBBY_HD std::make_signed_t<Code> operator()(Code code) const {
    return static_cast<std::make_signed_t<Code>>(code);
  }
};

/// The codes as a column of `int32` or `int64`, with -1 for a row that has a null. Gives nothing if
/// the values are too far apart for that. Waits.
template <class Space>
std::optional<any_buffer<Space>> store_range_codes(const call<Space>& call, const table_keys& keys,
                                                   const resource_ptr<Space>& resource) {
  code_layout layout;
  // The first rows usually show it.
  for (const std::size_t rows : {min(keys.rows, sampled_rows), keys.rows}) {
    const auto found = code_layout::of_values(call, {keys.columns, rows}, resource);
    if (!found || !fits<i64>(found->last_code)) return std::nullopt;
    layout = *found;
  }
  const auto store = [&](auto code) {
    using Code = decltype(code);
    using Stored = std::make_signed_t<Code>;
    auto codes = allocate_column(call, data_type_of<Stored>(), keys.rows, resource);
    find_directly(call, own_code<Code>{}, range_codes<Code>(keys, layout),
                  match_output<Stored>{at_offset<Stored>(codes.data.data(), 0), nullptr});
    return codes;
  };
  return fits<int>(layout.last_code) ? store(u32{}) : store(u64{});
}

}  // namespace cubby::detail::relational
