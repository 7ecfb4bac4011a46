#include <algorithm>
#include <memory>
#include <stdexcept>

#include <csv.h>

#include "records.hpp"

namespace {

/// Takes the first line off `text`. LF, CRLF and CR each end one.
std::string take_line(std::string_view& text) {
  while (text.substr(0, 3) == "\ufeff") text.remove_prefix(3);  // Joined files have several.
  const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
  std::string line(text.substr(0, end));
  text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  return line;
}

/// Returns whether the line is a comment, and if so removes the # and any quotes, which need not be
/// paired. A spreadsheet's error cell, such as #N/A or #DIV/0!, is bad data, not a comment.
bool uncomment(std::string& line, char separator) {
  const std::size_t at = line.find_first_not_of(" \t\"");
  if (at == std::string::npos || line[at] != '#') return false;
  const std::string cell = line.substr(at, line.find_first_of({separator, '"'}, at) - at);
  if (cell.size() > 2 && cell.find_first_not_of("#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?") == cell.npos) {
    return false;
  }
  line.erase(0, at + 1);
  line.erase(std::remove(line.begin(), line.end(), '"'), line.end());
  return true;
}

}  // namespace

std::vector<record> split_records(std::string_view text, char separator) {
  struct progress {
    char separator;
    std::vector<record> records;
    record next;
  } state{separator, {}, {}};
  const auto end_cell = [](void* bytes, std::size_t size, void* data) {
    auto& [separator, records, next] = *static_cast<progress*>(data);
    if (separator != ' ' || size != 0) next.cells.emplace_back(static_cast<char*>(bytes), size);
  };
  const auto end_record = [](int, void* data) {
    auto& [separator, records, next] = *static_cast<progress*>(data);
    if (next.width() != 0) records.push_back(std::move(next));
    next = {};
  };

  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, separator);
  // libcsv counts no lines and knows no comments, so it is given a line at a time.
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string line = take_line(text) + '\n';
    if (separator == ' ') std::replace(line.begin(), line.end(), '\t', ' ');
    if (state.next.line == 0) {
      state.next.line = number;
      state.next.starts_quoted = line[0] == '"';
      state.next.is_comment = uncomment(line, separator);
    }
    if (csv_parse(&parser, line.data(), line.size(), end_cell, end_record, &state) != line.size()) {
      throw std::runtime_error(csv_strerror(csv_error(&parser)));
    }
  }
  if (state.next.line != 0) {
    state.next.has_open_quote = true;
    state.records.push_back(state.next);
  }
  return std::move(state.records);
}
