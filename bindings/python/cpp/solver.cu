#include <chrono>

#include <cubby/model/compiled_solver.cuh>

#include "dispatch.cuh"

namespace binding {
namespace {

/// Each report waits for the GIL, so they are at least 50 ms apart.
std::function<void(std::size_t)> throttled(const solver::reporter& report, std::size_t members) {
  using clock = std::chrono::steady_clock;
  if (!report) return {};
  return [&report, members, due = clock::time_point{}](std::size_t done) mutable {
    if (done != members && clock::now() < due) return;
    report(done);
    due = clock::now() + std::chrono::milliseconds(50);
  };
}

cubby::solve_schedule converted(const solve_schedule& given) {
  const auto times = flat<const double>(given.times);
  cubby::solve_schedule schedule{{times.begin(), times.end()}, {}, given.times.shape.size() == 2};
  if (given.doses.empty()) return schedule;
  const auto time = flat<const double>(given.doses.at(0));
  const auto state = flat<const std::int64_t>(given.doses.at(1));
  const auto amount = flat<const double>(given.doses.at(2));
  const auto duration = flat<const double>(given.doses.at(3));
  const auto member = flat<const std::int64_t>(given.doses.at(4));
  schedule.doses.resize(time.size());
  for (std::size_t i = 0; i < time.size(); ++i) {
    schedule.doses[i] = {time[i], static_cast<std::uint32_t>(state[i]), amount[i], duration[i],
                         static_cast<std::size_t>(member[i])};
  }
  return schedule;
}

template <class T, class Space>
class typed_solver final : public solver {
 public:
  typed_solver(const std::string& path, const context& ctx) : solver_(path, stream_of(ctx)) {}

  [[nodiscard]] std::vector<array> solve(const array& inputs, const solve_schedule& schedule,
                                         const solve_options& given, const reporter& report,
                                         const context& ctx) const override {
    const auto members = static_cast<std::size_t>(inputs.shape.at(0));
    cubby::solve_options options;
    options.rtol = given.rtol;
    options.atol = given.atol.at(0);
    if (given.atol.size() > 1) options.state_atol = given.atol;
    options.start_time = given.start_time;
    options.first_step = given.first_step;
    options.max_step = given.max_step;
    options.max_steps = given.max_steps;
    options.progress = throttled(report, members);
    const cubby::solve_schedule when = converted(schedule);
    const bool is_plain = when.doses.empty() && !when.row_for_each_member;
    return in_space(ctx.device, [&](auto) {
      const auto solve_at = [&](const auto& times) {
        if (given.chosen_inputs.empty())
          return solver_.solve(members, flat<const T>(inputs), times, options, stream_of(ctx));
        return solver_.solve(members, flat<const T>(inputs), times,
                             cubby::with_respect_to(given.chosen_inputs), options, stream_of(ctx));
      };
      auto run = is_plain ? solve_at(when.times) : solve_at(when);
      std::vector results{adopt(std::move(run.outputs), inputs.dtype, ctx),
                          adopt(std::move(run.final_outputs), inputs.dtype, ctx),
                          adopt(std::move(run.end_times), "float64", ctx),
                          adopt(std::move(run.status), "uint8", ctx),
                          adopt(std::move(run.steps), "int32", ctx),
                          adopt(std::move(run.rejected_steps), "int32", ctx),
                          adopt(std::move(run.last_stops), "int32", ctx)};
      if (given.chosen_inputs.empty()) return results;
      for (auto* each : {&run.sensitivities, &run.final_sensitivities, &run.end_time_sensitivities})
        results.push_back(adopt(std::move(*each), inputs.dtype, ctx));
      return results;
    });
  }

 private:
  cubby::compiled_solver<T, Space> solver_;
};

}  // namespace

void check_solvable(const model_size& size, bool implicit, std::size_t sensitivities, int device) {
  cubby::model_dimensions dimensions;
  dimensions.states = size.states;
  dimensions.stops = size.stops;
  dimensions.jumps = size.jumps;
  dimensions.data = size.data;
  dimensions.has_mass = size.has_mass;
  dimensions.translated = true;
  dimensions.factor_entries = size.factor_entries;
  dimensions.factor_products = size.factor_products;
  const auto method = implicit ? cubby::solve_method::rodas5p : cubby::solve_method::dopri5;
  in_space(device, [&](auto space) {
    cubby::check_solvable<decltype(space)>(dimensions, method, sensitivities);
  });
}

std::unique_ptr<solver> solver::load(const std::string& path, const std::string& dtype,
                                     const context& ctx) {
  return in_space(ctx.device, [&](auto space) {
    return with_width<float, double>(dtype, [&](auto scalar) -> std::unique_ptr<solver> {
      return std::make_unique<typed_solver<decltype(scalar), decltype(space)>>(path, ctx);
    });
  });
}

int architecture([[maybe_unused]] int device) {
  int major = 0;
  int minor = 0;
#ifdef __CUDACC__
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
#endif
  return 10 * major + minor;
}

}  // namespace binding
