/// Integrates many systems of one model, each with its own inputs and its own steps.
#pragma once

#include <cubby/model/detail/solve/dispatch.cuh>

namespace cubby {

/// Solves M du/dt = F(t, u, p) for each of `members` sets of inputs, and returns the model's
/// outputs at `times`. A member that fails is marked in the result, and does not affect the others.
///
/// `Model` is an `external_model`, which runs on CPU threads in either space, or a struct as for
/// `model_batch`. `rodas5p` takes the Jacobian from the struct's `rhs_grad`. Without that it uses
/// dual numbers, for which `rhs`, or the struct if it has no data, must be a template on the
/// scalar. A struct whose M depends on time declares `static constexpr bool varying_mass = true`.
///
/// @param inputs Every member's p, one after another, in `Space`. The result takes its resource.
/// @param times Ascending numbers in host memory, none of them before `options.start_time`.
/// @throws invalid_argument For a wrong length, time or option, or a model that lacks a function.
/// @throws capacity_error For a model that is too large, such as over 64 states on the device.
template <class Space = device_space, class Model, class Inputs, class Times = std::vector<double>>
[[nodiscard]] solution<typename Model::value_type, Space> solve(
    const Model& model, std::size_t members, const Inputs& inputs, const Times& times,
    const solve_options& options = {}, cuda::stream_ref stream = cudaStream_t{}) {
  using T = typename Model::value_type;
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "cubby: a model computes in float or double");
  const detail::call<Space> call("cubby::solve", detail::device_of(inputs), stream);
  if constexpr (detail::is_device<Space> && detail::is_external<Model>) {
    return detail::solve_through_host<T>(call, inputs, [&](const auto& fetched) {
      return solve<host_space>(model, members, fetched, times, options);
    });
  } else {
    return detail::solve_model(call, detail::calls_of(model), members, inputs, times, options);
  }
}

}  // namespace cubby
