// Consistent initialisation of a DAE: a damped Newton method that solves the algebraic equations
// and keeps M u fixed.
#pragma once

#include <cubby/model/detail/solve/sparse_solver.cuh>

namespace cubby::detail::model {

/// Returns `finished`, `inconsistent` or `deferred`.
template <class System>
CUBBY_DETAIL_INLINE CUBBY_HD solve_status make_consistent(const System& system, double t) {
  using T = typename System::T;
  constexpr int max_iterations = 100;
  const auto update = system.stage(0);
  const auto previous = system.stage(1);
  T best_residual = 0;

  CUBBY_DETAIL_NO_UNROLL
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    system.copy_states(system.argument, system.u);
    system.evaluate(t);
    linear_solver<System> newton(system);
    if (!newton.factor_newton(t)) return deferred;
    const T residual = System::team::template sum<T>(system.states(),
                                                     [&](u32 i) { return fabs(system.result[i]); });
    if (residual == 0) return solve_status::finished;

    newton.solve(update);
    const T distance = system.squared_norm(system.u, [&](u32 i) { return update[i]; });
    const bool improved = iteration == 0 || residual < best_residual;
    // Within the tolerance, a residual that has stopped falling is only rounding error.
    const bool converged = distance <= (improved ? static_cast<T>(1e-4) : 1);
    if (improved || converged) {
      best_residual = residual;
      system.copy_states(previous, system.u);
      system.each_state([&](u32 i) { system.u[i] += update[i]; });
      if (converged) return solve_status::finished;
    } else {
      system.each_state([&](u32 i) { system.u[i] = (system.u[i] + previous[i]) / 2; });
    }
  }
  system.copy_states(system.u, previous);
  return solve_status::inconsistent;
}

/// Whether M is the same at both times, judged by its product with one test vector.
template <class System>
CUBBY_DETAIL_INLINE CUBBY_HD bool has_constant_mass(const System& system, double t, double later) {
  using T = typename System::T;
  const auto first = system.stage(System::method::stage_count - 1);
  system.each_state([&](u32 i) { system.argument[i] = 1 + static_cast<T>(0.618) * i; });
  system.apply_mass(t);
  system.copy_states(first, system.result);
  system.apply_mass(later);
  return 0 == System::team::template sum<u32>(system.states(), [&](u32 i) {
           return fabs(system.result[i] - first[i]) > 100 * epsilon<T> * fabs(first[i]) ? 1U : 0U;
         });
}

}  // namespace cubby::detail::model
