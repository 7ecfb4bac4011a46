// The store's write lock. User callbacks run while it is held, so locking it again from the same
// thread throws instead of deadlocking.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/core/detail/runtime/stream_call.cuh>

namespace cubby::detail::embedding {

class write_mutex {
 public:
  using guard = std::unique_lock<write_mutex>;

  [[nodiscard]] guard acquire(const named_call& call) {
    if (held_by_this_thread())
      call.fail("the store cannot be written to or exported from inside one of its own callbacks");
    return guard(*this);
  }

  /// For reads, which a callback may make while its thread holds the lock.
  [[nodiscard]] guard acquire_for_read() { return held_by_this_thread() ? guard() : guard(*this); }

  [[nodiscard]] bool is_locked() const { return owner_.load() != std::thread::id(); }

  void lock() {
    mutex_.lock();
    owner_ = std::this_thread::get_id();
    suspended_ = std::exchange(interrupt_check, nullptr);
  }

  void unlock() {
    interrupt_check = suspended_;
    owner_ = std::thread::id();
    mutex_.unlock();
  }

 private:
  [[nodiscard]] bool held_by_this_thread() const {
    return owner_.load() == std::this_thread::get_id();
  }

  std::mutex mutex_;
  std::atomic<std::thread::id> owner_{std::thread::id()};
  /// The holder's `interrupt_scope`, which must not end a write halfway.
  void (*suspended_)() = nullptr;
};

}  // namespace cubby::detail::embedding
