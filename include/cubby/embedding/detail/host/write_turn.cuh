// The lock that writers take turns by. A user's callback runs inside a turn, so asking for a second
// is an error and not a hang.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include <cubby/core/detail/runtime/stream_call.cuh>

namespace cubby::detail {

class write_turn {
 public:
  using held = std::unique_lock<write_turn>;

  [[nodiscard]] held take(const named_call& call) {
    if (is_mine())
      call.fail("the store cannot be written to or exported from inside one of its own callbacks");
    return held(*this);
  }

  /// For reading between writes, or inside this thread's own.
  [[nodiscard]] held observe() { return is_mine() ? held() : held(*this); }

  [[nodiscard]] bool is_taken() const { return holder_.load() != std::thread::id(); }

  void lock() {
    mutex_.lock();
    holder_ = std::this_thread::get_id();
  }

  void unlock() {
    holder_ = std::thread::id();
    mutex_.unlock();
  }

 private:
  [[nodiscard]] bool is_mine() const { return holder_.load() == std::this_thread::get_id(); }

  std::mutex mutex_;
  std::atomic<std::thread::id> holder_{std::thread::id()};
};

}  // namespace cubby::detail
