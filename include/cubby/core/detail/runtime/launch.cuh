// Runs work in a space: a checked kernel launch, or a loop on the CPU threads.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/detail/device/warp.cuh>
#include <cubby/core/detail/runtime/call.cuh>
#include <cubby/core/detail/runtime/executor.cuh>

namespace cubby::detail {

/// A call that may change a container, which an interrupt between two passes would leave broken.
template <class Space>
class uninterruptible_call : public call<Space> {
 public:
  using call<Space>::call;
  ~uninterruptible_call() { interrupt_check = suspended_; }

 private:
  void (*suspended_)() = std::exchange(interrupt_check, nullptr);
};

/// Runs `function(i)` for each i in [0, count).
template <class Function>
void for_each_index(const call<host_space>&, std::size_t count, const Function& function) {
  parallel_for(count, [&](std::size_t first, std::size_t last) {
    for (std::size_t i = first; i < last; ++i) function(i);
  });
}

/// Queues the zeroing of scratch. On the CPU every thread takes part, since fresh pages are slow.
template <class Space>
void zero_bytes(const call<Space>& call, void* data, std::size_t bytes) {
  if constexpr (is_device<Space>) return call.fill_bytes(data, 0, bytes);
  parallel_for(ceil_div(bytes, 64), [&](std::size_t first, std::size_t last) {
    std::memset(static_cast<std::byte*>(data) + 64 * first, 0, min(64 * last, bytes) - 64 * first);
  });
}

#ifdef __CUDACC__

/// The dynamic shared memory that any kernel can have, beside its own, without asking.
inline constexpr std::size_t plain_shared_bytes = 32 << 10;

struct launch_shape {
  std::size_t blocks;
  unsigned threads = default_block;
  std::size_t shared_bytes = 0;
  /// The grid's second dimension.
  unsigned block_rows = 1;
  /// The share of an SM's cache to use as shared memory, or -1 for the driver's choice.
  int shared_percent = -1;
};

/// Enough blocks for a thread per item, as far as a grid allows. Kernels stride over the rest.
inline std::size_t blocks_for(std::size_t items, std::size_t per_block = default_block) {
  return min(ceil_div(items, per_block), max_value<std::int32_t>);
}

template <class... Parameters>
void launch(const named_call& call, void (*kernel)(Parameters...), launch_shape shape,
            non_deduced<Parameters>... arguments) {
  if (shape.blocks == 0) return;
  const auto* entry = reinterpret_cast<const void*>(kernel);
  if (shape.shared_bytes > plain_shared_bytes) {
    check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shape.shared_bytes)),
          call.name());
  }
  void* addresses[] = {static_cast<void*>(&arguments)...};
  cudaLaunchAttribute carveout{};
  carveout.id = cudaLaunchAttributePreferredSharedMemoryCarveout;
  carveout.val.sharedMemCarveout = static_cast<unsigned>(shape.shared_percent);
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(shape.blocks), shape.block_rows),
                                  dim3(shape.threads),
                                  shape.shared_bytes,
                                  call.stream(),
                                  &carveout,
                                  shape.shared_percent < 0 ? 0U : 1U};
  check(cudaLaunchKernelExC(&config, entry, addresses), call.name());
}

template <class Function>
__global__ void __launch_bounds__(default_block)
    for_each_index_kernel(std::size_t count, Function function) {
  for (std::size_t i = grid_thread_rank(); i < count; i += grid_size()) function(i);
}

template <class Function>
void for_each_index(const call<device_space>& call, std::size_t count, const Function& function) {
  launch(call, for_each_index_kernel<Function>, {blocks_for(count)}, count, function);
}

#else

template <class Never>
struct require_nvcc : std::true_type {
  static_assert(always_false<Never>,
                "cubby: this device-space call launches a kernel; compile it with nvcc");
};

/// Stands in for every device-space launch when the compiler is not a CUDA compiler.
#define CUBBY_DETAIL_NEEDS_NVCC(function)                    \
  template <class Never = void, class... Args>               \
  void function(const call<device_space>&, const Args&...) { \
    static_assert(require_nvcc<Never>());                    \
  }

CUBBY_DETAIL_NEEDS_NVCC(for_each_index)

#endif

}  // namespace cubby::detail
