// One step of Dormand and Prince's explicit 5(4) pair, with Shampine's dense output.
#pragma once

#include <cubby/model/detail/solve/stages.cuh>

namespace cubby::detail::model {

struct dopri5 {
  static constexpr bool implicit = false;

  /// Expects F in stage 0. Writes `next`, and returns the squared error norm, which is at most 1
  /// for an acceptable step.
  template <class System, class T = typename System::T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T attempt(const System& system, const step_request& step) {
    const auto h = static_cast<T>(step.end - step.start);
    compute_stages(system, step, h);
    system.copy_states(system.next, system.argument);
    const T error = system.squared_norm(system.next,
                                        [&](u32 i) { return h * stage_sum<extras, 0>(system, i); });
    if (error <= 1 && step.interpolated) {
      system.each_state([&](u32 i) {
        // Hermite's cubic, and a quartic that keeps its values and slopes at both ends.
        const T change = system.next[i] - system.u[i];
        const T at_start = h * system.stage(0)[i] - change;
        const T at_end = change - h * system.stage(last)[i];
        const T quartic = h * stage_sum<extras, 1>(system, i);
        dense_output<System>{system}.set(i, at_start, at_end - at_start + quartic, -quartic);
      });
    }
    return error;
  }

  /// First same as last (FSAL): this step's last stage is the next step's first.
  template <class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD void accept(const System& system) {
    system.copy_states(system.stage(0), system.stage(last));
  }

 private:
  static constexpr u32 last = 6;
  /// The Butcher tableau.
  static constexpr double nodes[] = {0, 1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1, 1};
  struct a {
    static constexpr double rows[][max_stages] = {
        {},
        {1.0 / 5},
        {3.0 / 40, 9.0 / 40},
        {44.0 / 45, -56.0 / 15, 32.0 / 9},
        {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
        {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
        {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
  };
  /// The error estimate, and the quartic term of the dense output.
  struct extras {
    static constexpr double rows[][max_stages] = {
        {71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40},
        {-12715105075.0 / 11282082432, 0, 87487479700.0 / 32700410799, -10690763975.0 / 1880347072,
         701980252875.0 / 199316789632, -1453857185.0 / 822651844, 69997945.0 / 29380423}};
  };

  /// Computes stage `Stage` and, by recursion, the later ones.
  template <u32 Stage = 1, class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void compute_stages(const System& system,
                                                          const step_request& step, T h) {
    constexpr double node = nodes[Stage];
    system.each_state(
        [&](u32 i) { system.argument[i] = system.u[i] + h * stage_sum<a, Stage>(system, i); });
    system.evaluate(node == 1 ? step.end : step.start + node * h, system.result);
    system.copy_states(system.stage(Stage), system.result);
    if constexpr (Stage != last) compute_stages<Stage + 1>(system, step, h);
  }
};

}  // namespace cubby::detail::model
