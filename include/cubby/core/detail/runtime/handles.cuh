// Owners of the CUDA runtime's streams, events and graph objects.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <cubby/core/detail/runtime/thread_state.cuh>

namespace cubby::detail {

struct stream_deleter {
  void operator()(cudaStream_t stream) const noexcept { clear_error(cudaStreamDestroy(stream)); }
};
using owned_stream = std::unique_ptr<CUstream_st, stream_deleter>;

inline owned_stream make_stream() {
  cudaStream_t stream{};
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  return owned_stream(stream);
}

/// Calls `action()` once the graph that `stream` is capturing, and every copy and instance of it,
/// has been destroyed. CUDA does that from a thread on which no CUDA call is allowed.
template <class Action>
void when_graph_ends(cudaStream_t stream, Action action) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph{};
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph), "cudaStreamGetCaptureInfo");
  auto held = std::make_unique<Action>(std::move(action));
  const auto run = [](void* given) { (*std::unique_ptr<Action>(static_cast<Action*>(given)))(); };
  cudaUserObject_t object{};
  check(cudaUserObjectCreate(&object, held.get(), run, 1, cudaUserObjectNoDestructorSync),
        "cudaUserObjectCreate");
  held.release();  // NOLINT(bugprone-unused-return-value): the user object has it
  check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
        "cudaGraphRetainUserObject");
}

/// Recycles one device's events, so that warm calls create none.
class event_pool {
 public:
  struct returner {
    event_pool* pool;
    void operator()(cudaEvent_t event) const noexcept { pool->give_back(event); }
  };
  using event = std::unique_ptr<CUevent_st, returner>;

  /// An event that completes after the work now queued on `stream`.
  event record(cudaStream_t stream) {
    event recorded(take(), returner{this});
    check(cudaEventRecord(recorded.get(), stream), "cudaEventRecord");
    return recorded;
  }

 private:
  cudaEvent_t take() {
    const std::lock_guard lock(mutex_);
    cudaEvent_t taken{};
    if (idle_.empty()) {
      if (++created_ > idle_.capacity()) idle_.reserve(2 * created_);
      check(cudaEventCreateWithFlags(&taken, cudaEventDisableTiming), "cudaEventCreate");
    } else {
      taken = idle_.back();
      idle_.pop_back();
    }
    return taken;
  }

  void give_back(cudaEvent_t returned) noexcept {
    const std::lock_guard lock(mutex_);
    idle_.push_back(returned);  // Cannot throw: take() reserved room for every event.
  }

  std::mutex mutex_;
  std::vector<cudaEvent_t> idle_;
  std::size_t created_ = 0;
};

}  // namespace cubby::detail
