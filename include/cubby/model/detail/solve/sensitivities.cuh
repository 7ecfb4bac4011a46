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
      // Not `atol`, which may be as large as a stiff state, and so far larger than its change.
      const T tolerance =
          system_.job.rtol * fabs(smooth) * h + 100 * epsilon<T> * fabs(system_.u[i]);
      const bool is_resolved = h > 100 * epsilon<T> * fabs(t);
      if (is_resolved && fabs(slope()[i] - smooth) * h > 10 * tolerance) slope()[i] = smooth;
    });
  }

  /// Finds de/dp for the event at `t`, from the functions that have fired and u' before it. Returns
  /// false if the state only grazes one, or an input moves two apart that `separate` cannot take.
  ///
  /// `AtStart` is for the jumps that are exactly at the start, and come after it as an input rises.
  template <bool AtStart = false>
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool begin_event(double t, double span) {
    using events = typename System::event_team;
    const u32 functions = event_functions(system_.size());
    T* const by_time = system_.stops_inside;
    T* const rates = system_.stops_after;
    const T infinite = -log(T{0});
    is_at_event_ = !AtStart;
    // The first round is along the solution, and each of the others along an input.
    CUBBY_DETAIL_NO_UNROLL
    for (u32 round = 0; round <= count(); ++round) {
      const tangent s = of(max(round, 1) - 1);
      system_.copy_states(system_.argument, system_.u);
      system_.each_state([&](u32 i) { s.argument[i] = round == 0 ? slope()[i] : s.u[i]; });
      differentiate_events(s, t, round != 0);
      if (round == 0) {
        events::each(0, functions, [&](u32 i) { by_time[i] = rates[i]; });
        continue;
      }
      // NaN stands for a function that has no say.
      events::each(0, functions, [&](u32 i) {
        const bool counts =
            AtStart ? i >= system_.size().stops && system_.stops_before[i] == 0 && by_time[i] > 0
                    : is_cause(i) && (rates[i] != 0 || by_time[i] != 0);
        const T rate = -rates[i] / by_time[i];
        rates[i] = !counts ? quiet_nan<T>() : is_nan(rate) ? infinite : rate;
      });
      T rate = AtStart ? 0 : lowest_rate_above(-max_value<T>);
      if (events::template sum<u32>(
              functions, [&](u32 i) { return fabs(rates[i]) == infinite ? 1U : 0U; }) != 0)
        return false;
      if (rate == max_value<T>) rate = 0;
      if (!separate(s, t, span, rate)) return false;
      team::by_first([&] { s.event_rate() = rate; });
    }
    system_.copy_states(system_.argument, system_.u);
    return true;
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

  /// Whether a function has fired, other than a stop that leapt over zero because of a jump.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool is_cause(u32 i) const {
    const u32 stops = system_.size().stops;
    bool has_jumped = false;
    if (i < stops && system_.histories[i].band == 0) {
      System::event_team::loop(stops, event_functions(system_.size()), [&](u32 jump) {
        has_jumped = has_jumped || system_.histories[jump].fired;
      });
    }
    return system_.histories[i].fired && !has_jumped;
  }

  /// Of those in `stops_after`, or `max_value`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD T lowest_rate_above(T bound) const {
    T lowest = max_value<T>;
    System::event_team::loop(0, event_functions(system_.size()), [&](u32 i) {
      if (system_.stops_after[i] > bound) lowest = min(lowest, system_.stops_after[i]);
    });
    return lowest;
  }

  /// As the input rises, jumps that are at one time come in the order of their rates, and F has
  /// other values between them. This adds what those do to s, and raises `rate` to the last one's.
  /// Returns false if there are several rates and a stop or a mass matrix takes part.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool separate([[maybe_unused]] const tangent& s,
                                                           [[maybe_unused]] double t, double span,
                                                           T& rate) const {
    const T rtol = system_.job.rtol;
    bool are_jumps = System::has_jumps && !system_.size().has_mass;
    System::event_team::loop(0, system_.size().stops, [&](u32 i) {
      are_jumps = are_jumps && is_nan(system_.stops_after[i]);
    });
    CUBBY_DETAIL_NO_UNROLL
    for (;;) {
      const T next = lowest_rate_above(rate + sqrt(rtol) * fabs(rate) +
                                       static_cast<T>(rtol * span) * s.scale());
      if (next == max_value<T>) return true;
      if (!are_jumps) return false;
      if constexpr (System::has_jumps) {
        const T between = (rate + next) / 2;
        const double gap = sqrt(epsilon<T> * span * max(fabs(t), span));
        const auto rise = static_cast<T>(gap / (next - rate));
        system_.each_state([&](u32 i) {
          system_.argument[i] = system_.u[i] + rise * (s.u[i] + between * slope()[i]);
        });
        s.evaluate_raised(t + rise * between, rise);
        system_.each_state(
            [&](u32 i) { s.u[i] += (system_.result[i] - slope()[i]) * (next - rate); });
      }
      rate = next;
    }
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
