// From run-time descriptions to cubby's types and back.
#pragma once

#include <cuda/std/span>

#include <cubby/core.cuh>

#include "core.hpp"

namespace binding {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  throw cubby::cuda_error(cudaGetErrorString(status), status);
}

inline cudaStream_t stream_of(const context& ctx) {
  return reinterpret_cast<cudaStream_t>(ctx.stream);  // NOLINT(performance-no-int-to-ptr)
}

inline std::size_t item_bytes(const std::string& dtype) { return dtypes().at(dtype).bytes; }

/// Calls `use(Space{})`, with the device current.
template <class Use>
auto in_space(int device, const Use& use) {
  if (device == host) return use(cubby::host_space{});
#ifdef __CUDACC__
  if (!gpu_available()) throw cubby::no_device("cubby: no usable GPU or driver", cudaErrorNoDevice);
  struct restorer {
    int before = current_gpu();
    ~restorer() { cudaSetDevice(before); }
  } const restore;
  check(cudaSetDevice(device));
  share_memory(device);
  return use(cubby::device_space{});
#else
  throw cubby::error("cubby: this module was built without GPU support");
#endif
}

/// Calls `use(T{})` for the one of `Types` that has as many bytes as `dtype`.
template <class T, class... Types, class Use>
auto with_width(const std::string& dtype, const Use& use) {
  if (sizeof(T) == item_bytes(dtype)) return use(T{});
  if constexpr (sizeof...(Types) != 0) {
    return with_width<Types...>(dtype, use);
  } else {
    throw cubby::invalid_argument("cubby: this call does not take " + dtype);
  }
}

template <class Use>
auto with_bits(const std::string& dtype, const Use& use) {
  return with_width<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(dtype, use);
}

/// A span with no space in its type, so cubby asks the driver where the memory is.
template <class T>
cuda::std::span<T> flat(const array& given) {
  return {static_cast<T*>(given.data), given.size()};
}

/// An array that owns `items`.
template <class T, class Space>
array adopt(cubby::buffer<T, Space>&& items, const std::string& dtype, const context& ctx) {
  struct owner {
    std::shared_ptr<void> stream;
    cubby::buffer<T, Space> items;
  };
  const auto held = std::make_shared<owner>(owner{ctx.stream_owner, std::move(items)});
  const auto count = static_cast<std::int64_t>(held->items.size() * sizeof(T) / item_bytes(dtype));
  return {held->items.data(), dtype, {count}, {1}, held->items.device(), true, held};
}

/// A new array with the items of `source`.
template <class T, class Space>
array copy_of(cubby::span<T, Space> source, const std::string& dtype, const context& ctx) {
  return in_space(ctx.device, [&](auto) {
    cubby::buffer<std::remove_const_t<T>, Space> items(source.size(), stream_of(ctx));
    cubby::copy(source, items, stream_of(ctx));
    return adopt(std::move(items), dtype, ctx);
  });
}

}  // namespace binding
