// The pool of CPU threads, for work that runs in parallel with or without OpenMP.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include <sched.h>
#include <unistd.h>

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail {

/// The cores that this process may run on.
inline std::size_t usable_cores() {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return static_cast<std::size_t>(CPU_COUNT(&allowed));
  }
#endif
  return greater(std::thread::hardware_concurrency(), 1U);
}

/// Whoever waits for a job also works on it, so a job ends even if no worker is free. Workers go to
/// urgent jobs, and then to the newest, so that a long one does not hold up short ones.
class thread_pool {
 public:
  /// Numbered tasks, which start in order.
  class job {
   public:
    explicit job(bool is_urgent = false) : is_urgent_(is_urgent) {}
    job(const job&) = delete;
    job& operator=(const job&) = delete;
    virtual ~job() = default;

   private:
    friend class thread_pool;
    virtual void run(std::size_t task) noexcept = 0;

    bool run_next() noexcept {
      const std::size_t task = next_.task.fetch_add(1, std::memory_order_relaxed);
      if (task < tasks_) run(task);
      return task < tasks_;
    }

    bool is_urgent_;
    std::size_t tasks_ = 0;
    bool posted_ = false;
    job* behind_ = nullptr;
    std::atomic<int> active_workers_{0};
    /// On cache lines of its own, since every task changes it and tasks keep reading their job.
    struct alignas(128) {
      std::atomic<std::size_t> task{0};
    } next_;
  };

  /// `threads` counts the waiting thread. Zero means one for each core, up to 16.
  explicit thread_pool(std::size_t threads)
      : threads_(threads == 0 ? lesser(usable_cores(), 16) : threads) {}
  thread_pool(const thread_pool&) = delete;
  thread_pool& operator=(const thread_pool&) = delete;

  ~thread_pool() {
    if (forked()) {
      // Destroying these would wait for threads that only the parent has.
      new (&wake_) std::condition_variable;
      new (&workers_) std::vector<std::thread>;
      return;
    }
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      ++generation_;
    }
    wake_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  [[nodiscard]] std::size_t threads() const { return threads_; }

  /// Starts the workers, unless they are running. Returns the threads that there are, which may be
  /// fewer than were asked for.
  std::size_t start() noexcept {
    if (forked()) return 1;
    try {
      if (!started_.exchange(true)) {
        for (; running_ < threads_; ++running_) workers_.emplace_back([this] { serve(); });
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the count tells
    }
    return running_;
  }

  /// For when a job is about to come. The workers wait for it awake, for a short while.
  void rouse() noexcept {
    if (running_ == 1 || forked()) return;
    {
      const std::lock_guard lock(mutex_);
      ++generation_;
    }
    wake_.notify_all();
  }

  /// Offers `work` to the workers, and returns whether they will do all of it without help.
  /// `finish` must follow.
  bool post(job& work, std::size_t tasks) noexcept {
    work.tasks_ = tasks;
    work.next_.task = 0;
    work.posted_ = tasks > 1 && running_ > 1 && !forked();
    if (!work.posted_) return false;
    {
      const std::lock_guard lock(mutex_);
      job** link = &front_;
      while (!work.is_urgent_ && *link != nullptr && (*link)->is_urgent_) link = &(*link)->behind_;
      work.behind_ = std::exchange(*link, &work);
      ++generation_;
    }
    for (std::size_t i = 0; i < tasks && tasks < running_; ++i) wake_.notify_one();
    if (tasks >= running_) wake_.notify_all();
    return true;
  }

  /// Returns when every task has ended, and no worker still looks at `work`.
  void finish(job& work) noexcept {
    while (work.run_next()) {
    }
    if (std::exchange(work.posted_, false)) {
      const std::lock_guard lock(mutex_);
      *link_to(&work) = work.behind_;
    }
    while (work.active_workers_.load(std::memory_order_acquire) != 0) std::this_thread::yield();
    work.tasks_ = 0;
  }

  /// Runs `task(first, last)`, which must not throw, over pieces of [0, count).
  template <class Task>
  void for_each_piece(std::size_t count, std::size_t piece, const Task& task) {
    struct pieces final : job {
      pieces(std::size_t count, std::size_t piece, const Task& task)
          : count(count), piece(piece), task(task) {}
      void run(std::size_t i) noexcept override { task(i * piece, lesser(count, (i + 1) * piece)); }
      std::size_t count;
      std::size_t piece;
      const Task& task;
    } work(count, piece, task);
    if (count > piece) start();
    post(work, ceil_div(count, piece));
    finish(work);
  }

  /// Runs `task(i, worker)` for each i in [0, count). No two tasks run at once with the same
  /// `worker`, which is below `threads()`. Tasks start in order, and none starts after one has
  /// thrown. The exception of the lowest task is rethrown, so failures are repeatable.
  template <class Task>
  void for_each_task(std::size_t count, const Task& task) {
    std::atomic<std::size_t> next{0};
    std::mutex failing;
    std::size_t failed_task = count;
    std::exception_ptr failure;
    for_each_piece(lesser(threads_, count), 1, [&](std::size_t worker, std::size_t) {
      for (std::size_t i = next++; i < count; i = next++) {
        try {
          task(i, worker);
        } catch (...) {
          next = count;
          const std::lock_guard lock(failing);
          if (i < failed_task) failure = std::current_exception();
          failed_task = lesser(failed_task, i);
        }
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

 private:
  [[nodiscard]] bool forked() const { return getpid() != process_; }

  job** link_to(const job* work) {
    job** link = &front_;
    while (*link != work) link = &(*link)->behind_;
    return link;
  }

  [[nodiscard]] job* unfinished() const {
    job* work = front_;
    while (work != nullptr && work->next_.task >= work->tasks_) work = work->behind_;
    return work;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      job* work = unfinished();
      const u64 seen = generation_;
      if (work != nullptr) ++work->active_workers_;
      lock.unlock();
      if (work != nullptr) {
        while (generation_ == seen && work->run_next()) {
        }
        work->active_workers_.fetch_sub(1, std::memory_order_release);
      } else {
        spin_wait(seen);
      }
      lock.lock();
      if (work == nullptr) wake_.wait(lock, [&] { return generation_ != seen; });
    }
  }

  /// Jobs come in bursts, and waking takes about as long as a small one.
  void spin_wait(u64 seen) const {
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (generation_ == seen && std::chrono::steady_clock::now() < until)
      std::this_thread::yield();
  }

  std::size_t threads_;
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable wake_;
  job* front_ = nullptr;
  bool stopping_ = false;
  std::atomic<u64> generation_{0};
  std::atomic<bool> started_{false};
  std::atomic<std::size_t> running_{1};
  std::vector<std::thread> workers_;
};

}  // namespace cubby::detail
