// Runs one call sequence for every member of a batch: a thread for each small system, and a block
// for each large one.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/parallel/staging.cuh>
#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/model/detail/call_sequences.cuh>
#include <cubby/model/detail/tuning.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail::model {

/// Each array holds the members' vectors one after another.
template <class T, class Model, class Sequence>
struct batch_job {
  Model model;
  Sequence sequence;
  std::size_t members;
  T* data;
  sparse::scalar<T> time;
  const T* u;
  const T* in;
  T* out;

  template <class Workspace>
  CUBBY_HD void run(std::size_t member, const model_dimensions& size, Workspace& work,
                    T* result) const {
    const sequence_lengths lengths = sequence.lengths(size);
    sequence(evaluation<T, Model, Workspace>{model, size, work, time.get(member),
                                             u + member * lengths.state, in + member * lengths.in,
                                             result});
  }

  /// `data` is not written back, since every sequence recomputes the intermediates that it needs.
  CUBBY_HD void run_small(std::size_t member, const model_dimensions& size,
                          small_workspace<T>& work, T* result) const {
    const T* stored = data + member * size.data;
    work.each_data(size.data, [&](u32 i) { work.data[i] = stored[i]; });
    run(member, size, work, result);
  }

  CUBBY_HD void run_large(std::size_t member, const model_dimensions& size, T* scratch,
                          u32 thread_id, u32 thread_dim) const {
    large_workspace<T> work(size, data + member * size.data, scratch, thread_id, thread_dim);
    run(member, size, work, out + member * sequence.lengths(size).out);
    work.sync();
  }
};

template <class T, class Model, class Sequence>
void run_on_threads(const executor& workers, const batch_job<T, Model, Sequence>& job) {
  const model_dimensions size = dimensions_of(job.model);
  const std::size_t scratch_length = large_workspace<T>::scratch_length(size);
  const std::size_t chunk = ceil_div(host_elements_per_task, scratch_length);
  workers.for_each_task(ceil_div(job.members, chunk), [&](std::size_t task, std::size_t) {
    // Read again here, so that the compiler sees constant dimensions.
    const model_dimensions known = dimensions_of(job.model);
    const bool small = small_workspace<T>::fits(known);
    small_workspace<T> work{};
    std::vector<T> scratch(small ? 0 : scratch_length);
    for (std::size_t i = task * chunk; i < min(job.members, (task + 1) * chunk); ++i) {
      small ? job.run_small(i, known, work, job.out + i * job.sequence.lengths(known).out)
            : job.run_large(i, known, scratch.data(), 0, 1);
    }
  });
}

/// The launch shape for large systems. Each worker has its own scratch, and is a block if the model
/// is threaded, or else a thread.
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
      const std::size_t workers = min(members, sms * unthreaded_systems_per_sm);
      return {ceil_div(workers, unthreaded_block_size), unthreaded_block_size, workers};
    }
  }
};

#ifdef __CUDACC__

/// Results are staged in shared memory, so that the block's stores coalesce.
template <class T, class Model, class Sequence>
__global__ void __launch_bounds__(small_systems_block_size(0))
    small_systems_kernel(batch_job<T, Model, Sequence> job) {
  extern __shared__ double shared_results[];
  const model_dimensions size = dimensions_of(job.model);
  if (!small_workspace<T>::fits(size))
    return;  // With constant dimensions, the rest then compiles away.
  const u32 length = job.sequence.lengths(size).out;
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

template <class T, class Model, class Sequence>
__global__ void __launch_bounds__(max_system_threads)
    large_systems_kernel(batch_job<T, Model, Sequence> job, T* scratch) {
  const model_dimensions size = dimensions_of(job.model);
  if (small_workspace<T>::fits(size)) return;
  constexpr bool threaded = is_threaded<Model>;
  const std::size_t worker = threaded ? blockIdx.x : grid_thread_rank();
  T* own_scratch = scratch + worker * large_workspace<T>::scratch_length(size);
  for (std::size_t i = worker; i < job.members; i += threaded ? gridDim.x : grid_size()) {
    job.run_large(i, size, own_scratch, threaded ? threadIdx.x : 0, threaded ? blockDim.x : 1);
  }
}

template <class T, class Model, class Sequence>
void run_in_kernel(const call<device_space>& call, const batch_job<T, Model, Sequence>& job,
                   T* scratch) {
  const model_dimensions size = dimensions_of(job.model);
  if (!small_workspace<T>::fits(size)) {
    const auto shape = large_launch::of<Model>(call, size, job.members);
    return launch(call, large_systems_kernel<T, Model, Sequence>, {shape.blocks, shape.threads},
                  job, scratch);
  }
  const std::size_t bytes = job.sequence.lengths(size).out * sizeof(T);
  const unsigned threads = small_systems_block_size(bytes);
  launch(call, small_systems_kernel<T, Model, Sequence>,
         {blocks_for(job.members, threads), threads, threads * bytes}, job);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(run_in_kernel)
#endif

/// Runs an external model on device arrays: downloads the arguments, runs on the CPU, uploads the
/// results, and waits.
template <class T, class Model, class Sequence>
void run_through_host(const call<device_space>& call, const executor& workers,
                      batch_job<T, Model, Sequence> job) {
  const sequence_lengths lengths = job.sequence.lengths(dimensions_of(job.model));
  const auto fetch = [&](const T*& array, std::size_t count) {
    host_staged copy(call, "an argument", byte_rows::flat(array, count * sizeof(T)));
    array = copy.row<T>();
    return copy;
  };
  const std::size_t times = job.time.stride == 0 ? 1 : job.members;
  const auto time = fetch(job.time.address, job.time.address == nullptr ? 0 : times);
  const auto u = fetch(job.u, job.members * lengths.state);
  const auto in = fetch(job.in, job.members * lengths.in);
  // `load_inputs` writes `data`, which is on the host already.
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

}  // namespace cubby::detail::model
