#pragma once

#include <cmath>
#include <cstdint>
#include <random>

namespace example {

/// Draws ranks from 0 to `size - 1`, rank r in proportion to (r + 1)^-exponent, by Hörmann and
/// Derflinger's rejection-inversion. The exponent must not be 1.
class zipf {
 public:
  zipf(std::uint64_t size, double exponent)
      : size_(size), exponent_(exponent), area_(integral(1.5) - 1, integral(size + 0.5)) {}

  template <class Random>
  std::uint64_t operator()(Random& random) {
    for (;;) {
      const double area = area_(random);
      const double rank = std::round(std::pow(area * (1 - exponent_), 1 / (1 - exponent_)));
      if (rank >= 1 && rank <= size_ && area >= integral(rank + 0.5) - std::pow(rank, -exponent_)) {
        return static_cast<std::uint64_t>(rank) - 1;
      }
    }
  }

  /// The hit rate of a cache that holds the first `ranks` ranks.
  [[nodiscard]] double share_of_first(std::uint64_t ranks) const {
    return weight_of_first(ranks) / weight_of_first(size_);
  }

 private:
  [[nodiscard]] double integral(double x) const {
    return std::pow(x, 1 - exponent_) / (1 - exponent_);
  }

  [[nodiscard]] double weight_of_first(std::uint64_t ranks) const {
    const std::uint64_t summed = ranks < 1000 ? ranks : 1000;
    double weight = integral(ranks + 0.5) - integral(summed + 0.5);
    for (std::uint64_t rank = 1; rank <= summed; ++rank) weight += std::pow(rank, -exponent_);
    return weight;
  }

  std::uint64_t size_;
  double exponent_;
  std::uniform_real_distribution<double> area_;
};

}  // namespace example
