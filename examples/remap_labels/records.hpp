// Splits delimited text into records of cells, with libcsv.
#pragma once

#include <string>
#include <string_view>
#include <vector>

struct record {
  std::size_t line = 0;
  std::vector<std::string> cells;
  bool is_comment = false;  // Its cells are the words after the #, which may name the columns.
  bool starts_quoted = false;
  bool has_open_quote = false;

  /// The number of cells, without the empty ones at the end.
  [[nodiscard]] std::size_t width() const {
    std::size_t count = cells.size();
    while (count > 0 && cells[count - 1].empty()) --count;
    return count;
  }
};

/// Leaves out records with nothing in them. A space as the separator stands for any run of blanks.
std::vector<record> split_records(std::string_view text, char separator);
