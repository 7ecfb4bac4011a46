// Carries a module's sensitivities across the jumps of its F, which its interface does not show.
//
// Error control leaves a jump inside a very short step, where bisection finds it. If its time e
// moves with an input p, then s gains (F before - F after) de/dp. That rate is a finite difference.
#pragma once

#include <optional>

#include <cubby/model/detail/solve/module_tangents.cuh>
#include <cubby/model/detail/solve/sensitivities.cuh>

namespace cubby::detail::model {

template <class System>
class module_jumps {
  using T = typename System::T;
  using vector = std::vector<T>;

 public:
  module_jumps(const System& system, std::size_t member)
      : system_(system),
        inputs_(system.job.inputs + member * system.size().inputs),
        data_(system.data, system.data + system.size().data) {}

  /// Adds the effect of a jump between two times of an accepted step to its sensitivities. Returns
  /// false if the state grazes that jump, or if it moves and there is a mass matrix.
  [[nodiscard]] bool cross(const sensitivity_tracker<System>& tangents, const step_request& step,
                           double from, double to) {
    if (!(from < to)) return true;
    const point first = evaluated(from, state_at(step, from));
    const point last = evaluated(to, state_at(step, to));
    const std::optional<jump> found = jump_between(first, last);
    if (!found) return true;
    const bool has_mass = system_.size().has_mass;
    const vector slope = by_state([&](u32 i) {
      return has_mass ? static_cast<T>((last.u[i] - first.u[i]) / (to - from))
                      : found->before.f[i] + system_.infusion_rate(i);
    });
    const auto x = static_cast<T>((found->before.t - step.start) / (step.end - step.start));
    for (u32 j = 0; j < tangents.count(); ++j) {
      const auto s = tangents.of(j);
      const vector at_jump = by_state([&](u32 i) { return s.u[i] + x * (s.next[i] - s.u[i]); });
      const double rate = rate_of(*found, slope, at_jump, system_.job.chosen_inputs[j]);
      if (rate == 0) continue;
      if (has_mass || !std::isfinite(rate)) return false;
      // Both ends move, so that the interpolant is right after the jump.
      system_.each_state([&](u32 i) {
        const T gain = (found->before.f[i] - found->after.f[i]) * static_cast<T>(rate);
        s.u[i] += gain;
        s.next[i] += gain;
      });
    }
    return true;
  }

 private:
  static constexpr int halvings = 50;

  struct point {
    double t;
    vector u;
    vector f;
  };

  struct jump {
    point before;
    point after;
    /// The element of F that shows it best.
    u32 row;
  };

  template <class Element>
  [[nodiscard]] vector by_state(const Element& element) const {
    vector all(system_.states());
    for (u32 i = 0; i < all.size(); ++i) all[i] = element(i);
    return all;
  }

  [[nodiscard]] vector state_at(const step_request& step, double t) const {
    vector u(system_.u, system_.u + system_.states());
    if (t > step.start) load_state(system_, system_, step, t, u.data());
    return u;
  }

  [[nodiscard]] vector rhs(double t, const vector& u, vector& data) const {
    const auto& module = *system_.model.bound;
    vector f(u.size());
    module.call("rhs", module.functions.rhs, static_cast<T>(t), u.data(), data.data(), f.data(), 0,
                1);
    return f;
  }

  [[nodiscard]] point evaluated(double t, vector u) {
    vector f = rhs(t, u, data_);
    return {t, std::move(u), std::move(f)};
  }

  [[nodiscard]] point middle(const point& a, const point& b) {
    return evaluated((a.t + b.t) / 2, by_state([&](u32 i) { return (a.u[i] + b.u[i]) / 2; }));
  }

  /// The largest second difference of F, over the tolerance of its state.
  [[nodiscard]] T bend(const point& a, const point& between, const point& b) const {
    T most = 0;
    for (u32 i = 0; i < a.f.size(); ++i) {
      const T tolerance = system_.job.atol[i] + system_.job.rtol * std::abs(system_.u[i]);
      most = max(most, std::abs(a.f[i] - 2 * between.f[i] + b.f[i]) / tolerance);
    }
    return most;
  }

  /// Halving an interval quarters the second difference of a smooth F, but keeps that of a jump.
  [[nodiscard]] std::optional<jump> jump_between(point a, point b) {
    point between = middle(a, b);
    T size = bend(a, between, b);
    for (int i = 0; i < halvings; ++i) {
      point left = middle(a, between);
      point right = middle(between, b);
      const T in_left = bend(a, left, between);
      const T in_right = bend(between, right, b);
      if (!(max(in_left, in_right) > 2 * size / 3)) return {};
      size = max(in_left, in_right);
      (in_left > in_right ? b : a) = std::move(between);
      between = std::move(in_left > in_right ? left : right);
    }
    return unless_rounding(std::move(a), std::move(b));
  }

  /// Rounding also makes F a staircase. A jump must stand out from the terms of J u, and from what
  /// `rate_of` does to those.
  [[nodiscard]] std::optional<jump> unless_rounding(point before, point after) {
    const module_tangents<T> by_states(system_.model, inputs_, max_value<u32>, data_.data());
    vector terms = by_state([&](u32 i) { return std::abs(before.f[i]); });
    vector column(terms.size());
    for (u32 j = 0; j < terms.size(); ++j) {
      const vector along = by_state([&](u32 i) { return i == j ? before.u[j] : 0; });
      by_states.differentiate(equation::rhs, static_cast<T>(before.t), 0, 0, before.u.data(),
                              along.data(), column.data());
      for (u32 i = 0; i < terms.size(); ++i) terms[i] += std::abs(column[i]);
    }
    std::optional<u32> best;
    T best_ratio = 8 * std::sqrt(epsilon<T>);
    for (u32 i = 0; i < terms.size(); ++i) {
      const T height = std::abs(after.f[i] - before.f[i]);
      if (const T ratio = height / (terms[i] + height); ratio > best_ratio) {
        best = i;
        best_ratio = ratio;
      }
    }
    if (!best) return {};
    return jump{std::move(before), std::move(after), *best};
  }

  /// How long after `at` a state that starts at `u` meets that jump, or NaN if it does not soon.
  [[nodiscard]] double delay(const jump& at, const vector& u, const vector& slope,
                             vector data) const {
    const auto is_past = [&](double later) {
      const vector there = by_state([&](u32 i) { return static_cast<T>(u[i] + later * slope[i]); });
      const T f = rhs(at.before.t + later, there, data)[at.row];
      return std::abs(f - at.after.f[at.row]) < std::abs(f - at.before.f[at.row]);
    };
    const double reach = max(std::abs(at.before.t), at.after.t - system_.job.start_time);
    double high = max(epsilon<T> * reach, 1e-30);
    while (is_past(-high) || !is_past(high)) {
      if (high > reach + std::sqrt(epsilon<T>)) return quiet_nan<double>();
      high *= 2;
    }
    double low = -high;
    for (int i = 0; i < halvings; ++i) {
      const double half = (low + high) / 2;
      (is_past(half) ? high : low) = half;
    }
    return high;
  }

  /// de/dp for an input whose sensitivities at the jump are `s`.
  [[nodiscard]] double rate_of(const jump& at, const vector& slope, const vector& s, u32 input) {
    const module_tangents<T> by_input(system_.model, inputs_, input, data_.data());
    const T p = inputs_[input];
    const T raised = p + std::sqrt(epsilon<T>) * by_input.scale_along(at.before.u.data(), s.data());
    const T rise = raised - p;
    // A reset may have changed the data, so only the input's effect on them is added.
    vector data = by_input.data_for(raised);
    const vector unchanged = by_input.data_for(p);
    for (std::size_t i = 0; i < data.size(); ++i)
      data[i] = data[i] == unchanged[i] ? data_[i] : data_[i] + (data[i] - unchanged[i]);
    const vector moved = by_state([&](u32 i) { return at.before.u[i] + rise * s[i]; });
    const double shift = delay(at, moved, slope, data) - delay(at, at.before.u, slope, data_);
    return shift == 0 ? 0 : shift / rise;
  }

  const System& system_;
  const T* inputs_;
  /// A copy, since F may write to it.
  vector data_;
};

}  // namespace cubby::detail::model
