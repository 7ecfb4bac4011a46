#include "command_line.hpp"
#include "options.hpp"

tpch::options tpch::read_options(int argc, char** argv) {
  options chosen;
  CLI::App app("Runs TPC-H's queries 1 and 3 on generated tables, and prints their results as CSV.",
               "tpch");
  app.add_option("--scale", chosen.scale,
                 "The tables' size; 1, the default, has 6 million line items")
      ->check(CLI::Range(0.0001, 300.0));
  app.add_option("--save", chosen.save_folder, "A folder to save the tables in, as CSV")
      ->check(CLI::ExistingDirectory);
  example::parse_or_exit(app, argc, argv);
  return chosen;
}
