/// A CSR matrix as kernels see it. NVRTC can compile this header.
#pragma once

#include <cubby/core/span.cuh>
#include <cubby/sparse/detail/arithmetic.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/core/buffer.cuh>
#endif

namespace cubby {

/// The number of the first row offset and the first column.
enum class index_base : std::uint8_t { zero = 0, one = 1 };

/// A CSR matrix in memory that someone else owns. The values can be changed through it unless `T`
/// is const. Making one does not read the arrays; the plain calls that read them check them.
template <class T, class Index = std::int32_t, class Space = device_space, class Offset = Index>
class csr_view {
  static_assert(detail::sparse::is_matrix_value<std::remove_const_t<T>>,
                "cubby: matrix values must be float, double, complex, half, bfloat16 or integers");
  static_assert(std::is_signed_v<Index> && std::is_signed_v<Offset> && std::is_integral_v<Index> &&
                    std::is_integral_v<Offset> && sizeof(Index) >= 4 && sizeof(Offset) >= 4,
                "cubby: column indices and row offsets must be signed integers of 32 or 64 bits");

 public:
  /// The template arguments, without const.
  using value_type = std::remove_const_t<T>;
  using index_type = Index;
  using offset_type = Offset;
  using space_type = Space;

  /// A 0 x 0 matrix.
  csr_view() = default;

  /// Refers to three arrays in `Space`. `row_offsets` has `rows + 1` elements, and the other two
  /// have `nnz`.
  CUBBY_HD csr_view(std::size_t rows, std::size_t cols, std::size_t nnz, const Offset* row_offsets,
                    const Index* column_indices, T* values, index_base base = index_base::zero)
      : rows_(rows),
        cols_(cols),
        nnz_(nnz),
        row_offsets_(row_offsets),
        column_indices_(column_indices),
        values_(values),
        base_(base) {}

  /// A view of `T` is also a view of `const T`.
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  CUBBY_HD csr_view(const csr_view<U, Index, Space, Offset>& other)
      : csr_view(other.rows(), other.cols(), other.nnz(), other.row_offsets().data(),
                 other.column_indices().data(), other.values().data(), other.base()) {}

  /// The shape, the number of stored entries, and the number of the first offset and column.
  [[nodiscard]] CUBBY_HD std::size_t rows() const { return rows_; }
  [[nodiscard]] CUBBY_HD std::size_t cols() const { return cols_; }
  [[nodiscard]] CUBBY_HD std::size_t nnz() const { return nnz_; }
  [[nodiscard]] CUBBY_HD index_base base() const { return base_; }

  /// The three arrays.
  [[nodiscard]] CUBBY_HD span<const Offset, Space> row_offsets() const {
    return {row_offsets_, row_offsets_ == nullptr ? 0 : rows_ + 1};
  }
  [[nodiscard]] CUBBY_HD span<const Index, Space> column_indices() const {
    return {column_indices_, nnz_};
  }
  [[nodiscard]] CUBBY_HD span<T, Space> values() const { return {values_, nnz_}; }

  /// Itself, so that generic code can treat owners and views alike.
  [[nodiscard]] CUBBY_HD csr_view view() const { return *this; }

 private:
  std::size_t rows_ = 0;
  std::size_t cols_ = 0;
  std::size_t nnz_ = 0;
  const Offset* row_offsets_ = nullptr;
  const Index* column_indices_ = nullptr;
  T* values_ = nullptr;
  index_base base_ = index_base::zero;
};

#ifndef __CUDACC_RTC__
/// The three arrays of a zero-based CSR matrix, as owning buffers.
template <class T, class Index = std::int32_t, class Space = device_space, class Offset = Index>
struct csr_arrays {
  buffer<Offset, Space> row_offsets;
  buffer<Index, Space> column_indices;
  buffer<T, Space> values;
};
#endif

}  // namespace cubby
