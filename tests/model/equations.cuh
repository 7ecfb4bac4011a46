// Systems with known solutions, for the tests of `solve`.
#pragma once

#include <cubby/model/solve.cuh>

#include "support/test.cuh"

namespace test {

/// The members that the systems share. The data are the inputs, and then the model index.
template <class T, u32 States, u32 Inputs, u32 Outputs = 0, u32 Stops = 0, bool Mass = false>
struct equations {
  using value_type = T;

  static constexpr CUBBY_HD void get_dims(u32* states, u32* inputs, u32* outputs, u32* data,
                                          u32* stops, u32* has_mass) {
    *states = States;
    *inputs = Inputs;
    *outputs = Outputs;
    *data = Inputs + 1;
    *stops = Stops;
    *has_mass = Mass;
  }

  static CUBBY_HD void set_inputs(const T* inputs, T* data) {
    for (u32 i = 0; i != Inputs; ++i) data[i] = inputs[i];
  }
};

/// y' = p0 y^2 + p1 y cos t + sqrt(p2 - t) - sqrt(p2), from 1. It is exp(sin t) for (0, 1, huge),
/// blows up at t = 1 / p0, and has no value after t = p2.
template <class T>
struct fragile : equations<T, 1, 3> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = 1; }
  static CUBBY_HD void rhs(T t, const T* u, T* p, T* f, u32, u32) {
    f[0] = p[0] * u[0] * u[0] + p[1] * u[0] * cos(t) + (sqrt(p[2] - t) - sqrt(p[2]));
  }
};

/// x' = -w y r^2 + (1 - r^2) x and y' = w x r^2 + (1 - r^2) y, with w = p (1 + t) and from (1, 0),
/// turns through the angle p (t + t^2 / 2).
template <class T>
struct spinner : equations<T, 2, 1> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) {
    u[0] = 1;
    u[1] = 0;
  }
  static CUBBY_HD void rhs(T t, const T* u, T* p, T* f, u32, u32) {
    const T square = u[0] * u[0] + u[1] * u[1];
    f[0] = -p[0] * (1 + t) * u[1] * square + (1 - square) * u[0];
    f[1] = p[0] * (1 + t) * u[0] * square + (1 - square) * u[1];
  }
};

/// Prothero and Robinson's y' = -p (y - sin t) + cos t, from 0, is sin t however stiff it is.
template <class T>
struct pulled : equations<T, 1, 1> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = 0; }
  static CUBBY_HD void rhs(T t, const T* u, T* p, T* f, u32, u32) {
    f[0] = -p[0] * (u[0] - sin(t)) + cos(t);
  }
};

/// With s = x + y, this says s' = -s and atan(x - y) = p0, in rows that hide the constraint. It
/// starts from s = 1 and x - y = 10, where Newton's method needs damping. p1 makes M vary.
template <class T>
struct tangled : equations<T, 2, 2, 0, 0, true> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) {
    u[0] = 5.5;
    u[1] = -4.5;
  }
  static CUBBY_HD void rhs(T, const T* u, T* p, T* f, u32, u32) {
    const T constraint = atan(u[0] - u[1]) - p[0];
    f[0] = -(u[0] + u[1]) + constraint;
    f[1] = -3 * (u[0] + u[1]) - constraint;
  }
  static CUBBY_HD void mass(T t, const T* v, T* p, T* mv, u32, u32) {
    mv[0] = (v[0] + v[1]) * (1 + p[1] * t);
    mv[1] = 3 * mv[0];
  }
};

template <class T>
struct tangled_in_time : tangled<T> {
  static constexpr bool varying_mass = true;
};

/// Thrown up from the floor at speed 1 under a gravity of 2, it keeps the share p of its speed at
/// each bounce. The outputs are the height and the model index, which is the last stop.
template <class T>
struct ball : equations<T, 2, 1, 2, 2> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) {
    u[0] = 0;
    u[1] = 1;
  }
  static CUBBY_HD void rhs(T, const T* u, T*, T* f, u32, u32) {
    f[0] = u[1];
    f[1] = -2;
  }
  static CUBBY_HD void calc_stop(T, const T* u, T*, T* g, u32, u32) {
    g[0] = u[0] - 100;
    g[1] = u[0];
  }
  static CUBBY_HD void reset(T, const T* u, T* p, T* after, u32, u32) {
    after[0] = u[0];
    after[1] = -p[0] * u[1];
  }
  static CUBBY_HD void set_model_index(u32 index, T* data) { data[1] = index; }
  static CUBBY_HD void calc_out(T, const T* u, T* data, T* out, u32, u32) {
    out[0] = u[0];
    out[1] = data[1];
  }
};

/// y' = p y (1 - y), from 0.1, stops at 0.5 or at t = 10.
template <class T>
struct growth : equations<T, 1, 1, 0, 2> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = static_cast<T>(0.1); }
  static CUBBY_HD void rhs(T, const T* u, T* p, T* f, u32, u32) { f[0] = p[0] * u[0] * (1 - u[0]); }
  static CUBBY_HD void calc_stop(T t, const T* u, T*, T* g, u32, u32) {
    g[0] = t - 10;
    g[1] = 2 * u[0] - 1;
  }
};

/// Heat in a rod of a length that is chosen at run time, from its slowest mode. Its equations come
/// in reverse order, so that its matrices need pivoting, and its first state is held at 0 by an
/// algebraic equation.
struct rod {
  using value_type = double;
  u32 points;

  CUBBY_HD void get_dims(u32* states, u32* inputs, u32* outputs, u32* data, u32* stops,
                         u32* has_mass) const {
    *states = points;
    *inputs = *data = *has_mass = 1;
    *outputs = *stops = 0;
  }
  static CUBBY_HD void set_inputs(const double* inputs, double* data) { data[0] = inputs[0]; }
  CUBBY_HD void set_u0(double* u, double*, u32, u32) const {
    for (u32 i = 0; i < points; ++i) u[i] = i == 0 ? 7 : sin(M_PI * i / points);
  }
  template <class T>
  CUBBY_HD void rhs(T, const T* u, T* p, T* f, u32, u32) const {
    f[points - 1] = u[0];
    for (u32 i = 1; i < points; ++i) {
      f[points - 1 - i] = p[0] * (u[i - 1] - 2 * u[i] + (i + 1 < points ? u[i + 1] : T{0}));
    }
  }
  CUBBY_HD void mass(double, const double* v, double*, double* mv, u32, u32) const {
    for (u32 i = 0; i < points; ++i) mv[points - 1 - i] = i == 0 ? 0 : v[i];
  }

  [[nodiscard]] double exact(u32 i, double conductivity, double t) const {
    return std::sin(M_PI * i / points) *
           std::exp(conductivity * (2 * std::cos(M_PI / points) - 2) * t);
  }
};

/// The same model, with its linear solves refined.
struct refinement {
  static constexpr bool iterative_refinement = true;
};
template <class Model>
struct refined : Model, refinement {};

/// A solution in vectors.
template <class T>
struct solved {
  std::vector<T> outputs, final_outputs;
  std::vector<double> end_times;
  std::vector<cubby::solve_status> status;
  std::vector<u32> steps, rejected_steps;
  std::vector<std::int32_t> last_stops;
};

template <class Space, class Model, class Times = std::vector<double>,
          class T = typename Model::value_type>
solved<T> solve_on(const context<Space>& on, const Model& model, std::size_t members,
                   const std::vector<typename Model::value_type>& inputs, const Times& times,
                   const cubby::solve_options& options = {}) {
  const auto run = cubby::solve<Space>(model, members, on.put(inputs), times, options, on.stream);
  return {on.get(run.outputs),   on.get(run.final_outputs), on.get(run.end_times),
          on.get(run.status),    on.get(run.steps),         on.get(run.rejected_steps),
          on.get(run.last_stops)};
}

inline cubby::solve_options by(cubby::solve_method method, double rtol = 1e-8,
                               double atol = 1e-10) {
  cubby::solve_options options;
  options.method = method;
  options.rtol = rtol;
  options.atol = atol;
  return options;
}

}  // namespace test
