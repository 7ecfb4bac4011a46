// Integrates many Robertson systems, each with its own rates, from t = 0 to 4e5.
#include <cmath>
#include <random>

#include "robertson.cuh"
#include "rodas3.cuh"

namespace {

constexpr double nominal_rates[] = {0.04, 1e4, 3e7};
constexpr int steps_per_decade = 50;

/// The nominal system at t = 0.4, 4, ..., 4e5, computed by Radau IIA in 80-bit arithmetic.
constexpr double reference[][3] = {{9.85172113861e-1, 3.38639537897e-5, 1.47940221852e-2},
                                   {9.05518678584e-1, 2.24047568756e-5, 9.44589166589e-2},
                                   {7.15827068719e-1, 9.18553476456e-6, 2.84163745746e-1},
                                   {4.50518668471e-1, 3.22290144167e-6, 5.49478108627e-1},
                                   {1.83202257777e-1, 8.94237125278e-7, 8.16796847986e-1},
                                   {3.89833770855e-2, 1.62176831591e-7, 9.61016460738e-1},
                                   {4.93827452098e-3, 1.98499408795e-8, 9.95061705629e-1}};

/// The first system is the nominal one. The others' rates are up to twice or half of its.
std::vector<double> draw_rates(std::size_t systems) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> exponent(-1, 1);
  std::vector<double> rates(3 * systems);
  for (std::size_t i = 0; i < rates.size(); ++i) {
    rates[i] = nominal_rates[i % 3] * (i < 3 ? 1 : std::exp2(exponent(random)));
  }
  return rates;
}

void report(double t, const cubby::host_buffer<double>& u, const double (&expected)[3]) {
  double error = 0;
  for (int i = 0; i < 3; ++i) error = std::max(error, std::abs(u[i] / expected[i] - 1));
  double least = 1;
  double most = 0;
  for (std::size_t i = 0; i < u.size(); i += 3) {
    example::expect(u[i + 1] > 0 && std::abs(u[i] + u[i + 1] + u[i + 2] - 1) < 1e-12,
                    "every system stays positive and keeps its mass");
    least = std::min(least, u[i]);
    most = std::max(most, u[i]);
  }
  std::printf("%8g  %.6e %.6e %.6e  %7.1e  %.3e to %.3e\n", t, u[0], u[1], u[2], error, least,
              most);
  example::expect(error < 1e-4, "the nominal system follows the reference");
}

template <class Space>
void integrate() {
  using example::robertson;
  const std::size_t systems = example::on_gpu<Space> ? 100'000 : 2000;
  cubby::model_instance nominal(robertson{}, nominal_rates);
  const auto rates = cubby::copy_to<Space>(draw_rates(systems));
  cubby::model_batch<robertson, Space> batch({}, systems, rates,
                                             {cubby::model_sparsity::detect(nominal)});
  example::rodas3<3, robertson, Space> solver(batch);

  std::printf("%8s  %-38s  %7s  %s\n", "t", "the nominal system", "error", "x over all systems");
  const example::stopwatch watch;
  double t = 0;
  int steps = 0;
  // Every system takes the same steps, which grow with t as the solutions' time scales do.
  for (int i = -5 * steps_per_decade; i <= 6 * steps_per_decade; ++i, ++steps) {
    const double next = 0.4 * std::pow(10.0, static_cast<double>(i) / steps_per_decade);
    solver.advance(next - t);
    t = next;
    if (i < 0 || i % steps_per_decade != 0) continue;
    report(t, cubby::to_host(solver.states()), reference[i / steps_per_decade]);
  }
  std::printf("%zu systems, %d steps, %.3f s\n", systems, steps, watch.seconds());
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) { integrate<decltype(space)>(); });
}
