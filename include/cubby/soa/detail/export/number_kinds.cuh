// The type and device codes that Arrow and DLPack use.
#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/space.cuh>

namespace cubby::detail::columnar {

/// The values are DLPack's type codes.
enum class number_kind : u8 {
  signed_integer = 0,
  unsigned_integer = 1,
  ieee_float = 2,
  none = 3,
  bfloat = 4,
  boolean = 6
};

template <class T>
constexpr number_kind kind_of_number() {
  if constexpr (std::is_enum_v<T>) {
    return kind_of_number<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return number_kind::boolean;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    return std::is_signed_v<T> ? number_kind::signed_integer : number_kind::unsigned_integer;
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return number_kind::bfloat;
  } else {
    return is_float<T> && sizeof(T) > 1 ? number_kind::ieee_float : number_kind::none;
  }
}

/// kDLCUDA or kDLCPU, which Arrow numbers alike.
template <class Space>
inline constexpr int device_type_of = is_device<Space> ? 2 : 1;

}  // namespace cubby::detail::columnar
