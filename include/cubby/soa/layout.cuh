/// Declares a structure of arrays. Each field is a type, and that type is the field's name:
///
///     struct energy : cubby::column<float> {};
///     struct hits : cubby::jagged_column<std::uint16_t> {};
///     using tracks = cubby::layout<energy, hits>;
#pragma once

#include <cuda/std/array>

#include <cubby/core/detail/device/math.cuh>

namespace cubby {
namespace detail {

enum class field_kind : u8 { column, jagged, scalar };

template <class T, field_kind Kind>
struct field {
  static_assert(std::is_trivially_copyable_v<T>,
                "cubby: a field's type must be trivially copyable");
  using value_type = T;
  static constexpr field_kind kind = Kind;
};

template <class Field>
inline constexpr bool is_jagged = Field::kind == field_kind::jagged;

template <class Field>
inline constexpr bool is_scalar_field = Field::kind == field_kind::scalar;

template <class Field, class... Fields>
inline constexpr int occurrences = (0 + ... + (std::is_same_v<Field, Fields> ? 1 : 0));

}  // namespace detail

/// One `T` for each row.
template <class T>
struct column : detail::field<T, detail::field_kind::column> {};

/// `N` of `T` for each row, as a `cuda::std::array`.
template <class T, std::size_t N>
struct array_column : column<cuda::std::array<T, N>> {};

/// Any number of `T` for each row, fixed when the row is appended. A container holds fewer than
/// 2^32 elements of each jagged column.
template <class T>
struct jagged_column : detail::field<T, detail::field_kind::jagged> {};

/// One `T` for the whole container. It starts as zero bytes.
template <class T>
struct container_scalar : detail::field<T, detail::field_kind::scalar> {};

/// The fields of a container, in any order.
template <class... Fields>
struct layout {
  static_assert(((detail::occurrences<Fields, Fields...> == 1) && ...),
                "cubby: a layout names a field twice");

  /// Whether `Field` is one of them.
  template <class Field>
  static constexpr bool has = detail::occurrences<Field, Fields...> == 1;

  /// How many of them are jagged.
  static constexpr std::size_t jagged_columns = (0 + ... + (detail::is_jagged<Fields> ? 1 : 0));
};

/// A number of elements of the jagged column `Field`. Where a layout has only one jagged column, a
/// plain number will do.
template <class Field>
struct length {
  static_assert(detail::is_jagged<Field>, "cubby: only a jagged column has a length");
  CUBBY_HD constexpr explicit length(std::size_t elements) : value(elements) {}
  std::size_t value;
};

namespace detail {

/// `Field`'s number among one length for each jagged column; 0 for any other field.
template <class Layout, class Field, class... Lengths>
CUBBY_HD constexpr std::size_t length_for([[maybe_unused]] const Lengths&... lengths) {
  static_assert(sizeof...(Lengths) == Layout::jagged_columns,
                "cubby: give one length for each jagged column of the layout");
  if constexpr (!is_jagged<Field>) {
    return 0;
  } else if constexpr (sizeof...(Lengths) == 1 && (std::is_integral_v<Lengths> && ...)) {
    return (static_cast<std::size_t>(lengths) + ...);
  } else {
    static_assert(occurrences<length<Field>, Lengths...> == 1,
                  "cubby: name each jagged column once, as in cubby::length<hits>(n)");
    return ((std::is_same_v<Lengths, length<Field>> ? lengths.value : 0) + ...);
  }
}

template <class Field>
struct field_room {
  std::size_t elements;
};

}  // namespace detail

/// A container's room: rows, and the total elements of each jagged column. Write it as `1000`,
/// `{1000, 8000}` or `{1000, length<hits>(8000), length<tags>(500)}`.
template <class Layout>
class soa_capacity;

template <class... Fields>
class soa_capacity<layout<Fields...>> : private detail::field_room<Fields>... {
 public:
  /// Describes room for `rows` rows.
  ///
  /// @param lengths A `length<Field>(elements)` for each jagged column, in any order, or a plain
  ///     integer if there is only one.
  template <class... Lengths>
  CUBBY_HD soa_capacity(std::size_t rows, const Lengths&... lengths)
      : detail::field_room<Fields>{detail::length_for<layout<Fields...>, Fields>(lengths...)}...,
        rows_(rows) {}

  /// The room for rows.
  [[nodiscard]] CUBBY_HD std::size_t rows() const { return rows_; }

  /// The room for the elements of a jagged column.
  template <class Field>
  [[nodiscard]] CUBBY_HD std::size_t elements() const {
    return detail::field_room<Field>::elements;
  }

 private:
  friend struct detail::access;

#ifndef __CUDACC_RTC__
  /// Takes each field's room from `room_of(Field{})`.
  template <class RoomOf>
  soa_capacity(std::in_place_t, std::size_t rows, const RoomOf& room_of)
      : detail::field_room<Fields>{room_of(Fields{})}..., rows_(rows) {}
#endif

  std::size_t rows_;
};

}  // namespace cubby
