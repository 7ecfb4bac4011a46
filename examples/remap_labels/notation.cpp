#include <algorithm>
#include <cstring>
#include <regex>

#include "notation.hpp"

namespace {

/// Undoes what pasting does to a number, and the marks of one that a spreadsheet keeps as text.
std::string bare(std::string cell) {
  for (const auto& [odd, plain] : {std::pair("\u00a0", " "),
                                   {"\u202f", " "},
                                   {"\u200b", ""},
                                   {"\xa0", " "},
                                   {"\u2212", "-"}}) {
    for (std::size_t at = 0; (at = cell.find(odd, at)) != std::string::npos;) {
      cell.replace(at, std::strlen(odd), plain);
    }
  }
  cell.erase(cell.find_last_not_of(" \t'\"") + 1);
  return cell.erase(0, cell.find_first_not_of(" \t'\"="));
}

/// The character that could be dividing `number` into thousands, as in 12,345,678, or else 0.
char thousands_separator(const std::string& number) {
  static const std::regex grouped(
      R"([+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?)");
  std::smatch match;
  return number.size() < 500 && std::regex_match(number, match, grouped) ? *match[1].first : '\0';
}

}  // namespace

bool looks_numeric(const std::string& cell) {
  const std::string number = bare(cell);
  const std::size_t first = number.find_first_not_of("+-.");
  return first != std::string::npos && number.find_first_of("0123456789") == first &&
         number.find_first_not_of("0123456789+-.,eE' ") == std::string::npos;
}

char proven_mark(const std::string& cell, bool is_label) {
  const std::string number = bare(cell);
  const std::size_t last = number.find_last_of(".,");
  if (last == std::string::npos) return 0;
  const char mark = number[last];
  if (thousands_separator(number) != mark) return mark;
  const bool is_whole = number.find(mark) != last || (is_label && number.substr(last + 1) != "000");
  return !is_whole ? '\0' : mark == '.' ? ',' : '.';
}

std::optional<example::number> parse_cell(const std::string& cell, char decimal_mark) {
  std::string number = bare(cell);
  if (number.find_first_of({decimal_mark == '.' ? ',' : '.', ' ', '\''}) != std::string::npos) {
    const char separator = thousands_separator(number);
    if (separator == 0 || separator == decimal_mark) return {};
    number.erase(std::remove(number.begin(), number.end(), separator), number.end());
    if (number.find(decimal_mark == '.' ? ',' : '.') != std::string::npos) return {};
  }
  std::replace(number.begin(), number.end(), ',', '.');
  if (auto plain = example::number::parse(number)) return plain;
  static const std::regex fortran(R"(([+-]?[\d.]+)[dD]([+-]?\d+)|([+-]?\d*\.\d*)([+-]\d{3}))");
  if (number.size() >= 500 || !std::regex_match(number, fortran)) return {};
  return example::number::parse(std::regex_replace(number, fortran, "$1$3e$2$4"));
}
