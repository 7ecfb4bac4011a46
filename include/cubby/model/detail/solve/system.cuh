// One member's equations as a method sees them: F, M, the derivatives and the error norm.
#pragma once

#include <cubby/model/detail/solve/job.cuh>
#include <cubby/model/detail/solve/solver_traits.cuh>

namespace cubby::detail::model {

template <class T>
inline constexpr T epsilon = static_cast<T>(sizeof(T) == 4 ? 0x1p-23 : 0x1p-52);

/// 0 for a finite number, and NaN for any other.
template <class T>
CUBBY_HD T nan_unless_finite(T x) {
  return x * 0;
}

/// About six digits, for a positive normal number. A division would be a sixth of an explicit step.
template <class T>
CUBBY_HD T rough_inverse(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 8) {
    asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  } else {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  }
  return x;
#else
  return 1 / x;
#endif
}

/// The increment of a finite difference in time, which balances rounding against truncation error.
template <class T>
struct time_increment {
  CUBBY_HD time_increment(T t, T step)
      : later(t + sqrt(epsilon<T> * step * max(fabs(t), step))),
        inverse(later > t ? 1 / (later - t) : 0) {}

  T later;
  T inverse;
};

/// Calls `work(arrays)` in a function of its own, so that a large model's code is there only once.
/// It gets a single pointer, from which the compiler can tell that no two arrays overlap.
template <class Model, class Method, class Vector, class Work>
CUBBY_DETAIL_NO_INLINE CUBBY_HD auto run_outlined(Vector memory, Work work) {
#ifdef __CUDA_ARCH__
  __builtin_assume(Vector::is_shared ? __isShared(memory.first) : __isGlobal(memory.first));
#endif
  constexpr model_dimensions size = constant_dimensions<Model>();
  return work(carve_states(memory, size, shape_of<Method>()));
}

template <class Model, class Method, class Team, class Capacity, class Vector>
struct ode_system : state_arrays<Vector>, event_arrays<typename Model::value_type> {
  using T = typename Model::value_type;
  using model_type = Model;
  using method = Method;
  using capacity_type = Capacity;
  using vector = Vector;
  using arrays = state_arrays<Vector>;
  using team = Team;
  using event_team = typename event_team_for<Model, Team>::type;
  using arrays::data;
  static constexpr bool is_interleaved = !std::is_pointer_v<Vector>;
  static constexpr bool is_sparse = Method::implicit && factor_entries_of<Model> != 0;
  static constexpr bool varying_mass = mass_may_vary<Model>;
  static constexpr bool autonomous = is_autonomous<Model>;
  static constexpr bool refines = detected<refinement_flag, Model>;
  static constexpr bool has_jumps = jumps_of<Model> != 0;
  /// Whether the job may have doses, and a row of times for each member.
  static constexpr bool scheduled = Method::has_schedule;
  static constexpr bool has_sensitivities = Method::has_sensitivities;

  /// Only for dense factors.
  u32* pivots;
  const Model& model;
  const solve_job<T>& job;

  /// Not cached, so that the compiler sees constants.
  [[nodiscard]] CUBBY_HD model_dimensions size() const { return solver_dimensions(model); }
  [[nodiscard]] CUBBY_HD u32 states() const { return size().states; }

  [[nodiscard]] CUBBY_HD Vector stage(u32 s) const { return this->stages + s * states(); }
  /// Once a step is accepted, its interpolant overwrites the stages from 1 on.
  [[nodiscard]] CUBBY_HD Vector dense_term(u32 j) const { return stage(1 + j); }

  /// What the infusions add to du/dt.
  [[nodiscard]] CUBBY_HD T infusion_rate(u32 i) const {
    return scheduled ? this->shared_rates[i] + this->own_rates[i] : 0;
  }

  template <class Visit>
  CUBBY_DETAIL_INLINE CUBBY_HD void each_state(const Visit& visit) const {
    Team::each(0, states(), visit);
  }

  template <class To, class From>
  CUBBY_DETAIL_INLINE CUBBY_HD void copy_states(To to, From from) const {
    each_state([&](u32 i) { to[i] = from[i]; });
  }

  /// The squared weighted RMS norm of `term(i)`, with tolerances for the larger of `u` and `other`.
  /// It is NaN if `other` is not finite.
  template <class Term>
  CUBBY_DETAIL_INLINE CUBBY_HD T squared_norm(Vector other, const Term& term) const {
    return squared_norm_for(this->u, other, 1, term);
  }

  /// The same for a step, which ends at `next`.
  template <class Term>
  CUBBY_DETAIL_INLINE CUBBY_HD T squared_norm(const Term& term) const {
    return squared_norm(this->next, term);
  }

  /// The same for any `first` in place of `u`, with the absolute tolerances times `scale`.
  template <class Array, class Term>
  CUBBY_DETAIL_INLINE CUBBY_HD T squared_norm_for(Array first, Array other, T scale,
                                                  const Term& term) const {
    const T total = Team::template sum<T>(states(), [&](u32 i) {
      const T tolerance = job.atol[i] * scale + job.rtol * max(fabs(first[i]), fabs(other[i]));
      const T fraction = term(i) * rough_inverse(tolerance);
      return fraction * fraction + nan_unless_finite(other[i]);
    });
    return total * (1 / static_cast<T>(states()));
  }

  /// Calls `work(arrays)` in the team's first thread. It must capture by value, since it may not be
  /// inlined.
  template <class Work>
  CUBBY_DETAIL_INLINE CUBBY_HD auto run(const Work& work) const {
    if constexpr (is_interleaved) {
      return Team::by_first([&] { return run_outlined<Model, Method>(data, work); });
    } else {
      return Team::by_first(bound_work<Work>{work, *this});
    }
  }

  /// Sets `data` and `u` for a member.
  CUBBY_DETAIL_INLINE CUBBY_HD void initialize(const T* inputs) const {
    Team::each(0, size().data, [&](u32 i) { data[i] = 0; });
    Team::each(0, 1, [&](u32) { model.set_inputs(inputs, data); });
    call([](const Model& m, const arrays& a, u32 id, u32 threads) {
      m.set_u0(a.result, a.data, id, threads);
    });
    copy_states(this->u, this->result);
  }

  /// F at `argument`, into `result`.
  CUBBY_DETAIL_INLINE CUBBY_HD void evaluate(double time) const {
    call([t = static_cast<T>(time)](const Model& m, const arrays& a, u32 id, u32 threads) {
      m.rhs(t, given(a.argument), a.data, a.result, id, threads);
    });
    if constexpr (scheduled) add_infusions(time);
  }

  /// The state after a reset from `argument`, into `result`.
  CUBBY_DETAIL_INLINE CUBBY_HD void evaluate_reset([[maybe_unused]] double time) const {
    if constexpr (has_reset<Model>) {
      call([t = static_cast<T>(time)](const Model& m, const arrays& a, u32 id, u32 threads) {
        m.reset(t, given(a.argument), a.data, a.result, id, threads);
      });
    }
  }

  /// The outputs at `argument`, into `out`.
  CUBBY_DETAIL_INLINE CUBBY_HD void evaluate_outputs([[maybe_unused]] double time, T* out) const {
    if (!size().has_outputs) return copy_states(out, this->argument);
    if constexpr (has_calc_out<Model>) {
      call([t = static_cast<T>(time), out](const Model& m, const arrays& a, u32 id, u32 threads) {
        m.calc_out(t, given(a.argument), a.data, out, id, threads);
      });
    }
  }

  /// The stop functions and then the jump functions at `argument`, into `out`.
  CUBBY_DETAIL_INLINE CUBBY_HD void evaluate_events([[maybe_unused]] double time,
                                                    [[maybe_unused]] T* out) const {
    if constexpr (has_calc_stop<Model>) {
      if (size().stops != 0) {
        call([t = static_cast<T>(time), out](const Model& m, const arrays& a, u32 id, u32 threads) {
          m.calc_stop(t, given(a.argument), a.data, out, id, threads);
        });
      }
    }
    if constexpr (has_jumps) {
      T* const jumps = out + size().stops;
      call([t = static_cast<T>(time), jumps](const Model& m, const arrays& a, u32 id, u32 threads) {
        m.calc_jump(t, given(a.argument), a.data, jumps, id, threads);
      });
    }
  }

  /// Keeps F and M on the branches that they take at `argument`, so that they are smooth in a step.
  CUBBY_DETAIL_INLINE CUBBY_HD void hold_branches([[maybe_unused]] double t) const {
    if constexpr (has_hold_branches<Model>) {
      Team::each(0, 1,
                 [&](u32) { model.hold_branches(static_cast<T>(t), given(this->argument), data); });
    }
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void release_branches() const {
    if constexpr (has_release_branches<Model>) {
      Team::each(0, 1, [&](u32) { model.release_branches(data); });
    }
  }

  /// M `argument`, into `result`.
  CUBBY_DETAIL_INLINE CUBBY_HD void apply_mass([[maybe_unused]] double time) const {
    if constexpr (has_mass<Model>) {
      if (size().has_mass) {
        return call(
            [t = static_cast<T>(time)](const Model& m, const arrays& a, u32 id, u32 threads) {
              m.mass(t, given(a.argument), a.data, a.result, id, threads);
            });
      }
    }
    copy_states(this->result, this->argument);
  }

  CUBBY_HD void set_model_index([[maybe_unused]] u32 index) const {
    if constexpr (has_set_model_index<Model>) {
      Team::each(0, 1, [&](u32) { model.set_model_index(index, data); });
    }
  }

  /// Calls `take(i, j, M_ij)` for every entry that may be nonzero.
  template <class Take>
  CUBBY_DETAIL_INLINE CUBBY_HD void for_each_mass_entry([[maybe_unused]] double t,
                                                        const Take& take) const {
    if (!size().has_mass) return each_state([&](u32 j) { take(j, j, T{1}); });
    if constexpr (has_mass<Model>) {
      each_state([&](u32 j) {
        column_arrays<T> local(size());
        prepare(local, [&](u32 i) { return static_cast<T>(i == j); });
        model.mass(static_cast<T>(t), local.in.items, local.data.items, local.out.items, 0U, 1U);
        thread_team_for<Model>::loop(0, states(), [&](u32 i) { take(i, j, local.out.items[i]); });
      });
    }
  }

  /// Calls `take(i, j, J_ij)` for every entry at `argument`, where F has just been evaluated.
  template <class Take>
  CUBBY_DETAIL_INLINE CUBBY_HD void for_each_jacobian_entry(double time, const Take& take) const {
    each_state([&](u32 j) {
      apply_jacobian(
          time, [&](u32 i) { return static_cast<T>(i == j); },
          [&](u32 i, T entry) { take(i, j, entry); });
    });
  }

  /// Calls `take(i, (J v)_i)`, in this thread alone, for the v whose elements are `direction(i)`.
  /// J is at `argument`, where F has just been evaluated.
  template <class Direction, class Take>
  CUBBY_DETAIL_INLINE CUBBY_HD void apply_jacobian(double time, const Direction& direction,
                                                   const Take& take) const {
    const auto t = static_cast<T>(time);
    if constexpr (has_rhs_grad<Model>) {
      column_arrays<T> values(size()), tangents(size());
      prepare(values, [&](u32 i) { return this->argument[i]; });
      thread_team_for<Model>::loop(0, size().data, [&](u32 i) { tangents.data.items[i] = 0; });
      thread_team_for<Model>::loop(0, states(), [&](u32 i) {
        values.out.items[i] = scheduled ? this->result[i] - this->inflow[i] : this->result[i];
        tangents.in.items[i] = direction(i);
        tangents.out.items[i] = 0;
      });
      model.rhs_grad(t, values.in.items, tangents.in.items, values.data.items, tangents.data.items,
                     values.out.items, tangents.out.items, 0U, 1U);
      thread_team_for<Model>::loop(0, states(), [&](u32 i) { take(i, tangents.out.items[i]); });
    } else {
      differentiate(dual<T>(t), direction, take);
    }
  }

  /// Adds J `v` to `sum`. J is at `argument`. Overwrites `result`.
  CUBBY_DETAIL_INLINE CUBBY_HD void add_jacobian_product(double time, Vector v, Vector sum) const {
    if constexpr (is_sparse) {
      run([t = static_cast<T>(time), v](const arrays& a) {
        Model::jacobian_product(t, a.argument, a.data, v, a.result);
      });
      each_state([&](u32 i) { sum[i] += this->result[i]; });
    } else {
      evaluate(time);
      Team::each(0, 1, [&](u32) {
        apply_jacobian(time, [&](u32 i) { return v[i]; }, [&](u32 i, T term) { sum[i] += term; });
      });
    }
  }

  /// dF/dt at `argument` into `dfdt`, given F there in `f`.
  CUBBY_DETAIL_INLINE CUBBY_HD void compute_dfdt(double time, [[maybe_unused]] T step,
                                                 [[maybe_unused]] Vector f) const {
    const auto t = static_cast<T>(time);
    if constexpr (has_rhs_grad<Model> || (scheduled && varying_mass)) {
      // `rhs_grad` has no direction in time, and no derivative of F reaches an infusion's M.
      const time_increment<T> shift(t, step);
      evaluate(shift.later);
      each_state([&](u32 i) { this->dfdt[i] = (this->result[i] - f[i]) * shift.inverse; });
    } else if constexpr (is_sparse) {
      run([t](const arrays& a) { Model::time_derivative(t, a.argument, a.data, a.dfdt); });
    } else {
      Team::each(0, 1, [&](u32) {
        differentiate(
            dual<T>(t, 1), [](u32) { return T{0}; },
            [&](u32 i, T slope) { this->dfdt[i] = slope; });
      });
    }
  }

 private:
  template <class Work>
  struct bound_work {
    const Work& work;
    const arrays& on;

    CUBBY_DETAIL_INLINE CUBBY_HD auto operator()() const { return work(on); }
  };

  /// A model's function may be a template that deduces its scalar from a pointer to constants.
  static CUBBY_HD std::conditional_t<is_interleaved, Vector, const T*> given(Vector v) { return v; }

  /// An infusion adds its rate to du/dt, and so M times that to F.
  CUBBY_DETAIL_INLINE CUBBY_HD void add_infusions([[maybe_unused]] double time) const {
    if constexpr (has_mass<Model>) {
      if (size().has_mass) {
        each_state([&](u32 i) { this->rates[i] = infusion_rate(i); });
        call([t = static_cast<T>(time)](const Model& m, const arrays& a, u32 id, u32 threads) {
          m.mass(t, given(a.rates), a.data, a.inflow, id, threads);
        });
        return each_state([&](u32 i) { this->result[i] += this->inflow[i]; });
      }
    }
    each_state([&](u32 i) {
      const T inflow = infusion_rate(i);
      if constexpr (has_rhs_grad<Model>) this->inflow[i] = inflow;
      this->result[i] += inflow;
    });
  }

  /// Each thread evaluates whole columns of a matrix by itself, and so needs its own arguments.
  template <class Scalar>
  struct column_arrays {
    CUBBY_HD explicit column_arrays(const model_dimensions& size)
        : in(size.states), out(size.states), data(size.data) {}

    local_array<Scalar, Capacity::states> in, out;
    local_array<Scalar, Capacity::data> data;
  };

  template <class Scalar, class Input>
  CUBBY_DETAIL_INLINE CUBBY_HD void prepare(column_arrays<Scalar>& local,
                                            const Input& input) const {
    // Not `Team::loop`: a warp's loops do not unroll, and these arrays should be in registers.
    thread_team_for<Model>::loop(0, size().data, [&](u32 i) { local.data.items[i] = data[i]; });
    thread_team_for<Model>::loop(0, states(), [&](u32 i) { local.in.items[i] = input(i); });
  }

  /// Calls `take(i, slope)` with the derivative of F_i along the tangent of `t` and `direction`.
  template <class Direction, class Take>
  CUBBY_DETAIL_INLINE CUBBY_HD void differentiate(dual<T> t, const Direction& direction,
                                                  const Take& take) const {
    column_arrays<dual<T>> local(size());
    prepare(local,
            [&](u32 i) { return dual<T>(this->argument[i], direction(i), direction(i) != 0); });
    with_duals<dual<T>>(model).rhs(t, local.in.items, local.data.items, local.out.items, 0U, 1U);
    thread_team_for<Model>::loop(0, states(), [&](u32 i) { take(i, local.out.items[i].tangent); });
  }

  /// Calls `function(model, arrays, thread_id, thread_dim)` on the whole team if the model is
  /// threaded, and else on its first thread.
  template <class Function>
  CUBBY_DETAIL_INLINE CUBBY_HD void call(const Function& function) const {
    if constexpr (is_interleaved) {
      run([function](const arrays& a) { function(Model{}, a, 0U, 1U); });
    } else {
      Team::sync();
      if constexpr (is_threaded<Model>) {
        function(model, *this, Team::rank(), Team::size);
      } else if (Team::rank() == 0) {
        function(model, *this, 0U, 1U);
      }
      Team::sync();
    }
  }
};

}  // namespace cubby::detail::model
