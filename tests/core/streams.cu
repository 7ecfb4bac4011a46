#ifdef __CUDACC__
#include "support/streams.cuh"

TEST_CASE("copies keep the stream discipline", "[heavy]") {
  const test::gpu on = test::on_each_stream();
  auto from = on.filled(1000, 0);
  auto to = on.filled(1000, 0);
  const auto feed = [&](int round) { test::count_from(on, round, from); };
  test::check_async(
      on, "copy_async", feed, [&] { cubby::copy_async(from, to, on.stream); },
      [&](int round) { return test::equal(on.get(to), test::sequence(1000, round)); });
  test::check_transfer(
      on, feed, [&] { return cubby::to_host_async(from, on.stream); },
      [&](int round, const auto& copy) {
        return test::equal(on.get(copy), test::sequence(1000, round));
      });
}

TEST_CASE("set_stream rebinds a buffer") {
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    return cubby::buffer<int>(9, resource, stream);
  });
}
#endif
