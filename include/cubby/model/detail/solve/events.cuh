// Event detection: finds where in a step a stop function or a jump function first crosses zero.
#pragma once

#include <cubby/model/detail/solve/stages.cuh>

namespace cubby::detail::model {

/// Puts the state of `of`, or its sensitivity, at time `t` of an accepted step into `to`.
template <class System, class Of, class Vector>
CUBBY_DETAIL_INLINE CUBBY_HD void load_state(const System& system, const Of& of,
                                             const step_request& step, double t, Vector to) {
  if (t >= step.end) return system.copy_states(to, of.next);
  const auto x = static_cast<typename System::T>((t - step.start) / (step.end - step.start));
  system.each_state([&](u32 i) { to[i] = dense_output<Of>{of}.value(i, x); });
}

/// Puts the state into `argument`.
template <class System>
CUBBY_DETAIL_INLINE CUBBY_HD void load_state(const System& system, const step_request& step,
                                             double t) {
  load_state(system, system, step, t, system.argument);
}

inline constexpr std::int32_t no_stop = -1;

enum class event_kind : std::uint8_t {
  none,
  stop,
  jump,
  cut,  ///< The functions vary too fast to be followed through the whole step.
  not_finite,
  chattering,
};

/// What ends a step. It happens at `time`, has not happened by `before`, and times within `slack`
/// of it cannot be told from it.
struct step_event {
  event_kind kind;
  double time;
  double before = 0;
  double slack = 0;
};

/// Follows the stop functions, and after them the jump functions, along each accepted step.
///
/// A stop fires when it reaches zero from either side. Rounding then leaves it near zero on either
/// side, so it is masked, by a last value of 0, until it has left that band. A jump happens
/// whenever `value >= 0` changes, and has a band only if solving for algebraic states put it back.
template <class System>
class event_finder {
  using T = typename System::T;
  using team = typename System::event_team;

 public:
  CUBBY_HD explicit event_finder(const System& system) : system_(system) {}

  CUBBY_DETAIL_INLINE CUBBY_HD void start(double t) {
    team::each(0, count(), [&](u32 i) {
      system_.stops_before[i] = 0;
      system_.histories[i] = {};
    });
    stride_ = 0;
    last_event_ = t;
    last_interval_ = shorter_interval_ = max_value<float>;
    hasty_events_ = side_changes_ = 0;
    soon_ = stalling_ = fell_through_ = false;
  }

  /// Puts each jump on the side that it has at `argument`, as the model's branches have just been.
  CUBBY_DETAIL_INLINE CUBBY_HD void take_sides(double t) const {
    system_.evaluate_events(t, system_.stops_after);
    team::each(stops(), count(), [&](u32 i) {
      system_.histories[i].band = 0;
      system_.stops_before[i] = system_.stops_after[i];
    });
  }

  /// Whether solving for the algebraic states in `argument` has carried a jump over. One that has
  /// just fired, and is only back by the error of the solution is masked instead.
  CUBBY_DETAIL_INLINE CUBBY_HD event_kind check_sides(double t) {
    system_.evaluate_events(t, system_.stops_after);
    team::each(stops(), count(), [&](u32 i) {
      event_history<T>& history = system_.histories[i];
      const T distance = fabs(system_.stops_after[i]);
      if (history.fired && crossed(i, system_.stops_after) &&
          distance <= 10 * system_.job.rtol * history.largest) {
        history.band = 2 * distance + epsilon<T> * history.largest;
      }
    });
    if (crossings(stops(), count(), system_.stops_after) == 0) return event_kind::none;
    return ++side_changes_ > count() + max_hasty_events ? event_kind::chattering : event_kind::jump;
  }

  /// Solving for the algebraic states in `argument` moves the stops that have just fired by the
  /// error of the interpolant. This widens their bands, so that they do not fire again.
  CUBBY_DETAIL_INLINE CUBBY_HD void widen_bands(double t) const {
    system_.evaluate_events(t, system_.stops_after);
    team::each(0, stops(), [&](u32 i) {
      event_history<T>& history = system_.histories[i];
      if (history.fired && history.band != 0) history.band += 2 * fabs(system_.stops_after[i]);
    });
  }

  /// Takes up the state in `argument`, for a first step of `step`. If `may_fire`, returns whether
  /// the change of state has carried a stop over zero.
  CUBBY_DETAIL_INLINE CUBBY_HD bool restart(double t, double step, bool may_fire) {
    system_.evaluate_events(t, system_.stops_after);
    const bool fires = may_fire && crossings(0, stops(), system_.stops_after) != 0;
    team::each(0, count(), [&](u32 i) {
      event_history<T>& history = system_.histories[i];
      const T value = system_.stops_after[i];
      history.fired = fires && i < stops() && crossed(i, system_.stops_after);
      if (is_in_band(i, value)) return;
      if (is_masked(i)) history.bounced = false;
      history.band = 0;
      history.origin = 0;
      if (nan_unless_finite(value) == 0) history.largest = max(history.largest, fabs(value));
      system_.stops_before[i] = value;
    });
    restarted_ = t;
    side_changes_ = 0;
    // From so short a stride, none that is long enough to alias a period is reached unchecked.
    if (stride_ == 0) stride_ = 1e-6 * step;
    return fires;
  }

  /// Returns `t`, or if only rounding keeps a stop from it, that stop's time. The state is in
  /// `argument`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD double time_of_stop_at(double t) const {
    const double later = t + 4 * resolution(t, 0);
    system_.evaluate_events(later, system_.stops_after);
    return crossings(0, stops(), system_.stops_after) != 0 ? later : t;
  }

  /// Walks along the step in strides over which every function is nearly straight, or else stays
  /// far from zero, so that none can cross and come back unseen. The whole solve lasts `span`.
  CUBBY_DETAIL_INLINE CUBBY_HD step_event first_event_in(const step_request& step, double span) {
    const double length = step.end - step.start;
    double low = step.start;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 tried = 0; low < step.end; ++tried) {
      if (tried >= max_strides && low > step.start) return {event_kind::cut, low};
      const double shortest = 50 * resolution(low, length);
      double stride = min(stride_, 0.51 * length);
      if constexpr (System::has_jumps && !System::autonomous)
        stride = min(stride, pulse_stride(low, span));
      // A masked stop must be seen as soon as it leaves its band, since it may soon be back.
      if (any_masked()) stride = min(stride, 15 * (low - restarted_));
      stride = max(stride, shortest);
      const double high = min(low + stride, step.end);
      const double middle = low + inner_point * (high - low);
      const bool finite =
          sample(step, middle, system_.stops_inside) && sample(step, high, system_.stops_after);
      const float bend = finite ? largest_bend() : 1e30F;
      const double fitting = (high - low) * clamp(0.8F / sqrtf(max(bend, 1e-6F)), 0.2F, 4);
      if (bend > 1 && min(stride, high - low) > shortest) {
        stride_ = fitting;
        continue;
      }
      if (!finite) return {event_kind::not_finite, low};
      stride_ = max(fitting, bend > 0.1F ? min(stride_, stride) : stride_);

      const bool is_early = crossings(0, count(), system_.stops_inside) != 0;
      if (is_early) {
        copy(system_.stops_after, system_.stops_inside);
      } else {
        move_to(system_.stops_inside, count());
      }
      if (fell_through_) return {event_kind::chattering, low};
      if (crossings(0, count(), system_.stops_after) != 0) {
        return record(step, find_root(step, is_early ? low : middle, is_early ? middle : high));
      }
      move_to(system_.stops_after, count());
      if (fell_through_) return {event_kind::chattering, low};
      // A stop that goes straight on has left its band by now.
      stalling_ = stalling_ || soon_;
      low = high;
    }
    return {event_kind::none, step.end};
  }

  /// Whether the jump that was just found has happened by `t`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool has_jumped(const step_request& step,
                                                             double t) const {
    static_cast<void>(sample(step, t, system_.stops_inside));
    return crossings(stops(), count(), system_.stops_inside) != 0;
  }

  /// Looks in a rejected step for a jump that time alone brings about, since no step across a jump
  /// in an algebraic equation is ever accepted. The state is in `argument`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD step_event jump_ahead(const step_request& step) const {
    step_event jump{event_kind::none, step.end, step.start};
    double t = step.end;
    CUBBY_DETAIL_NO_UNROLL
    for (int halvings = 0; halvings < 80; ++halvings) {
      system_.evaluate_events(t, system_.stops_inside);
      const bool jumped = crossings(stops(), count(), system_.stops_inside) != 0;
      if (jumped) jump.kind = event_kind::jump;
      (jumped ? jump.time : jump.before) = t;
      t = jump.before + (jump.time - jump.before) / 2;
      if (t <= jump.before || t >= jump.time) break;
    }
    return jump;
  }

  /// Marks the jumps that `jump_ahead` found as fired, by `t`. The state is in `argument`.
  CUBBY_DETAIL_INLINE CUBBY_HD void mark_jumps(double t) const {
    system_.evaluate_events(t, system_.stops_inside);
    team::each(0, count(), [&](u32 i) {
      system_.histories[i].fired = i >= stops() && crossed(i, system_.stops_inside);
    });
  }

  /// The first stop from `first` on that fired at the last event, or `no_stop`.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD std::int32_t next_fired(std::int32_t first) const {
    std::int32_t found = no_stop;
    team::loop(0, stops(), [&](u32 i) {
      const auto stop = static_cast<std::int32_t>(i);
      found = found == no_stop && stop >= first && system_.histories[i].fired ? stop : found;
    });
    return found;
  }

 private:
  /// Bounds the work in a step, so that `max_steps` bounds a member's.
  static constexpr u32 max_strides = 64;
  /// For jumps in time, in a solve and in a quiet stretch of it.
  static constexpr double min_strides = 128;
  /// Off the centre, where the bend of an odd function vanishes.
  static constexpr double inner_point = 0.4;
  /// As a share of a function's size: more than a continuous one changes between adjacent times.
  static constexpr auto smallest_leap = static_cast<T>(sizeof(T) == 4 ? 0.05 : 1e-6);
  /// So many events in a row, with next to no time between them, are chattering.
  static constexpr u32 max_hasty_events = 100;

  [[nodiscard]] CUBBY_HD u32 stops() const { return system_.size().stops; }
  [[nodiscard]] CUBBY_HD u32 count() const { return event_functions(system_.size()); }

  /// How finely the functions tell times apart, at `t` in an interval of `length`.
  static CUBBY_HD double resolution(double t, double length) {
    const double of_clock = System::autonomous ? epsilon<double> : epsilon<T>;
    return 2 * (of_clock * fabs(t) + epsilon<T> * length);
  }

  /// A function of time may be flat between its pulses. This is the longest stride that finds
  /// another like the last, and any that takes a good share of the time so far.
  [[nodiscard]] CUBBY_HD double pulse_stride(double t, double span) const {
    return min(max(shorter_interval_, (t - last_event_) / min_strides), span / min_strides);
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void copy(T* to, const T* from) const {
    team::each(0, count(), [&](u32 i) { to[i] = from[i]; });
  }

  /// Evaluates the functions at `t`. Returns false if a stop is NaN. A jump may be, in a branch
  /// that is not taken.
  CUBBY_DETAIL_INLINE CUBBY_HD bool sample(const step_request& step, double t, T* values) const {
    load_state(system_, step, t);
    system_.evaluate_events(t, values);
    return team::template sum<T>(stops(), [&](u32 i) { return fabs(values[i]); }) >= 0;
  }

  [[nodiscard]] CUBBY_HD bool is_masked(u32 i) const {
    return i < stops() ? system_.stops_before[i] == 0 : system_.histories[i].band != 0;
  }

  [[nodiscard]] CUBBY_HD bool is_in_band(u32 i, T value) const {
    return is_masked(i) && fabs(value) <= system_.histories[i].band;
  }

  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD bool any_masked() const {
    return team::template sum<u32>(stops(), [&](u32 i) { return is_masked(i) ? 1U : 0U; }) != 0;
  }

  CUBBY_HD bool crossed(u32 i, const T* values) const {
    const T before = system_.stops_before[i];
    if (i >= stops()) return (before >= 0) != (values[i] >= 0) && !is_in_band(i, values[i]);
    return (before > 0 && values[i] <= 0) || (before < 0 && values[i] >= 0);
  }

  CUBBY_DETAIL_INLINE CUBBY_HD u32 crossings(u32 first, u32 last, const T* values) const {
    return team::template sum<u32>(
        last, [&](u32 i) { return i >= first && crossed(i, values) ? 1U : 0U; });
  }

  /// How far the inner sample lies off the chord, as a multiple of what is safe.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD float largest_bend() const {
    float largest = 0;
    team::loop(0, count(), [&](u32 i) {
      const T first = system_.stops_before[i];
      const T inner = system_.stops_inside[i];
      const T last = system_.stops_after[i];
      const T bend = fabs(inner - first - static_cast<T>(inner_point) * (last - first));
      const T clearance = min(min(fabs(first), fabs(last)), fabs(inner));
      const T noise = 16 * epsilon<T> * system_.histories[i].largest;
      const T safe = fabs(last - first) / 20 + clearance / 100 + noise;
      if (!is_masked(i) && bend > largest * safe) largest = static_cast<float>(bend / safe);
    });
    return largest;
  }

  /// Makes `values` the last values of the first `functions`, and unmasks the stops that have left
  /// their bands. A stop that turned back last time, and now stalls and comes out on the far
  /// side, has turned back by less than can be seen.
  CUBBY_DETAIL_INLINE CUBBY_HD void move_to(const T* values, u32 functions) {
    const u32 fallen = team::template sum<u32>(functions, [&](u32 i) {
      event_history<T>& history = system_.histories[i];
      const T value = values[i];
      if (is_in_band(i, value)) return 0U;
      const bool fell = history.bounced && value * history.origin < 0;
      if (history.origin != 0) history.bounced = value * history.origin > 0;
      history.origin = 0;
      history.band = 0;
      if (nan_unless_finite(value) == 0) history.largest = max(history.largest, fabs(value));
      system_.stops_before[i] = value;
      return fell ? 1U : 0U;
    });
    fell_through_ = fell_through_ || (stalling_ && fallen != 0);
  }

  /// Finds the root by the Illinois method, and bisects whenever three guesses have not halved the
  /// bracket. Leaves the values at its two ends in `stops_before` and `stops_after`.
  CUBBY_DETAIL_INLINE CUBBY_HD step_event find_root(const step_request& step, double low,
                                                    double high) {
    const double tolerance = resolution(high, high - step.start);
    T bias = 1;  // The Illinois scale factor for the values at `low`.
    bool raised_low = false;
    double checked_width = high - low;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 guess = 1; high - low > 2 * tolerance; ++guess) {
      T fraction = 1;
      team::loop(0, count(), [&](u32 i) {
        if (!crossed(i, system_.stops_after)) return;
        const T before = bias * system_.stops_before[i];
        const T root = before / (before - system_.stops_after[i]);
        fraction = root < fraction ? root : fraction;
      });
      if (guess % 4 == 0) {
        if (2 * (high - low) > checked_width) fraction = static_cast<T>(0.5);
        checked_width = high - low;
      }
      const double t = clamp(low + fraction * (high - low), low + tolerance, high - tolerance);
      if (!(t > low && t < high)) break;
      if (!sample(step, t, system_.stops_inside)) return {event_kind::not_finite, low};
      const bool raises_low = crossings(0, count(), system_.stops_inside) == 0;
      if (raises_low) {
        low = t;
        move_to(system_.stops_inside, count());
      } else {
        high = t;
        copy(system_.stops_after, system_.stops_inside);
      }
      bias = guess == 1 || raises_low != raised_low ? 1 : raises_low ? 2 * bias : bias / 2;
      raised_low = raises_low;
    }

    // Stops that only rounding keeps apart are at one time.
    const double later = min(high + 2 * tolerance, step.end);
    if (stops() != 0 && count() > 1 && sample(step, later, system_.stops_inside) &&
        crossings(0, stops(), system_.stops_inside) > crossings(0, stops(), system_.stops_after)) {
      high = later;
      copy(system_.stops_after, system_.stops_inside);
    }
    const bool is_stop = crossings(0, stops(), system_.stops_after) != 0;
    return {is_stop ? event_kind::stop : event_kind::jump, high, low, 2 * tolerance};
  }

  /// Marks what fires at a root, masks those stops, and looks for chattering.
  CUBBY_DETAIL_INLINE CUBBY_HD step_event record(const step_request& step, step_event event) {
    if (event.kind == event_kind::not_finite) return event;
    team::each(0, count(), [&](u32 i) {
      event_history<T>& history = system_.histories[i];
      history.fired = crossed(i, system_.stops_after);
      if (!history.fired || i >= stops()) return;
      // A function that leaps over zero is not left near it, and needs no band.
      const T change = fabs(system_.stops_after[i] - system_.stops_before[i]);
      history.band = change > smallest_leap * history.largest ? 0 : 2 * change;
      history.origin = system_.stops_before[i] > 0 ? 1 : -1;
      system_.stops_before[i] = system_.stops_after[i] = 0;
    });
    move_to(system_.stops_after, stops());

    const double length = step.end - step.start;
    const double interval = event.time - last_event_;
    const double elapsed = max(event.time - system_.job.start_time, length);
    const double instant = 1e-10 * elapsed + 50 * resolution(event.time, length);
    hasty_events_ = interval <= instant ? hasty_events_ + 1 : 0;
    soon_ = interval <= elapsed / 4;
    stalling_ = interval <= 100 * instant;
    shorter_interval_ = min(interval, last_interval_);
    last_interval_ = interval;
    last_event_ = event.time;
    if (fell_through_ || hasty_events_ > max_hasty_events) event.kind = event_kind::chattering;
    return event;
  }

  const System system_;
  double stride_ = 0;
  double restarted_ = 0;
  double last_event_ = 0;
  double last_interval_ = 0;
  /// Of the last two between events.
  double shorter_interval_ = 0;
  u32 hasty_events_ = 0;
  u32 side_changes_ = 0;
  /// Whether the last event came soon after the one before it, and whether a stop that is still
  /// masked has all but come to rest.
  bool soon_ = false;
  bool stalling_ = false;
  bool fell_through_ = false;
};

}  // namespace cubby::detail::model
