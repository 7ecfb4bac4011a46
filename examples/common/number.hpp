// A number that a user wrote, kept so that neither an integer nor a float loses a digit.
#pragma once

#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>

namespace example {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any 64-bit integer");

struct number {
  std::string text;
  long double value;

  /// Nothing unless all of `text` is a decimal number within the range of a double, inf or nan.
  static std::optional<number> parse(const std::string& text) {
    char* end = nullptr;
    errno = 0;
    const bool overflows = std::isinf(std::strtod(text.c_str(), &end)) && errno == ERANGE;
    if (text.empty() || end != text.c_str() + text.size() || overflows) return {};
    if (text.find_first_of("xX") != std::string::npos) return {};
    return number{text, std::strtold(text.c_str(), nullptr)};
  }

  [[nodiscard]] bool is_whole() const { return value == std::trunc(value) && !std::isinf(value); }

  /// Whether an integer of this many bits holds it.
  [[nodiscard]] bool fits(int bits, bool is_signed) const {
    const long double past = std::ldexp(1.0, is_signed ? bits - 1 : bits);
    return is_whole() && value < past && value >= (is_signed ? -past : 0);
  }

  // Converting `value` would round twice.
  [[nodiscard]] float nearest_float() const { return std::strtof(text.c_str(), nullptr); }
  [[nodiscard]] double nearest_double() const { return std::strtod(text.c_str(), nullptr); }
};

}  // namespace example
