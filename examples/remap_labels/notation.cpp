#include <algorithm>
#include <cstring>
#include <regex>

#include "notation.hpp"

std::string trim_cell(std::string cell) {
  constexpr std::pair<const char*, const char*> pasted[] = {
      {"\u00a0", " "}, {"\u202f", " "}, {"\u200b", ""}, {"\xa0", " "}, {"\u2212", "-"}};
  for (const auto& [odd, plain] : pasted) {
    for (std::size_t at = 0; (at = cell.find(odd, at)) != std::string::npos;) {
      cell.replace(at, std::strlen(odd), plain);
    }
  }
  cell.erase(cell.find_last_not_of(" \t'\"") + 1);
  return cell.erase(0, cell.find_first_not_of(" \t'\"="));
}

namespace {

constexpr std::size_t longest_match = 500;  // std::regex recurses for each character.

/// The character that could be dividing `number` into thousands, as in 12,345,678, or else 0.
char thousands_separator(const std::string& number) {
  static const std::regex grouped(
      R"([+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?)");
  std::smatch match;
  if (number.size() > longest_match || !std::regex_match(number, match, grouped)) return 0;
  return *match[1].first;
}

}  // namespace

bool looks_numeric(const std::string& cell) {
  const std::string number = trim_cell(cell);
  const std::size_t first = number.find_first_not_of("+-.");
  return first != std::string::npos && number.find_first_of("0123456789") == first &&
         number.find_first_not_of("0123456789+-.,eE' ") == std::string::npos;
}

char implied_mark(const std::string& cell, bool is_label) {
  const std::string number = trim_cell(cell);
  const std::size_t last = number.find_last_of(".,");
  if (last == std::string::npos) return 0;
  const char mark = number[last];
  if (thousands_separator(number) != mark) return mark;
  // A decimal mark is not repeated, and a label has no fraction.
  const bool groups = number.find(mark) != last || (is_label && number.substr(last + 1) != "000");
  return groups ? other_mark(mark) : '\0';
}

std::optional<example::number> parse_cell(const std::string& cell, char decimal_mark) {
  std::string number = trim_cell(cell);
  if (number.find_first_of({other_mark(decimal_mark), ' ', '\''}) != std::string::npos) {
    const char separator = thousands_separator(number);
    if (separator == 0 || separator == decimal_mark) return {};
    number.erase(std::remove(number.begin(), number.end(), separator), number.end());
    if (number.find(other_mark(decimal_mark)) != std::string::npos) return {};
  }
  std::replace(number.begin(), number.end(), ',', '.');
  if (auto plain = example::number::parse(number)) return plain;
  // Fortran writes 1.5D3 and 1.5-103.
  static const std::regex fortran(R"(([+-]?[\d.]+)[dD]([+-]?\d+)|([+-]?\d*\.\d*)([+-]\d{3}))");
  if (number.size() > longest_match || !std::regex_match(number, fortran)) return {};
  return example::number::parse(std::regex_replace(number, fortran, "$1$3e$2$4"));
}
