// Distributes the members over CPU threads or a kernel, in a second pass too if any was deferred.
#pragma once

#include <chrono>
#include <thread>
#include <vector>

#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/model/detail/solve/kernels.cuh>
#include <cubby/model/solution.cuh>

namespace cubby::detail::model {

/// Calls `solve_chunk(job)` on several threads, each time for a chunk of the members.
template <class T, class Solve>
void run_members(const call<host_space>&, const solve_job<T>& job, const model_dimensions& size,
                 const solve_options& options, const Solve& solve_chunk) {
  const executor workers(options.threads);
  const std::size_t chunk = clamp(job.last / (workers.threads() * 64), 1, host_members_per_task);
  const auto caller = std::this_thread::get_id();
  std::atomic<std::size_t> done{0};
  workers.for_each_task(ceil_div(job.last, chunk), [&](std::size_t task, std::size_t) {
    u64 deferred_members = 0;
    solve_job<T> some = job;
    some.first = task * chunk;
    some.last = min(job.last, some.first + chunk);
    some.deferred_members = &deferred_members;
    std::vector<T> tangents(tangents_length(size, shape_of(options.method, job), job.chosen_count));
    some.tangent_memory = tangents.data();
    solve_chunk(some);
    if (deferred_members != 0) {
      std::vector<T> memory(pivoting_length(size));
      some.pivoting_memory = memory.data();
      solve_chunk(some);
    }
    const std::size_t ended = done += some.last - some.first;
    if (options.progress && ended != job.last && std::this_thread::get_id() == caller) {
      options.progress(ended);
    }
  });
}

#ifdef __CUDACC__

/// The grid of a solver's kernel, and the elements of `scratch` and `event_memory` for each block.
struct solver_grid {
  launch_shape shape;
  std::size_t scratch_length;
  std::size_t events_length;
  std::size_t members_per_block;
};

/// As many of `blocks` as have room for `length` elements each, and at least one.
template <class T>
std::size_t blocks_with_scratch(std::size_t blocks, std::size_t length) {
  return length == 0 ? blocks : min(blocks, max(solver_scratch_bytes / (length * sizeof(T)), 1));
}

/// The kernels are persistent, so this has no more blocks than might be resident at once.
template <class T>
solver_grid grid_for(const device_properties& gpu, const model_dimensions& size,
                     const method_shape& method, std::size_t members) {
  const solver_route route = route_of(size, method.implicit);
  const auto in_shared_memory = [&](std::size_t per_warp, std::size_t length) -> launch_shape {
    const std::size_t bytes = per_warp * length * sizeof(T);
    const std::size_t per_sm = min(ceil_div(gpu.shared_bytes_per_block, bytes), 32);
    return {min(ceil_div(members, per_warp), gpu.multiprocessors * per_sm), warp_size, bytes};
  };
  if (route == solver_route::warp) {
    return {in_shared_memory(1, shared_length(size, method)),
            size.has_mass ? matrix_length(size.states) : 0, 0, 1};
  }
  if (const std::size_t per_warp = members_per_warp(size, method);
      route == solver_route::interleaved && per_warp != warp_size) {
    return {in_shared_memory(per_warp, interleaved_length(size, method)), 0,
            per_warp * events_length(size), per_warp};
  }
  constexpr std::size_t threads = solver_block_size;
  const std::size_t states =
      route == solver_route::interleaved ? threads * interleaved_length(size, method) : 0;
  const std::size_t events = size.jumps > max_local_jumps ? threads * events_length(size) : 0;
  const std::size_t resident = states + events == 0 ? gpu.resident_threads() / threads
                                                    : gpu.multiprocessors * solver_blocks_per_sm;
  const std::size_t blocks = min(ceil_div(members, threads), resident);
  return {{blocks_with_scratch<T>(blocks, states + events), solver_block_size},
          states,
          events,
          threads};
}

/// Until the kernel ends, reads from another stream how many members have ended. If `progress`
/// throws, the kernel takes no more.
template <class T>
void report_progress(const call<device_space>& call, const solve_job<T>& job,
                     const std::function<void(std::size_t)>& progress) {
  const owned_stream side = make_stream();
  const auto copy = [&](u64* to, const u64* from) {
    check(cudaMemcpyAsync(to, from, sizeof(u64), cudaMemcpyDefault, side.get()), call.name());
    check(cudaStreamSynchronize(side.get()), call.name());
  };
  const u64 members = job.last;
  for (u64 reported = 0; clear_error(cudaStreamQuery(call.stream())) == cudaErrorNotReady;) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    u64 ended = 0;
    copy(&ended, job.ended_members);
    if (ended <= reported + members / 100 || ended == members) continue;
    reported = ended;
    try {
      progress(ended);
    } catch (...) {
      copy(job.next_member, &members);
      call.wait();
      throw;
    }
  }
}

/// Calls `launch_pass(shape, job)` for each pass.
template <class T, class Launch>
void run_members(const call<device_space>& call, solve_job<T> job, const model_dimensions& size,
                 const solve_options& options, const Launch& launch_pass) {
  const method_shape method = shape_of(options.method, job);
  solver_grid grid = grid_for<T>(call.context(), size, method, job.last);
  const std::size_t tangents =
      grid.members_per_block * tangents_length(size, method, job.chosen_count);
  grid.shape.blocks = blocks_with_scratch<T>(grid.shape.blocks, tangents);
  auto tangent_memory = allocate<T>(call, grid.shape.blocks * tangents, nullptr);
  job.tangent_memory = tangent_memory.data();
  auto scratch = allocate<T>(call, grid.shape.blocks * grid.scratch_length, nullptr);
  auto event_memory = allocate<T>(call, grid.shape.blocks * grid.events_length, nullptr);
  auto counters = allocate<u64>(call, 3, nullptr);
  job.scratch = scratch.data();
  job.event_memory = event_memory.data();
  job.next_member = counters.data();
  job.deferred_members = counters.data() + 1;
  job.ended_members = options.progress ? counters.data() + 2 : nullptr;
  const auto run_pass = [&](std::size_t counters_to_clear) {
    call.fill_bytes(counters.data(), 0, counters_to_clear * sizeof(u64));
    // The other stream must not see the counters before they are cleared.
    if (options.progress) call.wait();
    launch_pass(grid.shape, job);
    if (options.progress) report_progress(call, job, options.progress);
  };

  run_pass(3);
  const bool may_defer = method.implicit && size.factor_entries != 0;
  if (!may_defer) return call.wait();
  const std::size_t left = call.read(job.deferred_members);
  if (left == 0) return;

  const std::size_t length = grid.members_per_block * pivoting_length(size);
  grid.shape.blocks = blocks_with_scratch<T>(
      min(grid.shape.blocks, ceil_div(2 * left, grid.members_per_block)), length);
  auto memory = allocate<T>(call, grid.shape.blocks * length, nullptr);
  job.pivoting_memory = memory.data();
  run_pass(1);
  call.wait();
}

#else
CUBBY_DETAIL_NEEDS_NVCC(run_members)
#endif

}  // namespace cubby::detail::model
