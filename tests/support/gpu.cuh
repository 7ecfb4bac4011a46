// Tools for tests of stream behaviour. They do not need Catch2.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

#include <cubby/core.cuh>

namespace test {

inline bool gpu_required() {
  const char* setting = std::getenv("CUBBY_REQUIRE_GPU");
  return setting != nullptr && std::string_view(setting) == "1";
}

#ifdef __CUDACC__

inline void cuda_ok(cudaError_t status) { cubby::detail::check(status, "a test's CUDA call"); }

template <class Flag>
__global__ void wait_for_flag(volatile Flag* flags) {
  constexpr long long patience = 20'000'000'000;  // Cycles, so that a broken test cannot hang.
  for (const long long start = clock64(); flags[0] == 0;) {
    if (clock64() - start > patience) break;
  }
  flags[1] = 1;
}

/// Holds a stream up until `open`. Warm calls up first: loading a kernel can wait for the device.
class gate {
 public:
  explicit gate(cudaStream_t stream)
      : stream_(stream), flags_(2, cubby::pinned_resource(), stream) {
    flags_[0] = flags_[1] = 0;
    wait_for_flag<<<1, 1, 0, stream>>>(flags_.data());
    cuda_ok(cudaGetLastError());
  }
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;
  ~gate() {
    open();
    cudaStreamSynchronize(stream_);
  }

  void open() { __atomic_store_n(flags_.data(), 1, __ATOMIC_RELEASE); }
  [[nodiscard]] bool holding() const {
    return __atomic_load_n(flags_.data() + 1, __ATOMIC_ACQUIRE) == 0;
  }

 private:
  cudaStream_t stream_;
  cubby::host_buffer<int> flags_;
};

/// Captures what `record` queues. The constructor throws if the capture was invalidated.
class graph {
 public:
  template <class Record>
  graph(cudaStream_t stream, const Record& record) : stream_(stream) {
    cuda_ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    try {
      record();
    } catch (...) {
      cudaStreamEndCapture(stream, &graph_);
      throw;
    }
    cuda_ok(cudaStreamEndCapture(stream, &graph_));
    cuda_ok(cudaGraphInstantiate(&runnable_, graph_));
  }
  graph(const graph&) = delete;
  graph& operator=(const graph&) = delete;
  ~graph() {
    cudaGraphExecDestroy(runnable_);
    cudaGraphDestroy(graph_);
  }

  void launch() const { cuda_ok(cudaGraphLaunch(runnable_, stream_)); }

  void replay() const {
    launch();
    cuda_ok(cudaStreamSynchronize(stream_));
  }

  [[nodiscard]] std::size_t nodes() const {
    std::size_t count = 0;
    cuda_ok(cudaGraphGetNodes(graph_, nullptr, &count));
    return count;
  }

  [[nodiscard]] bool allocates() const {
    std::size_t count = nodes();
    std::vector<cudaGraphNode_t> all(count);
    cuda_ok(cudaGraphGetNodes(graph_, all.data(), &count));
    return std::any_of(all.begin(), all.end(), [](cudaGraphNode_t node) {
      cudaGraphNodeType type{};
      cuda_ok(cudaGraphNodeGetType(node, &type));
      return type == cudaGraphNodeTypeMemAlloc;
    });
  }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_{};
  cudaGraphExec_t runnable_{};
};

#endif

}  // namespace test
