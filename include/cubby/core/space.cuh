/// Where a container's memory lives and its operations run.
#pragma once

#include <cubby/core/detail/device/bits.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/core/error.cuh>
#endif

namespace cubby {

/// GPU memory and kernels. A call that launches a kernel must be compiled as CUDA.
struct device_space {};

/// CPU memory and loops. Makes no CUDA call, ignores streams, and uses a thread for each core.
///
/// All containers and calls share one pool of threads, which starts on first use. A call uses the
/// cores that its thread may run on, or as many threads as the environment variable
/// `CUBBY_NUM_THREADS` says, so a function that it is given may run on several at once. Files built
/// by nvcc and by a C++ compiler can share containers in one program.
struct host_space {};

#ifndef __CUDACC_RTC__
/// Whether this process can use a GPU.
inline bool device_available() noexcept {
  int count = 0;
  return detail::clear_error(cudaGetDeviceCount(&count)) == cudaSuccess && count > 0;
}
#endif

namespace detail {

template <class Space>
inline constexpr bool is_device = std::is_same_v<Space, device_space>;

/// These fail once for each type, however many templates it passes through.
template <class Space>
struct require_space : std::true_type {
  static_assert(is_device<Space> || std::is_same_v<Space, host_space>,
                "cubby: a space must be cubby::device_space or cubby::host_space");
};

template <class T>
struct require_copyable : std::true_type {
  static_assert(
      std::is_trivially_copyable_v<T>,
      "cubby: keys, values and elements must be trivially copyable; text goes in cubby::strings");
};

/// Stands for a device number where an argument records none.
inline constexpr int any_device = -1;

/// Calls a user's function from code that both spaces share. The host space accepts host-only
/// functions, while the device space still rejects them at compile time.
CUBBY_DETAIL_ALLOW_HOST_CALLEE
template <class F, class... Args>
CUBBY_HD decltype(auto) invoke_in(host_space, F&& function, Args&&... args) {
  return function(static_cast<Args&&>(args)...);
}

template <class F, class... Args>
CUBBY_HD decltype(auto) invoke_in(device_space, F&& function, Args&&... args) {
  return function(static_cast<Args&&>(args)...);
}

/// Turns a host access to device memory into an error instead of a crash.
template <class Space>
CUBBY_HD void check_accessible() {
#ifndef __CUDA_ARCH__
  if constexpr (is_device<Space>) {
    throw invalid_argument("cubby: device memory cannot be used on the host; call to_host first");
  }
#endif
}

CUBBY_HD inline void check_index(std::size_t index, std::size_t size) {
  if (index < size) return;
#ifdef __CUDA_ARCH__
  __trap();
#else
  throw invalid_argument(message("cubby: index ", index, " is out of range for size ", size));
#endif
}

#ifdef CUBBY_RANGE_CHECKS
inline constexpr bool range_checks = true;
#else
inline constexpr bool range_checks = false;
#endif

}  // namespace detail
}  // namespace cubby
