// Makes row offsets from the sorted rows of the entries.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail::sparse {

struct no_other_work {
  CUBBY_HD void operator()(std::size_t) const {}
};

/// A null `offsets` marks nothing.
template <class Offset, class Row, class Also>
struct mark_row_starts {
  Offset* offsets;
  const Row* sorted_rows;
  Also also;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto last = static_cast<u64>(sorted_rows[i]);
    const u64 first = i == 0 ? 0 : static_cast<u64>(sorted_rows[i - 1]) + 1;
    also(i);
    if (offsets == nullptr || first > last) return;
    for (u64 row = last - first > longest_marked_gap ? last : first; row <= last; ++row)
      offsets[row] = static_cast<Offset>(i);
  }
};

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

/// Searching for each start is fastest if rows are few or long. Otherwise only long stretches of
/// empty rows search. `also(entry)` shares the pass over the entries.
template <class Space, class Offset, class Row, class Also = no_other_work>
void find_row_starts(const call<Space>& call, const Row* sorted_rows, std::size_t nnz,
                     Offset* offsets, std::size_t rows, const Also& also = {}) {
  const bool marks = rows > max(nnz / searched_row_length, searched_rows);
  if (marks) call.fill_bytes(offsets, 0xff, (rows + 1) * sizeof(Offset));
  for_each_index(call, nnz,
                 mark_row_starts<Offset, Row, Also>{marks ? offsets : nullptr, sorted_rows, also});
  for_each_index(call, rows + 1, search_row_starts<Offset, Row>{offsets, sorted_rows, nnz, marks});
}

}  // namespace cubby::detail::sparse
