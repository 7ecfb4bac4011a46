// NumPy's types of plain numbers, whose values are held as the bits of a 64-bit word.
#pragma once

#include <cstdint>
#include <cstring>

#include "number.hpp"

using bits = std::uint64_t;

struct dtype {
  char kind;  // 'i', 'u' or 'f'.
  int bytes;

  [[nodiscard]] std::string name() const {
    return (kind == 'f' ? "float" : kind == 'i' ? "int" : "uint") + std::to_string(8 * bytes);
  }

  /// Nothing if the type cannot hold the number. A float may round a fraction, but not an integer.
  [[nodiscard]] std::optional<bits> encode(const example::number& number) const {
    if (kind == 'f') {
      return bytes == 4 ? float_bits(number, number.nearest_float())
                        : float_bits(number, number.nearest_double());
    }
    if (!number.fits(8 * bytes, kind == 'i')) return {};
    const auto magnitude = static_cast<bits>(std::abs(number.value));
    return (number.value < 0 ? 0 - magnitude : magnitude) & mask();
  }

  /// For integer types.
  [[nodiscard]] example::number decode(bits word) const {
    if (kind == 'u' || word <= mask() / 2) return {std::to_string(word), 1.0L * word};
    const bits magnitude = (0 - word) & mask();
    return {"-" + std::to_string(magnitude), -1.0L * magnitude};
  }

 private:
  [[nodiscard]] bits mask() const { return ~bits{0} >> (64 - 8 * bytes); }

  template <class Real>
  static std::optional<bits> float_bits(const example::number& number, Real nearest) {
    const bool is_integer = number.is_whole() && std::abs(number.value) < 0x1p64;
    if ((is_integer || std::isinf(nearest)) && nearest != number.value) return {};
    bits word = 0;
    std::memcpy(&word, &nearest, sizeof nearest);
    return word;
  }
};
