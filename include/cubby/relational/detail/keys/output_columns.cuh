// Turns an array of keys back into columns.
#pragma once

#include <array>

#include <cubby/relational/detail/keys/gather.cuh>
#include <cubby/relational/detail/keys/row_keys.cuh>

namespace cubby::detail::relational {

/// Part `I` of each key.
template <class K, std::size_t I>
struct part_reader {
  const K* keys;

  CUBBY_HD auto operator[](std::size_t i) const { return key_parts<K>::template get<I>(keys[i]); }
};

template <class T, class Reader>
struct copy_part {
  Reader parts;
  T* out;

  CUBBY_HD void operator()(std::size_t i) const { out[i] = parts[i]; }
};

template <class T, class Space>
struct value_column {
  explicit value_column(any_buffer<Space>& column) : values(retyped<T>(std::move(column.data))) {}

  template <class Reader>
  value_column(const call<Space>& call, const Reader& parts, std::size_t count,
               const resource_ptr<Space>& resource)
      : values(allocate<T>(call, count, resource)) {
    for_each_index(call, count, copy_part<T, Reader>{parts, values.data()});
  }

  [[nodiscard]] span<const T, Space> view() const { return values.view(); }
  [[nodiscard]] buffer<T, Space> release() { return std::move(values); }
  void set_stream(cuda::stream_ref stream) noexcept { set_streams<Space>(stream, values); }

  buffer<T, Space> values;
};

template <class Reader>
struct string_length {
  Reader parts;

  CUBBY_HD void operator()(std::size_t i, u64* amount) const { *amount = parts[i].size(); }
};

template <class Offset, class Byte, class Space>
struct string_column {
  explicit string_column(any_buffer<Space>& column)
      : offsets(retyped<Offset>(std::move(column.offsets))),
        bytes(retyped<Byte>(std::move(column.data))) {}

  template <class Reader>
  string_column(const call<Space>& call, const Reader& parts, std::size_t count,
                const resource_ptr<Space>& resource)
      : offsets(allocate<Offset>(call, count + 1, resource)) {
    auto sums = allocate<u64>(call, prefix_sums<>::length_for(count), resource);
    const prefix_sums<> starts{sums.data(), count};
    compute_prefix_sums(call, starts, string_length<Reader>{parts}, resource);
    bytes = allocate<Byte>(call, starts.total(call), resource);
    copy_strings(call, starts, bytes.size(), parts, write_offset{offsets.data(), sizeof(Offset)},
                 bytes.data());
  }

  [[nodiscard]] auto view() const { return strings(offsets.view(), bytes.view()); }
  [[nodiscard]] auto release() { return strings(std::move(offsets), std::move(bytes)); }
  void set_stream(cuda::stream_ref stream) noexcept { set_streams<Space>(stream, offsets, bytes); }

  buffer<Offset, Space> offsets;
  buffer<Byte, Space> bytes;
};

/// Whether one column is valid, by the keys' null bits.
template <class Reader>
struct lacks_null_bit {
  Reader null_bits;
  u32 column;

  CUBBY_HD bool operator()(std::size_t i) const { return (null_bits[i] >> column & 1) == 0; }
};

struct always_valid {
  CUBBY_HD bool operator()(std::size_t) const { return true; }
};

/// The output column with the same types as a reader's input.
template <class Reader, class Space, class T = typename Reader::value_type>
struct column_for_reader {
  using type = value_column<T, Space>;
};

template <class Offset, class Byte, class Space>
struct column_for_reader<string_reader<Offset, Byte>, Space, string_key> {
  using type = string_column<Offset, Byte, Space>;
};

template <class Reader, class Space, class T>
struct column_for_reader<masked_reader<Reader>, Space, T> : column_for_reader<Reader, Space> {};

/// Owns a column, and perhaps a validity mask, for each part of the keys.
template <class Space, class... Columns>
struct output_columns {
  using space_type = Space;

  /// If `K` has a part after the columns' own, that holds their null bits. Queues the work, and
  /// waits for the length of any strings.
  template <class K>
  output_columns(const call<Space>& call, const K* keys, std::size_t count,
                 const resource_ptr<Space>& resource)
      : output_columns(call, keys, count, resource, std::index_sequence_for<Columns...>{}) {}

  template <class K, std::size_t... I>
  output_columns(const call<Space>& call, const K* keys, std::size_t count,
                 const resource_ptr<Space>& resource, std::index_sequence<I...>)
      : columns{Columns(call, part_reader<K, I>{keys}, count, resource)...}, size(count) {
    if constexpr (key_parts<K>::count > sizeof...(I)) {
      for (u32 column = 0; column < sizeof...(I); ++column) {
        const lacks_null_bit<part_reader<K, sizeof...(I)>> is_valid{{keys}, column};
        masks[column] = make_mask(call, count, is_valid, resource);
      }
    }
  }

  /// Takes over the memory of `found`. If `masked`, every column has a mask, and the call waits.
  output_columns(const call<Space>& call, std::vector<any_buffer<Space>>& found, bool masked,
                 const resource_ptr<Space>& resource)
      : columns(adopt(found, std::index_sequence_for<Columns...>{})), size(found[0].size) {
    if (!masked) return;
    for (std::size_t i = 0; i < masks.size(); ++i) {
      masks[i] = found[i].validity.empty() ? make_mask(call, size, always_valid{}, resource)
                                           : std::move(found[i].validity);
    }
    call.wait();
  }

  template <std::size_t... I>
  static std::tuple<Columns...> adopt(std::vector<any_buffer<Space>>& found,
                                      std::index_sequence<I...>) {
    return {Columns(found[I])...};
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    std::apply([&](auto&... column) { (column.set_stream(stream), ...); }, columns);
    for (auto& mask : masks) set_streams<Space>(stream, mask);
  }

  std::tuple<Columns...> columns;
  std::array<buffer<u8, Space>, sizeof...(Columns)> masks;
  std::size_t size;
};

template <class Part, class Space>
using column_for =
    std::conditional_t<std::is_same_v<Part, string_key>, string_column<std::int64_t, char, Space>,
                       value_column<Part, Space>>;

template <class K, class Space>
struct output_columns_for {
  using type = output_columns<Space, column_for<K, Space>>;
};

template <class... Parts, class Space>
struct output_columns_for<composite_key<Parts...>, Space> {
  using type = output_columns<Space, column_for<Parts, Space>...>;
};

template <null_rows Nulls, class Indices, class... Readers, class Space>
struct output_columns_for<row_keys_of<Nulls, Indices, Readers...>, Space> {
  using type = output_columns<Space, typename column_for_reader<Readers, Space>::type...>;
};

}  // namespace cubby::detail::relational
