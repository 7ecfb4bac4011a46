/// The key types that stand for a column of strings, and for several columns.
#pragma once

#include <cubby/hash/functional.cuh>
#include <cubby/relational/detail/string_bytes.cuh>
#include <cubby/relational/detail/trivial_tuple.cuh>

namespace cubby {

/// The key type of `strings`. It holds a string of up to 20 bytes itself, and points to a longer
/// one.
class string_key {
 public:
  /// The empty string, if it is value-initialised.
  string_key() = default;

  /// `Byte` is any one-byte type. The bytes must outlive this key.
  template <class Byte>
  CUBBY_HD string_key(const Byte* bytes, std::uint32_t size)
      : string_key(reinterpret_cast<const detail::u8*>(bytes), size,
                   {reinterpret_cast<const detail::u8*>(bytes),
                    reinterpret_cast<const detail::u8*>(bytes) + size}) {
    static_assert(sizeof(Byte) == 1, "cubby: a string is made of one-byte elements");
  }

  /// The number of bytes.
  [[nodiscard]] CUBBY_HD std::uint32_t size() const { return static_cast<std::uint32_t>(head_); }

  /// The bytes, which may lie in this object.
  [[nodiscard]] CUBBY_HD const char* data() const {
    return is_inline() ? reinterpret_cast<const char*>(this) + 4
                       : detail::copy_bits<const char*>(tail_);
  }

 private:
  friend struct detail::relational::string_access;
  friend struct hash<string_key>;
  friend struct equal_to<string_key>;
  static constexpr std::uint32_t leading_bytes = 12;
  static constexpr std::uint32_t inline_bytes = 20;

  /// May read past the string within `readable`, which allows whole-word loads.
  CUBBY_HD string_key(const detail::u8* bytes, std::uint32_t size,
                      const detail::relational::byte_range& readable)
      : head_(size | readable.word_at(bytes, size) << 32),
        middle_(size > 4 && size <= detail::relational::string_piece_bytes
                    ? readable.word_at(bytes + 4, size - 4)
                    : 0),
        tail_(size > inline_bytes    ? detail::copy_bits<detail::u64>(bytes)
              : size > leading_bytes ? readable.word_at(bytes + leading_bytes, size - leading_bytes)
                                     : 0) {}

  [[nodiscard]] CUBBY_HD bool is_inline() const { return size() <= inline_bytes; }
  [[nodiscard]] CUBBY_HD bool is_long() const {
    return size() > detail::relational::string_piece_bytes;
  }
  [[nodiscard]] CUBBY_HD bool has_digest() const { return is_long() && middle_ != 0; }

  /// The bytes at the start that `head_` and `middle_` stand for, if there is no digest.
  [[nodiscard]] CUBBY_HD std::size_t covered_bytes() const { return is_long() ? 0 : leading_bytes; }

  [[nodiscard]] CUBBY_HD detail::relational::byte_range external_bytes() const {
    const auto* first = detail::copy_bits<const detail::u8*>(tail_);
    return {first, first + size()};
  }

  detail::u64 head_;    // The size, and then the first four bytes.
  detail::u64 middle_;  // The next eight. For a long string its digest, or 0 if that is not known.
  detail::u64 tail_;    // The last eight of an inline string, or else the address of them all.
};

/// Hashes every byte.
template <>
struct hash<string_key> {
  /// Returns an integer of 64 bits.
  CUBBY_HD auto operator()(const string_key& key) const {
    using detail::hashing::hash_combine;
    detail::u64 rest = key.has_digest() ? key.middle_ : key.tail_;
    if (!key.is_inline() && !key.has_digest())
      rest = key.external_bytes().digest(key.covered_bytes(), key.size());
    return hash_combine(hash_combine(key.head_, key.is_long() ? 0 : key.middle_), rest);
  }
};

/// Compares every byte.
template <>
struct equal_to<string_key> {
  /// Whether `a` and `b` are equal.
  CUBBY_HD bool operator()(const string_key& a, const string_key& b) const {
    if (a.head_ != b.head_) return false;
    if (a.is_inline()) return a.middle_ == b.middle_ && a.tail_ == b.tail_;
    if (a.middle_ != b.middle_ && a.has_digest() == b.has_digest()) return false;
    // Only `string_access::pattern_of` makes a key with no address.
    if (a.tail_ == b.tail_ || a.tail_ == 0 || b.tail_ == 0) return true;
    return a.external_bytes().equals(b.external_bytes().first, a.covered_bytes(), a.size());
  }
};

/// The key type of `key_columns`. Its parts lie side by side, so small ones make a small key.
template <class... Parts>
class composite_key {
  static constexpr std::size_t bytes = (sizeof(Parts) + ...);
  using word = detail::uint_of<(bytes <= 4 || (bytes > 8 && (bytes + 3) / 4 % 2 != 0)) ? 4 : 8>;

 public:
  /// All bytes are zero, if it is value-initialised.
  composite_key() = default;

  /// One part for each column.
  CUBBY_HD explicit composite_key(const Parts&... parts) : words_{} {
    std::size_t offset = 0;
    ((put(offset, parts), offset += sizeof(Parts)), ...);
  }

  /// A part, counted from 0.
  template <std::size_t I>
  [[nodiscard]] CUBBY_HD auto get() const {
    using part = detail::relational::type_at<I, Parts...>;
    detail::in_words<part> bits{};
    memcpy(&bits,
           reinterpret_cast<const char*>(words_) +
               detail::relational::sum_of_first<sizeof(Parts)...>(I),
           sizeof(part));
    return bits.get();
  }

 private:
  template <class Part>
  CUBBY_HD void put(std::size_t offset, Part part) {
    if constexpr (detail::is_float<Part>)
      part = detail::copy_bits<Part>(detail::canonical_bits(part));
    memcpy(reinterpret_cast<char*>(words_) + offset, &part, sizeof part);
  }

  word words_[detail::ceil_div(bytes, sizeof(word))];
};

/// Combines the hashes of the parts.
template <class... Parts>
struct hash<composite_key<Parts...>> {
  /// Returns an integer of 32 or 64 bits.
  CUBBY_HD auto operator()(const composite_key<Parts...>& key) const {
    if constexpr (sizeof key <= 8 && (detail::hashing::is_bitwise_comparable<Parts> && ...)) {
      return detail::hashing::key_bits(key);
    } else {
      return of_parts(key, std::index_sequence_for<Parts...>{});
    }
  }

 private:
  template <std::size_t... I>
  static CUBBY_HD detail::u64 of_parts(const composite_key<Parts...>& key,
                                       std::index_sequence<I...>) {
    detail::u64 state = 0;
    ((state = detail::hashing::hash_combine(state, hash<Parts>{}(key.template get<I>()))), ...);
    return state;
  }
};

/// Compares part by part.
template <class... Parts>
struct equal_to<composite_key<Parts...>>
    : detail::hashing::memberwise_equality<composite_key<Parts...>, Parts...> {
  /// Whether `a` and `b` are equal.
  CUBBY_HD bool operator()(const composite_key<Parts...>& a,
                           const composite_key<Parts...>& b) const {
    return of_parts(a, b, std::index_sequence_for<Parts...>{});
  }

 private:
  template <std::size_t... I>
  static CUBBY_HD bool of_parts(const composite_key<Parts...>& a, const composite_key<Parts...>& b,
                                std::index_sequence<I...>) {
    return (equal_to<Parts>{}(a.template get<I>(), b.template get<I>()) && ...);
  }
};

}  // namespace cubby
