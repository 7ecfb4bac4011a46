#pragma once

#include <cubby/sparse/detail/dispatch/pending.cuh>
#include <cubby/sparse/matrix.cuh>

namespace cubby {

/// Room for the result of `geam_async`. It is not a matrix yet: its entry count is on the device,
/// and every way to learn it on the host takes a stream and waits.
template <class T, class Index = std::int32_t, class Space = device_space, class Offset = Index>
class pending_csr {
  using call = detail::call<Space>;

 public:
  /// The template arguments.
  using value_type = T;
  using index_type = Index;
  using offset_type = Offset;
  using space_type = Space;

  /// Allocates room for `capacity` entries, and waits. `a.nnz() + b.nnz()` is always enough.
  ///
  /// @throws capacity_error If the shape does not fit `Index`, or the capacity `Offset`.
  pending_csr(std::size_t rows, std::size_t cols, std::size_t capacity,
              cuda::stream_ref stream = cudaStream_t{})
      : pending_csr(rows, cols, capacity, resource_ptr<Space>{}, stream) {}

  /// The same with memory from `resource`.
  pending_csr(std::size_t rows, std::size_t cols, std::size_t capacity,
              const resource_ptr<Space>& resource, cuda::stream_ref stream = cudaStream_t{})
      : memory_{rows, cols} {
    const call call("cubby::pending_csr", detail::any_device, stream);
    detail::sparse::check_dimensions<Index>(call, rows, cols);
    auto& owned = memory_.owned =
        detail::sparse::allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, rows, capacity,
                                                                             resource);
    memory_.init(
        call, resource,
        {owned.row_offsets.data(), owned.column_indices.data(), owned.values.data(), capacity, 0});
  }

  /// The same over the caller's arrays, which must outlive it.
  ///
  /// @param row_offsets Room for `rows + 1` offsets that `Space` can reach.
  /// @param column_indices,values Room for `capacity` elements each, likewise.
  /// @param base The number of the first offset and column that `geam_async` writes.
  pending_csr(std::size_t rows, std::size_t cols, std::size_t capacity, Offset* row_offsets,
              Index* column_indices, T* values, index_base base = index_base::zero,
              cuda::stream_ref stream = cudaStream_t{})
      : memory_{rows, cols} {
    const call call("cubby::pending_csr", detail::any_device, stream);
    const auto first = static_cast<detail::u32>(base);
    detail::sparse::check_dimensions<Index>(call, rows, cols);
    detail::sparse::check_entry_count<Offset>(call, capacity + first);
    call.check_memory("row_offsets", row_offsets, rows + 1);
    call.check_memory("column_indices", column_indices, capacity);
    call.check_memory("values", values, capacity);
    memory_.init(call, nullptr, {row_offsets, column_indices, values, capacity, first});
  }

  /// The shape of the sum, and the entries that there is room for.
  [[nodiscard]] std::size_t rows() const { return memory_.rows; }
  [[nodiscard]] std::size_t cols() const { return memory_.cols; }
  [[nodiscard]] std::size_t capacity() const { return memory_.out.capacity; }

  /// For kernels that follow on the stream. If there was too little room, the arrays hold the first
  /// `capacity()` entries as a valid matrix.
  [[nodiscard]] span<const Offset, Space> row_offsets() const& {
    return {memory_.out.offsets, rows() + 1};
  }
  [[nodiscard]] span<const Index, Space> column_indices() const& {
    return {memory_.out.columns, capacity()};
  }
  [[nodiscard]] span<T, Space> values() const& { return {memory_.out.values, capacity()}; }

  /// One element: the number of entries in the sum, which may exceed `capacity()`. Calling this
  /// makes the caller responsible for checking it: `wait` then no longer reports that an earlier
  /// sum did not fit.
  [[nodiscard]] span<const std::size_t, Space> required_nnz() const& {
    detail::atomic_store(&memory_.user_checks_count, 1);
    return {reinterpret_cast<const std::size_t*>(memory_.status.data()), memory_.status.size()};
  }

  /// Waits for `stream`, and returns a view of the finished matrix.
  ///
  /// It also reports, once, a sum that failed and was overwritten since the last `wait`.
  ///
  /// @throws capacity_error If there was too little room. The message has the number needed.
  /// @throws invalid_matrix If an operand was malformed or not canonical.
  [[nodiscard]] csr_view<T, Index, Space, Offset> wait(
      cuda::stream_ref stream = cudaStream_t{}) const& {
    return memory_.wait(call("cubby::pending_csr::wait", device(), stream));
  }

  /// These would outlive a temporary's memory; `take` its matrix instead.
  void row_offsets() const&& = delete;
  void column_indices() const&& = delete;
  void values() const&& = delete;
  void required_nnz() const&& = delete;
  void wait(cuda::stream_ref = cudaStream_t{}) const&& = delete;

  /// Does what `wait` does, and then hands the arrays over as a matrix.
  ///
  /// @throws invalid_argument Also if the arrays are the caller's own.
  [[nodiscard]] csr_matrix<T, Index, Space, Offset> take(
      cuda::stream_ref stream = cudaStream_t{}) && {
    const std::size_t nnz = wait(stream).nnz();
    if (memory_.owned.row_offsets.empty()) {
      throw invalid_argument("cubby::pending_csr::take: the arrays are the caller's; use wait");
    }
    memory_.owned.column_indices.truncate(nnz);
    memory_.owned.values.truncate(nnz);
    auto taken = std::exchange(memory_, {});
    return detail::sparse::adopt(std::move(taken.owned), taken.rows, taken.cols);
  }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.status.resource(); }
  [[nodiscard]] int device() const { return memory_.status.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<Space>(stream, memory_.owned.row_offsets, memory_.owned.column_indices,
                               memory_.owned.values, memory_.status, memory_.scratch);
  }

 private:
  friend struct detail::access;

  detail::sparse::pending_state<T, Index, Space, Offset> memory_;
};

}  // namespace cubby
