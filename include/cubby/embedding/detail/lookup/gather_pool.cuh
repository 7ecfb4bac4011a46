// A pool of gather jobs. A job can be reused at once on its last stream, on other streams when its
// lookup has run, and after a capture when the graph has been destroyed.
#pragma once

#include <list>

#include <cubby/embedding/detail/lookup/gather.cuh>

namespace cubby::detail::embedding {

template <class Space>
class gather_pool final : exit_guard::client {
  /// Stands in for an event in the host space, which must not need the CUDA runtime.
  using event = std::conditional_t<is_device<Space>, event_pool::event, std::nullptr_t>;

  struct entry {
    std::unique_ptr<gather_job> job;
    /// Shared with a graph, which may outlive the store.
    std::shared_ptr<std::atomic<bool>> in_use;
    u64 stream_id;
    event done;
  };

 public:
  explicit gather_pool([[maybe_unused]] const call<Space>& call) {
    if constexpr (is_device<Space>) {
      gpu_ = &call.context();
      exit_guard::instance().add(*this);
    }
  }

  ~gather_pool() override {
    if constexpr (is_device<Space>) {
      exit_guard::instance().remove(*this);
      if (!gpu_->alive()) return;
      const device_guard guard(gpu_->device);
      const relaxed_capture relaxed;
      for (const entry& each : gathers_) {
        if (each.done) clear_error(cudaEventSynchronize(each.done.get()));
      }
    }
  }

  [[nodiscard]] std::size_t bytes() const {
    const std::lock_guard lock(mutex_);
    std::size_t total = 0;
    for (const entry& each : gathers_) total += each.job->bytes();
    return total;
  }

  /// Calls `queue(job)` with a job of at least `capacity` rows. `make_job()` supplies a new one.
  template <class MakeJob, class Queue>
  void with_job(const call<Space>& call, std::size_t capacity, const MakeJob& make_job,
                const Queue& queue) {
    const u64 stream_id = id_of(call);
    entry* leased = acquire(capacity, stream_id);
    if (leased == nullptr) {
      entry made{make_job(), std::make_shared<std::atomic<bool>>(true), no_stream, {}};
      const std::lock_guard lock(mutex_);
      leased = &gathers_.emplace_back(std::move(made));
    }
    try {
      queue(*leased->job);
    } catch (...) {
      release(call, *leased, stream_id);
      throw;
    }
    release(call, *leased, stream_id);
  }

 private:
  static constexpr u64 no_stream = max_value<u64>;

  bool is_idle() noexcept override {
    const std::lock_guard lock(mutex_);
    return !gpu_->alive() || std::all_of(gathers_.begin(), gathers_.end(), has_run);
  }

  void cancel() noexcept override {
    const std::lock_guard lock(mutex_);
    if (!gpu_->alive()) return;
    for (const entry& each : gathers_) each.job->cancel();
  }

  static u64 id_of([[maybe_unused]] const call<Space>& call) {
    u64 id = no_stream;
    if constexpr (is_device<Space>) {
      if (!call.capturing()) check(cudaStreamGetId(call.stream(), &id), call.name());
    }
    return id;
  }

  static bool has_run([[maybe_unused]] const entry& each) {
    if constexpr (is_device<Space>) {
      return !each.done || cudaEventQuery(each.done.get()) != cudaErrorNotReady;
    } else {
      return true;
    }
  }

  entry* acquire(std::size_t capacity, u64 stream_id) {
    const std::lock_guard lock(mutex_);
    for (entry& each : gathers_) {
      if (*each.in_use || each.job->capacity() < capacity) continue;
      if ((stream_id == no_stream || each.stream_id != stream_id) && !has_run(each)) continue;
      *each.in_use = true;
      return &each;
    }
    // The idle jobs are too small, and the new one replaces them.
    gathers_.remove_if([](const entry& each) { return !*each.in_use && has_run(each); });
    return nullptr;
  }

  static void release([[maybe_unused]] const call<Space>& call, entry& leased, u64 stream_id) {
    leased.stream_id = stream_id;
    if constexpr (is_device<Space>) {
      if (call.capturing())
        return when_graph_ends(call.stream(), [in_use = leased.in_use] { *in_use = false; });
      leased.done = call.context().events.record(call.stream());
    }
    *leased.in_use = false;
  }

  const device_state* gpu_ = nullptr;
  mutable std::mutex mutex_;
  std::list<entry> gathers_;
};

}  // namespace cubby::detail::embedding
