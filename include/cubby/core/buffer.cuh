#pragma once

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/core/detail/runtime/call.cuh>
#include <cubby/core/resource.cuh>

namespace cubby {

/// An uninitialised array that owns its memory. It allocates and frees in the order of its stream,
/// which must outlive it.
template <class T, class Space = device_space>
class buffer {
  static_assert(detail::require_copyable<T>() && detail::require_space<Space>());
  using allocation = detail::allocation<Space>;

 public:
  /// The template arguments.
  using value_type = T;
  using space_type = Space;

  /// An empty buffer. Makes no CUDA call.
  buffer() = default;

  /// Allocates `size` uninitialised elements from the default resource, without waiting. They are
  /// usable in the order of the stream.
  explicit buffer(std::size_t size, cuda::stream_ref stream = cudaStream_t{})
      : buffer(size, resource_ptr<Space>{}, stream) {}

  /// The same from `resource`, or from the default one if that is null.
  buffer(std::size_t size, resource_ptr<Space> resource, cuda::stream_ref stream = cudaStream_t{})
      : buffer(detail::call<Space>("cubby::buffer", detail::any_device, stream), size,
               std::move(resource)) {
    set_stream(stream);
  }

  buffer(buffer&& other) noexcept { swap(other); }
  buffer& operator=(buffer&& other) noexcept {
    buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~buffer() { allocation::release(std::move(memory_)); }

  /// Exchanges memory, resource and stream.
  void swap(buffer& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  /// As for `std::vector`.
  [[nodiscard]] T* data() { return data_; }
  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  /// The number of elements that the allocation has room for.
  [[nodiscard]] std::size_t capacity() const {
    if (data_ == nullptr) return 0;
    const auto* end = static_cast<const std::byte*>(memory_->data) + memory_->bytes;
    return (end - reinterpret_cast<const std::byte*>(data_)) / sizeof(T);
  }

  /// The elements as a span, to pass to a kernel or to take a part of. A temporary has no view.
  [[nodiscard]] span<T, Space> view() & { return {data_, size_}; }
  [[nodiscard]] span<const T, Space> view() const& { return {data_, size_}; }
  void view() const&& = delete;

  /// As for `span`: on the host, reading device elements throws.
  [[nodiscard]] auto begin() { return view().begin(); }
  [[nodiscard]] auto begin() const { return view().begin(); }
  [[nodiscard]] auto end() { return view().end(); }
  [[nodiscard]] auto end() const { return view().end(); }
  T& operator[](std::size_t index) { return view()[index]; }
  const T& operator[](std::size_t index) const { return view()[index]; }

  /// Drops the elements from `size` on. The memory stays.
  void truncate(std::size_t size) { size_ = detail::min(size_, size); }

  /// The resource that the memory came from; null if there has never been any.
  [[nodiscard]] resource_ptr<Space> resource() const {
    return memory_ ? memory_->resource : nullptr;
  }

  /// The device that holds the memory, or -1.
  [[nodiscard]] int device() const { return memory_ ? memory_->device() : detail::any_device; }

  /// The stream on which the memory will be freed.
  [[nodiscard]] cuda::stream_ref stream() const {
    return memory_ ? memory_->stream : cudaStream_t{};
  }

  /// Frees on `stream` instead. The caller orders it after the work on the old stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    if (!memory_) return;
    memory_->stream = stream.get();
    if constexpr (!detail::is_device<Space>) memory_->ordered = true;
  }

 private:
  friend struct detail::access;

  buffer(const detail::call<Space>& call, std::size_t size, resource_ptr<Space> resource)
      : memory_(detail::make_allocation(call, detail::checked_bytes(size, sizeof(T)),
                                        std::move(resource))),
        data_(static_cast<T*>(memory_->data)),
        size_(size) {}

  buffer(std::shared_ptr<allocation> memory, span<T, Space> part)
      : memory_(std::move(memory)), data_(part.data()), size_(part.size()) {}

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(*this);
  }

  std::shared_ptr<allocation> memory_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

/// A buffer in host memory, which is pinned if its resource is.
template <class T>
using host_buffer = buffer<T, host_space>;

namespace detail {

/// A second owner of a buffer's memory, with no elements.
template <class T, class Space>
buffer<std::byte, Space> share(const buffer<T, Space>& owner) {
  buffer<std::byte, Space> second;
  access::memory(second) = access::memory(owner);
  return second;
}

/// Takes over `owner`'s memory, with `part` of it as the elements. An accessor of a temporary
/// returns this in place of a span.
template <class T, class U, class Space>
auto keep(buffer<T, Space>&& owner, span<U, Space> part) {
  using value = std::remove_const_t<U>;
  buffer<T, Space> taken = std::move(owner);
  return access::make<buffer<value, Space>>(
      std::move(access::memory(taken)),
      span<value, Space>(const_cast<value*>(part.data()), part.size()));
}

/// A buffer for a result or for scratch, inside a call that has already made its checks.
template <class T, class Space>
buffer<T, Space> allocate(const call<Space>& call, std::size_t size,
                          non_deduced<resource_ptr<Space>> resource) {
  return access::make<buffer<T, Space>>(call, size, std::move(resource));
}

/// Scratch for one `T`, whose bytes are queued to be zero.
template <class T, class Space>
buffer<T, Space> allocate_zeroed(const call<Space>& call,
                                 non_deduced<resource_ptr<Space>> resource) {
  auto one = allocate<T>(call, 1, std::move(resource));
  call.fill_bytes(one.data(), 0, sizeof(T));
  return one;
}

/// Host memory that the call's space can reach: pinned for the device.
template <class Space>
resource_ptr<host_space> staging_resource([[maybe_unused]] const call<Space>& call) {
  if constexpr (is_device<Space>) {
    return call.context().pinned;
  } else {
    return default_resource<host_space>();
  }
}

/// A buffer of such memory, freed in the order of the call's stream.
template <class T, class Space>
host_buffer<T> staging_for(const call<Space>& call, std::size_t size) {
  return {size, staging_resource(call), call.stream()};
}

/// Rebinds a container's buffers. Host containers ignore streams.
template <class Space, class... Buffers>
void set_streams([[maybe_unused]] cuda::stream_ref stream, [[maybe_unused]] Buffers&... buffers) {
  if constexpr (is_device<Space>) (buffers.set_stream(stream), ...);
}

}  // namespace detail
}  // namespace cubby
