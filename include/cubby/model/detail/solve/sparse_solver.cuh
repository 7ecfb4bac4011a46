// A member's linear systems, on the sparse pattern that the translator has planned. A matrix whose
// fixed order of pivots turns out unstable is factored again, densely and with pivoting.
#pragma once

#include <cubby/model/detail/solve/dense_solver.cuh>
#include <cubby/model/detail/solve/sparse_lu.cuh>

namespace cubby::detail::model {

/// The elements of a `pivoting_solver`.
CUBBY_HD constexpr std::size_t pivoting_length(const model_dimensions& size) {
  return std::size_t{size.has_mass ? 2U : 1U} * matrix_length(size.states) +
         std::size_t{2} * size.states;
}

/// One thread's dense system. Its functions are seldom called, and so are not inlined.
template <class T>
struct pivoting_solver {
  using team = thread_team<unrolled::never>;

  T* vector;
  u32 n;

  [[nodiscard]] CUBBY_HD dense_matrix<T> matrix(u32 which = 0) const {
    return {vector + 2 * n + which * matrix_length(n), n};
  }

  static CUBBY_DETAIL_NO_INLINE CUBBY_HD void clear(dense_matrix<T> matrix) {
    team::loop(0, matrix_length(matrix.n), [&](u32 i) { matrix.items[i] = 0; });
  }
  static CUBBY_DETAIL_NO_INLINE CUBBY_HD void combine(pivoting_solver self, T* b) {
    build_newton_system<team>(self.matrix(0), self.matrix(1), self.vector, b);
  }
  static CUBBY_DETAIL_NO_INLINE CUBBY_HD void factor(pivoting_solver self) { self.lu().factor(); }
  static CUBBY_DETAIL_NO_INLINE CUBBY_HD void solve(pivoting_solver self) {
    self.lu().solve(self.vector);
  }

 private:
  [[nodiscard]] CUBBY_HD dense_lu<T, team> lu() const {
    return {matrix(), reinterpret_cast<u32*>(vector + n)};
  }
};

/// It has the members of `dense_solver`.
template <class System>
class sparse_solver {
  using T = typename System::T;
  using model = typename System::model_type;
  using vector = typename System::vector;
  using arrays = state_arrays<vector>;
  using team = typename System::team;
  using pivoting = pivoting_solver<T>;

#ifdef __CUDA_ARCH__
  static constexpr bool unrolls =
      !System::is_interleaved || model::factor_products <= max_unrolled_products;
#else
  static constexpr bool unrolls = !System::is_interleaved;
#endif
  using pattern = factor_pattern<model, unrolls>;
  /// For what runs seldom.
  using short_pattern = factor_pattern<model, !System::is_interleaved>;
  using lu = sparse_lu<T, pattern, vector>;

 public:
  CUBBY_HD explicit sparse_solver(const System& system) : system_(system) {}

  CUBBY_DETAIL_INLINE CUBBY_HD bool factor_step(double t, T shift) {
    fill_step(t, shift);
    if (factor(0)) return true;
    if (!start_pivoting()) return false;
    fill_step(t, shift);
    team::by_first([&] {
      scatter(system_.matrix, dense().matrix());
      pivoting::factor(dense());
    });
    return true;
  }

  template <class... Terms>
  CUBBY_DETAIL_INLINE CUBBY_HD bool factor_newton(double t, const Terms&... terms) {
    (system_.copy_states(system_.result, terms.f), ...);
    fill_apart(t);
    const vector jacobian = system_.matrix;
    const vector mass = system_.second_matrix;
    mark_differential();
    each_entry(
        [&](u32 i, u32, u32 e) { jacobian[e] = system_.next[i] == 0 ? -jacobian[e] : mass[e]; });
    // Rows of M that cancel hide an algebraic equation, which only the dense way uncovers.
    if (factor(sqrt(epsilon<T>))) {
      mark_differential();
      system_.each_state([&](u32 i) {
        if (system_.next[i] != 0) system_.result[i] = (terms.b[i] + ... + T{0});
      });
      return true;
    }
    if (!start_pivoting()) return false;
    fill_apart(t);
    system_.copy_states(dense().vector, system_.result);
    T* const b =
        sizeof...(terms) != 0 ? dense().vector + system_.states() : nullptr;  // The pivots' place.
    (system_.copy_states(b, terms.b), ...);
    team::by_first([&] {
      scatter(mass, dense().matrix(0));
      scatter(jacobian, dense().matrix(1));
      pivoting::combine(dense(), b);
      pivoting::factor(dense());
    });
    system_.copy_states(system_.result, dense().vector);
    return true;
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void solve(vector x) const {
    if (is_pivoted_) {
      system_.copy_states(dense().vector, system_.result);
      team::by_first([&] { pivoting::solve(dense()); });
      system_.copy_states(system_.result, dense().vector);
    } else {
      // In one function, the whole of y would be kept in registers, and spill.
      system_.run([](const arrays& a) { lu::substitute_forwards(a.matrix, a.result, a.argument); });
      system_.run(
          [](const arrays& a) { lu::substitute_backwards(a.matrix, a.argument, a.result); });
    }
    system_.copy_states(x, system_.result);
  }

 private:
  /// The translator gives only the entries that J or M has, and not those that fill in.
  template <bool Unrolls>
  static CUBBY_DETAIL_INLINE CUBBY_HD void clear(vector matrix) {
    using each = factor_pattern<model, Unrolls>;
    each::each(constant<0>{}, constant<model::factor_entries>{},
               [&](u32 e, u32) { matrix[e] = 0; });
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void fill_step(double time, T shift) const {
    system_.run([t = static_cast<T>(time), shift](const arrays& a) {
      clear<unrolls>(a.matrix);
      model::matrices(t, a.argument, a.data, [&](u32 e, T jacobian, T mass) {
        a.matrix[e] = mass == 0 ? -jacobian : mass * shift - jacobian;
      });
    });
  }

  /// Puts J into `matrix`, and M into `second_matrix`.
  CUBBY_DETAIL_INLINE CUBBY_HD void fill_apart(double time) const {
    system_.run([t = static_cast<T>(time)](const arrays& a) {
      clear<!System::is_interleaved>(a.matrix);
      clear<!System::is_interleaved>(a.second_matrix);
      model::matrices(t, a.argument, a.data, [&](u32 e, T jacobian, T mass) {
        a.matrix[e] = jacobian;
        a.second_matrix[e] = mass;
      });
    });
  }

  /// A solve errs by about the growth times the precision, and that must stay below the tolerance.
  /// Overwrites `next`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool factor(T cancellation) const {
    const T growth = max(system_.job.rtol * (1 / (16 * epsilon<T>)), T{64});
    return system_.run([limits = pivot_limits<T>{growth, cancellation}](const arrays& a) {
      if constexpr (unrolls) {
        T row[pattern::size];
        return lu::factor(a.matrix, row, limits);
      } else {
        return lu::factor(a.matrix, a.next, limits);
      }
    });
  }

  /// Sets `next` to 1 for the equations that have an entry in M, and to 0 for the others.
  CUBBY_DETAIL_INLINE CUBBY_HD void mark_differential() const {
    system_.each_state([&](u32 i) { system_.next[i] = 0; });
    each_entry([&](u32 i, u32, u32 e) {
      if (system_.second_matrix[e] != 0) system_.next[i] = 1;
    });
  }

  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void each_entry(const Visit& visit) {
    team::by_first([&] { short_pattern::each_entry(visit); });
  }

  static CUBBY_DETAIL_INLINE CUBBY_HD void scatter(vector from, dense_matrix<T> to) {
    pivoting::clear(to);
    short_pattern::each_entry([&](u32 i, u32 j, u32 e) { to(i, j) = from[e]; });
  }

  CUBBY_HD bool start_pivoting() {
    is_pivoted_ = system_.job.pivoting_memory != nullptr;
    return is_pivoted_;
  }

  [[nodiscard]] CUBBY_HD pivoting dense() const {
    return {system_.job.pivoting_memory + team_index<team>() * pivoting_length(system_.size()),
            system_.states()};
  }

  const System& system_;
  bool is_pivoted_ = false;
};

template <class System>
using linear_solver =
    std::conditional_t<System::is_sparse, sparse_solver<System>, dense_solver<System>>;

}  // namespace cubby::detail::model
