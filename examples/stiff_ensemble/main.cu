// Solves many Robertson systems, each with its own rates, from t = 0 to 4e5.
#include <cmath>
#include <random>

#include <cubby/model/solve.cuh>

#include "example.cuh"

namespace {

/// Robertson's chemical kinetics as a DAE, with the three rates as inputs:
///   x' = -a x + b y z,   y' = a x - b y z - c y^2,   0 = 1 - x - y - z.
/// It is a template on its scalar, so it needs no Jacobian.
template <class T>
struct robertson {
  using value_type = T;
  using count = std::uint32_t;

  static constexpr CUBBY_HD void get_dims(count* states, count* inputs, count* outputs, count* data,
                                          count* stops, count* has_mass) {
    *states = *inputs = *data = 3;
    *outputs = *stops = 0;
    *has_mass = 1;
  }

  static CUBBY_HD void set_inputs(const T* inputs, T* rate) {
    for (int i = 0; i < 3; ++i) rate[i] = inputs[i];
  }

  static CUBBY_HD void set_u0(T* u, T* /*rate*/, count, count) {
    u[0] = 1;
    u[1] = u[2] = 0;
  }

  static CUBBY_HD void rhs(T /*t*/, const T* u, T* rate, T* f, count, count) {
    f[0] = -rate[0] * u[0] + rate[1] * u[1] * u[2];
    f[1] = -f[0] - rate[2] * u[1] * u[1];
    f[2] = 1 - u[0] - u[1] - u[2];
  }

  static CUBBY_HD void mass(T /*t*/, const T* v, T* /*rate*/, T* mv, count, count) {
    mv[0] = v[0];
    mv[1] = v[1];
    mv[2] = 0;
  }
};

constexpr double nominal_rates[] = {0.04, 1e4, 3e7};
constexpr double times[] = {0.4, 4, 40, 400, 4e3, 4e4, 4e5};

/// The nominal system at those times, computed by Radau IIA in 80-bit arithmetic.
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

void report(std::size_t time, const cubby::host_buffer<double>& outputs) {
  const double* nominal = &outputs[3 * time];
  double error = 0;
  for (int i = 0; i < 3; ++i)
    error = std::max(error, std::abs(nominal[i] / reference[time][i] - 1));
  double least = 1;
  double most = 0;
  for (std::size_t i = 3 * time; i < outputs.size(); i += 3 * std::size(times)) {
    const double* u = &outputs[i];
    example::expect(u[1] > 0 && std::abs(u[0] + u[1] + u[2] - 1) < 1e-12,
                    "every system stays positive and keeps its mass");
    least = std::min(least, u[0]);
    most = std::max(most, u[0]);
  }
  std::printf("%8g  %.6e %.6e %.6e  %7.1e  %.3e to %.3e\n", times[time], nominal[0], nominal[1],
              nominal[2], error, least, most);
  example::expect(error < 1e-5, "the nominal system follows the reference");
}

template <class Space>
void integrate() {
  const std::size_t systems = example::on_gpu<Space> ? 1'000'000 : 2000;
  const auto rates = cubby::copy_to<Space>(draw_rates(systems));
  cubby::solve_options options;
  options.state_atol = {1e-8, 1e-14, 1e-8};  // y never exceeds 1e-4.

  const example::stopwatch watch;
  const auto run = cubby::solve<Space>(robertson<double>{}, systems, rates, times, options);
  const double seconds = watch.seconds();

  for (const cubby::solve_status status : cubby::to_host(run.status)) {
    example::expect(status == cubby::solve_status::finished, "every system reaches the end");
  }
  std::printf("%8s  %-38s  %7s  %s\n", "t", "the nominal system", "error", "x over all systems");
  const auto outputs = cubby::to_host(run.outputs);
  for (std::size_t time = 0; time < std::size(times); ++time) report(time, outputs);
  const auto steps = cubby::to_host(run.steps);
  const auto [fewest, most] = std::minmax_element(steps.begin(), steps.end());
  std::printf("%zu systems, %u to %u steps each, %.3f s\n", systems, *fewest, *most, seconds);
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) { integrate<decltype(space)>(); });
}
