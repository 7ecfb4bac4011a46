// Scoped wrappers around the CUDA runtime's per-thread state and handles.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <cubby/core/space.cuh>

namespace cubby::detail {

inline int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

inline int device_count() {
  static const int count = [] {
    int found = 0;
    check(cudaGetDeviceCount(&found), "cudaGetDeviceCount");
    return found;
  }();
  return count;
}

/// Makes `device` current for a scope. A failure shows in the next CUDA call.
class device_guard {
 public:
  explicit device_guard(int device) noexcept {
    int current = device;
    if (handled(cudaGetDevice(&current)) == cudaSuccess && current != device &&
        handled(cudaSetDevice(device)) == cudaSuccess) {
      previous_ = current;
    }
  }
  device_guard(const device_guard&) = delete;
  device_guard& operator=(const device_guard&) = delete;
  ~device_guard() {
    if (previous_ != any_device) handled(cudaSetDevice(previous_));
  }

 private:
  int previous_ = any_device;
};

/// For cubby's own threads, before their first CUDA call. A `device_guard` would not do: going back
/// to GPU 0 makes a context there, in every process of a multi-GPU job.
inline void bind_thread(int device) noexcept {
  int current = any_device;
  if (handled(cudaGetDevice(&current)) != cudaSuccess || current != device) {
    handled(cudaSetDevice(device));
  }
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  handled(cudaThreadExchangeStreamCaptureMode(&mode));
}

/// Lets this thread query, wait and allocate without invalidating a capture on another stream.
class relaxed_capture {
 public:
  relaxed_capture() noexcept { handled(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  relaxed_capture(const relaxed_capture&) = delete;
  relaxed_capture& operator=(const relaxed_capture&) = delete;
  ~relaxed_capture() { handled(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Whether work queued on `stream` would join a capture, or break one.
inline bool is_capturing(cudaStream_t stream) noexcept {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return handled(cudaStreamIsCapturing(stream, &status)) == cudaErrorStreamCaptureImplicit ||
         status != cudaStreamCaptureStatusNone;
}

struct stream_deleter {
  void operator()(cudaStream_t stream) const noexcept { handled(cudaStreamDestroy(stream)); }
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
