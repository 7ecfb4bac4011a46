/// Finds the runs of equal keys in rows that are sorted, such as each detector's clusters.
#pragma once

#include <cubby/soa/algorithms.cuh>
#include <cubby/soa/detail/segment_finder.cuh>

namespace cubby {

/// Where each run of rows with equal `Keys` begins, and then the number of rows. Segment i is the
/// rows from `offsets[i]` up to `offsets[i + 1]`. Keys compare as they do in `sort_by`.
///
/// @param source A container or a view, usually the result of `sort_by<Keys...>`.
/// @return A buffer in the source's space, with one more offset than there are segments.
template <class... Keys, class Source>
[[nodiscard]] auto segment_offsets(const Source& source, cuda::stream_ref stream = cudaStream_t{}) {
  detail::columnar::segment_finder<Source, Keys...> work("cubby::segment_offsets", source, stream,
                                                         detail::capture::refused);
  auto offsets = detail::allocate<std::int64_t>(work.call, work.count() + 1, work.resource);
  work.write(offsets.data(), offsets.size(), nullptr);
  detail::columnar::checked_counters(work.call, work.source.counters);
  return offsets;
}

/// The same with no count on the host. Can be captured.
///
/// @param offsets Integers, one more than the segments that there is room for. Spare segments are
///     empty, so a kernel may be launched over all of them. Those without room are left out.
/// @param count One `std::size_t`, for the number of segments, with or without room.
/// @throws capacity_error If the offsets' type cannot hold the source's capacity.
template <class... Keys, class Source, class Offsets, class Count>
void segment_offsets_async(Source&& source, Offsets&& offsets, Count&& count,
                           cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Offset = element_of<std::remove_reference_t<Offsets>>;
  static_assert(std::is_integral_v<Offset>, "cubby: offsets must be integers");
  columnar::segment_finder<remove_cvref_t<Source>, Keys...> work("cubby::segment_offsets_async",
                                                                 source, stream, capture::allowed);
  if (std::size(offsets) == 0) work.call.fail("offsets is empty");
  if (work.source.max_rows > static_cast<u64>(max_value<Offset>)) {
    work.call.template fail<capacity_error>("the offsets' type cannot count ", work.source.max_rows,
                                            " rows");
  }
  work.write(output_of<Offset>(work.call, "offsets", offsets, std::size(offsets)),
             std::size(offsets), output_of<std::size_t>(work.call, "count", count, 1));
  work.template keep<Source, Offsets, Count>(source, offsets, count);
}

}  // namespace cubby
