/// `filter`, `gather` and `sort_by`.
///
/// The source is a container or a view. A plain call returns a new container. An `_async` call
/// replaces the rows of `destination`, a container or a whole view with the same layout, never
/// learns a count on the host, and can be captured; rows that do not fit are dropped from the end
/// and reported as `soa` describes. Results inherit the source's scalars and its dropped rows, and
/// have no gaps among their jagged elements. The time follows the live rows rather than the
/// capacity.
///
/// A call takes 8 bytes of scratch for each row of the capacity, or for each index of a `gather`,
/// and a sort takes 16 to 40. A graph holds a captured call's scratch itself if that is at most 64
/// MiB, and otherwise takes it through memory nodes.
#pragma once

#include <cubby/soa/container.cuh>
#include <cubby/soa/detail/row_operation.cuh>

namespace cubby {

/// Makes `sort_by` put the largest values of `Field` first.
template <class Field>
struct descending {};

/// The rows for which `predicate(row)` is true, in their order.
///
/// @param predicate Takes a read-only `soa_row`. It is called once for each live row.
/// @return A container with the source's capacity.
template <class Source, class Predicate>
[[nodiscard]] auto filter(const Source& source, const Predicate& predicate,
                          cuda::stream_ref stream = cudaStream_t{}) {
  const detail::columnar::row_operation work("cubby::filter", source, stream,
                                             detail::capture::refused);
  return work.into_new(work.filtered(predicate), work.source.capacity());
}

/// `filter` into `destination`.
template <class Source, class Predicate, class Destination>
void filter_async(Source&& source, const Predicate& predicate, Destination&& destination,
                  cuda::stream_ref stream = cudaStream_t{}) {
  const detail::columnar::row_operation work("cubby::filter_async", source, stream,
                                             detail::capture::allowed);
  const auto target = work.target(destination);
  work.filtered(predicate).copy_into(target, false);
  work.template keep<Source, Destination>(source, destination);
}

/// The rows at `indices`, which may repeat.
///
/// @param indices Integers of any type in the source's space, or an `iterator_range`.
/// @return A container with just enough room.
/// @throws invalid_argument If an index is not a live row's.
template <class Source, class Indices>
[[nodiscard]] auto gather(const Source& source, const Indices& indices,
                          cuda::stream_ref stream = cudaStream_t{}) {
  const detail::columnar::row_operation work("cubby::gather", source, stream,
                                             detail::capture::refused);
  const auto gatherer = work.gathered(indices);
  const auto capacity = gatherer.required_capacity();
  if (capacity.rows() != std::size(indices)) {
    work.call.fail(std::size(indices) - capacity.rows(), " of the indices are outside the ",
                   source.view().size(stream), " live rows");
  }
  return work.into_new(gatherer, capacity);
}

/// `gather` into `destination`. An index that is not a live row's is skipped, and counted as
/// dropped.
template <class Source, class Indices, class Destination>
void gather_async(Source&& source, Indices&& indices, Destination&& destination,
                  cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Indices>();
  const detail::columnar::row_operation work("cubby::gather_async", source, stream,
                                             detail::capture::allowed);
  const auto target = work.target(destination);
  work.gathered(indices).copy_into(target, true);
  work.template keep<Source, Indices, Destination>(source, indices, destination);
}

/// The rows sorted stably by one or more columns of integers, enums or floats, the first the most
/// significant: `sort_by<detector, descending<charge>>(hits)`. NaN sorts above every number. Keys
/// of up to 8 bytes in all are sorted in one round.
///
/// @return A container with the source's capacity.
template <class... Keys, class Source>
[[nodiscard]] auto sort_by(const Source& source, cuda::stream_ref stream = cudaStream_t{}) {
  const detail::columnar::row_operation work("cubby::sort_by", source, stream,
                                             detail::capture::refused);
  return work.into_new(work.template sorted<Keys...>(), work.source.capacity());
}

/// `sort_by` into `destination`.
template <class... Keys, class Source, class Destination>
void sort_by_async(Source&& source, Destination&& destination,
                   cuda::stream_ref stream = cudaStream_t{}) {
  const detail::columnar::row_operation work("cubby::sort_by_async", source, stream,
                                             detail::capture::allowed);
  const auto target = work.target(destination);
  work.template sorted<Keys...>().copy_into(target, false);
  work.template keep<Source, Destination>(source, destination);
}

}  // namespace cubby
