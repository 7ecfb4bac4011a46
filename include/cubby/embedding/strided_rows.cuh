#pragma once

#include <cstddef>

namespace cubby {

/// Rows that are not packed, such as some columns of a wider matrix. Row `i` has `width` elements
/// from `data + i * stride` on.
template <class T>
struct strided_rows {
  /// Refers to the rows. A call that takes them throws `invalid_argument` unless `width` is the
  /// store's, and `stride`, in elements, is from `width` to 2^32 - 1.
  strided_rows(T* data, std::size_t rows, std::size_t width, std::size_t stride)
      : data(data), rows(rows), width(width), stride(stride) {}

  /// The first row, the number of rows, and two counts of elements.
  T* data;
  std::size_t rows;
  std::size_t width;
  std::size_t stride;
};

}  // namespace cubby
