#pragma once

#include <cubby/core/error.cuh>

namespace cubby {

/// Lets a random-access iterator, such as one of Thrust's fancy iterators, be the input of a call
/// that says that it takes one. cubby cannot check which memory an iterator reads, and may read an
/// element more than once.
template <class Iterator>
class iterator_range {
 public:
  /// Makes a range of the `count` elements from `first` on.
  iterator_range(Iterator first, std::size_t count) : first_(std::move(first)), size_(count) {}

  /// Makes a range of the elements from `first` up to `last`.
  ///
  /// @throws invalid_argument If `last` precedes `first`.
  iterator_range(const Iterator& first, const Iterator& last)
      : first_(first), size_(static_cast<std::size_t>(last - first)) {
    if (last - first < 0) throw invalid_argument("cubby::iterator_range: last precedes first");
  }

  /// As for any range.
  [[nodiscard]] Iterator begin() const { return first_; }
  [[nodiscard]] Iterator end() const { return first_ + static_cast<std::ptrdiff_t>(size_); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  Iterator first_;
  std::size_t size_;
};

}  // namespace cubby
