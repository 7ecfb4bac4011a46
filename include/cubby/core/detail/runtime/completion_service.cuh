// The thread that watches pending transfers and runs their callbacks.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include <cubby/core/error.cuh>

namespace cubby::detail {

class completion_job {
 public:
  completion_job() = default;
  completion_job(const completion_job&) = delete;
  completion_job& operator=(const completion_job&) = delete;
  virtual ~completion_job() = default;
  /// Readies the service's thread for this job's CUDA calls, and comes before each of the others.
  virtual void enter() noexcept {}
  virtual bool ready() noexcept = 0;
  virtual void run() = 0;
};

/// Null until this library has used its service.
inline std::atomic<void (*)()> drain_service{nullptr};

/// Polls rather than relying on a CUDA host function, because a host function never runs after a
/// context error, may not call CUDA, and stalls its stream. Makes no CUDA call of its own.
/// A template only so that files which make no transfer do not pay to compile it.
template <class Job = completion_job>
class completion_service {
 public:
  /// Never destroyed, so that handles in statics can still reach it at exit.
  static completion_service& instance() {
    static auto* const service = new completion_service;
    drain_service = [] { service->drain(); };
    return *service;
  }

  /// Takes `work` unless it throws.
  void post(std::unique_ptr<Job>& work) {
    const std::lock_guard lock(mutex_);
    if (!running_ && !exiting_) start();
    incoming_.push_back(std::move(work));
    ++unfinished_;
    changed_.notify_all();
  }

  /// Waits for every job, ends the thread, and rethrows the first exception that a job let out.
  void drain() {
    std::unique_lock lock(mutex_);
    if (std::this_thread::get_id() == thread_.get_id()) {
      throw invalid_argument("cubby::drain_transfers: a callback cannot wait for itself");
    }
    ++drainers_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !running_; });
    --drainers_;
    if (thread_.joinable()) thread_.join();
    if (escaped_) std::rethrow_exception(std::exchange(escaped_, nullptr));
  }

 private:
  using job_list = std::list<std::unique_ptr<Job>>;

  struct exit_hook {
    completion_service& service;
    ~exit_hook() { service.stop_for_exit(); }
  };

  void start() {
    // Built after CUDA's own statics, so it runs while CUDA still works.
    static const exit_hook hook{*this};
    if (thread_.joinable()) thread_.join();
    thread_ = std::thread([this] { worker_loop(); });
    running_ = true;
  }

  /// Lets a running callback finish. The rest are abandoned: their streams may never get there,
  /// and what they refer to may already be destroyed.
  void stop_for_exit() noexcept {
    std::unique_lock lock(mutex_);
    exiting_ = true;
    changed_.notify_all();
    if (std::this_thread::get_id() == thread_.get_id()) return;
    changed_.wait(lock, [&] { return !running_; });
    if (thread_.joinable()) thread_.join();
  }

  void worker_loop() {
    int idle_rounds = 0;
    while (collect_jobs()) {
      idle_rounds = run_ready_jobs() ? 0 : min(idle_rounds + 1, spin_rounds);
      if (idle_rounds == spin_rounds) {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      } else if (idle_rounds != 0) {
        std::this_thread::yield();
      }
    }
  }

  /// Sleeps until there is work. Returns false when the thread should end.
  bool collect_jobs() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return unfinished_ != 0 || drainers_ != 0 || exiting_; });
    watched_.splice(watched_.end(), incoming_);
    running_ = unfinished_ != 0 && !exiting_;
    if (!running_) changed_.notify_all();
    return running_;
  }

  bool run_ready_jobs() {
    const std::size_t before = watched_.size();
    for (auto work = watched_.begin(); work != watched_.end() && !exiting_;) {
      (*work)->enter();
      if (!(*work)->ready()) {
        ++work;
        continue;
      }
      std::exception_ptr thrown;
      try {
        (*work)->run();
      } catch (...) {
        thrown = std::current_exception();
      }
      work = watched_.erase(work);
      const std::lock_guard lock(mutex_);
      if (!escaped_) escaped_ = std::move(thrown);
      --unfinished_;
    }
    return watched_.size() != before;
  }

  /// Polling without sleep for about this many rounds keeps short transfers prompt.
  static constexpr int spin_rounds = 500;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
  job_list incoming_;
  job_list watched_;  // Only the thread touches it.
  std::size_t unfinished_ = 0;
  int drainers_ = 0;
  bool running_ = false;
  std::atomic<bool> exiting_{false};
  std::exception_ptr escaped_;
};

}  // namespace cubby::detail
