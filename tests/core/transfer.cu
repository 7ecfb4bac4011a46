#include <array>
#include <future>

#include "support/test.cuh"

using ints = cubby::host_buffer<int>;

TEST_IN_BOTH_SPACES("get and then each consume a transfer") {
  const test::context<TestType> on;
  const auto source = on.put({1, 2, 3});
  auto pending = cubby::to_host_async(source, on.stream);
  CHECK(pending.get()[2] == 3);
  CHECK_FALSE(pending.valid());
  CHECK_ERROR(pending.get(), cubby::invalid_argument, "consumed");

  int seen = 0;
  pending = cubby::to_host_async(source, on.stream);
  pending.then([&, move_only = std::make_unique<int>(10)](cubby::transfer<ints> done) {
    seen += done.ready() ? *move_only + done.get()[1] : -1;
  });
  CHECK_ERROR(pending.then([](auto) {}), cubby::invalid_argument, "consumed");
  cubby::drain_transfers();
  CHECK(seen == 12);
}

#ifdef __CUDACC__
TEST_CASE("a transfer returns while its stream is held up, and is ready only afterwards",
          "[gate]") {
  const test::gpu on;
  const test::gpu follower;
  const auto source = on.put({4, 5});
  static_cast<void>(
      std::pair(cubby::to_host(source, on.stream), cubby::to_host(source, on.stream)));
  test::gate gate(on.stream);
  auto pending = cubby::to_host_async(source, on.stream);
  pending.make_wait(follower.stream);
  CHECK_FALSE(pending.ready());
  CHECK(cudaStreamQuery(follower.stream) == cudaErrorNotReady);
  CHECK(gate.holding());
  gate.open();
  follower.wait();
  CHECK(pending.ready());
  CHECK(pending.get()[1] == 5);
}

TEST_CASE("a callback may call CUDA, and holds up neither its stream nor waits for another's",
          "[gate]") {
  const test::gpu stalled;
  const test::gpu on;
  const auto source = on.put({6});
  static_cast<void>(std::array{cubby::to_host(source, on.stream), cubby::to_host(source, on.stream),
                               cubby::to_host(source, on.stream),
                               cubby::to_host(source, on.stream)});
  test::gate gate(stalled.stream);
  std::promise<int> result;
  cubby::to_host_async(source, stalled.stream).then([](auto) {});
  cubby::to_host_async(source, on.stream).then([&](auto done) {
    result.set_value(done.get()[0] + on.get(source)[0]);  // On the transfer's own stream.
  });
  CHECK(result.get_future().get() == 12);
  CHECK(gate.holding());
  gate.open();
  cubby::drain_transfers();
}

TEST_CASE("a dropped source is not freed mid-copy, even if its stream is gone", "[gate]") {
  const test::gpu on;
  const auto resource = test::watch<device_space>();
  auto owners_stream = cubby::detail::make_stream();
  auto source = cubby::to_device(test::sequence<int>(5000), resource, owners_stream.get());
  static_cast<void>(cubby::to_host(source, on.stream));

  test::gate gate(on.stream);
  auto pending = cubby::to_host_async(source, on.stream);
  source = {};
  owners_stream.reset();
  CHECK(resource->live_bytes == 20'000);
  CHECK(gate.holding());
  gate.open();
  CHECK(pending.get()[4999] == 4999);
  CHECK(resource->live_bytes == 0);
}

TEST_CASE("a dropped handle keeps its pinned memory until the copy is over", "[gate]") {
  const test::gpu on;
  const auto source = on.filled<int>(77'777, 1);
  const auto pinned = [&] {
    return cubby::to_host(std::vector<int>(source.size(), 2), cubby::pinned_resource());
  };
  static_cast<void>(std::pair(pinned(), pinned()));

  test::gate gate(on.stream);
  static_cast<void>(cubby::to_host_async(source, on.stream));
  const ints mine = pinned();
  CHECK(gate.holding());
  gate.open();
  cubby::drain_transfers();
  CHECK(std::count(mine.begin(), mine.end(), 2) == 77'777);
}

TEST_CASE("the completion thread does not break a capture") {
  const test::gpu on;
  const test::gpu capturing;
  const auto source = on.put({1});
  auto target = on.put({0});
  const test::graph graph(capturing.stream, [&] {
    cubby::to_host_async(source, on.stream).then([](auto) {
      void* memory = nullptr;
      test::cuda_ok(
          cudaMalloc(&memory, 16));  // Forbidden to other threads during a global capture.
      test::cuda_ok(cudaFree(memory));
    });
    cubby::drain_transfers();
    cubby::copy_async(source, target, capturing.stream);
  });
  graph.replay();
  CHECK(on.get(target)[0] == 1);
}
#endif
