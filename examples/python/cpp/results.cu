// Frees the device arrays that CuPy, PyTorch and others were given, once no stream can use them.
//
// Those libraries do not say which streams used an array: CuPy keeps no record, and PyTorch's
// record_stream skips memory that PyTorch did not allocate. So a dropped result waits for all the
// work that its GPU had been given.
#include <algorithm>
#include <list>
#include <mutex>

#include <cudaTypedefs.h>

#include "dispatch.cuh"

namespace binding {

#ifdef __CUDACC__
namespace {

/// An event over every stream is recorded once for this many dropped bytes.
constexpr std::size_t batch_bytes = std::size_t{64} << 20;
/// Small results count as this much, which bounds their number.
constexpr std::size_t least_bytes = std::size_t{64} << 10;
/// A call waits for the other streams rather than allocate beside this many dropped bytes.
constexpr std::size_t most_bytes = std::size_t{4} << 30;

/// Lets this thread query events while another captures a graph.
class relaxed_capture {
 public:
  relaxed_capture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  relaxed_capture(const relaxed_capture&) = delete;
  relaxed_capture& operator=(const relaxed_capture&) = delete;
  ~relaxed_capture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

template <class Function>
Function driver_function(const char* name) {
  void* found = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &found, 12050, cudaEnableDefault));
  if (found == nullptr) throw cubby::error(std::string("cubby: the driver lacks ") + name);
  return reinterpret_cast<Function>(found);
}

using event = std::shared_ptr<CUevent_st>;

/// Completes after the work that is now queued on any stream of the current device.
event record_all_streams() {
  static const auto current = driver_function<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
  static const auto record = driver_function<PFN_cuCtxRecordEvent_v12050>("cuCtxRecordEvent");
  cudaEvent_t created = nullptr;
  check(cudaEventCreateWithFlags(&created, cudaEventDisableTiming));
  event recorded(created, cudaEventDestroy);
  CUcontext context = nullptr;
  CUresult status = current(&context);
  if (status == CUDA_SUCCESS) status = record(context, created);
  check(static_cast<cudaError_t>(status));  // The runtime numbers these errors as the driver does.
  return recorded;
}

/// One device's results that no array refers to any more.
class dropped_results {
 public:
  using results = std::list<std::shared_ptr<storage>>;

  /// Never destroyed, since Python drops arrays as late as it likes.
  static dropped_results& of(int device) {
    static auto* const mutex = new std::mutex;
    static auto* const all = new std::map<int, dropped_results>;
    const std::lock_guard lock(*mutex);
    return (*all)[device];
  }

  /// Runs in a destructor, perhaps during a capture, so it neither allocates nor calls CUDA.
  void add(results& result, std::size_t bytes) {
    const std::lock_guard lock(adding_);
    recent_.splice(recent_.end(), result);
    recent_bytes_ += std::max(bytes, least_bytes);
  }

  void free_idle(const place& at, bool wait) {
    const std::lock_guard lock(freeing_);
    if (batches_.empty() && !has_batch(wait)) return;
    in_space(at.device, [&](auto) {
      if (is_capturing(stream_of(at))) return;
      const relaxed_capture relaxed;
      if (has_batch(wait)) close_batch();
      for (; !batches_.empty() && oldest_is_idle(wait); batches_.pop_front()) {
        for (const auto& result : batches_.front().held) result->free_on(at);
      }
    });
  }

 private:
  struct batch {
    results held;
    std::size_t bytes = 0;
    event last_use;
  };

  /// Also true of the legacy stream while a stream that it would wait for captures.
  static bool is_capturing(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    if (cudaStreamIsCapturing(stream, &status) == cudaSuccess) {
      return status != cudaStreamCaptureStatusNone;
    }
    static_cast<void>(cudaGetLastError());
    return true;
  }

  bool has_batch(bool of_any_size) {
    const std::lock_guard lock(adding_);
    return recent_bytes_ >= (of_any_size ? 1 : batch_bytes);
  }

  void close_batch() {
    std::list<batch> closed(1);
    // A result that was dropped after the event must not join its batch.
    const std::lock_guard lock(adding_);
    closed.front().last_use = record_all_streams();
    closed.front().held.swap(recent_);
    closed.front().bytes = std::exchange(recent_bytes_, 0);
    batches_.splice(batches_.end(), closed);
  }

  bool oldest_is_idle(bool wait) const {
    std::size_t bytes = 0;
    for (const batch& each : batches_) bytes += each.bytes;
    cudaEvent_t last_use = batches_.front().last_use.get();
    const cudaError_t status =
        wait || bytes >= most_bytes ? cudaEventSynchronize(last_use) : cudaEventQuery(last_use);
    if (status == cudaErrorNotReady) return false;
    check(status);
    return true;
  }

  std::mutex adding_;
  results recent_;
  std::size_t recent_bytes_ = 0;

  std::mutex freeing_;
  std::list<batch> batches_;
};

}  // namespace

array for_any_stream(array result) {
  if (result.device == host) return result;
  result.owner->free_on({});  // The stream that made it need not outlive it.
  struct lease final : storage {
    explicit lease(const array& of)
        : dropped(dropped_results::of(of.device)),
          held{of.owner},
          bytes(of.size() * item_bytes(of.dtype)) {}
    ~lease() override { dropped.add(held, bytes); }

    dropped_results& dropped;
    dropped_results::results held;
    std::size_t bytes;
  };
  result.owner = std::make_shared<lease>(result);
  return result;
}

void free_dropped_results(const place& at, bool wait) {
  dropped_results::of(at.device).free_idle(at, wait);
}
#else
array for_any_stream(array result) { return result; }
void free_dropped_results(const place&, bool) {}
#endif

}  // namespace binding
