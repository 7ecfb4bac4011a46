#include <set>

#include "soa/tracks.cuh"

using namespace tracks;

TEST_IN_BOTH_SPACES("empty and full events alternate, and each completes") {
  const test::context<TestType> on;
  const std::size_t room = GENERATE(0, 3000);
  container<TestType> rows(roomy(room), on.stream);
  rows.keep_what_fits(on.stream);
  std::vector<std::vector<int>> seen(4);
  for (std::size_t i = 0; i < seen.size(); ++i) {
    rows.clear_async(on.stream);
    on.for_each_index(i % 2 * 3000, append_track<TestType>{rows.view(), 0});
    seen[i] = {-2};
    cubby::to_host_async(rows, on.stream).then([&, i](auto done) {
      seen[i] = test::sorted(ids_of(done.get()));
    });
  }
  cubby::drain_transfers();
  for (std::size_t i = 0; i < seen.size(); ++i)
    CHECK(test::same(seen[i], test::sequence<int>(i % 2 * room)));
}

TEST_IN_BOTH_SPACES(
    "a container is copied exactly in every direction, and can be appended to there") {
  const test::context<TestType> on;
  const auto rows = make(on, 333, roomy(400));
  const auto ids = ids_of(on, rows);
  CHECK(ids_of(on, cubby::copy_to<TestType>(rows, on.stream)) == ids);

  auto pageable = cubby::to_host(rows, cubby::default_resource<host_space>(), on.stream);
  CHECK(ids_of(pageable) == ids);
  append_track<host_space>{pageable.view(), 333}(0);
  auto back = cubby::copy_to<TestType>(pageable, on.stream);
  on.for_each_index(10, append_track<TestType>{back.view(), 334});
  CHECK(test::sorted(ids_of(on, back)) == test::sequence<int>(344));
}

TEST_IN_BOTH_SPACES("only the chosen columns move, even if the container is dropped") {
  const test::context<TestType> on;
  auto rows = cubby::sort_by<id>(make(on, 60, roomy(100)), on.stream);
  auto pending = cubby::to_host_async<tags, energy>(rows, on.stream);
  rows = {};
  const cubby::host_soa<cubby::layout<tags, energy>> copy = pending.get();
  CHECK(copy.size() == 60);
  CHECK(copy[59].get<energy>() == energy_of(59));
  CHECK(copy[59].get<tags>()[1] == 59);
  CHECK_ERROR(cubby::to_host(rows, on.stream), cubby::invalid_argument, "moved from");
}

#ifdef __CUDACC__
TEST_CASE("one launch writes the live rows and the live jagged bytes, and nothing else") {
  const test::gpu on;
  const auto rows = make(on, 5, roomy(1000));
  cubby::host_soa<cubby::layout<flag, hits>> copy({1000, 9000}, cubby::pinned_resource());
  const auto flags = copy.view().storage<flag>();
  const auto pool = copy.view().storage<hits>();
  std::fill(flags.begin(), flags.end(), 0xee);
  std::fill(pool.begin(), pool.end(), 0xeeee);
  const test::graph graph(on.stream, [&] { cubby::to_host_async(rows, copy, on.stream); });
  graph.replay();
  CHECK(graph.nodes() == 1);
  CHECK(copy.size() == 5);
  CHECK(std::count(flags.begin(), flags.end(), 0xee) == 995);
  CHECK(std::count(pool.begin(), pool.end(), 0xeeee) == 9000 - 10);

  container<host_space> pageable(roomy(1000));
  container<host_space> small(roomy(999), cubby::pinned_resource());
  CHECK_ERROR(cubby::to_host_async(rows, pageable, on.stream), cubby::invalid_argument, "pageable");
  CHECK_ERROR(cubby::to_host_async(rows, small, on.stream), cubby::capacity_error,
              "room for 999 rows");
}

TEST_CASE("a dropped destination is not reused mid-copy", "[gate]") {
  const test::gpu on;
  const auto rows = make(on, 5, roomy(1000));
  const auto pinned = [] { return container<host_space>(roomy(1000), cubby::pinned_resource()); };
  auto destination = pinned();
  static_cast<void>(pinned());  // A spare, since pinning more could wait for the device.
  cubby::to_host_async(rows, destination, on.stream);
  cubby::drain_transfers();

  test::gate gate(on.stream);
  cubby::to_host_async(rows, destination, on.stream);
  destination = {};
  const auto next = pinned();
  CHECK(gate.holding());
  gate.open();
  cubby::drain_transfers();
  CHECK(next.size() == 0);
}

TEST_CASE("warm events reuse one device block and one pinned block", "[heavy]") {
  const test::gpu on;
  std::set<const void*> blocks;
  for (int i = 0; i < 50; ++i) {
    const auto rows = make(on, 100 + i, roomy(200));
    const auto copy = cubby::to_host_async(rows, on.stream).get();
    if (i >= 2) blocks.insert({rows.view().storage<id>().data(), copy.view().storage<id>().data()});
  }
  CHECK(blocks.size() == 2);
}
#endif

THREADED_TEST_IN_BOTH_SPACES("many threads keep events in flight, dropping sources and handles") {
  const int events = test::rounds(150);
  std::atomic<int> right{0};
  const auto work = [&](cudaStream_t stream) {
    for (int i = 0; i < events; ++i) {
      container<TestType> rows(roomy(300), stream);
      const cubby::detail::call<TestType> call("test", -1, stream);
      cubby::detail::for_each_index(call, i, append_track<TestType>{rows.view(), i});
      auto pending = cubby::to_host_async(rows, stream);
      const auto consume = [&, i](auto done) {
        right += test::sorted(ids_of(done.get())) == test::sequence<int>(i, i) ? 1 : 0;
      };
      rows = {};
      if (i % 3 == 0) {
        pending.then(consume);
      } else if (i % 3 == 1) {
        consume(std::move(pending));
      }
    }
  };
  const test::context<TestType> streams[8];
  std::vector<std::thread> threads;
  for (const auto& on : streams) threads.emplace_back(work, on.stream);
  for (std::thread& thread : threads) thread.join();
  cubby::drain_transfers();
  CHECK(right == 8 * events / 3 * 2);
}
