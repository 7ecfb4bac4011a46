// The tuned numbers of the sharded map. Those of its partition are in core/detail/tuning.cuh.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail::sharded {

/// The most keys that one rank sends another in a round. With 25% of slack, evenly spread keys need
/// only one round.
constexpr std::size_t keys_per_pair(std::size_t slice, std::size_t ranks) {
  return ceil_div(slice + slice / 4, ranks);
}

}  // namespace cubby::detail::sharded
