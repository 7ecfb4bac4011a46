// Checks and stages the rows that a store's calls are given.
#pragma once

#include <cubby/core/detail/parallel/staging.cuh>
#include <cubby/embedding/strided_rows.cuh>

namespace cubby::detail::embedding {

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
    if (rows.stride < width || rows.stride > max_value<u32>) {
      call.fail(what, " has a stride of ", rows.stride, ", which must be from its width of ", width,
                " to ", max_value<u32>);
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

/// Rows in any memory, which kernels read a slice at a time. Only the constructor allocates.
template <class Space>
class sliced_rows {
 public:
  sliced_rows(const call<Space>& call, const char* what, const byte_rows& given, std::size_t slice,
              [[maybe_unused]] const resource_ptr<Space>& resource)
      : given_(given), slice_(slice) {
    if constexpr (is_device<Space>) {
      if (given.count != 0 && given.data != nullptr &&
          call.kind_of(given.data) == memory_kind::pageable) {
        scratch_ = allocate<std::byte>(call, min(slice, given.count) * given.bytes, resource);
        return;
      }
    }
    given_.data = call.device_address(what, given.data, given.count);
  }

  byte_rows slice([[maybe_unused]] const call<Space>& call, std::size_t first) {
    const byte_rows part{given_.data + first * given_.stride, min(slice_, given_.count - first),
                         given_.bytes, given_.stride};
    if constexpr (is_device<Space>) {
      if (!scratch_.empty()) {
        copy_rows(call, part.packed_at(scratch_.data()), part);
        return part.packed_at(scratch_.data());
      }
    }
    return part;
  }

 private:
  byte_rows given_;
  std::size_t slice_;
  buffer<std::byte, Space> scratch_;
};

}  // namespace cubby::detail::embedding
