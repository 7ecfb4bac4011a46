/// The default hash and equality of keys, and ready operations for `insert_or_apply`.
#pragma once

#include <cuda/std/array>
#include <cuda/std/utility>

#include <cubby/core/space.cuh>
#include <cubby/hash/detail/key_traits.cuh>
#include <cubby/hash/detail/operators.cuh>

namespace cubby {

/// The default hash: of a key's bytes. A hash need only tell keys apart, since the table mixes it.
template <class K>
struct hash {
  static_assert(detail::require_copyable<K>());
  static_assert(detail::hashing::has_key_bits<K> || !std::is_trivially_copyable_v<K>,
                "cubby: a key with padding or floating-point members needs its own hash");

  /// Returns an integer of 32 or 64 bits.
  CUBBY_HD auto operator()(const K& key) const {
    if constexpr (sizeof(K) <= 8) {
      return detail::hashing::key_bits(key);
    } else {
      detail::u64 state = 0;
      const auto words = detail::copy_bits<detail::hashing::key_words<K>>(key);
      for (const detail::u64 word : words.word) state = detail::hashing::hash_combine(state, word);
      return state;
    }
  }
};

/// The default equality: `==` if the key has one, otherwise its bytes. Among float keys, -0 equals
/// +0 and is stored as +0, and every NaN equals every other. The floats are `float`, `double`,
/// `__half`, `__nv_bfloat16` and the 8-bit ones.
template <class K>
struct equal_to : detail::hashing::default_equality<K> {
  static_assert(detail::hashing::has_key_bits<K> ||
                    detail::detected<detail::hashing::equality_result, K>,
                "cubby: a key with padding or floating-point members needs its own equality");

  /// Whether `a` and `b` are one key.
  CUBBY_HD bool operator()(const K& a, const K& b) const {
    if constexpr (detail::is_float<K>) {
      return detail::hashing::key_bits(a) == detail::hashing::key_bits(b);
    } else if constexpr (detail::detected<detail::hashing::equality_result, K>) {
      return a == b;
    } else {
      const auto left = detail::copy_bits<detail::hashing::key_words<K>>(a);
      const auto right = detail::copy_bits<detail::hashing::key_words<K>>(b);
      detail::u64 difference = 0;
      for (std::size_t i = 0; i < sizeof left / 8; ++i) difference |= left.word[i] ^ right.word[i];
      return difference == 0;
    }
  }
};

/// Pairs and arrays of keys are hashed and compared part by part, so they may have padding and
/// floats.
template <class A, class B>
struct hash<cuda::std::pair<A, B>> {
  /// Returns an integer of 64 bits.
  CUBBY_HD auto operator()(const cuda::std::pair<A, B>& key) const {
    return detail::hashing::hash_combine(hash<A>{}(key.first), hash<B>{}(key.second));
  }
};

/// See `hash`.
template <class A, class B>
struct equal_to<cuda::std::pair<A, B>>
    : detail::hashing::memberwise_equality<cuda::std::pair<A, B>, A, B> {
  /// Whether `a` and `b` are one key.
  CUBBY_HD bool operator()(const cuda::std::pair<A, B>& a, const cuda::std::pair<A, B>& b) const {
    return equal_to<A>{}(a.first, b.first) && equal_to<B>{}(a.second, b.second);
  }
};

/// As for a pair.
template <class T, std::size_t N>
struct hash<cuda::std::array<T, N>> {
  /// Returns an integer of 64 bits.
  CUBBY_HD auto operator()(const cuda::std::array<T, N>& key) const {
    detail::u64 state = 0;
    for (const T& part : key) state = detail::hashing::hash_combine(state, hash<T>{}(part));
    return state;
  }
};

/// See `hash`.
template <class T, std::size_t N>
struct equal_to<cuda::std::array<T, N>>
    : detail::hashing::memberwise_equality<cuda::std::array<T, N>, T> {
  /// Whether `a` and `b` are one key.
  CUBBY_HD bool operator()(const cuda::std::array<T, N>& a, const cuda::std::array<T, N>& b) const {
    for (std::size_t i = 0; i < N; ++i) {
      if (!equal_to<T>{}(a[i], b[i])) return false;
    }
    return true;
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
/// floats give NaN if any value is one, and take -0 to be below +0, so that any order gives
/// one answer. Before CCCL 2.8, those two are cubby's own equivalents.
using sum = cuda::std::plus<>;
using minimum = detail::hashing::minimum_of<void>;
using maximum = detail::hashing::maximum_of<void>;

/// What became of one key given to an insertion.
enum class insert_outcome : std::uint8_t {
  inserted,  ///< The key is new.
  existed,   ///< The key was there already, or came twice in the batch.
  no_room,   ///< The key was left out: the table is full, or its types cannot hold the pair.
};

/// What a view's `find_or_insert` returns.
template <class V>
struct find_or_insert_result {
  /// The key's value. Its bytes are zero if there was no room.
  V value;
  insert_outcome outcome;
};

}  // namespace cubby
