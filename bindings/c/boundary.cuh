// What every C function does on the way in and out.
#pragma once

#include <cuda/std/span>

#include <cubby/core.cuh>

#include "cubby.h"

namespace c_api {

/// Turns the exception being handled into a status and this thread's last error.
cubby_status report_exception() noexcept;

template <class Body>
cubby_status guarded(const Body& body) noexcept {
  try {
    body();
    return CUBBY_OK;
  } catch (...) {
    return report_exception();
  }
}

[[noreturn]] inline void refuse(const std::string& why) {
  throw cubby::invalid_argument("cubby: " + why);
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string(name) + " is null");
  return *pointer;
}

template <class Config>
const Config& checked_config(const Config* config) {
  if (required(config, "config").struct_size != sizeof(Config)) {
    refuse("config was not filled by its _defaults function");
  }
  return *config;
}

template <class T>
void set_if_wanted(T* destination, const T& value) {
  if (destination != nullptr) *destination = value;
}

template <class T, class Void>
cuda::std::span<T> array_of(Void* data, std::size_t count, const char* name) {
  if (count != 0 && data == nullptr) refuse(std::string(name) + " is null");
  if (reinterpret_cast<std::uintptr_t>(data) % alignof(T) != 0)
    refuse(std::string(name) + " is misaligned");
  // Above all, this catches a negative count.
  if (count >> 48 != 0)
    refuse(std::string(name) + " cannot have " + std::to_string(count) + " elements");
  return {static_cast<T*>(data), count};
}

inline cudaStream_t stream_of(void* stream) { return static_cast<cudaStream_t>(stream); }

template <class Use>
auto in_space(cubby_space space, const Use& use) {
  if (space == CUBBY_HOST) return use(cubby::host_space{});
  if (space != CUBBY_DEVICE) refuse(std::to_string(space) + " is not a cubby_space");
  return use(cubby::device_space{});
}

}  // namespace c_api
