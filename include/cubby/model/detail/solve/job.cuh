// The solver kernel's arguments. Compiled solvers depend on the layout of both structs.
#pragma once

#include <cubby/model/dimensions.cuh>
#include <cubby/model/solve_status.cuh>

namespace cubby::detail::model {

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

  /// For kernels: the atomic counter that hands out members, and a scratch matrix for each warp
  /// that solves a DAE.
  u64* next_member;
  T* scratch_matrices;
};

/// What the host needs to know about a separately compiled solver.
struct solver_description {
  u32 version;
  u32 scalar_bytes;
  solve_method method;
  model_dimensions size;
};

}  // namespace cubby::detail::model
