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

/// The increment of a finite difference in time, which balances rounding against truncation error.
template <class T>
struct time_increment {
  CUBBY_HD time_increment(T t, T step)
      : later(t + sqrt(epsilon<T> * step * max(fabs(t), step))),
        inverse(later > t ? 1 / (later - t) : 0) {}

  T later;
  T inverse;
};

template <class Model, class Team, class Capacity, bool Scheduled>
struct ode_system : solver_arrays<typename Model::value_type> {
  using T = typename Model::value_type;
  using team = Team;
  using event_team = typename event_team_for<Model, Team>::type;
  using solver_arrays<T>::data;
  static constexpr bool varying_mass = mass_may_vary<Model>;
  static constexpr bool autonomous = is_autonomous<Model>;
  static constexpr bool refines = detected<refinement_flag, Model>;
  static constexpr bool has_jumps = jumps_of<Model> != 0;
  /// Whether the job may have doses, and a row of times for each member.
  static constexpr bool scheduled = Scheduled;

  const Model& model;
  const solve_job<T>& job;

  /// Not cached, so that the compiler sees constants.
  [[nodiscard]] CUBBY_HD model_dimensions size() const { return solver_dimensions(model); }
  [[nodiscard]] CUBBY_HD u32 states() const { return size().states; }

  [[nodiscard]] CUBBY_HD T* stage(u32 s) const { return this->stages + s * states(); }

  template <class Visit>
  CUBBY_DETAIL_INLINE CUBBY_HD void each_state(const Visit& visit) const {
    Team::each(0, states(), visit);
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void copy_states(T* to, const T* from) const {
    each_state([&](u32 i) { to[i] = from[i]; });
  }

  /// The squared weighted RMS norm of `term(i)`, with tolerances for the larger of `u` and `other`.
  /// It is NaN if `other` is not finite.
  template <class Term>
  CUBBY_DETAIL_INLINE CUBBY_HD T squared_norm(const T* other, const Term& term) const {
    const T total = Team::template sum<T>(states(), [&](u32 i) {
      const T tolerance = job.atol[i] + job.rtol * max(fabs(this->u[i]), fabs(other[i]));
      const T fraction = term(i) / tolerance;
      return fraction * fraction + nan_unless_finite(other[i]);
    });
    return total * (1 / static_cast<T>(states()));
  }

  /// Sets `data` and `u` for a member.
  CUBBY_DETAIL_INLINE CUBBY_HD void initialize(const T* inputs) const {
    Team::each(0, size().data, [&](u32 i) { data[i] = 0; });
    Team::each(0, 1, [&](u32) { model.set_inputs(inputs, data); });
    call([&](u32 id, u32 threads) { model.set_u0(this->result, data, id, threads); });
    copy_states(this->u, this->result);
  }

  /// Evaluates a model function at `argument`, into `out`.
  template <model_function Function = model_function::rhs>
  CUBBY_DETAIL_INLINE CUBBY_HD void evaluate(double time, T* out) const {
    call([&]([[maybe_unused]] u32 id, [[maybe_unused]] u32 threads) {
      [[maybe_unused]] const auto t = static_cast<T>(time);
      [[maybe_unused]] const T* in = this->argument;
      if constexpr (Function == model_function::rhs) {
        model.rhs(t, in, data, out, id, threads);
      } else if constexpr (Function == model_function::outputs && has_calc_out<Model>) {
        model.calc_out(t, in, data, out, id, threads);
      } else if constexpr (Function == model_function::stop && has_calc_stop<Model>) {
        model.calc_stop(t, in, data, out, id, threads);
      } else if constexpr (Function == model_function::reset && has_reset<Model>) {
        model.reset(t, in, data, out, id, threads);
      }
    });
    if constexpr (Scheduled && Function == model_function::rhs) add_infusions(time, out);
  }

  /// Evaluates the stop functions and then the jump functions at `argument`, into `out`.
  CUBBY_DETAIL_INLINE CUBBY_HD void evaluate_events(double t, T* out) const {
    if (size().stops != 0) evaluate<model_function::stop>(t, out);
    if constexpr (has_jumps) {
      call([&](u32 id, u32 threads) {
        model.calc_jump(static_cast<T>(t), this->argument, data, out + size().stops, id, threads);
      });
    }
  }

  /// Keeps F and M on the branches that they take at `argument`, so that they are smooth in a step.
  CUBBY_DETAIL_INLINE CUBBY_HD void hold_branches([[maybe_unused]] double t) const {
    if constexpr (has_hold_branches<Model>) {
      Team::each(0, 1, [&](u32) { model.hold_branches(static_cast<T>(t), this->argument, data); });
    }
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void release_branches() const {
    if constexpr (has_release_branches<Model>) {
      Team::each(0, 1, [&](u32) { model.release_branches(data); });
    }
  }

  /// M `argument`, into `result`.
  CUBBY_DETAIL_INLINE CUBBY_HD void apply_mass([[maybe_unused]] double t) const {
    if constexpr (has_mass<Model>) {
      if (size().has_mass) {
        return call([&](u32 id, u32 threads) {
          model.mass(static_cast<T>(t), this->argument, data, this->result, id, threads);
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
        values.out.items[i] = Scheduled ? this->result[i] - this->inflow[i] : this->result[i];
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

  /// dF/dt at `argument` into `dfdt`, given F there in `f`.
  CUBBY_DETAIL_INLINE CUBBY_HD void compute_dfdt(double time, [[maybe_unused]] T step,
                                                 [[maybe_unused]] const T* f) const {
    T* const dfdt = this->dfdt;
    const auto t = static_cast<T>(time);
    if constexpr (has_rhs_grad<Model> || (Scheduled && varying_mass)) {
      // `rhs_grad` has no direction in time, and dual numbers do not reach an infusion's M.
      const time_increment<T> shift(t, step);
      evaluate(shift.later, this->result);
      each_state([&](u32 i) { dfdt[i] = (this->result[i] - f[i]) * shift.inverse; });
    } else {
      Team::each(0, 1, [&](u32) {
        differentiate(
            dual<T>(t, 1), [](u32) { return T{0}; }, [&](u32 i, T slope) { dfdt[i] = slope; });
      });
    }
  }

 private:
  /// An infusion adds its rate to du/dt, and so M times that to F.
  CUBBY_DETAIL_INLINE CUBBY_HD void add_infusions([[maybe_unused]] double t, T* f) const {
    each_state([&](u32 i) {
      this->inflow[i] = this->rates[i] = this->shared_rates[i] + this->own_rates[i];
    });
    if constexpr (has_mass<Model>) {
      if (size().has_mass) {
        call([&](u32 id, u32 threads) {
          model.mass(static_cast<T>(t), this->rates, data, this->inflow, id, threads);
        });
      }
    }
    each_state([&](u32 i) { f[i] += this->inflow[i]; });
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
    with_duals(model).rhs(t, local.in.items, local.data.items, local.out.items, 0U, 1U);
    thread_team_for<Model>::loop(0, states(), [&](u32 i) { take(i, local.out.items[i].tangent); });
  }

  /// Calls a model function on the whole team if the model is threaded, and else on its first
  /// thread.
  template <class Function>
  CUBBY_DETAIL_INLINE CUBBY_HD void call(const Function& function) const {
    Team::sync();
    if constexpr (is_threaded<Model>) {
      function(Team::rank(), Team::size);
    } else if (Team::rank() == 0) {
      function(0U, 1U);
    }
    Team::sync();
  }
};

}  // namespace cubby::detail::model
