// The adaptive time-stepping loop: integrates one member of an ensemble, and writes its results.
// Each event ends a step and restarts the method: a jump, a dose, or a stop, which applies the
// model's reset or, if it has none, ends the member.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/detail/device/floats.cuh>
#include <cubby/model/detail/solve/consistent.cuh>
#include <cubby/model/detail/solve/dosing.cuh>
#include <cubby/model/detail/solve/sensitivities.cuh>
#include <cubby/model/detail/solve/step_control.cuh>

namespace cubby::detail::model {

template <class System>
class module_jumps;

template <class System>
class integrator {
  using method = typename System::method;
  using T = typename System::T;
  using team = typename System::team;
  static constexpr bool has_sensitivities = System::has_sensitivities;

 public:
  CUBBY_HD explicit integrator(const System& system)
      : system_(system), events_(system), tangents_(system) {}

  /// Whether this pass has to solve the member.
  [[nodiscard]] CUBBY_HD bool is_due(std::size_t member) const {
    return !System::is_sparse || job().pivoting_memory == nullptr ||
           job().status[member] == deferred;
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void solve(std::size_t member) {
    start(member);
    while (advance()) {
    }
    finish();
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void start(std::size_t member) {
    member_ = member;
    system_.initialize(job().inputs + member * system_.size().inputs);
    if constexpr (has_sensitivities) tangents_.start(member);
    t_ = job().start_time;
    written_ = steps_ = rejected_ = 0;
    last_stop_ = no_stop;
    restart_for(cause::new_state);
    if (has_events()) events_.start(t_);
    if constexpr (System::scheduled) {
      doses_.start(system_, member);
      time_count_ = count_times();
      tried_before_dose_ = 0;
    }
  }

  /// Attempts one step, and returns false once the member has ended. Each attempt counts
  /// against `max_steps`, so that every member ends.
  CUBBY_DETAIL_INLINE CUBBY_HD bool advance() {
    if (restarting_ && !restart()) return false;
    if ((System::scheduled || has_events()) && restarting_) return true;
    if (steps_ + rejected_ - (System::scheduled ? tried_before_dose_ : 0) >= job().max_steps) {
      return end(solve_status::too_many_steps);
    }

    // Stretch the step slightly rather than leave a tiny one before the barrier.
    const bool is_last = t_ + 1.0001 * h_ >= barrier();
    step_request step{t_, is_last ? barrier() : t_ + h_, false};
    step.interpolated = has_events() || times()[written_] < step.end;
    const auto error = static_cast<float>(method::attempt(system_, step, tangents_));
    if (System::is_sparse && error == deferred_step) return end(deferred);
    const double length = step.end - step.start;
    h_ = min(length * control_.factor(error, length), job().max_step);

    if (error <= 1) {
      ++steps_;
      if (!accept(step)) return false;
    } else {
      ++rejected_;
      if constexpr (System::has_jumps) avoid_jumps(step, is_nan(error));
    }
    if (restarting_ || h_ >= min_step()) return true;
    return end(is_nan(error) ? solve_status::not_finite : solve_status::step_too_small);
  }

  /// Writes NaN for the output times that were not reached, and the member's final results.
  CUBBY_DETAIL_INLINE CUBBY_HD void finish() {
    const u32 outputs = system_.size().outputs;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 time = written_; time < job().time_count; ++time) {
      team::each(0, outputs, [&](u32 i) { outputs_at(time)[i] = quiet_nan<T>(); });
    }
    system_.copy_states(system_.argument, system_.u);
    system_.evaluate_outputs(t_, job().final_outputs + member_ * outputs);
    if constexpr (has_sensitivities) tangents_.finish(written_, t_, status_);
    if (team::rank() != 0) return;
    job().end_times[member_] = t_;
    job().status[member_] = status_;
    job().steps[member_] = steps_;
    job().rejected_steps[member_] = rejected_;
    job().last_stops[member_] = last_stop_;
    if (System::is_sparse && status_ == deferred) {
      atomic_add(job().deferred_members, 1);
    } else if (job().ended_members != nullptr) {
      atomic_add(job().ended_members, 1);
    }
  }

 private:
  static constexpr double shortest_step = 1e-30;

  /// Why the method restarts. After a `new_state`, from `set_u0` or a reset, the stops start
  /// afresh. After a `jump`, the step size is kept. A DAE is made consistent at a `stop`, before
  /// its reset.
  enum class cause : std::uint8_t { new_state, dose, jump, stop };

  [[nodiscard]] CUBBY_HD const solve_job<T>& job() const { return system_.job; }
  [[nodiscard]] CUBBY_HD bool has_events() const { return event_functions(system_.size()) != 0; }

  /// This member's output times.
  [[nodiscard]] CUBBY_HD const double* times() const {
    return job().times + (System::scheduled ? member_ * job().time_stride : 0);
  }
  [[nodiscard]] CUBBY_HD u32 time_count() const {
    return System::scheduled ? time_count_ : job().time_count;
  }
  [[nodiscard]] CUBBY_HD double final_time() const { return times()[time_count() - 1]; }
  [[nodiscard]] CUBBY_HD double span() const {
    return time_count() == 0 ? 0 : final_time() - job().start_time;
  }

  /// The length of the member's row of times without its padding.
  [[nodiscard]] CUBBY_HD u32 count_times() const {
    u32 count = job().time_count;
    CUBBY_DETAIL_NO_UNROLL
    while (count != 0 && is_nan(times()[count - 1])) --count;
    return count;
  }

  /// The next time that no step may pass.
  [[nodiscard]] CUBBY_HD double barrier() const {
    double t = final_time();
    if constexpr (System::scheduled) t = min(t, doses_.next_time());
    if constexpr (System::has_jumps) {
      if (ahead_.kind == event_kind::jump) t = min(t, ahead_.before);
    }
    return t;
  }

  /// The smallest step that still changes t, and whose inverse is far from overflowing.
  [[nodiscard]] CUBBY_HD double min_step() const {
    return max(4 * epsilon<double> * fabs(t_), shortest_step);
  }

  CUBBY_HD bool end(solve_status status) {
    status_ = status;
    return false;
  }

  CUBBY_HD void restart_for(cause why) {
    restarting_ = true;
    cause_ = why;
    ahead_.kind = event_kind::none;
  }

  /// Initialises the method from `u` alone: at the start, and after each event. It may find more
  /// events at the same time, and then leaves `restarting_` set.
  CUBBY_DETAIL_INLINE CUBBY_HD bool restart() {
    restarting_ = false;
    if constexpr (has_sensitivities) {
      if (!leave_tangents()) return false;
    }
    // At a jump, the state says which branches come next. Elsewhere its algebraic part is a guess.
    const bool is_jump = has_events() && cause_ == cause::jump;
    const bool is_stop = has_events() && cause_ == cause::stop;
    if (is_jump) hold_branches();
    if (!is_jump && !is_stop) system_.release_branches();
    solve_status algebraic = solve_status::finished;
    if constexpr (method::implicit) {
      if (system_.size().has_mass) algebraic = make_consistent(system_, t_);
      if (System::is_sparse && algebraic == deferred) return end(deferred);
      // Guess du/dt = 0. The first stage corrects that, and the error estimate covers the rest.
      if (System::varying_mass && system_.size().has_mass) {
        system_.each_state([&](u32 i) { system_.dudt[i] = 0; });
      }
    }
    if (!is_jump && !is_stop) hold_branches();
    system_.copy_states(system_.argument, system_.u);
    system_.evaluate(t_);
    system_.copy_states(system_.stage(0), system_.result);
    const T rhs_norm = system_.squared_norm(
        system_.u, [&](u32 i) { return system_.result[i] + nan_unless_finite(system_.result[i]); });
    if (is_nan(rhs_norm)) return end(solve_status::not_finite);
    if (algebraic != solve_status::finished) return end(algebraic);
    if constexpr (has_sensitivities) {
      if (!restart_tangents()) return end(deferred);
    }
    if (is_stop) {
      events_.widen_bands(t_);
      return apply_stops();
    }
    if (System::has_jumps && is_jump && system_.size().has_mass) {
      const event_kind next = events_.check_sides(t_);
      if (next == event_kind::chattering) return end(solve_status::chattering);
      restarting_ = next == event_kind::jump;
      if (restarting_) return true;
    }

    if constexpr (has_sensitivities) tangents_.make_total(false);
    CUBBY_DETAIL_NO_UNROLL
    for (; written_ < time_count() && times()[written_] <= t_; ++written_) {
      system_.evaluate_outputs(t_, outputs_at(written_));
      if constexpr (has_sensitivities) tangents_.write_outputs(written_, t_);
    }
    if (written_ == time_count()) return end(solve_status::finished);
    h_ = min(max(is_jump ? h_ : first_step(rhs_norm), 100 * min_step()), job().max_step);
    control_ = {};
    const bool may_fire = cause_ != cause::new_state;
    // A stop at the time of a dose comes before it.
    [[maybe_unused]] const double dose_time = t_;
    if (has_events() && may_fire && is_dose_due()) t_ = events_.time_of_stop_at(t_);
    if (has_events() && events_.restart(t_, h_, may_fire)) {
      if constexpr (has_sensitivities && System::scheduled) {
        if (t_ != dose_time && !tangents_.begin_event(t_, span()))
          return end(solve_status::not_differentiable);
      }
      return apply_stops();
    }
    if constexpr (has_sensitivities) tangents_.end_event();
    if constexpr (has_sensitivities && System::has_jumps) {
      const bool is_start = steps_ == 0 && cause_ == cause::new_state && last_stop_ == no_stop;
      if (is_start && !system_.size().has_mass &&
          !tangents_.template begin_event</*AtStart=*/true>(t_, span()))
        return end(solve_status::not_differentiable);
    }
    if constexpr (System::scheduled) {
      if (is_dose_due()) {
        t_ = max(t_, doses_.next_time());
        if (!doses_.give(system_, t_)) return end(solve_status::inconsistent);
        tried_before_dose_ = steps_ + rejected_;
        restart_for(cause::dose);
      }
    }
    return true;
  }

  /// The sensitivities' part of a restart while the old branches are held.
  CUBBY_DETAIL_INLINE CUBBY_HD bool leave_tangents() {
    if (System::has_jumps && passed_jump_) {
      passed_jump_ = false;
      system_.copy_states(system_.argument, system_.u);
      events_.mark_jumps(t_);
      if (!tangents_.find_slope(ahead_.before, span())) return end(deferred);
      if (!tangents_.begin_event(t_, span())) return end(solve_status::not_differentiable);
    }
    if (has_events()) tangents_.make_total();
    if constexpr (method::implicit) {
      if (system_.size().has_mass) tangents_.note_conserved(t_);
    }
    return true;
  }

  /// The rest, once the state is consistent. It leaves that in `argument`. Returns false if the
  /// member must be `deferred`.
  CUBBY_DETAIL_INLINE CUBBY_HD bool restart_tangents() {
    if (!has_events() && !system_.size().has_mass) return true;
    if (!tangents_.find_slope(t_, span())) return false;
    if constexpr (method::implicit) {
      if (system_.size().has_mass && !tangents_.make_consistent(t_)) return false;
    }
    system_.copy_states(system_.argument, system_.u);
    return true;
  }

  /// Finds u' just before an event in an accepted step, while the interpolant is there.
  CUBBY_DETAIL_INLINE CUBBY_HD bool find_slope_before(const step_request& step,
                                                      const step_event& event) {
    load_state(system_, step, event.before);
    // The search for a DAE's slope overwrites `next`.
    system_.copy_states(system_.tangent.argument, system_.next);
    const bool found = tangents_.find_slope(event.before, span());
    system_.copy_states(system_.next, system_.tangent.argument);
    if constexpr (method::implicit) {
      // Unless its branches were held, a step that ends past a jump is not smooth.
      constexpr bool holds = has_hold_branches<typename System::model_type>;
      if (event.kind == event_kind::stop || (holds && !released_))
        tangents_.damp_slope(step, event.before);
    }
    return found;
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void hold_branches() {
    if constexpr (System::has_jumps) {
      system_.copy_states(system_.argument, system_.u);
      system_.hold_branches(t_);
      events_.take_sides(t_);
      released_ = false;
    }
  }

  [[nodiscard]] CUBBY_HD bool is_dose_due() const {
    return System::scheduled && doses_.next_time() - t_ < shortest_step;
  }

  /// After a rejected step, makes the next one end at a jump that is in its way.
  CUBBY_DETAIL_INLINE CUBBY_HD void avoid_jumps(const step_request& step, bool gave_nan) {
    // A branch may have no value beyond its jump, as a square root has none below zero.
    if (gave_nan) {
      system_.release_branches();
      released_ = true;
    } else if (released_) {
      return restart_for(cause::jump);
    }
    system_.copy_states(system_.argument, system_.u);
    const step_event jump = events_.jump_ahead(step);
    if (jump.kind != event_kind::jump) return;
    ahead_ = jump;
    pass_jump_ahead();
  }

  CUBBY_HD void pass_jump_ahead() {
    if (ahead_.kind != event_kind::jump || ahead_.before - t_ >= shortest_step) return;
    t_ = ahead_.time;
    passed_jump_ = has_sensitivities;
    restart_for(cause::jump);
  }

  /// The initial step size, over which the state changes by about 1%. It is capped, since a state
  /// at rest may soon move. `rhs_norm` is the squared norm of F.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD double first_step(T rhs_norm) const {
    if (job().first_step > 0) return job().first_step;
    const T size = system_.squared_norm(system_.u, [&](u32 i) { return system_.u[i]; });
    const double span = final_time() - t_;
    if (!(size > 1 && rhs_norm > 0)) return 1e-6 * span;
    return min(1e-3 * span, 0.01 * sqrt(size / rhs_norm));
  }

  /// Advances to the end of the step, or to an event inside it, and writes the outputs on the way.
  /// Returns false if the member has ended.
  CUBBY_DETAIL_INLINE CUBBY_HD bool accept(const step_request& step) {
    // The translator declares an M that varies.
    if constexpr (method::implicit && !System::varying_mass &&
                  !is_translated<typename System::model_type>) {
      if (system_.size().has_mass && !has_constant_mass(system_, step.start, step.end)) {
        return end(solve_status::varying_mass);
      }
    }
    step_event event{event_kind::none, step.end};
    if (has_events()) event = events_.first_event_in(step, span());

    const double before_event = event.kind == event_kind::none ? step.end : event.before;
    double crossed = step.start;
    CUBBY_DETAIL_NO_UNROLL
    for (; written_ < time_count(); ++written_) {
      const double t = times()[written_];
      // An output at the time of a stop comes before it.
      if (t > (event.kind == event_kind::stop ? event.time + event.slack : event.time)) break;
      // One at the time of a jump is on the side that the jump function gives there.
      if (System::has_jumps && event.kind == event_kind::jump && t > event.before &&
          events_.has_jumped(step, t)) {
        event.time = t;
        break;
      }
      if (!cross_module_jumps(step, crossed, min(t, before_event))) return false;
      load_state(system_, step, t);
      system_.evaluate_outputs(t, outputs_at(written_));
      if constexpr (has_sensitivities) tangents_.write_outputs(written_, step, t);
    }
    if (!cross_module_jumps(step, crossed, before_event)) return false;
    [[maybe_unused]] const bool moves =
        (event.kind == event_kind::stop || event.kind == event_kind::jump) &&
        (written_ != time_count() || (event.kind == event_kind::stop && !system_.size().has_reset));
    if constexpr (has_sensitivities) {
      if (moves && !find_slope_before(step, event)) return end(deferred);
      tangents_.accept(step, event.time);
    }
    load_state(system_, step, event.time);
    system_.copy_states(system_.u, system_.argument);
    method::accept(system_);
    t_ = event.time;
    if constexpr (has_sensitivities) {
      if (moves && !tangents_.begin_event(t_, span())) return end(solve_status::not_differentiable);
    }

    if (event.kind == event_kind::not_finite) return end(solve_status::not_finite);
    if (event.kind == event_kind::stop) {
      if (!system_.size().has_mass || !system_.size().has_reset) return apply_stops();
      restart_for(cause::stop);
      return true;
    }
    if (written_ == time_count()) return end(solve_status::finished);
    if (event.kind == event_kind::chattering) return end(solve_status::chattering);
    if (event.kind != event_kind::none) {
      h_ = min(h_, step.end - step.start);
      restart_for(cause::jump);
    } else if (is_dose_due()) {
      restart_for(cause::dose);
    } else if constexpr (System::has_jumps) {
      pass_jump_ahead();
    }
    return true;
  }

  /// Moves `from` on to `to`. Returns false if the member has ended.
  CUBBY_DETAIL_INLINE CUBBY_HD bool cross_module_jumps([[maybe_unused]] const step_request& step,
                                                       [[maybe_unused]] double& from,
                                                       [[maybe_unused]] double to) {
    bool crosses = true;
    if constexpr (has_sensitivities && is_module<typename System::model_type>) {
      CUBBY_DETAIL_ON_HOST(
          crosses = module_jumps<System>(system_, member_).cross(tangents_, step, from, to);)
      from = max(from, to);
    }
    return crosses || end(solve_status::not_differentiable);
  }

  /// Runs the reset of each stop that has fired, in order. Returns false if the member has ended.
  CUBBY_DETAIL_INLINE CUBBY_HD bool apply_stops() {
    last_stop_ = events_.next_fired(0);
    if constexpr (has_sensitivities) tangents_.make_total();
    if (!system_.size().has_reset) return end(solve_status::stopped);
    if (written_ == time_count()) return end(solve_status::finished);
    CUBBY_DETAIL_NO_UNROLL
    for (std::int32_t stop = last_stop_; stop != no_stop; stop = events_.next_fired(stop + 1)) {
      last_stop_ = stop;
      if constexpr (has_sensitivities) tangents_.set_model_index(static_cast<u32>(stop));
      system_.set_model_index(static_cast<u32>(stop));
      if constexpr (has_sensitivities) tangents_.reset(t_);
      system_.evaluate_reset(t_);
      system_.copy_states(system_.u, system_.result);
      system_.copy_states(system_.argument, system_.result);
    }
    restart_for(cause::new_state);
    return true;
  }

  [[nodiscard]] CUBBY_HD T* outputs_at(u32 time) const {
    return job().outputs + (member_ * job().time_count + time) * system_.size().outputs;
  }

  /// Held by value: through a reference, nvcc keeps some of the arrays in local memory.
  const System system_;
  event_finder<System> events_;
  sensitivity_tracker<System> tangents_;
  dose_cursor<System> doses_;
  /// A jump that a rejected step has shown to lie ahead.
  step_event ahead_{event_kind::none, 0};
  step_controller<method::order> control_;
  std::size_t member_ = 0;
  double t_ = 0;
  /// The step size to try next.
  double h_ = 0;
  /// The number of output times written so far.
  u32 written_ = 0;
  u32 time_count_ = 0;
  u32 tried_before_dose_ = 0;
  u32 steps_ = 0;
  u32 rejected_ = 0;
  std::int32_t last_stop_ = no_stop;
  solve_status status_ = solve_status::finished;
  cause cause_ = cause::new_state;
  bool restarting_ = false;
  /// Whether the branches were released because a step gave NaN.
  bool released_ = false;
  /// Whether the sensitivities have yet to follow the jump that was `ahead_`.
  bool passed_jump_ = false;
};

}  // namespace cubby::detail::model
