#pragma once

#include <cubby/core/detail/device_iterator.cuh>
#include <cubby/core/space.cuh>

namespace cubby {

/// A pointer and a count that know their space. Reading a device span's elements on the host
/// throws `invalid_argument`, and giving one to a host-space call does not compile.
template <class T, class Space = device_space>
class span {
 public:
  /// As for `std::span`, and the space.
  using element_type = T;
  using value_type = detail::remove_cv_t<T>;
  using space_type = Space;
  using iterator = std::conditional_t<detail::is_device<Space>, detail::device_iterator<T>, T*>;

  span() = default;
  /// Refers to the `size` elements from `data` on, which must lie in `Space`.
  CUBBY_HD span(T* data, std::size_t size) : data_(data), size_(size) {}

  /// A span of `T` is also a span of `const T`.
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  CUBBY_HD span(span<U, Space> other) : span(other.data(), other.size()) {}

  /// As for `std::span`.
  [[nodiscard]] CUBBY_HD T* data() const { return data_; }
  [[nodiscard]] CUBBY_HD std::size_t size() const { return size_; }
  [[nodiscard]] CUBBY_HD bool empty() const { return size_ == 0; }
  [[nodiscard]] CUBBY_HD iterator begin() const { return iterator(data_); }
  [[nodiscard]] CUBBY_HD iterator end() const { return iterator(data_ + size_); }

  /// Returns an element, and checks `index` only if `CUBBY_RANGE_CHECKS` is defined. Define it for
  /// the whole program or not at all.
  CUBBY_HD T& operator[](std::size_t index) const {
    detail::check_accessible<Space>();
    if constexpr (detail::range_checks) detail::check_index(index, size_);
    return data_[index];
  }

  /// Returns an element, and always checks `index`.
  ///
  /// @throws invalid_argument If it is out of range. A kernel traps instead.
  [[nodiscard]] CUBBY_HD T& at(std::size_t index) const {
    detail::check_index(index, size_);
    return (*this)[index];
  }

  /// `count` elements from `first` on, checked like `at`.
  [[nodiscard]] CUBBY_HD span subspan(std::size_t first, std::size_t count) const {
    detail::check_index(first, size_ + 1);
    detail::check_index(count, size_ - first + 1);
    return {data_ + first, count};
  }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

/// A span of host memory.
template <class T>
using host_span = span<T, host_space>;

}  // namespace cubby
