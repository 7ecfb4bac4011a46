// Carries a member's sensitivities to its outputs, and across its events.
//
// An event's time e moves with an input p: where g(e, u(e), p) = 0, de/dp = -(g_u s + g_p) / (g_t +
// g_u u'). The total derivative of the state at the event is then s + u' de/dp. That goes through
// the resets and the algebraic equations, and the new u' turns it back into s.
#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/model/detail/solve/events.cuh>
#include <cubby/model/detail/solve/sparse_solver.cuh>
#include <cubby/model/detail/solve/tangent_system.cuh>

namespace cubby::detail::model {

template <class System>
class sensitivity_tracker {
  using T = typename System::T;
  using method = typename System::method;
  using team = typename System::team;
  using tangent = tangent_system<System>;

 public:
  CUBBY_HD explicit sensitivity_tracker(const System& system) : system_(system) {}

  CUBBY_DETAIL_INLINE CUBBY_HD void start(std::size_t member) {
    member_ = member;
    steps_ = 0;
    is_total_ = is_at_event_ = false;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) of(j).initialize();
  }

  [[nodiscard]] CUBBY_HD u32 count() const { return system_.job.chosen_count; }
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD tangent of(u32 j) const {
    return {system_, member_, j, steps_};
  }

  /// For the `index`th output time, at `t` in an accepted step. The state is in `argument`.
  CUBBY_DETAIL_INLINE CUBBY_HD void write_outputs(u32 index, const step_request& step,
                                                  double t) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) {
      const tangent s = of(j);
      load_state(system_, s, step, t, s.argument);
      differentiate_outputs(s, t, 0, outputs_at(index) + j);
    }
  }

  /// The same at the member's time `t`, between steps.
  CUBBY_DETAIL_INLINE CUBBY_HD void write_outputs(u32 index, double t) const {
    write_current(t, outputs_at(index));
  }

  /// Moves to `t` in an accepted step.
  CUBBY_DETAIL_INLINE CUBBY_HD void accept(const step_request& step, double t) {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count() && t < step.end; ++j) {
      const tangent s = of(j);
      load_state(system_, s, step, t, s.next);
    }
    ++steps_;
  }

  /// Finds u' at `argument`, which it overwrites. Returns false if the member must be `deferred`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool find_slope(double t, double span) const {
    system_.evaluate(t);
    system_.copy_states(slope(), system_.result);
    if constexpr (method::implicit && has_mass<typename System::model_type>) {
      if (!system_.size().has_mass) return true;
      // M u' = F, and the algebraic equations go on holding: F_t + J u' = 0.
      system_.compute_dfdt(t, static_cast<T>(1e-3 * span), slope());
      return solve_constrained(t, system_.dfdt, slope(), slope());
    }
    return true;
  }

  /// F multiplies the error of a stiff state by its rate, so the interpolant's slope at `t` takes
  /// its place wherever the two differ by more than that slope's own error.
  CUBBY_DETAIL_INLINE CUBBY_HD void damp_slope(const step_request& step, double t) const {
    const auto h = static_cast<T>(step.end - step.start);
    const auto x = static_cast<T>((t - step.start) / (step.end - step.start));
    system_.each_state([&](u32 i) {
      const T smooth = dense_output<System>{system_}.slope(i, x) / h;
      const T tolerance = system_.job.atol[i] + system_.job.rtol * fabs(system_.u[i]);
      const bool is_resolved = h > 100 * epsilon<T> * fabs(t);
      if (is_resolved && fabs(slope()[i] - smooth) * h > 10 * tolerance) slope()[i] = smooth;
    });
  }

  /// Finds de/dp for the event at `t`, from the functions that have fired and u' before it. Returns
  /// false if an input would move two of them apart, or the state only grazes one.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool begin_event(double t, double span) {
    const T rtol = system_.job.rtol;
    T* const by_time = system_.stops_inside;
    T* const by_input = system_.stops_after;
    is_at_event_ = true;
    bool is_smooth = true;
    system_.copy_states(system_.argument, system_.u);
    // The first round is along the solution, and each of the others along an input.
    CUBBY_DETAIL_NO_UNROLL
    for (u32 round = 0; round <= count() && count() != 0; ++round) {
      const tangent s = of(max(round, 1) - 1);
      system_.each_state([&](u32 i) { s.argument[i] = round == 0 ? slope()[i] : s.u[i]; });
      differentiate_events(s, t, round != 0);
      if (round == 0) {
        System::event_team::each(0, event_functions(system_.size()),
                                 [&](u32 i) { by_time[i] = by_input[i]; });
        continue;
      }
      T low = max_value<T>;
      T high = -max_value<T>;
      each_cause([&](u32 i) {
        if (by_input[i] == 0 && by_time[i] == 0) return;
        const T rate = -by_input[i] / by_time[i];
        is_smooth = is_smooth && nan_unless_finite(rate) == 0;
        low = min(low, rate);
        high = max(high, rate);
      });
      const T allowed =
          sqrt(rtol) * max(fabs(low), fabs(high)) + static_cast<T>(rtol * span) * s.scale();
      is_smooth = is_smooth && (low >= high || high - low <= allowed);
      team::by_first([&] { s.event_rate() = low > high ? 0 : high; });
    }
    return is_smooth;
  }

  /// Turns s into the total derivative at the event, or back by the present u'.
  CUBBY_DETAIL_INLINE CUBBY_HD void make_total(bool total = true) {
    if (!is_at_event_ || is_total_ == total) return;
    is_total_ = total;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) {
      const tangent s = of(j);
      const T rate = total ? s.event_rate() : -s.event_rate();
      if (rate != 0) system_.each_state([&](u32 i) { s.u[i] += rate * slope()[i]; });
    }
  }

  /// What comes next is at a fixed time.
  CUBBY_DETAIL_INLINE CUBBY_HD void end_event() {
    make_total(false);
    is_at_event_ = false;
  }

  /// Call it before the system's reset, with the state in `argument`.
  CUBBY_DETAIL_INLINE CUBBY_HD void reset(double t) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) {
      const tangent s = of(j);
      system_.copy_states(s.argument, s.u);
      s.template differentiate<equation::reset>(t, rate_of(s));
      system_.copy_states(s.u, system_.result);
    }
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void set_model_index(u32 index) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) of(j).set_model_index(index);
  }

  /// Notes the derivative of M u in `next`, before a DAE's state is made consistent.
  CUBBY_DETAIL_INLINE CUBBY_HD void note_conserved(double t) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) {
      const tangent s = of(j);
      differentiate_conserved(s, t);
      system_.copy_states(s.next, system_.result);
      if (System::varying_mass) system_.each_state([&](u32 i) { s.dudt[i] = 0; });
    }
  }

  /// Afterwards, keeps that, and solves the derivatives of the algebraic equations. It needs u'.
  /// Returns false if the member must be `deferred`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool make_consistent(double t) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) {
      const tangent s = of(j);
      const auto change = s.stage(0);
      const auto residual = s.stage(1);
      differentiate_conserved(s, t);
      system_.each_state([&](u32 i) {
        change[i] = s.next[i] - system_.result[i];
        system_.argument[i] = slope()[i] - system_.infusion_rate(i);
        s.argument[i] = 0;
      });
      s.template differentiate<equation::mass>(t, rate_of(s));
      system_.each_state([&](u32 i) {
        residual[i] = -system_.result[i];
        system_.argument[i] = system_.u[i];
        s.argument[i] = s.u[i];
      });
      s.template differentiate<equation::rhs>(t, rate_of(s));
      system_.each_state([&](u32 i) { residual[i] += system_.result[i]; });
      if (!solve_constrained(t, residual, change, change)) return false;
      system_.each_state([&](u32 i) { s.u[i] += change[i]; });
    }
    return true;
  }

  /// Writes NaN for the output times from `written` on, and the final results. Only a member that
  /// has `stopped` ends at a time that moves.
  CUBBY_DETAIL_INLINE CUBBY_HD void finish(u32 written, double t, solve_status status) {
    const solve_job<T>& job = system_.job;
    const u32 length = system_.size().outputs * count();
    T* const last = job.final_sensitivities + member_ * length;
    const auto fill_nan = [&](T* out) {
      thread_team<unrolled::never>::loop(0, team::rank() == 0 ? length : 0,
                                         [&](u32 i) { out[i] = quiet_nan<T>(); });
    };
    CUBBY_DETAIL_NO_UNROLL
    for (u32 index = written; index < job.time_count; ++index) fill_nan(outputs_at(index));
    const bool has_failed = status != solve_status::finished && status != solve_status::stopped;
    if (status != solve_status::stopped) end_event();
    has_failed ? fill_nan(last) : write_current(t, last);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count() && team::rank() == 0; ++j)
      job.end_time_sensitivities[member_ * count() + j] =
          has_failed ? quiet_nan<T>() : rate_of(of(j));
  }

 private:
  [[nodiscard]] CUBBY_HD auto slope() const { return system_.tangent.slope; }
  [[nodiscard]] CUBBY_HD T rate_of(const tangent& s) const {
    return is_total_ ? s.event_rate() : 0;
  }

  [[nodiscard]] CUBBY_HD T* outputs_at(u32 index) const {
    const solve_job<T>& job = system_.job;
    return job.sensitivities +
           (member_ * job.time_count + index) * system_.size().outputs * count();
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void write_current(double t, T* out) const {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 j = 0; j < count(); ++j) {
      const tangent s = of(j);
      system_.copy_states(s.argument, s.u);
      differentiate_outputs(s, t, rate_of(s), out + j);
    }
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void differentiate_outputs(const tangent& s, double t, T dt,
                                                          T* first) const {
    const strided<T> out{first, count()};
    if (!system_.size().has_outputs) return system_.copy_states(out, s.argument);
    s.template differentiate_into<equation::outputs>(t, dt, true, out);
  }

  /// Into `stops_after`, along an input or else along time.
  CUBBY_DETAIL_INLINE CUBBY_HD void differentiate_events(const tangent& s, double t,
                                                         bool by_input) const {
    const T dt = by_input ? 0 : 1;
    const u32 stops = system_.size().stops;
    if (stops != 0)
      s.template differentiate_into<equation::stops>(t, dt, by_input, system_.stops_after);
    if constexpr (System::has_jumps)
      s.template differentiate_into<equation::jumps>(t, dt, by_input, system_.stops_after + stops);
  }

  /// The functions that have fired, without a stop that leapt over zero because of a jump.
  template <class Visit>
  CUBBY_DETAIL_INLINE CUBBY_HD void each_cause(const Visit& visit) const {
    using loops = typename System::event_team;
    const u32 stops = system_.size().stops;
    const u32 functions = event_functions(system_.size());
    bool has_jumped = false;
    loops::loop(stops, functions,
                [&](u32 i) { has_jumped = has_jumped || system_.histories[i].fired; });
    loops::loop(0, functions, [&](u32 i) {
      const event_history<T>& history = system_.histories[i];
      if (history.fired && (i >= stops || history.band != 0 || !has_jumped)) visit(i);
    });
  }

  /// The derivative of M u, into `result`.
  CUBBY_DETAIL_INLINE CUBBY_HD void differentiate_conserved(const tangent& s, double t) const {
    system_.copy_states(system_.argument, system_.u);
    system_.copy_states(s.argument, s.u);
    s.template differentiate<equation::mass>(t, rate_of(s));
  }

  /// Finds the x with M x = `b` for which `f` + J x is in the range of M. J is at `argument`.
  template <class Vector>
  CUBBY_DETAIL_INLINE CUBBY_HD bool solve_constrained(double t, Vector f, Vector b,
                                                      Vector x) const {
    system_.evaluate(t);
    linear_solver<System> newton(system_);
    if (!newton.factor_newton(t, newton_terms<Vector>{f, b})) return false;
    newton.solve(x);
    return true;
  }

  const System system_;
  std::size_t member_ = 0;
  u32 steps_ = 0;
  bool is_at_event_ = false;
  bool is_total_ = false;
};

}  // namespace cubby::detail::model
