#include "soa/tracks.cuh"

namespace overflow {

using namespace tracks;
using pair_layout = cubby::layout<id, energy>;

/// 100 rows offered to a container with room for 60.
template <class Space>
container<Space> overfull(const test::context<Space>& on) {
  return make(on, 100, {60, cubby::length<hits>(2000), cubby::length<tags>(2000)});
}

template <class Space>
struct append_unchecked {
  cubby::soa_view<cubby::layout<id, energy, hits, flag>, Space> view;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto row = view.append(4);
    row.template get<id>() = static_cast<int>(i);
    row.template get<energy>() = static_cast<float>(i);
    row.template get<flag>() = static_cast<u8>(i);
    for (u32 k = 0; k < 4; ++k) row.template get<hits>()[k] = static_cast<u16>(i);
  }
};

struct only_id {
  int number;
};

}  // namespace overflow

TEST_IN_BOTH_SPACES("writing to a dropped row changes no other") {
  using namespace overflow;
  const test::context<TestType> on;
  // These capacities fill their 128 bytes, so that nothing lies between the columns.
  const auto [rows, elements] =
      GENERATE(table<std::size_t, std::size_t>({{32, 128}, {32, 64}, {0, 0}}));
  cubby::soa<cubby::layout<id, energy, hits, flag>, TestType> found({rows, elements}, on.stream);
  on.for_each_index(200, append_unchecked<TestType>{found.view()});
  CHECK(found.dropped(on.stream) == 200 - elements / 4);

  const auto kept = cubby::to_host(found, on.stream);
  REQUIRE(kept.size() == elements / 4);
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const int number = kept[i].template get<id>();
    const auto its_hits = kept[i].template get<hits>();
    CHECK(kept[i].template get<energy>() == static_cast<float>(number));
    CHECK(kept[i].template get<flag>() == number);
    CHECK(std::count(its_hits.begin(), its_hits.end(), number) == 4);
  }
}

TEST_IN_BOTH_SPACES("the next plain call throws for dropped rows, once") {
  using namespace overflow;
  using Rows = container<TestType>;
  const test::context<TestType> on;
  const auto s = on.stream;
  const auto indices = on.put({1, 0});
  auto structs = on.template filled<only_id>(60);
  const cubby::struct_map members(cubby::member<id>(&only_id::number));
  const Rows other = make(on, 1, roomy(1));
  const std::function<void(Rows&)> plain_calls[] = {
      [&](Rows& rows) { static_cast<void>(rows.size(s)); },
      [&](Rows& rows) { static_cast<void>(rows.view().rows(0, 5).size(s)); },
      [&](Rows& rows) { static_cast<void>(rows.template get<id>(s)); },
      [&](Rows& rows) { static_cast<void>(cubby::sort_by<id>(rows, s)); },
      [&](Rows& rows) { static_cast<void>(cubby::filter(rows.view(), energetic{}, s)); },
      [&](Rows& rows) { static_cast<void>(cubby::gather(rows, indices, s)); },
      [&](Rows& rows) { static_cast<void>(cubby::segment_offsets<id>(rows, s)); },
      [&](Rows& rows) { static_cast<void>(cubby::to_host(rows, s)); },
      [&](Rows& rows) { static_cast<void>(cubby::copy_to<TestType>(rows, s)); },
      [&](Rows& rows) { static_cast<void>(cubby::to_host(cubby::together(other, rows), s)); },
      [&](Rows& rows) {
        static_cast<void>(cubby::to_host(rows, cubby::default_resource<host_space>(), s));
      },
      [&](Rows& rows) { cubby::to_structs(rows, members, structs, s); },
      [&](Rows& rows) { cubby::from_structs(structs, members, rows, s); },
      [&](Rows& rows) { rows.clear(s); }};

  for (const auto& plain_call : plain_calls) {
    CAPTURE(&plain_call - plain_calls);
    Rows rows = overfull(on);
    CHECK_ERROR(plain_call(rows), cubby::capacity_error, "dropped 40 rows");
    CHECK(rows.size(s) == 60);
    CHECK(rows.dropped(s) == 40);
    CHECK_NOTHROW(plain_call(rows));
  }
}

TEST_IN_BOTH_SPACES("rows that the program knows to be dropped are no error") {
  using namespace overflow;
  const test::context<TestType> on;
  auto rows = overfull(on);
  SECTION("it has read the count") { CHECK(rows.dropped(on.stream) == 40); }
  SECTION("it has read a view's") { CHECK(rows.view().dropped(on.stream) == 40); }
  SECTION("it has read a copy's") {
    const auto copy = cubby::to_host_async(rows, on.stream).get();
    CHECK(copy.dropped() == 40);
    CHECK(copy.size() == 60);
  }
  SECTION("it keeps what fits, also after clearing") {
    rows.keep_what_fits(on.stream);
    rows.clear(on.stream);
    on.for_each_index(100, append_track<TestType>{rows.view(), 0});
  }
  const auto sorted = cubby::to_host(cubby::sort_by<id>(rows, on.stream), on.stream);
  CHECK(sorted.size() == 60);
  CHECK(sorted.dropped() == 40);
}

TEST_IN_BOTH_SPACES("in a loop of events, the host hears of each overflow once") {
  using namespace overflow;
  const test::context<TestType> on;
  const auto room = [](std::size_t rows) {
    return capacity(rows, cubby::length<hits>(2000), cubby::length<tags>(2000));
  };
  container<TestType> found(room(60), on.stream);
  container<TestType> sorted(room(50), on.stream);
  const cubby::detail::call<TestType> call("test", -1, on.stream);
  cubby::host_soa<pair_layout> arrived(50, cubby::detail::staging_resource(call));
  const auto run_event = [&](std::size_t rows) {
    found.clear_async(on.stream);
    on.for_each_index(rows, append_track<TestType>{found.view(), 0});
    cubby::sort_by_async<id>(found, sorted, on.stream);
    cubby::to_host_async(sorted, arrived, on.stream);
    on.wait();
  };

  run_event(100);
  CHECK_ERROR(arrived.size(), cubby::capacity_error, "dropped 50 rows");
  CHECK(arrived.size() == 50);
  run_event(55);
  CHECK(arrived.dropped() == 5);
  CHECK(arrived.view().size() == 50);
  run_event(10);
  CHECK(arrived.size() == 10);

  run_event(70);  // Nobody looks at this one.
  run_event(10);
  CHECK(arrived.dropped() == 0);
  CHECK_ERROR(arrived.template get<id>(), cubby::capacity_error, "dropped 20 rows");
  CHECK(found.size(on.stream) + sorted.size(on.stream) + arrived.size() == 30);
}

TEST_IN_BOTH_SPACES("a source that has been reordered still reports what it lacks") {
  using namespace overflow;
  const test::context<TestType> on;
  const auto rows = overfull(on);
  container<TestType> sorted(roomy(100), on.stream);
  cubby::sort_by_async<id>(rows, sorted, on.stream);
  CHECK_THROWS_AS(rows.size(on.stream), cubby::capacity_error);
  CHECK_THROWS_AS(sorted.size(on.stream), cubby::capacity_error);
}

TEST_IN_BOTH_SPACES("clearing without waiting does not hide dropped rows") {
  const test::context<TestType> on;
  auto rows = overflow::overfull(on);
  rows.clear_async(on.stream);
  CHECK(rows.dropped(on.stream) == 0);
  CHECK_ERROR(rows.size(on.stream), cubby::capacity_error, "dropped 40 rows");
  CHECK(rows.size(on.stream) == 0);
}
