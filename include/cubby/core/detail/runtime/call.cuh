// The checks and bookkeeping that surround every public call.
#pragma once

#include <unistd.h>

#if !defined(CUBBY_DISABLE_NVTX) && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define CUBBY_DETAIL_NVTX
#endif

#include <cubby/core/detail/runtime/allocation.cuh>
#include <cubby/core/detail/runtime/ranges.cuh>

namespace cubby::detail {

enum class capture : u8 { refused, allowed };

/// Where an argument lies, as a device call sees it. Registered memory that kernels reach under
/// another address counts as pageable, so that whatever can stage it does.
enum class memory_kind : u8 { pageable, pinned, device, managed };

template <class T>
using resource_result = decltype(std::declval<const T&>().resource());

/// The resource that a result inherits from `operand`: null, the default, if that is a view.
template <class Space, class T>
resource_ptr<Space> resource_of(const T& operand) {
  if constexpr (detected<resource_result, T>) {
    if constexpr (std::is_same_v<resource_result<T>, resource_ptr<Space>>)
      return operand.resource();
  }
  return nullptr;
}

template <class T>
int device_of([[maybe_unused]] const T& operand) {
  if constexpr (detected<resource_result, T> && detected<declared_space, T>) {
    return operand.device();
  } else {
    return any_device;
  }
}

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

/// One public call in `Space`. The two specialisations have the same members, so code that is
/// written against a `call` runs in both spaces.
template <class Space>
class call;

template <>
class call<host_space> : public named_call {
 public:
  call(const char* name, int /*device*/, cuda::stream_ref stream, capture = capture::refused)
      : named_call(name, stream) {}

  [[nodiscard]] static int device() { return any_device; }
  [[nodiscard]] static bool capturing() { return false; }
  static void wait() {}

  template <class Range>
  static bool owns(const Range&) {
    return false;
  }

  void check_memory(const char* what, const void* data, std::size_t count) const {
    if (data == nullptr && count != 0) fail(what, " is null");
  }

  template <class T>
  T* reach(const char* what, T* data, std::size_t count) const {
    check_memory(what, data, count);
    return data;
  }

  static void fill_bytes(void* data, int byte, std::size_t bytes) {
    if (bytes != 0) std::memset(data, byte, bytes);
  }

  static void copy_bytes(void* to, const void* from, std::size_t bytes) {
    if (bytes != 0) std::memmove(to, from, bytes);
  }

  template <class T>
  static T read(const T* value) {
    return *value;
  }

  [[nodiscard]] auto allocate(std::size_t bytes, resource_ptr<host_space> resource) const {
    if (!resource) resource = default_resource<host_space>();
    return std::make_shared<allocation<host_space>>(bytes, std::move(resource), stream(), false);
  }
};

template <>
class call<device_space> : public named_call {
 public:
  call(const char* name, int device, cuda::stream_ref on, capture rule = capture::refused)
      : named_call(name, on),
        context_(device_context::of(device)),
        guard_(context_.device),
        capturing_(is_capturing(stream())) {
    if (capturing_ && rule == capture::refused) {
      fail<capture_error>(
          "cannot be captured in a graph; only _async calls that write into "
          "existing outputs can");
    }
    if (!capturing_ && device_count() > 1) check_stream_device();
  }

  [[nodiscard]] device_context& context() const { return context_; }
  [[nodiscard]] int device() const { return context_.device; }
  [[nodiscard]] bool capturing() const { return capturing_; }
  void wait() const { check(cudaStreamSynchronize(stream()), name()); }

  /// Whether `range` is a buffer on this device, and so needs no question to the driver.
  template <class Range>
  [[nodiscard]] bool owns(const Range& range) const {
    return device_of(range) == context_.device;
  }

  [[nodiscard]] static memory_kind kind_of(const void* data) {
    const cudaPointerAttributes memory = attributes_of(data);
    if (memory.type == cudaMemoryTypeDevice) return memory_kind::device;
    if (memory.type == cudaMemoryTypeManaged) return memory_kind::managed;
    const bool pinned = memory.type == cudaMemoryTypeHost && memory.devicePointer == data;
    return pinned ? memory_kind::pinned : memory_kind::pageable;
  }

  /// The address under which kernels reach `data`.
  template <class T>
  T* reach(const char* what, T* data, std::size_t count) const {
    if (count == 0) return data;
    if (data == nullptr) fail(what, " is null");
    const cudaPointerAttributes memory = attributes_of(data);
    if (memory.type == cudaMemoryTypeUnregistered) {
      // Memory that the graph being captured will allocate is not known to the driver yet.
      if (capturing_ && !host_can_read(data)) return data;
      fail(what, " is in pageable host memory; a device call takes device or pinned memory");
    }
    if (memory.devicePointer == nullptr) {
      fail(what, " is memory of device ", memory.device, ", which device ", context_.device,
           " cannot reach");
    }
    return static_cast<T*>(memory.devicePointer);
  }

  /// For memory that a view or a container goes on pointing to.
  void check_memory(const char* what, const void* data, std::size_t count) const {
    if (reach(what, data, count) == data) return;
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

  /// Waits for the stream, and returns a value from device memory. Never runs out of memory, since
  /// a call may have changed a container by now: pinned memory only makes it faster.
  template <class T>
  T read(const T* value) const {
    const auto through = [&](void* landing) {
      copy_bytes(landing, value, sizeof(T));
      wait();
      return *static_cast<const T*>(landing);
    };
    try {
      return through(allocation<host_space>(sizeof(T), context_.pinned, stream(), false).data);
    } catch (const out_of_memory&) {
      uninitialized<T> pageable;
      return through(pageable.bytes);
    }
  }

  [[nodiscard]] auto allocate(std::size_t bytes, resource_ptr<device_space> resource) const {
    if (!resource) resource = context_.pool;
    if (capturing_ && bytes != 0 && !context_.has_memory_pools) {
      fail<capture_error>(
          "needs scratch, which a graph cannot have on a device without memory pools");
    }
    if (capturing_) resource = context_.graph_memory;
    return std::make_shared<allocation<device_space>>(bytes, std::move(resource), stream(),
                                                      context_);
  }

 private:
  static cudaPointerAttributes attributes_of(const void* data) {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, data), "cudaPointerGetAttributes");
    return attributes;
  }

  /// Asks the kernel to read a byte, which fails cleanly where a load would fault.
  static bool host_can_read(const void* data) {
    int ends[2];
    if (pipe(ends) != 0) return true;
    const bool readable = write(ends[1], data, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return readable;
  }

  void check_stream_device() const {
    int device = 0;
    check(cudaStreamGetDevice(stream(), &device), "cudaStreamGetDevice");
    if (device != context_.device) {
      fail("the stream belongs to device ", device, ", but the data to device ", context_.device);
    }
  }

  device_context& context_;
  device_guard guard_;
  relaxed_capture relaxed_;
  bool capturing_;
};

/// A checked span over a range that a call in `Space` reads or writes.
template <class Space, class Range>
span<element_of<Range>, Space> checked_span(const call<Space>& call, const char* what,
                                            Range& range) {
  static_assert(is_device<Space> || !is_device<space_of<Range>>,
                "cubby: a host-space call cannot take device memory; call to_host first");
  auto* data = address_of(range);
  return {call.owns(range) ? data : call.reach(what, data, std::size(range)), std::size(range)};
}

/// The start of an input of `length` elements of `T`: a pointer, or the user's iterator.
template <class T, class Space, class Range>
auto input_of(const call<Space>& call, const char* what, const Range& range, std::size_t length) {
  call.check_length(what, std::size(range), length);
  if constexpr (is_iterator_range<Range> && is_device<Space>) {
    return range.begin();
  } else if constexpr (is_iterator_range<Range>) {
    return host_input<decltype(range.begin())>{range.begin()};
  } else {
    static_assert(std::is_same_v<value_of<const Range>, T>,
                  "cubby: an input range has the wrong element type");
    return static_cast<const T*>(checked_span(call, what, range).data());
  }
}

/// The start of an output of `length` elements of `T`.
template <class T, class Space, class Range>
T* output_of(const call<Space>& call, const char* what, Range& range, std::size_t length) {
  static_assert(std::is_same_v<element_of<Range>, T>,
                "cubby: an output range is const or has the wrong element type");
  call.check_length(what, std::size(range), length);
  return checked_span(call, what, range).data();
}

}  // namespace cubby::detail
