// cubby_bench [Google Benchmark flags] [file.mtx ...]
#include <cstdio>
#include <filesystem>
#include <random>

#include <cubby/core/detail/runtime/executor.cuh>

#include "harness.cuh"

namespace bench {
namespace {

int failures = 0;
std::vector<std::string> files;

double median_of(int repeats, const action& prepare, const std::function<double()>& time_once) {
  std::vector<double> times;
  for (int i = 0; i <= repeats; ++i) {
    prepare();
    check(cudaStreamSynchronize(stream()));
    times.push_back(time_once());
  }
  std::sort(times.begin() + 1, times.end());  // The first run only warms up.
  return times[1 + repeats / 2];
}

template <class Space>
class metered final : public cubby::memory_resource<Space> {
 public:
  explicit metered(cubby::resource_ptr<Space> upstream) : upstream(std::move(upstream)) {}

  void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
    peak = std::max(peak, live_ += bytes);
    return upstream->allocate(bytes, stream);
  }

  void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
    live_ -= bytes;
    upstream->deallocate(memory, bytes, stream);
  }

  cubby::resource_ptr<Space> upstream;
  std::size_t peak = 0;

 private:
  std::atomic<std::size_t> live_{0};
};

/// Meters one of the default resources while it lives.
template <class Space>
class meter_on {
 public:
  explicit meter_on(cubby::resource_ptr<Space>& resource)
      : resource_(resource), meter_(std::make_shared<metered<Space>>(resource)) {
    resource = meter_;
  }
  meter_on(const meter_on&) = delete;
  meter_on& operator=(const meter_on&) = delete;
  ~meter_on() { resource_ = meter_->upstream; }

  [[nodiscard]] double peak() const { return static_cast<double>(meter_->peak); }

 private:
  cubby::resource_ptr<Space>& resource_;
  std::shared_ptr<metered<Space>> meter_;
};

void describe_machine() {
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0));
  benchmark::AddCustomContext("gpu", device.name);
  benchmark::AddCustomContext("cuda",
                              message(CUDART_VERSION / 1000, ".", CUDART_VERSION % 1000 / 10));
  benchmark::AddCustomContext("cores", message(cubby::detail::available_threads()));
}

}  // namespace

cudaStream_t stream() {
  static cudaStream_t created = cubby::detail::make_stream().release();
  return created;
}

u64 fresh_seed() {
  static std::mt19937_64 random(std::random_device{}());
  return random();
}

const std::vector<std::string>& matrix_files() { return files; }

double event_ms(const action& run, const action& prepare, int repeats) {
  cudaEvent_t start{};
  cudaEvent_t stop{};
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  const double median = median_of(repeats, prepare, [&] {
    check(cudaEventRecord(start, stream()));
    run();
    check(cudaEventRecord(stop, stream()));
    check(cudaEventSynchronize(stop));
    float elapsed = 0;
    check(cudaEventElapsedTime(&elapsed, start, stop));
    return elapsed;
  });
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  return median;
}

owned_graph captured(cudaStream_t on, const action& queue) {
  cudaGraph_t graph{};
  cudaGraphExec_t replay{};
  check(cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal));
  queue();
  check(cudaStreamEndCapture(on, &graph));
  check(cudaGraphInstantiate(&replay, graph));
  check(cudaGraphDestroy(graph));
  return owned_graph(replay);
}

double replay_ms(const action& run, const action& prepare) {
  const owned_graph graph = captured(stream(), run);
  return event_ms([&] { check(cudaGraphLaunch(graph.get(), stream())); }, prepare);
}

double wall_ms(const action& run, const action& prepare, int repeats) {
  return median_of(repeats, prepare, [&] {
    const auto start = std::chrono::steady_clock::now();
    run();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
  });
}

double copy_floor_ms(std::size_t bytes) {
  static const double ms_per_byte = [] {
    constexpr std::size_t count = 1 << 28;
    const auto from = generated<u64>(count, [] __device__(std::size_t i) { return mix(u64{i}); });
    buffer<u64> to(count, stream());
    return event_ms([&] { cubby::copy_async(from, to, stream()); }) / (2.0 * count * sizeof(u64));
  }();
  return ms_per_byte * static_cast<double>(bytes);
}

double peak_pool_bytes(const action& run) {
  const meter_on device(cubby::detail::device_context::of(cubby::detail::any_device).pool);
  run();
  return device.peak();
}

void add_case(const std::string& name, const std::function<results()>& measure) {
  const auto run = [measure](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) {
      try {
        const results measured = measure();
        for (const auto& [counter, value] : measured) state.counters[counter] = value;
        state.SetIterationTime(measured.at("cubby") / 1000);
      } catch (const std::exception& failure) {
        ++failures;
        state.SkipWithError(failure.what());
        break;
      }
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

void add_scaling_case(const std::string& name, const std::function<double(std::size_t)>& time_ms) {
  add_case("scale/" + name, [time_ms] {
    auto& context = cubby::detail::device_context::of(cubby::detail::any_device);
    copy_floor_ms(0);  // It allocates on its first call.
    results measured;
    for (const std::size_t factor : {1, 10}) {
      check(cudaStreamSynchronize(stream()));
      context.pool->release_unused();
      const meter_on device(context.pool);
      const meter_on pinned(context.pinned);
      measured[factor == 1 ? "usual" : "cubby"] = time_ms(factor);
      measured[factor == 1 ? "usual_bytes" : "bytes"] = device.peak() + pinned.peak();
    }
    return measured;
  });
}

}  // namespace bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  bench::files.assign(argv + 1, argv + argc);
  if (const char* folder = std::getenv("CUBBY_BENCH_MATRICES")) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      if (file.path().extension() == ".mtx") bench::files.push_back(file.path());
    }
  }
  std::sort(bench::files.begin(), bench::files.end());
  bench::describe_machine();

  bench::add_primitive_cases();
  bench::add_map_cases();
  bench::add_update_cases();
  bench::add_view_cases();
  bench::add_sweep_cases();
  bench::add_host_map_cases();
  bench::add_remap_cases();
  bench::add_join_cases();
  bench::add_grouping_cases();
  bench::add_geam_cases();
  bench::add_term_cases();
  bench::add_spmv_cases();
  bench::add_spmm_cases();
  bench::add_product_cases();
  bench::add_transpose_cases();
  bench::add_assembly_cases();
  bench::add_scaled_sparse_cases();
  bench::add_market_cases();
  bench::add_soa_cases();
  bench::add_event_cases();
  bench::add_reorder_cases();
  bench::add_model_cases();
  bench::add_solve_cases();
  bench::add_sharded_cases();
  bench::add_embedding_cases();
  bench::add_training_cases();
  bench::add_interface_cases();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return bench::failures == 0 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
