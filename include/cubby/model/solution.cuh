/// The options and the results of `solve`.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include <cubby/core/buffer.cuh>
#include <cubby/model/solve_status.cuh>

namespace cubby {

/// An amount that is added to a state: at once, as a bolus, or evenly over a duration, as an
/// infusion. An output at its very time comes before it.
struct dose {
  /// The `member` of a dose that every member gets.
  static constexpr std::size_t everyone = ~std::size_t{0};

  /// When it begins, the index of the state, and how much it adds in all.
  double time = 0;
  std::uint32_t state = 0;
  double amount = 0;
  /// 0 for a bolus.
  double duration = 0;
  /// Who gets it.
  std::size_t member = everyone;
};

/// What `solve` takes in place of its times, for doses or for times that differ between members.
struct solve_schedule {
  /// The times of the outputs, which ascend and may repeat.
  std::vector<double> times;
  /// In any order and any number, from `start_time` on. None may go to an algebraic state. A
  /// member's work depends only on its own doses and times. The error for a bad one names its row.
  std::vector<dose> doses = {};
  /// Whether `times` has a row for each member, one after another. A row may be padded at its end
  /// with NaN, and those outputs are NaN.
  bool row_for_each_member = false;
};

/// Asks `solve` for the derivatives of its results with respect to some inputs.
struct with_respect_to {
  /// Takes the inputs' indices, such as `{0, 2}` or what `input_indices` gives.
  explicit with_respect_to(std::vector<std::uint32_t> indices) : inputs(std::move(indices)) {}

  /// The sensitivities come in this order.
  std::vector<std::uint32_t> inputs;
};

/// Every option has a default.
struct solve_options {
  /// A step's error in a state u is kept below about atol + rtol |u|, in the root mean square. Both
  /// must be positive, and `rtol` no finer than the precision.
  double rtol = 1e-6;
  double atol = 1e-8;
  /// One for each state, in place of `atol`.
  std::vector<double> state_atol = {};
  /// Only `rodas5p` takes a mass matrix, and only it needs a Jacobian.
  solve_method method = solve_method::rodas5p;
  /// The time of the initial state.
  double start_time = 0;
  /// The length to try first, and again after a reset or a dose. 0 leaves it to the solver.
  double first_step = 0;
  /// The longest step to take.
  double max_step = std::numeric_limits<double>::infinity();
  /// For each member, counting the rejected ones. The count begins again at each dose.
  std::uint32_t max_steps = 100'000;
  /// For a model that runs on the CPU. 0 means one a core, up to 16.
  std::size_t threads = 0;
  /// Called on the calling thread, from time to time, with the number of members that have ended.
  /// It may throw, to give up.
  std::function<void(std::size_t)> progress = {};
};

/// Each buffer holds the members' values one after another.
template <class T, class Space = device_space>
struct solution {
  /// By member, then time, then output. They are NaN at the times that a member did not reach.
  buffer<T, Space> outputs;
  /// The outputs where each member ended, the time there, and why it ended.
  buffer<T, Space> final_outputs;
  buffer<double, Space> end_times;
  buffer<solve_status, Space> status;
  /// The steps that were accepted, and those that were not.
  buffer<std::uint32_t, Space> steps;
  buffer<std::uint32_t, Space> rejected_steps;
  /// The stop function that crossed zero last, or -1.
  buffer<std::int32_t, Space> last_stops;
  /// Empty without `with_respect_to`. Each has a derivative for every element of `outputs`,
  /// `final_outputs` or `end_times`, and then for every chosen input. They are NaN where the
  /// outputs are, and the last two are for a member that has failed.
  buffer<T, Space> sensitivities = {};
  buffer<T, Space> final_sensitivities = {};
  buffer<T, Space> end_time_sensitivities = {};
};

}  // namespace cubby
