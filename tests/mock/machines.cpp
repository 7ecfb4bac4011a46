#include <thread>

#include <cubby/core/detail/parallel/chunked_staging.cuh>
#include <cubby/core/detail/parallel/staging.cuh>

#include "mock/runtime.hpp"
#include "support/test.cuh"

using device_call = cubby::detail::call<device_space>;

TEST_CASE("a process that uses only GPU 1 gets no context on GPU 0") {
  mock::machine& machine = mock::restart();
  cudaSetDevice(1);
  std::vector<int> numbers = test::sequence<int>(4 << 20);
  const auto on_device = cubby::to_device(numbers);

  machine.stalled = true;
  int device_in_callback = -1;
  static_cast<void>(cubby::to_host_async(on_device));
  cubby::to_host_async(on_device).then([&](auto) { cudaGetDevice(&device_in_callback); });
  machine.stalled = false;
  cubby::drain_transfers();
  CHECK(device_in_callback == 1);

  const device_call call("test", 1, cudaStream_t{});
  cubby::detail::staged_arrays<device_space, int, int> arrays(call, numbers.data(), numbers.data(),
                                                              numbers.size(), nullptr);
  arrays.for_each_chunk(
      false, [](auto&&...) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); });
  CHECK_FALSE(machine.has_context[0]);
}

TEST_CASE("a device without memory pools gets cached blocks") {
  mock::machine& machine = mock::restart();
  machine.has_pools = false;
  CHECK(cubby::to_host(cubby::to_device(std::vector{1, 2}))[1] == 2);
  const int warm = machine.driver_allocations;
  const void* first = cubby::buffer<int>(2).data();
  CHECK(machine.driver_allocations == warm);

  machine.stalled = true;
  CHECK(cubby::buffer<int>(2).data() != first);  // Its stream may still be using it.

  machine.capturing = true;
  const device_call call("test", 0, cudaStream_t{}, cubby::detail::capture::allowed);
  CHECK_ERROR(cubby::detail::allocate<int>(call, 1, nullptr), cubby::capture_error,
              "without memory pools");
}

TEST_CASE("the pools of two devices are opened to each other") {
  const mock::machine& machine = mock::restart();
  const cubby::buffer<int> first(1);
  cudaSetDevice(1);
  const cubby::buffer<int> second(1);
  CHECK(machine.pool_access == std::set<std::pair<int, int>>{{0, 1}, {1, 0}});
}

TEST_CASE("nothing from before a reset is used after it") {
  mock::restart();
  auto old = std::make_optional(cubby::to_device(std::vector{1}));
  auto old_pinned = std::make_optional(cubby::to_host(*old));
  static_cast<void>(cubby::to_host(*old));
  auto old_transfer = cubby::to_host_async(*old);
  const auto old_pool = cubby::pinned_resource();

  const mock::machine& machine = mock::restart();
  CHECK_THROWS_AS(old_transfer.get(), cubby::cuda_error);
  old.reset();
  old_pinned.reset();
  CHECK_ERROR(cubby::host_buffer<int>(1, old_pool), cubby::invalid_argument, "cudaDeviceReset");
  CHECK(cubby::to_host_async(cubby::to_device(std::vector{7})).get()[0] == 7);
  CHECK(machine.driver_allocations == 2);
  CHECK(machine.uses_of_dead_handles == 0);
}

TEST_CASE("kernels get registered memory under the device's address for it") {
  mock::restart();
  std::vector<int> registered(4);
  std::vector<int> alias(4);
  mock::describe(registered.data(), cudaMemoryTypeHost, alias.data());
  const device_call call("test", 0, cudaStream_t{});
  CHECK(cubby::detail::checked_span(call, "keys", registered).data() == alias.data());
  CHECK(call.kind_of(registered.data()) == cubby::detail::memory_kind::pageable);
  CHECK_ERROR(call.check_memory("a view", registered.data(), 4), cubby::invalid_argument,
              "cudaHostGetDevicePointer");
  mock::describe(registered.data(), cudaMemoryTypeUnregistered, nullptr);
}

TEST_CASE("the CPU reads a copy of managed memory") {
  mock::restart();
  std::vector managed{5};
  mock::describe(managed.data(), cudaMemoryTypeManaged, managed.data());
  const device_call call("test", 0, cudaStream_t{});
  const cubby::detail::host_staged rows(call, "keys",
                                        cubby::detail::byte_rows::flat(managed.data(), 4));
  CHECK(rows.row<int>() != managed.data());
  CHECK(*rows.row<int>() == 5);
  mock::describe(managed.data(), cudaMemoryTypeUnregistered, nullptr);
}
