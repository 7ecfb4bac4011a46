#include "soa/tracks.cuh"

namespace tracks {

TEST_IN_BOTH_SPACES("filter, gather and sort_by agree with the standard library") {
  const test::context<TestType> on;
  const std::size_t count = GENERATE(0, 1, 777, 20'000);
  const auto rows = make(on, count, roomy(count + count / 2));
  const auto ids = ids_of(on, rows);

  std::vector<int> expected;
  std::copy_if(ids.begin(), ids.end(), std::back_inserter(expected),
               [](int n) { return energy_of(n) > 0; });
  CHECK(test::same(ids_of(on, cubby::filter(rows, energetic{}, on.stream)), expected));

  expected = ids;
  std::stable_sort(expected.begin(), expected.end(), [](int a, int b) {
    return std::pair(a % 2, -energy_of(a)) < std::pair(b % 2, -energy_of(b));
  });
  CHECK(test::same(
      ids_of(on, cubby::sort_by<flag, cubby::descending<energy>>(rows.view(), on.stream)),
      expected));

  std::vector<u32> indices(3 * count);
  expected.clear();
  std::mt19937 random(count);
  for (u32& index : indices) expected.push_back(ids[index = random() % count]);
  CHECK(test::same(ids_of(on, cubby::gather(rows, on.put(indices), on.stream)), expected));
}

TEST_IN_BOTH_SPACES("rows that an algorithm cannot keep are counted or refused") {
  const test::context<TestType> on;
  const auto rows = make(on, 100, roomy(200));
  container<TestType> out({60, cubby::length<hits>(1000), cubby::length<tags>(1000)}, on.stream);
  cubby::sort_by_async<id>(rows, out, on.stream);
  CHECK(out.dropped(on.stream) == 40);
  CHECK(ids_of(on, out) == test::sequence<int>(60));
  CHECK(cubby::filter(out, energetic{}, on.stream).dropped(on.stream) == 40);

  container<TestType> narrow({200, cubby::length<hits>(200), cubby::length<tags>(1000)}, on.stream);
  cubby::sort_by_async<id>(rows, narrow.view(), on.stream);
  CHECK(narrow.dropped(on.stream) == 51);
  CHECK(ids_of(on, narrow) == test::sequence<int>(49));

  const auto indices = on.put({5, -1, 60, 2});
  cubby::gather_async(out, indices, narrow, on.stream);
  CHECK(narrow.dropped(on.stream) == 42);
  CHECK(ids_of(on, narrow) == std::vector{5, 2});
  CHECK_ERROR(cubby::gather(out, indices, on.stream), cubby::invalid_argument,
              "2 of the indices are outside the 60");
  CHECK_ERROR(cubby::filter_async(out, energetic{}, out, on.stream), cubby::invalid_argument,
              "is the source");
}

struct record {
  double where[3];
  int number;
  int untouched;
};

TEST_IN_BOTH_SPACES("rows convert to structs and back") {
  const test::context<TestType> on;
  const cubby::struct_map members(cubby::member<id>(&record::number),
                                  cubby::member<position>(&record::where));
  const auto rows = cubby::sort_by<id>(make(on, 50, roomy(60)), on.stream);
  auto records = on.filled(50, record{{}, 0, 9});
  CHECK(cubby::to_structs(rows, members, records, on.stream) == 50);
  const record last = on.get(records).back();
  CHECK(last.number == 49);
  CHECK(last.where[0] == 49);
  CHECK(last.where[2] == 3);
  CHECK(last.untouched == 9);
  CHECK_THROWS_AS(cubby::to_structs_async(rows, members, records, on.stream),
                  cubby::capacity_error);

  auto back = make(on, 55, roomy(55));
  cubby::from_structs(records, members, back, on.stream);
  const auto copy = cubby::to_host(back, on.stream);
  CHECK(copy.size() == 50);
  CHECK(copy[49].template get<position>()[0] == 49);
  CHECK(copy[49].template get<id>() == 49);
  CHECK(copy[49].template get<energy>() == 0);
  CHECK(copy[49].template get<hits>().empty());
  CHECK_THROWS_AS(
      cubby::from_structs(records, members, container<TestType>(roomy(49), on.stream), on.stream),
      cubby::capacity_error);
}

}  // namespace tracks
