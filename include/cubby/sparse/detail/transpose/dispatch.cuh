// Chooses how to transpose.
#pragma once

#include <cubby/sparse/detail/transpose/by_count.cuh>
#include <cubby/sparse/detail/transpose/by_sort.cuh>
#include <cubby/sparse/detail/transpose/sources.cuh>
#include <cubby/sparse/detail/transpose/strays.cuh>
#include <cubby/sparse/detail/validate.cuh>

namespace cubby::detail::sparse {

/// `automatic` first tries the symmetric fast path, which has to wait for the stream.
enum class transpose_method : u8 { automatic, by_sort };

/// Queues the transposition of `view`'s pattern, with `source[entry]` as each entry's value.
template <class Space, class View, class Source>
auto transposed_arrays(const call<Space>& call, const View& view, const Source& source,
                       transpose_method method, error_report<Space>& errors,
                       const resource_ptr<Space>& resource) {
  if (method == transpose_method::automatic) {
    auto mirrored = try_mirrored_transpose(call, pattern_of(view), source, resource);
    if (mirrored) return std::move(*mirrored);
  }
  if constexpr (!is_device<Space>) {
    auto counted = try_counted_transpose(call, pattern_of(view), source, errors.flag(), resource);
    if (counted) return std::move(*counted);
  }
  return transpose_by_sort(call, pattern_of(view), source, errors.flag(), resource);
}

template <class Matrix>
auto transpose_matrix(const char* name, const Matrix& matrix, bool conjugated,
                      cuda::stream_ref stream) {
  static_assert(require_matrix<Matrix>());
  using Space = typename Matrix::space_type;
  const call<Space> call(name, device_of(matrix), stream);
  const auto in = checked_view(call, "the matrix", matrix);
  error_report<Space> errors(call);
  auto arrays = transposed_arrays(
      call, in, stored_values<typename Matrix::value_type>{in.values().data(), conjugated},
      transpose_method::automatic, errors, resource_of<Space>(matrix));
  throw_if_malformed(call, "the matrix", in, errors, resource_of<Space>(matrix));
  return adopt(std::move(arrays), in.cols(), in.rows());
}

}  // namespace cubby::detail::sparse
