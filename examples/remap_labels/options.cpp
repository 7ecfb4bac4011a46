#include "command_line.hpp"
#include "options.hpp"

options parse_options(int argc, char** argv) {
  std::map<std::string, dtype> types;
  for (const char kind : {'i', 'u', 'f'}) {
    for (int bytes = kind == 'f' ? 4 : 1; bytes <= 8; bytes *= 2) {
      types[dtype{kind, bytes}.name()] = {kind, bytes};
    }
  }

  options chosen;
  std::string missing = "error";
  std::string type;
  std::string decimal;
  CLI::App app("Replaces each label of an array by its value in a table.", "remap_labels");
  app.option_defaults()->take_last();
  app.add_option("LABELS", chosen.labels, "A .npy file, or - for standard input");
  app.add_option("TABLE", chosen.table, "A CSV or TSV file, or - for standard input");
  app.add_option("-o", chosen.output, "The .npy file to write, or - for standard output");
  app.add_option("--label-column", chosen.format.label_column, "The table's column of labels")
      ->type_name("NAME|NUMBER");
  app.add_option("--value-column", chosen.format.value_column, "The table's column of values")
      ->type_name("NAME|NUMBER");
  app.add_option("--missing", missing, "What becomes of a label not in the table (default: error)")
      ->type_name("error|keep|NUMBER");
  app.add_option("--dtype", type, "The output's type (default: one that holds every value)")
      ->check(CLI::IsMember(types));
  app.add_option("--decimal", decimal, "The table's decimal mark, if its numbers do not show it")
      ->check(CLI::IsMember({"point", "comma"}));
  app.callback([&] {
    if (chosen.table.empty() || chosen.output.empty()) {
      throw CLI::ValidationError("give a label file, a table, and an output file after -o");
    }
    if (chosen.labels == "-" && chosen.table == "-") {
      throw CLI::ValidationError("the labels and the table cannot both be standard input");
    }
    chosen.keep_missing = missing == "keep";
    if (missing != "keep" && missing != "error") {
      chosen.fill = example::number_for("--missing", missing);
    }
    if (!type.empty()) chosen.type = types[type];
    if (!decimal.empty()) chosen.format.decimal_mark = decimal == "point" ? '.' : ',';
  });
  example::parse_or_exit(app, argc, argv);
  return chosen;
}
