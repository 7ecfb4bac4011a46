// Parallel loops on the CPU, each on a limited number of the pool's threads.
#pragma once

#include <cstdlib>
#include <exception>

#include <sched.h>

#include <cubby/core/detail/runtime/thread_pool.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail {

/// `CUBBY_NUM_THREADS`, or else the cores that this thread may run on.
inline std::size_t available_threads() {
  static const std::size_t chosen = [] {
    const char* text = std::getenv("CUBBY_NUM_THREADS");
    return text == nullptr ? 0 : std::strtoul(text, nullptr, 10);
  }();
  if (chosen != 0) return chosen;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return max(std::thread::hardware_concurrency(), 1U);
}

/// What `interrupt_scope` has set for this thread.
inline thread_local void (*interrupt_check)() = nullptr;

class executor {
 public:
  /// `threads` counts the waiting thread. Zero means the default of an option `threads`.
  explicit executor(std::size_t threads, thread_pool& pool = thread_pool::shared())
      : threads_(threads == 0 ? min(available_threads(), max_default_threads)
                              : min(threads, max_threads)),
        pool_(&pool) {}

  [[nodiscard]] std::size_t threads() const { return threads_; }

  /// Starts the workers, unless they are running. Returns the threads that there are, which may be
  /// fewer than were asked for.
  std::size_t start() const noexcept {  // NOLINT(modernize-use-nodiscard)
    return pool_->reserve_workers(threads_ - 1) + 1;
  }

  /// As for `thread_pool`.
  void wake() const noexcept { pool_->wake(threads_ - 1); }
  bool post(thread_pool::job& work, std::size_t tasks) const noexcept {
    return pool_->post(work, tasks, threads_ - 1);
  }
  void finish(thread_pool::job& work) const noexcept { pool_->finish(work); }

  /// Runs `task(first, last)`, which must not throw, over pieces of [0, count).
  template <class Task>
  void parallel_for(std::size_t count, std::size_t piece, const Task& task) const {
    struct pieces final : thread_pool::job {
      pieces(std::size_t count, std::size_t piece, const Task& task)
          : count(count), piece(piece), task(task) {}
      void run(std::size_t i) noexcept override { task(i * piece, min(count, (i + 1) * piece)); }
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
  void for_each_task(std::size_t count, const Task& task) const {
    std::atomic<std::size_t> next{0};
    std::mutex failing;
    std::size_t failed_task = count;
    std::exception_ptr failure;
    parallel_for(min(threads_, count), 1, [&](std::size_t worker, std::size_t) {
      for (std::size_t i = next++; i < count; i = next++) {
        try {
          if (interrupt_check != nullptr) interrupt_check();
          task(i, worker);
        } catch (...) {
          next = count;
          const std::lock_guard lock(failing);
          if (i < failed_task) failure = std::current_exception();
          failed_task = min(failed_task, i);
        }
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

 private:
  std::size_t threads_;
  thread_pool* pool_;
};

/// Runs `task(i)` for each i in [0, count), in any order and on every available thread.
template <class Task>
void for_each_task(std::size_t count, const Task& task) {
  executor(count > 1 ? available_threads() : 1)
      .for_each_task(count, [&](std::size_t i, std::size_t) { task(i); });
}

/// Runs `task(first, last)` over pieces of [0, count) that are large enough to be worth a thread.
template <class Task>
void parallel_for(std::size_t count, const Task& task) {
  for_each_task(ceil_div(count, host_grain),
                [&](std::size_t i) { task(i * host_grain, min(count, (i + 1) * host_grain)); });
}

/// Whether `parallel_for` would use several threads. If not, a caller may loop by itself, without
/// atomics.
inline bool runs_in_parallel(std::size_t count) {
  return count > host_grain && available_threads() > 1;
}

}  // namespace cubby::detail
