// The command line of remap_labels.
#pragma once

#include "dtype.hpp"
#include "table.hpp"

struct options {
  std::string labels;
  std::string table;
  std::string output;
  table_format format;
  std::optional<dtype> type;
  // With neither of these, a label that the table lacks is an error.
  bool keep_missing = false;
  std::optional<example::number> fill;
};

/// Exits after --help or a mistake.
options parse_options(int argc, char** argv);
