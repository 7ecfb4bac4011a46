// Chooses how to transpose.
#pragma once

#include <cubby/sparse/detail/transpose/by_mirror.cuh>
#include <cubby/sparse/detail/transpose/by_sort.cuh>
#include <cubby/sparse/detail/transpose/sources.cuh>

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

}  // namespace cubby::detail::sparse
