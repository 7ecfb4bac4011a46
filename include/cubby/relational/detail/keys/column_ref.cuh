// A checked `any_column`, as kernels read it.
#pragma once

#include <string>
#include <vector>

#include <cubby/relational/detail/keys/column_readers.cuh>
#include <cubby/relational/detail/keys/number_format.cuh>
#include <cubby/relational/detail/keys/row_batch.cuh>

namespace cubby::detail::relational {

struct column_ref {
  number_format format;
  const void* data;
  const u8* mask;
  u8 first_bit;
  /// 0 for a bit a row, and 3 for a byte.
  u8 mask_shift;
  null_marker nulls;
  /// Whether the check of the offsets saw any. It is here since it fits the padding.
  bool has_long_strings = false;

  [[nodiscard]] CUBBY_HD bool is_nullable() const {
    return mask != nullptr || nulls != null_marker::none;
  }

  [[nodiscard]] CUBBY_HD bool passes_mask(u64 row) const {
    const u64 bit = first_bit + (row << mask_shift);
    return mask == nullptr || (load_word<u8>(mask, bit / 8) >> bit % 8 & 1) != 0;
  }

  /// Loads the elements of a column of numbers. Returns the present rows that are not null.
  template <class Rows, u32 N>
  CUBBY_HD u32 load(const Rows& rows, u64 (&bits)[N]) const {
    u32 valid = rows.present;
    const auto clear_if = [&](const auto& is_null) {
      for_each_item<N>([&](u32 i) { valid &= ~(u32{is_null(i)} << i); });
    };
    with_word_of(format.bytes, [&](auto word) {
      using Word = decltype(word);
      rows.load(static_cast<const Word*>(data), bits);
      if (nulls == null_marker::none) return;
      constexpr auto top = static_cast<Word>(Word{1} << (8 * sizeof word - 1));
      if (format.is_real()) {
        const auto largest = static_cast<Word>(format.largest);
        clear_if([&](u32 i) { return static_cast<Word>(bits[i] & (top - 1)) > largest; });
      } else {
        const Word compared = nulls == null_marker::nan ? max_value<Word> : top;
        clear_if([&](u32 i) { return static_cast<Word>(bits[i] & compared) == top; });
      }
    });
    if (mask != nullptr)
      clear_if([&](u32 i) { return (valid >> i & 1) == 0 || !passes_mask(rows[i]); });
    return valid;
  }

  /// The same, but equal keys have equal bits.
  template <class Rows, u32 N>
  CUBBY_HD u32 load_keys(const Rows& rows, u64 (&bits)[N]) const {
    const u32 valid = load(rows, bits);
    if (format.is_real()) for_each_item<N>([&](u32 i) { bits[i] = format.canonical(bits[i]); });
    return valid;
  }

  /// Returns false for a null.
  CUBBY_HD bool load(u64 row, u64& bits) const {
    u64 one[1];
    const bool is_valid = load(one_row(row), one) != 0;
    bits = one[0];
    return is_valid;
  }

  /// Drops a multiple of 8 rows from the front.
  void skip_rows(std::size_t rows) {
    data = static_cast<const std::byte*>(data) + rows * format.bytes;
    if (mask != nullptr) mask += rows / 8;
  }

  [[nodiscard]] bool operator==(const column_ref& other) const {
    return format.type == other.format.type && data == other.data && mask == other.mask &&
           first_bit == other.first_bit && nulls == other.nulls;
  }
};

/// A column of numbers or of strings. The `data` of strings are their offsets.
struct general_column : column_ref {
  byte_range text;
  /// Set by `string_interner`.
  interned_string* interned = nullptr;
  /// No string begins before this.
  u64 first_offset = 0;

  [[nodiscard]] CUBBY_HD bool is_valid(u64 row) const {
    u64 bits = 0;
    return nulls == null_marker::none ? passes_mask(row) : load(row, bits);
  }

  [[nodiscard]] CUBBY_HD u64 offset(u64 row) const {
    return format.bytes == 4 ? load_word<u32>(data, row) : load_word<u64>(data, row);
  }

  [[nodiscard]] CUBBY_HD string_key string(u64 row) const {
    const u64 begin = offset(row);
    return string_access::read(text, begin, static_cast<u32>(offset(row + 1) - begin), interned);
  }
};

using column_list = std::vector<general_column>;

/// A column of numbers in the library's own memory.
template <class T>
general_column column_over(const T* numbers, null_marker nulls = null_marker::none) {
  return {{format_of(data_type_of<T>()), numbers, nullptr, 0, 0, nulls}, {}};
}

/// What errors call a column: its name, or else its role and position.
inline std::string name_of(const any_column& given, const char* role, std::size_t index) {
  return given.name != nullptr ? given.name : message(role, " ", index);
}

/// Checks a column's description, without reading its memory.
inline number_format checked_format(const named_call& call, const std::string& what,
                                    const any_column& given, std::size_t rows) {
  if (given.type > data_type::large_string) call.fail(what, " has no valid data_type");
  call.check_length(what.c_str(), given.size, rows);
  const number_format format = format_of(given.type);
  if (given.nulls == null_marker::negative && format.kind != number_kind::signed_integer)
    call.fail(what, " marks nulls by negative values, but is not of signed integers");
  const void* words = format.is_string() ? given.offsets : given.data;
  if (rows != 0 && words == nullptr) call.fail(what, " is null");
  if (reinterpret_cast<std::uintptr_t>(words) % format.bytes != 0)
    call.fail(what, " is not aligned to ", u32{format.bytes}, " bytes");
  return format;
}

/// A column whose addresses kernels can use, and whose strings have been checked.
inline general_column trusted_column(const any_column& given) {
  const number_format format = format_of(given.type);
  const bool is_marked = given.nulls == null_marker::negative || format.has_nan();
  const auto* text = static_cast<const u8*>(given.data);
  return {{format, format.is_string() ? given.offsets : given.data,
           given.validity == nullptr ? nullptr : given.validity + given.first_bit / 8,
           static_cast<u8>(given.first_bit % 8), 0, is_marked ? given.nulls : null_marker::none},
          {text, text + given.bytes}};
}

/// Checks a column and its memory. That waits, if it has strings.
template <class Space>
general_column checked_column(const column_checker<Space>& check, const std::string& what,
                              any_column given) {
  const number_format format = checked_format(check.call, what, given, check.rows);
  const auto reachable = [&](auto* address, std::size_t count) {
    return check.call.device_address(what.c_str(), address, count);
  };
  given.data = reachable(given.data, format.is_string() ? given.bytes : given.size);
  if (given.validity != nullptr) given.validity = reachable(given.validity, given.size);
  bool has_long_strings = false;
  if (format.is_string() && given.size != 0) {
    given.offsets = reachable(given.offsets, given.size);
    const auto check_as = [&](auto offset) {
      return check.check_offsets(string_reader<decltype(offset), u8>{
          static_cast<const decltype(offset)*>(given.offsets), nullptr, given.bytes});
    };
    has_long_strings = format.bytes == 4 ? check_as(std::int32_t{}) : check_as(std::int64_t{});
  }
  general_column column = trusted_column(given);
  column.has_long_strings = has_long_strings;
  return column;
}

}  // namespace cubby::detail::relational
