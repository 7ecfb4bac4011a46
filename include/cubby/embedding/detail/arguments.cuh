// Checks the rows that a store's calls are given.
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

}  // namespace cubby::detail::embedding
