// Lends gather jobs to lookups. A job is free again for its last stream at once, for other streams
// when that lookup has run, and after a capture when the graph has been destroyed.
#pragma once

#include <list>

#include <cubby/embedding/detail/lookup/gather.cuh>

namespace cubby::detail {

template <class Key, class Space>
class gather_lanes {
  /// Stands in for an event in the host space, which must not need the CUDA runtime.
  using event = std::conditional_t<is_device<Space>, event_pool::event, std::nullptr_t>;

  struct lane {
    std::unique_ptr<gather_job<Key>> job;
    /// Shared with a graph, which may outlive the store.
    std::shared_ptr<std::atomic<bool>> taken;
    u64 stream_id;
    event done;
  };

 public:
  gather_lanes() = default;
  gather_lanes(const gather_lanes&) = delete;
  gather_lanes& operator=(const gather_lanes&) = delete;

  ~gather_lanes() {
    if constexpr (is_device<Space>) {
      const relaxed_capture relaxed;
      for (const lane& each : lanes_) {
        if (each.done) handled(cudaEventSynchronize(each.done.get()));
      }
    }
  }

  [[nodiscard]] std::size_t bytes() const {
    const std::lock_guard lock(mutex_);
    std::size_t total = 0;
    for (const lane& each : lanes_) total += each.job->bytes();
    return total;
  }

  /// Calls `queue(job)` with a job of at least `room` rows. `make_job()` supplies a new one.
  template <class MakeJob, class Queue>
  void lend(const call<Space>& call, std::size_t room, const MakeJob& make_job,
            const Queue& queue) {
    const u64 stream_id = id_of(call);
    lane* mine = take(room, stream_id);
    if (mine == nullptr) {
      lane made{make_job(), std::make_shared<std::atomic<bool>>(true), no_stream, {}};
      const std::lock_guard lock(mutex_);
      mine = &lanes_.emplace_back(std::move(made));
    }
    try {
      queue(*mine->job);
    } catch (...) {
      give_back(call, *mine, stream_id);
      throw;
    }
    give_back(call, *mine, stream_id);
  }

 private:
  static constexpr u64 no_stream = largest<u64>;

  static u64 id_of([[maybe_unused]] const call<Space>& call) {
    u64 id = no_stream;
    if constexpr (is_device<Space>) {
      if (!call.capturing()) check(cudaStreamGetId(call.stream(), &id), call.name());
    }
    return id;
  }

  static bool has_run([[maybe_unused]] const lane& each) {
    if constexpr (is_device<Space>) {
      return !each.done || cudaEventQuery(each.done.get()) == cudaSuccess;
    } else {
      return true;
    }
  }

  lane* take(std::size_t room, u64 stream_id) {
    const std::lock_guard lock(mutex_);
    for (lane& each : lanes_) {
      if (*each.taken || each.job->room() < room) continue;
      if ((stream_id == no_stream || each.stream_id != stream_id) && !has_run(each)) continue;
      *each.taken = true;
      return &each;
    }
    // The idle ones are too small, and the new one will do their work.
    lanes_.remove_if([](const lane& each) { return !*each.taken && has_run(each); });
    return nullptr;
  }

  static void give_back([[maybe_unused]] const call<Space>& call, lane& mine, u64 stream_id) {
    mine.stream_id = stream_id;
    if constexpr (is_device<Space>) {
      if (call.capturing()) return leave_to_graph(call, mine);
      mine.done = call.context().events.record(call.stream());
    }
    *mine.taken = false;
  }

  static void leave_to_graph(const call<Space>& call, const lane& mine) {
    using flag = std::shared_ptr<std::atomic<bool>>;
    const auto release = [](void* held) {
      **std::unique_ptr<flag>(static_cast<flag*>(held)) = false;
    };
    cudaStreamCaptureStatus status{};
    cudaGraph_t graph{};
    check(cudaStreamGetCaptureInfo(call.stream(), &status, nullptr, &graph), call.name());
    cudaUserObject_t object{};
    check(cudaUserObjectCreate(&object, new flag(mine.taken), release, 1,
                               cudaUserObjectNoDestructorSync),
          call.name());
    check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove), call.name());
  }

  mutable std::mutex mutex_;
  std::list<lane> lanes_;
};

}  // namespace cubby::detail
