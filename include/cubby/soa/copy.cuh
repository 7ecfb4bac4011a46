/// Lets `to_host`, `to_host_async`, `to_device` and `copy_to` take SoA containers and their views.
///
/// Only live rows and live jagged elements move, and the result has the source's capacity. From the
/// device it takes one launch, and the host does not learn the count first. A view of a row range
/// takes all of its jagged columns' live elements along. A plain copy throws for dropped rows, and
/// after `to_host_async` the copy's next plain call does, in place of the source's.
#pragma once

#include <cubby/soa/container.cuh>
#include <cubby/soa/detail/transfer.cuh>

namespace cubby {

/// Queues a copy of the live rows into an existing host container. The host must not read it until
/// the stream is past the copy. Either container may be dropped meanwhile, unless the call is
/// captured: a graph needs both for as long as it is replayed.
///
/// @param source A `soa` or a view of one, in either space.
/// @param destination Its layout chooses the fields. For a device source it must be in pinned
///     memory.
/// @throws capacity_error If it has less capacity than the source, however few rows are live.
/// @throws invalid_argument If it is the source, or is pageable while the source is on the device.
template <class Source, class... Fields>
void to_host_async(Source&& source, host_soa<layout<Fields...>>& destination,
                   cuda::stream_ref stream = cudaStream_t{}) {
  detail::columnar::copy_into<host_space, Source>("cubby::to_host_async", source, destination,
                                                  stream);
}

/// The same from the host into an existing device container. The host must not change the source
/// until the stream is past the copy.
///
/// @throws invalid_argument If the source is pageable.
template <class Source, class... Fields>
void to_device_async(Source&& source, soa<layout<Fields...>>& destination,
                     cuda::stream_ref stream = cudaStream_t{}) {
  detail::columnar::copy_into<device_space, Source>("cubby::to_device_async", source, destination,
                                                    stream);
}

/// Queues a copy of only these fields: `to_host_async<energy, hits>(tracks, stream)`. Unlike with a
/// view of them, the container may be destroyed meanwhile.
///
/// @return A `transfer` of a `host_soa` whose layout has those fields.
template <class Field, class... Fields, class Layout, class Space,
          class = std::enable_if_t<Layout::template has<Field>>>
[[nodiscard]] auto to_host_async(const soa<Layout, Space>& source,
                                 cuda::stream_ref stream = cudaStream_t{}) {
  detail::copier<Space, host_space> queue({"cubby::to_host_async", stream, detail::async}, source,
                                          nullptr);
  queue.hold(detail::access::memory(source));
  const auto all = detail::columnar::storage_of(queue.call(), "the source", source);
  return queue.finish_later(
      detail::columnar::copy_soa(all.template select<Field, Fields...>(), queue));
}

}  // namespace cubby
