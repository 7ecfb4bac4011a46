// The command line of tpch.
#pragma once

#include <string>

namespace tpch {

struct options {
  double scale = 1;
  std::string save_folder;
};

/// Exits after --help or a mistake.
options read_options(int argc, char** argv);

}  // namespace tpch
