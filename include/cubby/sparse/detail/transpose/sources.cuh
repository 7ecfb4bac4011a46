// The values that a transposition moves: the matrix's own, or for a plan each entry's index.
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
struct entry_indices {
  using value_type = Offset;
  static constexpr const Offset* values = nullptr;

  CUBBY_HD Offset operator[](i64 entry) const { return static_cast<Offset>(entry); }
};

/// Gathers a matrix's values through a plan's permutation. A null `sources` is the identity.
template <class Offset>
struct value_permutation {
  const Offset* sources;
  bool conjugated;

  template <class T>
  CUBBY_HD T read(const T* values, i64 entry) const {
    return stored_values<T>{values, conjugated}[sources == nullptr ? entry : sources[entry]];
  }
};

}  // namespace cubby::detail::sparse
