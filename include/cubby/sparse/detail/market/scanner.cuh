// Splits a file's lines into words and numbers.
#pragma once

#include <cmath>

#include <cubby/core/detail/io/text.cuh>
#include <cubby/sparse/detail/arithmetic.cuh>

namespace cubby::detail::sparse::market {

/// Reads fields, line by line, from a part of a file. Errors name the file and the line.
class scanner {
 public:
  scanner(std::string_view name, std::string_view text)
      : name_(name), text_(text), at_(text.data()), end_(text.data() + text.size()) {}

  /// The lines that begin in bytes [first, last) of what is left.
  [[nodiscard]] scanner lines_in(std::size_t first, std::size_t last) const {
    scanner part = *this;
    part.at_ = line_start_from(first);
    part.end_ = line_start_from(last);
    return part;
  }

  [[nodiscard]] std::size_t bytes_left() const { return static_cast<std::size_t>(end_ - at_); }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    const std::size_t line = line_number(text_, static_cast<std::size_t>(at_ - text_.data()));
    throw parse_error(message("cubby: ", name_, ", line ", line, ": ", parts...), line);
  }

  template <class... Parts>
  [[noreturn]] void fail_at_end(const Parts&... parts) const {
    scanner last = *this;
    last.at_ = text_.data() + (text_.find_last_not_of(" \t\r\n") + 1);
    last.fail(parts...);
  }

  /// Skips blank lines. Returns false at the end.
  bool next_line() {
    for (skip_blanks(); at_ != end_ && is_line_end(*at_); skip_blanks()) ++at_;
    return at_ != end_;
  }

  /// Skips comments too.
  bool next_data_line() {
    while (next_line() && *at_ == '%') at_ = std::find_if(at_, end_, is_line_end);
    return at_ != end_;
  }

  /// The next field on this line; empty if there is none.
  std::string_view token() {
    skip_blanks();
    const char* first = at_;
    while (!ends_token(at_)) ++at_;
    return {first, static_cast<std::size_t>(at_ - first)};
  }

  /// Allows a comment after the last field.
  void end_line(const char* hint) {
    skip_blanks();
    if (at_ == end_ || is_line_end(*at_) || *at_ == '%') return;
    fail("unexpected ", quoted(token()), " after ", hint);
  }

  u64 read_unsigned(const char* what) {
    skip_blanks();
    // Plain digits, too few to overflow, are nearly every number in a file.
    const char* next = at_;
    u64 value = 0;
    for (; next != end_ && is_digit(*next); ++next)
      value = value * 10 + static_cast<u64>(*next - '0');
    if (next == at_ || next - at_ > 18 || !ends_token(next)) return parse_slowly<u64>(what);
    at_ = next;
    return value;
  }

  /// A real or an integer, as `Number` is.
  template <class Number>
  Number number(const char* what) {
    skip_blanks();
    Number value{};
    const auto [next, status] = std::from_chars(at_, end_, value);
    if (status != std::errc{} || !ends_token(next)) return parse_slowly<Number>(what);
    at_ = next;
    return value;
  }

 private:
  [[nodiscard]] bool is_no_break_space(const char* at) const {
    return *at == '\xc2' && end_ - at > 1 && at[1] == '\xa0';
  }

  [[nodiscard]] bool ends_token(const char* at) const {
    return at == end_ || is_blank(*at) || is_line_end(*at) || is_no_break_space(at);
  }

  void skip_blanks() {
    while (at_ != end_ && (is_blank(*at_) || is_no_break_space(at_))) at_ += is_blank(*at_) ? 1 : 2;
  }

  [[nodiscard]] const char* line_start_from(std::size_t offset) const {
    if (offset == 0) return at_;
    return offset >= bytes_left() ? end_ : std::find_if(at_ + offset, end_, is_line_end);
  }

  /// The slow path, for other spellings of a number and for errors.
  template <class Number>
  Number parse_slowly(const char* what) {
    const std::string_view text = token();
    if (text.empty()) fail(what, " is missing");
    std::optional<Number> value;
    if constexpr (std::is_integral_v<Number>) {
      value = parse_integer<Number>(text);
    } else {
      value = parse_real<Number>(text);
    }
    if (value) return *value;
    const char* why = text.find(',') != std::string_view::npos
                          ? " has a comma; use spaces between fields and a point for decimals"
                      : !parse_real<long double>(text) ? " is not a number"
                      : std::is_integral_v<Number>     ? " is not a whole number within range"
                                                       : " is too large for the value type";
    fail(what, " ", quoted(text), why);
  }

  std::string_view name_;
  std::string_view text_;
  const char* at_;
  const char* end_;
};

}  // namespace cubby::detail::sparse::market
