#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/sparse/csr_plan.cuh>
#include <cubby/sparse/detail/dispatch/assembly_plan.cuh>

namespace cubby {

/// `from_triplets` for positions that stay fixed while the values change. It sorts the positions
/// once, and each run then only gathers and adds. It does not refer to the indices, and serves any
/// value type.
///
/// A run gives the same bits every time, and in both spaces. Up to 64 triplets at one position are
/// summed in input order, as `from_triplets` does, and more by a fixed tree.
///
/// The plan keeps the pattern, 4 bytes a triplet (8 beyond 2^32 triplets) and 2 bytes an entry. A
/// run is one kernel with no scratch, unless a position has over 4,096 triplets. It then takes a
/// second kernel, and two numbers of scratch for every 1,984 triplets.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class assembly_plan : public csr_plan<Index, Space, Offset> {
  using call = detail::call<Space>;

 public:
  /// Sorts the positions of the triplets, and waits.
  ///
  /// @param row_indices,column_indices Contiguous ranges of zero-based `Index`, of one length. A
  ///     triplet with a negative index is skipped.
  /// @throws invalid_argument If an index is past the matrix. The message names the triplet.
  /// @throws capacity_error If the shape does not fit `Index`, or the number of entries `Offset`.
  template <class Rows, class Columns>
  assembly_plan(std::size_t rows, std::size_t cols, const Rows& row_indices,
                const Columns& column_indices, cuda::stream_ref stream = cudaStream_t{})
      : csr_plan<Index, Space, Offset>("cubby::assembly_plan::view") {
    const call call("cubby::assembly_plan", detail::any_device, stream);
    this->take_pattern(impl_.analyse(call, rows, cols, row_indices, column_indices), cols);
  }

  /// The number of values that a run takes, those of skipped triplets included.
  [[nodiscard]] std::size_t triplet_count() const { return impl_.triplets; }

  /// Sums the triplets' values into the matrix's.
  ///
  /// @param triplet_values A contiguous range of `triplet_count()` values, in the order of the
  ///     indices.
  /// @param values A range of `nnz()` values of the same type, which are overwritten.
  /// @throws invalid_argument If the two overlap.
  template <class In, class Out>
  void run(const In& triplet_values, Out&& values, cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::assembly_plan::run", this->device(), stream);
    impl_.enqueue(call, this->checked_nnz(call), triplet_values, values);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class In, class Out>
  void run_async(In&& triplet_values, Out&& values,
                 cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<In>();
    const call call("cubby::assembly_plan::run_async", this->device(), stream,
                    detail::capture::allowed);
    impl_.enqueue(call, this->checked_nnz(call), triplet_values, values);
    detail::keep_temporaries<Space, In, Out>(this->device(), stream, triplet_values, values);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream, impl_.runs.memory);
  }

 private:
  detail::sparse::assembly_plan_impl<Index, Space, Offset> impl_;
};

}  // namespace cubby
