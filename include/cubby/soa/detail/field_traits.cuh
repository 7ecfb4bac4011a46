// The kinds of field in a layout, and the matching of lengths to jagged columns.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby {
template <class Field>
struct length;
}  // namespace cubby

namespace cubby::detail::columnar {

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

template <class Field, bool IsConst>
using field_element =
    std::conditional_t<IsConst, const typename Field::value_type, typename Field::value_type>;

template <class Field, class... Fields>
inline constexpr int occurrences = (0 + ... + (std::is_same_v<Field, Fields> ? 1 : 0));

/// Picks `Field`'s length from a list with one for each jagged column; 0 if it is not jagged.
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
struct field_capacity {
  std::size_t elements;
};

}  // namespace cubby::detail::columnar
