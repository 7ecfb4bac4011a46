#include <random>

#include "command_line.hpp"
#include "options.hpp"

redis::settings read_options(int argc, char** argv) {
  redis::settings chosen;
  chosen.prefix = "cubby-example-" + std::to_string(std::random_device()());
  auto timeout = chosen.timeout.count();
  CLI::App app(
      "Trains more embeddings than its store may hold, and keeps the coldest in Redis.\n"
      "It reads these commands from standard input:\n"
      "  train      Takes 20 steps\n"
      "  erase      Erases the rows of the odd keys\n"
      "  clear      Erases every row\n"
      "  check      Compares every row with that of a store which has no limit\n"
      "  check-held The same for the rows that the store holds, without asking Redis",
      "embedding_redis");
  CLI::App* server = app.add_option_group("server")->require_option(1);
  server->add_option("--socket", chosen.socket, "The server's Unix socket");
  server->add_option("--host", chosen.host, "The server's host");
  app.add_option("--port", chosen.port, "Its port on that host")
      ->capture_default_str()
      ->check(CLI::Range(1, 65535));
  app.add_option("--prefix", chosen.prefix,
                 "Begins the name of each key; by default it is new in each run");
  app.add_option("--timeout", timeout, "The longest wait for the server, in ms")
      ->capture_default_str()
      ->check(CLI::PositiveNumber);
  example::parse_or_exit(app, argc, argv);
  chosen.timeout = std::chrono::milliseconds(timeout);
  return chosen;
}
