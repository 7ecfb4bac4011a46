// The adaptive time-stepping loop: integrates one member of an ensemble, and writes its results. A
// stop is an event: a zero crossing that ends the member, or applies the model's reset if it has
// one.
#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/model/detail/solve/consistent.cuh>
#include <cubby/model/detail/solve/dopri.cuh>
#include <cubby/model/detail/solve/rodas.cuh>
#include <cubby/model/detail/solve/step_control.cuh>
#include <cubby/model/detail/solve/stops.cuh>

namespace cubby::detail::model {

template <solve_method Method>
using method_of = std::conditional_t<Method == solve_method::rodas5p, rodas5p, dopri5>;

template <class Method, class System>
class integrator {
  using T = typename System::T;
  using team = typename System::team;

 public:
  CUBBY_HD explicit integrator(const System& system) : system_(system), stops_(system) {}

  CUBBY_DETAIL_INLINE CUBBY_HD void solve(std::size_t member) {
    start(member);
    while (advance()) {
    }
    finish();
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void start(std::size_t member) {
    member_ = member;
    system_.initialize(job().inputs + member * system_.size().inputs);
    t_ = job().start_time;
    written_ = steps_ = rejected_ = 0;
    last_stop_ = no_stop;
    restarting_ = true;
  }

  /// Attempts one step, and returns false once the member has ended. Each call counts against
  /// `max_steps`, so that every member ends.
  CUBBY_DETAIL_INLINE CUBBY_HD bool advance() {
    if (restarting_ && !restart()) return false;
    if (steps_ + rejected_ >= job().max_steps) return end(solve_status::too_many_steps);

    // Stretch the step slightly rather than leave a tiny last one.
    const bool is_last = t_ + 1.0001 * h_ >= final_time();
    step_request step{t_, is_last ? final_time() : t_ + h_, false};
    step.interpolated = system_.size().stops != 0 || job().times[written_] < step.end;
    const auto error = static_cast<float>(Method::attempt(system_, step));
    const double length = step.end - step.start;
    h_ = min(length * control_.factor(error, length), job().max_step);

    if (error <= 1) {
      ++steps_;
      if (!accept(step)) return false;
    } else {
      ++rejected_;
    }
    if (restarting_ || h_ >= min_step()) return true;
    return end(is_nan(error) ? solve_status::not_finite : solve_status::step_too_small);
  }

  /// Writes NaN for the output times that were not reached, and the member's final results.
  CUBBY_DETAIL_INLINE CUBBY_HD void finish() const {
    const u32 outputs = system_.size().outputs;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 time = written_; time < job().time_count; ++time) {
      team::each(0, outputs, [&](u32 i) { outputs_at(time)[i] = quiet_nan<T>(); });
    }
    system_.copy_states(system_.argument, system_.u);
    write_outputs(t_, job().final_outputs + member_ * outputs);
    if (team::rank() != 0) return;
    job().end_times[member_] = t_;
    job().status[member_] = status_;
    job().steps[member_] = steps_;
    job().rejected_steps[member_] = rejected_;
    job().last_stops[member_] = last_stop_;
  }

 private:
  [[nodiscard]] CUBBY_HD const solve_job<T>& job() const { return system_.job; }
  [[nodiscard]] CUBBY_HD double final_time() const { return job().times[job().time_count - 1]; }

  /// The smallest step that still changes t, and whose inverse is far from overflowing.
  [[nodiscard]] CUBBY_HD double min_step() const {
    return max(4 * epsilon<double> * fabs(t_), 1e-30);
  }

  CUBBY_HD bool end(solve_status status) {
    status_ = status;
    return false;
  }

  /// Initialises the method from `u` alone: at the start, and after each reset.
  CUBBY_DETAIL_INLINE CUBBY_HD bool restart() {
    restarting_ = false;
    bool consistent = true;
    if constexpr (Method::implicit) {
      if (system_.size().has_mass) consistent = make_consistent(system_, t_);
      // Guess du/dt = 0. The first stage corrects that, and the error estimate covers the rest.
      if constexpr (System::varying_mass) system_.each_state([&](u32 i) { system_.dudt[i] = 0; });
    }
    system_.copy_states(system_.argument, system_.u);
    system_.evaluate(t_, system_.result);
    system_.copy_states(system_.stage(0), system_.result);
    const T rhs_norm = system_.squared_norm(
        system_.u, [&](u32 i) { return system_.result[i] + nan_unless_finite(system_.result[i]); });
    if (is_nan(rhs_norm)) return end(solve_status::not_finite);
    if (!consistent) return end(solve_status::inconsistent);

    CUBBY_DETAIL_NO_UNROLL
    for (; written_ < job().time_count && job().times[written_] <= t_; ++written_) {
      write_outputs(t_, outputs_at(written_));
    }
    if (written_ == job().time_count) return end(solve_status::finished);
    h_ = min(max(first_step(rhs_norm), 100 * min_step()), job().max_step);
    control_ = {};
    if (system_.size().stops != 0) stops_.restart(t_, h_, last_stop_);
    return true;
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

  /// Advances to the end of the step, or to a stop inside it, and writes the outputs on the way.
  /// Returns false if the member has ended.
  CUBBY_DETAIL_INLINE CUBBY_HD bool accept(const step_request& step) {
    if constexpr (Method::implicit && !System::varying_mass) {
      if (system_.size().has_mass && !has_constant_mass(system_, step.start, step.end)) {
        return end(solve_status::varying_mass);
      }
    }
    typename stop_finder<System>::event event{step.end, no_stop, true};
    if (system_.size().stops != 0) event = stops_.first_event_in(step);

    CUBBY_DETAIL_NO_UNROLL
    for (; written_ < job().time_count; ++written_) {
      const double t = job().times[written_];
      // An output time that equals the stop's in the model's precision counts as before the stop.
      const bool is_at_stop =
          event.stop != no_stop && static_cast<T>(t) == static_cast<T>(event.time);
      if (t > event.time && !is_at_stop) break;
      load_state(system_, step, t);
      write_outputs(t, outputs_at(written_));
    }
    load_state(system_, step, event.time);
    system_.copy_states(system_.u, system_.argument);
    Method::accept(system_);
    t_ = event.time;

    if (!event.finite) return end(solve_status::not_finite);
    if (event.stop != no_stop) {
      last_stop_ = event.stop;
      if (!system_.size().has_reset) return end(solve_status::stopped);
    }
    if (written_ == job().time_count) return end(solve_status::finished);
    if (event.stop != no_stop) reset();
    return true;
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void reset() {
    system_.set_model_index(static_cast<u32>(last_stop_));
    system_.template evaluate<model_function::reset>(t_, system_.result);
    system_.copy_states(system_.u, system_.result);
    restarting_ = true;
  }

  [[nodiscard]] CUBBY_HD T* outputs_at(u32 time) const {
    return job().outputs + (member_ * job().time_count + time) * system_.size().outputs;
  }

  /// Writes the model's outputs for the state in `argument`.
  CUBBY_DETAIL_INLINE CUBBY_HD void write_outputs(double t, T* to) const {
    if (!system_.size().has_outputs) return system_.copy_states(to, system_.argument);
    system_.template evaluate<model_function::outputs>(t, system_.outputs);
    team::each(0, system_.size().outputs, [&](u32 i) { to[i] = system_.outputs[i]; });
  }

  /// Held by value: through a reference, nvcc keeps some of the arrays in local memory.
  const System system_;
  stop_finder<System> stops_;
  step_controller control_;
  std::size_t member_ = 0;
  double t_ = 0;
  /// The step size to try next.
  double h_ = 0;
  /// The number of output times written so far.
  u32 written_ = 0;
  u32 steps_ = 0;
  u32 rejected_ = 0;
  std::int32_t last_stop_ = no_stop;
  solve_status status_ = solve_status::finished;
  bool restarting_ = false;
};

}  // namespace cubby::detail::model
