// What a run of the solver is given, and what it writes to.
#pragma once

#include <cubby/model/dimensions.cuh>
#include <cubby/model/solve_status.cuh>

namespace cubby::detail {

/// Times are `double` in both precisions, so that a short step can follow a late event.
template <class T>
struct solve_job {
  /// The members to solve.
  std::size_t first;
  std::size_t last;
  const T* inputs;
  const double* times;
  u32 time_count;

  /// One for each state.
  const T* atol;
  T rtol;
  double start_time;
  double first_step;
  double max_step;
  u32 max_steps;

  T* outputs;
  T* final_outputs;
  double* end_times;
  solve_status* status;
  u32* steps;
  u32* rejected_steps;
  std::int32_t* last_stops;

  /// For kernels: the members taken so far, and a matrix for each warp that solves a DAE.
  u64* taken;
  T* spare_matrices;
};

/// What the host needs to know of a solver, which may have been compiled apart.
struct solver_description {
  u32 version;
  u32 scalar_bytes;
  solve_method method;
  model_dimensions size;
};

}  // namespace cubby::detail
