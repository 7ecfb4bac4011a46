// Validates a user's columns, and makes the readers through which kernels access them.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/deferred_error.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/relational/columns.cuh>
#include <cubby/relational/detail/keys/key_parts.cuh>

namespace cubby::detail::relational {

/// A reader's `[i]` is row i's value, and `has(i)` is false for a null. `is_masked` says whether
/// `has` can ever be false.
template <class T, class Iterator>
struct value_reader {
  using value_type = T;
  static constexpr bool is_masked = false;
  static constexpr bool has_mask = false;
  Iterator first;

  [[nodiscard]] static CUBBY_HD bool has(std::size_t) { return true; }
  [[nodiscard]] CUBBY_HD T operator[](std::size_t i) const { return read_as<T>(first, i); }
};

CUBBY_HD inline bool is_valid_string(u64 begin, u64 end, u64 byte_count,
                                     u32 max_size = max_value<u32>) {
  return begin <= end && end <= byte_count && end - begin <= max_size;
}

/// A string with bad offsets is skipped like a null, so that an `_async` call stays in bounds.
template <class Offset, class Byte>
struct string_reader {
  using value_type = string_key;

  static constexpr bool is_masked = true;
  static constexpr bool has_mask = false;
  const Offset* offsets;
  const u8* bytes;
  u64 byte_count;
  /// Set by `string_interner`.
  interned_string* interned = nullptr;
  /// Longer strings are skipped too.
  u32 max_size = max_value<u32>;
  /// An `_async` call cannot know, and takes it that there are some.
  bool has_long_strings = false;

  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return is_valid_string(offsets[i], offsets[i + 1], byte_count, max_size);
  }

  [[nodiscard]] CUBBY_HD u32 size(std::size_t i) const {
    return static_cast<u32>(offsets[i + 1] - offsets[i]);
  }

  [[nodiscard]] CUBBY_HD string_key operator[](std::size_t i) const {
    return string_access::read({bytes, bytes + byte_count}, offsets[i], size(i), interned);
  }
};

template <class Reader>
using interned_member = decltype(Reader::interned);

template <class Reader>
inline constexpr bool is_string_reader = detected<interned_member, Reader>;

/// Adds a validity bitmap, least significant bit first. A null `mask` means that all rows are
/// valid.
template <class Reader>
struct masked_reader : Reader {
  static constexpr bool is_masked = true;
  static constexpr bool has_mask = true;
  const u8* mask;
  std::size_t first_bit;

  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return (mask == nullptr || (mask[(first_bit + i) / 8] >> (first_bit + i) % 8 & 1) != 0) &&
           Reader::has(i);
  }
};

struct offsets_report {
  atomic_minimum first_bad;
  u32 has_long_strings;
};

template <class Reader>
struct check_string {
  Reader reader;
  atomic_minimum* first_bad;
  /// May be null.
  u32* has_long_strings;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!reader.has(i)) return first_bad->update(i);
    if (reader.size(i) <= string_piece_bytes || has_long_strings == nullptr) return;
    if (atomic_load(has_long_strings) == 0) atomic_store(has_long_strings, 1);
  }
};

/// Throws the deferred error, if an `_async` call has recorded a row with bad string offsets in
/// `*record`. `seen` is a host copy of `*record`.
template <class Space>
void throw_if_bad_string(const call<Space>& call, atomic_minimum seen, atomic_minimum* record) {
  if (!seen.has_value()) return;
  if (const atomic_minimum first = take_deferred_error(call, record); first.has_value()) {
    call.fail("an earlier _async call matched nothing for string ", first.value(),
              ", whose offsets descend, leave the bytes or are 4 GiB apart");
  }
}

/// Checks the columns of one call, which must all have `rows` rows, and makes their readers.
template <class Space>
struct column_checker {
  const detail::call<Space>& call;
  std::size_t rows;
  /// Where an `_async` call records a string with bad offsets. If null, the check throws instead.
  atomic_minimum* bad_string;
  resource_ptr<Space> resource;

  template <class Range>
  auto operator()(const char* what, const Range& column) const {
    static_assert(is_range<const Range>,
                  "cubby: a column is a contiguous range or an iterator_range");
    if constexpr (is_iterator_range<Range>) {
      using T = typename input_value<decltype(column.begin())>::type;
      return value_reader<T, decltype(input_of<T>(call, what, column, rows))>{
          input_of<T>(call, what, column, rows)};
    } else {
      using T = value_of<const Range>;
      return value_reader<T, const T*>{input_of<T>(call, what, column, rows)};
    }
  }

  template <class Offsets, class Bytes>
  auto operator()(const char* what, const strings<Offsets, Bytes>& column) const {
    using Offset = value_of<const std::remove_reference_t<Offsets>>;
    using Byte = value_of<const std::remove_reference_t<Bytes>>;
    static_assert(std::is_integral_v<Offset> && sizeof(Offset) >= 4 && sizeof(Byte) == 1,
                  "cubby: strings have offsets of 32 or 64 bits, and bytes");
    call.check_length(what, column.size(), rows);
    string_reader<Offset, Byte> reader{
        checked_span(call, "offsets", column.offsets).data(),
        reinterpret_cast<const u8*>(checked_span(call, "bytes", column.bytes).data()),
        std::size(column.bytes)};
    reader.has_long_strings = rows != 0 && check_offsets(reader);
    return reader;
  }

  template <class Column, class Mask>
  auto operator()(const char* what, const nullable<Column, Mask>& masked) const {
    const auto mask = checked_span(call, "mask", masked.mask);
    static_assert(std::is_integral_v<value_of<decltype(mask)>> &&
                      !std::is_same_v<value_of<decltype(mask)>, bool>,
                  "cubby: a validity mask holds a bit for each row, in integers");
    const std::size_t bits = 8 * sizeof *mask.data() * mask.size();
    if (bits != 0 && (masked.first_bit > bits || rows > bits - masked.first_bit)) {
      call.fail("the mask has ", bits, " bits, but ", rows, " from bit ", masked.first_bit,
                " on are needed");
    }
    using reader = decltype((*this)(what, masked.column));
    static_assert(!reader::has_mask, "cubby: a column has one mask");
    return masked_reader<reader>{(*this)(what, masked.column),
                                 bits != 0 ? reinterpret_cast<const u8*>(mask.data()) : nullptr,
                                 masked.first_bit};
  }

  /// Returns whether there may be long strings.
  template <class Reader>
  bool check_offsets(const Reader& reader) const {  // NOLINT(modernize-use-nodiscard)
    if (bad_string != nullptr) {
      for_each_index(call, rows, check_string<Reader>{reader, bad_string, nullptr});
      return reader.byte_count > string_piece_bytes;
    }
    auto memory = allocate_zeroed<offsets_report>(call, resource);
    offsets_report* report = memory.data();
    for_each_index(call, rows,
                   check_string<Reader>{reader, &report->first_bad, &report->has_long_strings});
    const auto [first, has_long_strings] = call.read(report);
    if (!first.has_value()) return has_long_strings != 0;
    const auto begin = call.read(reader.offsets + first.value());
    const auto end = call.read(reader.offsets + first.value() + 1);
    const std::string which =
        message("string ", first.value(), " has the offsets ", begin, " and ", end);
    if (end < begin) call.fail(which, ", which descend");
    if (is_negative(begin) || static_cast<u64>(end) > reader.byte_count)
      call.fail(which, ", but there are ", reader.byte_count, " bytes");
    call.fail(which, ", but a string must be shorter than 4 GiB");
  }
};

/// Calls `visit` with each range of a user's keys.
template <class Keys, class Visit>
void for_each_range(const Keys& keys, const Visit& visit) {
  visit(keys);
}

template <class Offsets, class Bytes, class Visit>
void for_each_range(const strings<Offsets, Bytes>& keys, const Visit& visit) {
  visit(keys.offsets);
  visit(keys.bytes);
}

template <class Column, class Mask, class Visit>
void for_each_range(const nullable<Column, Mask>& keys, const Visit& visit) {
  for_each_range(keys.column, visit);
  visit(keys.mask);
}

template <class... Columns, class Visit>
void for_each_range(const key_columns<Columns...>& keys, const Visit& visit) {
  std::apply([&](const auto&... column) { (for_each_range(column, visit), ...); }, keys.columns);
}

}  // namespace cubby::detail::relational
