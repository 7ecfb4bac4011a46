// What the methods share: weighted sums of stages, and dense output.
#pragma once

#include <cubby/model/detail/solve/system.cuh>

namespace cubby::detail::model {

template <class Table, u32 Row, u32 Stage = 0, class T>
CUBBY_DETAIL_INLINE CUBBY_HD T weighted_sum(const T* first, u32 stride, T sum = -T{0}) {
  if constexpr (Stage == max_stages) {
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
  return weighted_sum<Table, Row>(system.stages + i, system.states());
}

/// The interpolant of a step. At the fraction x of it, the state is u + x (next - u) + x (1 - x) (a
/// + x b + x^2 c). Once the step is accepted, a, b and c overwrite stages 1 to 3.
template <class System>
struct dense_output {
  using T = typename System::T;

  const System& system;

  CUBBY_HD void set(u32 i, T a, T b, T c) const {
    system.stage(1)[i] = a;
    system.stage(2)[i] = b;
    system.stage(3)[i] = c;
  }

  [[nodiscard]] CUBBY_HD T value(u32 i, T x) const {
    return system.u[i] + x * (system.next[i] - system.u[i] + (1 - x) * correction(i, x));
  }

  /// The derivative in x.
  [[nodiscard]] CUBBY_HD T slope(u32 i, T x) const {
    return system.next[i] - system.u[i] + (1 - 2 * x) * correction(i, x) +
           x * (1 - x) * (system.stage(2)[i] + 2 * x * system.stage(3)[i]);
  }

 private:
  [[nodiscard]] CUBBY_HD T correction(u32 i, T x) const {
    return system.stage(1)[i] + x * (system.stage(2)[i] + x * system.stage(3)[i]);
  }
};

/// The interval of one step.
struct step_request {
  double start;
  double end;
  /// Whether dense output is needed inside it.
  bool interpolated;
};

}  // namespace cubby::detail::model
