// Structs that the translator has written: their sparse factors, and their names.
#include <cubby/model/names.cuh>

#include "model/equations.cuh"

#if __has_include("model/translated_models.cuh")
#include "model/translated_models.cuh"

using namespace test;

namespace {

/// Half of them need pivoting.
std::vector<double> pivot_inputs(std::size_t members) {
  std::vector<double> inputs;
  for (std::size_t i = 0; i < members; ++i) {
    inputs.insert(inputs.end(), {std::array{0.5, 0.0, 0.1, 1e-14}[i % 4], 1, 2, 0});
  }
  return inputs;
}

/// What derives from a translated struct may replace its functions.
struct slower : in_registers<double> {
  template <class T>
  static CUBBY_HD void rhs(T t, const T* u, T* data, T* f, u32, u32) {
    in_registers<T>::rhs(t, u, data, f, 0, 1);
    f[3] = f[3] / 2;
  }
};

}  // namespace

TEST_IN_BOTH_SPACES("a translated struct is solved, however small its pivots") {
  const context<TestType> on;
  const std::size_t members = GENERATE(1, 150);
  const auto inputs = pivot_inputs(members);
  const auto check = [&](const auto& model, std::size_t states, double rate) {
    std::vector<double> expected;
    for (std::size_t i = 0; i < members; ++i) {
      const double e = inputs[4 * i];
      const double x = std::exp(-3 / (1 + e));
      expected.insert(expected.end(), {x, x * (2 - e) / (1 - e * e), x * (1 - 2 * e) / (1 - e * e),
                                       std::exp(-rate)});
      expected.resize((i + 1) * states, std::exp(-2.0));
    }
    const auto run = solve_on(on, model, members, inputs, {1}, by(cubby::solve_method::rodas5p));
    CHECK(same(run.status, std::vector(members, cubby::solve_status::finished)));
    CHECK(near(run.outputs, expected, 1e-7));
  };
  check(in_registers<double>{}, 8, 1);
  check(in_scratch<double>{}, 40, 1);
  check(slower{}, 8, 0.5);
}

TEST_CASE("a lane keeps to its own part of the scratch") {
  using namespace cubby::detail;
  using namespace cubby::detail::model;
  const call<host_space> call("test", any_device, cudaStream_t{});
  using method = method_of<cubby::solve_method::rodas5p, false, false>;
  const in_scratch<double> model;
  const auto inputs = pivot_inputs(2);
  const std::vector<double> times{0.3, 1};
  const std::size_t length = interleaved_length(solver_dimensions(model), shape_of<method>());
  std::vector<double> scratch(warp_size * 2 * length, NAN);
  cubby::solve_options options;
  options.threads = 1;
  const auto run = solve_members<double>(
      call, solver_dimensions(model), 2, inputs, times, nullptr, options, [&](const auto& job) {
        run_in_scratch<serial_schedule, method>(model, job,
                                                interleaved<double, warp_size>{&scratch[5]});
      });
  const context<host_space> on;
  CHECK(near(on.get(run.outputs), solve_on(on, model, 2, inputs, times).outputs, 1e-12));
  for (std::size_t i = 0; i < length; ++i) scratch[5 + i * warp_size] = NAN;
  CHECK(std::all_of(scratch.begin(), scratch.end(), [](double x) { return std::isnan(x); }));
}

TEST_IN_BOTH_SPACES("inputs are taken by name, and the rest keep their defaults") {
  const context<TestType> on;
  const in_registers<double> model;
  const auto by_name = [&](std::size_t members,
                           const std::vector<cubby::input_column<double, TestType>>& columns) {
    const auto inputs = cubby::inputs_by_name<TestType>(model, members, columns, on.stream);
    using solution = decltype(cubby::solve(model, members, inputs, {1.0}));
    static_assert(std::is_same_v<solution, cubby::solution<double, TestType>>);
    if constexpr (cubby::detail::is_device<TestType>) {
      return on.get(inputs);
    } else {
      return std::vector(inputs);
    }
  };
  const std::vector<double> none, two{8, 9};
  const auto rows = on.put(std::vector<double>{2, 3, 4, 5});
  CHECK(same(by_name(2, {{"k", rows}, {"e", two}}), {8, 2, 3, 7, 9, 4, 5, 7}));
  CHECK(same(by_name(2, {{"k", 6}}), {0.5, 6, 6, 7, 0.5, 6, 6, 7}));
  CHECK(same(by_name(1, {{"k", cubby::host_span<const double>(two.data(), 2)}}), {0.5, 8, 9, 7}));
  CHECK(by_name(0, {{"e", none}}).empty());

  using cubby::invalid_argument;
  CHECK_ERROR(by_name(2, {{"x", two}}), invalid_argument, "no input 'x'; it has e k");
  CHECK_ERROR(by_name(2, {{"", two}}), invalid_argument, "no input ''");
  CHECK_ERROR(by_name(2, {{"e", two}, {"e", 1}}), invalid_argument, "'e' is given twice");
  CHECK_ERROR(by_name(2, {{"k", two}}), invalid_argument, "k has 2");
  CHECK_ERROR(by_name(2, {{"e", none}}), invalid_argument, "e has 0");
}

TEST_CASE("a state is found by its name") {
  const in_registers<float> model;
  CHECK(cubby::state_index(model, "z") == 2);
  CHECK_ERROR(cubby::state_index(model, "w"), cubby::invalid_argument, "'w' names 4 states");
  CHECK_ERROR(cubby::state_index(model, "e"), cubby::invalid_argument, "it has x y z v w");
}

#else
TEST_CASE("a translated struct is solved") { SKIP("needs Python 3.10"); }
#endif
