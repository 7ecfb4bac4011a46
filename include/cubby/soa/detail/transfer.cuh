// Copies containers and views between spaces, and plugs them into core's transfers.
#pragma once

#include <tuple>

#include <cubby/core/copy.cuh>
#include <cubby/soa/detail/batched_copy.cuh>
#include <cubby/soa/detail/storage_of.cuh>

namespace cubby {
template <class... Sources>
class together;
}  // namespace cubby

namespace cubby::detail::columnar {

/// What owns the memory of a container, a view or a range, if anything does.
template <class Source>
const auto& buffer_of(const Source& source) {
  if constexpr (is_range<Source>) {
    return source;  // NOLINT(bugprone-return-const-ref-from-parameter): callers use it at once
  } else {
    return access::memory(source);
  }
}

template <class Layout, class Copier>
auto allocate_copy(const soa_storage<Layout>& source, Copier& copier) {
  using To = typename Copier::to_space;
  const soa_capacity<Layout> capacity = source.capacity();
  return access::make<soa<Layout, To>>(
      copier.template allocate<std::byte>(soa_view<Layout, To>::bytes_for(capacity)), capacity);
}

template <class T, class Space, class Copier>
auto allocate_copy(span<T, Space> source, Copier& copier) {
  return copier.template allocate<std::remove_const_t<T>>(source.size());
}

/// Throws for a new copy's dropped rows.
template <class Space, class Copy>
void check_copy([[maybe_unused]] const call<Space>& call, [[maybe_unused]] const Copy& copy) {
  if constexpr (!is_range<Copy>) checked_counters(call, storage_of(call, "a copy", copy).counters);
}

/// Each source is what `storage_of` gives. Returns a tuple of the copies.
template <class Copier, class... Sources>
auto copy_soas(Copier& copier, const Sources&... sources) {
  using From = typename Copier::from_space;
  using To = typename Copier::to_space;
  std::tuple<decltype(allocate_copy(sources, copier))...> results{
      allocate_copy(sources, copier)...};
  const auto fill = [&](auto&... each) {
    const auto batch = concatenate(
        batch_of(sources, storage_of(copier.call(), "a copy", each), /*is_new=*/true)...);
    if constexpr (is_device<From>) {
      if ((copier.reaches(buffer_of(each)) && ...)) {
        return batched_copy(copier.call(), batch, !is_device<To>);
      }
    }
    copy_with_host_counts<From>(copier.call(), batch);
  };
  std::apply(fill, results);
  if (copier.waits()) {
    if (!is_device<To>) copier.call().wait();
    const call<To> reader(copier.call().name(), any_device, copier.call().stream());
    std::apply([&](const auto&... each) { (check_copy(reader, each), ...); }, results);
  }
  return results;
}

template <class Layout, class Copier>
auto copy_soa(const soa_storage<Layout>& source, Copier& copier) {
  return std::get<0>(copy_soas(copier, source));
}

/// Checks that an existing container can take `source`, and lists the arrays to copy.
template <class Space, class Source, class To, class... Fields>
auto checked_batch(const call<Space>& call, const Source& source,
                   soa<layout<Fields...>, To>& destination) {
  const auto from = storage_of(call, "the source", source).template select<Fields...>();
  const auto to = storage_of(call, "the destination", destination);
  if (is_device<To>) call.check_memory("the source", from.counters, 1);
  if (!is_device<To>) call.check_memory("the destination", to.counters, 1);
  if (from.counters == to.counters) call.fail("the source and the destination are the same");
  from.for_each_field([&](auto field, const auto&) {
    if (to.max_rows >= from.max_rows && to.capacity_of(field) >= from.capacity_of(field)) return;
    const bool rows = to.max_rows < from.max_rows;
    call.template fail<capacity_error>("the destination has room for ",
                                       rows ? to.max_rows : to.capacity_of(field),
                                       rows ? " rows" : " jagged elements", ", but the source for ",
                                       rows ? from.max_rows : from.capacity_of(field));
  });
  return batch_of(from, to, /*is_new=*/false);
}

template <class Space, class Source, class Destination, if_range<Destination> = 0>
auto checked_batch(const call<Space>& call, const Source& source, Destination& destination) {
  const auto from = checked_span(call, "the source", source);
  const auto to = checked_span(call, "the destination", destination);
  call.check_length("the destination", to.size(), from.size());
  if (overlap(from, to)) call.fail("the source and the destination overlap");
  return batch_of(from, to, /*is_new=*/false);
}

template <class Space, class Batch>
void queue_batch(const call<Space>& call, const Batch& batch) {
  if constexpr (is_device<Space>) {
    batched_copy(call, batch, true);
  } else {
    copy_with_host_counts<Space>(call, batch);
  }
}

/// Keeps both alive until the stream is past the copy, so the caller may destroy either at once.
template <class Space, class Source, class Destination>
void keep_alive(const call<Space>& call, const Source& source, const Destination& destination) {
  keep_temporaries<Space, Source, Destination>(call.device(), call.stream(), source, destination);
}

template <class To, class Source, class Destination>
void copy_into(const char* name, const std::remove_reference_t<Source>& source,
               Destination& destination, cuda::stream_ref stream) {
  using Space = std::conditional_t<is_device<To>, To, space_of<Source>>;
  const call<Space> call(name, max(device_of(source), device_of(destination)), stream,
                         capture::allowed);
  queue_batch(call, checked_batch(call, source, destination));
  if (call.capturing()) {
    keep_temporaries<Space, Source>(call.device(), stream, source);
  } else {
    keep_alive(call, source, destination);
  }
}

template <class To, class Sources, class Destinations, std::size_t... I>
void copy_each_into(const char* name, const Sources& sources, const Destinations& destinations,
                    cuda::stream_ref stream, std::index_sequence<I...>) {
  static_assert(std::is_same_v<space_of<Destinations>, To>,
                "cubby: the destinations are in the wrong space");
  auto from = access::memory(sources);
  auto to = access::memory(destinations);
  static_assert(sizeof...(I) == std::tuple_size_v<decltype(to)>,
                "cubby: give one destination for each source");
  using Space = std::conditional_t<is_device<To>, To, space_of<Sources>>;
  const call<Space> call(name, max(sources.device(), destinations.device()), stream,
                         capture::allowed);
  queue_batch(call, concatenate(checked_batch(call, std::get<I>(from), std::get<I>(to))...));
  if (!call.capturing()) (keep_alive(call, std::get<I>(from), std::get<I>(to)), ...);
}

}  // namespace cubby::detail::columnar

namespace cubby::detail {

template <class Layout, class Space>
struct copy_traits<soa<Layout, Space>> {
  template <class Copier>
  static auto copy(const soa<Layout, Space>& source, Copier& copier) {
    copier.hold(access::memory(source));
    return columnar::copy_soa(columnar::storage_of(copier.call(), "the source", source), copier);
  }
};

template <class Layout, class Space, soa_access Access>
struct copy_traits<basic_soa_view<Layout, Space, Access>> {
  template <class Copier>
  static auto copy(const basic_soa_view<Layout, Space, Access>& source, Copier& copier) {
    return columnar::copy_soa(columnar::storage_of(copier.call(), "the source", source), copier);
  }
};

template <class... Sources>
struct copy_traits<together<Sources...>> {
  template <class Copier>
  static auto copy(const together<Sources...>& sources, Copier& copier) {
    const auto copy_all = [&](const auto&... each) {
      (copier.hold(columnar::buffer_of(each)), ...);
      return columnar::copy_soas(copier, columnar::storage_of(copier.call(), "a source", each)...);
    };
    return std::apply(copy_all, access::memory(sources));
  }
};

}  // namespace cubby::detail
