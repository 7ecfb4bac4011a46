// Uniform access to the parts of plain and composite keys, and relocation of their long strings.
#pragma once

#include <cubby/relational/keys.cuh>

namespace cubby::detail::relational {

struct string_access {
  static CUBBY_HD string_key read(const u8* bytes, u32 size, const byte_range& readable) {
    return {bytes, size, readable};
  }

  /// The number of bytes that a key points to, rather than stores inline.
  template <class Part>
  static CUBBY_HD u64 external_bytes(const Part&) {
    return 0;
  }
  static CUBBY_HD u64 external_bytes(const string_key& key) {
    return key.is_long() ? key.size() : 0;
  }

  /// Copies those bytes to `to`, which advances past them, and returns a key that points there.
  template <class Part>
  static CUBBY_HD Part relocated(const Part& part, u8*&) {
    return part;
  }
  static CUBBY_HD string_key relocated(string_key key, u8*& to) {
    if (!key.is_long()) return key;
    memcpy(to, key.data(), key.size());
    key.tail_ = copy_bits<u64>(to);
    to += key.size();
    return key;
  }
};

/// A key that is not composite has one part: itself.
template <class K, class Indices = void>
struct key_parts {
  static constexpr std::size_t count = 1;
  static constexpr bool has_strings = std::is_same_v<K, string_key>;

  template <std::size_t>
  static CUBBY_HD K get(const K& key) {
    return key;
  }
  static CUBBY_HD u64 external_bytes(const K& key) { return string_access::external_bytes(key); }
  static CUBBY_HD K relocated(const K& key, u8* to) { return string_access::relocated(key, to); }
};

template <class... Parts, std::size_t... I>
struct key_parts<composite_key<Parts...>, std::index_sequence<I...>> {
  using K = composite_key<Parts...>;
  static constexpr std::size_t count = sizeof...(Parts);
  static constexpr bool has_strings = (std::is_same_v<Parts, string_key> || ...);

  template <std::size_t Index>
  static CUBBY_HD auto get(const K& key) {
    return key.template get<Index>();
  }
  static CUBBY_HD u64 external_bytes(const K& key) {
    return (string_access::external_bytes(get<I>(key)) + ...);
  }
  static CUBBY_HD K relocated(const K& key, u8* to) {
    return K{string_access::relocated(get<I>(key), to)...};
  }
};

template <class... Parts>
struct key_parts<composite_key<Parts...>, void>
    : key_parts<composite_key<Parts...>, std::index_sequence_for<Parts...>> {};

}  // namespace cubby::detail::relational
