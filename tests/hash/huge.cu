#include <thrust/iterator/counting_iterator.h>

#include <cubby/hash/remap.cuh>

#include "support/huge.cuh"

TEST_CASE("more than 2^32 queries and labels") {
  const test::gpu on;
  test::skip_without_device_memory(10);
  constexpr std::size_t count = test::past_32_bits;
  cubby::gpu_hash_map<u8, u8> map(256, on.stream);
  map.insert(on.put(test::sequence<u8>(251)), on.put(test::sequence<u8>(251, 1)), on.stream);
  map.insert(on.put<u8>({251}), on.put<u8>({252}), on.stream);
  const auto keys = test::cycling<u8>(on, count, 251);
  cubby::buffer<u8> out(count, on.stream);
  map.lookup(keys, out, 0, on.stream);
  cubby::remap(map, out, out, cubby::throw_on_missing, on.stream);
  CHECK(test::failures(on, count, test::cycles<u8>{out.data(), 251, 2}) == 0);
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
  map.lookup(keys, out, 0, on.stream);
  CHECK(test::failures(on, count, test::cycles<u32>{out.data(), count, 9}) == 0);
  CHECK(map.erase(keys, on.stream) == count);
}
