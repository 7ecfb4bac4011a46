// What the examples share: choosing a space, checking and timing.
#pragma once

#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <type_traits>

#include <cubby/core.cuh>

namespace example {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

inline void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("wrong result: ") + what);
}

template <class Space>
inline constexpr bool on_gpu = std::is_same_v<Space, cubby::device_space>;

/// Calls `run(Space{})` for the GPU if there is one, says which it was, and reports any error.
/// cubby never falls back by itself.
template <class Run>
int run_in_best_space(const Run& run) try {
  if (cubby::device_available()) {
    cudaDeviceProp device{};
    check(cudaGetDeviceProperties(&device, 0));
    std::fprintf(stderr, "Running on the GPU: %s\n", device.name);
    run(cubby::device_space{});
  } else {
    std::fprintf(stderr, "No GPU was found, so this runs on the CPU, in the host space.\n");
    run(cubby::host_space{});
  }
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "error: %s\n", failure.what());
  return 1;
}

class stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(clock::now() - start_).count();
  }

 private:
  using clock = std::chrono::steady_clock;
  clock::time_point start_ = clock::now();
};

}  // namespace example
