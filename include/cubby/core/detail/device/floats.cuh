#pragma once

#include <type_traits>

// Declared only, so that users who do not need these types do not pay for their headers.
struct __half;         // NOLINT(*-identifier*)
struct __nv_bfloat16;  // NOLINT(*-identifier*)

namespace cubby::detail {

template <class T>
inline constexpr bool is_half = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

}  // namespace cubby::detail
