// Splits items evenly among blocks in whole tiles, as CUB's GridEvenShare does, but from a count
// that is read on the device.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail::columnar {

/// The shares at the end may be empty, and their blocks then exit at once.
struct even_share {
  CUBBY_HD even_share(std::size_t items, std::size_t max_shares, std::size_t tile)
      : count(items), length(round_up(max(ceil_div(items, max_shares), 1), tile)) {}

  [[nodiscard]] CUBBY_HD std::size_t active_shares() const { return ceil_div(count, length); }
  [[nodiscard]] CUBBY_HD std::size_t begin(std::size_t share) const {
    return min(share * length, count);
  }
  [[nodiscard]] CUBBY_HD std::size_t end(std::size_t share) const { return begin(share + 1); }

  std::size_t count;
  std::size_t length;
};

}  // namespace cubby::detail::columnar
