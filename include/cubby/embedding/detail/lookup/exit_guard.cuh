// Stops the gather jobs at exit, before CUDA unmaps the pinned memory that their threads use.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace cubby::detail::embedding {

/// A global store can outlive the CUDA runtime, since statics are destroyed in reverse order.
class exit_guard {
 public:
  class client {
   public:
    client() = default;
    client(const client&) = delete;
    client& operator=(const client&) = delete;
    virtual ~client() = default;
    virtual bool is_idle() noexcept = 0;
    virtual void cancel() noexcept = 0;
  };

  /// Never destroyed, so that host functions and stores can still reach it.
  static exit_guard& instance() {
    static auto* const guard = new exit_guard;
    return *guard;
  }

  /// CUDA must have started, so that the hook runs while CUDA still works.
  void add(client& watched) {
    static const hook at_exit{*this};
    const std::lock_guard lock(clients_mutex_);
    clients_.push_back(&watched);
  }

  void remove(client& watched) noexcept {
    const std::lock_guard lock(clients_mutex_);
    clients_.erase(std::find(clients_.begin(), clients_.end(), &watched));
  }

  [[nodiscard]] bool closed() const { return closed_; }

  template <class Action>
  void unless_closed(const Action& action) {
    const std::shared_lock lock(closing_);
    if (!closed_) action();
  }

 private:
  /// Bounded, since a stream may be waiting for something that never happens.
  static constexpr std::chrono::seconds drain_timeout{5};

  struct hook {
    exit_guard& guard;
    ~hook() { guard.close(); }
  };

  void close() noexcept {
    const std::lock_guard lock(clients_mutex_);
    const auto deadline = std::chrono::steady_clock::now() + drain_timeout;
    for (client* each : clients_) {
      while (!each->is_idle() && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    }
    const std::lock_guard no_gather_starts(closing_);
    closed_ = true;
    for (client* each : clients_) each->cancel();
  }

  std::mutex clients_mutex_;
  std::vector<client*> clients_;
  std::shared_mutex closing_;
  std::atomic<bool> closed_{false};
};

}  // namespace cubby::detail::embedding
