// One step of Rodas5P (G. Steinebach, BIT 63, 27, 2023). With W = M / (h gamma) - J, stage s solves
//   W k_s = F(t + node_s h, u + sum_j a_sj k_j) + h d_s dF/dt + M sum_j c_sj k_j / h.
//
// For a time-dependent M, it solves du/dt = v and 0 = F - M v instead. Eliminating the stages l_s
// of v leaves the same W, and subtracts this from F:
//   (M(t + node_s h) - M(t)) (v + sum_j a_sj l_j).
//
// The same step on the state and a sensitivity together has a block triangular matrix with W on its
// diagonal. It is the derivative of the formulas above, and needs no other factorisation.
#pragma once

#include <cubby/model/detail/solve/sparse_solver.cuh>
#include <cubby/model/detail/solve/tangent_system.cuh>

namespace cubby::detail::model {

struct rodas5p {
  static constexpr bool implicit = true;
  static constexpr u32 order = 5;
  static constexpr u32 stage_count = 8;
  static constexpr u32 dense_terms = 3;

  /// Writes `next`, and returns the squared error norm, which is at most 1 for an acceptable step.
  template <class System, class Tangents, class T = typename System::T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T attempt(const System& system, const step_request& step,
                                                [[maybe_unused]] const Tangents& tangents) {
    const double t = step.start;
    const auto h = static_cast<T>(step.end - t);
    const T inverse_h = 1 / h;
    system.copy_states(system.argument, system.u);
    system.evaluate(t);
    system.copy_states(system.stage(0), system.result);
    linear_solver<System> lu(system);
    if (!lu.factor_step(t, inverse_h * inverse_gamma<T>)) return deferred_step;
    if constexpr (reads_time<System>) system.compute_dfdt(t, h, system.stage(0));
    if (mass_varies(system)) {
      const time_increment<T> shift(static_cast<T>(t), h);
      system.copy_states(system.argument, system.dudt);
      subtract_mass_change(system, t, shift.later, shift.inverse, system.dfdt);
    }

    compute_stages(system, lu, step, h, inverse_h);

    // The last stage's argument is the solution of order 4.
    const auto correction = system.stage(last);
    system.each_state([&](u32 i) {
      system.next[i] = system.u[i] + stage_sum<a, last>(system, i) + correction[i];
    });
    T error = system.squared_norm([&](u32 i) { return correction[i]; });
    if constexpr (System::has_sensitivities) {
      CUBBY_DETAIL_NO_UNROLL
      for (u32 j = 0; j < tangents.count() && error <= 1; ++j)
        error = worse_error(error, attempt_tangent(system, tangents.of(j), lu, step, h, inverse_h));
    }
    if (!(error <= 1) || !step.interpolated) return error;
    return max(interpolate(system, lu, t, h, inverse_h), error);
  }

  /// After an accepted step, advances v = du/dt, which only a time-dependent M needs.
  template <class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD void accept(const System& system) {
    if (!mass_varies(system)) return;
    system.each_state([&](u32 i) { system.dudt[i] = next_dudt(system, i); });
  }

 private:
  static constexpr u32 last = stage_count - 1;
  /// The tableau, named as in the formula above. `time_weights` is d, and `dense` has the
  /// coefficients of the dense output.
  static constexpr double gamma = 0.21193756319429014;
  template <class T>
  static constexpr auto inverse_gamma = static_cast<T>(1 / gamma);
  static constexpr double nodes[] = {
      0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1};
  static constexpr double time_weights[stage_count] = {
      gamma, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069};
  struct a {
    static constexpr double rows[][stage_count] = {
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
    static constexpr double rows[][stage_count] = {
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
    static constexpr double rows[][stage_count] = {
        {25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
         0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493},
        {-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
         20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372},
        {11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
         -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722}};
  };

  /// Where in a step its interpolant is checked. An antisymmetric error vanishes at 0.5.
  static constexpr double checked_point = 0.375;

  template <class System>
  static constexpr bool reads_time = !System::autonomous || System::varying_mass;

  template <class System>
  static CUBBY_HD bool mass_varies(const System& system) {
    return System::varying_mass && system.size().has_mass;
  }

  /// Component i of v + sum_j a_sj l_j, for s = `Stage`.
  template <u32 Stage, class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD auto dudt_at(const System& system, u32 i) {
    return system.dudt[i] +
           weighted_sum<a, Stage>(system.dudt_stages + i, system.states(), -typename System::T{0});
  }

  template <class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD auto next_dudt(const System& system, u32 i) {
    return dudt_at<last>(system, i) + system.dudt_stages[last * system.states() + i];
  }

  /// Sets component i of l_s, once k_s is there.
  template <u32 Stage, class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void set_dudt_stage(const System& system, u32 i,
                                                          T inverse_h) {
    system.dudt_stages[Stage * system.states() + i] =
        (system.stage(Stage)[i] * inverse_gamma<T> - stage_sum<c, Stage>(system, i)) * inverse_h -
        dudt_at<Stage>(system, i);
  }

  /// sum -= factor * (M(later) - M(t)) * `argument`, which leaves `sum` exactly unchanged if M is
  /// constant. Overwrites `next` and `result`.
  template <class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void subtract_mass_change(const System& system, double t,
                                                                double later, T factor,
                                                                typename System::vector sum) {
    system.apply_mass(t);
    system.copy_states(system.next, system.result);
    system.apply_mass(later);
    system.each_state([&](u32 i) { sum[i] -= factor * (system.result[i] - system.next[i]); });
  }

  /// Computes stage `Stage` and, by recursion, the later ones. Expects F in stage 0.
  template <u32 Stage = 0, class System, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void compute_stages(const System& system, const Factors& lu,
                                                          const step_request& step, T h,
                                                          T inverse_h) {
    constexpr auto d = static_cast<T>(reads_time<System> ? time_weights[Stage] : 0);
    const auto k = system.stage(Stage);
    if constexpr (Stage != 0) evaluate_stage<Stage>(system, step, h);
    system.each_state([&](u32 i) {
      T sum = Stage == 0 ? k[i] : k[i] * inverse_h + system.result[i];
      if constexpr (d != 0) sum += d * h * system.dfdt[i];
      system.result[i] = sum;
    });
    if constexpr (System::refines) {
      solve_refined(system, lu, step.start, inverse_h, k);
    } else {
      lu.solve(k);
    }
    if (mass_varies(system))
      system.each_state([&](u32 i) { set_dudt_stage<Stage>(system, i, inverse_h); });
    if constexpr (Stage != last) compute_stages<Stage + 1>(system, lu, step, h, inverse_h);
  }

  /// Leaves F at the stage in `result`, and in the stage h times the terms of M.
  template <u32 Stage, class System, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void evaluate_stage(const System& system,
                                                          const step_request& step, T h) {
    constexpr double node = nodes[Stage];
    const double t = step.start;
    const double time = node == 1 ? step.end : t + node * h;
    const auto k = system.stage(Stage);
    const bool has_mass = system.size().has_mass;
    if (has_mass) {
      system.each_state([&](u32 i) { system.argument[i] = stage_sum<c, Stage>(system, i); });
      system.apply_mass(t);
      system.copy_states(k, system.result);
      if (mass_varies(system)) {
        system.each_state([&](u32 i) { system.argument[i] = dudt_at<Stage>(system, i); });
        subtract_mass_change(system, t, time, h, k);
      }
    }
    // One pass over the earlier stages serves both sums.
    system.each_state([&](u32 i) {
      const T argument = system.u[i] + stage_sum<a, Stage>(system, i);
      if (!has_mass) k[i] = stage_sum<c, Stage>(system, i);
      system.argument[i] = argument;
    });
    system.evaluate(time);
  }

  /// Solves W `k` = `result`, with one step of iterative refinement. Rounding the entries of W
  /// loses eps h |J| |x| of what F conserves, and no Newton iteration gets that back. J x taken
  /// through F's own operations conserves it as F does. Overwrites `next`.
  template <class System, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void solve_refined(const System& system, const Factors& lu,
                                                         double t, T inverse_h,
                                                         typename System::vector k) {
    const auto residual = system.next;
    system.copy_states(residual, system.result);
    lu.solve(k);
    system.copy_states(system.argument, k);
    system.apply_mass(t);
    system.each_state([&](u32 i) {
      residual[i] -= system.result[i] * (inverse_h * inverse_gamma<T>);
      system.argument[i] = system.u[i];
    });
    system.add_jacobian_product(t, k, residual);
    system.copy_states(system.result, residual);
    lu.solve(residual);
    system.each_state([&](u32 i) { k[i] += residual[i]; });
  }

  template <class System>
  static CUBBY_DETAIL_INLINE CUBBY_HD void set_dense_terms(const System& system, u32 i) {
    dense_output<System>{system}.set(
        i, {stage_sum<dense, 0>(system, i), stage_sum<dense, 1>(system, i),
            stage_sum<dense, 2>(system, i)});
  }

  /// Sets up the dense output, and returns its squared error norm, from the defect at one inner
  /// point. A stiff or algebraic state is accurate at the end of any step, however long, so the
  /// step's own error says nothing about the interpolant.
  template <class System, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T interpolate(const System& system, const Factors& lu,
                                                    double t, T h, T inverse_h) {
    const dense_output<System> interpolant{system};
    constexpr auto x = static_cast<T>(checked_point);
    const auto defect = system.stage(0);
    system.each_state([&](u32 i) {
      set_dense_terms(system, i);
      system.argument[i] = interpolant.slope(i, x) * inverse_h;
    });
    system.apply_mass(t + x * h);
    system.each_state([&](u32 i) {
      defect[i] = system.result[i];
      system.argument[i] = interpolant.value(i, x);
    });
    system.evaluate(t + x * h);
    system.each_state([&](u32 i) { system.result[i] = defect[i] - system.result[i]; });
    lu.solve(defect);
    return system.squared_norm([&](u32 i) { return defect[i]; });
  }

  /// The same step for a sensitivity `s`, while the system has its stages.
  template <class System, class Tangent, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T attempt_tangent(const System& system, const Tangent& s,
                                                        const Factors& lu, const step_request& step,
                                                        T h, T inverse_h) {
#ifdef __CUDA_ARCH__
    asm volatile(""
                 :
                 :
                 : "memory");  // Or the compiler would keep `shared_stages` in registers too.
#endif
    if (mass_varies(system)) {
      const time_increment<T> shift(static_cast<T>(step.start), h);
      system.each_state([&](u32 i) { system.tangent.dfdt[i] = 0; });
      subtract_tangent_mass_change<0>(system, s, step.start, shift.later, shift.inverse,
                                      system.tangent.dfdt);
    }
    compute_tangent_stages(system, s, lu, step, h, inverse_h);
    const auto correction = s.stage(last);
    system.each_state(
        [&](u32 i) { s.next[i] = s.u[i] + stage_sum<a, last>(s, i) + correction[i]; });
    if (mass_varies(system)) system.each_state([&](u32 i) { s.next_dudt[i] = next_dudt(s, i); });
    const T error = s.squared_norm([&](u32 i) { return correction[i]; });
    if (!(error <= 1) || !step.interpolated) return error;
    return max(interpolate_tangent(system, s, lu, step.start, h, inverse_h), error);
  }

  /// The derivative of `subtract_mass_change` for a stage's du/dt. An infusion adds M times its
  /// rate to F, so that rate is left out.
  template <u32 Stage, class System, class Tangent, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void subtract_tangent_mass_change(
      const System& system, const Tangent& s, double t, double later, T factor,
      typename System::vector sum) {
    system.each_state([&](u32 i) {
      system.argument[i] = dudt_at<Stage>(system, i) - system.infusion_rate(i);
      s.argument[i] = dudt_at<Stage>(s, i);
    });
    s.template differentiate<equation::mass>(t);
    system.copy_states(system.tangent.slope, system.result);
    s.template differentiate<equation::mass>(later);
    system.each_state(
        [&](u32 i) { sum[i] -= factor * (system.result[i] - system.tangent.slope[i]); });
  }

  template <u32 Stage = 0, class System, class Tangent, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void compute_tangent_stages(const System& system,
                                                                  const Tangent& s,
                                                                  const Factors& lu,
                                                                  const step_request& step, T h,
                                                                  T inverse_h) {
    constexpr double node = nodes[Stage];
    constexpr auto d = static_cast<T>(time_weights[Stage]);
    const double t = step.start;
    const double time = node == 1 ? step.end : t + node * h;
    const auto k = system.stage(Stage);
    const auto sum = s.stage(Stage);
    const bool has_mass = system.size().has_mass;

    s.differentiate_twice(t, d * h, h, k);
    system.each_state([&](u32 i) {
      s.argument[i] = stage_sum<c, Stage>(s, i) * inverse_h;
      sum[i] = has_mass ? system.result[i] : system.result[i] + s.argument[i];
    });
    if (has_mass) {
      system.each_state([&](u32 i) {
        system.argument[i] = (stage_sum<c, Stage>(system, i) - k[i] * inverse_gamma<T>)*inverse_h +
                             system.infusion_rate(i);
      });
      s.template differentiate<equation::mass>(t);
      system.each_state([&](u32 i) { sum[i] += system.result[i]; });
    }
    if (mass_varies(system)) {
      if constexpr (Stage != 0) subtract_tangent_mass_change<Stage>(system, s, t, time, T{1}, sum);
      system.each_state([&](u32 i) { sum[i] += d * h * system.tangent.dfdt[i]; });
    }
    system.each_state([&](u32 i) {
      system.argument[i] = system.u[i] + stage_sum<a, Stage>(system, i);
      s.argument[i] = s.u[i] + stage_sum<a, Stage>(s, i);
    });
    s.template differentiate<equation::rhs>(time);
    system.each_state([&](u32 i) { system.result[i] += sum[i]; });
    lu.solve(sum);
    if (mass_varies(system))
      system.each_state([&](u32 i) { set_dudt_stage<Stage>(s, i, inverse_h); });
    if constexpr (Stage != last)
      compute_tangent_stages<Stage + 1>(system, s, lu, step, h, inverse_h);
  }

  /// The system's interpolant, read from its stages before it overwrites them.
  template <class System>
  struct pending_interpolant {
    using T = typename System::T;
    using method = typename System::method;

    struct term {
      const System& system;
      u32 j;

      CUBBY_HD T operator[](u32 i) const {
        return j == 0   ? stage_sum<dense, 0>(system, i)
               : j == 1 ? stage_sum<dense, 1>(system, i)
                        : stage_sum<dense, 2>(system, i);
      }
    };

    const System& system;
    typename System::vector u;
    typename System::vector next;

    [[nodiscard]] CUBBY_HD term dense_term(u32 j) const { return {system, j}; }
  };

  /// `interpolate` for a sensitivity.
  template <class System, class Tangent, class Factors, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD T interpolate_tangent(const System& system, const Tangent& s,
                                                            const Factors& lu, double t, T h,
                                                            T inverse_h) {
    constexpr auto x = static_cast<T>(checked_point);
    const pending_interpolant<System> pending{system, system.u, system.next};
    const dense_output<pending_interpolant<System>> of_state{pending};
    const dense_output<Tangent> interpolant{s};
    const auto defect = s.stage(0);
    const bool has_mass = system.size().has_mass;
    system.each_state([&](u32 i) {
      set_dense_terms(s, i);
      s.argument[i] = interpolant.slope(i, x) * inverse_h;
      if (has_mass) system.argument[i] = of_state.slope(i, x) * inverse_h - system.infusion_rate(i);
    });
    if (has_mass) s.template differentiate<equation::mass>(t + x * h);
    system.each_state([&](u32 i) {
      defect[i] = has_mass ? system.result[i] : s.argument[i];
      system.argument[i] = of_state.value(i, x);
      s.argument[i] = interpolant.value(i, x);
    });
    s.template differentiate<equation::rhs>(t + x * h);
    system.each_state([&](u32 i) { system.result[i] = defect[i] - system.result[i]; });
    lu.solve(defect);
    return s.squared_norm([&](u32 i) { return defect[i]; });
  }
};

}  // namespace cubby::detail::model
