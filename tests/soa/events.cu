// Segments of sorted rows, and several containers copied together.
#include "soa/tracks.cuh"

namespace tracks {

TEST_IN_BOTH_SPACES("segments are the runs of equal keys") {
  const test::context<TestType> on;
  const std::size_t count = GENERATE(0, 1, 64, 5000);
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

}  // namespace tracks
