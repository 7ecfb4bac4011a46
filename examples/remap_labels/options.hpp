#pragma once

#include <optional>
#include <string>
#include <vector>

#include "npy.hpp"
#include "table.hpp"

constexpr const char* usage = R"(usage: remap_labels LABELS.npy TABLE.csv -o OUT.npy [options]
Replaces each label by its value in a two-column table (CSV or TSV, header optional).
  --missing error|keep|NUMBER   what becomes of a label that the table lacks (default: error)
  --dtype TYPE                  int8 to int64, uint8 to uint64, float32 or float64. By default the
                                labels' type if it holds every value, else int64, uint64 or float64
  --decimal point|comma         the table's decimal mark, if that is not clear from the table
)";

struct options {
  std::string labels;
  std::string table;
  std::string output;
  std::string missing = "error";
  std::optional<npy::dtype> type;
  table::decimal_mark mark = table::decimal_mark::detect;
  bool help = false;

  [[nodiscard]] bool fills() const { return missing != "error" && missing != "keep"; }
};

inline npy::dtype parse_dtype(const std::string& name) {
  for (const char kind : {'i', 'u', 'f'}) {
    for (std::size_t bytes = kind == 'f' ? 4 : 1; bytes <= 8; bytes *= 2) {
      if (npy::dtype{kind, bytes}.name() == name) return {kind, bytes};
    }
  }
  throw std::invalid_argument("--dtype cannot be '" + name + "'");
}

inline options parse_arguments(const std::vector<std::string>& arguments) {
  options chosen;
  std::vector<std::string> files;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    if (argument == "--help" || argument == "-h") {
      chosen.help = true;
      return chosen;
    }
    if (argument[0] != '-') {
      files.push_back(argument);
      continue;
    }
    if (++i == arguments.size()) throw std::invalid_argument(argument + " needs a value");
    const std::string& value = arguments[i];
    if (argument == "-o") {
      chosen.output = value;
    } else if (argument == "--missing" &&
               (value == "error" || value == "keep" || cubby::detail::parse_real<double>(value))) {
      chosen.missing = value;
    } else if (argument == "--dtype") {
      chosen.type = parse_dtype(value);
    } else if (argument == "--decimal" && (value == "point" || value == "comma")) {
      chosen.mark = value == "point" ? table::decimal_mark::point : table::decimal_mark::comma;
    } else {
      throw std::invalid_argument(
          cubby::detail::message("cannot understand ", argument, " ", value));
    }
  }
  if (files.size() != 2 || chosen.output.empty()) {
    throw std::invalid_argument("give a label file, a table, and an output file after -o");
  }
  chosen.labels = files[0];
  chosen.table = files[1];
  return chosen;
}
