// Lets `to_host`, `to_device` and `copy_to` copy a matrix or a view.
#pragma once

#include <cubby/core/copy.cuh>
#include <cubby/sparse/detail/arrays.cuh>

namespace cubby::detail {

template <class T, class Index, class Space, class Offset>
struct copy_traits<csr_matrix<T, Index, Space, Offset>> {
  template <class Copier>
  static auto copy(const csr_matrix<T, Index, Space, Offset>& source, Copier& copier) {
    const auto& arrays = access::memory(source);
    return sparse::adopt<T, Index, typename Copier::to_space, Offset>(
        {copier(arrays.row_offsets), copier(arrays.column_indices), copier(arrays.values)},
        source.rows(), source.cols());
  }
};

template <class T, class Index, class Space, class Offset>
struct copy_traits<csr_view<T, Index, Space, Offset>> {
  template <class Copier>
  static auto copy(const csr_view<T, Index, Space, Offset>& source, Copier& copier) {
    if (source.base() != index_base::zero) {
      copier.call().fail(
          "a csr_matrix is zero-based; canonicalize copies a one-based view into one");
    }
    if (source.rows() != 0 && source.row_offsets().empty())
      copier.call().fail("row_offsets is null");
    return sparse::adopt<std::remove_const_t<T>, Index, typename Copier::to_space, Offset>(
        {copier(source.row_offsets()), copier(source.column_indices()), copier(source.values())},
        source.rows(), source.cols());
  }
};

}  // namespace cubby::detail
