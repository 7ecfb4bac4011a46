// The tuned numbers of the SoA kernels. The benchmarks `transfer/` set them.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail {

/// A few blocks fill the link to the host, and leave the GPU to other work.
inline std::size_t live_copy_blocks(const device_properties& gpu, bool to_host) {
  return to_host ? 32 : gpu.resident_threads() / default_block;
}

}  // namespace cubby::detail
