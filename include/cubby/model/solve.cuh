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
/// `dual` numbers, for which `rhs`, or the struct if it has no data, must be a template on the
/// scalar. A struct may declare more, where each constant is `static constexpr`:
///
/// - For outputs other than the states, `calc_out` like `rhs`, with their number in `get_dims`.
/// - For a mass matrix, `mass`, with `has_mass` in `get_dims`. If M depends on t, also the flag
///   `bool varying_mass = true`.
/// - For stops, `calc_stop` like `rhs`, with their number in `get_dims`.
/// - For a new state after a stop, `reset` like `rhs`. Before it, the solver calls an optional
///   `set_model_index(count stop, T* data)`.
/// - For jumps in F, `count jumps`, and a `calc_jump` like `rhs` that gives so many values. F may
///   jump where one changes from below zero to at least zero, or back. An `external_model` has
///   none.
/// - To keep F smooth within a step, `hold_branches(T t, const T* u, T* data)`, which notes in
///   `data` the branches that F is to stay on, and `release_branches(T* data)`. That saves rejected
///   steps, and a jump in an algebraic equation needs it if it depends on the states. It and
///   `calc_jump` must multiply by `unfused_product`.
/// - For `inputs_by_name`, `input_indices` and `state_index`, the arrays `input_names`,
///   `input_defaults` and `state_names`.
/// - If no function reads t, `bool autonomous = true`. Otherwise a `float` model throws for a start
///   so late that the ticks of t are coarser than 10 `rtol` of the time to solve for.
/// - For an `atol` below the rounding of the largest state, `bool iterative_refinement = true`,
///   with which `rodas5p` refines each linear solve.
///
/// Each stop, jump and dose ends a step. The algebraic states are solved for then and at the start,
/// with M u kept.
///
/// - A stop fires when its function changes sign or reaches zero, even if a dose or a jump carries
///   it over. A function that starts at zero does not fire there, and a reset fires no stop. An
///   output at the very time of a stop comes before the reset.
/// - Stops at one time all act, as do those that one dose carries over. Their resets run in the
///   order of the stops, each on the result of the last. A dose at the time of a stop comes after
///   it.
/// - A reset that leaves its stop at zero and does not turn it back lets it pass, and is not
///   `chattering`. A state that slides along a jump is.
/// - The functions are sampled along each step, more closely where they bend or come near zero,
///   however slowly the states change. Where a function of time that is flat on both sides makes a
///   jump, a pulse is found if it takes a 128th of the solve, or is like the one before it. For a
///   narrower spike, or one with no jump, set `max_step`.
///
/// Outputs between steps come from an interpolant of order 4, or 7 for `dop853`. `rodas5p` checks
/// its error too, so asking for more times can change the steps. A member's results do not depend
/// on the threads or on the other members.
///
/// On the device, a model of up to 16 states and 64 data gets a thread for each member, which works
/// in registers if `get_dims` is `constexpr`. A larger one gets a warp, in which one lane evaluates
/// F unless the struct is `threaded`. A translated model that is sparse, or solved by an explicit
/// pair, gets a thread up to 24 states. Beyond, it gets 4 to 16 lanes if its arrays fit shared
/// memory and F and the factors are cheap, or else a thread, in up to 2 GiB of scratch that all
/// share. Members that meet a small pivot take up to 2 GiB more. A struct that derives from a
/// translated one does not count as translated.
///
/// @tparam Space If it is left out, a `std::vector` of inputs means the host space. Any other range
///     means the device space, even a `host_buffer`, since that may be pinned. Name the space for a
///     vector that is registered with CUDA.
/// @param inputs Every member's p, one after another, in `Space`. The result takes its resource.
/// @param times Ascending numbers in host memory, none of them before `options.start_time`. Or a
///     `solve_schedule`, for doses or for a row of times for each member.
/// @throws invalid_argument For a wrong length, time, dose or option, or a model that lacks a
///     function. Also if the space is left to the empty vector of a model that has no inputs.
/// @throws capacity_error For a model past a limit that `check_solvable` lists.
template <class Space = void, class Model, class Inputs, class Times = std::vector<double>>
[[nodiscard]] solution<typename Model::value_type, detail::model::solve_space<Space, Inputs>> solve(
    const Model& model, std::size_t members, const Inputs& inputs, const Times& times,
    const solve_options& options = {}, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::model::dispatch_solve<Space>(model, members, inputs, times, nullptr, options,
                                              stream);
}

/// The same, and also gives the results' derivatives with respect to the `chosen` inputs. Their
/// error is controlled with the states', with `atol` divided by the input's size if that is over 1.
/// The cost grows in proportion to the number of inputs.
///
/// `Model` is a struct that is a template on its scalar and has no data, or one whose functions are
/// all templates. It must declare every jump that moves with an input or a state. An
/// `external_model` uses its own derivative functions, and finite differences for those that its
/// interface lacks. Its jumps are found by bisection, and their movement by finite differences.
/// With a mass matrix, a jump that moves makes the member `not_differentiable`, so write that as a
/// stop.
///
/// The doses' amounts and times are constants. A derivative is one-sided where an event that moves
/// is exactly at the start, at an output, at a dose or at another jump, and where an input of 0
/// takes a row out of M. The slope of a root at 0 counts as 0. A member is `not_differentiable` if
/// it grazes an event, or if an input moves a stop or a DAE's jump off another event.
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
