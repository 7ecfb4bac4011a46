// Reads a two-column table of labels and values, as spreadsheets and scripts save it.
#pragma once

#include <string>
#include <vector>

#include <cubby/core/detail/file.cuh>
#include <cubby/core/detail/text.cuh>

namespace table {

using cubby::detail::quoted;

/// Both fields are in plain notation, still as text so that no digit is lost.
struct row {
  std::size_t line;
  std::string label;
  std::string value;
};

enum class decimal_mark : std::uint8_t { detect, point, comma };

struct record {
  std::size_t line;
  std::vector<std::string> fields;
};

inline std::string trimmed(std::string field) {
  // No-break spaces, zero-width spaces and the typographic minus come with pasted cells.
  for (const auto& [odd, plain] : {std::pair("\xc2\xa0", " "),
                                   {"\xe2\x80\xaf", " "},
                                   {"\xe2\x80\x8b", ""},
                                   {"\xa0", " "},
                                   {"\xe2\x88\x92", "-"}}) {
    for (std::size_t at = field.find(odd); at != std::string::npos; at = field.find(odd, at))
      field.replace(at, std::strlen(odd), plain);
  }
  field.erase(field.find_last_not_of(" \t") + 1);
  field.erase(0, field.find_first_not_of(" \t"));
  // Spreadsheets mark a number that is kept as text with a leading ' or =.
  if (field.size() > 1 && (field[0] == '\'' || field[0] == '=')) field.erase(0, 1);
  if (field.size() > 1 && field.back() == '\'') field.pop_back();
  return field;
}

/// A spreadsheet's error cell, such as #N/A or #DIV/0!, is bad data and not a comment.
inline bool is_comment(const std::string& field) {
  const bool error_cell =
      field.size() > 2 &&
      field.find_first_not_of("#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?") == std::string::npos;
  return field[0] == '#' && !error_cell;
}

/// Splits by RFC 4180's rules, and leaves out comment lines and records with nothing in them.
inline std::vector<record> split(std::string_view text, char delimiter) {
  std::vector<record> records;
  record next{1, {{}}};
  bool in_quotes = false;
  for (std::size_t i = 0, line = 1; i <= text.size(); ++i) {
    const char c = i < text.size() ? text[i] : '\n';
    const bool ends_line = c == '\n' || (c == '\r' && text.substr(i + 1, 1) != "\n");
    line += ends_line ? 1 : 0;
    if (c == '"' && next.fields[0][0] != '#') {
      in_quotes = !in_quotes;
    } else if (ends_line && (!in_quotes || i == text.size())) {
      for (std::string& field : next.fields) field = trimmed(field);
      while (!next.fields.empty() && next.fields.back().empty()) next.fields.pop_back();
      if (!next.fields.empty() && !is_comment(next.fields[0])) records.push_back(next);
      next = {line, {{}}};
    } else if (c == delimiter && !in_quotes) {
      if (delimiter != ' ' || !next.fields.back().empty()) next.fields.emplace_back();
    } else if (c != '\r') {
      next.fields.back() += c;
    }
  }
  return records;
}

/// Whether a field begins like a number, and so is data even if it turns out to be bad data.
inline bool looks_numeric(const std::string& field) {
  const std::size_t first = field.find_first_not_of("+-.");
  return first != std::string::npos && cubby::detail::is_digit(field[first]);
}

/// Leading empty columns are skipped.
inline std::size_t first_column(const record& each) {
  return std::find_if(each.fields.begin(), each.fields.end(),
                      [](const auto& field) { return !field.empty(); }) -
         each.fields.begin();
}

inline bool is_data(const record& each) {
  const std::size_t at = first_column(each);
  return at + 1 < each.fields.size() && looks_numeric(each.fields[at]) &&
         each.fields[at].find_first_not_of("0123456789+-.,eE' ") == std::string::npos;
}

/// The delimiter that gives the most rows of data. A comma wins no tie, as it may be a decimal
/// mark.
inline char detect_delimiter(std::string_view text) {
  char best = ',';
  std::ptrdiff_t most = 0;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    const auto records = split(text.substr(0, 1 << 16), candidate);
    if (const auto rows = std::count_if(records.begin(), records.end(), is_data); rows > most) {
      best = candidate;
      most = rows;
    }
  }
  return best;
}

class reader {
 public:
  reader(std::string path, decimal_mark mark) : path_(std::move(path)), mark_(mark) {}

  std::vector<row> read() {
    const cubby::detail::file_contents file(path_);
    std::string narrowed;
    const std::string_view text = cubby::detail::plain_text(file.bytes(), narrowed);
    if (text.substr(0, 4) == "PK\3\4")
      fail(1, "this is a workbook or an archive; save the sheet as CSV");
    const char delimiter = detect_delimiter(text);
    std::vector<row> rows = pick_rows(split(text, delimiter));
    if (mark_ == decimal_mark::detect) mark_ = detect_mark(rows, delimiter);
    for (row& each : rows) {
      each.label = plain_number(each.line, each.label);
      each.value = plain_number(each.line, each.value);
    }
    return rows;
  }

  [[noreturn]] void fail(std::size_t line, const std::string& why) const {
    throw std::runtime_error(path_ + ", line " + std::to_string(line) + ": " + why);
  }

 private:
  /// Titles and a header may come first. After that every record must be data, or the header again.
  [[nodiscard]] std::vector<row> pick_rows(const std::vector<record>& records) const {
    const auto has_number = [](const record& each) {
      const auto is_number = [](const std::string& field) {
        return looks_numeric(field) &&
               field.find_first_not_of("0123456789+-.,eE") == std::string::npos;
      };
      return std::any_of(each.fields.begin(), each.fields.end(), is_number);
    };
    const auto first = std::find_if(records.begin(), records.end(), [&](const record& each) {
      return is_data(each) || has_number(each);
    });
    if (first == records.end()) fail(1, "there is no row with a label and a value");
    const std::size_t at =
        first_column(*std::min_element(first, records.end(), [](const record& a, const record& b) {
          return first_column(a) < first_column(b);
        }));

    std::vector<row> rows;
    for (auto each = first; each != records.end(); ++each) {
      if (first != records.begin() && each->fields == first[-1].fields) continue;
      if (each->fields.size() != at + 2) {
        fail(each->line, "expected a label and a value, but found " +
                             std::to_string(each->fields.size() - at) + " column(s), starting " +
                             quoted(each->fields[at]));
      }
      rows.push_back({each->line, each->fields[at], each->fields[at + 1]});
    }
    return rows;
  }

  /// Whether `mark` divides `field` into thousands, as in 12,345,678.
  static bool groups_thousands(const std::string& field, char mark) {
    const std::size_t first = field.find_first_not_of("+-");
    const std::size_t end =
        std::min(field.find_first_not_of(std::string("0123456789") + mark, first), field.size());
    const std::size_t head = field.find(mark) - first;
    if (field.find_first_of("eE") != std::string::npos) return false;
    if (field.find(mark) >= end || field.rfind(mark) > end || head < 1 || head > 3 ||
        field[first] == '0')
      return false;
    for (std::size_t i = first + head; i < end; ++i) {
      if ((field[i] == mark) != ((i - first - head) % 4 == 0)) return false;
    }
    return (end - first - head) % 4 == 0;
  }

  /// A mark that cannot be a thousands separator settles it. Otherwise only 1.234 in a file with
  /// commas or tabs between its columns is taken at face value.
  [[nodiscard]] decimal_mark detect_mark(const std::vector<row>& rows, char delimiter) const {
    const row* doubtful = nullptr;
    for (const row& each : rows) {
      for (const char mark : {'.', ','}) {
        const auto decimal = mark == '.' ? decimal_mark::point : decimal_mark::comma;
        const auto other = mark == '.' ? decimal_mark::comma : decimal_mark::point;
        for (const std::string* field : {&each.label, &each.value}) {
          if (field->find(mark) == std::string::npos) continue;
          if (!groups_thousands(*field, mark)) return decimal;
          const bool whole_label =
              field == &each.label && field->substr(field->size() - 3) != "000";
          if (whole_label || field->find(mark) != field->rfind(mark)) return other;
          if (doubtful == nullptr && (mark == ',' || delimiter == ';')) doubtful = &each;
        }
      }
    }
    if (doubtful != nullptr) {
      fail(
          doubtful->line,
          quoted(doubtful->label) + " and " + quoted(doubtful->value) +
              " may have decimals or thousands; say which with --decimal point or --decimal comma");
    }
    return decimal_mark::point;
  }

  [[nodiscard]] std::string plain_number(std::size_t line, const std::string& field) const {
    std::string number = field;
    for (const char separator : {mark_ == decimal_mark::comma ? '.' : ',', ' ', '\''}) {
      if (number.find(separator) == std::string::npos) continue;
      if (!groups_thousands(number, separator))
        fail(line, quoted(field) + " is not a number with this table's decimal mark");
      number.erase(std::remove(number.begin(), number.end(), separator), number.end());
    }
    std::replace(number.begin(), number.end(), ',', '.');
    if (!cubby::detail::parse_real<double>(number))
      fail(line, field.empty() ? "a cell is empty" : quoted(field) + " is not a number");
    return number;
  }

  std::string path_;
  decimal_mark mark_;
};

}  // namespace table
