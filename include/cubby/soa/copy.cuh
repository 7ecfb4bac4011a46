/// Lets `to_host`, `to_host_async`, `to_device` and `copy_to` take SoA containers and their views.
///
/// Only live rows and live jagged elements move, and the result has the source's capacity. From the
/// device it takes one launch, and the host does not learn the count first. A view of a row range
/// takes all of its jagged columns' live elements along.
#pragma once

#include <cubby/core/copy.cuh>
#include <cubby/soa/container.cuh>
#include <cubby/soa/detail/live_copy.cuh>

namespace cubby {
namespace detail {

template <class Layout, class Copier>
auto copy_soa(const soa_storage<Layout>& source, Copier& copier) {
  using From = typename Copier::from_space;
  using To = typename Copier::to_space;
  const soa_capacity<Layout> capacity = source.capacity();
  auto result = access::make<soa<Layout, To>>(
      copier.template allocate<std::byte>(soa_view<Layout, To>::bytes_for(capacity)), capacity);
  const auto view = result.view();
  const auto segments = segments_of(source, access::memory(view));
  if constexpr (is_device<From>) {
    if (copier.reaches(access::memory(result))) {
      copy_live(copier.call(), segments, !is_device<To>);
      return result;
    }
  }
  copy_by_segment<From>(copier.call(), segments);
  return result;
}

template <class Layout, class Space>
struct copy_traits<soa<Layout, Space>> {
  template <class Copier>
  static auto copy(const soa<Layout, Space>& source, Copier& copier) {
    copier.hold(access::memory(source));
    return copy_soa(storage_of(copier.call(), "the source", source), copier);
  }
};

template <class Layout, class Space, soa_access Access>
struct copy_traits<basic_soa_view<Layout, Space, Access>> {
  template <class Copier>
  static auto copy(const basic_soa_view<Layout, Space, Access>& source, Copier& copier) {
    return copy_soa(storage_of(copier.call(), "the source", source), copier);
  }
};

}  // namespace detail

/// Queues a copy of the live rows into an existing host container, whose layout chooses the fields.
/// It needs at least the source's capacity, and for a device source must be in pinned memory. The
/// host must not read it until the stream is past the copy. Either container may be dropped
/// meanwhile, unless the call is captured: a graph needs both for as long as it is replayed.
template <class Source, class... Fields>
void to_host_async(Source&& source, host_soa<layout<Fields...>>& destination,
                   cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Space = typename remove_cvref_t<Source>::space_type;
  const call<Space> call("cubby::to_host_async", device_of(source), stream, capture::allowed);
  const auto from = storage_of(call, "the source", source).template select<Fields...>();
  const auto to = storage_of(call, "the destination", destination);
  call.check_memory("the destination", to.counters, 1);
  if (from.counters == to.counters) call.fail("the source and the destination are the same");
  from.for_each_field([&](auto field, const auto&) {
    if (to.rows >= from.rows && to.room_of(field) >= from.room_of(field)) return;
    const bool rows = to.rows < from.rows;
    call.template fail<capacity_error>("the destination has room for ",
                                       rows ? to.rows : to.room_of(field),
                                       rows ? " rows" : " jagged elements", ", but the source for ",
                                       rows ? from.rows : from.room_of(field));
  });
  if constexpr (is_device<Space>) {
    copy_live(call, segments_of(from, to), true);
    if (call.capturing()) {
      keep_temporaries<Space, Source>(call.device(), stream, source);
    } else {
      // Either may be dropped at once, like a temporary.
      keep_temporaries<Space, remove_cvref_t<Source>, host_soa<layout<Fields...>>>(
          call.device(), stream, source, destination);
    }
  } else {
    copy_by_segment<Space>(call, segments_of(from, to));
  }
}

/// Queues a copy of only these fields: `to_host_async<energy, hits>(tracks, stream)`. Unlike with a
/// view of them, the container may be destroyed meanwhile.
template <class Field, class... Fields, class Layout, class Space,
          class = std::enable_if_t<Layout::template has<Field>>>
[[nodiscard]] auto to_host_async(const soa<Layout, Space>& source,
                                 cuda::stream_ref stream = cudaStream_t{}) {
  detail::copier<Space, host_space> queue("cubby::to_host_async", source, nullptr, stream);
  queue.hold(detail::access::memory(source));
  const auto all = detail::storage_of(queue.call(), "the source", source);
  return queue.finish_later(detail::copy_soa(all.template select<Field, Fields...>(), queue));
}

}  // namespace cubby
