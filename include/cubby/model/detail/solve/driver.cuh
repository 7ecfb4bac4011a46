// The host side of an ensemble solve: checks the arguments, and allocates the results of the
// members, each of which is one initial value problem.
#pragma once

#include <algorithm>
#include <cmath>

#include <cubby/core/copy.cuh>
#include <cubby/model/detail/solve/passes.cuh>
#include <cubby/model/detail/solve/timetable.cuh>
#include <cubby/model/solution.cuh>

namespace cubby::detail::model {

/// Dense factors, which a sparse model may need too, cost O(states^3).
inline constexpr u32 max_implicit_states = 2048;
inline constexpr u32 max_explicit_states = 1 << 27;
/// One thread factors a sparse matrix, and with more products a step would take over 0.1 s.
inline constexpr u32 max_device_factor_products = 1 << 19;
inline constexpr u32 max_device_sensitivities = 64;

inline void check_model(const named_call& call, const model_dimensions& size, solve_method method,
                        std::size_t sensitivities, bool runs_on_device) {
  const bool implicit = method == solve_method::rodas5p;
  if (size.states == 0) call.fail("the model has no states");
  if (!implicit && size.has_mass) {
    call.fail("only rodas5p can solve a model with a mass matrix, since the others are explicit");
  }
  const auto limit = [&](std::size_t length, const char* what, u32 most, const char* advice) {
    if (length <= most) return;
    call.fail<capacity_error>("the model has ", length, " ", what, ", but ", most, advice);
  };
  if (runs_on_device) {
    const char* advice = " is the most on the device; solve it on the CPU";
    limit(size.states, "states", max_interleaved_states, advice);
    limit(size.stops, "stops", max_device_stops, advice);
    limit(sensitivities, "inputs chosen for sensitivities", max_device_sensitivities, advice);
    if (implicit)
      limit(size.factor_products, "products in its factors", max_device_factor_products, advice);
    if (route_of(size, implicit) == solver_route::warp) {
      limit(size.states, "states", warp_capacity::states,
            size.translated
                ? " is the most on the device for so dense a Jacobian; solve it on the CPU"
                : " is the most on the device, unless it is translated from DiffSL");
      limit(size.data, "data", warp_capacity::data + data_per_jump * size.jumps, advice);
      limit(size.jumps, "jumps", max_warp_jumps, advice);
    }
  }
  limit(size.states, "states", implicit ? max_implicit_states : max_explicit_states,
        " is the most for this method");
}

inline void check_chosen_inputs(const named_call& call, const model_dimensions& size,
                                const std::vector<u32>& chosen) {
  if (chosen.empty()) call.fail("no input is chosen for the sensitivities");
  for (const u32 input : chosen) {
    if (input >= size.inputs)
      call.fail("a sensitivity is asked for input ", input, ", but the model has ", size.inputs,
                " inputs");
  }
}

/// Validates the options, and returns each state's absolute tolerance.
template <class T>
std::vector<T> checked_options(const named_call& call, const solve_options& options, u32 states) {
  const auto check_positive = [&](const char* what, double value) {
    if (!(value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max())) {
      call.fail(what, " must be positive and finite in the model's precision, not ", value);
    }
    return static_cast<T>(value);
  };
  if (check_positive("rtol", options.rtol) < epsilon<T>) {
    call.fail("rtol is ", options.rtol, ", but the model's precision is only ", epsilon<T>);
  }
  if (!(options.max_step > 0)) call.fail("max_step must be positive, not ", options.max_step);
  if (options.first_step != 0) check_positive("first_step", options.first_step);
  if (options.max_steps == 0) call.fail("max_steps must be positive");

  std::vector<T> atol(states, check_positive("atol", options.atol));
  if (options.state_atol.empty()) return atol;
  call.check_length("state_atol", options.state_atol.size(), states);
  for (u32 i = 0; i < states; ++i) atol[i] = check_positive("state_atol", options.state_atol[i]);
  return atol;
}

/// A model gets t in its own precision. Far from 0, a `float` ticks too coarsely for a short solve.
template <class T>
void check_clock(const named_call& call, const model_dimensions& size, const solve_options& options,
                 double end) {
  const double tick = epsilon<T> * std::abs(options.start_time);
  const double span = end - options.start_time;
  if (std::is_same_v<T, float> && !size.autonomous && span > 0 && tick > 10 * options.rtol * span) {
    call.fail("a float tells times near ", options.start_time, " apart only to about ", tick,
              ", too coarse for a solve of length ", span,
              "; count time from the start, use double, or declare the model autonomous");
  }
}

/// Solves the whole ensemble. `run` solves or launches one chunk of it for `run_members`.
/// `chosen` is null without sensitivities.
template <class T, class Space, class Inputs, class Times, class Run>
solution<T, Space> solve_members(const call<Space>& call, const model_dimensions& size,
                                 std::size_t members, const Inputs& inputs,
                                 const Times& given_times, const with_respect_to* chosen,
                                 const solve_options& options, const Run& run) {
  check_model(call, size, options.method, chosen != nullptr ? chosen->inputs.size() : 0,
              is_device<Space>);
  if (chosen != nullptr) check_chosen_inputs(call, size, chosen->inputs);
  const std::vector<T> host_atol = checked_options<T>(call, options, size.states);
  const timetable table =
      make_timetable(call, given_times, members, size.states, options.start_time);
  check_clock<T>(call, size, options, table.end);
  const T* const given_inputs =
      input_of<T>(call, "inputs", inputs, checked_bytes(members, size.inputs));

  const resource_ptr<Space> resource = resource_of<Space>(inputs);
  const std::size_t outputs = checked_bytes(members, size.outputs);
  solution<T, Space> result{allocate<T>(call, checked_bytes(outputs, table.time_count), resource),
                            allocate<T>(call, outputs, resource),
                            allocate<double>(call, members, resource),
                            allocate<solve_status>(call, members, resource),
                            allocate<std::uint32_t>(call, members, resource),
                            allocate<std::uint32_t>(call, members, resource),
                            allocate<std::int32_t>(call, members, resource)};
  const auto upload = [&](const auto& items) {
    auto copy = allocate<value_of<decltype(items)>>(call, items.size(), resource);
    if (!items.empty()) call.copy_bytes(copy.data(), items.data(), items.size() * sizeof items[0]);
    return copy;
  };
  const auto times = upload(table.times);
  const auto doses = upload(table.doses);
  const auto first_doses = upload(table.first_doses);
  const auto atol = upload(host_atol);

  solve_job<T> job{};
  job.last = members;
  job.inputs = given_inputs;
  job.times = times.data();
  job.time_count = static_cast<u32>(table.time_count);
  job.time_stride = table.time_stride;
  job.doses = doses.empty() ? nullptr : doses.data();
  job.shared_doses = table.shared_doses;
  job.first_doses = first_doses.empty() ? nullptr : first_doses.data();
  job.atol = atol.data();
  job.rtol = static_cast<T>(options.rtol);
  job.start_time = options.start_time;
  job.first_step = options.first_step;
  job.max_step = options.max_step;
  job.max_steps = options.max_steps;
  job.outputs = result.outputs.data();
  job.final_outputs = result.final_outputs.data();
  job.end_times = result.end_times.data();
  job.status = result.status.data();
  job.steps = result.steps.data();
  job.rejected_steps = result.rejected_steps.data();
  job.last_stops = result.last_stops.data();
  buffer<u32, Space> chosen_inputs;
  if (chosen != nullptr) {
    chosen_inputs = upload(chosen->inputs);
    const auto for_each_input = [&](std::size_t length) {
      return allocate<T>(call, checked_bytes(length, chosen_inputs.size()), resource);
    };
    result.sensitivities = for_each_input(result.outputs.size());
    result.final_sensitivities = for_each_input(outputs);
    result.end_time_sensitivities = for_each_input(members);
    job.chosen_inputs = chosen_inputs.data();
    job.chosen_count = static_cast<u32>(chosen_inputs.size());
    job.sensitivities = result.sensitivities.data();
    job.final_sensitivities = result.final_sensitivities.data();
    job.end_time_sensitivities = result.end_time_sensitivities.data();
  }
  run_members(call, job, size, options, run);
  if (options.progress) options.progress(members);
  return result;
}

/// A device-space solve of an external model: downloads the inputs, calls `solve_on_host(inputs)`,
/// and uploads the results.
template <class T, class Inputs, class Solve>
solution<T, device_space> solve_through_host(const call<device_space>& call, const Inputs& inputs,
                                             const Solve& solve_on_host) {
  const auto on_host = solve_on_host(to_host(checked_span(call, "inputs", inputs), call.stream()));
  const auto upload = [&](const auto& items) {
    return to_device(items, resource_of<device_space>(inputs), call.stream());
  };
  return {upload(on_host.outputs),
          upload(on_host.final_outputs),
          upload(on_host.end_times),
          upload(on_host.status),
          upload(on_host.steps),
          upload(on_host.rejected_steps),
          upload(on_host.last_stops),
          upload(on_host.sensitivities),
          upload(on_host.final_sensitivities),
          upload(on_host.end_time_sensitivities)};
}

}  // namespace cubby::detail::model
