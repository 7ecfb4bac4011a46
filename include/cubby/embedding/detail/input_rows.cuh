// Computes a key's new weights from its rows in a write's batch: the last one, or their sum.
#pragma once

#include <cubby/core/detail/parallel/chained_groups.cuh>
#include <cubby/core/detail/parallel/staging.cuh>
#include <cubby/embedding/detail/cache/row_copy.cuh>

namespace cubby::detail::embedding {

template <class T>
struct input_rows {
  const host_staged& rows;
  const chained_groups& same_key;
  row_shape shape;

  void take_last(u32 first, std::byte* next) const {
    copy_row(shape, rows.row<std::byte>(same_key.last(first)), next);
  }

  void add_all(u32 first, const T* old, T* next) const {
    constexpr std::size_t piece = 256;
    const std::size_t width = shape.bytes() / sizeof(T);
    for (std::size_t done = 0; done < width; done += piece) {
      const std::size_t count = min(width - done, piece);
      float sums[piece];
      for (std::size_t j = 0; j < count; ++j) sums[j] = static_cast<float>(old[done + j]);
      for (u32 at = first; at != chained_groups::end; at = same_key.next(at)) {
        const T* row = rows.row<T>(at) + done;
        for (std::size_t j = 0; j < count; ++j) sums[j] += static_cast<float>(row[j]);
      }
      for (std::size_t j = 0; j < count; ++j)
        store_element(next + done + j, static_cast<T>(sums[j]));
    }
  }
};

}  // namespace cubby::detail::embedding
