// Checks a store's arguments, and moves them to where the CPU or a kernel can reach them.
#pragma once

#include <cubby/embedding/detail/write/tiers.cuh>
#include <cubby/embedding/strided_rows.cuh>

namespace cubby::detail {

/// Equal runs of bytes at equal distances. A flat array is a single run.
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

template <class R>
inline constexpr bool is_strided = false;
template <class T>
inline constexpr bool is_strided<strided_rows<T>> = true;

/// `count` rows of `width` elements. `T` is const for an input.
template <class T, class Space, class Rows>
byte_rows rows_of(const call<Space>& call, const char* what, Rows& rows, std::size_t count,
                  std::size_t width) {
  const std::size_t bytes = width * sizeof(T);
  if constexpr (is_strided<std::remove_const_t<Rows>>) {
    static_assert(std::is_convertible_v<decltype(rows.data), T*>,
                  "cubby: rows have the wrong element type, or an output is const");
    if (rows.width != width) {
      call.fail(what, " has rows of width ", rows.width, ", but the store's width is ", width);
    }
    if (rows.rows != count)
      call.fail(what, " has ", rows.rows, " rows, but ", count, " are needed");
    if (rows.stride < width || rows.stride > largest<u32>) {
      call.fail(what, " has a stride of ", rows.stride, ", which must be from its width of ", width,
                " to ", largest<u32>);
    }
    return {byte_rows::flat(rows.data, 0).data, count, bytes, rows.stride * sizeof(T)};
  } else {
    static_assert(std::is_convertible_v<element_of<Rows>*, T*>,
                  "cubby: rows have the wrong element type, or an output is const");
    if (std::size(rows) != checked_bytes(count, width)) {
      call.fail(what, " has ", std::size(rows), " elements, but ", count, " rows of width ", width,
                " have ", count * width);
    }
    return {bytes_of<Space>(rows).data, count, bytes, bytes};
  }
}

inline void copy_rows(const call<device_space>& call, const byte_rows& to, const byte_rows& from) {
  if (to.stride == to.bytes && from.stride == from.bytes) {
    return call.copy_bytes(to.data, from.data, from.count * from.bytes);
  }
  check(cudaMemcpy2DAsync(to.data, to.stride, from.data, from.stride, from.bytes, from.count,
                          cudaMemcpyDefault, call.stream()),
        call.name());
}

/// An input where the CPU can read it, once the stream has been waited for.
class host_input_rows {
 public:
  template <class Space>
  host_input_rows(const call<Space>& call, const char* what, const byte_rows& given)
      : rows_(given) {
    if (given.count == 0) return;
    if (given.data == nullptr) call.fail(what, " is null");
    if constexpr (is_device<Space>) {
      // On some devices the CPU faults on managed memory while any kernel runs.
      const memory_kind kind = call.kind_of(given.data);
      if (kind != memory_kind::device && kind != memory_kind::managed) return;
      // The pinned pool would keep a large block for good.
      const std::size_t bytes = given.count * given.bytes;
      copy_ =
          bytes <= 256 << 20 ? staging_for<std::byte>(call, bytes) : host_buffer<std::byte>(bytes);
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

/// An argument where a kernel can reach it. Only a plain call may stand scratch in for pageable
/// memory, because copying that waits.
template <class Space>
class reachable_rows {
 public:
  reachable_rows(const call<Space>& call, const char* what, const byte_rows& given, bool plain,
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
    rows_.data = call.reach(what, given.data, given.count);
  }

  [[nodiscard]] const byte_rows& get() const { return rows_; }

  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(rows_.data);
  }

  void bring_in(const call<Space>& call) const { copy(call, rows_, given_); }
  void take_out(const call<Space>& call) const { copy(call, given_, rows_); }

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
