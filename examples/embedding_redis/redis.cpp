#include <algorithm>
#include <cerrno>

#include <hiredis/hiredis.h>

#include "redis.hpp"

namespace redis {
namespace {

constexpr std::size_t keys_per_command = 256;
/// Bounds what the server must buffer.
constexpr std::size_t keys_per_round_trip = 64 * keys_per_command;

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
      found(first + i, {value.str, value.len});
    }
  };
  pipeline(
      "MGET", count, [&](std::size_t i, words& command) { command.push_back(name_of(keys[i])); },
      take);
}

void table::set(const std::int64_t* keys, std::size_t count,
                const std::function<std::string(std::size_t)>& value_of) {
  const auto add = [&](std::size_t i, words& command) {
    command.insert(command.end(), {name_of(keys[i]), value_of(i)});
  };
  pipeline("MSET", count, add, [](std::size_t, std::size_t, const redisReply&) {});
}

void table::pipeline(const char* verb, std::size_t count,
                     const std::function<void(std::size_t, words&)>& add,
                     const std::function<void(std::size_t, std::size_t, const redisReply&)>& take) {
  const std::lock_guard lock(mutex_);
  const auto send = [&](std::size_t first, std::size_t last) {
    words command{verb};
    for (std::size_t i = first; i < last; ++i) add(i, command);
    std::vector<const char*> texts;
    std::vector<std::size_t> lengths;
    for (const std::string& word : command) {
      texts.push_back(word.data());
      lengths.push_back(word.size());
    }
    if (redisAppendCommandArgv(connection_.get(), static_cast<int>(texts.size()), texts.data(),
                               lengths.data()) != REDIS_OK)
      fail(connection_->errstr);
  };
  const auto receive = [&](std::size_t first, std::size_t last) {
    void* received = nullptr;
    errno = 0;
    if (redisGetReply(connection_.get(), &received) != REDIS_OK)
      fail(errno == EAGAIN ? "no answer within " + std::to_string(server_.timeout.count()) + " ms"
                           : connection_->errstr);
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(received),
                                                             freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) fail(reply->str);
    take(first, last - first, *reply);
  };
  try {
    if (!connection_) connect();
    for (std::size_t done = 0; done < count; done += keys_per_round_trip) {
      const std::size_t end = std::min(done + keys_per_round_trip, count);
      for (std::size_t first = done; first < end; first += keys_per_command)
        send(first, std::min(first + keys_per_command, end));
      for (std::size_t first = done; first < end; first += keys_per_command)
        receive(first, std::min(first + keys_per_command, end));
    }
  } catch (...) {
    // Replies may still be on their way, and would be taken for the next call's.
    connection_.reset();
    throw;
  }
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
