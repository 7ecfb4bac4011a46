// One GPU, and whether its context is still the same.
#pragma once

#include <cubby/core/detail/runtime/device_properties.cuh>
#include <cubby/core/detail/runtime/handles.cuh>

namespace cubby::detail {

/// Tells whether the context that was current at its construction still exists. `cudaDeviceReset`
/// and the runtime's exit destroy it without notice, and every stream, event and pinned block too.
class context_identity {
 public:
  context_identity() : id_of_(driver_function<int(void*, u64*)>("cuCtxGetId")) {
    check(cudaFree(nullptr), "starting CUDA");
    driver_function<int(void**)>("cuCtxGetCurrent")(&context_);
    id_of_(context_, &id_);
  }

  [[nodiscard]] bool alive() const noexcept {
    u64 id = 0;
    return id_of_(context_, &id) == 0 && id == id_;
  }

 private:
  /// Through the runtime, so that users need not link the driver's library.
  template <class Signature>
  static Signature* driver_function(const char* name) {
    void* address = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault), name);
    if (address == nullptr) throw_cuda_error(cudaErrorInsufficientDriver, name);
    return reinterpret_cast<Signature*>(address);
  }

  int (*id_of_)(void*, u64*);
  void* context_ = nullptr;
  u64 id_ = 0;
};

/// What the pools need of their device, which must be current at construction.
struct device_state : context_identity, device_properties {
  explicit device_state(int id) : device_properties(device_properties::of(id)), device(id) {}

  void check_alive() const {
    if (!alive()) throw invalid_argument("cubby: a resource from before cudaDeviceReset was used");
  }

  int device;
  event_pool events;
};

}  // namespace cubby::detail
