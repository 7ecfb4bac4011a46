/// Finds the runs of equal keys in rows that are sorted, such as each detector's clusters.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/soa/algorithms.cuh>

namespace cubby {
namespace detail {

template <class Layout, class... Keys>
struct starts_segment {
  static_assert(sizeof...(Keys) != 0 &&
                    ((sort_field<Keys>::type::kind == field_kind::column) && ...),
                "cubby: name the plain columns that make a segment's key");

  soa_storage<Layout> source;

  CUBBY_HD bool operator()(std::size_t i) const {
    return i < source.size() && (i == 0 || (differs<typename sort_field<Keys>::type>(i) || ...));
  }

  template <class Field>
  [[nodiscard]] CUBBY_HD bool differs(std::size_t i) const {
    const auto* keys = source.template of<Field>().data;
    return sort_key(keys[i]) != sort_key(keys[i - 1]);
  }
};

/// Index i serves both row i and offset i.
template <class Layout, class Offset>
struct write_offsets {
  soa_storage<Layout> source;
  selection_view starts;
  Offset* offsets;
  std::size_t length;
  std::size_t* count;

  CUBBY_HD void operator()(std::size_t i) const {
    const std::size_t rows = source.size();
    const u64 segments = *starts.total();
    if (i == 0 && count != nullptr) *count = segments;
    if (i >= segments && i < length) offsets[i] = static_cast<Offset>(rows);
    if (i < rows && starts.has(i) && starts.place(i) < length) {
      offsets[starts.place(i)] = static_cast<Offset>(i);
    }
  }
};

template <class Source, class... Keys>
struct segment_finder : row_operation<Source> {
  using Layout = typename Source::layout_type;

  segment_finder(const char* name, const Source& from, cuda::stream_ref stream, capture rule)
      : row_operation<Source>(name, from, stream, rule),
        starts(this->call, this->candidates.rows, starts_segment<Layout, Keys...>{this->candidates},
               this->resource) {}

  template <class Offset>
  void write(Offset* offsets, std::size_t length, std::size_t* count) {
    for_each_index(
        this->call, max(length, this->candidates.rows),
        write_offsets<Layout, Offset>{this->candidates, starts.view(), offsets, length, count});
  }

  selection<typename Source::space_type> starts;
};

}  // namespace detail

/// Where each run of rows with equal `Keys` begins, and then the number of rows. Segment i is the
/// rows from `offsets[i]` up to `offsets[i + 1]`. Keys compare as they do in `sort_by`.
///
/// @param source A container or a view, usually the result of `sort_by<Keys...>`.
/// @return A buffer in the source's space, with one more offset than there are segments.
template <class... Keys, class Source>
[[nodiscard]] auto segment_offsets(const Source& source, cuda::stream_ref stream = cudaStream_t{}) {
  detail::segment_finder<Source, Keys...> work("cubby::segment_offsets", source, stream,
                                               detail::capture::refused);
  auto offsets =
      detail::allocate<std::int64_t>(work.call, work.starts.size(work.call) + 1, work.resource);
  work.write(offsets.data(), offsets.size(), nullptr);
  detail::checked_counters(work.call, work.source.counters);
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
  segment_finder<remove_cvref_t<Source>, Keys...> work("cubby::segment_offsets_async", source,
                                                       stream, capture::allowed);
  if (std::size(offsets) == 0) work.call.fail("offsets is empty");
  if (work.source.rows > static_cast<u64>(max_value<Offset>)) {
    work.call.template fail<capacity_error>("the offsets' type cannot count ", work.source.rows,
                                            " rows");
  }
  work.write(output_of<Offset>(work.call, "offsets", offsets, std::size(offsets)),
             std::size(offsets), output_of<std::size_t>(work.call, "count", count, 1));
  work.template keep<Source, Offsets, Count>(source, offsets, count);
}

}  // namespace cubby
