/// Declares a structure of arrays. Each field is a type, and that type is the field's name:
///
///     struct energy : cubby::column<float> {};
///     struct hits : cubby::jagged_column<std::uint16_t> {};
///     using tracks = cubby::layout<energy, hits>;
#pragma once

#include <cuda/std/array>

#include <cubby/soa/detail/field_traits.cuh>

namespace cubby {

/// One `T` for each row.
template <class T>
struct column : detail::columnar::field<T, detail::columnar::field_kind::column> {};

/// `N` of `T` for each row, as a `cuda::std::array`.
template <class T, std::size_t N>
struct array_column : column<cuda::std::array<T, N>> {};

/// Any number of `T` for each row, fixed when the row is appended. A container holds fewer than
/// 2^32 elements of each jagged column, which also costs 8 bytes a row.
template <class T>
struct jagged_column : detail::columnar::field<T, detail::columnar::field_kind::jagged> {};

/// One `T` for the whole container. It starts as zero bytes.
template <class T>
struct container_scalar : detail::columnar::field<T, detail::columnar::field_kind::scalar> {};

/// The fields of a container, in any order.
template <class... Fields>
struct layout {
  static_assert(((detail::columnar::occurrences<Fields, Fields...> == 1) && ...),
                "cubby: a layout names a field twice");

  /// Whether `Field` is one of them.
  template <class Field>
  static constexpr bool has = detail::columnar::occurrences<Field, Fields...> == 1;

  /// How many of them are jagged.
  static constexpr std::size_t jagged_columns =
      (0 + ... + (detail::columnar::is_jagged<Fields> ? 1 : 0));
};

/// A number of elements of the jagged column `Field`. Where a layout has only one jagged column, a
/// plain number will do.
template <class Field>
struct length {
  static_assert(detail::columnar::is_jagged<Field>, "cubby: only a jagged column has a length");
  CUBBY_HD constexpr explicit length(std::size_t elements) : value(elements) {}
  std::size_t value;
};

/// A container's capacity: rows, and the total elements of each jagged column. Write it as `1000`,
/// `{1000, 8000}` or `{1000, length<hits>(8000), length<tags>(500)}`.
template <class Layout>
class soa_capacity;

template <class... Fields>
class soa_capacity<layout<Fields...>> : private detail::columnar::field_capacity<Fields>... {
 public:
  /// Describes room for `rows` rows.
  ///
  /// @param lengths A `length<Field>(elements)` for each jagged column, in any order, or a plain
  ///     integer if there is only one.
  template <class... Lengths>
  CUBBY_HD soa_capacity(std::size_t rows, const Lengths&... lengths)
      : detail::columnar::field_capacity<Fields>{
            detail::columnar::length_for<layout<Fields...>, Fields>(lengths...)}...,
        rows_(rows) {}

  /// The room for rows.
  [[nodiscard]] CUBBY_HD std::size_t rows() const { return rows_; }

  /// The room for the elements of a jagged column.
  template <class Field>
  [[nodiscard]] CUBBY_HD std::size_t elements() const {
    return detail::columnar::field_capacity<Field>::elements;
  }

 private:
  friend struct detail::access;

#ifndef __CUDACC_RTC__
  /// Takes each field's capacity from `capacity_of(Field{})`.
  template <class CapacityOf>
  soa_capacity(std::in_place_t, std::size_t rows, const CapacityOf& capacity_of)
      : detail::columnar::field_capacity<Fields>{capacity_of(Fields{})}..., rows_(rows) {}
#endif

  std::size_t rows_;
};

}  // namespace cubby
