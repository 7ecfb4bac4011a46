// The command line of matrix_add.
#pragma once

#include <string>

#include "number.hpp"

struct options {
  std::string a;
  std::string b;
  std::string output;
  example::number alpha{"1", 1};
  example::number beta{"1", 1};
  bool transpose_b = false;
};

/// Exits after --help or a mistake.
options parse_options(int argc, char** argv);
