/// Conversion between a structure of arrays and an array of structs:
///
///     const cubby::struct_map members(cubby::member<energy>(&track::e), ...);
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/soa/container.cuh>
#include <cubby/soa/detail/struct_copy.cuh>

namespace cubby {

/// Ties a plain or array column to a struct's member of the same type. An array column also takes a
/// built-in array.
template <class Field, class Struct, class Member>
constexpr detail::columnar::struct_member<Field, Struct, Member> member(
    detail::columnar::member_pointer<Struct, Member> pointer) {
  using T = typename Field::value_type;
  static_assert(Field::kind == detail::columnar::field_kind::column,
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
  detail::columnar::checked_counters(
      call, detail::columnar::storage_of(call, "the destination", destination).counters,
      /*discards=*/true);
  detail::columnar::queue_from_structs(call, structs, map, destination);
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
  columnar::queue_from_structs(call, structs, map, destination);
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
  const auto storage = detail::columnar::storage_of(call, "the source", source);
  const std::size_t rows =
      storage.clamped_size(detail::columnar::checked_counters(call, storage.counters).appended);
  detail::columnar::queue_to_structs(call, storage, rows, map, structs);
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
  const auto storage = columnar::storage_of(call, "the source", source);
  columnar::queue_to_structs(call, storage, storage.max_rows, map, structs);
  keep_temporaries<Space, Source, Structs>(call.device(), stream, source, structs);
}

}  // namespace cubby
