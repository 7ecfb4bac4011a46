#include <thread>

#include "model/helpers.cuh"

using namespace test;
using cubby::model_function;

namespace {

template <class T>
using instance = cubby::model_instance<cubby::external_model<T>>;

template <class T>
double dot(const std::vector<T>& a, const std::vector<T>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The central difference of `function` at `x` along `direction`.
template <class T, class Function>
std::vector<double> difference(const std::vector<T>& x, const std::vector<T>& direction,
                               const Function& function) {
  constexpr T step = sizeof(T) == 4 ? T{1} / 256 : T{1} / 65536;
  const auto at = [&](T offset) {
    std::vector<T> moved = x;
    for (std::size_t i = 0; i < x.size(); ++i) moved[i] += offset * direction[i];
    return function(moved);
  };
  const std::vector<T> ahead = at(step);
  const std::vector<T> behind = at(-step);
  std::vector<double> slope(ahead.size());
  for (std::size_t i = 0; i < slope.size(); ++i) slope[i] = (ahead[i] - behind[i]) / (2.0 * step);
  return slope;
}

template <class T>
constexpr double differencing = sizeof(T) == 4 ? 5e-3 : 1e-7;

template <class T>
void check_adjoint(const std::vector<T>& w, const std::vector<T>& jv, const std::vector<T>& jtw,
                   const std::vector<T>& v) {
  CHECK(near(std::vector{dot(w, jv)}, std::vector{dot(jtw, v)}, 10 * rounding<T>));
}

template <model_function Function, class T>
void check_derivatives(instance<T>& system, std::size_t length) {
  CAPTURE(static_cast<int>(Function));
  const cubby::model_dimensions size = system.dimensions();
  const T t = 0.75;
  const auto p = system.inputs();
  const auto u = random_vector<T>(size.states, 1);
  const auto v = random_vector<T>(size.states, 2);
  const auto dp = random_vector<T>(size.inputs, 3);
  const auto w = random_vector<T>(length, 4);
  const auto value = [&](const std::vector<T>& state) {
    std::vector<T> f(length);
    system.template evaluate<Function>(t, state, f);
    return f;
  };
  const auto by_state = difference(u, v, value);
  const auto by_input = difference(p, dp, [&](const std::vector<T>& inputs) {
    system.set_inputs(inputs);
    return value(u);
  });
  system.set_inputs(p);

  // Each reverse pass leaves adjoints behind, and the model last saw another state.
  std::vector<T> jv(length, 9), jtw(size.states, 9), jdp(length, 9), gradient(size.inputs, 9);
  value(v);
  system.template vjp<Function>(t, u, w, jtw);
  value(v);
  system.template jvp<Function>(t, u, v, jv);
  value(v);
  system.template input_vjp<Function>(t, u, w, gradient);
  value(v);
  system.template input_jvp<Function>(t, u, dp, jdp);
  CHECK(near(jv, by_state, differencing<T>));
  CHECK(near(jdp, by_input, differencing<T>));
  check_adjoint(w, jv, jtw, v);
  check_adjoint(w, jdp, gradient, dp);
}

}  // namespace

TEMPLATE_TEST_CASE("derivatives match finite differences and their adjoints", "", float, double) {
  using T = TestType;
  const auto [name, threads] = GENERATE(std::pair{"logistic", 1}, std::pair{"robertson", 1},
                                        std::pair{"heat", 1}, std::pair{"heat", 3});
  CAPTURE(name, threads);
  const auto p = random_vector<T>(3, 5);
  instance<T> system(load<T>(name, threads), p);
  const cubby::model_dimensions size = system.dimensions();
  CHECK(system.inputs() == p);
  check_derivatives<model_function::rhs>(system, size.states);
  check_derivatives<model_function::outputs>(system, size.outputs);

  const auto dp = random_vector<T>(3, 6);
  const auto w = random_vector<T>(size.states, 7);
  const auto v = random_vector<T>(size.states, 8);
  std::vector<T> forward(size.states, 9), backward(3, 9);
  system.initial_state_vjp(w, backward);
  system.initial_state_jvp(dp, forward);
  check_adjoint(w, forward, backward, dp);
  const auto start = [&](const std::vector<T>& inputs) {
    std::vector<T> u(size.states);
    system.set_inputs(inputs);
    system.initial_state(u);
    return u;
  };
  CHECK(near(forward, difference(p, dp, start), differencing<T>));

  backward.assign(size.states, 9);
  system.mass(1, v, forward);
  system.mass_vjp(1, w, backward);
  check_adjoint(w, forward, backward, v);
}

TEMPLATE_TEST_CASE("the logistic model matches its closed forms", "", float, double) {
  using values = std::vector<TestType>;
  instance<TestType> system(load<TestType>("logistic"), values{9, 9, 9});
  system.set_inputs(values{3, 4, 0.5});
  values y{1};
  const auto result = [&](const auto& call) {
    values out{-1};
    call(out);
    return out[0];
  };
  CHECK(result([&](values& out) { system.initial_state(out); }) == 0.5);
  CHECK(result([&](values& out) { system.evaluate(0, y, out); }) == 2.25);
  CHECK(result([&](values& out) { system.jvp(0, y, values{1}, out); }) == 1.5);
  CHECK(result([&](values& out) { system.input_jvp(0, y, values{1, 0, 0}, out); }) == 0.75);
  CHECK(result([&](values& out) { system.input_jvp(0, y, values{0, 1, 0}, out); }) == 0.1875);
  CHECK(result([&](values& out) { system.template evaluate<model_function::stop>(0, y, out); }) ==
        -1);

  // It declares no outputs and no mass matrix.
  CHECK(result([&](values& out) {
          system.template evaluate<model_function::outputs>(0, y, out);
        }) == 1);
  CHECK(result([&](values& out) { system.mass(0, values{5}, out); }) == 5);
  CHECK(result([&](values& out) { system.mass_vjp(0, values{6}, out); }) == 6);

  system.evaluate(0, y, y);
  CHECK(y == values{2.25});
}

TEST_CASE("the algebraic mask comes from M, so a scaled derivative counts") {
  const std::vector p{1.0, 1.0, 1.0};
  CHECK(instance<double>(load<double>("logistic"), p).algebraic_mask() == std::vector{false});
  CHECK(instance<double>(load<double>("robertson"), p).algebraic_mask() ==
        std::vector{false, false, true});
  const auto mask = instance<double>(load<double>("heat"), p).algebraic_mask();
  for (std::size_t i = 0; i < 49; ++i) CHECK(mask[i] == (i % 7 % 6 == 0 || i / 7 % 6 == 0));
}

TEST_CASE("the later forms have derivatives of reset and stop") {
  using model = cubby::external_model<double>;
  instance<double> system(model::from_library(model_path("logistic_34")),
                          random_vector<double>(3, 1));
  check_derivatives<model_function::stop>(system, 1);
  check_derivatives<model_function::reset>(system, 1);
}

TEST_CASE("a module with only forward derivatives still has input derivatives") {
  const auto full = load<double>("heat");
  auto symbols = full.symbols();
  for (const char* name : {"rhs_sgrad", "rhs_rgrad", "set_u0_sgrad"}) symbols.erase(name);
  const auto p = random_vector<double>(3, 1);
  const auto u = random_vector<double>(49, 2);
  instance<double> reference(full, p);
  instance<double> system(cubby::external_model<double>::from_symbols(symbols), p);
  std::vector<double> expected(49), got(49);
  reference.input_jvp(1, u, p, expected);
  system.input_jvp(1, u, p, got);
  CHECK(got == expected);
  reference.initial_state_jvp(p, expected);
  system.initial_state_jvp(p, got);
  CHECK(got == expected);
  CHECK_ERROR(system.vjp(1, u, u, got), cubby::invalid_argument, "the model has no rhs_rgrad");
  CHECK(got == expected);
}

TEST_CASE("an instance checks every length") {
  using cubby::invalid_argument;
  const auto model = load<double>("robertson");
  CHECK_ERROR(instance<double>(model), invalid_argument, "inputs has 0 elements, but 3");
  std::vector<double> two(2), three(3);
  instance<double> system(model, three);
  CHECK_ERROR(system.evaluate(0, two, three), invalid_argument, "u has 2 elements, but 3");
  CHECK_ERROR(system.jvp(0, three, two, three), invalid_argument, "v has 2 elements");
  CHECK_ERROR(system.evaluate<model_function::outputs>(0, three, three), invalid_argument,
              "out has 3 elements, but 2");
  CHECK_ERROR(system.evaluate<model_function::reset>(0, three, three), invalid_argument,
              "no reset");
  CHECK_ERROR(system.jvp<model_function::stop>(0, three, three, std::vector<double>(1)),
              invalid_argument, "no calc_stop_grad");
}

TEST_CASE("instances of a threaded build can be used from several threads") {
  const auto p = random_vector<double>(3, 1);
  const auto u = random_vector<double>(49, 2);
  std::vector<double> expected(49);
  instance<double>(load<double>("heat"), p).evaluate(1, u, expected);
  std::atomic<int> wrong{0};
  std::vector<std::thread> users;
  for (std::size_t threads = 1; threads <= 3; ++threads) {
    users.emplace_back([&, threads] {
      instance<double> system(load<double>("heat", threads), p);
      std::vector<double> f(49);
      for (int i = 0; i < 50; ++i) {
        system.evaluate(1, random_vector<double>(49, i + 3), f);
        system.evaluate(1, u, f);
        wrong += f != expected ? 1 : 0;
      }
    });
  }
  for (std::thread& user : users) user.join();
  CHECK(wrong == 0);
}
