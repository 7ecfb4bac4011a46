// Makes and checks arrays that are too large to copy to the host.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>

#include "support/test.cuh"

namespace test {

inline constexpr std::size_t past_32_bits = (std::size_t{1} << 32) + 12'345;

/// A cycle whose length does not divide 2^32, so that an index that wraps gives a wrong value.
template <class T>
struct cycle {
  T* items;
  u64 length;
  __device__ void operator()(std::size_t i) const { items[i] = static_cast<T>(i % length); }
};

template <class T>
cubby::buffer<T> cycling(const gpu& on, std::size_t count, u64 length) {
  cubby::buffer<T> items(count, on.stream);
  on.for_each_index(count, cycle<T>{items.data(), length});
  return items;
}

template <class Predicate>
struct count_failure {
  Predicate holds;
  u64* failures;
  __device__ void operator()(std::size_t i) const {
    if (!holds(i)) cubby::detail::increment(*failures);
  }
};

/// The number of i below `count` for which `holds(i)` is false.
template <class Predicate>
u64 failures(const gpu& on, std::size_t count, const Predicate& holds) {
  auto counted = on.filled<u64>(1);
  on.for_each_index(count, count_failure<Predicate>{holds, counted.data()});
  return on.get(counted)[0];
}

/// Whether `items[i]` is `i / run % length + shift`.
template <class T>
struct cycles {
  const T* items;
  u64 length;
  u64 shift = 0;
  u64 run = 1;
  __device__ bool operator()(std::size_t i) const {
    return items[i] == static_cast<T>(i / run % length + shift);
  }
};

}  // namespace test
