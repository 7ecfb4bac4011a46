// Consistent initialisation of a DAE: a damped Newton method that solves the algebraic equations
// and keeps M u fixed.
#pragma once

#include <cubby/model/detail/solve/system.cuh>

namespace cubby::detail::model {

/// Builds the Newton system in `mass` and `f`. Orthogonalises the rows of M by Gram-Schmidt, with
/// the same row operations on J and F. A row of M that vanishes is an algebraic equation, and is
/// replaced by that row of -J. The other rows say that M u must not change, so their F becomes 0.
template <class Team, class T>
CUBBY_DETAIL_INLINE CUBBY_HD void build_newton_system(dense_matrix<T> mass,
                                                      dense_matrix<T> jacobian, T* f) {
  const u32 n = mass.n;
  const auto dot = [&](u32 a, u32 b) {
    T sum = 0;
    Team::loop(0, n, [&](u32 j) { sum += mass(a, j) * mass(b, j); });
    return sum;
  };
  Team::each(0, n, [&](u32 i) {
    T largest = 0;
    Team::loop(0, n, [&](u32 j) { largest = max(largest, fabs(mass(i, j))); });
    const T scale = largest == 0 ? 1 : 1 / largest;
    Team::loop(0, n, [&](u32 j) {
      mass(i, j) *= scale;
      jacobian(i, j) *= scale;
    });
    f[i] *= scale;
  });
  Team::loop(0, n, [&](u32 i) {
    const T square = dot(i, i);
    if (square <= 1000 * n * epsilon<T> * epsilon<T>) {
      return Team::each(0, n, [&](u32 j) { mass(i, j) = -jacobian(i, j); });
    }
    Team::each(i + 1, n, [&](u32 later) {
      const T shared = dot(later, i);
      if (shared == 0) return;
      const T factor = shared / square;
      Team::loop(0, n, [&](u32 j) {
        mass(later, j) -= factor * mass(i, j);
        jacobian(later, j) -= factor * jacobian(i, j);
      });
      f[later] -= factor * f[i];
    });
    Team::each(0, 1, [&](u32) { f[i] = 0; });
  });
}

/// Returns whether it succeeded.
template <class System>
CUBBY_DETAIL_INLINE CUBBY_HD bool make_consistent(const System& system, double t) {
  using T = typename System::T;
  using team = typename System::team;
  constexpr int max_iterations = 100;
  const dense_matrix<T> newton{system.matrix, system.states()};
  const dense_matrix<T> jacobian{system.scratch_matrix, system.states()};
  T* const update = system.stage(0);
  T* const previous = system.stage(1);
  T best_residual = 0;

  CUBBY_DETAIL_NO_UNROLL
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    system.copy_states(system.argument, system.u);
    system.evaluate(t, system.result);
    system.copy_states(update, system.result);
    system.for_each_jacobian_entry(t, [&](u32 i, u32 j, T entry) { jacobian(i, j) = entry; });
    system.for_each_mass_entry(t, [&](u32 i, u32 j, T entry) { newton(i, j) = entry; });
    build_newton_system<team>(newton, jacobian, update);
    const T residual =
        team::template sum<T>(system.states(), [&](u32 i) { return fabs(update[i]); });
    if (residual == 0) return true;

    dense_lu<T, team>(newton, system.pivots).solve(update);
    const T distance = system.squared_norm(system.u, [&](u32 i) { return update[i]; });
    const bool improved = iteration == 0 || residual < best_residual;
    // Within the tolerance, a residual that has stopped falling is only rounding error.
    const bool converged = distance <= (improved ? static_cast<T>(1e-4) : 1);
    if (improved || converged) {
      best_residual = residual;
      system.copy_states(previous, system.u);
      system.each_state([&](u32 i) { system.u[i] += update[i]; });
      if (converged) return true;
    } else {
      system.each_state([&](u32 i) { system.u[i] = (system.u[i] + previous[i]) / 2; });
    }
  }
  system.copy_states(system.u, previous);
  return false;
}

/// Whether M is the same at both times, judged by its product with one test vector.
template <class System>
CUBBY_DETAIL_INLINE CUBBY_HD bool has_constant_mass(const System& system, double t, double later) {
  using T = typename System::T;
  T* const first = system.stage(max_stages - 1);
  system.each_state([&](u32 i) { system.argument[i] = 1 + static_cast<T>(0.618) * i; });
  system.apply_mass(t);
  system.copy_states(first, system.result);
  system.apply_mass(later);
  return 0 == System::team::template sum<u32>(system.states(), [&](u32 i) {
           return fabs(system.result[i] - first[i]) > 100 * epsilon<T> * fabs(first[i]) ? 1U : 0U;
         });
}

}  // namespace cubby::detail::model
