// The tuned numbers of the sharded map. Those of its partition are in core/detail/tuning.cuh.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail {

/// The most keys that one rank sends another in a round. A quarter to spare lets evenly spread keys
/// go in one.
constexpr std::size_t keys_per_pair(std::size_t slice, std::size_t ranks) {
  return ceil_div(slice + slice / 4, ranks);
}

}  // namespace cubby::detail
