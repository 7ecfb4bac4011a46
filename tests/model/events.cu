// Stops, jumps and doses, against closed forms.
#include <random>

#include "model/equations.cuh"

using namespace test;
using cubby::dose;
using cubby::solve_method;
using cubby::solve_schedule;
using cubby::solve_status;

namespace {

struct random_numbers {
  std::mt19937_64 engine;

  double between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine() >> 11), -53);
  }
  /// Evenly in the logarithm.
  double scale(double low, double high) { return low * std::pow(high / low, between(0, 1)); }
  std::size_t below(std::size_t count) { return engine() % count; }
};

template <class T>
bool all_ended(const solved<T>& run, solve_status status = solve_status::finished) {
  return std::all_of(run.status.begin(), run.status.end(), [&](auto s) { return s == status; });
}

/// What is left at `t` of a dose in a compartment that clears at `rate`.
double remainder_of(const dose& given, double rate, double t) {
  if (t <= given.time) return 0;
  if (given.duration == 0) return given.amount * std::exp(-rate * (t - given.time));
  const double infused = std::min(t - given.time, given.duration);
  return -given.amount / (given.duration * rate) * std::expm1(-rate * infused) *
         std::exp(-rate * (t - given.time - infused));
}

}  // namespace

// In an unnamed namespace, nvcc would call the models' flags unused.
namespace event_models {

/// x' = -p0 x from 100, with 100 more at every multiple of p1.
template <class T>
struct periodic : equations<T, 1, 2, 0, 1> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = 100; }
  static CUBBY_HD void rhs(T, const T* u, T* p, T* f, u32, u32) { f[0] = -p[0] * u[0]; }
  static CUBBY_HD void calc_stop(T t, const T*, T* p, T* g, u32, u32) {
    g[0] = sin(T(M_PI) * t / p[1]);
  }
  static CUBBY_HD void reset(T, const T* u, T*, T* after, u32, u32) { after[0] = u[0] + 100; }
};

/// At rest, and so large that it takes a warp. It has no M that could vary.
template <class T>
struct reservoirs : equations<T, 17, 0> {
  static constexpr bool varying_mass = true;
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) {
    for (u32 i = 0; i < 17; ++i) u[i] = 0;
  }
  static CUBBY_HD void rhs(T, const T*, T* p, T* f, u32, u32) { set_u0(f, p, 0, 1); }
};

/// At rest, it counts the times at which sin(p0 t) passes p1.
template <class T>
struct grazing : equations<T, 1, 2, 0, 1> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = 0; }
  static CUBBY_HD void rhs(T, const T*, T*, T* f, u32, u32) { f[0] = 0; }
  static CUBBY_HD void calc_stop(T t, const T*, T* p, T* g, u32, u32) {
    g[0] = sin(p[0] * t) - p[1];
  }
  static CUBBY_HD void reset(T, const T* u, T*, T* after, u32, u32) { after[0] = u[0] + 1; }
};

/// Three stops at t = p0 that round differently. Each appends its number as a digit of x.
template <class T>
struct coinciding : equations<T, 2, 1, 0, 3> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = u[1] = 0; }
  static CUBBY_HD void rhs(T, const T*, T*, T* f, u32, u32) {
    f[0] = 0;
    f[1] = 1;
  }
  static CUBBY_HD void calc_stop(T t, const T*, T* p, T* g, u32, u32) {
    g[0] = t * t - p[0] * p[0];
    g[1] = 1 - t / 3 * (3 / p[0]);
    g[2] = t - p[0];
  }
  static CUBBY_HD void set_model_index(u32 index, T* data) { data[1] = index; }
  static CUBBY_HD void reset(T, const T* u, T* data, T* after, u32, u32) {
    after[0] = 10 * u[0] + data[1] + 1;
    after[1] = u[1];
  }
};

/// Falls from 5 above a floor at the height p1, and keeps the share p0 of its speed at each bounce.
template <class T>
struct dropped : equations<T, 2, 2, 0, 1> {
  static constexpr bool autonomous = true;

  static CUBBY_HD void set_u0(T* u, T* p, u32, u32) {
    u[0] = p[1] + 5;
    u[1] = 0;
  }
  static CUBBY_HD void rhs(T, const T* u, T*, T* f, u32, u32) {
    f[0] = u[1];
    f[1] = -10;
  }
  static CUBBY_HD void calc_stop(T, const T* u, T* p, T* g, u32, u32) { g[0] = u[0] - p[1]; }
  static CUBBY_HD void reset(T, const T* u, T* p, T* after, u32, u32) {
    after[0] = u[0];
    after[1] = -p[0] * u[1];
  }
};

/// v' = i and 0 = s - v - i, where the source s is 1 from p0 until p1. It only declares its jumps.
template <class T>
struct pulsed : equations<T, 2, 2, 0, 0, true> {
  static constexpr u32 jumps = 2;

  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = u[1] = 0; }
  static CUBBY_HD void rhs(T t, const T* u, T* p, T* f, u32, u32) {
    f[0] = u[1];
    f[1] = (t >= p[0] && t < p[1] ? 1 : 0) - u[0] - u[1];
  }
  static CUBBY_HD void mass(T, const T* v, T*, T* mv, u32, u32) {
    mv[0] = v[0];
    mv[1] = 0;
  }
  static CUBBY_HD void calc_jump(T t, const T*, T* p, T* g, u32, u32) {
    g[0] = t - p[0];
    g[1] = t - p[1];
  }
};

/// x' = 1 from 0 until x is p0, and p1 above that. It holds its branch in its last datum.
template <class T>
struct switched : equations<T, 1, 2> {
  static constexpr u32 jumps = 1;

  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = 0; }
  static CUBBY_HD void rhs(T, const T* u, T* data, T* f, u32, u32) {
    f[0] = (data[2] != 0 ? data[2] : u[0] - data[0]) >= 0 ? data[1] : T{1};
  }
  static CUBBY_HD void calc_jump(T, const T* u, T* data, T* g, u32, u32) { g[0] = u[0] - data[0]; }
  static CUBBY_HD void hold_branches(T, const T* u, T* data) { data[2] = u[0] >= data[0] ? 1 : -1; }
  static CUBBY_HD void release_branches(T* data) { data[2] = 0; }
};

/// Two empty compartments, which clear at the rates p0 and p1. With `Stops`, it ends if the first
/// reaches 150.
template <class T, u32 Stops = 0>
struct compartments : equations<T, 2, 2, 0, Stops> {
  static CUBBY_HD void set_u0(T* u, T*, u32, u32) { u[0] = u[1] = 0; }
  template <class S>
  static CUBBY_HD void rhs(S, const S* u, S* p, S* f, u32, u32) {
    f[0] = -p[0] * u[0];
    f[1] = -p[1] * u[1];
  }
  static CUBBY_HD void calc_stop(T, const T* u, T*, T* g, u32, u32) { g[0] = u[0] - 150; }
};

}  // namespace event_models

using namespace event_models;

TEST_IN_BOTH_SPACES("no periodic stop is stepped over, however slow the states are") {
  const context<TestType> on;
  random_numbers random{std::mt19937_64(1)};
  const double end = 671;
  std::vector<double> inputs{0.001, 24}, expected;
  for (int i = 0; i < 60; ++i) {
    inputs.insert(inputs.end(), {random.scale(1e-9, 0.1), random.scale(2, 400)});
  }
  for (std::size_t i = 0; i < inputs.size(); i += 2) {
    expected.push_back(0);
    for (int n = 0; n * inputs[i + 1] < end; ++n) {
      expected.back() += 100 * std::exp(-inputs[i] * (end - n * inputs[i + 1]));
    }
  }
  const auto method = GENERATE(solve_method::rodas5p, solve_method::dopri5, solve_method::dop853);
  const auto run = solve_on(on, periodic<double>{}, 61, inputs, {end}, by(method, 1e-10));
  CHECK(all_ended(run));
  CHECK(near(run.outputs, expected, 1e-6));
  CHECK(std::abs(run.outputs[0] - 2016.46) < 0.01);
}

TEST_IN_BOTH_SPACES("a stop that barely crosses zero fires on the way up and down") {
  const context<TestType> on;
  const auto check = [&](auto scalar, double shallowest) {
    using T = decltype(scalar);
    random_numbers random{std::mt19937_64(2)};
    std::vector<T> inputs;
    std::vector<double> expected;
    for (int i = 0; i < 100; ++i) {
      const std::size_t periods = 1 + random.below(20);
      inputs.push_back(static_cast<T>(2 * M_PI * static_cast<double>(periods) / 1000));
      inputs.push_back(static_cast<T>(1 - random.scale(shallowest, 0.5)));
      expected.push_back(2 * static_cast<double>(periods));
    }
    const auto run =
        solve_on(on, grazing<T>{}, 100, inputs, {1000}, by(solve_method::dopri5, 1e-6));
    CHECK(near(run.outputs, expected, 0));
  };
  check(0.0, 1e-9);
  check(0.0F, 1e-3);
}

TEST_IN_BOTH_SPACES("stops at one time all act, in order") {
  const context<TestType> on;
  random_numbers random{std::mt19937_64(3)};
  std::vector<double> inputs(200), expected;
  for (double& time : inputs) {
    time = random.scale(0.01, 99);
    expected.insert(expected.end(), {123, 100});
  }
  const auto run = solve_on(on, coinciding<double>{}, 200, inputs, {100});
  CHECK(near(run.outputs, expected, 1e-12));
  CHECK(same(run.last_stops, std::vector<std::int32_t>(200, 2)));
}

TEST_IN_BOTH_SPACES("a ball that comes to rest is chattering, and never falls through the floor") {
  const context<TestType> on;
  const auto method = GENERATE(solve_method::rodas5p, solve_method::dopri5, solve_method::dop853);
  const auto check = [&](auto scalar, double tolerance) {
    using T = decltype(scalar);
    random_numbers random{std::mt19937_64(4)};
    std::vector<T> inputs;
    std::vector<double> rest;
    for (int i = 0; i < 100; ++i) {
      const auto share = static_cast<T>(i == 0 ? 0.5 : random.scale(0.01, 0.9));
      inputs.insert(inputs.end(), {share, static_cast<T>(i % 2 * random.between(-20, 20))});
      rest.push_back((1.0 + share) / (1.0 - share));
    }
    const auto run = solve_on(on, dropped<T>{}, 100, inputs, {50}, by(method, 1e-6));
    CHECK(same(run.status, std::vector(100, solve_status::chattering)));
    CHECK(near(run.end_times, rest, tolerance));
  };
  check(0.0, 1e-5);
  check(0.0F, 0.05);
}

TEST_IN_BOTH_SPACES("a declared jump restarts the algebraic states") {
  const context<TestType> on;
  random_numbers random{std::mt19937_64(5)};
  solve_schedule schedule{{}, {}, true};
  std::vector<double> inputs, expected;
  for (int i = 0; i < 50; ++i) {
    const double from = random.scale(0.1, 1000);
    const double until = from + random.scale(1e-4, 10);
    inputs.insert(inputs.end(), {from, until});
    schedule.times.insert(schedule.times.end(), {from, until, until + 1});
    const double v = -std::expm1(from - until);
    expected.insert(expected.end(), {0, 1, v, -v, v / M_E, -v / M_E});
  }
  const auto run = solve_on(on, pulsed<double>{}, 50, inputs, schedule, by(solve_method::rodas5p));
  CHECK(all_ended(run));
  CHECK(near(run.outputs, expected, 1e-7));
}

TEST_IN_BOTH_SPACES("a held branch is crossed exactly, and sliding along a jump is chattering") {
  const context<TestType> on;
  const auto method = GENERATE(solve_method::rodas5p, solve_method::dopri5, solve_method::dop853);
  const auto run =
      solve_on(on, switched<double>{}, 4, {3, 5, 3, 0, 3, -1, 0, -1e3}, {10}, by(method, 1e-3));
  CHECK(same(run.status, {solve_status::finished, solve_status::finished, solve_status::chattering,
                          solve_status::chattering}));
  CHECK(near(run.final_outputs, std::vector{38.0, 3.0, 3.0, 0.0}, 1e-9));
  CHECK(run.rejected_steps[0] == 0);
}

TEST_IN_BOTH_SPACES("each member gets its own doses and everyone's, and its own times") {
  const context<TestType> on;
  const auto method = GENERATE(solve_method::rodas5p, solve_method::dopri5, solve_method::dop853);
  random_numbers random{std::mt19937_64(GENERATE(6, 7, 8))};
  constexpr std::size_t members = 40;
  constexpr std::size_t width = 6;
  // On a grid, so that doses, their ends and outputs often coincide, at the start too.
  const auto grid_time = [&] { return 0.1 * static_cast<double>(random.below(50)); };
  solve_schedule schedule{{}, {}, true};
  for (int i = 0; i < 200; ++i) {
    schedule.doses.push_back({grid_time(), static_cast<u32>(random.below(2)), random.between(-1, 9),
                              i % 3 == 0 ? grid_time() : 0,
                              i % 40 == 0 ? dose::everyone : random.below(members - 3)});
  }
  std::vector<double> rates(2 * members), expected;
  for (double& rate : rates) rate = random.scale(0.01, 3);
  for (std::size_t member = 0; member < members; ++member) {
    std::vector<double> row(member % (width + 1));
    for (double& t : row) t = grid_time();
    std::sort(row.begin(), row.end());
    for (std::size_t i = 0; i < 2 * row.size(); ++i) {
      expected.push_back(0);
      for (const dose& each : schedule.doses) {
        if (each.state != i % 2 || (each.member != member && each.member != dose::everyone))
          continue;
        expected.back() += remainder_of(each, rates[2 * member + i % 2], row[i / 2]);
      }
    }
    expected.resize((member + 1) * width * 2, -1e6);
    row.resize(width, NAN);
    schedule.times.insert(schedule.times.end(), row.begin(), row.end());
  }
  auto run = solve_on(on, compartments<double>{}, members, rates, schedule, by(method, 1e-10));
  for (double& each : run.outputs) each = std::isnan(each) ? -1e6 : each;
  CHECK(all_ended(run));
  CHECK(near(run.outputs, expected, 1e-7));
}

TEST_IN_BOTH_SPACES("a member's work follows its own doses, however many") {
  const context<TestType> on;
  auto options = by(solve_method::dopri5, 1e-6);
  options.max_steps = 100;
  solve_schedule schedule{{2000}};
  for (int i = 0; i < 2000; ++i) schedule.doses.push_back({1.0 * i, 0, 1, 0, 1});
  const auto run = solve_on(on, compartments<double>{}, 2, {0, 0, 0, 0}, schedule, options);
  CHECK(run.outputs == std::vector<double>{0, 0, 2000, 0});
  CHECK(run.steps[0] == solve_on(on, compartments<double>{}, 1, {0, 0}, {2000}, options).steps[0]);
}

TEST_IN_BOTH_SPACES("a dose can carry a stop over zero, at the start too") {
  const context<TestType> on;
  const solve_schedule schedule{
      {5}, {{1, 0, 100}, {2, 0, 100, 0, 0}, {2, 0, 100, 2, 1}, {0, 0, 200, 0, 2}}};
  const auto run = solve_on(on, compartments<double, 1>{}, 3, std::vector<double>(6), schedule);
  CHECK(same(run.status, {solve_status::stopped, solve_status::stopped, solve_status::stopped}));
  CHECK(near(run.end_times, std::vector{2.0, 3.0, 0.0}, 1e-9));
}

TEST_IN_BOTH_SPACES("a DAE takes doses in its differential states only") {
  const context<TestType> on;
  const solve_schedule schedule{{3}, {{1, 0, 2, 0, 0}, {1, 0, 2, 0.5, 1}, {1, 1, 2, 0, 2}}};
  const auto run =
      solve_on(on, pulsed<double>{}, 3, {8, 9, 8, 9, 8, 9}, schedule, by(solve_method::rodas5p));
  const double bolus = remainder_of(schedule.doses[0], 1, 3);
  const double infusion = remainder_of(schedule.doses[1], 1, 3);
  CHECK(near(std::vector(run.outputs.begin(), run.outputs.begin() + 4),
             std::vector{bolus, -bolus, infusion, -infusion}, 1e-7));
  CHECK(run.status[2] == solve_status::inconsistent);
}

TEST_IN_BOTH_SPACES("an infusion counts where a varying mass is declared but absent") {
  const context<TestType> on;
  const auto run = solve_on(on, reservoirs<double>{}, 1, {}, solve_schedule{{4}, {{1, 0, 5, 2}}});
  CHECK(std::abs(run.outputs[0] - 5) < 1e-9);
}

TEST_IN_BOTH_SPACES("a bad schedule is refused, by its row") {
  using cubby::invalid_argument;
  const context<TestType> on;
  const auto with = [&](const solve_schedule& schedule) {
    return solve_on(on, compartments<double>{}, 2, {1, 1, 1, 1}, schedule);
  };
  const auto dosed = [&](const dose& second) { return with({{1}, {{}, second}}); };
  CHECK_ERROR(dosed({0, 2, 1}), invalid_argument, "row 1 of the doses has the state 2");
  CHECK_ERROR(dosed({0, 0, 1, 0, 2}), invalid_argument, "row 1 of the doses has the member 2");
  CHECK_ERROR(dosed({0, 0, 1, -1}), invalid_argument, "row 1 of the doses has the duration -1");
  CHECK_ERROR(dosed({0, 0, NAN}), invalid_argument, "row 1 of the doses has the amount nan");
  CHECK_ERROR(dosed({NAN}), invalid_argument, "row 1 of the doses has the time nan");
  CHECK_ERROR(dosed({-1}), invalid_argument, "before the start time");
  CHECK_ERROR(with({{1, 2, NAN, 2}, {}, true}), invalid_argument, "times[1, 0] is nan, but a");
  CHECK_ERROR(with({{1, 2, 2, 1}, {}, true}), invalid_argument, "times[1, 1] is 1");
  CHECK_ERROR(with({{1, 2, 3}, {}, true}), invalid_argument, "not a row for each of 2");
}

TEST_IN_BOTH_SPACES("a clock too coarse for a float is refused, unless the model never reads it") {
  const context<TestType> on;
  auto options = by(solve_method::dopri5, 1e-6);
  options.start_time = 1.7e9;
  CHECK_ERROR(solve_on(on, grazing<float>{}, 1, {1, 0}, {1.7e9 + 10}, options),
              cubby::invalid_argument, "too coarse");
  const auto run = solve_on(on, dropped<float>{}, 1, {0.5, 0}, {1.7e9 + 1.5}, options);
  CHECK(near(run.outputs, std::vector{1.25, 0.0}, 1e-3));
}
