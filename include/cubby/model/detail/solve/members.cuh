// Solves a range of members: on a CPU thread, by a GPU thread each, or by a warp each.
#pragma once

#include <cubby/model/detail/solve/integrator.cuh>
#include <cubby/model/detail/tuning.cuh>

namespace cubby::detail {

/// The most that one GPU thread takes on, and the most that a warp does.
using thread_room = room<16, 64, 16, 64>;
using warp_room = room<64, 256, 64, 256>;

template <class Model, class Otherwise, bool = has_constant_dimensions<Model>>
struct room_for : type_identity<Otherwise> {};
template <class Model, class Otherwise>
struct room_for<Model, Otherwise, true> : type_identity<exact_room<Model>> {};

/// Whether a GPU may have to solve the model by a thread, or else by a warp.
template <class Model>
CUBBY_HD constexpr bool may_run_by(bool thread) {
  if constexpr (has_constant_dimensions<Model>) {
    constexpr model_dimensions size = constant_dimensions<Model>();
    return warp_room::holds(size) && thread_room::holds(size) == thread;
  } else {
    return true;
  }
}

/// Calls `Schedule::run(integrator, job)`. These are structs because nvcc will not inline so large
/// a lambda, and the arrays would then stay in memory.
template <class Schedule, class Method, class System, class Model, class T>
struct scheduled {
  const Model& model;
  const solve_job<T>& job;

  CUBBY_DETAIL_INLINE CUBBY_HD void operator()(const solver_arrays<T>& arrays) const {
    integrator<Method, System> member(System{arrays, model, job});
    Schedule::run(member, job);
  }
};

template <class Schedule, class Method, class Room, class Team, class Model, class T>
CUBBY_DETAIL_INLINE CUBBY_HD void run_in_own_arrays(const Model& model, const solve_job<T>& job) {
  with_own_arrays<T, Room>(
      solver_dimensions(model), Method::implicit,
      scheduled<Schedule, Method, ode_system<Model, Team, Room>, Model, T>{model, job});
}

#ifndef __CUDACC_RTC__

struct in_order {
  template <class Integrator, class T>
  static CUBBY_HD void run(Integrator& member, const solve_job<T>& job) {
    for (std::size_t i = job.first; i < job.last; ++i) member.solve(i);
  }
};

template <class Method, class Team = lone_thread<false>, class Model, class T>
void solve_on_cpu(const Model& model, const solve_job<T>& job) {
  using own_room = std::conditional_t<may_run_by<Model>(true),
                                      typename room_for<Model, heap_room>::type, heap_room>;
  run_in_own_arrays<in_order, Method, own_room, Team>(model, job);
}

#endif

#ifdef __CUDACC__

/// A thread whose member has ended takes another, so that a slow member holds up only itself.
struct refilling_lanes {
  template <class Integrator, class T>
  static CUBBY_DETAIL_INLINE CUBBY_HD void run([[maybe_unused]] Integrator& member,
                                               [[maybe_unused]] const solve_job<T>& job) {
#ifdef __CUDA_ARCH__
    bool running = false;
    bool all_taken = false;
    for (;;) {
      const unsigned idle = __ballot_sync(full_mask, !running);
      if (all_taken && idle == full_mask) return;
      if (!all_taken && __popc(idle) >= lanes_to_refill) {
        const u64 wanted = __popc(idle);
        u64 first = lane_id() == 0 ? atomicAdd(job.taken, wanted) : 0;
        first = job.first + __shfl_sync(full_mask, first, 0);
        all_taken = first + wanted >= job.last;
        const u64 mine = first + __popc(idle & lanemask_lt());
        if (!running && mine < job.last) {
          member.start(mine);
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
__device__ CUBBY_DETAIL_INLINE void solve_by_threads(const Model& model, const solve_job<T>& job) {
  using own_room = typename room_for<Model, thread_room>::type;
  run_in_own_arrays<refilling_lanes, Method, own_room, thread_for<Model>>(model, job);
}

template <class Method, class Model, class T>
__device__ CUBBY_DETAIL_INLINE void solve_by_warps(const Model& model, const solve_job<T>& job) {
  extern __shared__ double shared_arrays[];
  using system_type = ode_system<Model, whole_warp, typename room_for<Model, warp_room>::type>;
  const model_dimensions size = solver_dimensions(model);
  const std::size_t spare =
      size.has_mass ? std::size_t{blockIdx.x} * matrix_length(size.states) : 0;
  const system_type system{cut_arrays(reinterpret_cast<T*>(shared_arrays), size, Method::implicit,
                                      job.spare_matrices + spare),
                           model, job};
  integrator<Method, system_type> member(system);
  for (;;) {
    const u64 taken = threadIdx.x == 0 ? atomicAdd(job.taken, u64{1}) : 0;
    const u64 mine = job.first + __shfl_sync(full_mask, taken, 0);
    if (mine >= job.last) return;
    member.solve(mine);
  }
}

template <class Method, class Model, class T>
__global__ void __launch_bounds__(solver_block, solver_blocks_per_sm)
    solve_by_threads_kernel(const __grid_constant__ Model model,
                            const __grid_constant__ solve_job<T> job) {
  solve_by_threads<Method>(model, job);
}

template <class Method, class Model, class T>
__global__ void __launch_bounds__(warp_size)
    solve_by_warps_kernel(const __grid_constant__ Model model,
                          const __grid_constant__ solve_job<T> job) {
  solve_by_warps<Method>(model, job);
}

#endif

}  // namespace cubby::detail
