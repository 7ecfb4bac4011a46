// Makes a matrix from triplets or from a diagonal.
#pragma once

#include <cubby/sparse/detail/assembly/assemble.cuh>

namespace cubby::detail::sparse {

template <class T, class Index, class Space, class Offset, class Rows, class Columns, class Values>
csr_matrix<T, Index, Space, Offset> from_triplets(std::size_t rows, std::size_t cols,
                                                  const Rows& row_indices,
                                                  const Columns& column_indices,
                                                  const Values& values, negative_indices rule,
                                                  cuda::stream_ref stream) {
  const auto call =
      begin_construction<Index, Space>("cubby::csr_matrix::from_triplets", rows, cols, stream);
  call.check_length("column_indices", std::size(column_indices), std::size(row_indices));
  const T* in = input_of<T>(call, "values", values, std::size(row_indices));
  const auto positions =
      checked_positions<Index>(call, rows, cols, row_indices, column_indices, rule);
  return adopt(assemble<Offset>(call, positions, in, resource_of<Space>(row_indices)), rows, cols);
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

template <class T, class Index, class Offset, class Space>
csr_matrix<T, Index, Space, Offset> make_diagonal(const call<Space>& call, const T* values,
                                                  std::size_t size,
                                                  const resource_ptr<Space>& resource) {
  auto out = allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, size, size, resource);
  for_each_index(call, size + 1,
                 write_diagonal<T, Index, Offset>{values, size, out.row_offsets.data(),
                                                  out.column_indices.data(), out.values.data()});
  call.wait();
  return adopt(std::move(out), size, size);
}

}  // namespace cubby::detail::sparse
