// What the methods share: weighted sums of stages, and dense output.
#pragma once

#include <cubby/model/detail/solve/system.cuh>

namespace cubby::detail::model {

template <class Table, u32 Row, u32 Stage = 0, class Vector, class T>
CUBBY_DETAIL_INLINE CUBBY_HD T weighted_sum(Vector first, u32 stride, T sum) {
  if constexpr (Stage * sizeof(double) == sizeof(Table::rows[0])) {
    return sum;
  } else {
    constexpr auto weight = static_cast<T>(Table::rows[Row][Stage]);
    if constexpr (weight != 0) sum += weight * first[Stage * stride];
    return weighted_sum<Table, Row, Stage + 1>(first, stride, sum);
  }
}

/// Element `i` of the sum of the stages with the weights `Table::rows[Row]`. A stage of weight 0 is
/// not read.
template <class Table, u32 Row, class System>
CUBBY_DETAIL_INLINE CUBBY_HD auto stage_sum(const System& system, u32 i) {
  return weighted_sum<Table, Row>(system.stages + i, system.states(), -typename System::T{0});
}

/// The interpolant of a step. At the fraction x of it, the state is u + x (next - u) + x (1 - x)
/// p(x), for the polynomial p whose coefficients are the system's `dense_term`s.
template <class System>
struct dense_output {
  using T = typename System::T;
  static constexpr u32 terms = System::method::dense_terms;

  const System& system;

  CUBBY_DETAIL_INLINE CUBBY_HD void set(u32 i, const T (&coefficients)[terms]) const {
    CUBBY_DETAIL_UNROLL
    for (u32 j = 0; j < terms; ++j) system.dense_term(j)[i] = coefficients[j];
  }

  [[nodiscard]] CUBBY_HD T value(u32 i, T x) const {
    return system.u[i] + x * (system.next[i] - system.u[i] + (1 - x) * correction(i, x));
  }

  /// The derivative in x.
  [[nodiscard]] CUBBY_HD T slope(u32 i, T x) const {
    static_assert(terms == 3);
    return system.next[i] - system.u[i] + (1 - 2 * x) * correction(i, x) +
           x * (1 - x) * (system.dense_term(1)[i] + 2 * x * system.dense_term(2)[i]);
  }

 private:
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD T correction(u32 i, T x) const {
    T sum = system.dense_term(terms - 1)[i];
    CUBBY_DETAIL_UNROLL
    for (u32 j = terms - 1; j != 0; --j) sum = system.dense_term(j - 1)[i] + x * sum;
    return sum;
  }
};

/// What a method gives in place of an error if the member must be `deferred`.
inline constexpr int deferred_step = -1;

/// The interval of one step.
struct step_request {
  double start;
  double end;
  /// Whether dense output is needed inside it.
  bool interpolated;
};

}  // namespace cubby::detail::model
