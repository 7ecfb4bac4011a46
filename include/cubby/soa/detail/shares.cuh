// Deals out items whose number only the device knows, in consecutive shares of whole tiles.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail {

/// The shares at the end may be empty, and their blocks then leave at once.
struct shares {
  CUBBY_HD shares(std::size_t items, std::size_t most, std::size_t tile)
      : count(items), length(round_up(max(ceil_div(items, most), 1), tile)) {}

  [[nodiscard]] CUBBY_HD std::size_t used() const { return ceil_div(count, length); }
  [[nodiscard]] CUBBY_HD std::size_t begin(std::size_t share) const {
    return min(share * length, count);
  }
  [[nodiscard]] CUBBY_HD std::size_t end(std::size_t share) const { return begin(share + 1); }

  std::size_t count;
  std::size_t length;
};

}  // namespace cubby::detail
