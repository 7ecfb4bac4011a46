// Reads a table of labels and values, as spreadsheets, pandas, R and scripts save it.
#pragma once

#include <stdexcept>
#include <vector>

#include "number.hpp"

/// What the user has said about a table. The rest is worked out from the table itself.
struct table_format {
  std::string label_column;  // A name, or a number from 1.
  std::string value_column;
  char decimal_mark = 0;
};

struct table_row {
  std::size_t line;
  example::number label;
  example::number value;
};

struct table_error : std::runtime_error {
  table_error(std::size_t line, const std::string& why)
      : std::runtime_error("line " + std::to_string(line) + ": " + why) {}
};

/// The start of a cell, for an error message.
inline std::string in_quotes(const std::string& cell) {
  return "'" + cell.substr(0, 40) + (cell.size() > 40 ? "...'" : "'");
}

std::vector<table_row> parse_table(const std::string& text, const table_format& format);
