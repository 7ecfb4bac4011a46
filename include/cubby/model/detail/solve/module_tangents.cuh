// A module's derivatives for sensitivities. Its interface has none in t, none of M in the inputs,
// no second ones and before DiffSL 0.11 none of the stops, so those are finite differences.
#pragma once

#include <cmath>
#include <numeric>

#include <cubby/model/detail/module.cuh>
#include <cubby/model/detail/solve/tangent_system.cuh>

namespace cubby::detail::model {

template <class T>
class module_tangents {
  using vector = std::vector<T>;
  using functions = model_functions<T>;

 public:
  /// The derivatives are with respect to the input `chosen`, unless that is past the last.
  module_tangents(const module_adapter<T>& model, const T* inputs, u32 chosen, T* data)
      : module_(*model.bound), inputs_(inputs), chosen_(chosen), data_(data) {}

  void initial_state(T* out) const {
    vector u(size().states);
    vector seed = seeded();
    std::fill_n(out, u.size(), 0);
    module_.call("set_u0", module_.functions.set_u0, u.data(), data_, 0, 1);
    module_adapter<T>{&module_}.set_u0_sgrad(u.data(), out, data_, seed.data(), 0U, 1U);
  }

  /// The derivative along (`dt`, `du`) and the chosen input. The solve has lasted `elapsed`.
  void differentiate(equation which, T t, T dt, T elapsed, const T* u, const T* du, T* out) const {
    const entry_points of = entry_points_of(which);
    std::fill_n(out, of.length, 0);
    const auto at = [&](T time, const T* state, T* data) {
      vector result(of.length);
      module_.call(of.name, of.value, time, state, data, result.data(), 0, 1);
      return result;
    };
    const auto add = [&](const vector& term, T factor) {
      for (u32 i = 0; i < of.length; ++i) out[i] += factor * term[i];
    };
    // Adds `scale` times the slope of `value(x)`, over x +- `width`.
    const auto add_difference = [&](T x, T width, T scale, const auto& value) {
      const T low = x - increment * width;
      const T high = x + increment * width;
      if (scale == 0 || !(low < high)) return;
      vector change = value(high);
      const vector before = value(low);
      for (u32 i = 0; i < of.length; ++i) change[i] -= before[i];
      add(change, scale / (high - low));
    };

    add_difference(t, elapsed, dt, [&](T time) { return at(time, u, data_); });
    if (of.forward != nullptr) {
      const vector result = at(t, u, data_);
      vector term(of.length);
      vector seed(size().data);
      module_.call(of.name, of.forward, t, u, du, data_, seed.data(), result.data(), term.data(), 0,
                   1);
      add(term, 1);
      if (chosen_ >= size().inputs) return;
      seed = seeded();
      std::fill(term.begin(), term.end(), 0);
      module_.input_derivative(of.name, of.by_inputs, of.forward, t, u, data_, seed.data(),
                               result.data(), term.data(), 0, 1);
      return add(term, 1);
    }

    if (which == equation::mass) {
      add(at(t, du, data_), 1);
    } else if (const T speed = largest(du); speed != 0) {
      add_difference(0, or_one(largest(u)) / speed, 1,
                     [&](T x) { return at(t, moved(u, du, x).data(), data_); });
    }
    if (chosen_ >= size().inputs) return;
    add_difference(inputs_[chosen_], or_one(std::abs(inputs_[chosen_])), 1,
                   [&](T input) { return at(t, u, data_for(input).data()); });
  }

  /// The derivative of F's tangent along (`dt`, `k`), in a step of length `h`. An element of u
  /// counts as at least `atol` / `rtol`.
  void second_derivative(T t, T dt, T h, const T* u, const T* du, const T* k, const T* atol, T rtol,
                         T* out) const {
    const u32 n = size().states;
    vector base(n);
    vector near(n);
    differentiate(equation::rhs, t, 0, 0, u, du, base.data());
    std::fill_n(out, n, 0);
    const auto add_difference = [&](T time, const T* state, T factor) {
      differentiate(equation::rhs, time, 0, 0, state, du, near.data());
      for (u32 i = 0; i < n; ++i) out[i] += factor * (near[i] - base[i]);
    };
    T speed = 0;
    for (u32 i = 0; i < n; ++i)
      speed = max(speed, std::abs(k[i]) / (std::abs(u[i]) + atol[i] / rtol));
    if (const T x = std::sqrt(epsilon<T>) / speed; std::isfinite(x))
      add_difference(t, moved(u, k, x).data(), 1 / x);
    if (const time_increment<T> shift(t, h); dt != 0)
      add_difference(shift.later, u, dt * shift.inverse);
  }

  /// The data for another value of the chosen input.
  [[nodiscard]] vector data_for(T input) const {
    vector inputs(inputs_, inputs_ + size().inputs);
    vector data(size().data);
    vector u(size().states);
    inputs[chosen_] = input;
    module_.set_inputs(inputs.data(), data.data());
    module_.call("set_u0", module_.functions.set_u0, u.data(), data.data(), 0, 1);
    return data;
  }

  /// The change of the chosen input that would double it, or else `u` by its sensitivity `s`.
  [[nodiscard]] T scale_along(const T* u, const T* s) const {
    return min(or_one(std::abs(inputs_[chosen_])), or_one(largest(u)) / largest(s));
  }

 private:
  /// The cube root of the precision, which suits a central difference.
  static constexpr auto increment = static_cast<T>(sizeof(T) == 4 ? 5e-3 : 6e-6);

  struct entry_points {
    const char* name;
    u32 length;
    typename functions::value_function* value;
    typename functions::forward_function* forward;
    typename functions::input_function* by_inputs;
  };

  [[nodiscard]] const model_dimensions& size() const { return module_.size; }

  [[nodiscard]] entry_points entry_points_of(equation which) const {
    const functions& f = module_.functions;
    switch (which) {
      case equation::rhs:
        return {"rhs", size().states, f.rhs, f.rhs_grad, f.rhs_sgrad};
      case equation::mass:
        return {"mass", size().states, f.mass, nullptr, nullptr};
      case equation::outputs:
        return {"calc_out", size().outputs, f.calc_out, f.calc_out_grad, f.calc_out_sgrad};
      case equation::reset:
        return {"reset", size().states, f.reset, f.reset_grad, f.reset_sgrad};
      default:
        return {"calc_stop", size().stops, f.calc_stop, f.calc_stop_grad, f.calc_stop_sgrad};
    }
  }

  static T or_one(T x) { return x == 0 ? 1 : x; }

  T largest(const T* x) const {
    return std::accumulate(x, x + size().states, T{0},
                           [](T most, T each) { return max(most, std::abs(each)); });
  }

  vector moved(const T* u, const T* direction, T x) const {
    vector result(u, u + size().states);
    for (u32 i = 0; i < size().states; ++i) result[i] += x * direction[i];
    return result;
  }

  /// The `ddata` of the chosen input.
  [[nodiscard]] vector seeded() const {
    vector unit(size().inputs);
    vector seed(size().data);
    unit[chosen_] = 1;
    module_.set_inputs(unit.data(), seed.data());
    return seed;
  }

  const bound_module<T>& module_;
  const T* inputs_;
  u32 chosen_;
  T* data_;
};

}  // namespace cubby::detail::model
