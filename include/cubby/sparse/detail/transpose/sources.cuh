// What a transposition moves: each entry's value, or for a plan its number.
#pragma once

#include <cubby/sparse/detail/arithmetic.cuh>

namespace cubby::detail::sparse {

template <class T>
struct stored_values {
  using value_type = T;
  const T* values;
  bool conjugated;

  CUBBY_HD T operator[](i64 entry) const {
    return conjugated ? conjugate(values[entry]) : values[entry];
  }
};

template <class Offset>
struct entry_numbers {
  using value_type = Offset;
  static constexpr const Offset* values = nullptr;

  CUBBY_HD Offset operator[](i64 entry) const { return static_cast<Offset>(entry); }
};

/// Reads a stored matrix's values in the order that a plan has for them. A null `sources` is the
/// stored order.
template <class Offset>
struct value_order {
  const Offset* sources;
  bool conjugated;

  template <class T>
  CUBBY_HD T read(const T* values, i64 entry) const {
    return stored_values<T>{values, conjugated}[sources == nullptr ? entry : sources[entry]];
  }
};

}  // namespace cubby::detail::sparse
