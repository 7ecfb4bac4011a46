#include <thread>

#include "model/equations.cuh"
#include "model/helpers.cuh"
#include "model/structs.cuh"

using namespace test;
using cubby::solve_method;
using cubby::solve_status;

namespace {

using statuses = std::vector<solve_status>;
constexpr auto rodas = solve_method::rodas5p;
constexpr auto dopri = solve_method::dopri5;
constexpr auto tsit = solve_method::tsit5;
constexpr auto dop853 = solve_method::dop853;
constexpr double never = 1e30;

/// Robertson's system at t = 0.4, 400, 4e6 and 4e10 by Radau IIA in 80-bit arithmetic, and at 1e11
/// as Mazzia and Magherini's Test Set for IVP Solvers gives it.
const std::vector<double> robertson_times{0.4, 400, 4e6, 4e10, 1e11};
const std::vector<double> robertson_states{
    9.85172113861e-1,  3.38639537897e-5, 1.47940221852e-2,  4.50518668471e-1,   3.22290144167e-6,
    5.49478108627e-1,  5.16809601492e-4, 2.06829449122e-9,  9.99483188330e-1,   5.20834517680e-8,
    2.08333817793e-13, 9.99999947916e-1, 2.083340149701e-8, 8.333360770335e-14, 0.9999999791665};

/// Without the outputs and the stop.
struct whole_robertson : robertson {
  static CUBBY_HD void get_dims(u32* states, u32* inputs, u32* outputs, u32* data, u32* stops,
                                u32* has_mass) {
    robertson::get_dims(states, inputs, outputs, data, stops, has_mass);
    *outputs = *stops = 0;
  }
};

struct without_inputs : equations<double, 1, 0> {
  static CUBBY_HD void set_u0(double* u, double*, u32, u32) { u[0] = 1; }
  static CUBBY_HD void rhs(double, const double* u, double*, double* f, u32, u32) { f[0] = u[0]; }
};

std::vector<double> evenly_to(double end, std::size_t count) {
  std::vector<double> times(count);
  for (std::size_t i = 0; i < count; ++i) times[i] = end * static_cast<double>(i + 1) / count;
  return times;
}

/// Shares out each loop backwards, which changes the result if the visits depend on one another.
struct backwards_team : cubby::detail::model::thread_team<cubby::detail::model::unrolled::never> {
  template <class Visit>
  static CUBBY_HD void each(u32 first, u32 last, const Visit& visit) {
    for (u32 i = last; i > first; --i) visit(i - 1);
  }
};

}  // namespace

TEST_IN_BOTH_SPACES("solve follows Robertson's reference") {
  const context<TestType> on;
  auto options = by(rodas);
  options.state_atol = {1e-14, 1e-20, 1e-14};
  const std::vector rates{0.04, 1e4, 3e7};
  auto run = GENERATE(false, true)
                 ? solve_on(on, refined<whole_robertson>{}, 1, rates, robertson_times, options)
                 : solve_on(on, whole_robertson{}, 1, rates, robertson_times, options);
  CHECK(run.status[0] == solve_status::finished);
  CHECK(run.steps[0] < 1000);
  for (std::size_t i = 0; i < run.outputs.size(); ++i) run.outputs[i] /= robertson_states[i];
  CHECK(near(run.outputs, std::vector<double>(15, 1), 1e-6));
}

TEST_IN_BOTH_SPACES("a compiled module is solved, with its outputs and its stop") {
  const context<TestType> on;
  const auto run =
      solve_on(on, load<double>("robertson"), 1, {0.04, 1e4, 3e7}, {0.4, 400}, by(rodas));
  const double* u = robertson_states.data();
  CHECK(near(std::vector{run.outputs[0], run.outputs[1]},
             std::vector{0.04 * u[0], 1e4 * u[1] * u[2]}, 1e-8));
  // Where z is a half, x is very nearly the other.
  CHECK(run.status[0] == solve_status::stopped);
  CHECK(std::abs(run.final_outputs[0] - 0.02) < 1e-6);
}

TEST_IN_BOTH_SPACES("each method has its order, and its dense output at least one less") {
  const context<TestType> on;
  const auto method = GENERATE(rodas, dopri, tsit, dop853);
  const auto error = [&](int steps, double end, double at) {
    auto options = by(method, 1e3, 1e3);
    options.first_step = options.max_step = end / steps;
    const auto run = solve_on(on, spinner<double>{}, 1, {1.0}, {at, end}, options);
    CHECK(run.steps[0] == static_cast<u32>(steps));
    const double angle = at + at * at / 2;
    return std::hypot(run.outputs[0] - std::cos(angle), run.outputs[1] - std::sin(angle));
  };
  // Longer steps keep the error of order 8 above the rounding.
  const int order = method == dop853 ? 8 : 5;
  const int steps = method == dop853 ? 16 : 128;
  const double step = method == dop853 ? 0.1 : 0.008;
  const double global = std::log2(error(steps, 1, 1) / error(2 * steps, 1, 1));
  CHECK(std::abs(global - order) < 0.4);
  // Within one step, an interpolant of order p errs by h^(p + 1).
  const double local = std::log2(error(1, step, step / 4) / error(1, step / 2, step / 8));
  CHECK(local > order - 0.4);
}

TEST_IN_BOTH_SPACES("every member meets the tolerance at every time") {
  const context<TestType> on;
  const auto method = GENERATE(rodas, dopri, tsit, dop853);
  const std::size_t members = GENERATE(1, 33, 300);
  const auto times = evenly_to(2, 17);
  const auto check = [&](auto scalar, double tolerance) {
    using T = decltype(scalar);
    const auto rates = random_vector<T>(members, 1);
    std::vector<double> expected;
    for (const double rate : rates) {
      for (const double t : times) {
        expected.insert(expected.end(),
                        {std::cos(rate * (t + t * t / 2)), std::sin(rate * (t + t * t / 2))});
      }
    }
    const auto run =
        solve_on(on, spinner<T>{}, members, rates, times, by(method, tolerance, tolerance));
    CHECK(near(run.outputs, expected, 50 * tolerance));
    CHECK(same(run.status, statuses(members, solve_status::finished)));
    CHECK(same(run.end_times, std::vector<double>(members, 2)));
    CHECK(run.final_outputs.back() == run.outputs.back());
  };
  check(0.0, 1e-9);
  check(0.0F, 1e-5);
}

TEST_IN_BOTH_SPACES("a stiff state is right between the ends of a step too") {
  const context<TestType> on;
  const auto times = evenly_to(20, 50);
  std::vector<double> expected(times.size());
  std::transform(times.begin(), times.end(), expected.begin(),
                 [](double t) { return std::sin(t); });
  const auto run = solve_on(on, pulled<double>{}, 1, {1e10}, times, by(rodas, 1e-6, 1e-6));
  CHECK(near(run.outputs, expected, 1e-5));
  CHECK(run.steps[0] + run.rejected_steps[0] < 300);
}

TEST_IN_BOTH_SPACES("times may repeat, start late, and begin at the start") {
  const context<TestType> on;
  auto options = by(GENERATE(rodas, dopri, tsit, dop853));
  options.start_time = -3;
  const std::vector<double> times{-3, -3, 0, 1, 1};
  std::vector<double> expected(times);
  for (double& y : expected) y = std::exp(std::sin(y) - std::sin(-3.0));
  CHECK(near(solve_on(on, fragile<double>{}, 1, {0, 1, never}, times, options).outputs, expected,
             1e-7));

  const auto at_once = solve_on(on, fragile<double>{}, 1, {0, 1, never}, {-3}, options);
  CHECK(at_once.outputs == std::vector{1.0});
  CHECK(at_once.steps[0] == 0);
  CHECK(solve_on(on, fragile<double>{}, 0, {}, times, options).outputs.empty());
}

TEST_IN_BOTH_SPACES("a member that fails is marked, and leaves the others as they would be") {
  const context<TestType> on;
  auto options = by(GENERATE(rodas, dopri, tsit, dop853));
  options.max_steps = 5000;
  const std::vector<double> sound{0, 1, never};
  const std::vector<std::vector<double>> unsound{
      {1, 0, never}, {0, 0, 1.5}, {NAN, 0, never}, {0, -INFINITY, never}};
  std::vector<double> inputs;
  for (std::size_t i = 0; i < 80; ++i) {
    const auto& member = i % 2 == 0 ? sound : unsound[i / 2 % 4];
    inputs.insert(inputs.end(), member.begin(), member.end());
  }
  const auto alone = solve_on(on, fragile<double>{}, 1, sound, {0.5, 2}, options);
  const auto run = solve_on(on, fragile<double>{}, 80, inputs, {0.5, 2}, options);
  for (std::size_t i = 0; i < 80; i += 2) {
    CHECK(std::vector{run.outputs[2 * i], run.outputs[2 * i + 1]} == alone.outputs);
    CHECK(run.status[i + 1] ==
          (i % 8 == 0 ? solve_status::step_too_small : solve_status::not_finite));
    CHECK(std::isnan(run.outputs[2 * i + 3]));
  }
  CHECK(near(std::vector{run.end_times[1], run.end_times[3], run.end_times[5], run.outputs[2]},
             std::vector{1.0, 1.5, 0.0, 2.0}, 1e-6));

  options.max_steps = 7;
  const auto cut = solve_on(on, fragile<double>{}, 1, sound, {100}, options);
  CHECK(cut.status[0] == solve_status::too_many_steps);
  CHECK(cut.steps[0] + cut.rejected_steps[0] == 7);
  CHECK(near(cut.final_outputs, std::vector{std::exp(std::sin(cut.end_times[0]))}, 1e-7));
}

TEST_IN_BOTH_SPACES("a DAE starts from consistent values, or says why not") {
  const context<TestType> on;
  // atan never reaches 2.
  const auto run = solve_on(on, tangled<double>{}, 3, {0.5, 0, 2, 0, 0.5, 0.1}, {0, 1}, by(rodas));
  CHECK(same(run.status,
             {solve_status::finished, solve_status::inconsistent, solve_status::varying_mass}));
  const double gap = std::tan(0.5);
  const double sum = std::exp(-1.0);
  CHECK(near(std::vector(run.outputs.begin(), run.outputs.begin() + 4),
             std::vector{(1 + gap) / 2, (1 - gap) / 2, (sum + gap) / 2, (sum - gap) / 2}, 1e-8));
}

TEST_IN_BOTH_SPACES("a mass matrix may vary with time, at the method's full order") {
  const context<TestType> on;
  const auto steps_for = [&](double tolerance) {
    // (1 + 2 t) s' = -s gives s = 1 / sqrt(1 + 2 t).
    const auto run = solve_on(on, tangled_in_time<double>{}, 1, {0, 2}, {1.5, 4},
                              by(rodas, tolerance, tolerance));
    CHECK(near(run.outputs, std::vector{0.25, 0.25, 1.0 / 6, 1.0 / 6}, tolerance));
    return run.steps[0];
  };
  CHECK(steps_for(1e-10) < 10 * steps_for(1e-5));
}

TEST_IN_BOTH_SPACES("a stop ends a member at its first root") {
  const context<TestType> on;
  const auto run = solve_on(on, growth<double>{}, 3, {1, 0.1, 0.1}, {2, 10, 11},
                            by(GENERATE(rodas, dopri, tsit, dop853)));
  CHECK(same(run.status, statuses(3, solve_status::stopped)));
  CHECK(same(run.last_stops, {1, 0, 0}));
  CHECK(near(run.end_times, std::vector{std::log(9.0), 10.0, 10.0}, 1e-7));
  CHECK(near(std::vector{run.outputs[0], run.final_outputs[0], run.outputs[4]},
             std::vector{0.450853060379284, 0.5, 0.231969316684074}, 1e-7));
  CHECK(std::isnan(run.outputs[1]));
  CHECK(std::isnan(run.outputs[5]));
}

TEST_IN_BOTH_SPACES("a reset carries a member on, and endless resets end") {
  const context<TestType> on;
  const auto method = GENERATE(rodas, dopri, tsit, dop853);
  const auto check = [&](auto scalar, double tolerance) {
    using T = decltype(scalar);
    // The bounces are at 1, 1.5, 1.75 and so on, and each flight is a quarter as high as the last.
    const auto run =
        solve_on(on, ball<T>{}, 1, {0.5}, {0.5, 1.25, 1.625, 1.8125}, by(method, 1e-6));
    CHECK(near(run.outputs, std::vector{0.25, 0.0, 0.0625, 1.0, 0.015625, 1.0, 0.00390625, 1.0},
               tolerance));
    CHECK(run.status[0] == solve_status::finished);
  };
  check(0.0, 1e-12);
  check(0.0F, 1e-4);
  auto options = by(method);
  options.max_steps = 500;
  CHECK(solve_on(on, ball<double>{}, 1, {1}, {1e6}, options).status[0] ==
        solve_status::too_many_steps);
}

TEST_IN_BOTH_SPACES("systems of every size up to 64 are solved") {
  const context<TestType> on;
  const rod model{GENERATE(2U, 16U, 17U, 32U, 33U, 64U)};
  const auto rates = random_vector<double>(5, 2);
  const std::vector<double> times{0, 3, 100};
  std::vector<double> expected;
  for (const double rate : rates) {
    for (const double t : times) {
      for (u32 i = 0; i < model.points; ++i) expected.push_back(model.exact(i, rate, t));
    }
  }
  CHECK(near(solve_on(on, model, 5, rates, times, by(rodas)).outputs, expected, 1e-7));
}

TEST_IN_BOTH_SPACES("a threaded struct is solved as its module is") {
  const context<TestType> on;
  const auto module = load<float>("heat");
  const auto inputs = random_vector<float>(3 * module.dimensions().inputs, 3);
  const auto options = by(rodas, 1e-4, 1e-5);
  const auto run = solve_on(on, heat{}, 3, inputs, {0.01, 0.1}, options);
  CHECK(same(run.status, statuses(3, solve_status::finished)));
  CHECK(near(run.outputs, solve_on(on, module, 3, inputs, {0.01, 0.1}, options).outputs, 1e-3));
}

TEST_CASE("a warp may make the visits of a loop in any order") {
  using namespace cubby::detail;
  using namespace cubby::detail::model;
  const call<host_space> call("test", any_device, cudaStream_t{});
  const auto check = [&](const auto& model, const std::vector<double>& inputs) {
    const std::vector<double> times{0.3, 1.7};
    const auto backwards = solve_members<double>(
        call, solver_dimensions(model), 1, inputs, times, nullptr, {}, [&](const auto& job) {
          solve_on_cpu<method_of<solve_method::rodas5p, false, false>, backwards_team>(model, job);
        });
    const context<host_space> on;
    CHECK(near(on.get(backwards.outputs), solve_on(on, model, 1, inputs, times).outputs, 1e-12));
  };
  check(rod{20}, {1});
  check(tangled<double>{}, {0.5, 0});
  check(tangled_in_time<double>{}, {0.5, 1});
  check(ball<double>{}, {0.5});
  check(refined<rod>{{20}, {}}, {1});
}

template <class Inputs>
using solution_for =
    decltype(cubby::solve(spinner<double>{}, 1, std::declval<const Inputs&>(), {1.0}));
template <class Space, class... Inputs>
constexpr bool solves_in =
    (std::is_same_v<solution_for<Inputs>, cubby::solution<double, Space>> && ...);

TEST_CASE("a vector of inputs means the host space, and memory that may be pinned does not") {
  const std::vector<double> rates{1};
  static_assert(solves_in<host_space, std::vector<double>>);
  static_assert(solves_in<device_space, cubby::buffer<double>, cubby::span<const double>,
                          cubby::host_buffer<double>, cubby::host_span<const double>, double[1]>);
  static_assert(
      std::is_same_v<decltype(cubby::solve<device_space>(spinner<double>{}, 1, rates, {1.0})),
                     cubby::solution<double, device_space>>);

  const context<host_space> on;
  CHECK(same(on.get(cubby::solve(spinner<double>{}, 1, rates, {1.0}).outputs),
             solve_on(on, spinner<double>{}, 1, rates, {1.0}).outputs));
  const std::vector<double> none;
  CHECK_ERROR(cubby::solve(without_inputs{}, 1, none, {1.0}, by(dopri)), cubby::invalid_argument,
              "solve<device_space>");
  CHECK(near(solve_on(on, without_inputs{}, 1, none, {1.0}, by(dopri)).outputs, std::vector{M_E},
             1e-7));
}

#ifdef __CUDACC__
TEST_CASE("solve runs on the device for pinned inputs") {
  const context<cubby::device_space> on;
  cubby::host_buffer<double> rates(1, cubby::pinned_resource());
  rates[0] = 1;
  const cubby::solution<double> run = cubby::solve(spinner<double>{}, 1, rates, {1.0});
  CHECK(same(on.get(run.outputs), solve_on(on, spinner<double>{}, 1, {1}, {1.0}).outputs));
}
#endif

TEST_IN_BOTH_SPACES("progress comes on the calling thread, and may give up") {
  const context<TestType> on;
  const std::size_t members = cubby::detail::is_device<TestType> ? 600'000 : 500;
  const auto rates = random_vector<double>(members, 4);
  auto options = by(dopri, 1e-3, 1e-3);
  options.threads = 3;
  const auto quiet = solve_on(on, spinner<double>{}, members, rates, {1}, options);
  std::vector<std::size_t> reports;
  options.progress = [&, caller = std::this_thread::get_id()](std::size_t done) {
    if (std::this_thread::get_id() != caller) throw std::logic_error("another thread");
    reports.push_back(done);
  };
  CHECK(same(solve_on(on, spinner<double>{}, members, rates, {1}, options).outputs, quiet.outputs));
  CHECK(std::is_sorted(reports.begin(), reports.end()));
  CHECK(reports.back() == members);

  options.progress = [](std::size_t) { throw std::range_error("enough"); };
  CHECK_THROWS_AS(solve_on(on, spinner<double>{}, members, rates, {1}, options), std::range_error);
}

namespace {

struct without_jacobian : equations<double, 1, 1> {
  static CUBBY_HD void set_u0(double* u, double*, u32, u32) { u[0] = 1; }
  static CUBBY_HD void rhs(double, const double* u, double* p, double* f, u32, u32) {
    f[0] = p[0] * u[0];
  }
};

}  // namespace

TEST_IN_BOTH_SPACES("solve names what is wrong") {
  using cubby::invalid_argument;
  const context<TestType> on;
  const auto with = [&](const std::vector<double>& times,
                        const cubby::solve_options& options = {}) {
    return solve_on(on, spinner<double>{}, 1, {1}, times, options);
  };
  CHECK_ERROR(with({1, 3, 2}), invalid_argument, "times[2] is 2");
  CHECK_ERROR(with({-1}), invalid_argument, "from the start time, 0");
  CHECK_ERROR(with({1, NAN}), invalid_argument, "times[1] is nan");
  CHECK_ERROR(with({}), invalid_argument, "times is empty");
  CHECK_ERROR(with({1}, {0}), invalid_argument, "rtol must be positive");
  CHECK_ERROR(with({1}, {1e-20}), invalid_argument, "precision is only");
  CHECK_ERROR(with({1}, {1e-6, NAN}), invalid_argument, "atol must be positive");
  CHECK_ERROR(with({1}, {1e-6, 1e-8, {1}}), invalid_argument, "state_atol");
  CHECK_ERROR(with({1}, {1e-6, 1e-8, {1, -1}}), invalid_argument, "state_atol must be positive");
  CHECK_ERROR(solve_on(on, spinner<double>{}, 2, {1}, {1}), invalid_argument, "inputs");
  CHECK_ERROR(solve_on(on, rod{3}, 1, {1}, {1}, by(dopri)), invalid_argument, "mass matrix");
  CHECK_ERROR(solve_on(on, rod{5000}, 1, {1}, {1}), cubby::capacity_error, "5000 states");
  CHECK_ERROR(solve_on(on, without_jacobian{}, 1, {1}, {1}), invalid_argument, "needs a Jacobian");
  CHECK(near(solve_on(on, without_jacobian{}, 1, {1}, {1}, by(dopri)).outputs, std::vector{M_E},
             1e-7));
  if constexpr (cubby::detail::is_device<TestType>) {
    CHECK_ERROR(solve_on(on, rod{65}, 1, {1}, {1}), cubby::capacity_error, "64 is the most");
  } else {
    CHECK(solve_on(on, rod{65}, 1, {1}, {1}).status[0] == solve_status::finished);
  }
}
