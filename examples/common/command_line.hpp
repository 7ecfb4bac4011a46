// How the examples that take options answer --help and a wrong command line.
#pragma once

#include <cstdlib>
#include <iostream>

#include <CLI/CLI.hpp>

#include "number.hpp"

namespace example {

/// Exits with status 0 after --help, and with 2 after a mistake.
inline void parse_or_exit(CLI::App& app, int argc, char** argv) try {
  app.parse(argc, argv);
} catch (const CLI::Success& help) {
  std::exit(app.exit(help));
} catch (const CLI::ParseError& mistake) {
  std::cerr << "error: " << mistake.what() << '\n' << app.help();
  std::exit(2);
}

inline number number_for(const std::string& option, const std::string& text) {
  if (const auto parsed = number::parse(text)) return *parsed;
  throw CLI::ValidationError(option + " needs a number, not '" + text + "'");
}

}  // namespace example
