// Puts Redis behind a store as its third tier: evicted rows go there with their optimiser state,
// and come back when they are needed.
#include <csignal>
#include <cstring>
#include <iostream>
#include <vector>

#include <cubby/embedding.cuh>

#include "example.cuh"
#include "options.hpp"
#include "zipf.hpp"

namespace {

constexpr std::size_t width = 16;
constexpr std::size_t row_bytes = width * sizeof(float);  // Adagrad's state is as large.
constexpr std::size_t id_count = 100'000;
constexpr std::size_t batch_size = 4096;

template <class Store>
typename Store::options plain_options() {
  typename Store::options options;
  options.width = width;
  options.device_bytes = 1 << 20;
  options.cache_rows = 1000;
  options.optimizer = cubby::embedding_optimizer::adagrad();
  options.initializer = cubby::embedding_initializer::normal(0, 0.1F);
  return options;
}

/// A value in Redis is a row, and then its state.
template <class Store>
typename Store::options backed_options(redis::table& server) {
  auto options = plain_options<Store>();
  options.max_rows = options.expected_rows = 5000;
  options.evict = [&server](const auto& chunk) {
    server.set(chunk.keys.data(), chunk.keys.size(), [&](std::size_t i) {
      return std::string(reinterpret_cast<const char*>(&chunk.rows[i * width]), row_bytes)
          .append(reinterpret_cast<const char*>(&chunk.states[i * width]), row_bytes);
    });
  };
  options.restore = [&server](auto keys, auto rows, auto states, auto found) {
    server.get(keys.data(), keys.size(), [&](std::size_t i, std::string_view value) {
      std::memcpy(&rows[i * width], value.data(), row_bytes);
      std::memcpy(&states[i * width], value.data() + row_bytes, row_bytes);
      found[i] = true;
    });
  };
  options.erase = [&server](auto keys) { server.erase(keys.data(), keys.size()); };
  options.list = [&server] { return server.list(); };
  return options;
}

/// Trains two stores alike. If Redis fails, a step has changed no row, so the two still agree. An
/// erasure may be half done, and must be repeated.
template <class Space>
class twins {
  using store = cubby::embedding_store<std::int64_t, float, Space>;

 public:
  explicit twins(redis::table& server)
      : backed_(backed_options<store>(server)), whole_(plain_options<store>()) {}

  /// The loss is half the squared length of each row, so a row is its own gradient.
  void train() {
    std::vector<std::int64_t> keys(batch_size);
    cubby::buffer<float, Space> rows(batch_size * width);
    for (int step = 0; step < 20; ++step) {
      for (std::int64_t& key : keys) key = static_cast<std::int64_t>(popularity_(random_));
      backed_.lookup(keys, rows);
      backed_.apply_gradients(keys, rows, 0.01);
      whole_.apply_gradients(keys, rows, 0.01);
    }
    std::cout << "After " << backed_.steps() << " steps the store holds " << backed_.size()
              << " of " << whole_.size() << " rows.\n";
  }

  void erase_odd_keys() {
    std::vector<std::int64_t> keys;
    for (std::size_t id = 1; id < id_count; id += 2) keys.push_back(static_cast<std::int64_t>(id));
    const std::size_t erased = backed_.erase(keys);
    std::cout << "Erased " << erased << " of " << whole_.erase(keys) << " odd rows.\n";
  }

  void clear() {
    backed_.clear();
    whole_.clear();
    std::cout << "Erased every row.\n";
  }

  void check(bool held_only) const {
    std::vector<std::int64_t> keys;
    cubby::embedding_export_options settings;
    settings.held_only = held_only;
    backed_.export_entries(
        [&](const auto& chunk) { keys.insert(keys.end(), chunk.keys.begin(), chunk.keys.end()); },
        settings);
    example::expect(held_only || keys.size() == whole_.size(), "the number of rows");
    std::vector<float> rows(keys.size() * width);
    std::vector<float> expected(rows.size());
    const cubby::embedding_hits hits = backed_.lookup(keys, rows);
    whole_.lookup(keys, expected);
    example::expect(rows == expected, "a row");
    std::cout << "All " << keys.size() << " rows agree, and " << hits.backing
              << " came from Redis.\n";
  }

  void obey(const std::string& command) {
    if (command == "train") return train();
    if (command == "erase") return erase_odd_keys();
    if (command == "clear") return clear();
    if (command == "check") return check(/*held_only=*/false);
    if (command == "check-held") return check(/*held_only=*/true);
    throw std::runtime_error("there is no command '" + command + "'; see --help");
  }

 private:
  store backed_;
  store whole_;
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
  example::zipf popularity_{id_count, 1.05};
};

}  // namespace

int main(int argc, char** argv) {
  const redis::settings settings = read_options(argc, argv);
  // Writing to a server that has died must be an error, and not the end.
  std::signal(SIGPIPE, SIG_IGN);
  return example::run_in_best_space([&](auto space) {
    redis::table server(settings, 2 * row_bytes);
    twins<decltype(space)> stores(server);
    bool has_failed = false;
    for (std::string command; std::cin >> command;) {
      try {
        stores.obey(command);
        has_failed = false;
      } catch (const redis::error& failure) {
        std::cout << "error: " << failure.what() << '\n';
        has_failed = true;
      }
    }
    if (has_failed) throw std::runtime_error("the last command failed");
  });
}
