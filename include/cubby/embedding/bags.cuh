#pragma once

#include <cubby/core/buffer.cuh>

namespace cubby {

/// How a pooled lookup groups its keys and combines their rows: by default, into sums. It refers to
/// its offsets and weights, and does not copy them.
class bags {
 public:
  /// Every `size` keys in turn make a bag.
  static bags fixed(std::size_t size) {
    bags made;
    made.memory_.fixed_size = size;
    return made;
  }

  /// Bag `i` has the keys from `offsets[i]` up to `offsets[i + 1]`. Offsets are integers of 32 or
  /// 64 bits, and run from 0 to the number of keys.
  template <class Offsets>
  static bags ragged(Offsets&& offsets) {
    using offset = detail::value_of<Offsets>;
    static_assert(std::is_integral_v<offset> && (sizeof(offset) == 4 || sizeof(offset) == 8),
                  "cubby: offsets must be integers of 32 or 64 bits");
    detail::refuse_dangling<Offsets>();
    bags made;
    made.memory_.offsets = describe(offsets);
    return made;
  }

  /// Multiplies each key's row by its `float` weight.
  template <class Weights>
  [[nodiscard]] bags weighted(Weights&& weights) const {
    static_assert(std::is_same_v<detail::value_of<Weights>, float>,
                  "cubby: weights must be floats");
    detail::refuse_dangling<Weights>();
    bags made = *this;
    made.memory_.weights = describe(weights);
    return made;
  }

  /// Divides each sum by the bag's size, or by the sum of its weights. If that is 0, the row is 0.
  [[nodiscard]] bags mean() const {
    bags made = *this;
    made.memory_.mean = true;
    return made;
  }

 private:
  friend struct detail::access;
  bags() = default;

  struct array {
    const void* data = nullptr;
    std::size_t size = 0;
    std::size_t element_bytes = 0;  // 0 if there is no array.
    bool on_device = false;
  };

  template <class Range>
  static array describe(const Range& range) {
    return {detail::address_of(range), std::size(range), sizeof *detail::address_of(range),
            detail::is_device<detail::space_of<Range>>};
  }

  struct state {
    std::size_t fixed_size = 0;
    array offsets;
    array weights;
    bool mean = false;
  } memory_;
};

}  // namespace cubby
