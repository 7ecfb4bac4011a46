// Builds canonical CSR arrays from entries in any order.
#pragma once

#include <cubby/core/detail/parallel/sorted_groups.cuh>
#include <cubby/sparse/detail/pattern.cuh>

namespace cubby::detail {

/// Gives each row that has no offset yet, marked -1, the position where it would begin.
template <class Offset, class Row>
struct fill_empty_rows {
  Offset* offsets;
  const Row* sorted_rows;
  std::size_t nnz;

  CUBBY_HD void operator()(std::size_t row) const {
    if (offsets[row] != -1) return;
    offsets[row] = static_cast<Offset>(partition_point(std::size_t{0}, nnz, [&](std::size_t i) {
      return static_cast<u64>(sorted_rows[i]) < row;
    }));
  }
};

template <class T, class Index>
struct triplets {
  const Index* rows;
  const Index* columns;
  const T* values;
  u32 column_base;

  [[nodiscard]] CUBBY_HD u64 row(u64 i) const { return static_cast<u64>(rows[i]); }
  [[nodiscard]] CUBBY_HD u64 column(u64 i) const {
    return static_cast<u64>(columns[i]) - column_base;
  }
};

template <class Triplets>
struct find_stray_triplet {
  Triplets in;
  u64 rows;
  u64 cols;
  atomic_minimum* first;

  CUBBY_HD void operator()(std::size_t i) const {
    if (in.row(i) >= rows || in.column(i) >= cols) first->update(i);
  }
};

template <class Triplets>
struct position_keys {
  Triplets in;

  [[nodiscard]] CUBBY_HD u64 high(u64 i) const { return in.row(i); }
  [[nodiscard]] CUBBY_HD u64 low(u64 i) const { return in.column(i); }
};

template <class T, class Index>
struct sum_duplicates {
  triplets<T, Index> in;
  group_view groups;
  Index* rows;
  Index* columns;
  T* values;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!groups.begins_group(i)) return;
    const u64* order = groups.order;
    const u64 entry = groups.group_at(i);
    auto total = to_number(in.values[order[i]]);
    for (std::size_t next = i + 1; groups.continues_group(next); ++next) {
      total = plus(total, to_number(in.values[order[next]]));
    }
    rows[entry] = in.rows[order[i]];
    columns[entry] = static_cast<Index>(in.column(order[i]));
    values[entry] = from_number<T>(total);
  }
};

template <class Offset, class Row>
struct mark_row_starts {
  Offset* offsets;
  const Row* sorted_rows;

  CUBBY_HD void operator()(std::size_t i) const {
    if (i == 0 || sorted_rows[i] != sorted_rows[i - 1])
      offsets[sorted_rows[i]] = static_cast<Offset>(i);
  }
};

/// Duplicates are summed in their input order, so the result is the same in every run. Waits.
template <class Offset, class Space, class T, class Index>
csr_arrays<T, Index, Space, Offset> assemble(const call<Space>& call, std::size_t rows,
                                             std::size_t cols, const triplets<T, Index>& in,
                                             std::size_t count,
                                             const resource_ptr<Space>& resource) {
  const key_widths widths{bit_width(greater(rows, 1) - 1), bit_width(greater(cols, 1) - 1)};
  sorted_groups<Space> groups(call, position_keys<triplets<T, Index>>{in}, count, widths, resource);
  const std::size_t nnz = groups.size(call);

  auto out = allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, rows, nnz, resource);
  auto sorted_rows = allocate<Index>(call, nnz, resource);
  Offset* offsets = out.row_offsets.data();
  for_each_index(call, count,
                 sum_duplicates<T, Index>{in, groups.view(), sorted_rows.data(),
                                          out.column_indices.data(), out.values.data()});
  call.fill_bytes(offsets, 0xff, (rows + 1) * sizeof(Offset));
  for_each_index(call, nnz, mark_row_starts<Offset, Index>{offsets, sorted_rows.data()});
  for_each_index(call, rows + 1, fill_empty_rows<Offset, Index>{offsets, sorted_rows.data(), nnz});
  call.wait();
  return out;
}

template <class Space, class T, class Index>
void check_triplets(const call<Space>& call, std::size_t rows, std::size_t cols,
                    const triplets<T, Index>& in, std::size_t count,
                    const resource_ptr<Space>& resource) {
  auto stray = allocate_zeroed<atomic_minimum>(call, resource);
  for_each_index(call, count, find_stray_triplet<triplets<T, Index>>{in, rows, cols, stray.data()});
  if (const atomic_minimum first = call.read(stray.data()); first.has_value()) {
    const u64 index = first.value();
    call.fail("triplet ", index, " is at (", call.read(in.rows + index), ", ",
              call.read(in.columns + index), "), outside a ", rows, " x ", cols, " matrix");
  }
}

/// A null `diagonal` stands for ones.
template <class T, class Index, class Offset>
struct write_diagonal {
  const T* diagonal;
  std::size_t size;
  Offset* offsets;
  Index* columns;
  T* values;

  CUBBY_HD void operator()(std::size_t i) const {
    offsets[i] = static_cast<Offset>(i);
    if (i == size) return;
    columns[i] = static_cast<Index>(i);
    values[i] = diagonal == nullptr ? one<T>() : diagonal[i];
  }
};

}  // namespace cubby::detail
