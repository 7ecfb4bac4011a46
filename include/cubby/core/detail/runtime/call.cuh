// A public call: its checks, its allocations, and its ranges.
#pragma once

#include <cubby/core/detail/runtime/allocation.cuh>
#include <cubby/core/detail/runtime/ranges.cuh>
#include <cubby/core/detail/runtime/stream_call.cuh>

namespace cubby::detail {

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

/// One public call in `Space`, with its device's pools. The two specialisations have the same
/// members, so code that is written against a `call` runs in both spaces.
template <class Space>
class call;

template <>
class call<host_space> : public stream_call<host_space> {
 public:
  using stream_call::stream_call;

  template <class Range>
  static bool owns(const Range&) {
    return false;
  }

  template <class T>
  static T read(const T* value) {
    return *value;
  }
};

template <>
class call<device_space> : public stream_call<device_space> {
 public:
  call(const char* name, int on_device, cuda::stream_ref on, capture rule = capture::refused)
      : stream_call(name, on_device, on, rule), context_(device_context::of(device())) {}

  [[nodiscard]] device_context& context() const { return context_; }

  /// Whether `range` is a buffer on this device, and so needs no question to the driver.
  template <class Range>
  [[nodiscard]] bool owns(const Range& range) const {
    return device_of(range) == device();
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

 private:
  device_context& context_;
};

/// A null `resource` means the default one.
template <class Space>
std::shared_ptr<allocation<Space>> make_allocation(const call<Space>& call, std::size_t bytes,
                                                   resource_ptr<Space> resource) {
  if constexpr (is_device<Space>) {
    device_context& gpu = call.context();
    if (call.capturing() && bytes != 0 && !gpu.has_memory_pools) {
      call.template fail<capture_error>(
          "needs scratch, which a graph cannot have on a device without memory pools");
    }
    if (!resource) resource = gpu.pool;
    if (call.capturing()) resource = gpu.graph_memory;
    return std::make_shared<allocation<Space>>(bytes, std::move(resource), call.stream(), gpu);
  } else {
    if (!resource) resource = shared_heap();
    return std::make_shared<allocation<Space>>(bytes, std::move(resource), call.stream(), false);
  }
}

/// A checked span over a range that a call in `Space` reads or writes.
template <class Space, class Range>
span<element_of<Range>, Space> checked_span(const call<Space>& call, const char* what,
                                            Range& range) {
  static_assert(is_device<Space> || !is_device<space_of<Range>>,
                "cubby: a host-space call cannot take device memory; call to_host first");
  auto* data = address_of(range);
  return {call.owns(range) ? data : call.device_address(what, data, std::size(range)),
          std::size(range)};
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
    static_assert(is_interchangeable<value_of<const Range>, T> || !is_contiguous<Range>,
                  "cubby: an input range has the wrong element type");
    return reinterpret_cast<const T*>(checked_span(call, what, range).data());
  }
}

/// The start of an output of `length` elements of `T`.
template <class T, class Space, class Range>
T* output_of(const call<Space>& call, const char* what, Range& range, std::size_t length) {
  static_assert(is_interchangeable<value_of<Range>, T> || !is_contiguous<Range>,
                "cubby: an output range has the wrong element type");
  static_assert(!std::is_const_v<element_of<Range>>, "cubby: an output range is const");
  call.check_length(what, std::size(range), length);
  return reinterpret_cast<T*>(checked_span(call, what, range).data());
}

/// The same, or null if the range is `none`.
template <class T, class Space, class Range>
T* optional_output([[maybe_unused]] const call<Space>& call, [[maybe_unused]] const char* what,
                   [[maybe_unused]] Range& range, [[maybe_unused]] std::size_t length) {
  if constexpr (std::is_null_pointer_v<Range>) {
    return nullptr;
  } else {
    return output_of<T>(call, what, range, length);
  }
}

/// The start of a lookup's "found" flags, or null if they are `none`.
template <class Space, class Found>
u8* flags_of([[maybe_unused]] const call<Space>& call, [[maybe_unused]] Found& found,
             [[maybe_unused]] std::size_t length) {
  if constexpr (std::is_null_pointer_v<Found>) {
    return nullptr;
  } else {
    static_assert(is_flag_range<Found>, "cubby: flags must be a range of bool or of bytes");
    return reinterpret_cast<u8*>(output_of<value_of<Found>>(call, "found", found, length));
  }
}

}  // namespace cubby::detail
