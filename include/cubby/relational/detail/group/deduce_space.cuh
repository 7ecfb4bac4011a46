// Deduces a group-by's space from the types of its columns.
//
// A `host_buffer`, a host span or an array may be pinned or managed, and so be meant for a device
// call. Only a container with `std::allocator` shows that the caller means the host.
#pragma once

#include <algorithm>

#include <cubby/relational/aggregates.cuh>
#include <cubby/relational/columns.cuh>

namespace cubby::detail::relational {

/// In rising order of precedence. A range that might be device memory rules the host out.
enum class space_hint : u8 { either, host, device };

template <class Aggregate>
using column_member = decltype(Aggregate::column);

template <class T>
constexpr space_hint plain_hint();

template <class T>
inline constexpr space_hint hint_of = plain_hint<T>();

/// For a range, or one aggregate.
template <class T>
constexpr space_hint plain_hint() {
  if constexpr (detected<column_member, T> && !is_range<const T>) {
    return hint_of<remove_cvref_t<column_member<T>>>;
  } else if constexpr (!is_range<const T>) {
    return space_hint::either;
  } else if constexpr (std::is_same_v<space_of<T>, host_space>) {
    return detected<declared_allocator, T> ? space_hint::host : space_hint::either;
  } else {
    return space_hint::device;
  }
}

template <class... Each>
inline constexpr space_hint hint = std::max({space_hint::either, hint_of<remove_cvref_t<Each>>...});

/// A device call takes an empty `std::vector` as a mask or as bytes, so `Extra` cannot choose the
/// host.
template <class Main, class Extra>
inline constexpr space_hint main_hint =
    hint<Extra> == space_hint::device ? space_hint::device : hint<Main>;

template <class Offsets, class Bytes>
inline constexpr space_hint hint_of<strings<Offsets, Bytes>> = main_hint<Offsets, Bytes>;
template <class Column, class Mask>
inline constexpr space_hint hint_of<nullable<Column, Mask>> = main_hint<Column, Mask>;
template <class... Columns>
inline constexpr space_hint hint_of<key_columns<Columns...>> = hint<Columns...>;
template <class... Each>
inline constexpr space_hint hint_of<aggregates<Each...>> = hint<Each...>;

/// `Given` is void unless the caller names the space.
template <class Given, class Keys, class Aggregates>
using group_by_space = std::conditional_t<
    !std::is_void_v<Given>, Given,
    std::conditional_t<hint<Keys, Aggregates> == space_hint::host, host_space, device_space>>;

}  // namespace cubby::detail::relational
