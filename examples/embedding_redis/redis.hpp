// Values of one size in a Redis server, read and written in pipelined batches.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

struct redisContext;
struct redisReply;

namespace redis {

struct settings {
  /// A Unix socket, or else a host and a port.
  std::string socket;
  std::string host;
  int port = 6379;
  /// Begins each key's name.
  std::string prefix;
  /// For connecting, and for each wait on the server.
  std::chrono::milliseconds timeout{2000};
};

class error : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Any threads may use it. It connects when it must, so after a call has thrown `error` the next
/// one starts afresh.
///
/// A value that the server has lost would pass for one that was never set. So each call refuses a
/// server that may evict, and checks a count of writes that the server keeps beside the values.
/// Once that has gone back, every call throws.
class table {
 public:
  table(settings server, std::size_t value_bytes)
      : server_(std::move(server)), value_bytes_(value_bytes) {}

  /// Calls `found(i, value)` for each of the keys that the server has.
  void get(const std::int64_t* keys, std::size_t count,
           const std::function<void(std::size_t, std::string_view)>& found);

  /// Returns once the server has acknowledged every `value_of(i)`.
  void set(const std::int64_t* keys, std::size_t count,
           const std::function<std::string(std::size_t)>& value_of);

  /// The server need not have the keys.
  void erase(const std::int64_t* keys, std::size_t count);

  /// Every key, and maybe some more than once.
  [[nodiscard]] std::vector<std::int64_t> list();

 private:
  using words = std::vector<std::string>;
  using reply = std::shared_ptr<const redisReply>;
  enum class access : std::uint8_t { read, write };

  /// Runs `talk` alone on a connection, with the checks of the server around it.
  void converse(access kind, const std::function<void()>& talk);
  void check_server(access kind);

  /// `add(i, command)` appends key i's words, and `take(first, keys, reply)` gets the reply to each
  /// command.
  void pipeline(const char* verb, std::size_t count,
                const std::function<void(std::size_t, words&)>& add,
                const std::function<void(std::size_t, std::size_t, const redisReply&)>& take = {});
  void connect();
  void send(const words& command);
  reply receive();
  [[noreturn]] void fail(const std::string& why) const;
  [[nodiscard]] std::string stem() const { return server_.prefix + ":1:"; }
  [[nodiscard]] std::string name_of(std::int64_t key) const { return stem() + std::to_string(key); }

  settings server_;
  std::size_t value_bytes_;
  std::mutex mutex_;
  std::shared_ptr<redisContext> connection_;
  long long writes_ = 0;
  bool has_lost_values_ = false;
};

}  // namespace redis
