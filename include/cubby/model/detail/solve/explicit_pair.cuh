// One step of an explicit Runge-Kutta pair whose last stage is the next step's first (FSAL).
#pragma once

#include <cubby/model/detail/solve/tangent_system.cuh>

namespace cubby::detail::model {

template <class Tableau>
struct explicit_pair {
  static constexpr bool implicit = false;
  static constexpr u32 order = Tableau::order;
  static constexpr u32 stage_count = sizeof(Tableau::nodes) / sizeof(double);
  static constexpr u32 dense_terms =
      2 + sizeof(Tableau::dense::rows) / sizeof(Tableau::dense::rows[0]);

  /// Expects F in stage 0. Writes `next`, and returns the squared error norm, which is at most 1
  /// for an acceptable step.
  template <class System, class Tangents, class T = typename System::T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T attempt(const System& system, const step_request& step,
                                                [[maybe_unused]] const Tangents& tangents) {
    const auto h = static_cast<T>(step.end - step.start);
    compute_stages<1, last + 1>(system, step, h);
    system.copy_states(system.next, system.argument);
    T error = estimate_error(system, h);
    if (!(error <= 1)) return error;

    if (step.interpolated) {
      compute_stages<last + 1, stage_count>(system, step, h);
      if constexpr (last + 1 != stage_count) {
        // No estimate has read these stages, so this adds only their NaN.
        error += system.squared_norm(system.result, [](u32) { return T{0}; });
      }
    }
    if constexpr (System::has_sensitivities) {
      CUBBY_DETAIL_NO_UNROLL
      for (u32 j = 0; j < tangents.count() && error <= 1; ++j)
        error = worse_error(error, attempt_tangent(system, tangents.of(j), step, h));
      if (!(error <= 1)) return error;
    }
    if (step.interpolated) system.each_state([&](u32 i) { interpolate(system, i, h, powers{}); });
    return error;
  }

  template <class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD void accept(const System& system) {
    system.copy_states(system.stage(0), system.stage(last));
  }

 private:
  using errors = typename Tableau::errors;
  using powers = std::make_integer_sequence<u32, dense_terms - 2>;
  static constexpr u32 last = Tableau::last;

  /// Computes the stages from `Stage` up to `End`.
  template <u32 Stage, u32 End, class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void compute_stages([[maybe_unused]] const System& system,
                                                          [[maybe_unused]] const step_request& step,
                                                          [[maybe_unused]] T h) {
    if constexpr (Stage != End) {
      constexpr double node = Tableau::nodes[Stage];
      system.each_state([&](u32 i) {
        system.argument[i] = system.u[i] + h * stage_sum<typename Tableau::a, Stage>(system, i);
      });
      system.evaluate(node == 1 ? step.end : step.start + node * h);
      system.copy_states(system.stage(Stage), system.result);
      compute_stages<Stage + 1, End>(system, step, h);
    }
  }

  /// The same step for a sensitivity `s`, while the system has its stages.
  template <class System, class Tangent, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T attempt_tangent(const System& system, const Tangent& s,
                                                        const step_request& step, T h) {
    compute_tangent_stages<0, last + 1>(system, s, step, h);
    system.copy_states(s.next, s.argument);
    const T error = estimate_error(s, h);
    if (!step.interpolated) return error;
    compute_tangent_stages<last + 1, stage_count>(system, s, step, h);
    system.each_state([&](u32 i) { interpolate(s, i, h, powers{}); });
    return error;
  }

  template <u32 Stage, u32 End, class System, class Tangent, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void compute_tangent_stages(
      [[maybe_unused]] const System& system, [[maybe_unused]] const Tangent& s,
      [[maybe_unused]] const step_request& step, [[maybe_unused]] T h) {
    if constexpr (Stage != End) {
      constexpr double node = Tableau::nodes[Stage];
      system.each_state([&](u32 i) {
        system.argument[i] = system.u[i] + h * stage_sum<typename Tableau::a, Stage>(system, i);
        s.argument[i] = s.u[i] + h * stage_sum<typename Tableau::a, Stage>(s, i);
      });
      s.template differentiate<equation::rhs>(node == 1 ? step.end : step.start + node * h);
      system.copy_states(s.stage(Stage), system.result);
      compute_tangent_stages<Stage + 1, End>(system, s, step, h);
    }
  }

  template <class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T estimate_error(const System& system, T h) {
    const T error = system.squared_norm([&](u32 i) { return h * stage_sum<errors, 0>(system, i); });
    if constexpr (sizeof(errors::rows) == sizeof(errors::rows[0])) {
      return error;
    } else {
      // Hairer's blend of the estimates of orders 5 and 3, neither of which reads the last stage.
      const T rough = system.squared_norm([&](u32 i) {
        return h * stage_sum<errors, 1>(system, i) + nan_unless_finite(system.stage(last)[i]);
      });
      const T total = error + rough / 100;
      return total == 0 ? 0 : error * (error / total);
    }
  }

  /// Hermite's cubic, and x^2 (1 - x)^2 times a polynomial, which keeps its values and slopes at
  /// both ends.
  template <class System, class T, u32... Powers>
  static CUBBY_DETAIL_INLINE CUBBY_HD void interpolate(const System& system, u32 i, T h,
                                                       std::integer_sequence<u32, Powers...>) {
    const T change = system.next[i] - system.u[i];
    const T at_start = h * system.stage(0)[i] - change;
    const T at_end = change - h * system.stage(last)[i];
    const T q[] = {h * stage_sum<typename Tableau::dense, Powers>(system, i)..., 0};
    dense_output<System>{system}.set(
        i, {at_start, at_end - at_start + q[0], (q[Powers + 1] - q[Powers])...});
  }
};

}  // namespace cubby::detail::model
