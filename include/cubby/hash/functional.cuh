/// The default hash and equality of keys, and ready operations for `insert_or_apply`.
#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/space.cuh>
#include <cubby/hash/detail/table/operators.cuh>

namespace cubby {
namespace detail {

template <class K>
using equality_result = decltype(std::declval<const K&>() == std::declval<const K&>());

template <class K>
inline constexpr bool has_key_bits = is_float<K> || std::has_unique_object_representations_v<K>;

/// A key of up to 8 bytes as an integer. Both zeros give +0, and every NaN gives the same NaN.
template <class K>
CUBBY_HD auto key_bits(const K& key) {
  using bits = uint_of<greater(sizeof(K), 4)>;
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

}  // namespace detail

/// The default hash: of a key's bytes. A hash need only tell keys apart, since the table mixes it.
template <class K>
struct hash {
  static_assert(detail::has_key_bits<K>,
                "cubby: a key with padding or floating-point members needs its own hash");

  /// Returns an integer of 32 or 64 bits.
  CUBBY_HD auto operator()(const K& key) const {
    if constexpr (sizeof(K) <= 8) {
      return detail::key_bits(key);
    } else {
      detail::u64 state = 0;
      const auto words = detail::copy_bits<detail::key_words<K>>(key);
      for (const detail::u64 word : words.word) state = detail::mix(state + 0x9e3779b9U) ^ word;
      return state;
    }
  }
};

/// The default equality: `==` if the key has one, otherwise its bytes. Among float keys, -0 equals
/// +0 and every NaN equals every other.
template <class K>
struct equal_to {
  static_assert(detail::has_key_bits<K> || detail::detected<detail::equality_result, K>,
                "cubby: a key with padding or floating-point members needs its own equality");

  /// Whether `a` and `b` are one key.
  CUBBY_HD bool operator()(const K& a, const K& b) const {
    if constexpr (detail::is_float<K>) {
      return detail::key_bits(a) == detail::key_bits(b);
    } else if constexpr (detail::detected<detail::equality_result, K>) {
      return a == b;
    } else {
      const auto left = detail::copy_bits<detail::key_words<K>>(a);
      const auto right = detail::copy_bits<detail::key_words<K>>(b);
      detail::u64 difference = 0;
      for (std::size_t i = 0; i < sizeof left / 8; ++i) difference |= left.word[i] ^ right.word[i];
      return difference == 0;
    }
  }
};

/// How a map or a set is made. Each also calls it `options`.
template <class Hash, class Equal>
struct hash_options {
  /// The share of slots that may be used before the table grows, from 0.05 to 0.95.
  double max_load = 0.5;
  /// The function objects, for those that have state.
  Hash hash{};
  Equal equal{};
};

/// Short names for CCCL's operations, for `insert_or_apply`. There, `minimum` and `maximum` of
/// floats give NaN if any value is one, and take -0 to be below +0.
using sum = cuda::std::plus<>;
using minimum = detail::minimum_of<void>;
using maximum = detail::maximum_of<void>;

/// What became of one key given to an insertion.
enum class insert_outcome : std::uint8_t {
  inserted,  ///< The key is new.
  existed,   ///< The key was there already, or came twice in the batch.
  no_room,   ///< The key was left out: the table is full, or its types cannot hold the pair.
};

}  // namespace cubby
