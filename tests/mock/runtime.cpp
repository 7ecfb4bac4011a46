#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "mock/runtime.hpp"

namespace {

std::unique_ptr<mock::machine> now = std::make_unique<mock::machine>();
std::atomic<std::uintptr_t> generation{1};
thread_local int current = 0;
std::mutex memory_mutex;
struct described {
  cudaPointerAttributes attributes;
  std::size_t bytes;
};
std::map<const void*, described> known_memory;

/// As in CUDA, nearly any call makes a context on the thread's device.
cudaError_t touch() {
  now->has_context[current] = true;
  return cudaSuccess;
}

/// A handle tells its device, and the reset that it comes after.
template <class Handle>
cudaError_t make(Handle* handle) {
  *handle = reinterpret_cast<Handle>((generation << 8) + current);  // NOLINT(*-int-to-ptr)
  return touch();
}

int device_of(const void* handle) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(handle) % 2);
}

cudaError_t use(const void* handle) {
  if (handle != nullptr && reinterpret_cast<std::uintptr_t>(handle) >> 8 != generation) {
    ++now->uses_of_dead_handles;
  }
  return touch();
}

cudaError_t query(const void* handle) {
  use(handle);
  return now->stalled ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t allocate(void** memory, std::size_t bytes, cudaMemoryType type) {
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  mock::describe(*memory, type, *memory, bytes);
  ++now->driver_allocations;
  return touch();
}

cudaError_t release(void* memory) {
  const std::lock_guard lock(memory_mutex);
  known_memory.erase(memory);
  std::free(memory);
  return touch();
}

int context_id(void* /*context*/, unsigned long long* id) {
  *id = generation;
  return 0;
}

int current_context(void** context) { return make(context); }

}  // namespace

mock::machine& mock::restart() {
  ++generation;
  current = 0;
  return *(now = std::make_unique<machine>());
}

void mock::describe(const void* address, cudaMemoryType type, void* on_device, std::size_t bytes) {
  const std::lock_guard lock(memory_mutex);
  known_memory[address].bytes = bytes;
  cudaPointerAttributes& memory = known_memory[address].attributes;
  memory.type = type;
  memory.devicePointer = on_device;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "an error"; }
const char* cudaGetErrorName(cudaError_t) { return "cudaError"; }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  *function = std::string_view(name) == "cuCtxGetId" ? reinterpret_cast<void*>(context_id)
                                                     : reinterpret_cast<void*>(current_context);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = current, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return current = device, touch(); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return *can = 1, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  *value = which == cudaDevAttrMemoryPoolsSupported && now->has_pools ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return touch(); }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = now->capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return use(stream);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return make(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return touch(); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return use(stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return query(stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t, unsigned) { return use(stream); }
#if CUDART_VERSION >= 12080
cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  *device = stream == nullptr ? current : device_of(stream);
  return use(stream);
}
#endif

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return make(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) { return use(event); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return use(event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return query(event); }

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return now->has_pools ? make(pool) : cudaErrorNotSupported;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return touch(); }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, std::size_t) { return touch(); }
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* access, std::size_t) {
  now->pool_access.emplace(device_of(pool), access->location.id);
  return touch();
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, cudaMemoryTypeDevice);
}
cudaError_t cudaMallocAsync(void** memory, std::size_t bytes, cudaStream_t) {
  return now->has_pools ? cudaMalloc(memory, bytes) : cudaErrorNotSupported;
}
cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t,
                                    cudaStream_t stream) {
  return cudaMallocAsync(memory, bytes, stream);
}
cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned) {
  return allocate(memory, bytes, cudaMemoryTypeHost);
}
cudaError_t cudaHostRegister(void*, std::size_t, unsigned) { return cudaErrorNotSupported; }
cudaError_t cudaHostGetDevicePointer(void**, void*, unsigned) { return cudaErrorNotSupported; }
cudaError_t cudaHostUnregister(void*) { return cudaErrorNotSupported; }
cudaError_t cudaFree(void* memory) { return release(memory); }
cudaError_t cudaFreeHost(void* memory) { return release(memory); }
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  return use(stream), release(memory);
}
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return *free = *total = 1 << 30, touch();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const std::lock_guard lock(memory_mutex);
  *attributes = {};
  if (auto found = known_memory.upper_bound(address); found != known_memory.begin()) {
    const auto& [first, known] = *--found;
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(first);
    if (offset < known.bytes) *attributes = known.attributes;
    if (attributes->devicePointer != nullptr)
      attributes->devicePointer = static_cast<char*>(attributes->devicePointer) + offset;
  }
  return touch();
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  std::memcpy(to, from, bytes);
  return use(stream);
}
cudaError_t cudaMemcpy2DAsync(void*, std::size_t, const void*, std::size_t, std::size_t,
                              std::size_t, cudaMemcpyKind, cudaStream_t) {
  return cudaErrorNotSupported;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
