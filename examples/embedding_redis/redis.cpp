#include <algorithm>
#include <cerrno>
#include <charconv>
#include <optional>

#include <hiredis/hiredis.h>

#include "redis.hpp"

namespace redis {
namespace {

constexpr std::size_t keys_per_command = 256;
/// Bounds what the server must buffer.
constexpr std::size_t keys_per_round_trip = 64 * keys_per_command;

std::string_view text_of(const redisReply& reply) { return {reply.str, reply.len}; }

std::optional<std::int64_t> number_in(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// A field of a reply to INFO, or nothing.
std::string field_of(std::string_view info, const std::string& name) {
  const std::size_t line = info.find('\n' + name + ':');
  if (line == std::string_view::npos) return {};
  info.remove_prefix(line + name.size() + 2);
  return std::string(info.substr(0, info.find('\r')));
}

}  // namespace

void table::get(const std::int64_t* keys, std::size_t count,
                const std::function<void(std::size_t, std::string_view)>& found) {
  const auto take = [&](std::size_t first, std::size_t asked, const redisReply& reply) {
    if (reply.type != REDIS_REPLY_ARRAY || reply.elements != asked)
      fail("its reply to MGET is malformed");
    for (std::size_t i = 0; i < asked; ++i) {
      const redisReply& value = *reply.element[i];
      if (value.type == REDIS_REPLY_NIL) continue;
      if (value.len != value_bytes_) {
        fail(name_of(keys[first + i]) + " has " + std::to_string(value.len) +
             " bytes, but a row and its state have " + std::to_string(value_bytes_));
      }
      found(first + i, text_of(value));
    }
  };
  const auto add = [&](std::size_t i, words& command) { command.push_back(name_of(keys[i])); };
  converse(access::read, [&] { pipeline("MGET", count, add, take); });
}

void table::set(const std::int64_t* keys, std::size_t count,
                const std::function<std::string(std::size_t)>& value_of) {
  const auto add = [&](std::size_t i, words& command) {
    command.insert(command.end(), {name_of(keys[i]), value_of(i)});
  };
  converse(access::write, [&] { pipeline("MSET", count, add); });
}

void table::erase(const std::int64_t* keys, std::size_t count) {
  const auto add = [&](std::size_t i, words& command) { command.push_back(name_of(keys[i])); };
  converse(access::write, [&] { pipeline("DEL", count, add); });
}

std::vector<std::int64_t> table::list() {
  std::string pattern;
  for (const char each : stem()) pattern += {'\\', each};
  std::vector<std::int64_t> keys;
  converse(access::read, [&] {
    std::string cursor = "0";
    do {
      send({"SCAN", cursor, "MATCH", pattern + '*', "COUNT", std::to_string(keys_per_round_trip)});
      const reply page = receive();
      if (page->type != REDIS_REPLY_ARRAY || page->elements != 2)
        fail("its reply to SCAN is malformed");
      cursor = text_of(*page->element[0]);
      const redisReply& names = *page->element[1];
      for (std::size_t i = 0; i < names.elements; ++i) {
        // Other names belong to a longer prefix.
        if (const auto key = number_in(text_of(*names.element[i]).substr(stem().size())))
          keys.push_back(*key);
      }
    } while (cursor != "0");
  });
  return keys;
}

void table::converse(access kind, const std::function<void()>& talk) {
  const std::lock_guard lock(mutex_);
  try {
    if (!connection_) connect();
    if (kind == access::write) check_server(kind);
    talk();
    check_server(kind);
  } catch (...) {
    // Replies may still be on their way, and would be taken for the next call's.
    connection_.reset();
    throw;
  }
}

void table::check_server(access kind) {
  const bool counts = kind == access::write;
  send({"INFO", "memory"});
  const std::string policy = field_of(text_of(*receive()), "maxmemory_policy");
  // The volatile policies evict only keys that expire, and these never do.
  if (policy != "noeviction" && policy.rfind("volatile-", 0) != 0)
    fail("its maxmemory-policy of '" + policy + "' may evict rows; set it to noeviction");

  send({counts ? "INCR" : "GET", server_.prefix + ":writes"});
  const reply count = receive();
  const long long writes = counts ? count->integer : number_in(text_of(*count)).value_or(0);
  if (writes < writes_ + (counts ? 1 : 0)) has_lost_values_ = true;
  if (has_lost_values_)
    fail("it has lost rows; it was emptied, or restarted without its last writes");
  writes_ = writes;
}

void table::pipeline(const char* verb, std::size_t count,
                     const std::function<void(std::size_t, words&)>& add,
                     const std::function<void(std::size_t, std::size_t, const redisReply&)>& take) {
  for (std::size_t done = 0; done < count; done += keys_per_round_trip) {
    const std::size_t end = std::min(done + keys_per_round_trip, count);
    for (std::size_t first = done; first < end; first += keys_per_command) {
      words command{verb};
      for (std::size_t i = first; i < std::min(first + keys_per_command, end); ++i) add(i, command);
      send(command);
    }
    for (std::size_t first = done; first < end; first += keys_per_command) {
      const reply received = receive();
      if (take) take(first, std::min(keys_per_command, end - first), *received);
    }
  }
}

void table::send(const words& command) {
  std::vector<const char*> texts;
  std::vector<std::size_t> lengths;
  for (const std::string& word : command) {
    texts.push_back(word.data());
    lengths.push_back(word.size());
  }
  if (redisAppendCommandArgv(connection_.get(), static_cast<int>(texts.size()), texts.data(),
                             lengths.data()) != REDIS_OK)
    fail(connection_->errstr);
}

table::reply table::receive() {
  void* received = nullptr;
  errno = 0;
  if (redisGetReply(connection_.get(), &received) != REDIS_OK)
    fail(errno == EAGAIN ? "no answer within " + std::to_string(server_.timeout.count()) + " ms"
                         : connection_->errstr);
  reply owned(static_cast<redisReply*>(received), freeReplyObject);
  if (owned->type == REDIS_REPLY_ERROR) fail(owned->str);
  return owned;
}

void table::connect() {
  const timeval limit{server_.timeout.count() / 1000, server_.timeout.count() % 1000 * 1000};
  connection_ = {server_.socket.empty()
                     ? redisConnectWithTimeout(server_.host.c_str(), server_.port, limit)
                     : redisConnectUnixWithTimeout(server_.socket.c_str(), limit),
                 redisFree};
  if (!connection_) throw std::bad_alloc();
  if (connection_->err != 0 || redisSetTimeout(connection_.get(), limit) != REDIS_OK)
    fail(connection_->errstr);
}

void table::fail(const std::string& why) const {
  throw error("Redis at " +
              (server_.socket.empty() ? server_.host + ":" + std::to_string(server_.port)
                                      : server_.socket) +
              ": " + why);
}

}  // namespace redis
