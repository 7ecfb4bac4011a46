// Solves a range of members: in a CPU loop, with a GPU thread each, or with a warp each.
#pragma once

#include <cubby/model/detail/solve/integrator.cuh>
#include <cubby/model/detail/tuning.cuh>

namespace cubby::detail::model {

/// The largest models that get a thread for each member, and that get a warp.
using thread_capacity = capacity<16, 64, 16, 64>;
using warp_capacity = capacity<64, 256, 64, 256>;
/// With so many jumps, a warp's arrays still fit in 64 KiB.
inline constexpr u32 max_warp_jumps = 128;

template <class Model, class Otherwise, bool = has_constant_dimensions<Model>>
struct capacity_for
    : type_identity<
          capacity<Otherwise::states, Otherwise::outputs, Otherwise::stops + jumps_of<Model>,
                   Otherwise::data + data_per_jump * jumps_of<Model>>> {};
template <class Model, class Otherwise>
struct capacity_for<Model, Otherwise, true> : type_identity<exact_capacity<Model>> {};

/// Whether the model may need the thread-per-member kernel or, if `thread` is false, the
/// warp-per-member one.
template <class Model>
CUBBY_HD constexpr bool may_use_kernel(bool thread) {
  if constexpr (has_constant_dimensions<Model>) {
    constexpr model_dimensions size = constant_dimensions<Model>();
    return warp_capacity::fits(size) && thread_capacity::fits(size) == thread;
  } else {
    return true;
  }
}

/// Calls `Schedule::run(integrator, job)`. This and the schedules are structs because nvcc will not
/// inline so large a lambda, and the arrays would then stay in local memory.
template <class Schedule, class Method, class System, class Model, class T>
struct run_schedule {
  const Model& model;
  const solve_job<T>& job;

  CUBBY_DETAIL_INLINE CUBBY_HD void operator()(const solver_arrays<T>& arrays) const {
    integrator<Method, System> member(System{arrays, model, job});
    Schedule::run(member, job);
  }
};

template <class Schedule, class Method, class Capacity, class Team, class Model, class T>
CUBBY_DETAIL_INLINE CUBBY_HD void run_in_local_arrays(const Model& model, const solve_job<T>& job) {
  with_local_arrays<T, Capacity>(
      solver_dimensions(model), Method::implicit,
      run_schedule<Schedule, Method, ode_system<Model, Team, Capacity, is_scheduled<Method>>, Model,
                   T>{model, job});
}

#ifndef __CUDACC_RTC__

struct serial_schedule {
  template <class Integrator, class T>
  static CUBBY_HD void run(Integrator& member, const solve_job<T>& job) {
    for (std::size_t i = job.first; i < job.last; ++i) member.solve(i);
  }
};

template <class Method, class Team = thread_team<false>, class Model, class T>
void solve_on_cpu(const Model& model, const solve_job<T>& job) {
  using local_capacity =
      std::conditional_t<has_constant_dimensions<Model> && may_use_kernel<Model>(true),
                         typename capacity_for<Model, thread_capacity>::type, heap_capacity>;
  run_in_local_arrays<serial_schedule, Method, local_capacity, Team>(model, job);
}

#endif

#ifdef __CUDACC__

/// Persistent threads: a lane whose member has ended takes the next, so that a slow member does not
/// hold up its warp.
struct persistent_schedule {
  template <class Integrator, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void run([[maybe_unused]] Integrator& member,
                                               [[maybe_unused]] const solve_job<T>& job) {
#ifdef __CUDA_ARCH__
    bool running = false;
    bool exhausted = false;
    for (;;) {
      const unsigned idle = __ballot_sync(full_mask, !running);
      if (exhausted && idle == full_mask) return;
      if (!exhausted && __popc(idle) >= min_idle_lanes) {
        const u64 wanted = __popc(idle);
        u64 first = lane_id() == 0 ? atomicAdd(job.next_member, wanted) : 0;
        first = job.first + __shfl_sync(full_mask, first, 0);
        exhausted = first + wanted >= job.last;
        const u64 index = first + __popc(idle & lanemask_lt());
        if (!running && index < job.last) {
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

template <class Method, class Model, class T>
__device__ CUBBY_DETAIL_INLINE void solve_thread_per_member(const Model& model,
                                                            const solve_job<T>& job) {
  using local_capacity = typename capacity_for<Model, thread_capacity>::type;
  run_in_local_arrays<persistent_schedule, Method, local_capacity, thread_team_for<Model>>(model,
                                                                                           job);
}

template <class Method, class Model, class T>
__device__ CUBBY_DETAIL_INLINE void solve_warp_per_member(const Model& model,
                                                          const solve_job<T>& job) {
  extern __shared__ double shared_arrays[];
  using system_type =
      ode_system<Model, warp_team, typename capacity_for<Model, warp_capacity>::type,
                 is_scheduled<Method>>;
  const model_dimensions size = solver_dimensions(model);
  const std::size_t scratch =
      size.has_mass ? std::size_t{blockIdx.x} * matrix_length(size.states) : 0;
  const system_type system{carve_arrays(reinterpret_cast<T*>(shared_arrays), size, Method::implicit,
                                        is_scheduled<Method>, job.scratch_matrices + scratch),
                           model, job};
  integrator<Method, system_type> member(system);
  for (;;) {
    const u64 ticket = threadIdx.x == 0 ? atomicAdd(job.next_member, u64{1}) : 0;
    const u64 index = job.first + __shfl_sync(full_mask, ticket, 0);
    if (index >= job.last) return;
    member.solve(index);
  }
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
