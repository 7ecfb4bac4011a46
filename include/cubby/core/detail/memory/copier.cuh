// The machinery behind deep copies. A container joins in by specialising `copy_traits`.
#pragma once

#include <cubby/core/detail/memory/background_copy.cuh>
#include <cubby/core/transfer.cuh>

namespace cubby::detail {

/// Queues the arrays of one deep copy, and keeps both ends allocated until it is over.
template <class From, class To>
class copier {
 public:
  using from_space = From;
  using to_space = To;
  /// Only a copy from the host to the host can do without CUDA.
  using call_space = std::conditional_t<std::is_same_v<From, host_space> && !is_device<To>,
                                        host_space, device_space>;

  template <class Source>
  copier(const call_site& site, const Source& source, resource_ptr<To> resource)
      : call_(site.name, device_of(source), site.stream),
        resource_(std::move(resource)),
        waits_(!site.is_async) {
    if (!resource_) resource_ = resource_of<To>(source);
    if constexpr (is_device<call_space> && !is_device<To>) {
      if (!resource_) resource_ = call_.context().pinned;
    }
  }
  copier(const copier&) = delete;
  copier& operator=(const copier&) = delete;

  ~copier() {
    if constexpr (is_device<call_space>) {
      // After an exception, copies may still be running into memory that is about to be freed.
      if (!held_.empty()) clear_error(cudaStreamSynchronize(call_.stream()));
    }
  }

  [[nodiscard]] const detail::call<call_space>& call() const { return call_; }
  /// Whether this is a plain call, which throws what its source could not report.
  [[nodiscard]] bool waits() const { return waits_; }

  template <class T>
  buffer<T, To> allocate(std::size_t size) {
    buffer<T, To> result = [&] {
      if constexpr (is_device<To>) {
        return detail::allocate<T>(call_, size, resource_);
      } else {
        return detail::allocate<T>(detail::call<To>(call_.name(), any_device, call_.stream()), size,
                                   resource_);
      }
    }();
    hold(result);
    return result;
  }

  template <class T, class Space>
  void hold(const buffer<T, Space>& owner) {
    if constexpr (is_device<call_space>) held_.emplace_back(access::memory(owner));
  }

  /// Memory that cubby does not own is the user's to keep alive.
  template <class Range>
  void hold(const Range&) {}

  /// Whether a kernel can write to a result.
  template <class T>
  [[nodiscard]] bool reaches(const buffer<T, To>& result) const {
    if constexpr (is_device<To>) {
      return true;
    } else {
      return resource_ == call_.context().pinned || result.empty() ||
             call_.kind_of(result.data()) != memory_kind::pageable;
    }
  }

  /// Queues a copy of a contiguous range into a new buffer.
  template <class Range>
  buffer<value_of<const Range>, To> operator()(const Range& range) {
    using T = value_of<const Range>;
    if constexpr (is_device<From>)
      call_.device_address("source", address_of(range), std::size(range));
    if (address_of(range) == nullptr && std::size(range) != 0) call_.fail("source is null");
    hold(range);
    buffer<T, To> result = allocate<T>(std::size(range));
    const byte_copy copy{result.data(), address_of(range), result.size() * sizeof(T)};
    waits_ ? copy_any_memory(call_, copy) : call_.copy_bytes(copy.to, copy.from, copy.bytes);
    return result;
  }

  void wait() {
    call_.wait();
    held_.clear();
  }

  template <class T>
  transfer<T> finish_later(T result) {
    auto boxed = std::make_shared<T>(std::move(result));
    auto& service = completion_service<>::instance();
    std::unique_ptr<completion> done;
    if constexpr (is_device<call_space>) {
      done = std::make_unique<stream_completion>(service, call_.context(), call_.stream(), held_);
    } else {
      done = std::make_unique<completion>(service);
    }
    return access::make<transfer<T>>(std::move(boxed), std::move(done));
  }

 private:
  detail::call<call_space> call_;
  resource_ptr<To> resource_;
  bool waits_;
  held_memory held_;
};

/// How to copy a `Source`. The primary template serves contiguous ranges.
template <class Source>
struct copy_traits {
  template <class Copier>
  static auto copy(const Source& source, Copier& copier) {
    return copier(source);
  }
};

template <class To, class Source>
auto copy_now(const char* name, const Source& source, resource_ptr<To> resource,
              cuda::stream_ref stream) {
  copier<space_of<Source>, To> queue({name, stream}, source, std::move(resource));
  auto result = copy_traits<Source>::copy(source, queue);
  queue.wait();
  return result;
}

}  // namespace cubby::detail
