// The host side of `filter`, `gather` and `sort_by`: checks their arguments, and selects the rows.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/soa/detail/gather/row_gather.cuh>
#include <cubby/soa/detail/sort/dispatch.cuh>
#include <cubby/soa/detail/storage_of.cuh>

namespace cubby::detail::columnar {

template <class Layout, class Space, class Predicate>
struct select_if {
  soa_storage<Layout> source;
  Predicate predicate;

  CUBBY_HD u64 operator()(std::size_t i, std::size_t /*size*/) const {
    const soa_row<Layout, Space, soa_access::read> row(source, i);
    return invoke_in(Space{}, predicate, row) ? i : no_row;
  }
};

template <class Indices>
struct select_by_index {
  Indices indices;

  CUBBY_HD u64 operator()(std::size_t i, std::size_t size) const {
    if (!reads_exactly<u64>(indices, i)) return no_row;
    const auto row = read_as<u64>(indices, i);
    return row < size ? row : no_row;
  }
};

/// One call that reads the rows of a container or a view.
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
  [[nodiscard]] row_gather<Layout, Space> filtered(const Predicate& predicate) const {
    row_gather<Layout, Space> gatherer(call, source, candidates.max_rows, true, resource);
    gatherer.select(select_if<Layout, Space, Predicate>{source, predicate});
    return gatherer;
  }

  template <class Indices>
  [[nodiscard]] row_gather<Layout, Space> gathered(const Indices& indices) const {
    const auto first = checked_indices(indices);
    row_gather<Layout, Space> gatherer(call, source, std::size(indices), false, resource);
    gatherer.select(select_by_index<std::remove_const_t<decltype(first)>>{first});
    return gatherer;
  }

  template <class Indices>
  [[nodiscard]] auto checked_indices(const Indices& indices) const {
    if constexpr (is_iterator_range<Indices>) {
      return input_of<u64>(call, "indices", indices, indices.size());
    } else {
      using Index = value_of<const Indices>;
      static_assert(std::is_integral_v<Index>, "cubby: row indices must be integers");
      return static_cast<const Index*>(checked_span(call, "indices", indices).data());
    }
  }

  template <class... Keys>
  [[nodiscard]] row_gather<Layout, Space> sorted() const {
    row_gather<Layout, Space> gatherer(call, source, candidates.max_rows, true, resource,
                                       sort_scratch_words<Space, Keys...>(candidates.max_rows));
    select_sorted<Keys...>(call, gatherer.plan(), gatherer.extra_scratch(), resource);
    return gatherer;
  }

  [[nodiscard]] soa<Layout, Space> into_new(const row_gather<Layout, Space>& gatherer,
                                            const soa_capacity<Layout>& capacity) const {
    auto result = access::make<soa<Layout, Space>>(
        allocate<std::byte>(call, soa_view<Layout, Space>::bytes_for(capacity), resource),
        capacity);
    gatherer.copy_into_new(storage_of(call, "the result", result));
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

}  // namespace cubby::detail::columnar
