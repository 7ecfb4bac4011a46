// A member's linear systems, as dense matrices that are factored with pivoting.
#pragma once

#include <cubby/model/detail/solve/system.cuh>

namespace cubby::detail::model {

/// Asks for the x with M x = `b` for which `f` + J x is in the range of M. Without it, f is F and b
/// is 0. Factoring overwrites `b`.
template <class Vector>
struct newton_terms {
  Vector f;
  Vector b;
};

/// Builds the Newton system in `mass` and `f`. Orthogonalises the rows of M by Gram-Schmidt, with
/// the same row operations on J and F. A row of M that vanishes is an algebraic equation, and is
/// replaced by that row of -J. The other rows say how M u changes: by `b`, or by 0 if that is null.
template <class Team, class T>
CUBBY_DETAIL_INLINE CUBBY_HD void build_newton_system(dense_matrix<T> mass,
                                                      dense_matrix<T> jacobian, T* f, T* b) {
  const u32 n = mass.n;
  Team::each(0, n, [&](u32 i) {
    T largest = 0;
    Team::loop(0, n, [&](u32 j) { largest = max(largest, fabs(mass(i, j))); });
    const T scale = largest == 0 ? 1 : 1 / largest;
    Team::loop(0, n, [&](u32 j) {
      mass(i, j) *= scale;
      jacobian(i, j) *= scale;
    });
    f[i] *= scale;
    if (b != nullptr) b[i] *= scale;
  });
  Team::loop(0, n, [&](u32 i) {
    // Only the span of the row's nonzeros counts, but registers need a loop of constant length.
    u32 first = 0;
    u32 last = n;
    while (!Team::unrolls && first < last && mass(i, first) == 0) ++first;
    while (!Team::unrolls && first < last && mass(i, last - 1) == 0) --last;
    const auto dot = [&](u32 row) {
      T sum = 0;
      Team::loop(first, last, [&](u32 j) { sum += mass(row, j) * mass(i, j); });
      return sum;
    };
    const T square = dot(i);
    if (square <= 1000 * n * epsilon<T> * epsilon<T>) {
      return Team::each(0, n, [&](u32 j) { mass(i, j) = -jacobian(i, j); });
    }
    Team::each(i + 1, n, [&](u32 later) {
      const T shared = dot(later);
      if (shared == 0) return;
      const T factor = shared / square;
      Team::loop(0, n, [&](u32 j) {
        mass(later, j) -= factor * mass(i, j);
        jacobian(later, j) -= factor * jacobian(i, j);
      });
      f[later] -= factor * f[i];
      if (b != nullptr) b[later] -= factor * b[i];
    });
    Team::each(0, 1, [&](u32) { f[i] = b != nullptr ? b[i] : 0; });
  });
}

/// Both factorisations expect the state in `argument` and F there in `result`. Only those of
/// `sparse_solver` ever return false, for a member that must be `deferred`.
template <class System>
class dense_solver {
  using T = typename System::T;
  using team = typename System::team;

 public:
  CUBBY_HD explicit dense_solver(const System& system)
      : system_(system), lu_({system.matrix, system.states()}, system.pivots) {}

  /// Factors `shift` M - J.
  CUBBY_DETAIL_INLINE CUBBY_HD bool factor_step(double t, T shift) {
    const dense_matrix<T> w{system_.matrix, system_.states()};
    system_.for_each_jacobian_entry(t, [&](u32 i, u32 j, T entry) { w(i, j) = -entry; });
    system_.for_each_mass_entry(t, [&](u32 i, u32 j, T entry) { w(i, j) += entry * shift; });
    lu_.factor();
    return true;
  }

  /// Factors the system of `build_newton_system`, and leaves its right-hand side in `result`. It
  /// takes one `newton_terms` or none.
  template <class... Terms>
  CUBBY_DETAIL_INLINE CUBBY_HD bool factor_newton(double t, const Terms&... terms) {
    const dense_matrix<T> mass{system_.matrix, system_.states()};
    const dense_matrix<T> jacobian{system_.second_matrix, system_.states()};
    system_.for_each_jacobian_entry(t, [&](u32 i, u32 j, T entry) { jacobian(i, j) = entry; });
    system_.for_each_mass_entry(t, [&](u32 i, u32 j, T entry) { mass(i, j) = entry; });
    T* b = nullptr;
    ((system_.copy_states(system_.result, terms.f), b = terms.b), ...);
    build_newton_system<team>(mass, jacobian, system_.result, b);
    lu_.factor();
    return true;
  }

  /// Solves for the right-hand side in `result`. It may overwrite that and `argument`.
  CUBBY_DETAIL_INLINE CUBBY_HD void solve(T* x) const {
    system_.copy_states(x, system_.result);
    lu_.solve(x);
  }

 private:
  const System& system_;
  dense_lu<T, team> lu_;
};

}  // namespace cubby::detail::model
