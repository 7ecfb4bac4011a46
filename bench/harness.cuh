// A benchmark here is one case: it times cubby, its peers and the hardware's limit on the same
// data, checks the results, and reports each median as a counter in milliseconds.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>

#include <cubby/core.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/functional.cuh>

namespace bench {

using cubby::buffer;
using cubby::detail::message;
using cubby::detail::mix;
using cubby::detail::u32;
using cubby::detail::u64;
using action = std::function<void()>;

cudaStream_t stream();

/// A new seed on each call, and in each run.
u64 fresh_seed();

/// The Matrix Market files named on the command line or in CUBBY_BENCH_MATRICES.
const std::vector<std::string>& matrix_files();

inline void check(cudaError_t status) { cubby::detail::check(status, "a benchmark's CUDA call"); }

inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("wrong result: " + what);
}

/// The median time of `run` between CUDA events, after a warm-up. `prepare` is not timed.
double event_ms(const action& run, const action& prepare = [] {}, int repeats = 7);

struct graph_deleter {
  void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
};
using owned_graph = std::unique_ptr<CUgraphExec_st, graph_deleter>;

/// The graph of what `queue` puts on the stream.
owned_graph captured(cudaStream_t on, const action& queue);

/// `event_ms` for replays of a graph that `run` is captured in.
double replay_ms(const action& run, const action& prepare);

/// `event_ms` by the wall clock, for a `run` that waits for its work.
double wall_ms(const action& run, const action& prepare = [] {}, int repeats = 201);

/// The time that a device copy takes to move `bytes`, reads and writes together.
double copy_floor_ms(std::size_t bytes);

/// The most device memory that `run` takes from the default resource at once.
double peak_pool_bytes(const action& run);

/// Counter names and values. "cubby" is also reported as the benchmark's own time.
using results = std::map<std::string, double>;

void add_case(const std::string& name, const std::function<results()>& measure);

/// Runs `time_ms(1)` and `time_ms(10)`, and notes the most device and pinned memory that each
/// holds.
void add_scaling_case(const std::string& name, const std::function<double(std::size_t)>& time_ms);

template <class Function>
void for_each_index(std::size_t count, const Function& function) {
  const cubby::detail::call<cubby::device_space> call("bench", cubby::detail::any_device, stream());
  cubby::detail::for_each_index(call, count, function);
}

template <class T, class Function>
struct store_result {
  T* out;
  Function function;
  __device__ void operator()(std::size_t i) const { out[i] = function(i); }
};

template <class T, class Function>
void generate(buffer<T>& out, const Function& function) {
  for_each_index(out.size(), store_result<T, Function>{out.data(), function});
}

template <class T, class Function>
buffer<T> generated(std::size_t count, const Function& function) {
  buffer<T> out(count, stream());
  generate(out, function);
  return out;
}

template <class Predicate>
struct flag_failure {
  int* failed;
  Predicate holds;
  __device__ void operator()(std::size_t i) const {
    if (!holds(i)) *failed = 1;
  }
};

template <class Predicate>
void require_all(std::size_t count, const Predicate& holds, const std::string& what) {
  auto failed = cubby::to_device(std::vector<int>{0}, stream());
  for_each_index(count, flag_failure<Predicate>{failed.data(), holds});
  require(cubby::to_host(failed, stream())[0] == 0, what);
}

template <class T>
void require_equal(const T* a, const T* b, std::size_t count, const std::string& what) {
  require_all(count, [=] __device__(std::size_t i) { return a[i] == b[i]; }, what);
}

/// Uniform in (0, 1).
__host__ __device__ inline double uniform(u64 seed, u64 i) {
  return (static_cast<double>(mix(seed + i * 0x9e3779b97f4a7c15ULL) >> 12) + 0.5) * 0x1p-52;
}

void add_primitive_cases();
void add_map_cases();
void add_update_cases();
void add_view_cases();
void add_sweep_cases();
void add_host_map_cases();
void add_remap_cases();
void add_join_cases();
void add_grouping_cases();
void add_geam_cases();
void add_term_cases();
void add_spmv_cases();
void add_spmm_cases();
void add_product_cases();
void add_transpose_cases();
void add_assembly_cases();
void add_scaled_sparse_cases();
void add_market_cases();
void add_soa_cases();
void add_event_cases();
void add_reorder_cases();
void add_embedding_cases();
void add_training_cases();
void add_model_cases();
void add_solve_cases();
void add_sharded_cases();
void add_interface_cases();

}  // namespace bench
