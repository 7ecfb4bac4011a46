// The solver on batches that are large, tiny and skewed, beside the CPU's threads.
#include <numeric>

#include <cubby/model/solve.cuh>

#include "harness.cuh"
#include "model/stiff_systems.cuh"

namespace bench {
namespace {

/// Each input is up to twice or half its nominal value. With `slow_every`, one member in so many
/// has its first input 10,000 times too large.
template <class Model>
results solve_case(const std::vector<double>& nominal, double end, std::size_t members,
                   std::size_t slow_every = 0) {
  std::vector<double> inputs(members * nominal.size());
  const u64 seed = fresh_seed();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool slow = slow_every != 0 && i % (slow_every * nominal.size()) == 0;
    inputs[i] =
        nominal[i % nominal.size()] * std::exp2(2 * uniform(seed, i) - 1) * (slow ? 1e4 : 1);
  }
  const auto on_gpu = cubby::to_device(inputs, stream());
  cubby::solution<double> run;
  const double gpu =
      wall_ms([&] { run = cubby::solve(Model{}, members, on_gpu, {end}, {}, stream()); }, [] {}, 7);

  const std::size_t checked = std::min<std::size_t>(members, 20'000);
  inputs.resize(checked * nominal.size());
  cubby::solution<double, cubby::host_space> sample;
  const double cpu = wall_ms(
      [&] { sample = cubby::solve<cubby::host_space>(Model{}, checked, inputs, {end}); }, [] {}, 3);
  const auto got = cubby::to_host(run.outputs, stream());
  require(std::equal(sample.outputs.begin(), sample.outputs.end(), got.begin(),
                     [](double a, double b) { return std::abs(a - b) < 1e-6 * (1 + std::abs(a)); }),
          "the GPU and the CPU agree");
  const auto steps = cubby::to_host(run.steps, stream());
  return {
      {"cubby", gpu},
      {"cpu", cpu * static_cast<double>(members) / static_cast<double>(checked)},
      {"steps", std::accumulate(steps.begin(), steps.end(), 0.0) / static_cast<double>(members)}};
}

}  // namespace

void add_solve_cases() {
  const std::vector rates{0.04, 1e4, 3e7};
  const std::vector hires{0.0007, 280.0};
  for (const std::size_t members : {100, 1'000'000}) {
    add_case(message("solve/Robertson, ", members, " members"),
             [=] { return solve_case<robertson_ode>(rates, 1e5, members); });
    add_case(message("solve/HIRES, ", members, " members"),
             [=] { return solve_case<hires_ode>(hires, 321.8122, members); });
  }
  add_case("solve/Robertson, one member in 32 far from the rest",
           [=] { return solve_case<robertson_ode>(rates, 1e5, 1'000'000, 32); });
  add_scaling_case("solve, a million Robertson systems", [=](std::size_t factor) {
    return solve_case<robertson_ode>(rates, 1e5, factor * 1'000'000).at("cubby");
  });
}

}  // namespace bench
