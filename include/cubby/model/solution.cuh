/// The options and the results of `solve`.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include <cubby/core/buffer.cuh>
#include <cubby/model/solve_status.cuh>

namespace cubby {

/// Every option has a default.
struct solve_options {
  /// A step's error in a state u is kept below about atol + rtol |u|.
  double rtol = 1e-6;
  double atol = 1e-8;
  /// One for each state, in place of `atol`.
  std::vector<double> state_atol = {};
  /// Only `rodas5p` takes a mass matrix, and only it needs a Jacobian.
  solve_method method = solve_method::rodas5p;
  /// The time of the initial state.
  double start_time = 0;
  /// The length to try first, and again after a reset. 0 leaves it to the solver.
  double first_step = 0;
  /// Set this below the length of any pulse that a step must not jump over.
  double max_step = std::numeric_limits<double>::infinity();
  /// For each member, counting the rejected ones.
  std::uint32_t max_steps = 100'000;
  /// For a model that runs on the CPU. 0 means one a core, up to 16.
  std::size_t threads = 0;
  /// Called on the calling thread, from time to time, with the number of members that have ended.
  /// It may throw, to give up. On the device it divides the one launch into up to 101.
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
};

}  // namespace cubby
