// The terms that make a sum over each row a product with a vector, or the diagonal.
#pragma once

#include <cubby/sparse/detail/pattern.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail {

/// For the arrays of a matrix, which pass through once.
template <class T>
CUBBY_HD T read_once(const T* address) {
#ifdef __CUDA_ARCH__
  return load_streaming(address);
#else
  return *address;
#endif
}

template <class T, class Index>
struct product_terms {
  using number = number_of<T>;

  const Index* columns;
  const T* values;

  const T* x;
  u32 base;
  T* y;
  scalar<T> alpha;
  scalar<T> beta;

  [[nodiscard]] CUBBY_HD number stage(i64 entry) const {
    const auto column = static_cast<uint_of<sizeof(Index)>>(read_once(columns + entry)) - base;
    return times(to_number(read_once(values + entry)), to_number(x[column]));
  }

  static CUBBY_HD number term(i64, i64, const number& staged) { return staged; }

  /// With a zero beta, `y` is not read.
  CUBBY_HD void finish(i64 row, const number& sum) const {
    const number left = scaled(alpha.get(), sum);
    const number factor = beta.get();
    y[row] = from_number<T>(is_zero(factor) ? left : plus(left, scaled(factor, to_number(y[row]))));
  }
};

template <class T, class Index>
struct diagonal_terms {
  using number = number_of<T>;

  const Index* columns;
  const T* values;
  u32 base;
  T* diagonal;
  i64 length;

  [[nodiscard]] CUBBY_HD Index stage(i64 entry) const { return read_once(columns + entry); }

  [[nodiscard]] CUBBY_HD number term(i64 row, i64 entry, Index column) const {
    return column == row + base ? to_number(values[entry]) : number{};
  }

  CUBBY_HD void finish(i64 row, const number& sum) const {
    if (row < length) diagonal[row] = from_number<T>(sum);
  }
};

}  // namespace cubby::detail
