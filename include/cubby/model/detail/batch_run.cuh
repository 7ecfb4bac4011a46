// Runs one recipe for every system of a batch: a thread for each small one, a block for each large.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/parallel/staging.cuh>
#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/model/detail/recipes.cuh>
#include <cubby/model/detail/tuning.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail {

/// Each array holds the members' vectors one after another.
template <class T, class Model, class Recipe>
struct batch_job {
  Model model;
  Recipe recipe;
  std::size_t members;
  T* data;
  sparse::scalar<T> time;
  const T* u;
  const T* in;
  T* out;

  template <class Workspace>
  CUBBY_HD void run(std::size_t member, const model_dimensions& size, Workspace& work,
                    T* result) const {
    const recipe_lengths lengths = recipe.lengths(size);
    recipe(evaluation<T, Model, Workspace>{model, size, work, time.get(member),
                                           u + member * lengths.state, in + member * lengths.in,
                                           result});
  }

  /// Intermediates are not written back: every recipe makes those that it needs.
  CUBBY_HD void run_small(std::size_t member, const model_dimensions& size,
                          small_workspace<T>& work, T* result) const {
    const T* stored = data + member * size.data;
    work.each_datum(size.data, [&](u32 i) { work.data[i] = stored[i]; });
    run(member, size, work, result);
  }

  CUBBY_HD void run_large(std::size_t member, const model_dimensions& size, T* scratch,
                          u32 thread_id, u32 thread_dim) const {
    large_workspace<T> work(size, data + member * size.data, scratch, thread_id, thread_dim);
    run(member, size, work, out + member * recipe.lengths(size).out);
    work.sync();
  }
};

template <class T, class Model, class Recipe>
void run_on_threads(const executor& workers, const batch_job<T, Model, Recipe>& job) {
  const model_dimensions size = dimensions_of(job.model);
  const std::size_t scratch_length = large_workspace<T>::scratch_length(size);
  const std::size_t piece = ceil_div(host_piece_elements, scratch_length);
  workers.for_each_task(ceil_div(job.members, piece), [&](std::size_t task, std::size_t) {
    // Asked again, so that the compiler sees constant dimensions.
    const model_dimensions known = dimensions_of(job.model);
    const bool small = small_workspace<T>::holds(known);
    small_workspace<T> work{};
    std::vector<T> scratch(small ? 0 : scratch_length);
    for (std::size_t i = task * piece; i < min(job.members, (task + 1) * piece); ++i) {
      small ? job.run_small(i, known, work, job.out + i * job.recipe.lengths(known).out)
            : job.run_large(i, known, scratch.data(), 0, 1);
    }
  });
}

/// The launch for large systems. Each worker, a block or else a thread, has its own scratch.
struct large_launch {
  std::size_t blocks;
  unsigned threads;
  std::size_t workers;

  template <class Model>
  static large_launch of(const call<device_space>& call, const model_dimensions& size,
                         std::size_t members) {
    const std::size_t sms = call.context().multiprocessors;
    if constexpr (is_threaded<Model>) {
      const unsigned threads = round_up(min(size.states, max_system_threads), 32);
      const std::size_t blocks =
          min(members, sms * min(call.context().threads_per_multiprocessor / threads, 32));
      return {blocks, threads, blocks};
    } else {
      const std::size_t workers = min(members, sms * unshared_systems_per_sm);
      return {ceil_div(workers, unshared_block), unshared_block, workers};
    }
  }
};

#ifdef __CUDACC__

/// Results pass through shared memory, so that the block writes them as one run.
template <class T, class Model, class Recipe>
__global__ void __launch_bounds__(small_systems_block(0))
    small_systems_kernel(batch_job<T, Model, Recipe> job) {
  extern __shared__ double shared_results[];
  const model_dimensions size = dimensions_of(job.model);
  if (!small_workspace<T>::holds(size))
    return;  // Leaves no code for a model that never comes here.
  const u32 length = job.recipe.lengths(size).out;
  T* results = reinterpret_cast<T*>(shared_results);
  const std::size_t first = std::size_t{blockIdx.x} * blockDim.x;
  const auto count = static_cast<u32>(min(job.members - first, blockDim.x));
  small_workspace<T> work;
  if (threadIdx.x < count)
    job.run_small(first + threadIdx.x, size, work, results + threadIdx.x * length);
  __syncthreads();
  T* out = job.out + first * length;
  for (u32 i = threadIdx.x; i < count * length; i += blockDim.x) out[i] = results[i];
}

template <class T, class Model, class Recipe>
__global__ void __launch_bounds__(max_system_threads)
    large_systems_kernel(batch_job<T, Model, Recipe> job, T* scratch) {
  const model_dimensions size = dimensions_of(job.model);
  if (small_workspace<T>::holds(size)) return;
  constexpr bool shared = is_threaded<Model>;
  const std::size_t worker = shared ? blockIdx.x : grid_thread_rank();
  T* mine = scratch + worker * large_workspace<T>::scratch_length(size);
  for (std::size_t i = worker; i < job.members; i += shared ? gridDim.x : grid_size()) {
    job.run_large(i, size, mine, shared ? threadIdx.x : 0, shared ? blockDim.x : 1);
  }
}

template <class T, class Model, class Recipe>
void run_in_kernel(const call<device_space>& call, const batch_job<T, Model, Recipe>& job,
                   T* scratch) {
  const model_dimensions size = dimensions_of(job.model);
  if (!small_workspace<T>::holds(size)) {
    const auto shape = large_launch::of<Model>(call, size, job.members);
    return launch(call, large_systems_kernel<T, Model, Recipe>, {shape.blocks, shape.threads}, job,
                  scratch);
  }
  const std::size_t bytes = job.recipe.lengths(size).out * sizeof(T);
  const unsigned threads = small_systems_block(bytes);
  launch(call, small_systems_kernel<T, Model, Recipe>,
         {blocks_for(job.members, threads), threads, threads * bytes}, job);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(run_in_kernel)
#endif

/// Runs a job whose arrays are on the device with a model that is not, and waits.
template <class T, class Model, class Recipe>
void run_through_host(const call<device_space>& call, const executor& workers,
                      batch_job<T, Model, Recipe> job) {
  const recipe_lengths lengths = job.recipe.lengths(dimensions_of(job.model));
  const auto fetch = [&](const T*& array, std::size_t count) {
    host_staged copy(call, "an argument", byte_rows::flat(array, count * sizeof(T)));
    array = copy.row<T>();
    return copy;
  };
  const std::size_t times = job.time.stride == 0 ? 1 : job.members;
  const auto time = fetch(job.time.address, job.time.address == nullptr ? 0 : times);
  const auto u = fetch(job.u, job.members * lengths.state);
  const auto in = fetch(job.in, job.members * lengths.in);
  // The work arrays are the one result that stays on the host.
  auto results = staging_for<T>(call, job.out == job.data ? 0 : job.members * lengths.out);
  T* out = results.empty() ? job.out : std::exchange(job.out, results.data());
  call.wait();
  run_on_threads(workers, job);
  call.copy_bytes(out, results.data(), results.size() * sizeof(T));
  call.wait();
}

template <class T>
struct negate_scalar {
  sparse::scalar<T> given;
  T* negated;

  CUBBY_HD void operator()(std::size_t member) const { negated[member] = -given.get(member); }
};

}  // namespace cubby::detail
