#include <thrust/iterator/counting_iterator.h>

#include <cubby/hash/remap.cuh>

#include "support/test.cuh"

struct write_low_bits {
  u8* out;
  __device__ void operator()(std::size_t i) const { out[i] = static_cast<u8>(i % 251); }
};

/// Counts where `items[i]` is not `i % modulus + shift`.
template <class T>
struct count_wrong {
  const T* items;
  u64 modulus;
  T shift;
  u64* wrong;
  __device__ void operator()(std::size_t i) const {
    if (items[i] != static_cast<T>(i % modulus + shift)) atomicAdd(wrong, 1);
  }
};

TEST_CASE("more than 2^32 queries and labels") {
  const test::gpu on;
  test::skip_without_device_memory(10);
  constexpr std::size_t count = (std::size_t{1} << 32) + 12'345;
  cubby::gpu_hash_map<u8, u8> map(256, on.stream);
  map.insert(on.put(test::sequence<u8>(251)), on.put(test::sequence<u8>(251, 1)), on.stream);
  map.insert(on.put<u8>({251}), on.put<u8>({252}), on.stream);
  cubby::buffer<u8> keys(count, on.stream);
  cubby::buffer<u8> out(count, on.stream);
  auto wrong = on.filled<u64>(1);
  on.for_each_index(count, write_low_bits{keys.data()});
  map.lookup(keys, out, 0, on.stream);
  cubby::remap(map, out, out, cubby::throw_on_missing, on.stream);
  on.for_each_index(count, count_wrong<u8>{out.data(), 251, 2, wrong.data()});
  CHECK(on.get(wrong)[0] == 0);
}

TEST_CASE("more than 2^31 slots") {
  const test::gpu on;
  test::skip_without_device_memory(45);
  constexpr std::size_t count = 1'100'000'000;
  cubby::gpu_hash_map<u32, u32> map(count, on.stream);
  REQUIRE(map.memory_bytes() > std::size_t{8} << 31);
  const cubby::iterator_range keys(thrust::counting_iterator<u32>(0), count);
  CHECK(map.insert(keys, cubby::iterator_range(thrust::counting_iterator<u32>(9), count),
                   on.stream) == count);
  cubby::buffer<u32> out(count, on.stream);
  auto wrong = on.filled<u64>(1);
  map.lookup(keys, out, 0, on.stream);
  on.for_each_index(count, count_wrong<u32>{out.data(), count, 9, wrong.data()});
  CHECK(on.get(wrong)[0] == 0);
  CHECK(map.erase(keys, on.stream) == count);
}
