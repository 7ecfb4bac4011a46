// Brings a whole argument to where the CPU, or a kernel, can reach it.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/memory/background_copy.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail {

/// Pitched memory, as for `cudaMemcpy2D`. A flat array is a single row.
struct byte_rows {
  std::byte* data = nullptr;
  std::size_t count = 0;
  std::size_t bytes = 0;
  std::size_t stride = 0;

  static byte_rows flat(const void* data, std::size_t bytes) {
    return {static_cast<std::byte*>(const_cast<void*>(data)), bytes == 0 ? 0U : 1U, bytes, bytes};
  }

  [[nodiscard]] byte_rows packed_at(std::byte* other) const { return {other, count, bytes, bytes}; }
};

template <class Space, class Range>
byte_rows bytes_of(Range& range) {
  static_assert(is_device<Space> || !is_device<space_of<Range>>,
                "cubby: a host-space call cannot take device memory; call to_host first");
  return byte_rows::flat(address_of(range), std::size(range) * sizeof(value_of<Range>));
}

/// It may wait.
inline void copy_rows(const call<device_space>& call, const byte_rows& to, const byte_rows& from) {
  if (to.stride == to.bytes && from.stride == from.bytes) {
    return copy_any_memory(call, {to.data, from.data, from.count * from.bytes});
  }
  check(cudaMemcpy2DAsync(to.data, to.stride, from.data, from.stride, from.bytes, from.count,
                          cudaMemcpyDefault, call.stream()),
        call.name());
}

/// An input where the CPU can read it, once the stream has been waited for.
class host_staged {
 public:
  template <class Space>
  host_staged(const call<Space>& call, const char* what, const byte_rows& given) : rows_(given) {
    if (given.count == 0) return;
    if (given.data == nullptr) call.fail(what, " is null");
    if constexpr (is_device<Space>) {
      // On some devices the CPU faults on managed memory while any kernel runs.
      const memory_kind kind = call.kind_of(given.data);
      if (kind != memory_kind::device && kind != memory_kind::managed) return;

      const std::size_t bytes = given.count * given.bytes;
      copy_ = bytes <= max_pinned_copy_bytes ? staging_for<std::byte>(call, bytes)
                                             : host_buffer<std::byte>(bytes);
      rows_ = given.packed_at(copy_.data());
      copy_rows(call, rows_, given);
    }
  }

  template <class T>
  [[nodiscard]] const T* row(std::size_t i = 0) const {
    return reinterpret_cast<const T*>(rows_.data + i * rows_.stride);
  }

 private:
  byte_rows rows_;
  host_buffer<std::byte> copy_;
};

/// An argument where a kernel can reach it. Only a plain call may copy pageable memory to scratch,
/// because that copy waits.
template <class Space>
class device_staged {
 public:
  device_staged(const call<Space>& call, const char* what, const byte_rows& given, bool plain,
                [[maybe_unused]] const resource_ptr<Space>& resource)
      : given_(given), rows_(given) {
    if constexpr (is_device<Space>) {
      if (plain && given.count != 0 && given.data != nullptr &&
          call.kind_of(given.data) == memory_kind::pageable) {
        scratch_ = allocate<std::byte>(call, given.count * given.bytes, resource);
        rows_ = given.packed_at(scratch_.data());
        return;
      }
    }
    rows_.data = call.device_address(what, given.data, given.count);
  }

  [[nodiscard]] const byte_rows& get() const { return rows_; }

  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(rows_.data);
  }

  void copy_in(const call<Space>& call) const { copy(call, rows_, given_); }
  void copy_out(const call<Space>& call) const { copy(call, given_, rows_); }

 private:
  void copy([[maybe_unused]] const call<Space>& call, [[maybe_unused]] const byte_rows& to,
            [[maybe_unused]] const byte_rows& from) const {
    if constexpr (is_device<Space>) {
      if (!scratch_.empty()) copy_rows(call, to, from);
    }
  }

  byte_rows given_;
  byte_rows rows_;
  buffer<std::byte, Space> scratch_;
};

}  // namespace cubby::detail
