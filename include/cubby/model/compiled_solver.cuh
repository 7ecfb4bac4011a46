/// Runs a solver that was compiled apart, for programs that learn of their models as they run.
#pragma once

#include <cubby/model/detail/solve/loaded_solver.cuh>
#include <cubby/version.cuh>

namespace cubby {

/// Throws what `solve` would for a model of this size, so that it need not be compiled to find out.
///
/// - The CPU takes 2,048 states for `rodas5p`.
/// - The device takes 64 stops, 64 sensitivities and any number of outputs.
/// - It takes 1,024 states of a translated model that is sparse or solved by an explicit pair. The
///   sparse factors may need 2^19 multiplications, which a dense model of 115 states does.
/// - Of any other model it takes 64 states, and 256 data with two more for each jump. One that gets
///   a warp may have 128 jumps, of which a table is two.
///
/// @throws invalid_argument If it has no states, or a mass matrix that `method` cannot take.
/// @throws capacity_error If it is too large for `Space` or for `method`, or has too many
///     `sensitivities`.
template <class Space = device_space>
void check_solvable(const model_dimensions& size, solve_method method,
                    std::size_t sensitivities = 0) {
  const detail::named_call call("cubby::check_solvable", cudaStream_t{});
  detail::model::check_model(call, size, method, sensitivities, detail::is_device<Space>);
}

/// What `CUBBY_EXPORT_SOLVER` defines, loaded from a file: a shared library in the host space, and
/// in the device space a cubin, a fatbin or PTX, which needs CUDA 12.8. Copies share the code.
template <class T, class Space = device_space>
class compiled_solver {
 public:
  /// The precision and the space.
  using value_type = T;
  using space_type = Space;

  /// Loads a solver from a file.
  ///
  /// @throws io_error If the file cannot be loaded, or holds no solver.
  /// @throws invalid_argument If it is of another precision, or of another version of cubby.
  /// @throws error In the device space, if the program was built before CUDA 12.8.
  explicit compiled_solver(const std::filesystem::path& path,
                           cuda::stream_ref stream = cudaStream_t{}) {
    const detail::call<Space> call("cubby::compiled_solver", detail::any_device, stream);
    description_ =
        call.read(static_cast<const detail::model::solver_description*>(code_.load(call, path)));
    if (description_.version != CUBBY_VERSION) {
      call.fail("'", path.string(), "' was compiled with another version of cubby");
    }
    if (description_.scalar_bytes != sizeof(T)) {
      call.fail("'", path.string(), "' is for ", sizeof(T) == 4 ? "double" : "float");
    }
  }

  /// A move copies, so a moved-from object stays usable.
  compiled_solver(const compiled_solver&) = default;
  compiled_solver& operator=(const compiled_solver&) = default;
  ~compiled_solver() = default;

  /// What the model declares, and the method that it was compiled for.
  [[nodiscard]] model_dimensions dimensions() const { return description_.size; }
  [[nodiscard]] solve_method method() const { return description_.method; }

  /// Does what `cubby::solve` does, with its arguments and errors, but by `method()` whatever
  /// `options.method` says. Only a solver that was exported for one takes a schedule.
  template <class Inputs, class Times = std::vector<double>>
  [[nodiscard]] solution<T, Space> solve(std::size_t members, const Inputs& inputs,
                                         const Times& times, solve_options options = {},
                                         cuda::stream_ref stream = cudaStream_t{}) const {
    return run(members, inputs, times, nullptr, std::move(options), stream);
  }

  /// The same with sensitivities, for a solver that was exported for them.
  template <class Inputs, class Times = std::vector<double>>
  [[nodiscard]] solution<T, Space> solve(std::size_t members, const Inputs& inputs,
                                         const Times& times, const with_respect_to& chosen,
                                         solve_options options = {},
                                         cuda::stream_ref stream = cudaStream_t{}) const {
    return run(members, inputs, times, &chosen, std::move(options), stream);
  }

 private:
  template <class Inputs, class Times>
  solution<T, Space> run(std::size_t members, const Inputs& inputs, const Times& times,
                         const with_respect_to* chosen, solve_options options,
                         cuda::stream_ref stream) const {
    const detail::call<Space> call("cubby::compiled_solver::solve", detail::device_of(inputs),
                                   stream);
    if (description_.sensitivities != (chosen != nullptr))
      call.fail("the solver was exported ", chosen != nullptr ? "without" : "for",
                " sensitivities");
    options.method = method();
    const auto solve_at = [&](const auto& when) {
      return detail::model::solve_members<T>(
          call, dimensions(), members, inputs, when, chosen, options,
          [&](const auto&... work) { code_.run(call, work...); });
    };
    if constexpr (std::is_same_v<Times, solve_schedule>) {
      if (!description_.scheduled)
        call.fail("a schedule needs a solver that was exported with one");
    } else if (description_.scheduled) {
      return solve_at(solve_schedule{
          detail::model::checked_times(call, times, false, members, options.start_time).times});
    }
    return solve_at(times);
  }

  detail::model::loaded_solver<T> code_;
  detail::model::solver_description description_{};
};

}  // namespace cubby
