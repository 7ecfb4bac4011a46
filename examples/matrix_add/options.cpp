#include "command_line.hpp"
#include "options.hpp"

options parse_options(int argc, char** argv) {
  options chosen;
  std::string alpha = "1";
  std::string beta = "1";
  CLI::App app("Writes C = alpha A + beta B.", "matrix_add");
  app.option_defaults()->take_last();
  app.add_option("A", chosen.a, "A Matrix Market file, or - for standard input");
  app.add_option("B", chosen.b, "Another, or the same one");
  app.add_option("-o", chosen.output, "The file for C, or - for standard output");
  app.add_option("--alpha", alpha, "The factor of A (default: 1)")->type_name("NUMBER");
  app.add_option("--beta", beta, "The factor of B (default: 1)")->type_name("NUMBER");
  app.add_flag("--transpose-b", chosen.transpose_b, "Add the transpose of B");
  app.callback([&] {
    if (chosen.b.empty() || chosen.output.empty()) {
      throw CLI::ValidationError("give two input files, and an output file after -o");
    }
    chosen.alpha = example::number_for("--alpha", alpha);
    chosen.beta = example::number_for("--beta", beta);
  });
  example::parse_or_exit(app, argc, argv);
  return chosen;
}
