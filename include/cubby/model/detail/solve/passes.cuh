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
    u32 any_deferred = 0;
    solve_job<T> some = job;
    some.first = task * chunk;
    some.last = min(job.last, some.first + chunk);
    some.any_deferred = &any_deferred;
    solve_chunk(some);
    if (any_deferred != 0) {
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

/// The grid of a solver's kernel, and the elements of `solve_job::scratch` for each block.
struct solver_grid {
  launch_shape shape;
  std::size_t scratch_length;
};

/// As many of `blocks` as have room for `length` elements each, and at least one.
template <class T>
std::size_t blocks_with_scratch(std::size_t blocks, std::size_t length) {
  return min(blocks, max(solver_scratch_bytes / (length * sizeof(T)), 1));
}

/// The kernels are persistent, so this has only the blocks that can be resident at once.
template <class T>
solver_grid grid_for(const device_properties& gpu, const model_dimensions& size,
                     const method_shape& method, std::size_t members) {
  const solver_route route = route_of(size, method.implicit);
  if (route == solver_route::warp) {
    const std::size_t bytes = shared_length(size, method) * sizeof(T);
    const std::size_t per_sm = min(ceil_div(gpu.shared_bytes_per_block, bytes), 32);
    return {{min(members, gpu.multiprocessors * per_sm), warp_size, bytes},
            size.has_mass ? matrix_length(size.states) : 0};
  }
  const std::size_t blocks = ceil_div(members, solver_block_size);
  if (route == solver_route::thread) {
    return {{min(blocks, gpu.resident_threads() / solver_block_size), solver_block_size}, 0};
  }
  const std::size_t length = std::size_t{solver_block_size} * interleaved_length(size, method);
  const std::size_t resident = min(blocks, gpu.multiprocessors * solver_blocks_per_sm);
  return {{blocks_with_scratch<T>(resident, length), solver_block_size}, length};
}

/// Until the kernel ends, reads from another stream how many members it has taken, of which all but
/// `concurrent` have ended. If `progress` throws, the kernel takes no more.
inline void report_progress(const call<device_space>& call, u64* next_member, std::size_t members,
                            std::size_t concurrent,
                            const std::function<void(std::size_t)>& progress) {
  const owned_stream side = make_stream();
  const auto copy = [&](u64* to, const u64* from) {
    check(cudaMemcpyAsync(to, from, sizeof(u64), cudaMemcpyDefault, side.get()), call.name());
    check(cudaStreamSynchronize(side.get()), call.name());
  };
  for (u64 reported = 0; clear_error(cudaStreamQuery(call.stream())) == cudaErrorNotReady;) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    u64 taken = 0;
    copy(&taken, next_member);
    taken = min(taken, members);
    if (taken <= concurrent + reported + members / 100) continue;
    try {
      progress(reported = taken - concurrent);
    } catch (...) {
      taken = members;
      copy(next_member, &taken);
      call.wait();
      throw;
    }
  }
}

/// Calls `launch_pass(shape, job)` for each pass.
template <class T, class Launch>
void run_members(const call<device_space>& call, solve_job<T> job, const model_dimensions& size,
                 const solve_options& options, const Launch& launch_pass) {
  const method_shape method = shape_of(options.method, job.doses != nullptr);
  auto [shape, scratch_length] = grid_for<T>(call.context(), size, method, job.last);
  auto scratch = allocate<T>(call, shape.blocks * scratch_length, nullptr);
  auto counters = allocate<u64>(call, 2, nullptr);
  job.scratch = scratch.data();
  job.next_member = counters.data();
  job.any_deferred = reinterpret_cast<u32*>(counters.data() + 1);

  call.fill_bytes(counters.data(), 0, 2 * sizeof(u64));
  if (options.progress) call.wait();
  launch_pass(shape, job);
  if (options.progress) {
    const std::size_t concurrent = shape.blocks * (shape.shared_bytes == 0 ? shape.threads : 1);
    report_progress(call, job.next_member, job.last, concurrent, options.progress);
  }
  const bool may_defer = method.implicit && size.factor_entries != 0;
  if (!may_defer) return call.wait();
  if (call.read(job.any_deferred) == 0) return;

  const std::size_t length = shape.threads * pivoting_length(size);
  shape.blocks = blocks_with_scratch<T>(shape.blocks, length);
  auto memory = allocate<T>(call, shape.blocks * length, nullptr);
  job.pivoting_memory = memory.data();
  call.fill_bytes(job.next_member, 0, sizeof(u64));
  launch_pass(shape, job);
  call.wait();
}

#else
CUBBY_DETAIL_NEEDS_NVCC(run_members)
#endif

}  // namespace cubby::detail::model
