#include <set>

#ifdef __CUDACC__
#include <cub/device/device_reduce.cuh>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#endif

#include "soa/tracks.cuh"

using namespace tracks;
namespace strip = cubby::strip;

static_assert(std::is_trivially_copyable_v<cubby::soa_view<layout>>);
static_assert(std::is_convertible_v<cubby::soa_view<layout>, cubby::const_soa_view<layout>>);
static_assert(!std::is_convertible_v<cubby::const_soa_view<layout>, cubby::soa_view<layout>>);
static_assert(std::is_same_v<decltype(cubby::const_soa_view<layout>()[0].get<id>()), const int&>);

TEST_IN_BOTH_SPACES("a container is one allocation with aligned columns") {
  const test::context<TestType> on;
  const auto resource = test::watch<TestType>();
  const container<TestType> rows(roomy(33), resource, on.stream);
  CHECK(resource->allocations == 1);
  const auto view = rows.view();
  for (const void* column : std::initializer_list<const void*>{
           view.template storage<id>().data(), view.template storage<flag>().data(),
           view.template storage<position>().data(), view.template storage<tags>().data()}) {
    CHECK(reinterpret_cast<std::uintptr_t>(column) % 128 == 0);
  }
  CHECK(rows.size(on.stream) == 0);
  CHECK(rows.capacity() == 33);
  CHECK(on.get(view.template storage<event>())[0] == 0);
  CHECK_ERROR(cubby::strip_clusters<TestType>({1, 1ULL << 32}, on.stream), cubby::capacity_error,
              "jagged column");
}

TEST_IN_BOTH_SPACES("appended rows are all there, and whole") {
  const test::context<TestType> on;
  const std::size_t count = GENERATE(0, 1, 31, 1000, 50'000);
  const auto rows = make(on, count, roomy(count));
  CHECK(rows.size(on.stream) == count);
  CHECK(rows.dropped(on.stream) == 0);
  CHECK(test::same(test::sorted(ids_of(on, rows)), test::sequence<int>(count)));
}

TEST_IN_BOTH_SPACES("overflow keeps whole rows and counts the rest") {
  const test::context<TestType> on;
  auto rows = make(on, 1065, {1024, cubby::length<hits>(20'000), cubby::length<tags>(20'000)});
  CHECK(rows.dropped(on.stream) == 41);
  CHECK(rows.size(on.stream) == 1024);
  CHECK(cubby::to_host(rows, on.stream).dropped() == 41);
  rows.clear(on.stream);
  CHECK(rows.size(on.stream) == 0);
  CHECK(rows.dropped(on.stream) == 0);

  for (const auto& room : {capacity(1024, cubby::length<hits>(20'000), cubby::length<tags>(20'000)),
                           capacity(30'000, cubby::length<hits>(5000), cubby::length<tags>(60'000)),
                           capacity(30'000, cubby::length<hits>(100), cubby::length<tags>(77))}) {
    rows = make(on, 30'000, room);
    rows.keep_what_fits(on.stream);
    const auto ids = ids_of(on, rows);
    const std::set<int> distinct(ids.begin(), ids.end());
    CHECK(distinct.size() == ids.size());
    CHECK(distinct.count(-1) == 0);
    CHECK_FALSE(ids.empty());
    CHECK(ids.size() + rows.dropped(on.stream) == 30'000);
  }
}

TEST_IN_BOTH_SPACES("views choose columns and row ranges") {
  const test::context<TestType> on;
  const auto rows = cubby::sort_by<id>(make(on, 100, roomy(200)), on.stream);
  CHECK(ids_of(on, rows.view().rows(3, 50).rows(8, 999)) == test::sequence<int>(42, 11));
  CHECK(ids_of(on, rows.view().rows(95, 50)) == test::sequence<int>(5, 95));
  CHECK(rows.view().rows(150, 10).size(on.stream) == 0);
  CHECK(rows.view().rows(500, 10).size(on.stream) == 0);
  const auto some = cubby::to_host(rows.view().template select<hits, id>().rows(49, 2), on.stream);
  CHECK(some.size() == 2);
  CHECK(some[0].template get<hits>().size() == 130);
  CHECK(some.template get<id>()[1] == 50);
  CHECK_ERROR(some.view().at(2), cubby::invalid_argument, "index 2 is out of range");
}

TEST_IN_BOTH_SPACES("a view wraps the caller's memory") {
  const test::context<TestType> on;
  using view = cubby::soa_view<layout, TestType>;
  auto memory = on.template filled<std::byte>(view::bytes_for(roomy(10)));
  const view wrapped = view::wrap(memory.view(), roomy(10));
  on.for_each_index(4, append_track<TestType>{wrapped, 20});
  CHECK(test::sorted(ids_of(on, wrapped)) == test::sequence<int>(4, 20));
  CHECK_ERROR(view::wrap(memory.view(), roomy(1000)), cubby::invalid_argument, "bytes");
}

template <class View>
struct set_rows {
  View view;
  std::size_t rows;
  CUBBY_HD void operator()(std::size_t) const { view.resize(rows); }
};

TEST_IN_BOTH_SPACES("a view sets the row count, and counts what does not fit") {
  const test::context<TestType> on;
  cubby::soa<cubby::layout<id>, TestType> rows(10, on.stream);
  on.for_each_index(1, set_rows<decltype(rows.view())>{rows.view(), 7});
  CHECK(rows.size(on.stream) == 7);
  CHECK(rows.dropped(on.stream) == 0);
  on.for_each_index(1, set_rows<decltype(rows.view())>{rows.view(), 13});
  CHECK(rows.dropped(on.stream) == 3);
  CHECK(rows.size(on.stream) == 10);
}

#ifdef __CUDACC__
TEST_CASE("a device container's size can be asked on the host, and its rows cannot be read") {
  const test::gpu on;
  const auto rows = make(on, 5, roomy(9));
  CHECK(rows.size(on.stream) == 5);
  CHECK(rows.view().size(on.stream) == 5);
  CHECK_ERROR(rows.view().size(), cubby::invalid_argument, "to_host");
  CHECK_ERROR(rows[0], cubby::invalid_argument, "to_host");
}

TEST_CASE("column spans work with Thrust and CUB") {
  const test::gpu on;
  cubby::soa<cubby::layout<id, energy>> rows(1000, on.stream);
  rows.resize(100, on.stream);
  CHECK_THROWS_AS(rows.resize(1001, on.stream), cubby::capacity_error);
  const auto ids = rows.get<id>(on.stream);
  const auto policy = thrust::cuda::par.on(on.stream);
  thrust::sequence(policy, ids.begin(), ids.end(), 100, -1);
  thrust::sort(policy, ids.begin(), ids.end());
  CHECK(on.get(ids) == test::sequence<int>(100, 1));
  CHECK(thrust::reduce(policy, ids.begin(), ids.end()) == 5050);

  auto largest = on.filled(1, 0);
  auto scratch = on.filled<char>(1 << 16);
  std::size_t bytes = scratch.size();
  test::cuda_ok(cub::DeviceReduce::Max(scratch.data(), bytes, ids.begin(), largest.begin(),
                                       ids.size(), on.stream));
  CHECK(on.get(largest)[0] == 100);
}
#endif

template <class Space>
struct append_cluster {
  cubby::soa_view<strip::cluster_layout, Space> clusters;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto row = strip::append(clusters, static_cast<u32>(i % 5 * 10), static_cast<u16>(i),
                                   static_cast<u16>(60 + i));
    row.template get<strip::barycentre>() = row.template get<strip::charge>() = 0;
    row.template get<strip::accepted>() = true;
    for (u8& adc : row.template get<strip::adcs>()) adc = static_cast<u8>(i);
  }
};

/// For each detector: its cluster count, and the length and last value of its last cluster's ADCs.
template <class Space>
struct summarise_detector {
  strip::cluster_view<Space> clusters;
  std::size_t* out;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto mine = clusters.in_detector(static_cast<u32>(i * 15));
    out[3 * i] = mine.size();
    if (mine.size() == 0) return;
    const auto adcs = mine.adcs_of(mine.size() - 1);
    out[3 * i + 1] = adcs.size();
    out[3 * i + 2] = adcs[adcs.size() - 1];
  }
};

TEST_IN_BOTH_SPACES("a cluster view finds one detector's clusters and their ADCs") {
  const test::context<TestType> on;
  cubby::strip_clusters<TestType> clusters({50, 5000}, on.stream);
  on.for_each_index(22, append_cluster<TestType>{clusters.view()});
  clusters = cubby::sort_by<strip::detector_id, strip::first_strip>(clusters, on.stream);
  auto out = on.template filled<std::size_t>(12);
  on.for_each_index(4, summarise_detector<TestType>{clusters.view(), out.data()});
  CHECK(on.get(out) == std::vector<std::size_t>{5, 80, 20, 0, 0, 0, 4, 78, 18, 0, 0, 0});
}
