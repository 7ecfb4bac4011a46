// Gives one of CUB's device calls its scratch.
#pragma once

#include <cubby/core/buffer.cuh>

namespace cubby::detail {

/// Runs `algorithm(scratch, bytes)` twice, as CUB's device calls ask: for its size, then for real.
template <class Algorithm>
void run_cub(const call<device_space>& call, const resource_ptr<device_space>& resource,
             const Algorithm& algorithm) {
  // CUB would clear an earlier call's error too, but would report it as an invalid device.
  static_cast<void>(cudaGetLastError());
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes), call.name());
  check(algorithm(allocate<std::byte>(call, bytes, resource).data(), bytes), call.name());
}

}  // namespace cubby::detail
