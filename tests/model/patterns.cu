#include <cubby/model/batch.cuh>

#include "support/test.cuh"

namespace test {

/// F0 = max(u0, u1) and every other Fi = -ui. `noise` is added to F1's derivative and taken off
/// again.
template <u32 States>
struct branching {
  using value_type = double;
  static constexpr bool threaded = true;
  double noise = 0;

  static CUBBY_HD void get_dims(u32* states, u32* inputs, u32* outputs, u32* data, u32* stops,
                                u32* has_mass) {
    *states = States;
    *inputs = *outputs = *data = *stops = *has_mass = 0;
  }
  static CUBBY_HD void mass(double, const double*, double*, double*, u32, u32) {}
  static CUBBY_HD void set_inputs(const double*, double*) {}
  static CUBBY_HD void set_u0(double* u, double*, u32 id, u32 threads) {
    for (u32 i = id; i < States; i += threads) u[i] = 0;
  }
  static CUBBY_HD void rhs(double, const double* u, double*, double* f, u32 id, u32 threads) {
    for (u32 i = id; i < States; i += threads) f[i] = i == 0 ? u[u[1] > u[0] ? 1 : 0] : -u[i];
  }
  CUBBY_HD void rhs_grad(double, const double* u, const double* du, const double*, double*,
                         const double*, double* df, u32 id, u32 threads) const {
    for (u32 i = id; i < States; i += threads) {
      const volatile double disturbed = du[i] + noise * du[i];
      df[i] = i == 0 ? du[u[1] > u[0] ? 1 : 0] : noise * du[i] - disturbed;
    }
  }
};

}  // namespace test

namespace {

using cubby::invalid_argument;
using cubby::model_sparsity;
using test::branching;

template <u32 States, class Space>
void check_branch(const test::context<Space>& on) {
  using batch_type = cubby::model_batch<branching<States>, Space>;
  const cubby::buffer<double, Space> no_inputs;
  const cubby::model_dimensions size = batch_type({}, 1, no_inputs, on.stream).dimensions();
  model_sparsity::entries diagonal;
  for (u32 i = 0; i < States; ++i) diagonal.emplace_back(i, i);
  std::vector<double> u(2 * States);
  auto values = on.filled(2 * States, 0.0);

  batch_type batch({1e12}, 2, no_inputs, {model_sparsity(size, diagonal)}, on.stream);
  batch.jacobian_values(0.0, on.put(u), values, on.stream);  // Rounding is no missing entry.
  CHECK(on.get(values)[States + 1] == -1);

  batch = batch_type({}, 2, no_inputs, {model_sparsity(size, diagonal)}, on.stream);
  u[States + 1] = 1;
  const auto switched = on.put(u);
  CHECK_ERROR(batch.jacobian_values(0.0, switched, values, on.stream), invalid_argument,
              "row 0 of J");
  batch.jacobian_values_async(0.0, switched, values, on.stream);
  CHECK_ERROR(batch.evaluate(0.0, switched, values, on.stream), invalid_argument, "row 0 of J");
  CHECK_NOTHROW(batch.evaluate(0.0, switched, values, on.stream));
}

}  // namespace

TEST_IN_BOTH_SPACES("a batch reports a branch that its pattern lacks") {
  const test::context<TestType> on;
  check_branch<3>(on);
  check_branch<300>(on);
}

TEST_CASE("a missing entry is seen where every column has a colour of its own") {
  using batch_type = cubby::model_batch<branching<2>, host_space>;
  const std::vector<double> no_inputs;
  const auto size = batch_type({}, 1, no_inputs).dimensions();
  batch_type batch({}, 1, no_inputs, {model_sparsity(size, {{0, 0}, {1, 0}, {1, 1}})});
  std::vector<double> values(3);
  batch.jacobian_values(0.0, std::vector{1.0, 0.0}, values);
  CHECK(values == std::vector{1.0, 0.0, -1.0});
  CHECK_ERROR(batch.jacobian_values(0.0, std::vector{0.0, 1.0}, values), invalid_argument,
              "row 0 of J");
}

TEST_IN_BOTH_SPACES("an update refuses a pattern that is short, and keeps the old values") {
  const test::context<TestType> on;
  cubby::model_instance system(branching<2>{}, std::vector<double>{});
  cubby::model_matrices<double, TestType> empty(model_sparsity(system.dimensions(), {}), on.stream);
  CHECK_ERROR(empty.update(system, 0, std::vector{1.0, 0.0}, on.stream), invalid_argument,
              "row 1 of J");

  cubby::model_matrices<double, TestType> detected(model_sparsity::detect(system), on.stream);
  detected.update(system, 0, std::vector{1.0, 0.0}, on.stream);
  CHECK_ERROR(detected.update(system, 0, std::vector{0.0, 1.0}, on.stream), invalid_argument,
              "row 0 of J");
  CHECK(on.get(detected.jacobian().values()) == std::vector{1.0, -1.0});
}
