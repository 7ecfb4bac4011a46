// Appends one row, with its jagged elements, from any thread.
#pragma once

#include <cubby/soa/detail/storage.cuh>

namespace cubby::detail::columnar {

/// Reserves `count` elements if `fits`, and clears `fits` if there are too few. The result may then
/// still hold some.
template <class Field>
CUBBY_HD extent reserve_elements([[maybe_unused]] const field_storage<Field>& column,
                                 [[maybe_unused]] std::size_t count, [[maybe_unused]] bool& fits) {
  if constexpr (is_jagged<Field>) {
    fits = fits && count <= column.capacity;
    if (!fits || count == 0) return {};
    const u64 begin = fetch_add_aggregated(column.used, static_cast<u32>(count));
    const u64 end = min(begin + count, column.capacity);
    fits = begin + count == end;
    if (begin < end) return {static_cast<u32>(begin), static_cast<u32>(end - begin)};
  }
  return {};
}

template <class Field>
CUBBY_HD void commit_elements([[maybe_unused]] const field_storage<Field>& column,
                              [[maybe_unused]] extent reserved, [[maybe_unused]] u64 row,
                              [[maybe_unused]] bool fits) {
  if constexpr (is_jagged<Field>) {
    if (fits) {
      column.extents[row] = reserved;
    } else if (reserved.size != 0) {
      // A transfer copies a dropped row's elements too, so they must not hold stale data.
      memset(static_cast<void*>(column.data + reserved.begin), 0,
             reserved.size * sizeof *column.data);
    }
  }
}

/// Returns the new row's index, or the spare row's if it does not fit. Elements are reserved first
/// and the row last, so the live rows never have a gap.
template <class... Fields, class... Lengths>
CUBBY_HD std::size_t append_row(const soa_storage<layout<Fields...>>& storage,
                                const Lengths&... lengths) {
  bool fits =
      sizeof...(Lengths) == 0 || atomic_load(&storage.counters->appended) < storage.max_rows;
  extent reserved[sizeof...(Fields) + 1]{};
  std::size_t field = 0;
  ((reserved[field++] = reserve_elements(storage.template get<Fields>(),
                                         length_for<layout<Fields...>, Fields>(lengths...), fits)),
   ...);
  const u64 row = fits ? fetch_increment(&storage.counters->appended) : storage.max_rows;
  fits = row < storage.max_rows;
  field = 0;
  (commit_elements(storage.template get<Fields>(), reserved[field++], row, fits), ...);
  if (fits) return row;
  storage.counters->drop_one();
  return storage.max_rows;
}

}  // namespace cubby::detail::columnar
