#include <algorithm>

#include "columns.hpp"
#include "notation.hpp"
#include "records.hpp"
#include "table.hpp"

namespace {

/// How much the start of `text` looks like a table when it is split at `separator`. A row of
/// numbers scores 3, and a row with words scores one for each number, up to `most_with_words`.
int score(std::string_view text, char separator, char decimal_mark, int most_with_words) {
  const auto is_number = [&](const std::string& cell) {
    if (cell.front() == ',' || cell.back() == ',') return false;
    return (decimal_mark != ',' && parse_cell(cell, '.')) ||
           (decimal_mark != '.' && parse_cell(cell, ','));
  };
  int total = 0;
  for (const record& each : split_records(text.substr(0, 1 << 16), separator)) {
    if (each.is_comment || each.width() < 2) continue;
    int numbers = 0;
    int words = 0;
    for (const std::string& cell : each.cells) {
      if (!cell.empty()) ++(is_number(cell) ? numbers : words);
    }
    total += numbers >= 2 && words == 0 ? 3 : std::min(numbers, most_with_words);
  }
  return total;
}

/// Picks the separator with the best score. A comma loses ties, since it may be a decimal mark. A
/// tie of comma and space is ambiguous, since both can occur inside numbers.
char find_separator(std::string_view text, char decimal_mark) {
  char best = ',';
  int most = 0;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    // Splitting at spaces also finds numbers in titles and notes, so rows with words count less.
    const int most_with_words = separator != ' ' ? 2 : best == ',' ? 1 : 0;
    const int points = score(text, separator, decimal_mark, most_with_words);
    const bool ties_with_comma = separator == ' ' && best == ',' && points == most && most != 0;
    if (ties_with_comma && decimal_mark == 0) {
      throw table_error(1,
                        "the separator may be a comma or a space; give --decimal point if it is a "
                        "comma, or else --decimal comma");
    }
    if (points > most || (ties_with_comma && decimal_mark == ',')) {
      best = separator;
      most = points;
    }
  }
  return best;
}

/// If no number shows which the decimal mark is, a cell such as 1,250 is an error. 1.250 is read as
/// a decimal, unless the separator is a semicolon.
char find_decimal_mark(const std::vector<record>& data, const layout& columns, char separator) {
  for (const record& each : data) {
    if (const char mark = implied_mark(each.cells[columns.label], true)) return mark;
    if (const char mark = implied_mark(each.cells[columns.value], false)) return mark;
  }
  for (const record& each : data) {
    for (const std::string& cell : {each.cells[columns.label], each.cells[columns.value]}) {
      if (cell.find_first_of(separator == ';' ? ".," : ",") == std::string::npos) continue;
      throw table_error(
          each.line,
          in_quotes(cell) +
              " may have decimals or thousands; say which with --decimal point or --decimal comma");
    }
  }
  return '.';
}

/// A cell too many, or one too few between spaces, would put a number in the wrong column.
void check_width(const record& each, const layout& columns, char separator) {
  const std::size_t least =
      separator == ' ' ? columns.names.size() : std::max(columns.label, columns.value) + 1;
  if (each.width() >= least && each.width() <= columns.names.size()) return;
  throw table_error(each.line, "expected a label and a value among " +
                                   std::to_string(columns.names.size()) + " columns, but found " +
                                   std::to_string(each.width()) + " column(s), starting " +
                                   in_quotes(each.cells[0]));
}

example::number number_in(const record& each, std::size_t column, char decimal_mark) {
  const std::string& cell = each.cells[column];
  if (const auto number = parse_cell(cell, decimal_mark)) return *number;
  if (cell.empty()) throw table_error(each.line, "a cell is empty");
  const bool has_other_mark = parse_cell(cell, other_mark(decimal_mark)).has_value();
  throw table_error(each.line, in_quotes(cell) + " is not a number" +
                                   (has_other_mark ? " with this table's decimal mark" : ""));
}

}  // namespace

std::vector<table_row> parse_table(const std::string& text, const table_format& format) {
  if (text.substr(0, 64).find('\0') != std::string::npos) {
    throw table_error(1, "a NUL byte is not text; unpack an archive, or save a workbook as CSV");
  }
  const char separator = find_separator(text, format.decimal_mark);
  std::vector<record> records = split_records(text, separator);
  if (!records.empty() && records.back().has_open_quote) {
    throw table_error(records.back().line, "a quote is not closed");
  }
  const layout columns = find_layout(records, separator, format);
  for (const record& each : records) check_width(each, columns, separator);

  const char mark = format.decimal_mark != 0 ? format.decimal_mark
                                             : find_decimal_mark(records, columns, separator);
  std::vector<table_row> rows;
  rows.reserve(records.size());
  for (const record& each : records) {
    rows.push_back(
        {each.line, number_in(each, columns.label, mark), number_in(each, columns.value, mark)});
  }
  return rows;
}
