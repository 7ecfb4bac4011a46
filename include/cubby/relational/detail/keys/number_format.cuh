// Describes a `data_type` by a few numbers, so that one piece of code reads every type.
//
// An element travels as its bits, zero-extended to 64.
#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/relational/any_column.cuh>

namespace cubby::detail::relational {

enum class number_kind : u8 { unsigned_integer, signed_integer, real, string };

struct number_format {
  /// For a float, the greatest magnitude that is not a NaN.
  u64 largest;
  data_type type;
  number_kind kind;
  /// Of an element, or of a string's offset.
  u8 bytes;
  u8 mantissa_bits;

  [[nodiscard]] CUBBY_HD bool is_real() const { return kind == number_kind::real; }
  [[nodiscard]] CUBBY_HD bool is_string() const { return kind == number_kind::string; }
  [[nodiscard]] CUBBY_HD bool is_time() const { return type == data_type::time; }
  [[nodiscard]] CUBBY_HD bool has_nan() const { return is_real() || is_time(); }

  [[nodiscard]] CUBBY_HD u64 top_bit() const { return u64{1} << (8 * bytes - 1); }
  [[nodiscard]] CUBBY_HD u64 all_bits() const { return 2 * top_bit() - 1; }
  [[nodiscard]] CUBBY_HD u64 sign() const {
    return kind == number_kind::unsigned_integer ? 0 : top_bit();
  }

  [[nodiscard]] CUBBY_HD bool is_nan(u64 bits) const {
    return is_real() && (bits & (top_bit() - 1)) > largest;
  }

  /// NaN or NaT, or 0 for a type that has neither.
  [[nodiscard]] CUBBY_HD u64 nan_bits() const {
    if (!is_real()) return is_time() ? top_bit() : 0;
    return largest | u64{1} << (type == data_type::float8_e4m3 ? 0 : mantissa_bits - 1);
  }

  /// Makes all NaNs one, and both zeros.
  [[nodiscard]] CUBBY_HD u64 canonical(u64 bits) const {
    return is_nan(bits) ? nan_bits() : is_real() && bits == top_bit() ? 0 : bits;
  }

  /// An integer as 64 bits of two's complement.
  [[nodiscard]] CUBBY_HD u64 extended(u64 bits) const { return (bits ^ sign()) - sign(); }

  /// A float, exactly. A narrow one's fields move to a double's, and a product then corrects the
  /// bias.
  [[nodiscard]] CUBBY_HD double widened(u64 bits) const {
    if (bytes == 8) return copy_bits<double>(bits);
    if (bytes == 4) return copy_bits<float>(bits);
    const u64 magnitude = bits & (top_bit() - 1);
    const u64 bias = top_bit() / 2 >> mantissa_bits;
    const bool is_finite = magnitude < largest + (type == data_type::float8_e4m3 ? 1 : 0);
    const u64 moved =
        magnitude << (52 - mantissa_bits) | (bits == magnitude ? 0 : sign_bit<double>);
    return copy_bits<double>(moved | (is_finite ? 0 : float_format<double>::largest)) *
           copy_bits<double>((2047 - bias) << 52);
  }

  /// An unsigned number of the same width that sorts as the element does, with -0 below +0.
  [[nodiscard]] CUBBY_HD u64 ordered(u64 bits) const {
    return bits ^ (is_real() && bits >= top_bit() ? all_bits() : sign());
  }

  [[nodiscard]] CUBBY_HD u64 from_ordered(u64 rank) const {
    return rank ^ (is_real() && rank < top_bit() ? all_bits() : sign());
  }
};

constexpr number_format format_of(data_type type) {
  const auto whole = [&](number_kind kind, int bytes) {
    return number_format{0, type, kind, static_cast<u8>(bytes), 0};
  };
  const auto real = [&](u64 largest, u8 bytes, u8 mantissa_bits) {
    return number_format{largest, type, number_kind::real, bytes, mantissa_bits};
  };
  const auto width_from = [&](data_type narrowest) {
    return 1 << (static_cast<int>(type) - static_cast<int>(narrowest));
  };
  switch (type) {
    case data_type::boolean:
      return whole(number_kind::unsigned_integer, 1);
    case data_type::float8_e4m3:
      return real(float_format<__nv_fp8_e4m3>::largest, 1, 3);
    case data_type::float8_e5m2:
      return real(float_format<__nv_fp8_e5m2>::largest, 1, 2);
    case data_type::float16:
      return real(float_format<__half>::largest, 2, 10);
    case data_type::bfloat16:
      return real(float_format<__nv_bfloat16>::largest, 2, 7);
    case data_type::float32:
      return real(float_format<float>::largest, 4, 23);
    case data_type::float64:
      return real(float_format<double>::largest, 8, 52);
    case data_type::time:
      return whole(number_kind::signed_integer, 8);
    case data_type::string:
    case data_type::large_string:
      return whole(number_kind::string, 4 * width_from(data_type::string));
    default:
      return type <= data_type::int64
                 ? whole(number_kind::signed_integer, width_from(data_type::int8))
                 : whole(number_kind::unsigned_integer, width_from(data_type::uint8));
  }
}

template <class T>
inline constexpr bool is_number = (std::is_integral_v<T> && sizeof(T) <= 8) || is_float<T>;

template <class T>
constexpr data_type data_type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return data_type::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    const data_type narrowest = std::is_signed_v<T> ? data_type::int8 : data_type::uint8;
    return static_cast<data_type>(static_cast<int>(narrowest) + bit_width(sizeof(T)) - 1);
  } else {
    data_type type = data_type::float8_e4m3;
    while (format_of(type).largest != float_format<T>::largest)
      type = static_cast<data_type>(static_cast<int>(type) + 1);
    return type;
  }
}

/// Calls `use(Word{})` with the unsigned integer of that many bytes.
CUBBY_DETAIL_ALLOW_HOST_CALLEE
template <class Use>
CUBBY_HD void with_word_of(u32 bytes, const Use& use) {
  bytes == 4 ? use(u32{}) : bytes == 8 ? use(u64{}) : bytes == 1 ? use(u8{}) : use(u16{});
}

/// Arrays of any type are read and written as words, which g++ allows only through `memcpy`.
template <class Word>
CUBBY_HD Word load_word(const void* array, u64 index) {
#ifdef __CUDA_ARCH__
  const Word* word = static_cast<const Word*>(array) + index;
  __builtin_assume(__isGlobal(word));
  return *word;
#else
  Word word = 0;
  memcpy(&word, static_cast<const Word*>(array) + index, sizeof word);
  return word;
#endif
}

CUBBY_HD inline void store_bits(void* array, u32 bytes, u64 index, u64 bits) {
  with_word_of(bytes, [&](auto word) {
    word = static_cast<decltype(word)>(bits);
#ifdef __CUDA_ARCH__
    static_cast<decltype(word)*>(array)[index] = word;
#else
    memcpy(static_cast<decltype(word)*>(array) + index, &word, sizeof word);
#endif
  });
}

}  // namespace cubby::detail::relational
