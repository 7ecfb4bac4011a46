// The solver kernel's arguments. Compiled solvers depend on the layout of these structs.
#pragma once

#include <cubby/model/dimensions.cuh>
#include <cubby/model/solve_status.cuh>

namespace cubby::detail::model {

/// At `time`, a state gains `bolus`, and this list's infusions into it come to `rate` in all. A
/// list ascends in time, and ends with an infinite one.
struct dose_change {
  double time;
  double bolus;
  double rate;
  u32 state;
};

/// The status of a member between the two passes.
inline constexpr auto deferred = static_cast<solve_status>(255);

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

  /// For kernels: the atomic counter that hands out members, and the memory that the route needs.
  u64* next_member;
  T* scratch;
  /// Past `max_local_jumps`, `events_length` elements for each thread.
  T* event_memory;
  /// A count for reports of progress, or null.
  u64* ended_members;

  /// A member whose sparse factors meet a small pivot needs dense ones. The first pass has no
  /// memory for those, so it leaves the member `deferred` and counts it here. The second has
  /// `pivoting_length` elements for each thread, and solves only those members.
  u64* deferred_members;
  T* pivoting_memory;

  /// Only for a schedule: the distance between the members' rows of times, or 0.
  std::size_t time_stride;
  /// The list for everyone, of length `shared_doses` without its end, and then the members' own.
  const dose_change* doses;
  std::size_t shared_doses;
  /// Where each member's list begins, or null if none has one.
  const std::size_t* first_doses;

  /// Only for sensitivities: the inputs that they are for, and `tangents_length` elements for each
  /// team.
  const u32* chosen_inputs;
  u32 chosen_count;
  T* tangent_memory;
  T* sensitivities;
  T* final_sensitivities;
  T* end_time_sensitivities;
};

/// What the host needs to know about a separately compiled solver.
struct solver_description {
  u32 version;
  u32 scalar_bytes;
  solve_method method;
  model_dimensions size;
  bool scheduled;
  bool sensitivities;
};

}  // namespace cubby::detail::model
