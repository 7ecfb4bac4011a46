#include <cuda/std/span>
#ifdef __CUDACC__
#include <thrust/device_vector.h>
#endif

#include "support/test.cuh"

static_assert(CUBBY_VERSION ==
              CUBBY_VERSION_MAJOR * 10000 + CUBBY_VERSION_MINOR * 100 + CUBBY_VERSION_PATCH);
static_assert(!std::is_copy_constructible_v<cubby::buffer<int>>);
static_assert(std::is_nothrow_move_assignable_v<cubby::buffer<int>>);
static_assert(std::is_trivially_copyable_v<cubby::span<int>>);

TEST_IN_BOTH_SPACES("ranges of any length and offset make a round trip") {
  const test::context<TestType> on;
  const auto items = test::sequence<u16>(1000);
  const auto stored = on.put(items);
  CHECK(on.get(stored) == items);
  CHECK(on.get(stored.view().subspan(3, 2)) == std::vector<u16>{3, 4});
  CHECK(on.get(stored.view().subspan(1000, 0)).empty());
  CHECK(on.get(cubby::copy_to<TestType>(stored, on.stream)) == items);
  CHECK(on.get(cubby::buffer<int, TestType>()).empty());
  CHECK_ERROR(stored.view().subspan(999, 2), cubby::invalid_argument, "out of range");
}

TEST_IN_BOTH_SPACES("copy fills an existing range and checks it first") {
  const test::context<TestType> on;
  auto stored = on.put({1, 2, 3, 4});
  cubby::copy(std::vector{8, 9}, stored.view().subspan(1, 2), on.stream);
  CHECK_ERROR(cubby::copy(std::vector{1}, stored, on.stream), cubby::invalid_argument,
              "has 4 elements, but 1");
  CHECK_ERROR(cubby::copy(stored.view().subspan(0, 2), stored.view().subspan(1, 2), on.stream),
              cubby::invalid_argument, "overlap");
  CHECK(on.get(stored) == std::vector{1, 8, 9, 4});
}

#ifdef __CUDACC__
TEST_CASE("a large copy of pageable memory comes after the stream's work, in both directions") {
  const test::gpu on;
  const auto items = test::sequence<u32>(5'000'003);
  auto stored = on.filled<u32>(items.size(), 7);
  cubby::copy(items, stored, on.stream);
  REQUIRE(cudaMemsetAsync(stored.data(), 0, 2 * sizeof(u32), on.stream) == cudaSuccess);
  std::vector<u32> back(items.size());
  cubby::copy(stored, back, on.stream);
  CHECK(std::exchange(back[1], 1) == 0);
  CHECK(test::same(back, items));
  CHECK(test::same(on.get(cubby::to_device(items, on.stream)), items));
}
#endif

TEST_IN_BOTH_SPACES("a buffer returns its memory to the resource that it keeps alive") {
  const test::context<TestType> on;
  auto resource = test::watch<TestType>();
  const std::weak_ptr<test::watched_resource<TestType>> watcher = resource;
  cubby::buffer<double, TestType> first(100, resource, on.stream);
  CHECK(cubby::copy_to<TestType>(on.filled(5, 1.0), resource, on.stream).resource() == resource);
  resource.reset();

  auto second = std::move(first);
  CHECK(watcher.lock()->live_bytes == 800);
  second.truncate(10);
  CHECK(second.size() == 10);
  CHECK(second.capacity() == 100);
  second = {};
  CHECK(watcher.expired());
}

TEST_IN_BOTH_SPACES("an impossible allocation is out_of_memory, and the next one works") {
  const test::context<TestType> on;
  using doubles = cubby::buffer<double, TestType>;
  CHECK_ERROR(doubles(std::size_t{1} << 50, on.stream), cubby::out_of_memory,
              "9007199254740992 bytes");
  CHECK_THROWS_AS(doubles(~std::size_t{0} / 4, on.stream), cubby::out_of_memory);
  // These 32 TiB fit the address space, so a system that always overcommits would grant them.
  CHECK_THROWS_AS(doubles(std::size_t{1} << 42, on.stream), cubby::out_of_memory);
  CHECK(on.get(on.put({7})) == std::vector{7});
}

#ifdef __CUDACC__
TEST_CASE("more pinned memory than the machine has is out_of_memory") {
  const test::gpu on;
  const auto& context = cubby::detail::device_context::of(cubby::detail::any_device);
  for (const auto& resource : {context.pinned, context.registered}) {
    CHECK_THROWS_AS(cubby::host_buffer<char>(std::size_t{1} << 45, resource, on.stream),
                    cubby::out_of_memory);
  }
}

TEST_CASE("reading device memory on the host is an error, not a crash") {
  const test::gpu on;
  auto stored = on.put({1, 2, 3});
  CHECK_ERROR(stored[0], cubby::invalid_argument, "to_host");
  CHECK_ERROR(std::accumulate(stored.begin(), stored.end(), 0), cubby::invalid_argument, "to_host");
}

TEST_CASE("Thrust vectors and plain spans are ranges") {
  const test::gpu on;
  const thrust::device_vector<int> vector(std::vector{4, 5, 6});
  test::cuda_ok(cudaStreamSynchronize(nullptr));
  CHECK(on.get(vector) == std::vector{4, 5, 6});
  CHECK(on.get(cuda::std::span<const int>(vector.data().get(), 2)) == std::vector{4, 5});
}

TEST_CASE("pageable memory in an async copy is refused, and the context stays usable") {
  const test::gpu on;
  auto stored = on.put({1, 2});
  std::vector<int> pageable(2);
  CHECK_ERROR(cubby::copy_async(stored, pageable, on.stream), cubby::invalid_argument,
              "destination is in pageable");
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(on.get(stored) == std::vector{1, 2});
}

TEST_CASE("the device pool reuses memory and leaves the process's default pool alone") {
  const test::gpu on;
  const int* first = cubby::buffer<int>(1 << 20, on.stream).data();
  CHECK(cubby::buffer<int>(1 << 20, on.stream).data() == first);

  cudaMemPool_t pool{};
  std::uint64_t threshold = 1;
  std::uint64_t used = 1;
  test::cuda_ok(cudaDeviceGetDefaultMemPool(&pool, 0));
  test::cuda_ok(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  test::cuda_ok(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &used));
  CHECK(threshold == 0);
  CHECK(used == 0);
}

TEST_CASE("a pinned block is reused only after its stream has passed its release", "[gate]") {
  const test::gpu on;
  const auto pinned = [&] {
    return cubby::host_buffer<char>(123'456, cubby::pinned_resource(), on.stream);
  };
  auto released = pinned();
  const char* address = released.data();
  static_cast<void>(pinned());  // A spare, since pinning more could wait for the device.
  on.wait();

  test::gate gate(on.stream);
  released = {};
  const auto meanwhile = pinned();
  CHECK(meanwhile.data() != address);
  gate.open();
  on.wait();
  CHECK(pinned().data() == address);
}

TEST_CASE("calls that cannot be captured throw and leave the capture valid") {
  const test::gpu on;
  const test::gpu other;
  const auto resource = test::watch<device_space>();
  auto from = on.put({1, 2});
  auto to = on.put({0, 0});
  cubby::buffer<int> doomed(5, resource, on.stream);
  const test::graph graph(on.stream, [&] {
    CHECK_THROWS_AS(cubby::buffer<int>(1, on.stream), cubby::capture_error);
    CHECK_THROWS_AS(cubby::to_host(from, on.stream), cubby::capture_error);
    CHECK_THROWS_AS(cubby::to_host_async(from, on.stream), cubby::capture_error);
    CHECK(other.get(other.put({3})) == std::vector{3});
    doomed = {};
    cubby::copy_async(from, to, on.stream);
  });
  graph.replay();
  CHECK(on.get(to) == std::vector{1, 2});
  from = {};
  CHECK(resource->live_bytes == 0);
}
#endif

#ifdef __CUDACC__
TEST_CASE("a graph's temporaries are freed once it has been destroyed") {
  const test::gpu on;
  const auto watched = test::watch<device_space>();
  cubby::buffer<int> to(1, on.stream);
  auto from = cubby::to_device(std::vector{1}, watched, on.stream);
  {
    const test::graph captured(on.stream,
                               [&] { cubby::copy_async(std::move(from), to, on.stream); });
    from = {};
    CHECK(watched->live_bytes == sizeof(int));
  }
  // CUDA ends a graph's objects in its own time.
  for (int i = 0; i < 10'000 && watched->live_bytes != 0; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  CHECK(watched->live_bytes == 0);
}

TEST_CASE("release_unused returns a block whose free is still queued", "[gate]") {
  const test::gpu on;
  const auto pool = cubby::default_resource<device_space>();
  cubby::buffer<char> large(std::size_t{1} << 30, on.stream);

  test::gate held(on.stream);
  large = {};
  std::thread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    held.open();
  });
  pool->release_unused();
  CHECK_FALSE(held.holding());
  opener.join();
  CHECK(static_cast<cubby::detail::device_pool&>(*pool).reserved_bytes() < std::size_t{1} << 29);
}
#endif
