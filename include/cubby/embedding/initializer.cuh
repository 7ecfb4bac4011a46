#pragma once

#include <cubby/embedding/detail/random.cuh>

namespace cubby {

/// The first value of each row: random numbers that depend on the seed, the key and the column
/// alone. They have the same bits in both spaces, and will in every release.
struct embedding_initializer {
  /// Draws uniformly from `low` to `high`. A store refuses a `high` that is below `low`.
  static embedding_initializer uniform(float low, float high, std::uint64_t seed = 0) {
    return {false, low, high - low, seed};
  }

  /// Draws from a normal distribution. A store refuses a negative `deviation`.
  static embedding_initializer normal(float mean = 0, float deviation = 1, std::uint64_t seed = 0) {
    return {true, mean, deviation, seed};
  }

  /// Returns one element of the row of `key`, which is an integer.
  template <class Key>
  CUBBY_HD float operator()(Key key, std::size_t column) const {
    using namespace detail;
    using namespace detail::embedding;
    constexpr u64 step = 0x9e3779b97f4a7c15ULL;
    const u64 bits = mix(mix(static_cast<u64>(key) ^ mix(u64{seed} + step)) + step * (column + 1));
    return offset + rounded_product(scale, is_normal
                                               ? normal_from_bits(bits)
                                               : uniform_from_bits(static_cast<u32>(bits >> 32)));
  }

  /// An element is `offset` plus `scale` times a standard normal or uniform number.
  bool is_normal = false;
  float offset = 0;
  float scale = 0;
  std::uint64_t seed = 0;
};

/// Asks a lookup to store a row for each unknown key.
struct create_missing_t {
  explicit create_missing_t() = default;
};
/// See `create_missing_t`.
inline constexpr create_missing_t create_missing{};

}  // namespace cubby
