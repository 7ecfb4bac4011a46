// Builds canonical CSR arrays from entries in any order.
#pragma once

#include <cubby/core/detail/parallel/scan.cuh>
#include <cubby/core/detail/parallel/sort.cuh>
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
  least_offer* first;

  CUBBY_HD void operator()(std::size_t i) const {
    if (in.row(i) >= rows || in.column(i) >= cols) first->offer(i);
  }
};

/// A sort key is the row above `column_bits` bits of the column. If both do not fit 64 bits, a
/// first round sorts by column alone, and a second by row.
template <class Triplets>
struct make_triplet_keys {
  Triplets in;
  u64* keys;
  u64* order;
  int column_bits;
  bool first_round;
  bool with_rows;

  CUBBY_HD void operator()(std::size_t i) const {
    if (first_round) order[i] = i;
    keys[i] = (with_rows ? in.row(order[i]) << column_bits : 0) | (first_round ? in.column(i) : 0);
  }
};

/// `heads[i]` becomes 1 where a new position begins in sorted order.
template <class Triplets>
struct flag_heads {
  Triplets in;
  const u64* keys;
  const u64* order;
  u64* heads;
  std::size_t count;
  bool keys_are_whole;

  CUBBY_HD void operator()(std::size_t i) const {
    const bool head =
        i != count && (i == 0 || keys[i] != keys[i - 1] ||
                       (!keys_are_whole && in.column(order[i]) != in.column(order[i - 1])));
    heads[i] = head ? 1 : 0;
  }
};

template <class T, class Index>
struct sum_duplicates {
  triplets<T, Index> in;
  const u64* order;
  const u64* heads_before;
  std::size_t count;
  Index* rows;
  Index* columns;
  T* values;

  CUBBY_HD void operator()(std::size_t i) const {
    const u64 entry = heads_before[i];
    if (heads_before[i + 1] == entry) return;
    auto total = to_number(in.values[order[i]]);
    for (std::size_t next = i + 1; next < count && heads_before[next + 1] == entry + 1; ++next) {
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
  using input = triplets<T, Index>;
  auto keys = allocate<u64>(call, count, resource);
  auto order = allocate<u64>(call, count, resource);
  const int column_bits = bit_width(greater(cols, 1) - 1);
  const int row_bits = bit_width(greater(rows, 1) - 1);
  const bool whole = row_bits + column_bits <= 64;
  for_each_index(call, count,
                 make_triplet_keys<input>{in, keys.data(), order.data(), column_bits, true, whole});
  sort_pairs(call, keys, order, column_bits + (whole ? row_bits : 0));
  if (!whole) {
    for_each_index(call, count,
                   make_triplet_keys<input>{in, keys.data(), order.data(), 0, false, true});
    sort_pairs(call, keys, order, row_bits);
  }

  auto heads = allocate<u64>(call, count + 1, resource);
  for_each_index(call, count + 1,
                 flag_heads<input>{in, keys.data(), order.data(), heads.data(), count, whole});
  keys = {};
  exclusive_sum(call, heads.data(), count + 1, resource);
  const std::size_t nnz = call.read(heads.data() + count);

  auto out = allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, rows, nnz, resource);
  auto sorted_rows = allocate<Index>(call, nnz, resource);
  Offset* offsets = out.row_offsets.data();
  for_each_index(call, count,
                 sum_duplicates<T, Index>{in, order.data(), heads.data(), count, sorted_rows.data(),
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
  auto stray = allocate_zeroed<least_offer>(call, resource);
  for_each_index(call, count, find_stray_triplet<triplets<T, Index>>{in, rows, cols, stray.data()});
  if (const least_offer first = call.read(stray.data()); first.exists()) {
    const u64 index = first.get();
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
