// One step of Rodas5P (G. Steinebach, BIT 63, 27, 2023). With W = M / (h gamma) - J, stage s solves
//   W k_s = F(t + node_s h, u + sum_j a_sj k_j) + h d_s dF/dt + M sum_j c_sj k_j / h.
//
// For a time-dependent M, it solves du/dt = v and 0 = F - M v instead. Eliminating the stages l_s
// of v leaves the same W, and subtracts this from F:
//   (M(t + node_s h) - M(t)) (v + sum_j a_sj l_j).
#pragma once

#include <cubby/model/detail/solve/stages.cuh>

namespace cubby::detail::model {

struct rodas5p {
  static constexpr bool implicit = true;

  /// Writes `next`, and returns the squared error norm, which is at most 1 for an acceptable step.
  template <class System, class T = typename System::T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T attempt(const System& system, const step_request& step) {
    const double t = step.start;
    const auto h = static_cast<T>(step.end - t);
    const T inverse_h = 1 / h;
    const auto lu = linearize(system, t, h, inverse_h);
    if (mass_varies(system)) {
      const time_increment<T> shift(static_cast<T>(t), h);
      system.copy_states(system.argument, system.dudt);
      subtract_mass_change(system, t, shift.later, shift.inverse, system.dfdt);
    }

    compute_stages(system, lu, step, h, inverse_h);

    // The last stage's argument is the solution of order 4.
    const T* const correction = system.stage(last);
    system.each_state([&](u32 i) {
      system.next[i] = system.u[i] + stage_sum<a, last>(system, i) + correction[i];
    });
    const T error = system.squared_norm(system.next, [&](u32 i) { return correction[i]; });
    if (!(error <= 1) || !step.interpolated) return error;
    return max(interpolate(system, lu, t, h, inverse_h), error);
  }

  /// After an accepted step, advances v = du/dt, which only a time-dependent M needs.
  template <class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD void accept(const System& system) {
    if (!mass_varies(system)) return;
    system.each_state([&](u32 i) {
      system.dudt[i] = dudt_at<last>(system, i) + system.dudt_stages[last * system.states() + i];
    });
  }

 private:
  static constexpr u32 last = max_stages - 1;
  /// The tableau, named as in the formula above. `time_weights` is d, and `dense` has the
  /// coefficients of the dense output.
  static constexpr double gamma = 0.21193756319429014;
  template <class T>
  static constexpr auto inverse_gamma = static_cast<T>(1 / gamma);
  static constexpr double nodes[] = {
      0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1};
  static constexpr double time_weights[max_stages] = {
      gamma, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069};
  struct a {
    static constexpr double rows[][max_stages] = {
        {},
        {3},
        {2.849394379747939, 0.45842242204463923},
        {-6.954028509809101, 2.489845061869568, -10.358996098473584},
        {2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946, 1},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946, 1, 1}};
  };
  struct c {
    static constexpr double rows[][max_stages] = {
        {},
        {-14.155112264123755},
        {-17.97296035885952, -2.859693295451294},
        {147.12150275711716, -1.41221402718213, 71.68940251302358},
        {165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306},
        {24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
         -0.6610691825249471},
        {30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
         -19.097331116725623, -28.087943162872662},
        {37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
         -40.06618937091002, -54.66780262877968, -9.48861652309627}};
  };
  struct dense {
    static constexpr double rows[][max_stages] = {
        {25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
         0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493},
        {-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
         20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372},
        {11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
         -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722}};
  };

  template <class System>
  static CUBBY_HD bool mass_varies(const System& system) {
    return System::varying_mass && system.size().has_mass;
  }

  /// Component i of v + sum_j a_sj l_j, for s = `Stage`.
  template <u32 Stage, class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD auto dudt_at(const System& system, u32 i) {
    return system.dudt[i] + weighted_sum<a, Stage>(system.dudt_stages + i, system.states());
  }

  /// sum -= factor * (M(later) - M(t)) * `argument`, which leaves `sum` exactly unchanged if M is
  /// constant. Overwrites `next` and `result`.
  template <class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void subtract_mass_change(const System& system, double t,
                                                                double later, T factor, T* sum) {
    system.apply_mass(t);
    system.copy_states(system.next, system.result);
    system.apply_mass(later);
    system.each_state([&](u32 i) { sum[i] -= factor * (system.result[i] - system.next[i]); });
  }

  /// Leaves F in stage 0 and dF/dt in `dfdt`, and factors W.
  template <class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD auto linearize(const System& system, double t, T h,
                                                     T inverse_h) {
    const dense_matrix<T> w{system.matrix, system.states()};
    system.copy_states(system.argument, system.u);
    system.evaluate(t, system.result);
    system.copy_states(system.stage(0), system.result);
    system.for_each_jacobian_entry(t, [&](u32 i, u32 j, T entry) { w(i, j) = -entry; });
    system.compute_dfdt(t, h, system.stage(0));
    system.for_each_mass_entry(
        t, [&](u32 i, u32 j, T entry) { w(i, j) += entry * (inverse_h * inverse_gamma<T>); });
    return dense_lu<T, typename System::team>(w, system.pivots);
  }

  /// Computes stage `Stage` and, by recursion, the later ones.
  template <u32 Stage = 0, class System, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void compute_stages(const System& system, const Factors& lu,
                                                          const step_request& step, T h,
                                                          T inverse_h) {
    constexpr auto d = static_cast<T>(time_weights[Stage]);
    T* const k = system.stage(Stage);
    if constexpr (Stage != 0) {
      constexpr double node = nodes[Stage];
      const double t = step.start;
      const double time = node == 1 ? step.end : t + node * h;
      system.each_state([&](u32 i) { system.argument[i] = stage_sum<c, Stage>(system, i); });
      system.apply_mass(t);
      system.each_state([&](u32 i) {
        k[i] = system.result[i];
        system.argument[i] = system.u[i] + stage_sum<a, Stage>(system, i);
      });
      system.evaluate(time, system.result);
      system.each_state([&](u32 i) { k[i] = k[i] * inverse_h + system.result[i]; });
      if (mass_varies(system)) {
        system.each_state([&](u32 i) { system.argument[i] = dudt_at<Stage>(system, i); });
        subtract_mass_change(system, t, time, T{1}, k);
      }
    }
    if constexpr (d != 0) {
      system.each_state([&](u32 i) { k[i] += d * h * system.dfdt[i]; });
    }
    if constexpr (System::refines) {
      solve_refined(system, lu, step.start, inverse_h, k);
    } else {
      lu.solve(k);
    }
    if (mass_varies(system)) {
      system.each_state([&](u32 i) {
        system.dudt_stages[Stage * system.states() + i] =
            (k[i] * inverse_gamma<T> - stage_sum<c, Stage>(system, i)) * inverse_h -
            dudt_at<Stage>(system, i);
      });
    }
    if constexpr (Stage != last) compute_stages<Stage + 1>(system, lu, step, h, inverse_h);
  }

  /// Solves W x = `k` in place, with one step of iterative refinement. Rounding the entries of W
  /// loses eps h |J| |x| of what F conserves, and no Newton iteration gets that back. J x taken
  /// through F's own operations conserves it as F does. Overwrites `next`.
  template <class System, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void solve_refined(const System& system, const Factors& lu,
                                                         double t, T inverse_h, T* k) {
    T* const residual = system.next;
    system.copy_states(residual, k);
    lu.solve(k);
    system.copy_states(system.argument, k);
    system.apply_mass(t);
    system.each_state([&](u32 i) {
      residual[i] -= system.result[i] * (inverse_h * inverse_gamma<T>);
      system.argument[i] = system.u[i];
    });
    system.evaluate(t, system.result);
    System::team::each(0, 1, [&](u32) {
      system.apply_jacobian(
          t, [&](u32 i) { return k[i]; }, [&](u32 i, T term) { residual[i] += term; });
    });
    lu.solve(residual);
    system.each_state([&](u32 i) { k[i] += residual[i]; });
  }

  /// Sets up the dense output, and returns its squared error norm, from the defect at one inner
  /// point. A stiff or algebraic state is accurate at the end of any step, however long, so the
  /// step's own error says nothing about the interpolant.
  template <class System, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T interpolate(const System& system, const Factors& lu,
                                                    double t, T h, T inverse_h) {
    const dense_output<System> interpolant{system};
    constexpr auto x = static_cast<T>(0.375);  // An antisymmetric error vanishes at 0.5.
    T* const defect = system.stage(0);
    system.each_state([&](u32 i) {
      interpolant.set(i, stage_sum<dense, 0>(system, i), stage_sum<dense, 1>(system, i),
                      stage_sum<dense, 2>(system, i));
      system.argument[i] = interpolant.slope(i, x) * inverse_h;
    });
    system.apply_mass(t + x * h);
    system.each_state([&](u32 i) {
      defect[i] = system.result[i];
      system.argument[i] = interpolant.value(i, x);
    });
    system.evaluate(t + x * h, system.result);
    system.each_state([&](u32 i) { defect[i] -= system.result[i]; });
    lu.solve(defect);
    return system.squared_norm(system.next, [&](u32 i) { return defect[i]; });
  }
};

}  // namespace cubby::detail::model
