// Sensitivities of structs and modules, against the derivatives of their closed forms.
#include <complex>

#include "model/equations.cuh"
#include "model/helpers.cuh"

namespace sensitivity {

using namespace test;
using cubby::solve_method;
using number = std::complex<double>;

/// `exact(p, t)` gives a member's outputs at a time. Complex steps give their derivatives.
template <class Space, class Model, class Exact>
void check(const context<Space>& on, const Model& model, const std::vector<double>& p,
           const std::vector<u32>& chosen, const std::vector<double>& times, solve_method method,
           const Exact& exact) {
  constexpr std::size_t members = 70;
  std::vector<double> inputs;
  std::vector<double> expected;
  for (std::size_t member = 0; member < members; ++member) {
    const auto own =
        mapped(p, [&](double x) { return x * (1 + 1e-4 * static_cast<double>(member)); });
    inputs.insert(inputs.end(), own.begin(), own.end());
    for (const double t : times) {
      const auto along = mapped(chosen, [&](u32 input) {
        std::vector<number> stepped(own.begin(), own.end());
        stepped[input] += number(0, 1e-30);
        return exact(stepped, t);
      });
      for (std::size_t i = 0; i < along[0].size(); ++i) {
        for (const auto& each : along) expected.push_back(each[i].imag() * 1e30);
      }
    }
  }
  const auto run =
      cubby::solve<Space>(model, members, on.put(inputs), times, cubby::with_respect_to(chosen),
                          by(method, 1e-9, 1e-11), on.stream);
  CHECK(same(on.get(run.status), std::vector(members, cubby::solve_status::finished)));
  const auto found = on.get(run.sensitivities);
  REQUIRE(found.size() == expected.size());
  double worst = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const double error = std::abs(found[i] - expected[i]) / (1 + std::abs(expected[i]));
    if (!(error <= worst)) worst = error;
  }
  CHECK(worst < 1e-6);
}

/// y' = k, and then 2 k once y has passed 1. At y = 4 it drops to 0 and goes on at the rate m,
/// which its reset leaves in the data. It holds no branches.
template <class T>
struct stages : equations<T, 1, 2, 0, 1> {
  static constexpr u32 jumps = 1;

  static CUBBY_HD void set_u0(T* u, T* data, u32, u32) { u[0] = data[2] = 0; }
  static CUBBY_HD void rhs(T, const T* u, T* data, T* f, u32, u32) {
    f[0] = data[2] != 0 ? data[2] : u[0] - 1 >= 0 ? 2 * data[0] : data[0];
  }
  static CUBBY_HD void calc_jump(T, const T* u, T*, T* g, u32, u32) { g[0] = u[0] - 1; }
  static CUBBY_HD void calc_stop(T, const T* u, T*, T* g, u32, u32) { g[0] = u[0] - 4; }
  static CUBBY_HD void reset(T, const T*, T* data, T* after, u32, u32) {
    after[0] = 0;
    data[2] = data[1];
  }
};

TEST_IN_BOTH_SPACES("a struct's sensitivities follow its jumps, and what its reset leaves") {
  const context<TestType> on;
  const solve_method method = GENERATE(solve_method::rodas5p, solve_method::dop853);
  check(on, stages<double>{}, {1, 0.5}, {1, 0}, {0.5, 2, 4}, method, [](const auto& p, double t) {
    return std::vector{t < 1 ? p[0] * t : t < 2.5 ? 2 * t * p[0] - 1.0 : p[1] * (t - 2.5 / p[0])};
  });
}

/// y_i' = -(i + 1) p y_i from q, with so many states that the device gives a member a warp.
template <class T>
struct decays : equations<T, 20, 2> {
  static CUBBY_HD void set_u0(T* u, T* p, u32, u32) {
    for (u32 i = 0; i < 20; ++i) u[i] = p[1];
  }
  static CUBBY_HD void rhs(T, const T* u, T* p, T* f, u32, u32) {
    for (u32 i = 0; i < 20; ++i) f[i] = -p[0] * u[i] * (i + 1);
  }
};

TEST_IN_BOTH_SPACES("a larger struct has sensitivities") {
  const context<TestType> on;
  const solve_method method = GENERATE(solve_method::rodas5p, solve_method::dopri5);
  check(on, decays<double>{}, {0.5, 2}, {0, 1}, {0, 0.1, 1}, method, [](const auto& p, double t) {
    return mapped(sequence<double>(20, 1),
                  [&](double rate) { return p[1] * exp(-rate * t * p[0]); });
  });
}

TEST_IN_BOTH_SPACES("a module's sensitivities come from its own derivatives") {
  const context<TestType> on;
  // Form 30 lacks the derivatives of its stop.
  const auto logistic = cubby::external_model<double>::from_library(
      model_path(GENERATE("logistic_30", "logistic_34")));
  const solve_method method = GENERATE(solve_method::rodas5p, solve_method::tsit5);
  check(on, logistic, {0.6, 2, 0.4}, {0, 1, 2}, {0, 1, 3}, method, [](const auto& p, double t) {
    const number r = p[0];
    const number k = p[1];
    const number stop = log(k / p[2] - 1.0) / r;
    const number since = t - stop;
    return std::vector{since.real() < 0 ? k / (1.0 + exp(-r * since))
                                        : k / (1.0 + (2.0 / r - 1.0) * exp(-r * since))};
  });
}

TEST_IN_BOTH_SPACES("a module's sensitivities follow jumps that move with an input or a state") {
  const context<TestType> on;
  const auto switched = cubby::external_model<double>::from_library(model_path("switched"));
  const solve_method method =
      GENERATE(solve_method::rodas5p, solve_method::tsit5, solve_method::dop853);
  check(on, switched, {0.8, 0.7, 1.1}, {0, 1, 2}, {0.5, 1, 2, 3}, method,
        [](const auto& p, double t) {
          const auto since = [&](number start) { return start.real() < t ? t - start : 0.0; };
          return std::vector{p[0] * since(p[1]) - since(2.5),
                             p[0] * (t + 2.0 * since(p[2] / p[0])) - since(2.5)};
        });
}

TEST_IN_BOTH_SPACES("a module with a mass matrix is not differentiable at a jump that moves") {
  const context<TestType> on;
  const auto switched =
      cubby::external_model<double>::from_library(model_path("switched_with_mass"));
  // The second member meets only the jump at a fixed time.
  const auto run = cubby::solve<TestType>(switched, 2, on.put({0.8, 0.7, 9.0, 0.8, 9.0, 9.0}), {3},
                                          cubby::with_respect_to({1}), {}, on.stream);
  CHECK(on.get(run.status) ==
        std::vector{cubby::solve_status::not_differentiable, cubby::solve_status::finished});
}

TEST_IN_BOTH_SPACES(
    "a stiff state's derivative at a stop is right though `atol` is near that state") {
  const context<TestType> on;
  const auto robertson =
      cubby::external_model<double>::from_library(model_path("robertson_double"));
  constexpr std::size_t members = 40;
  constexpr double rise = 1e-5;
  const auto inputs = [&](double added) {
    std::vector<double> all;
    for (const double k : sequence<double>(members))
      all.insert(all.end(), {0.03 + 7e-4 * k + added, 1e4, 3e7});
    return on.put(all);
  };
  const auto ends = [&](double added) {
    const auto run = cubby::solve<TestType>(robertson, members, inputs(added), {1e5},
                                            by(solve_method::rodas5p, 1e-11, 1e-15), on.stream);
    return on.get(run.final_outputs);
  };
  const auto above = ends(rise);
  const auto below = ends(-rise);
  const auto run = cubby::solve<TestType>(robertson, members, inputs(0), {1e5},
                                          cubby::with_respect_to({0}), {}, on.stream);
  const auto found = on.get(run.final_sensitivities);
  for (std::size_t i = 0; i < found.size(); ++i)
    CHECK(std::abs(found[i] * 2 * rise / (above[i] - below[i]) - 1) < 1e-3);
}

TEST_IN_BOTH_SPACES("sensitivities need inputs that the model has") {
  const context<TestType> on;
  const auto solve_for = [&](const std::vector<u32>& chosen) {
    return cubby::solve<TestType>(decays<double>{}, 1, on.put({1.0, 1.0}), {1},
                                  cubby::with_respect_to(chosen), {}, on.stream);
  };
  CHECK_ERROR(solve_for({}), cubby::invalid_argument, "no input is chosen");
  CHECK_ERROR(solve_for({0, 2}), cubby::invalid_argument, "input 2, but the model has 2");
}

}  // namespace sensitivity
