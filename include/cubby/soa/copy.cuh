/// Lets `to_host`, `to_host_async`, `to_device` and `copy_to` take SoA containers and their views.
///
/// Only live rows and live jagged elements move, and the result has the source's capacity. From the
/// device it takes one launch, and the host does not learn the count first. A view of a row range
/// takes all of its jagged columns' live elements along. A plain copy throws for dropped rows, and
/// after `to_host_async` the copy's next plain call does, in place of the source's.
#pragma once

#include <tuple>

#include <cubby/core/copy.cuh>
#include <cubby/soa/container.cuh>
#include <cubby/soa/detail/live_copy.cuh>

namespace cubby {
namespace detail {

template <class Layout, class Copier>
auto room_for_copy(const soa_storage<Layout>& source, Copier& copier) {
  using To = typename Copier::to_space;
  const soa_capacity<Layout> capacity = source.capacity();
  return access::make<soa<Layout, To>>(
      copier.template allocate<std::byte>(soa_view<Layout, To>::bytes_for(capacity)), capacity);
}

/// Returns a tuple of the copies.
template <class Copier, class... Layouts>
auto copy_soas(Copier& copier, const soa_storage<Layouts>&... sources) {
  using From = typename Copier::from_space;
  using To = typename Copier::to_space;
  std::tuple<soa<Layouts, To>...> results{room_for_copy(sources, copier)...};
  const auto fill = [&](soa<Layouts, To>&... each) {
    const auto segments =
        joined(segments_of(sources, storage_of(copier.call(), "a copy", each), /*is_new=*/true)...);
    if constexpr (is_device<From>) {
      if ((copier.reaches(access::memory(each)) && ...)) {
        return copy_live(copier.call(), segments, !is_device<To>);
      }
    }
    copy_by_segment<From>(copier.call(), segments);
  };
  std::apply(fill, results);
  if (copier.waits()) {
    if (!is_device<To>) copier.call().wait();
    const call<To> reader(copier.call().name(), any_device, copier.call().stream());
    std::apply(
        [&](auto&... each) {
          (checked_counters(reader, storage_of(reader, "a copy", each).counters), ...);
        },
        results);
  }
  return results;
}

template <class Layout, class Copier>
auto copy_soa(const soa_storage<Layout>& source, Copier& copier) {
  return std::get<0>(copy_soas(copier, source));
}

/// The segments of a copy into an existing container, which is checked.
template <class Space, class Source, class... Fields>
auto segments_into(const call<Space>& call, const Source& source,
                   host_soa<layout<Fields...>>& destination) {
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
  return segments_of(from, to, /*is_new=*/false);
}

template <class Space, class Segments>
void copy_to_host(const call<Space>& call, const Segments& segments) {
  if constexpr (is_device<Space>) {
    copy_live(call, segments, true);
  } else {
    copy_by_segment<Space>(call, segments);
  }
}

/// Lets either be dropped at once, like a temporary.
template <class Space, class Source, class Destination>
void keep_both(const call<Space>& call, const Source& source, const Destination& destination) {
  keep_temporaries<Space, Source, Destination>(call.device(), call.stream(), source, destination);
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
  using namespace detail;
  using Space = typename remove_cvref_t<Source>::space_type;
  const call<Space> call("cubby::to_host_async", device_of(source), stream, capture::allowed);
  copy_to_host(call, segments_into(call, source, destination));
  if (call.capturing()) {
    keep_temporaries<Space, Source>(call.device(), stream, source);
  } else {
    keep_both(call, source, destination);
  }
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
  const auto all = detail::storage_of(queue.call(), "the source", source);
  return queue.finish_later(detail::copy_soa(all.template select<Field, Fields...>(), queue));
}

}  // namespace cubby
