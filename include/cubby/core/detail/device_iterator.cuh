// The iterator of a device span.
#pragma once

#ifdef __CUDACC_RTC__
#include <cuda/std/iterator>
#else
#include <iterator>
#endif

#include <cubby/core/space.cuh>

namespace cubby::detail {

/// A pointer to device memory that throws if the host dereferences it.
template <class T>
class device_iterator {
 public:
  using iterator_category = std::random_access_iterator_tag;
  using value_type = remove_cv_t<T>;
  using difference_type = std::ptrdiff_t;
  using pointer = T*;
  using reference = T&;

  device_iterator() = default;
  CUBBY_HD explicit device_iterator(T* address) : address_(address) {}

  CUBBY_HD T& operator[](difference_type n) const {
    check_accessible<device_space>();
    return address_[n];
  }
  CUBBY_HD T& operator*() const { return (*this)[0]; }
  CUBBY_HD T* operator->() const { return &**this; }

  CUBBY_HD device_iterator& operator+=(difference_type n) {
    address_ += n;
    return *this;
  }
  CUBBY_HD device_iterator& operator-=(difference_type n) { return *this += -n; }
  CUBBY_HD device_iterator& operator++() { return *this += 1; }
  CUBBY_HD device_iterator& operator--() { return *this -= 1; }
  CUBBY_HD device_iterator operator++(int) { return device_iterator(address_++); }
  CUBBY_HD device_iterator operator--(int) { return device_iterator(address_--); }

 private:
  using self = device_iterator;

  friend CUBBY_HD self operator+(self a, difference_type n) { return a += n; }
  friend CUBBY_HD self operator+(difference_type n, self a) { return a += n; }
  friend CUBBY_HD self operator-(self a, difference_type n) { return a -= n; }
  friend CUBBY_HD difference_type operator-(self a, self b) { return a.address_ - b.address_; }
  friend CUBBY_HD bool operator==(self a, self b) { return a.address_ == b.address_; }
  friend CUBBY_HD bool operator!=(self a, self b) { return a.address_ != b.address_; }
  friend CUBBY_HD bool operator<(self a, self b) { return a.address_ < b.address_; }
  friend CUBBY_HD bool operator>(self a, self b) { return b < a; }
  friend CUBBY_HD bool operator<=(self a, self b) { return !(b < a); }
  friend CUBBY_HD bool operator>=(self a, self b) { return !(a < b); }

  T* address_ = nullptr;
};

}  // namespace cubby::detail
