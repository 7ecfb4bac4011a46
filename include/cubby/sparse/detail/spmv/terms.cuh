// The `Terms` that turn `sum_rows` into SpMV, or into extracting the diagonal.
#pragma once

#include <cubby/sparse/detail/scalar.cuh>
#include <cubby/sparse/detail/spmv/row_sums.cuh>

namespace cubby::detail::sparse {

template <class T, class Index>
struct product_terms {
  using number = compute_type<T>;

  const T* values;
  const T* x;
  T* y;
  scalar<T> alpha;
  scalar<T> beta;

  [[nodiscard]] CUBBY_HD number stage(i64 entry, uint_of<sizeof(Index)> column) const {
    return times(to_compute(load_evict_first(values + entry)), to_compute(x[column]));
  }

  static CUBBY_HD number term(i64, i64, const number& staged) { return staged; }

  CUBBY_HD void finish(i64 row, const number& sum) const {
    update(y[row], alpha.get(), sum, beta.get());
  }
};

template <class T, class Index>
struct diagonal_terms {
  using number = compute_type<T>;

  const T* values;
  T* diagonal;
  i64 length;

  static CUBBY_HD Index stage(i64, uint_of<sizeof(Index)> column) {
    return static_cast<Index>(column);
  }

  [[nodiscard]] CUBBY_HD number term(i64 row, i64 entry, Index column) const {
    return column == row ? to_compute(values[entry]) : number{};
  }

  CUBBY_HD void finish(i64 row, const number& sum) const {
    if (row < length) diagonal[row] = from_compute<T>(sum);
  }
};

}  // namespace cubby::detail::sparse
