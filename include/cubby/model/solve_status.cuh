/// How `solve` integrates, and how a member can end. NVRTC can compile this header.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby {

/// Each has an error estimate and dense output. All but the first are explicit pairs, for ODEs that
/// are not stiff.
enum class solve_method : std::uint8_t {
  rodas5p,  ///< Steinebach's Rosenbrock method of order 5, for stiff systems and index-1 DAEs.
  dopri5,   ///< Dormand and Prince's pair of order 5.
  tsit5,    ///< Tsitouras's pair of order 5, whose error is usually smaller for the same work.
  dop853,   ///< Hairer's form of Dormand and Prince's pair of order 8, for tight tolerances.
};

/// Why a member ended. All but the first two are failures.
enum class solve_status : std::uint8_t {
  finished,            ///< It reached the last time.
  stopped,             ///< A stop function crossed zero, and the model has no reset.
  too_many_steps,      ///< It used up `max_steps`.
  step_too_small,      ///< It blew up, or its precision cannot meet the tolerances.
  not_finite,          ///< The model gave a NaN or an infinity, and shorter steps did not avoid it.
  inconsistent,        ///< No algebraic states were found for their equations, or one got a dose.
  varying_mass,        ///< M changed with time, but the struct does not declare `varying_mass`.
  chattering,          ///< Its stops or jumps came ever faster, until they could not be told apart.
  not_differentiable,  ///< It grazed an event, or an input moves a stop off another event.
};

}  // namespace cubby
