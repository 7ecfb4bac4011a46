// Converts sorted COO row indices to CSR row offsets.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail::sparse {

struct no_op {
  CUBBY_HD void operator()(std::size_t) const {}
};

/// The first entry of a row writes that row's offset, and those of a short gap of empty rows before
/// it. Does only `fused` if `offsets` is null.
template <class Offset, class Row, class Fused>
struct mark_row_starts {
  Offset* offsets;
  const Row* sorted_rows;
  Fused fused;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto last = static_cast<u64>(sorted_rows[i]);
    const u64 first = i == 0 ? 0 : static_cast<u64>(sorted_rows[i - 1]) + 1;
    fused(i);
    if (offsets == nullptr || first > last) return;
    for (u64 row = last - first > max_marked_gap ? last : first; row <= last; ++row)
      offsets[row] = static_cast<Offset>(i);
  }
};

/// Finds by binary search each offset that is not yet written.
template <class Offset, class Row>
struct search_row_starts {
  Offset* offsets;
  const Row* sorted_rows;
  std::size_t nnz;
  bool are_marked;

  CUBBY_HD void operator()(std::size_t row) const {
    if (are_marked && offsets[row] != -1) return;
    offsets[row] = static_cast<Offset>(partition_point<4>(std::size_t{0}, nnz, [&](std::size_t i) {
      return static_cast<u64>(sorted_rows[i]) < row;
    }));
  }
};

/// If rows are few or long, a binary search for every offset is fastest. Otherwise only long gaps
/// of empty rows are searched for. `fused(entry)` runs in the same pass over the entries.
template <class Space, class Offset, class Row, class Fused = no_op>
void find_row_starts(const call<Space>& call, const Row* sorted_rows, std::size_t nnz,
                     Offset* offsets, std::size_t rows, const Fused& fused = {}) {
  const bool marks = rows > max(nnz / searched_row_length, searched_rows);
  if (marks) call.fill_bytes(offsets, 0xff, (rows + 1) * sizeof(Offset));
  for_each_index(
      call, nnz,
      mark_row_starts<Offset, Row, Fused>{marks ? offsets : nullptr, sorted_rows, fused});
  for_each_index(call, rows + 1, search_row_starts<Offset, Row>{offsets, sorted_rows, nnz, marks});
}

}  // namespace cubby::detail::sparse
