// Segments of sorted rows, and several containers copied together.
#include "soa/tracks.cuh"

namespace tracks {

TEST_IN_BOTH_SPACES("segments are the runs of equal keys") {
  const test::context<TestType> on;
  const std::size_t count = GENERATE(0, 1, 64, 5000, 70'000);
  using by_energy = cubby::descending<energy>;
  const auto rows = cubby::sort_by<flag, by_energy>(make(on, count, roomy(count + 40)), on.stream);
  const auto ids = ids_of(on, rows);
  std::vector<std::int64_t> expected;
  for (std::size_t i = 0; i <= count; ++i) {
    const auto key = [&](std::size_t row) { return std::pair(ids[row] % 2, energy_of(ids[row])); };
    if (i == 0 || i == count || key(i) != key(i - 1))
      expected.push_back(static_cast<std::int64_t>(i));
  }
  CHECK(test::same(on.get(cubby::segment_offsets<flag, by_energy>(rows, on.stream)), expected));

  for (const std::size_t room : {1, 10, 6000}) {
    auto offsets = on.filled(room, -1);
    auto segments = on.template filled<std::size_t>(1, 99);
    cubby::segment_offsets_async<flag, energy>(rows.view(), offsets, segments, on.stream);
    std::vector<int> padded(expected.begin(), expected.end());
    padded.resize(room, static_cast<int>(count));
    CHECK(test::same(on.get(offsets), padded));
    CHECK(on.get(segments)[0] == expected.size() - 1);
  }
}

TEST_IN_BOTH_SPACES("segments refuse offsets that cannot hold them") {
  const test::context<TestType> on;
  const auto rows = make(on, 3, roomy(300));
  auto one = on.template filled<u8>(1);
  auto none = on.template filled<u8>(0);
  auto count = on.template filled<std::size_t>(1);
  CHECK_ERROR(cubby::segment_offsets_async<id>(rows, one, count, on.stream), cubby::capacity_error,
              "300 rows");
  CHECK_ERROR(cubby::segment_offsets_async<id>(rows, none, count, on.stream),
              cubby::invalid_argument, "empty");
}

TEST_IN_BOTH_SPACES("containers of several layouts reach the host together") {
  const test::context<TestType> on;
  auto many = cubby::sort_by<id>(make(on, 3000, roomy(4000)), on.stream);
  const auto few = cubby::sort_by<id>(make(on, 5, roomy(9)), on.stream);
  const container<TestType> none(roomy(0), on.stream);
  const auto some_ids = few.view().template select<id>().rows(2, 2);

  const auto [a, b, c] = cubby::to_host(cubby::together(many, some_ids, none), on.stream);
  CHECK(ids_of(a) == test::sequence<int>(3000));
  CHECK(on.get(b.template get<id>()) == std::vector{2, 3});
  CHECK(c.size() == 0);

  auto into_many = cubby::to_host(make(on, 1, roomy(4000)), on.stream);
  auto into_few = cubby::to_host(few.view().template select<id>(), on.stream);
  into_few.clear();
  cubby::to_host_async(cubby::together(many, few), cubby::together(into_many, into_few), on.stream);
  on.wait();
  CHECK(ids_of(into_many) == test::sequence<int>(3000));
  CHECK(on.get(into_few.template get<id>()) == test::sequence<int>(5));
  CHECK_ERROR(cubby::to_host_async(cubby::together(few, many), cubby::together(into_many, into_few),
                                   on.stream),
              cubby::capacity_error, "room for 9 rows");
  CHECK(into_many.size() == 3000);

  auto pending = cubby::to_host_async(cubby::together(many, few.view()), on.stream);
  many = {};
  CHECK(ids_of(std::get<0>(pending.get())) == test::sequence<int>(3000));
}

TEST_IN_BOTH_SPACES("plain buffers travel together with containers") {
  const test::context<TestType> on;
  const auto rows = cubby::sort_by<id>(make(on, 300, roomy(400)), on.stream);
  const auto numbers = test::sequence<int>(1001);
  const auto offsets = on.put(numbers);
  const auto none = on.template filled<u8>(0);
  auto [a, b, c] = cubby::to_host_async(cubby::together(offsets, rows, none), on.stream).get();
  CHECK(test::same(on.get(a), numbers));
  CHECK(ids_of(b) == test::sequence<int>(300));
  CHECK(c.empty());

  auto writable = on.put(numbers);
  const auto copies = cubby::to_host(cubby::together(writable.view(), rows), on.stream);
  CHECK(test::same(on.get(std::get<0>(copies)), numbers));

  const cubby::span<const int, TestType> from(offsets.data() + 2, 1000 - 1);
  const cubby::host_span<int> to(a.data() + 1, from.size());
  cubby::to_host_async(cubby::together(from, rows), cubby::together(to, b), on.stream);
  on.wait();
  CHECK((a[0] == 0 && a[1] == 2 && a[999] == 1000 && a[1000] == 1000));
  CHECK_ERROR(cubby::to_host_async(cubby::together(from), cubby::together(a), on.stream),
              cubby::invalid_argument, "1001 elements, but 999");
}

TEST_IN_BOTH_SPACES("when_done hands a product to a callback") {
  const test::context<TestType> on;
  int seen = 0;
  cubby::when_done<TestType>(std::make_unique<int>(7), on.stream).then([&](auto done) {
    seen = *done.get();
  });
  cubby::drain_transfers();
  CHECK(seen == 7);
}

#ifdef __CUDACC__
TEST_CASE("an event is one graph from upload to download, and ends in a callback") {
  const test::gpu on;
  const capacity room = roomy(GENERATE(1000, 300'000));
  container<host_space> input(room, cubby::pinned_resource());
  container<host_space> product(room, cubby::pinned_resource());
  container<device_space> uploaded(room, on.stream);
  container<device_space> sorted(room, on.stream);
  auto offsets = on.filled(4, 0);
  auto count = on.template filled<std::size_t>(1);
  auto host_offsets = cubby::to_host(offsets, on.stream);
  const test::graph event(on.stream, [&] {
    cubby::to_device_async(input, uploaded, on.stream);
    cubby::sort_by_async<flag, id>(uploaded, sorted, on.stream);
    cubby::segment_offsets_async<flag>(sorted, offsets, count, on.stream);
    cubby::to_host_async(cubby::together(sorted, offsets), cubby::together(product, host_offsets),
                         on.stream);
    CHECK_ERROR(cubby::when_done(0, on.stream), cubby::capture_error, "cannot be captured");
  });
  CHECK_FALSE(event.allocates());
  CHECK(event.nodes() <= 8);
  for (const int rows : {1000, 2, 500}) {
    input.clear();
    for (int i = 0; i < rows; ++i) append_track<host_space>{input.view(), 0}(i);
    std::vector<int> ids;
    event.launch();
    cubby::when_done(&product, on.stream).then([&](auto done) { ids = ids_of(*done.get()); });
    cubby::drain_transfers();
    auto expected = test::sequence<int>(rows);
    std::stable_partition(expected.begin(), expected.end(), [](int i) { return i % 2 == 0; });
    CHECK(ids == expected);
    CHECK(on.get(host_offsets) == std::vector{0, rows / 2, rows, rows});
  }
}

TEST_CASE("an upload does not wait, and its source may be dropped", "[gate]") {
  const test::gpu on;
  auto rows = cubby::to_host(cubby::sort_by<id>(make(on, 50, roomy(60)), on.stream), on.stream);
  auto numbers = cubby::to_host(on.put({1, 2, 3}), on.stream);
  container<device_space> uploaded(roomy(60), on.stream);
  auto copied = on.filled(3, 0);
  const auto upload = [&] {
    cubby::to_device_async(cubby::together(rows, numbers), cubby::together(uploaded, copied),
                           on.stream);
  };
  upload();
  uploaded.clear(on.stream);
  test::gate gate(on.stream);
  upload();
  rows = {};
  auto pending = cubby::when_done(5, on.stream);
  CHECK((gate.holding() && !pending.ready()));
  gate.open();
  CHECK(pending.get() == 5);
  CHECK(ids_of(on, uploaded) == test::sequence<int>(50));
  CHECK(on.get(copied) == std::vector{1, 2, 3});

  const container<host_space> pageable(roomy(60));
  CHECK_ERROR(cubby::to_device_async(pageable, uploaded, on.stream), cubby::invalid_argument,
              "pageable");
  CHECK_ERROR(cubby::to_device_async(cubby::to_host(make(on, 1, roomy(61)), on.stream), uploaded,
                                     on.stream),
              cubby::capacity_error, "room for 60 rows");
}
#endif

}  // namespace tracks
