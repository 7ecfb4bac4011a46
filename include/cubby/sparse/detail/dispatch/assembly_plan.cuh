// Builds and runs an `assembly_plan`.
#pragma once

#include <cubby/sparse/detail/assembly/run_sums.cuh>

namespace cubby::detail::sparse {

template <class Index, class Space, class Offset>
struct assembly_plan_impl {
  planned_runs<Space> runs;
  std::size_t triplets = 0;

  /// Waits, and returns the matrix's pattern.
  template <class Rows, class Columns>
  auto analyse(const call<Space>& call, std::size_t rows, std::size_t cols, const Rows& row_indices,
               const Columns& column_indices) {
    triplets = std::size(row_indices);
    check_dimensions<Index>(call, rows, cols);
    const auto resource = resource_of<Space>(row_indices);
    triplet_runs<Index, Space> sorted(
        call,
        checked_positions<Index>(call, rows, cols, row_indices, column_indices,
                                 negative_indices::skipped),
        resource);
    check_entry_count<Offset>(call, sorted.nnz());
    csr_arrays<u8, Index, Space, Offset> arrays{allocate<Offset>(call, rows + 1, resource),
                                                allocate<Index>(call, sorted.nnz(), resource),
                                                {}};
    sorted.write_pattern(call, arrays.row_offsets.data(), arrays.column_indices.data(), resource);
    runs = planned_runs<Space>(call, sorted.view(), sorted.nnz(), resource);
    return arrays;
  }

  template <class In, class Out>
  void enqueue(const call<Space>& call, std::size_t nnz, const In& triplet_values,
               Out& values) const {
    using T = value_of<Out>;
    static_assert(sizeof(csr_view<T, Index, Space, Offset>) != 0);  // The view checks the types.
    const T* in = input_of<T>(call, "triplet_values", triplet_values, triplets);
    T* out = output_of<T>(call, "values", values, nnz);
    if (overlap(values, triplet_values)) call.fail("values shares memory with triplet_values");
    sum_runs(call, runs, in, out);
  }
};

}  // namespace cubby::detail::sparse
