/// `filter`, `gather` and `sort_by`.
///
/// The source is a container or a view. A plain call returns a new container. An `_async` call
/// replaces the rows of `destination`, a container or a whole view with the same layout, never
/// learns a count on the host, and can be captured; rows that do not fit are dropped from the end
/// and reported as `soa` describes. Results inherit the source's scalars and its dropped rows, and
/// have no gaps among their jagged elements. The time follows the live rows rather than the
/// capacity.
#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/soa/container.cuh>
#include <cubby/soa/detail/order/row_order.cuh>
#include <cubby/soa/detail/reorder/mover.cuh>

namespace cubby {

/// Makes `sort_by` put the largest values of `Field` first.
template <class Field>
struct descending {};

namespace detail {

template <class Layout, class Space, class Predicate>
struct choose_if {
  soa_storage<Layout> source;
  Predicate predicate;

  CUBBY_HD u64 operator()(std::size_t i, std::size_t /*size*/) const {
    const soa_row<Layout, Space, soa_access::read> row(source, i);
    return invoke_in(Space{}, predicate, row) ? i : no_row;
  }
};

template <class Indices>
struct choose_listed {
  Indices indices;

  CUBBY_HD u64 operator()(std::size_t i, std::size_t size) const {
    if (!reads_exactly<u64>(indices, i)) return no_row;
    const auto row = read_as<u64>(indices, i);
    return row < size ? row : no_row;
  }
};

/// What the three algorithms have in common.
template <class Source>
struct row_operation {
  using Layout = typename Source::layout_type;
  using Space = typename Source::space_type;

  row_operation(const char* name, const Source& from, cuda::stream_ref stream, capture rule)
      : call(name, device_of(from), stream, rule),
        source(storage_of(call, "the source", from)),
        candidates(is_device<Space> ? source : source.slice(0, source.size())),
        resource(resource_of<Space>(from)) {}

  template <class Predicate>
  [[nodiscard]] row_mover<Layout, Space> filtered(const Predicate& predicate) const {
    row_mover<Layout, Space> mover(call, source, candidates.rows, true, resource);
    mover.choose(choose_if<Layout, Space, Predicate>{source, predicate});
    return mover;
  }

  template <class Indices>
  [[nodiscard]] row_mover<Layout, Space> listed(const Indices& indices) const {
    const auto first = start_of(indices);
    row_mover<Layout, Space> mover(call, source, std::size(indices), false, resource);
    mover.choose(choose_listed<std::remove_const_t<decltype(first)>>{first});
    return mover;
  }

  template <class Indices>
  [[nodiscard]] auto start_of(const Indices& indices) const {
    if constexpr (is_iterator_range<Indices>) {
      return input_of<u64>(call, "indices", indices, indices.size());
    } else {
      using Index = value_of<const Indices>;
      static_assert(std::is_integral_v<Index>, "cubby: row indices must be integers");
      return static_cast<const Index*>(checked_span(call, "indices", indices).data());
    }
  }

  template <class... Keys>
  [[nodiscard]] row_mover<Layout, Space> sorted() const {
    row_mover<Layout, Space> mover(call, source, candidates.rows, true, resource,
                                   order_scratch_words<Space, Keys...>(candidates.rows));
    plan_order<Keys...>(call, mover.plan(), mover.spare(), resource);
    return mover;
  }

  [[nodiscard]] soa<Layout, Space> into_new(const row_mover<Layout, Space>& mover,
                                            const soa_capacity<Layout>& capacity) const {
    auto result = access::make<soa<Layout, Space>>(
        allocate<std::byte>(call, soa_view<Layout, Space>::bytes_for(capacity), resource),
        capacity);
    mover.move_into_new(storage_of(call, "the result", result));
    checked_counters(call, source.counters);
    return result;
  }

  template <class Destination>
  [[nodiscard]] soa_storage<Layout> target(Destination& destination) const {
    static_assert(
        std::is_same_v<decltype(destination.view()), soa_view<Layout, Space>>,
        "cubby: the destination must be mutable and whole, with the source's layout and space");
    const soa_storage<Layout> storage = storage_of(call, "the destination", destination);
    if (storage.counters == source.counters)
      call.fail("the destination is the source; use another container");
    return storage;
  }

  template <class... Given>
  void keep(const std::remove_reference_t<Given>&... arguments) const {
    keep_temporaries<Space, Given...>(call.device(), call.stream(), arguments...);
  }

  detail::call<Space> call;
  soa_storage<Layout> source;
  /// The rows that may be live: on the host, only those that are.
  soa_storage<Layout> candidates;
  resource_ptr<Space> resource;
};

}  // namespace detail

/// The rows for which `predicate(row)` is true, in their order.
///
/// @param predicate Takes a read-only `soa_row`. It is called once for each live row.
/// @return A container with the source's capacity.
template <class Source, class Predicate>
[[nodiscard]] auto filter(const Source& source, const Predicate& predicate,
                          cuda::stream_ref stream = cudaStream_t{}) {
  const detail::row_operation work("cubby::filter", source, stream, detail::capture::refused);
  return work.into_new(work.filtered(predicate), work.source.capacity());
}

/// `filter` into `destination`.
template <class Source, class Predicate, class Destination>
void filter_async(Source&& source, const Predicate& predicate, Destination&& destination,
                  cuda::stream_ref stream = cudaStream_t{}) {
  const detail::row_operation work("cubby::filter_async", source, stream, detail::capture::allowed);
  const auto target = work.target(destination);
  work.filtered(predicate).move_into(target, false);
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
  const detail::row_operation work("cubby::gather", source, stream, detail::capture::refused);
  const auto mover = work.listed(indices);
  const auto capacity = mover.needed();
  if (capacity.rows() != std::size(indices)) {
    work.call.fail(std::size(indices) - capacity.rows(), " of the indices are outside the ",
                   source.view().size(stream), " live rows");
  }
  return work.into_new(mover, capacity);
}

/// `gather` into `destination`. An index that is not a live row's is skipped, and counted as
/// dropped.
template <class Source, class Indices, class Destination>
void gather_async(Source&& source, Indices&& indices, Destination&& destination,
                  cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Indices>();
  const detail::row_operation work("cubby::gather_async", source, stream, detail::capture::allowed);
  const auto target = work.target(destination);
  work.listed(indices).move_into(target, true);
  work.template keep<Source, Indices, Destination>(source, indices, destination);
}

/// The rows sorted stably by one or more columns of integers, enums or floats, the first the most
/// significant: `sort_by<detector, descending<charge>>(hits)`. NaN sorts above every number.
///
/// @return A container with the source's capacity.
template <class... Keys, class Source>
[[nodiscard]] auto sort_by(const Source& source, cuda::stream_ref stream = cudaStream_t{}) {
  const detail::row_operation work("cubby::sort_by", source, stream, detail::capture::refused);
  return work.into_new(work.template sorted<Keys...>(), work.source.capacity());
}

/// `sort_by` into `destination`.
template <class... Keys, class Source, class Destination>
void sort_by_async(Source&& source, Destination&& destination,
                   cuda::stream_ref stream = cudaStream_t{}) {
  const detail::row_operation work("cubby::sort_by_async", source, stream,
                                   detail::capture::allowed);
  const auto target = work.target(destination);
  work.template sorted<Keys...>().move_into(target, false);
  work.template keep<Source, Destination>(source, destination);
}

}  // namespace cubby
