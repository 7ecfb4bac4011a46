// Decodes text files, and parses numbers independently of the locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

#include <iconv.h>

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/core/error.cuh>

namespace cubby::detail {

inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }
inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

/// A short, printable quotation for an error message.
inline std::string quoted(std::string_view text) {
  std::string shown = "'";
  for (const char c : text.substr(0, 40)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= ' ' && byte <= '~') {
      shown += c;
    } else {
      shown += {'\\', 'x', "0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    }
  }
  return shown + (text.size() > 40 ? "...'" : "'");
}

/// The line, from 1, that holds byte `offset`. LF, CRLF and CR each end a line.
inline std::size_t line_number(std::string_view text, std::size_t offset) {
  std::size_t line = 1;
  for (std::size_t i = 0; i < offset; ++i) {
    const bool lone_cr = text[i] == '\r' && (i + 1 == text.size() || text[i + 1] != '\n');
    line += text[i] == '\n' || lone_cr ? 1 : 0;
  }
  return line;
}

/// `bytes` begins with a byte order mark. `name` is for errors.
inline std::string utf16_to_utf8(std::string_view name, std::string_view bytes) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data();
  std::size_t unread = bytes.size() / 2 * 2;  // Ignores an odd last byte, such as a newline.
  std::size_t bytes_left = text.size();
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw io_error(message("cubby: ", name, " is UTF-16, which this system's iconv cannot read"));
  }
  iconv(converter, &from, &unread, &to, &bytes_left);
  iconv_close(converter);
  text.resize(text.size() - bytes_left);
  if (unread == 0) return text;
  const std::size_t line = line_number(text, text.size());
  throw parse_error(message("cubby: ", name, ", line ", line, ": this is not valid UTF-16"), line);
}

/// Drops a byte order mark and a DOS end-of-file byte, and converts UTF-16 into `storage`.
inline std::string_view to_utf8(std::string_view name, std::string_view bytes,
                                std::string& storage) {
  if (bytes.substr(0, 2) == "\xff\xfe" || bytes.substr(0, 2) == "\xfe\xff") {
    storage = utf16_to_utf8(name, bytes);
    bytes = storage;
  }
  while (bytes.substr(0, 3) == "\xef\xbb\xbf") bytes.remove_prefix(3);
  if (!bytes.empty() && bytes.back() == '\x1a') bytes.remove_suffix(1);
  return bytes;
}

/// Rewrites Fortran's exponents, 1.5D3 and 1.5-103, and a leading plus, for `from_chars`.
inline std::string standard_spelling(std::string_view token) {
  if (token.size() > 1 && token[0] == '+' && token[1] != '-') token.remove_prefix(1);
  std::string text(token);
  const std::size_t at = text.find_first_not_of("0123456789.", text[0] == '-' ? 1 : 0);
  if (at == std::string::npos || at == 0) return text;
  if (text[at] == 'd' || text[at] == 'D') text[at] = 'e';
  const bool bare_exponent =
      (text[at] == '+' || text[at] == '-') && text.find('.') < at && text.size() == at + 4;
  return bare_exponent ? text.insert(at, "e") : text;
}

/// A whole token as a float, correctly rounded. Underflow gives zero, and overflow nothing.
template <class Real>
std::optional<Real> parse_real(std::string_view token) {
  if (token.empty()) return {};
  const std::string text = standard_spelling(token);
  const char* last = text.data() + text.size();
  Real value{};
  const auto [end, status] = std::from_chars(text.data(), last, value);
  if (end != last) return {};
  if (status == std::errc{}) return value;

  long double wide = 0;
  const bool tiny = std::from_chars(text.data(), last, wide).ec == std::errc{}
                        ? wide < 1 && wide > -1
                        : lower_case(text).find("e-") != std::string::npos;
  if (!tiny) return {};
  return wide != 0 ? static_cast<Real>(wide) : text[0] == '-' ? -Real{0} : Real{0};
}

/// A whole token as an integer that `Integer` holds. 12.0 and 1.2e1 are integers too.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view token) {
  Integer value{};
  const auto [end, status] = std::from_chars(token.data(), token.data() + token.size(), value);
  if (end == token.data() + token.size()) {
    return status == std::errc{} ? std::optional(value) : std::nullopt;
  }
  // Decimal arithmetic on the digits, so that nothing is rounded into looking whole.
  if (!parse_real<long double>(token)) return {};
  std::string digits = lower_case(standard_spelling(token));
  i64 exponent = 0;
  if (const std::size_t e = digits.find('e'); e != std::string::npos) {
    const char* first = digits.data() + e + (digits[e + 1] == '+' ? 2 : 1);
    std::int16_t written = 0;
    if (std::from_chars(first, digits.data() + digits.size(), written).ec != std::errc{}) return {};
    exponent = written;
    digits.resize(e);
  }
  if (const std::size_t point = digits.find('.'); point != std::string::npos) {
    exponent -= static_cast<i64>(digits.size() - point - 1);
    digits.erase(point, 1);
  }
  if (digits.find_first_not_of("-0") == std::string::npos) return Integer{0};
  for (; exponent < 0 && digits.back() == '0'; ++exponent) digits.pop_back();
  if (exponent < 0 || exponent > 20) return {};
  digits.append(static_cast<std::size_t>(exponent), '0');
  const auto whole = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  const bool good = whole.ec == std::errc{} && whole.ptr == digits.data() + digits.size();
  return good ? std::optional(value) : std::nullopt;
}

}  // namespace cubby::detail
