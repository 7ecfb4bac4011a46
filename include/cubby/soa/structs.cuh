/// Conversion between a structure of arrays and an array of structs:
///
///     const cubby::struct_map members(cubby::member<energy>(&track::e), ...);
#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/soa/container.cuh>

namespace cubby {
namespace detail {

template <class Struct, class Member>
using member_pointer = Member Struct::*;

template <class Field, class Struct, class Member>
struct struct_member {
  using field_type = Field;
  member_pointer<Struct, Member> pointer;
};

}  // namespace detail

/// Ties a plain or array column to a struct's member of the same type. An array column also takes a
/// built-in array.
template <class Field, class Struct, class Member>
constexpr detail::struct_member<Field, Struct, Member> member(
    detail::member_pointer<Struct, Member> pointer) {
  using T = typename Field::value_type;
  static_assert(Field::kind == detail::field_kind::column,
                "cubby: only plain and array columns can be members of a struct");
  static_assert(
      std::is_same_v<T, Member> ||
          std::is_same_v<T, cuda::std::array<std::remove_extent_t<Member>, std::extent_v<Member>>>,
      "cubby: the member's type differs from the column's");
  return {pointer};
}

/// The `member`s that a conversion copies.
template <class... Members>
struct struct_map : Members... {
  constexpr explicit struct_map(Members... members) : Members(members)... {}
};

namespace detail {

template <class To, class From>
CUBBY_HD void assign_member(To& to, const From& from) {
  if constexpr (std::is_same_v<To, From>) {
    to = from;
  } else {
    for (std::size_t i = 0; i < sizeof to / sizeof to[0]; ++i) to[i] = from[i];
  }
}

template <class Layout, class Struct, class... Members>
struct read_struct {
  soa_storage<Layout> target;
  struct_map<Members...> map;
  const Struct* structs;
  std::size_t count;

  CUBBY_HD void operator()(std::size_t i) const {
    if (i == count) {
      target.counters->inherit({}, 0, /*is_new=*/false);
      target.counters->appended = count;
    }
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& part) {
      using Field = decltype(field);
      if constexpr (is_jagged<Field>) {
        if (i == count) *part.used = 0;
        if (i < count) part.extents[i] = {};
      } else if constexpr (!is_scalar_field<Field> &&
                           occurrences<Field, typename Members::field_type...> == 0) {
        if (i < count) part.data[i] = uninitialized<typename Field::value_type>{}.get();
      }
    });
    if (i == count) return;
    (assign_member(target.template of<typename Members::field_type>().data[i],
                   structs[i].*static_cast<const Members&>(map).pointer),
     ...);
  }
};

template <class Layout, class Struct, class... Members>
struct write_struct {
  soa_storage<Layout> source;
  struct_map<Members...> map;
  Struct* structs;

  CUBBY_HD void operator()(std::size_t i) const {
    if (i >= source.size()) return;
    (assign_member(structs[i].*static_cast<const Members&>(map).pointer,
                   source.template of<typename Members::field_type>().data[i]),
     ...);
  }
};

template <class Space, class Structs, class Destination, class... Members>
void queue_from_structs(const call<Space>& call, const Structs& structs,
                        const struct_map<Members...>& map, Destination& destination) {
  using Layout = typename Destination::layout_type;
  static_assert(std::is_same_v<decltype(destination.view()), soa_view<Layout, Space>>,
                "cubby: the destination must be mutable and whole");
  const auto target = storage_of(call, "the destination", destination);
  const auto from = checked_span(call, "structs", structs);
  if (from.size() > target.rows) {
    call.template fail<capacity_error>(from.size(), " structs do not fit a capacity of ",
                                       target.rows);
  }
  for_each_index(call, from.size() + 1,
                 read_struct<Layout, value_of<const Structs>, Members...>{target, map, from.data(),
                                                                          from.size()});
}

template <class Space, class Layout, class Structs, class... Members>
void queue_to_structs(const call<Space>& call, const soa_storage<Layout>& source,
                      std::size_t most_rows, const struct_map<Members...>& map, Structs& structs) {
  const auto to = checked_span(call, "structs", structs);
  if (to.size() < most_rows) {
    call.template fail<capacity_error>("there is room for ", to.size(), " structs, but ", most_rows,
                                       " are needed");
  }
  for_each_index(call, most_rows,
                 write_struct<Layout, value_of<Structs>, Members...>{source, map, to.data()});
}

}  // namespace detail

/// Replaces the rows of `destination` by `structs`.
///
/// @param structs A contiguous range of structs that the destination's space can read.
/// @param map A `struct_map` for those structs. Columns that it leaves out become zero or empty.
/// @param destination A `soa` or a whole `soa_view`.
/// @throws capacity_error If there are more structs than its capacity.
template <class Structs, class Map, class Destination>
void from_structs(const Structs& structs, const Map& map, Destination&& destination,
                  cuda::stream_ref stream = cudaStream_t{}) {
  const detail::call<typename detail::remove_cvref_t<Destination>::space_type> call(
      "cubby::from_structs", detail::device_of(destination), stream);
  detail::checked_counters(call, detail::storage_of(call, "the destination", destination).counters,
                           /*discards=*/true);
  detail::queue_from_structs(call, structs, map, destination);
  call.wait();
}

/// The same without waiting. Can be captured.
template <class Structs, class Map, class Destination>
void from_structs_async(Structs&& structs, const Map& map, Destination&& destination,
                        cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Space = typename remove_cvref_t<Destination>::space_type;
  refuse_dangling<Structs>();
  const call<Space> call("cubby::from_structs_async", device_of(destination), stream,
                         capture::allowed);
  queue_from_structs(call, structs, map, destination);
  keep_temporaries<Space, Structs, Destination>(call.device(), stream, structs, destination);
}

/// Writes each live row to the mapped members of a struct, and leaves the other members alone.
///
/// @param source A `soa` or a view of one.
/// @param map A `struct_map` for the structs.
/// @param structs A contiguous range that the source's space can write, with at least one struct
///     for each live row.
/// @return The number of rows.
/// @throws capacity_error If there are too few structs.
template <class Source, class Map, class Structs>
std::size_t to_structs(const Source& source, const Map& map, Structs&& structs,
                       cuda::stream_ref stream = cudaStream_t{}) {
  const detail::call<typename Source::space_type> call("cubby::to_structs",
                                                       detail::device_of(source), stream);
  const auto storage = detail::storage_of(call, "the source", source);
  const std::size_t rows =
      storage.size_given(detail::checked_counters(call, storage.counters).appended);
  detail::queue_to_structs(call, storage, rows, map, structs);
  call.wait();
  return rows;
}

/// `to_structs` without waiting. Can be captured.
///
/// @throws capacity_error If there are fewer structs than the source's whole capacity, since the
///     host does not know the count.
template <class Source, class Map, class Structs>
void to_structs_async(Source&& source, const Map& map, Structs&& structs,
                      cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Space = typename remove_cvref_t<Source>::space_type;
  const call<Space> call("cubby::to_structs_async", device_of(source), stream, capture::allowed);
  const auto storage = storage_of(call, "the source", source);
  queue_to_structs(call, storage, storage.rows, map, structs);
  keep_temporaries<Space, Source, Structs>(call.device(), stream, source, structs);
}

}  // namespace cubby
