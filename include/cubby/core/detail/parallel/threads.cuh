#pragma once

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#ifdef __linux__
#include <sched.h>
#endif

#include <cubby/core/detail/device/config.cuh>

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

/// Runs `task(i, worker)` for each i in [0, count) on up to `workers` threads, this one included,
/// with or without OpenMP. Tasks start in order, and none starts after one has thrown. The
/// exception of the lowest task is rethrown, so failures are repeatable.
template <class Task>
void share_tasks(std::size_t count, std::size_t workers, const Task& task) {
  struct failure {
    std::size_t task = largest<std::size_t>;
    std::exception_ptr thrown;
  };
  std::vector<failure> failures(greater(lesser(workers, count), 1));
  std::atomic<std::size_t> next{0};
  const auto work = [&](std::size_t worker) {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        task(i, worker);
      } catch (...) {
        failures[worker] = {i, std::current_exception()};
        next = count;
      }
    }
  };

  std::vector<std::thread> threads;
  threads.reserve(failures.size());
  try {
    for (std::size_t worker = 1; worker < failures.size(); ++worker) {
      threads.emplace_back(work, worker);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
  }
  work(0);
  for (std::thread& thread : threads) thread.join();

  const failure* first = failures.data();
  for (const failure& other : failures) first = other.task < first->task ? &other : first;
  if (first->thrown) std::rethrow_exception(first->thrown);
}

}  // namespace cubby::detail
