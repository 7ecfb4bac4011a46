// Event detection: finds where in a step a stop function first crosses zero.
#pragma once

#include <cubby/model/detail/solve/stages.cuh>

namespace cubby::detail::model {

/// Puts the state at time `t` of an accepted step into `argument`.
template <class System>
CUBBY_DETAIL_INLINE CUBBY_HD void load_state(const System& system, const step_request& step,
                                             double t) {
  if (t >= step.end) return system.copy_states(system.argument, system.next);
  const auto x = static_cast<typename System::T>((t - step.start) / (step.end - step.start));
  system.each_state([&](u32 i) { system.argument[i] = dense_output<System>{system}.value(i, x); });
}

inline constexpr std::int32_t no_stop = -1;

template <class System>
class stop_finder {
  using T = typename System::T;
  using team = typename System::team;

 public:
  struct event {
    /// The first time at which the function has crossed, or else the end of the step.
    double time;
    std::int32_t stop;
    /// False if a stop function gave NaN. `time` is then the last good sample's.
    bool finite;
  };

  CUBBY_HD explicit stop_finder(const System& system) : system_(system) {}

  /// Evaluates the stop functions at the state in `argument`. Rounding leaves the function that has
  /// just `fired` on either side of zero, so it is ignored for 100 ulps of t. Like one that starts
  /// at 0, it gets its sign from a later sample.
  CUBBY_DETAIL_INLINE CUBBY_HD void restart(double t, double step, std::int32_t fired) {
    system_.template evaluate<model_function::stop>(t, system_.stops_before);
    fired_ = fired;
    ignore_until_ = t + 100 * epsilon<T> * max(fabs(t), step);
    ignore_fired();
  }

  CUBBY_DETAIL_INLINE CUBBY_HD event first_event_in(const step_request& step) {
    // The step is sampled in this many parts. Two crossings within one part are missed.
    constexpr int parts = 4;
    const double part = (step.end - step.start) / parts;
    double low = step.start;
    CUBBY_DETAIL_NO_UNROLL
    for (int done = 0; done < parts;) {
      double high = done + 1 == parts ? step.end : step.start + (done + 1) * part;
      if (low < ignore_until_ && ignore_until_ < high) {
        high = ignore_until_;
      } else {
        ++done;
      }
      if (!sample(step, high, system_.stops_after)) return {low, no_stop, false};
      if (first_crossed(system_.stops_after) != no_stop) return find_root(step, low, high);
      copy(system_.stops_before, system_.stops_after);
      if (high < ignore_until_) ignore_fired();
      low = high;
    }
    return {step.end, no_stop, true};
  }

 private:
  [[nodiscard]] CUBBY_HD u32 count() const { return system_.size().stops; }

  CUBBY_DETAIL_INLINE CUBBY_HD void copy(T* to, const T* from) const {
    team::each(0, count(), [&](u32 i) { to[i] = from[i]; });
  }

  /// Masks the function that fired by zeroing its last value, since no crossing starts from zero.
  CUBBY_DETAIL_INLINE CUBBY_HD void ignore_fired() const {
    T* const values = system_.stops_before;
    team::each(0, count(),
               [&](u32 i) { values[i] = static_cast<std::int32_t>(i) == fired_ ? 0 : values[i]; });
  }

  /// Evaluates the stop functions at `t`. Returns false if any is NaN.
  CUBBY_DETAIL_INLINE CUBBY_HD bool sample(const step_request& step, double t, T* values) const {
    load_state(system_, step, t);
    system_.template evaluate<model_function::stop>(t, values);
    return team::template sum<T>(count(), [&](u32 i) { return fabs(values[i]); }) >= 0;
  }

  CUBBY_HD bool crossed(u32 i, const T* values) const {
    const T before = system_.stops_before[i];
    return (before > 0 && values[i] <= 0) || (before < 0 && values[i] >= 0);
  }

  CUBBY_DETAIL_INLINE CUBBY_HD std::int32_t first_crossed(const T* values) const {
    std::int32_t first = no_stop;
    team::loop(0, count(), [&](u32 i) {
      first = first == no_stop && crossed(i, values) ? static_cast<std::int32_t>(i) : first;
    });
    return first;
  }

  /// Finds the root by the Illinois method, and bisects whenever three guesses have not halved the
  /// bracket.
  CUBBY_DETAIL_INLINE CUBBY_HD event find_root(const step_request& step, double low,
                                               double high) const {
    const double tolerance = 2 * epsilon<T> * (fabs(high) + (step.end - step.start));
    T bias = 1;  // The Illinois scale factor for the values at `low`.
    bool raised_low = false;
    double checked_width = high - low;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 guess = 1; high - low > 2 * tolerance; ++guess) {
      T fraction = 1;
      team::loop(0, count(), [&](u32 i) {
        if (!crossed(i, system_.stops_after)) return;
        const T before = bias * system_.stops_before[i];
        fraction = min(fraction, before / (before - system_.stops_after[i]));
      });
      if (guess % 4 == 0) {
        if (2 * (high - low) > checked_width) fraction = static_cast<T>(0.5);
        checked_width = high - low;
      }
      const double t = clamp(low + fraction * (high - low), low + tolerance, high - tolerance);
      if (!(t > low && t < high)) break;
      if (!sample(step, t, system_.stops_inside)) return {low, no_stop, false};
      const bool raises_low = first_crossed(system_.stops_inside) == no_stop;
      if (raises_low) {
        low = t;
        copy(system_.stops_before, system_.stops_inside);
      } else {
        high = t;
        copy(system_.stops_after, system_.stops_inside);
      }
      bias = guess == 1 || raises_low != raised_low ? 1 : raises_low ? 2 * bias : bias / 2;
      raised_low = raises_low;
    }
    return {high, first_crossed(system_.stops_after), true};
  }

  const System system_;
  std::int32_t fired_ = no_stop;
  double ignore_until_ = 0;
};

}  // namespace cubby::detail::model
