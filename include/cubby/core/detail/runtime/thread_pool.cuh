// The CPU threads that all containers and calls share.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include <unistd.h>

#include <cubby/core/detail/device/bits.cuh>

namespace cubby::detail {

/// The thread that waits for a job also runs its tasks, so the job completes even if no worker is
/// free. Workers take urgent jobs first, and then the newest, so that a long job does not hold up
/// short ones.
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

    [[nodiscard]] bool wants_worker() const {
      return next_.task < tasks_ && active_workers_ < max_workers_;
    }

    bool is_urgent_;
    std::size_t tasks_ = 0;
    std::size_t max_workers_ = 0;
    bool posted_ = false;
    job* next_job_ = nullptr;
    std::atomic<std::size_t> active_workers_{0};
    /// The next task to claim. Aligned to avoid false sharing: every claim writes it, and tasks
    /// keep reading the job's other members.
    struct alignas(128) {
      std::atomic<std::size_t> task{0};
    } next_;
  };

  thread_pool() = default;
  thread_pool(const thread_pool&) = delete;
  thread_pool& operator=(const thread_pool&) = delete;

  ~thread_pool() {
    stop();
    if (!forked()) return;
    // In a forked child, destroying these would wait for threads that only the parent has.
    new (&wake_) std::condition_variable;
    new (&workers_) std::vector<std::thread>;
  }

  /// Its workers end at exit, or when this shared library is unloaded. The pool itself stays, for
  /// the destructors of other statics.
  static thread_pool& shared() noexcept {
    static uninitialized<thread_pool> storage;
    static const struct stopper {
      thread_pool* pool;
      ~stopper() { pool->stop(); }
    } at_exit{new (storage.bytes) thread_pool};
    return storage.get();
  }

  /// Starts workers until there are `count`, and returns how many of those there are.
  std::size_t reserve_workers(std::size_t count) noexcept {
    if (forked()) return 0;
    if (worker_count_ >= count) return count;
    const std::lock_guard lock(mutex_);
    try {
      for (; worker_count_ < count && !stopping_; ++worker_count_)
        workers_.emplace_back([this] { worker_loop(); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): returns a lower count
    }
    return min(worker_count_.load(), count);
  }

  /// Wakes up to `count` workers ahead of a `post`. They spin briefly, waiting for the job.
  void wake(std::size_t count) noexcept {
    if (count == 0 || worker_count_ == 0 || forked()) return;
    {
      const std::lock_guard lock(mutex_);
      ++generation_;
    }
    notify(count);
  }

  /// Offers `work` to at most `max_workers` workers, and returns whether any will take it. `finish`
  /// must follow.
  bool post(job& work, std::size_t tasks, std::size_t max_workers) noexcept {
    work.tasks_ = tasks;
    work.max_workers_ = max_workers;
    work.next_.task = 0;
    work.posted_ = tasks > 1 && max_workers != 0 && worker_count_ != 0 && !forked();
    if (!work.posted_) return false;
    {
      const std::lock_guard lock(mutex_);
      job** link = &front_;
      while (!work.is_urgent_ && *link != nullptr && (*link)->is_urgent_)
        link = &(*link)->next_job_;
      work.next_job_ = std::exchange(*link, &work);
      ++generation_;
    }
    notify(min(tasks, max_workers));
    return true;
  }

  /// Runs the unclaimed tasks, and returns when all have ended and no worker refers to `work`.
  void finish(job& work) noexcept {
    while (work.run_next()) {
    }
    if (std::exchange(work.posted_, false)) {
      const std::lock_guard lock(mutex_);
      job** link = &front_;
      while (*link != &work) link = &(*link)->next_job_;
      *link = work.next_job_;
    }
    while (work.active_workers_.load(std::memory_order_acquire) != 0) std::this_thread::yield();
    work.tasks_ = 0;
  }

 private:
  [[nodiscard]] bool forked() const { return getpid() != process_; }

  void notify(std::size_t workers) {
    if (workers >= worker_count_) return wake_.notify_all();
    for (std::size_t i = 0; i < workers; ++i) wake_.notify_one();
  }

  void stop() noexcept {
    if (forked()) return;
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      worker_count_ = 0;
      ++generation_;
    }
    wake_.notify_all();
    // If a task called `exit`, this thread is a worker, and cannot join itself.
    for (std::thread& worker : workers_)
      worker.get_id() == std::this_thread::get_id() ? worker.detach() : worker.join();
  }

  void worker_loop() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      job* work = front_;
      while (work != nullptr && !work->wants_worker()) work = work->next_job_;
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

  /// Spins before sleeping: jobs come in bursts, and a wake-up costs about as much as a small job.
  void spin_wait(u64 seen) const {
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (generation_ == seen && std::chrono::steady_clock::now() < until)
      std::this_thread::yield();
  }

  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable wake_;
  job* front_ = nullptr;
  bool stopping_ = false;
  /// Incremented by `post`, `wake` and `stop`, to make workers rescan the job list.
  std::atomic<u64> generation_{0};
  std::atomic<std::size_t> worker_count_{0};
  std::vector<std::thread> workers_;
};

}  // namespace cubby::detail
