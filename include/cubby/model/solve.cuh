/// Integrates many systems of one model, each with its own inputs and its own steps.
#pragma once

#include <cubby/model/detail/solve/dispatch.cuh>
#include <cubby/model/external.cuh>

namespace cubby {

/// Solves M du/dt = F(t, u, p) for each of `members` sets of inputs, and returns the model's
/// outputs at `times`. A member that fails is marked in the result, and does not affect the others.
///
/// `Model` is an `external_model`, which runs on CPU threads in either space, or a struct as for
/// `model_batch`. `rodas5p` takes the Jacobian from the struct's `rhs_grad`. Without that it uses
/// dual numbers, for which `rhs`, or the struct if it has no data, must be a template on the
/// scalar. A struct whose M depends on time declares `static constexpr bool varying_mass = true`.
///
/// @tparam Space If it is left out, a `std::vector` of inputs means the host space. Any other range
///     means the device space, even a `host_buffer`, since that may be pinned.
/// @param inputs Every member's p, one after another, in `Space`. The result takes its resource.
/// @param times Ascending numbers in host memory, none of them before `options.start_time`. Or a
///     `solve_schedule`, for doses or for a row of times for each member.
/// @throws invalid_argument For a wrong length, time, dose or option, or a model that lacks a
///     function. Also if the space is left to the empty vector of a model that has no inputs.
/// @throws capacity_error For a model that is too large, such as over 64 states on the device
///     unless it is translated from DiffSL.
template <class Space = void, class Model, class Inputs, class Times = std::vector<double>>
[[nodiscard]] solution<typename Model::value_type, detail::model::solve_space<Space, Inputs>> solve(
    const Model& model, std::size_t members, const Inputs& inputs, const Times& times,
    const solve_options& options = {}, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::model::dispatch_solve<Space>(model, members, inputs, times, nullptr, options,
                                              stream);
}

/// The same, and also gives the results' derivatives with respect to the `chosen` inputs. Their
/// error is controlled with the states'.
///
/// `Model` is an `external_model`, or a struct that is a template on its scalar and has no data, or
/// one whose functions are all templates.
///
/// @throws invalid_argument If no input is chosen, or one that the model lacks.
/// @throws capacity_error For more than 64 in the device space.
template <class Space = void, class Model, class Inputs, class Times = std::vector<double>>
[[nodiscard]] solution<typename Model::value_type, detail::model::solve_space<Space, Inputs>> solve(
    const Model& model, std::size_t members, const Inputs& inputs, const Times& times,
    const with_respect_to& chosen, const solve_options& options = {},
    cuda::stream_ref stream = cudaStream_t{}) {
  return detail::model::dispatch_solve<Space>(model, members, inputs, times, &chosen, options,
                                              stream);
}

}  // namespace cubby
