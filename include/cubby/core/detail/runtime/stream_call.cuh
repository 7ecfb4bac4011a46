// The checks made by every public call, without the memory pools, which a view's host members do
// not need.
#pragma once

#include <atomic>

#include <unistd.h>

#if !defined(CUBBY_DISABLE_NVTX) && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define CUBBY_DETAIL_NVTX
#endif

#include <cubby/core/detail/runtime/thread_state.cuh>

namespace cubby::detail {

/// Whether a call may run on a stream that is capturing a CUDA graph.
enum class capture : u8 { refused, allowed };

/// Where an argument's memory is. Registered host memory whose device pointer differs from its host
/// pointer counts as pageable, so that calls which can stage it do so.
enum class memory_kind : u8 { pageable, pinned, device, managed };

/// The type of an optional range that was left out.
using none = const std::nullptr_t;

/// Marks the `_async` form of a call, which does not wait and can be captured.
inline constexpr bool async = true;

/// How a public call was made, for a body that serves both of its forms.
struct call_site {
  const char* name;
  cuda::stream_ref stream;
  bool is_async = false;

  [[nodiscard]] capture rule() const { return is_async ? capture::allowed : capture::refused; }
};

/// Names a call, in a profile and in its error messages.
class named_call {
 public:
  named_call(const char* name, cuda::stream_ref stream) : name_(name), stream_(stream.get()) {
#ifdef CUBBY_DETAIL_NVTX
    nvtxRangePushA(name);
#endif
  }
  named_call(const named_call&) = delete;
  named_call& operator=(const named_call&) = delete;
  ~named_call() {
#ifdef CUBBY_DETAIL_NVTX
    nvtxRangePop();
#endif
  }

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

  template <class Error = invalid_argument, class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw Error(message(name_, ": ", parts...));
  }

  void check_length(const char* what, std::size_t length, std::size_t expected) const {
    if (length != expected) fail(what, " has ", length, " elements, but ", expected, " are needed");
  }

 private:
  const char* name_;
  cudaStream_t stream_;
};

/// Selects the device, checks the stream, and queues plain copies. Both spaces have the same
/// members.
template <class Space>
class stream_call;

template <>
class stream_call<host_space> : public named_call {
 public:
  /// The fences keep type-based alias analysis from moving the caller's accesses into a call that
  /// takes a range of `long long` as one of `long`.
  stream_call(const char* name, int /*device*/, cuda::stream_ref stream, capture = capture::refused)
      : named_call(name, stream) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ~stream_call() { std::atomic_signal_fence(std::memory_order_seq_cst); }

  [[nodiscard]] static int device() { return any_device; }
  [[nodiscard]] static bool capturing() { return false; }
  static void wait() {}

  void check_memory(const char* what, const void* data, std::size_t count) const {
    if (data == nullptr && count != 0) fail(what, " is null");
  }

  template <class T>
  T* device_address(const char* what, T* data, std::size_t count) const {
    check_memory(what, data, count);
    return data;
  }

  static void fill_bytes(void* data, int byte, std::size_t bytes) {
    if (bytes != 0) std::memset(data, byte, bytes);
  }

  static void copy_bytes(void* to, const void* from, std::size_t bytes) {
    if (bytes != 0) std::memmove(to, from, bytes);
  }
};

template <>
class stream_call<device_space> : public named_call {
 public:
  stream_call(const char* name, int device, cuda::stream_ref on, capture rule = capture::refused)
      : named_call(name, on),
        device_(device == any_device ? current_device() : device),
        guard_(device_),
        capturing_(is_capturing(stream())) {
    if (capturing_ && rule == capture::refused) {
      fail<capture_error>(
          "cannot be captured in a graph; only _async calls that write into "
          "existing outputs can");
    }
    if (!capturing_ && device_count() > 1) check_stream_device();
  }

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] bool capturing() const { return capturing_; }
  void wait() const { check(cudaStreamSynchronize(stream()), name()); }

  [[nodiscard]] static memory_kind kind_of(const void* data) {
    const cudaPointerAttributes memory = attributes_of(data);
    if (memory.type == cudaMemoryTypeDevice) return memory_kind::device;
    if (memory.type == cudaMemoryTypeManaged) return memory_kind::managed;
    const bool pinned = memory.type == cudaMemoryTypeHost && memory.devicePointer == data;
    return pinned ? memory_kind::pinned : memory_kind::pageable;
  }

  /// The address under which kernels reach `data`.
  template <class T>
  T* device_address(const char* what, T* data, std::size_t count) const {
    if (count == 0) return data;
    if (data == nullptr) fail(what, " is null");
    const cudaPointerAttributes memory = attributes_of(data);
    if (memory.type == cudaMemoryTypeUnregistered) {
      // Memory that the graph being captured will allocate is not known to the driver yet.
      if (capturing_ && !host_can_read(data)) return data;
      fail(what, " is in pageable host memory; a device call takes device or pinned memory");
    }
    if (memory.devicePointer == nullptr) {
      fail(what, " is memory of device ", memory.device, ", which device ", device_,
           " cannot reach");
    }
    return static_cast<T*>(memory.devicePointer);
  }

  /// Throws unless kernels can use `data` as it is, for a pointer that a view or a container keeps.
  void check_memory(const char* what, const void* data, std::size_t count) const {
    if (device_address(what, data, count) == data) return;
    fail(what,
         " is registered host memory that this device reaches under another address; pass "
         "the one that cudaHostGetDevicePointer gives");
  }

  void fill_bytes(void* data, int byte, std::size_t bytes) const {
    if (bytes != 0) check(cudaMemsetAsync(data, byte, bytes, stream()), name());
  }

  void copy_bytes(void* to, const void* from, std::size_t bytes) const {
    if (bytes != 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), name());
  }

 private:
  static cudaPointerAttributes attributes_of(const void* data) {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, data), "cudaPointerGetAttributes");
    return attributes;
  }

  /// Asks the operating system to read a byte, which fails cleanly where a load would fault.
  static bool host_can_read(const void* data) {
    int ends[2];
    if (pipe(ends) != 0) return true;
    const bool readable = write(ends[1], data, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return readable;
  }

  /// Before CUDA 12.8 there is no way to ask, and the launch fails instead.
  void check_stream_device() const {
#if CUDART_VERSION >= 12080
    int device = 0;
    check(cudaStreamGetDevice(stream(), &device), "cudaStreamGetDevice");
    if (device != device_) {
      fail("the stream belongs to device ", device, ", but the data to device ", device_);
    }
#endif
  }

  int device_;
  device_guard guard_;
  relaxed_capture relaxed_;
  bool capturing_;
};

}  // namespace cubby::detail
