#pragma once

#include <cubby/sparse/detail/dispatch/construct.cuh>
#include <cubby/sparse/detail/dispatch/copy.cuh>
#include <cubby/sparse/validate.cuh>

namespace cubby {

/// Asks `from_triplets` to leave out the triplets that have a negative index, as finite-element
/// codes give to boundary nodes.
struct skip_negative_t {
  explicit skip_negative_t() = default;
};
/// See `skip_negative_t`.
inline constexpr skip_negative_t skip_negative{};

/// A zero-based CSR matrix that owns its arrays. Its values can be changed, and its pattern cannot.
///
/// Making one waits until it is ready, and throws `capacity_error` if the shape does not fit
/// `Index` or the number of entries `Offset`.
///
/// @tparam T `float`, `double`, `__half`, `__nv_bfloat16`, an integer, or a complex type from
///     `std`, `cuda::std`, Thrust or `cuComplex.h`. Half types compute in `float`, and integers
///     modulo their range, as in SciPy.
/// @tparam Index,Offset Signed integers of 32 or 64 bits, for column indices and for row offsets.
template <class T, class Index = std::int32_t, class Space = device_space, class Offset = Index>
class csr_matrix {
  using call = detail::call<Space>;

 public:
  /// The template arguments, and what `view` and `release` return.
  using value_type = T;
  using index_type = Index;
  using offset_type = Offset;
  using space_type = Space;
  using view_type = csr_view<T, Index, Space, Offset>;
  using const_view_type = csr_view<const T, Index, Space, Offset>;
  using arrays_type = csr_arrays<T, Index, Space, Offset>;

  /// A 0 x 0 matrix with no arrays at all. Makes no CUDA call.
  csr_matrix() = default;

  /// Makes a matrix with no entries.
  csr_matrix(std::size_t rows, std::size_t cols, cuda::stream_ref stream = cudaStream_t{})
      : csr_matrix(rows, cols, resource_ptr<Space>{}, stream) {}

  /// The same with memory from `resource`.
  csr_matrix(std::size_t rows, std::size_t cols, const resource_ptr<Space>& resource,
             cuda::stream_ref stream = cudaStream_t{})
      : rows_(rows), cols_(cols) {
    const call call =
        detail::sparse::begin_construction<Index, Space>("cubby::csr_matrix", rows, cols, stream);
    memory_ = detail::sparse::allocate_arrays<arrays_type>(call, rows, 0, resource);
    call.fill_bytes(memory_.row_offsets.data(), 0, (rows + 1) * sizeof(Offset));
    call.wait();
  }

  /// Copies three contiguous ranges from either space. Rows need not be canonical.
  ///
  /// @param row_offsets `rows + 1` elements of `Offset`, which rise from 0 to the number of
  ///     entries.
  /// @param column_indices,values An `Index` and a `T` for each entry.
  /// @throws invalid_matrix For bad offsets, or a column out of range.
  template <class Offsets, class Columns, class Values>
  csr_matrix(std::size_t rows, std::size_t cols, const Offsets& row_offsets,
             const Columns& column_indices, const Values& values,
             cuda::stream_ref stream = cudaStream_t{})
      : csr_matrix(rows, cols, row_offsets, column_indices, values, resource_ptr<Space>{}, stream) {
  }

  /// The same with memory from `resource`.
  template <class Offsets, class Columns, class Values>
  csr_matrix(std::size_t rows, std::size_t cols, const Offsets& row_offsets,
             const Columns& column_indices, const Values& values,
             const resource_ptr<Space>& resource, cuda::stream_ref stream = cudaStream_t{})
      : csr_matrix(rows, cols,
                   arrays_type{copy_to<Space>(row_offsets, resource, stream),
                               copy_to<Space>(column_indices, resource, stream),
                               copy_to<Space>(values, resource, stream)},
                   stream) {}

  /// Takes three buffers without a copy, after the same checks. They stay the caller's if it
  /// throws.
  csr_matrix(std::size_t rows, std::size_t cols, arrays_type&& arrays,
             cuda::stream_ref stream = cudaStream_t{})
      : rows_(rows), cols_(cols) {
    const call call("cubby::csr_matrix", arrays.row_offsets.device(), stream);
    const std::size_t nnz = arrays.column_indices.size();
    call.check_length("row_offsets", arrays.row_offsets.size(), rows + 1);
    call.check_length("values", arrays.values.size(), nnz);
    const const_view_type given(rows, cols, nnz, arrays.row_offsets.data(),
                                arrays.column_indices.data(), arrays.values.data());
    detail::sparse::check_contents(
        call, "the matrix", detail::sparse::checked_view(call, "the matrix", given),
        detail::sparse::column_order::any, arrays.row_offsets.resource());
    memory_ = std::move(arrays);
  }

  /// Makes a canonical matrix from entries in any order. Duplicates are summed in input order.
  ///
  /// @param row_indices,column_indices Contiguous ranges of zero-based `Index`, of one length.
  ///     Unlike the constructor's arrays, they must be where `Space` can read them.
  /// @param values A contiguous range with a `T` for each triplet, likewise.
  /// @throws invalid_argument If an index is negative or past the matrix. The message names the
  ///     triplet.
  /// @throws capacity_error If duplicates add up to an integer that `T` cannot hold.
  template <class Rows, class Columns, class Values>
  static csr_matrix from_triplets(std::size_t rows, std::size_t cols, const Rows& row_indices,
                                  const Columns& column_indices, const Values& values,
                                  cuda::stream_ref stream = cudaStream_t{}) {
    return detail::sparse::from_triplets<T, Index, Space, Offset>(
        rows, cols, row_indices, column_indices, values, detail::sparse::negative_indices::refused,
        stream);
  }

  /// The same, but leaves out the triplets that have a negative index.
  template <class Rows, class Columns, class Values>
  static csr_matrix from_triplets(std::size_t rows, std::size_t cols, const Rows& row_indices,
                                  const Columns& column_indices, const Values& values,
                                  skip_negative_t, cuda::stream_ref stream = cudaStream_t{}) {
    return detail::sparse::from_triplets<T, Index, Space, Offset>(
        rows, cols, row_indices, column_indices, values, detail::sparse::negative_indices::skipped,
        stream);
  }

  /// Makes the `size` x `size` identity.
  static csr_matrix identity(std::size_t size, cuda::stream_ref stream = cudaStream_t{}) {
    return identity(size, nullptr, stream);
  }

  /// The same with memory from `resource`.
  static csr_matrix identity(std::size_t size, const resource_ptr<Space>& resource,
                             cuda::stream_ref stream = cudaStream_t{}) {
    const call call = detail::sparse::begin_construction<Index, Space>(
        "cubby::csr_matrix::identity", size, size, stream);
    return detail::sparse::make_diagonal<T, Index, Offset>(call, nullptr, size, resource);
  }

  /// Makes a square matrix with `values` on its diagonal, zeros included.
  ///
  /// @param values A contiguous range of `T` that `Space` can read.
  template <class Values>
  static csr_matrix diagonal(const Values& values, cuda::stream_ref stream = cudaStream_t{}) {
    const std::size_t size = std::size(values);
    const call call = detail::sparse::begin_construction<Index, Space>(
        "cubby::csr_matrix::diagonal", size, size, stream);
    return detail::sparse::make_diagonal<T, Index, Offset>(
        call, detail::input_of<T>(call, "values", values, size), size,
        detail::resource_of<Space>(values));
  }

  csr_matrix(csr_matrix&& other) noexcept { *this = std::move(other); }
  csr_matrix& operator=(csr_matrix&& other) noexcept {
    rows_ = std::exchange(other.rows_, 0);
    cols_ = std::exchange(other.cols_, 0);
    memory_ = std::move(other.memory_);
    return *this;
  }
  ~csr_matrix() = default;

  /// The shape, and the number of stored entries.
  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t cols() const { return cols_; }
  [[nodiscard]] std::size_t nnz() const { return memory_.column_indices.size(); }

  /// The three arrays.
  [[nodiscard]] span<const Offset, Space> row_offsets() const& {
    return memory_.row_offsets.view();
  }
  [[nodiscard]] span<const Index, Space> column_indices() const& {
    return memory_.column_indices.view();
  }
  [[nodiscard]] span<T, Space> values() & { return memory_.values.view(); }
  [[nodiscard]] span<const T, Space> values() const& { return memory_.values.view(); }

  /// For kernels, and for calls that take a view.
  [[nodiscard]] view_type view() & {
    return {rows_, cols_, nnz(), row_offsets().data(), column_indices().data(), values().data()};
  }
  [[nodiscard]] const_view_type view() const& {
    return {rows_, cols_, nnz(), row_offsets().data(), column_indices().data(), values().data()};
  }

  /// A temporary gives up its memory instead, so that the result can outlive it.
  [[nodiscard]] buffer<Offset, Space> row_offsets() && { return std::move(memory_.row_offsets); }
  [[nodiscard]] buffer<Index, Space> column_indices() && {
    return std::move(memory_.column_indices);
  }
  [[nodiscard]] buffer<T, Space> values() && { return std::move(memory_.values); }
  [[nodiscard]] csr_matrix view() && { return std::move(*this); }

  /// A const temporary cannot.
  void row_offsets() const&& = delete;
  void column_indices() const&& = delete;
  void values() const&& = delete;
  void view() const&& = delete;

  /// Hands the arrays to the caller, and leaves a 0 x 0 matrix.
  [[nodiscard]] arrays_type release() {
    rows_ = cols_ = 0;
    return std::move(memory_);
  }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.row_offsets.resource(); }
  [[nodiscard]] int device() const { return memory_.row_offsets.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<Space>(stream, memory_.row_offsets, memory_.column_indices, memory_.values);
  }

 private:
  friend struct detail::access;

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_.row_offsets);
    visit(memory_.column_indices);
    visit(memory_.values);
  }

  /// For arrays that cubby has just built.
  csr_matrix(arrays_type&& arrays, std::size_t rows, std::size_t cols)
      : rows_(rows), cols_(cols), memory_(std::move(arrays)) {}

  static_assert(sizeof(view_type) != 0);  // The view checks the types.

  std::size_t rows_ = 0;
  std::size_t cols_ = 0;
  arrays_type memory_;
};

/// A matrix in host memory.
template <class T, class Index = std::int32_t, class Offset = Index>
using host_csr_matrix = csr_matrix<T, Index, host_space, Offset>;

}  // namespace cubby
