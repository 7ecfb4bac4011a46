#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/sparse/detail/assembly/run_sums.cuh>
#include <cubby/sparse/detail/planned_pattern.cuh>

namespace cubby {

/// `from_triplets` for positions that stay fixed while the values change. It sorts the positions
/// once, and each run then only gathers and adds. It does not refer to the indices, and serves any
/// value type.
///
/// A run gives the same bits every time, and in both spaces. Up to 64 triplets at one position are
/// summed in input order, as `from_triplets` does, and more by a fixed tree.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class assembly_plan : public detail::sparse::planned_pattern<Index, Space, Offset> {
  using base = detail::sparse::planned_pattern<Index, Space, Offset>;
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
      : base("cubby::assembly_plan::view"), triplets_(std::size(row_indices)) {
    using namespace detail;
    using namespace detail::sparse;
    const call call("cubby::assembly_plan", any_device, stream);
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
    runs_ = planned_runs<Space>(call, sorted.view(), sorted.nnz(), resource);
    this->take_pattern(arrays, cols);
  }

  /// The number of values that a run takes, those of skipped triplets included.
  [[nodiscard]] std::size_t triplet_count() const { return triplets_; }

  /// Sums the triplets' values into the matrix's.
  ///
  /// @param triplet_values A contiguous range of `triplet_count()` values, in the order of the
  ///     indices.
  /// @param values A range of `nnz()` values of the same type, which are overwritten.
  /// @throws invalid_argument If the two overlap.
  template <class In, class Out>
  void run(const In& triplet_values, Out&& values, cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::assembly_plan::run", this->device(), stream);
    queue(call, triplet_values, values);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class In, class Out>
  void run_async(In&& triplet_values, Out&& values,
                 cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<In>();
    queue(call("cubby::assembly_plan::run_async", this->device(), stream, detail::capture::allowed),
          triplet_values, values);
    detail::keep_temporaries<Space, In, Out>(this->device(), stream, triplet_values, values);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream, runs_.memory);
  }

 private:
  template <class In, class Out>
  void queue(const call& call, const In& triplet_values, Out& values) const {
    using T = detail::value_of<Out>;
    static_assert(sizeof(csr_view<T, Index, Space, Offset>) != 0);  // The view checks the types.
    this->check_usable(call);
    const T* in = detail::input_of<T>(call, "triplet_values", triplet_values, triplets_);
    T* out = detail::output_of<T>(call, "values", values, this->nnz());
    if (detail::overlap(values, triplet_values))
      call.fail("values shares memory with triplet_values");
    detail::sparse::sum_runs(call, runs_, in, out);
  }

  detail::sparse::planned_runs<Space> runs_;
  std::size_t triplets_;
};

}  // namespace cubby
