// The CUDA runtime's per-thread state: the current device, and the capture mode.
#pragma once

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
    if (clear_error(cudaGetDevice(&current)) == cudaSuccess && current != device &&
        clear_error(cudaSetDevice(device)) == cudaSuccess) {
      previous_ = current;
    }
  }
  device_guard(const device_guard&) = delete;
  device_guard& operator=(const device_guard&) = delete;
  ~device_guard() {
    if (previous_ != any_device) clear_error(cudaSetDevice(previous_));
  }

 private:
  int previous_ = any_device;
};

/// For cubby's own threads, before their first CUDA call. A `device_guard` would not do: going back
/// to GPU 0 makes a context there, in every process of a multi-GPU job.
inline void bind_thread(int device) noexcept {
  int current = any_device;
  if (clear_error(cudaGetDevice(&current)) != cudaSuccess || current != device) {
    clear_error(cudaSetDevice(device));
  }
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  clear_error(cudaThreadExchangeStreamCaptureMode(&mode));
}

/// Lets this thread query, wait and allocate without invalidating a capture on another stream.
class relaxed_capture {
 public:
  relaxed_capture() noexcept { clear_error(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  relaxed_capture(const relaxed_capture&) = delete;
  relaxed_capture& operator=(const relaxed_capture&) = delete;
  ~relaxed_capture() { clear_error(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Whether work queued on `stream` would join a capture, or break one.
inline bool is_capturing(cudaStream_t stream) noexcept {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return clear_error(cudaStreamIsCapturing(stream, &status)) == cudaErrorStreamCaptureImplicit ||
         status != cudaStreamCaptureStatusNone;
}

}  // namespace cubby::detail
