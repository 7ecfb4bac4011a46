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

template <class T, class Space>
class typed_solver final : public solver {
 public:
  typed_solver(const std::string& path, const context& ctx) : solver_(path, stream_of(ctx)) {}

  [[nodiscard]] std::vector<array> solve(const array& inputs, const std::vector<double>& times,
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
    return in_space(ctx.device, [&](auto) {
      auto run = solver_.solve(members, flat<const T>(inputs), times, options, stream_of(ctx));
      return std::vector{adopt(std::move(run.outputs), inputs.dtype, ctx),
                         adopt(std::move(run.final_outputs), inputs.dtype, ctx),
                         adopt(std::move(run.end_times), "float64", ctx),
                         adopt(std::move(run.status), "uint8", ctx),
                         adopt(std::move(run.steps), "int32", ctx),
                         adopt(std::move(run.rejected_steps), "int32", ctx),
                         adopt(std::move(run.last_stops), "int32", ctx)};
    });
  }

 private:
  cubby::compiled_solver<T, Space> solver_;
};

}  // namespace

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
