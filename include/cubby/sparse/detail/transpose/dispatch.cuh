// Chooses how to transpose.
#pragma once

#include <cubby/sparse/detail/transpose/by_mirror.cuh>
#include <cubby/sparse/detail/transpose/by_sort.cuh>
#include <cubby/sparse/detail/transpose/sources.cuh>
#include <cubby/sparse/detail/validate.cuh>

namespace cubby::detail::sparse {

/// To learn whether a pattern is symmetric, a call must wait for its stream.
enum class transposing : u8 { may_wait, by_sort };

template <class Source>
struct image_value {
  using value_type = typename Source::value_type;
  Source source;

  [[nodiscard]] CUBBY_HD const value_type* streamed() const { return source.values; }
  CUBBY_HD value_type operator()(i64, i64 image) const { return source[image]; }
};

/// Queues the transposition of `view`'s pattern, with `source[entry]` as each entry's value.
template <class Space, class View, class Source>
auto transposed_arrays(const call<Space>& call, const View& view, const Source& source,
                       transposing how, fault_report<Space>& faults,
                       const resource_ptr<Space>& resource) {
  if (how == transposing::may_wait) {
    auto mirrored = try_mirror(call, pattern_of(view), image_value<Source>{source}, resource);
    if (mirrored) return std::move(*mirrored);
  }
  return transpose_by_sort(call, pattern_of(view), source, faults.flag(), resource);
}

template <class Matrix>
auto transpose_now(const char* name, const Matrix& matrix, bool conjugated,
                   cuda::stream_ref stream) {
  static_assert(require_matrix<Matrix>());
  using Space = typename Matrix::space_type;
  const call<Space> call(name, device_of(matrix), stream);
  const auto in = operand_of(call, "the matrix", matrix);
  fault_report<Space> faults(call);
  auto arrays = transposed_arrays(
      call, in, stored_values<typename Matrix::value_type>{in.values().data(), conjugated},
      transposing::may_wait, faults, resource_of<Space>(matrix));
  throw_if_malformed(call, "the matrix", in, faults, resource_of<Space>(matrix));
  return adopt(std::move(arrays), in.cols(), in.rows());
}

}  // namespace cubby::detail::sparse
