// A stable radix sort of pairs.
#pragma once

#include <cubby/core/detail/device/floats.cuh>

#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#endif

#include <cubby/core/detail/parallel/cub_call.cuh>
#include <cubby/core/detail/parallel/host_partition.cuh>
#include <cubby/core/detail/runtime/launch.cuh>

namespace cubby::detail {

/// An unsigned integer that sorts as `value` does: an integer, an enum or a float. NaNs go last.
template <class T>
CUBBY_HD auto sort_key(T value) {
  using bits = uint_of<sizeof(T)>;

  if constexpr (std::is_enum_v<T>) {
    return sort_key(static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (is_float<T>) {
    return ordered_bits<T>(canonical_bits(value));
  } else {
    static_assert(std::is_integral_v<T>, "cubby: only integers, enums and floats can be sorted");
    return static_cast<bits>(static_cast<bits>(value) ^
                             (std::is_signed_v<T> ? sign_bit<T> : bits{0}));
  }
}

/// Few key types keep the number of sort kernels, and so the compile time, down.
template <class T>
using sort_word = uint_of<max(sizeof(T), 4)>;

/// Sorts `keys` by their low `bits` bits, stably, and `values` with them. May swap the buffers for
/// new ones from the same resource.
template <class Key, class Value>
void sort_pairs(const call<host_space>& call, host_buffer<Key>& keys, host_buffer<Value>& values,
                int bits) {
  auto other_keys = allocate<Key>(call, keys.size(), keys.resource());
  auto other_values = allocate<Value>(call, keys.size(), keys.resource());
  host_partition partition(keys.size(), std::size_t{1} << host_digit_bits);
  for (int shift = 0; shift < bits; shift += host_digit_bits) {
    const std::size_t mask = (std::size_t{1} << min(bits - shift, host_digit_bits)) - 1;
    partition.run(
        executor(available_threads()), [&](std::size_t i) { return (keys[i] >> shift) & mask; },
        [&](std::size_t from, std::size_t to) {
          other_keys[to] = keys[from];
          other_values[to] = values[from];
        });
    keys.swap(other_keys);
    values.swap(other_values);
  }
}

#ifdef __CUDACC__

template <class Key, class Value>
void sort_pairs(const call<device_space>& call, buffer<Key>& keys, buffer<Value>& values,
                int bits) {
  const std::size_t count = keys.size();
  if (count < 2 || bits == 0) return;
  auto other_keys = allocate<Key>(call, count, keys.resource());
  auto other_values = allocate<Value>(call, count, keys.resource());
  cub::DoubleBuffer<Key> key_pair(keys.data(), other_keys.data());
  cub::DoubleBuffer<Value> value_pair(values.data(), other_values.data());
  run_cub(call, keys.resource(), [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, key_pair, value_pair, count, 0, bits,
                                           call.stream());
  });
  if (key_pair.selector != 0) keys.swap(other_keys);
  if (value_pair.selector != 0) values.swap(other_values);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sort_pairs)
#endif

}  // namespace cubby::detail
