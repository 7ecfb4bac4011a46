// Checks a matrix's arrays as an operand, and allocates those of a result.
#pragma once

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/sparse/view.cuh>

namespace cubby {
template <class T, class Index, class Space, class Offset>
class csr_matrix;
}

namespace cubby::detail::sparse {

template <class Matrix>
using declared_offset = typename Matrix::offset_type;

template <class Matrix>
struct require_matrix : std::true_type {
  static_assert(detected<declared_offset, Matrix>,
                "cubby: expected a csr_matrix or a csr_view, which may be inside transposed()");
};

template <class Matrix, bool = require_matrix<Matrix>::value>
using matrix_like = csr_matrix<typename Matrix::value_type, typename Matrix::index_type,
                               typename Matrix::space_type, typename Matrix::offset_type>;

template <class Matrix>
using const_view_of = csr_view<const typename Matrix::value_type, typename Matrix::index_type,
                               typename Matrix::space_type, typename Matrix::offset_type>;

template <class Matrix>
using arrays_of = csr_arrays<typename Matrix::value_type, typename Matrix::index_type,
                             typename Matrix::space_type, typename Matrix::offset_type>;

template <class Index>
void check_dimensions(const named_call& call, std::size_t rows, std::size_t cols) {
  // Rows count too, since a transpose turns them into columns.
  if (!fits<Index>(rows) || !fits<Index>(cols)) {
    call.fail<capacity_error>("a ", rows, " x ", cols, " matrix is too large for ",
                              8 * sizeof(Index), "-bit indices");
  }
}

/// Begins a call that makes a matrix. A bad shape is reported before any CUDA call.
template <class Index, class Space>
call<Space> begin_construction(const char* name, std::size_t rows, std::size_t cols,
                               cuda::stream_ref stream) {
  check_dimensions<Index>(named_call(name, stream), rows, cols);
  return {name, any_device, stream};
}

template <class Offset>
void check_entry_count(const named_call& call, std::size_t nnz) {
  if (!fits<Offset>(nnz)) {
    call.fail<capacity_error>(nnz, " entries overflow ", 8 * sizeof(Offset),
                              "-bit row offsets; use a 64-bit Offset type");
  }
}

/// Returns a view of `matrix`, after checking its shape and its pointers. Does not read the arrays.
template <class Space, class Matrix>
const_view_of<Matrix> checked_view(const call<Space>& call, const char* name,
                                   const Matrix& matrix) {
  static_assert(std::is_same_v<Space, typename Matrix::space_type>,
                "cubby: the operands must be in the same space");
  const const_view_of<Matrix> view = matrix.view();
  check_dimensions<typename Matrix::index_type>(call, view.rows(), view.cols());
  check_entry_count<typename Matrix::offset_type>(call, view.nnz());
  if (view.nnz() != 0 && (view.rows() == 0 || view.cols() == 0)) {
    call.fail(name, " is ", view.rows(), " x ", view.cols(), " but has ", view.nnz(), " entries");
  }
  if (call.owns(matrix)) return view;
  try {
    call.check_memory("row_offsets", view.row_offsets().data(), view.rows());
    call.check_memory("column_indices", view.column_indices().data(), view.nnz());
    call.check_memory("values", view.values().data(), view.nnz());
  } catch (const invalid_argument& error) {
    throw invalid_argument(message(error.what(), " (in ", name, ")"));
  }
  return view;
}

/// Uninitialised arrays for a result.
template <class Arrays, class Space>
Arrays allocate_arrays(const call<Space>& call, std::size_t rows, std::size_t nnz,
                       const non_deduced<resource_ptr<Space>>& resource) {
  using Offset = typename decltype(Arrays::row_offsets)::value_type;
  check_entry_count<Offset>(call, nnz);
  return {allocate<Offset>(call, rows + 1, resource),
          allocate<typename decltype(Arrays::column_indices)::value_type>(call, nnz, resource),
          allocate<typename decltype(Arrays::values)::value_type>(call, nnz, resource)};
}

/// Wraps arrays that cubby has just built, without checking them.
template <class T, class Index, class Space, class Offset>
csr_matrix<T, Index, Space, Offset> adopt(csr_arrays<T, Index, Space, Offset>&& arrays,
                                          std::size_t rows, std::size_t cols) {
  return access::make<csr_matrix<T, Index, Space, Offset>>(std::move(arrays), rows, cols);
}

/// Unlike a temporary span, a temporary container takes its elements with it.
template <class Range>
inline constexpr bool is_temporary_container =
    !std::is_lvalue_reference_v<Range> &&
    (!std::is_trivially_destructible_v<Range> || std::is_aggregate_v<Range>);

}  // namespace cubby::detail::sparse
