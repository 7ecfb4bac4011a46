#pragma once

#include <cubby/embedding/detail/bag_spec.cuh>

namespace cubby {

/// How a pooled lookup groups its keys and combines their rows: by default, into sums. It refers to
/// its offsets and weights. A temporary buffer, vector or array lives on for as long as it does.
///
/// Rows are summed in float, in the order of their keys, and each product with a weight is rounded
/// first.
///
/// The call that takes it throws `invalid_argument` if it does not match the keys.
class bags {
 public:
  /// Makes a bag of every `size` keys in turn. The number of keys must be a multiple of it.
  static bags fixed(std::size_t size) {
    bags made;
    made.memory_.fixed_size = size;
    return made;
  }

  /// Makes bag `i` of the keys from `offsets[i]` up to `offsets[i + 1]`.
  ///
  /// @param offsets A contiguous range of integers of 32 or 64 bits, one more than there are bags,
  ///     which run from 0 to the number of keys. It lies in memory that the call takes.
  template <class Offsets>
  static bags ragged(Offsets&& offsets) {
    using offset = detail::value_of<Offsets>;
    static_assert(std::is_integral_v<offset> && (sizeof(offset) == 4 || sizeof(offset) == 8),
                  "cubby: offsets must be integers of 32 or 64 bits");

    bags made;
    made.memory_.offsets = detail::embedding::make_bag_array<Offsets>(offsets);
    return made;
  }

  /// Returns a copy that multiplies each key's row by its weight.
  ///
  /// @param weights A contiguous range with a `float` for each key, in memory that the call takes.
  template <class Weights>
  [[nodiscard]] bags weighted(Weights&& weights) const {
    static_assert(std::is_same_v<detail::value_of<Weights>, float>,
                  "cubby: weights must be floats");

    bags made = *this;
    made.memory_.weights = detail::embedding::make_bag_array<Weights>(weights);
    return made;
  }

  /// Returns a copy that divides each sum by the bag's size, or by the sum of its weights. If that
  /// is 0, the row is 0.
  [[nodiscard]] bags mean() const {
    bags made = *this;
    made.memory_.mode = detail::embedding::pooling_mode::mean;
    return made;
  }

  /// Returns a copy that takes the greatest of each column instead, or a NaN if there is one. An
  /// empty bag gives zeros. It cannot be weighted.
  [[nodiscard]] bags max() const {
    bags made = *this;
    made.memory_.mode = detail::embedding::pooling_mode::max;
    return made;
  }

  /// Returns a copy that leaves `key` out of every bag, and out of its size. Such a key gets no
  /// gradient, and is not created.
  ///
  /// @param key Any integer that a key's bits can hold, as a signed or an unsigned number.
  template <class Key>
  [[nodiscard]] bags padding(Key key) const {
    static_assert(std::is_integral_v<Key>, "cubby: the padding key must be an integer");
    bags made = *this;
    made.memory_.padding = {true, static_cast<detail::u64>(key)};
    return made;
  }

 private:
  friend struct detail::access;
  bags() = default;

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    for (const auto* each : {&memory_.offsets, &memory_.weights}) {
      if (each->kept_on_host) visit(*each->kept_on_host);
      if (each->kept_on_device) visit(*each->kept_on_device);
    }
  }

  detail::embedding::bag_spec memory_;
};

}  // namespace cubby
