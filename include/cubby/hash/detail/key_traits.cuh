// How the default hash and equality see a key, and whether a table may compare keys by their bits.
#pragma once

#include <cubby/core/detail/device/floats.cuh>

namespace cubby {
template <class K>
struct equal_to;
}

namespace cubby::detail::hashing {

template <class K>
using equality_result = decltype(std::declval<const K&>() == std::declval<const K&>());

template <class K>
inline constexpr bool has_key_bits = is_float<K> || std::has_unique_object_representations_v<K>;

/// A key of up to 8 bytes as an integer. Both zeros give +0, and every NaN gives the same NaN.
template <class K>
CUBBY_HD auto key_bits(const K& key) {
  using bits = uint_of<max(sizeof(K), 4)>;
  if constexpr (is_float<K>) {
    return bits{canonical_bits(key)};
  } else {
    return copy_bits<bits>(key);
  }
}

/// An object's bytes as whole words.
template <class K>
struct key_words {
  u64 word[ceil_div(sizeof(K), 8)];
};

CUBBY_HD inline u64 hash_combine(u64 state, u64 word) { return mix(state + 0x9e3779b9U) ^ word; }

/// A tag base of cubby's own equalities, which tells the table how they compare.
enum class compares : u8 { bits, by_operator, parts };
template <compares>
struct equality {};

template <class K>
using default_equality = equality<has_key_bits<K> && (std::is_scalar_v<K> || is_float<K> ||
                                                      !detected<equality_result, K>)
                                      ? compares::bits
                                      : compares::by_operator>;

/// Whether two keys are equal exactly when their `key_bits` are.
template <class K, class Equal = equal_to<K>>
inline constexpr bool is_bitwise_comparable =
    std::is_same_v<Equal, equal_to<K>> && std::is_base_of_v<equality<compares::bits>, Equal>;

template <class K, class... Parts>
using memberwise_equality =
    equality<has_key_bits<K> && (is_bitwise_comparable<Parts> && ...) ? compares::bits
                                                                      : compares::parts>;

}  // namespace cubby::detail::hashing
