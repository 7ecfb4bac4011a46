// Finds a table's data below its titles and header, and the two columns to read.
#pragma once

#include "records.hpp"
#include "table.hpp"

struct layout {
  /// One for each column. It is empty where the header has no name, or there is no header.
  std::vector<std::string> names;
  std::size_t label = 0;
  std::size_t value = 0;
};

/// Leaves only the data in `records`.
layout find_layout(std::vector<record>& records, char separator, const table_format& format);
