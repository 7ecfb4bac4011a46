// Solves a range of members: in a CPU loop, with a GPU thread each, or with some lanes each.
#pragma once

#include <cubby/model/detail/solve/integrator.cuh>
#include <cubby/model/detail/solve/methods.cuh>
#include <cubby/model/detail/solve/routes.cuh>

namespace cubby::detail::model {

/// Calls `Schedule::run(integrator, job)`. This and the schedules are structs because nvcc will not
/// inline so large a lambda, and the arrays would then stay in local memory.
template <class Schedule, class Method, class Team, class Capacity, class Model, class T>
struct run_schedule {
#ifdef __CUDA_ARCH__
  static constexpr bool has_event_memory = Team::size != 1 || jumps_of<Model> > max_local_jumps;
#else
  static constexpr bool has_event_memory = false;
#endif

  const Model& model;
  const solve_job<T>& job;

  template <class Vector>
  CUBBY_DETAIL_INLINE CUBBY_HD void operator()(const state_arrays<Vector>& states,
                                               u32* pivots) const {
    using system = ode_system<Model, Method, Team, Capacity, Vector>;
    const model_dimensions size = solver_dimensions(model);
    local_events<T, has_event_memory ? 0 : Capacity::stops> local(event_functions(size));
    event_arrays<T> events = local.arrays();
    if constexpr (has_event_memory) {
      events = carve_events(job.event_memory + team_index<Team>() * events_length(size), size);
    }
    integrator<system> member(system{states, events, pivots, model, job});
    Schedule::run(member, job);
  }
};

template <class Schedule, class Method, class Team, class Capacity, class Model, class T>
CUBBY_DETAIL_INLINE CUBBY_HD void run_in_local_arrays(const Model& model, const solve_job<T>& job) {
  constexpr u32 entries = Capacity::states == dynamic_length ? dynamic_length
                          : !Method::implicit                ? 0
                          : factor_entries_of<Model> != 0    ? factor_entries_of<Model>
                                                             : matrix_length(Capacity::states);
  with_local_states<T, Capacity, Method::stage_count, entries, Method::has_sensitivities>(
      solver_dimensions(model), shape_of<Method>(),
      run_schedule<Schedule, Method, Team, Capacity, Model, T>{model, job});
}

template <class Schedule, class Method, class Team = thread_team<unrolled::by_four>, class Model,
          class T, u32 Members>
CUBBY_DETAIL_INLINE CUBBY_HD void run_in_scratch(const Model& model, const solve_job<T>& job,
                                                 interleaved<T, Members> scratch) {
  run_schedule<Schedule, Method, Team, exact_capacity<Model>, Model, T>{model, job}(
      carve_states(scratch, solver_dimensions(model), shape_of<Method>()), nullptr);
}

#ifndef __CUDACC_RTC__

struct serial_schedule {
  template <class Integrator, class T>
  static CUBBY_HD void run(Integrator& member, const solve_job<T>& job) {
    for (std::size_t i = job.first; i < job.last; ++i) {
      if (member.is_due(i)) member.solve(i);
    }
  }
};

template <class Method, class Team = thread_team<unrolled::never>, class Model, class T>
void solve_on_cpu(const Model& model, const solve_job<T>& job) {
  if constexpr (may_take<Model, Method>(solver_route::interleaved)) {
    const local_array<T, dynamic_length> scratch(
        interleaved_length(solver_dimensions(model), shape_of<Method>()));
    run_in_scratch<serial_schedule, Method>(model, job, interleaved<T, 1>{scratch.items});
  } else {
    using local_capacity =
        std::conditional_t<has_constant_dimensions<Model> &&
                               may_take<Model, Method>(solver_route::thread),
                           typename capacity_for<Model, thread_capacity>::type, heap_capacity>;
    run_in_local_arrays<serial_schedule, Method, Team, local_capacity>(model, job);
  }
}

#endif

#ifdef __CUDACC__

/// Persistent threads: a team whose member has ended takes the next, so that a slow member does not
/// hold up its warp.
template <u32 Teams = warp_size>
struct persistent_schedule {
  template <class Integrator, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void run([[maybe_unused]] Integrator& member,
                                               [[maybe_unused]] const solve_job<T>& job) {
#ifdef __CUDA_ARCH__
    bool running = false;
    bool exhausted = false;
    for (;;) {
      const unsigned idle_lanes = __ballot_sync(full_mask, !running);
      if (exhausted && idle_lanes == full_mask) return;
      if (!exhausted && __popc(idle_lanes) >= min_idle_lanes) {
        const unsigned idle = idle_lanes >> (warp_size - Teams);
        const u64 wanted = __popc(idle);
        u64 first = lane_id() == 0 ? atomicAdd(job.next_member, wanted) : 0;
        first = job.first + __shfl_sync(full_mask, first, 0);
        exhausted = first + wanted >= job.last;
        const u64 index = first + __popc(idle & ((1U << lane_id() % Teams) - 1));
        if (!running && index < job.last && member.is_due(index)) {
          member.start(index);
          running = true;
        }
        __syncwarp();
      }
      if (running && !member.advance()) {
        member.finish();
        running = false;
      }
    }
#endif
  }
};

template <class T>
__device__ T* shared_arrays() {
  extern __shared__ double shared_doubles[];
  return reinterpret_cast<T*>(shared_doubles);
}

template <class Model, class Method>
inline constexpr bool may_take_thread = may_take<Model, Method>(solver_route::thread) ||
                                        may_take<Model, Method>(solver_route::interleaved);

template <class Method, class Model, class T>
__device__ CUBBY_DETAIL_INLINE void solve_thread_per_member(const Model& model,
                                                            const solve_job<T>& job) {
  if constexpr (may_take<Model, Method>(solver_route::interleaved)) {
    constexpr model_dimensions size = constant_dimensions<Model>();
    constexpr u32 members = members_per_warp(size, shape_of<Method>());
    if constexpr (members == warp_size) {
      const std::size_t length = interleaved_length(size, shape_of<Method>());
      T* const first = job.scratch + (grid_thread_rank() - lane_id()) * length + lane_id();
      run_in_scratch<persistent_schedule<>, Method>(model, job, interleaved<T, warp_size>{first});
    } else {
      run_in_scratch<persistent_schedule<members>, Method, lane_team<members>>(
          model, job, interleaved<T, members>{shared_arrays<T>() + threadIdx.x % members});
    }
  } else {
    run_in_local_arrays<persistent_schedule<>, Method, thread_team_for<Model>,
                        typename capacity_for<Model, thread_capacity>::type>(model, job);
  }
}

template <class Method, class Model, class T>
__device__ CUBBY_DETAIL_INLINE void solve_warp_per_member(const Model& model,
                                                          const solve_job<T>& job) {
  using system =
      ode_system<Model, Method, warp_team, typename capacity_for<Model, warp_capacity>::type, T*>;
  const model_dimensions size = solver_dimensions(model);
  state_arrays<T*> states = carve_states(shared_arrays<T>(), size, shape_of<Method>());
  // The second matrix is seldom used, so the events take its place, and it goes into scratch.
  T* const events = states.second_matrix;
  states.second_matrix =
      job.scratch + (size.has_mass ? std::size_t{blockIdx.x} * matrix_length(size.states) : 0);
  auto* const pivots = reinterpret_cast<u32*>(events + events_length(size));
  integrator<system> member(system{states, carve_events(events, size), pivots, model, job});
  persistent_schedule<1>::run(member, job);
}

template <class Method, class Model, class T>
__global__ void __launch_bounds__(solver_block_size, solver_blocks_per_sm)
    thread_per_member_kernel(const __grid_constant__ Model model,
                             const __grid_constant__ solve_job<T> job) {
  solve_thread_per_member<Method>(model, job);
}

template <class Method, class Model, class T>
__global__ void __launch_bounds__(warp_size)
    warp_per_member_kernel(const __grid_constant__ Model model,
                           const __grid_constant__ solve_job<T> job) {
  solve_warp_per_member<Method>(model, job);
}

#endif

}  // namespace cubby::detail::model
