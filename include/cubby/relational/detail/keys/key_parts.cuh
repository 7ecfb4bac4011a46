// Uniform access to the parts of plain and composite keys, and to the insides of their strings.
#pragma once

#include <cubby/relational/keys.cuh>

namespace cubby::detail::relational {

/// What intern_strings.cuh has found out about a long string. It is all zeros if nothing.
struct interned_string {
  u64 digest;
  /// The address of its own bytes, and that of equal ones.
  u64 own;
  u64 equal;
  u32 size;
};

struct string_access {
  /// The string at the offset `begin` of a column. `interned` may be null.
  static CUBBY_HD string_key read(const byte_range& text, u64 begin, u32 size,
                                  const interned_string* interned) {
    string_key key(text.first + begin, size, text);
    if (!key.is_long() || interned == nullptr) return key;
    if (const interned_string& known = interned[begin / string_piece_bytes]; known.size != 0) {
      key.middle_ = known.digest;
      key.tail_ = known.equal;
    }
    return key;
  }

  static CUBBY_HD bool is_inline(const string_key& key) { return key.is_inline(); }
  static CUBBY_HD bool has_digest(const string_key& key) { return key.has_digest(); }

  /// A key that points to a copy of the bytes.
  static CUBBY_HD string_key relocated(string_key key, const u8* copy) {
    if (!key.is_inline()) key.tail_ = copy_bits<u64>(copy);
    return key;
  }

  /// A key without bytes, which equals any that seems to by its size and digest.
  static CUBBY_HD string_key pattern_of(const string_key& key) { return relocated(key, nullptr); }
};

template <class Part, class Function>
CUBBY_HD Part map_if_string(const Part& part, [[maybe_unused]] u32& place,
                            [[maybe_unused]] const Function& function) {
  if constexpr (std::is_same_v<Part, string_key>) {
    return function(part, place++);
  } else {
    return part;
  }
}

/// A key that is not composite has one part: itself.
template <class K, class Indices = void>
struct key_parts {
  static constexpr std::size_t count = 1;
  static constexpr u32 strings = std::is_same_v<K, string_key> ? 1 : 0;
  static constexpr bool has_strings = strings != 0;

  template <std::size_t>
  static CUBBY_HD K get(const K& key) {
    return key;
  }

  /// The key with `function(string, place)` for each string, whose place is among the strings.
  template <class Function>
  static CUBBY_HD K map_strings(const K& key, const Function& function) {
    u32 place = 0;
    return map_if_string(key, place, function);
  }
};

template <class... Parts, std::size_t... I>
struct key_parts<composite_key<Parts...>, std::index_sequence<I...>> {
  using K = composite_key<Parts...>;
  static constexpr std::size_t count = sizeof...(Parts);
  static constexpr u32 strings = ((std::is_same_v<Parts, string_key> ? 1 : 0) + ...);
  static constexpr bool has_strings = strings != 0;

  template <std::size_t Index>
  static CUBBY_HD auto get(const K& key) {
    return key.template get<Index>();
  }

  template <class Function>
  static CUBBY_HD K map_strings(const K& key, const Function& function) {
    u32 place = 0;
    return K{map_if_string(get<I>(key), place, function)...};
  }
};

template <class... Parts>
struct key_parts<composite_key<Parts...>, void>
    : key_parts<composite_key<Parts...>, std::index_sequence_for<Parts...>> {};

}  // namespace cubby::detail::relational
