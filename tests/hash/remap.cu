#include <cmath>

#include <cubby/hash/renumber.cuh>
#include <cubby/hash_map.cuh>

#include "hash/helpers.cuh"

using cubby::fill_missing;
using cubby::keep_missing;
using cubby::throw_on_missing;
using cubby::zero_label;

template <class K, class V, class Space>
cubby::hash_map<K, V, Space> map_of(const test::context<Space>& on, const std::vector<K>& keys,
                                    const std::vector<V>& values) {
  cubby::hash_map<K, V, Space> map(keys.size(), on.stream);
  map.insert(on.put(keys), on.put(values), on.stream);
  return map;
}

TEST_IN_BOTH_SPACES("remapping in place swaps labels once") {
  const test::context<TestType> on;
  auto labels = on.put({3, 4, 5});
  auto map = map_of<int, int>(on, {3, 4}, {4, 3});
  cubby::remap(map, labels, labels, keep_missing, on.stream);
  CHECK(on.get(labels) == std::vector{4, 3, 5});
  cubby::remap_async(map.view(), labels, labels, fill_missing(-1), on.stream);
  CHECK(on.get(labels) == std::vector{3, 4, -1});
  CHECK_ERROR(cubby::remap(map, labels.view().subspan(0, 2), labels.view().subspan(1, 2),
                           keep_missing, on.stream),
              cubby::invalid_argument, "overlap");
}

TEST_IN_BOTH_SPACES("a missing label is named, and the array is unchanged") {
  const test::context<TestType> on;
  auto labels = on.put({1, 2, 9, 1, 8});
  const auto map = map_of<int, int>(on, {1, 2}, {5, 6});
  CHECK_ERROR(cubby::remap(map, labels, labels, throw_on_missing, on.stream), cubby::missing_label,
              "label 9 at index 2");
  CHECK(on.get(labels) == std::vector{1, 2, 9, 1, 8});
}

TEST_IN_BOTH_SPACES("labels and keys of different widths are compared by value") {
  const test::context<TestType> on;
  const auto map = map_of<int, u8>(on, {300, -1}, {1, 2});
  auto image = on.template put<u8>({44, 255});
  cubby::remap(map, image, image, keep_missing, on.stream);
  CHECK(on.get(image) == std::vector<u8>{44, 255});
  cubby::remap(map, on.put({(1L << 32) + 300, -1L}), image, fill_missing(0), on.stream);
  CHECK(on.get(image) == std::vector<u8>{0, 2});
  CHECK_ERROR(cubby::remap(map, image, image, fill_missing(-1), on.stream), cubby::invalid_argument,
              "does not fit");
}

TEST_IN_BOTH_SPACES("float results are exact, or an error") {
  const test::context<TestType> on;
  const auto map = map_of<int, float>(on, {1, 2, 3}, {0.5F, 0.251F, -1e-7F});
  auto out = on.filled(4, 0.0F);
  cubby::remap(map, on.put({1, 9, 2, 3}), out, fill_missing(NAN), on.stream);
  CHECK(test::same(on.get(out), {0.5F, NAN, 0.251F, -1e-7F}));
  cubby::remap(map, on.put({1, 9, 1 << 30, 3}), out, keep_missing, on.stream);
  CHECK(on.get(out) == std::vector{0.5F, 9.0F, 0x1p30F, -1e-7F});
  CHECK_ERROR(cubby::remap(map, on.put({1, 9, 16'777'217, 3}), out, keep_missing, on.stream),
              cubby::missing_label, "16777217");
}

/// Labels in runs of random length, a tenth of them absent from the table.
struct labelled_volume {
  std::vector<int> keys, values, labels, expected;

  labelled_volume(std::size_t size, int entries, int spacing) {
    std::mt19937 random(size + entries);
    for (int i = 0; i < entries; ++i) {
      keys.push_back((i - entries / 2) * spacing);
      values.push_back(i % 5 == 0 ? static_cast<int>(0xa5a5a5a5)
                                  : static_cast<int>(random()));  // A dense table's filler.
    }
    while (labels.size() < size) {
      const std::size_t pick = random() % entries;
      const bool absent = random() % 10 == 0;
      const std::size_t end =
          std::min(size, labels.size() + 1 + random() % (pick % 2 == 0 ? 2 : 40));
      labels.resize(end, keys[pick] + (absent ? 1 : 0));
      expected.resize(end, absent ? -7 : values[pick]);
    }
  }
};

TEST_IN_BOTH_SPACES("dense and hashed lookups agree with a plain loop at any size and alignment") {
  const test::context<TestType> on;
  const int spacing = GENERATE(2, 100'003);
  for (const auto& [size, entries] :
       {std::pair{0, 3}, {100, 3}, {100, 20}, {300'001, 5000}, {9'000'001, 1000}}) {
    CAPTURE(spacing, size, entries);
    const labelled_volume volume(size, entries, spacing);
    const auto map = map_of(on, volume.keys, volume.values);
    const cubby::remap_table table(map, on.stream);
    CHECK(table.is_dense() == (spacing == 2));
    const auto labels = on.put(volume.labels);
    auto out = on.filled(size, 0);
    cubby::remap(map, labels, out, fill_missing(-7), on.stream);
    CHECK(test::same(on.get(out), volume.expected));

    for (const int shift : {0, 1}) {
      if (size == 0) break;
      out = on.filled(size, 0);
      const auto part = out.view().subspan(3 - shift, size - 3);
      cubby::remap(table, labels.view().subspan(3, size - 3), part, fill_missing(-7), on.stream);
      CHECK(test::same(on.get(part), {volume.expected.begin() + 3, volume.expected.end()}));
    }
  }
}

#ifdef __CUDACC__
TEST_CASE("host arrays stream through a bounded amount of device memory", "[heavy]") {
  const test::gpu on;
  labelled_volume volume(30'000'001, 1000, 7);
  const auto resource = test::watch<device_space>();
  const auto map = cubby::to_device(map_of(on, volume.keys, volume.values), resource, on.stream);
  const auto pinned = cubby::to_host(volume.labels, cubby::pinned_resource());
  auto on_device = on.filled(pinned.size(), 0);
  cubby::remap(map, pinned, on_device, fill_missing(-7), on.stream);
  CHECK(test::same(on.get(on_device), volume.expected));

  const std::size_t first_absent =
      std::find(volume.expected.begin(), volume.expected.end(), -7) - volume.expected.begin();
  CHECK_ERROR(cubby::remap(map, volume.labels, volume.labels, throw_on_missing, on.stream),
              cubby::missing_label, "at index " + std::to_string(first_absent) + " ");
  cubby::remap(map, volume.labels, volume.labels, fill_missing(-7), on.stream);
  CHECK(test::same(volume.labels, volume.expected));
  CHECK(resource->peak_bytes < 70 << 20);
  CHECK_ERROR(cubby::remap_async(map, volume.labels, on_device, keep_missing, on.stream),
              cubby::invalid_argument, "pageable");
}

TEST_CASE("remap_async replays from a graph") {
  const test::gpu on;
  const cubby::remap_table table(map_of<int, int>(on, {1, 2}, {2, 3}), on.stream);
  auto labels = on.put({1, 5});
  const test::graph graph(
      on.stream, [&] { cubby::remap_async(table, labels, labels, keep_missing, on.stream); });
  graph.replay();
  graph.replay();
  CHECK(on.get(labels) == std::vector{3, 5});
}
#endif

TEST_IN_BOTH_SPACES("renumber counts labels in ascending order, with or without zero") {
  const test::context<TestType> on;
  auto labels = on.put({50, 0, -3, 50, 7});
  auto out = on.template filled<u8>(5);
  const auto all = cubby::renumber<TestType>(labels, out, zero_label::renumber, on.stream);
  CHECK(on.get(out) == std::vector<u8>{4, 2, 1, 4, 3});
  CHECK(on.get(all.labels) == std::vector{-3, 0, 7, 50});
  const auto kept = cubby::renumber<TestType>(labels, labels, zero_label::keep, on.stream);
  CHECK(on.get(labels) == std::vector{3, 0, 1, 3, 2});
  CHECK(test::entries_of(on, kept.numbers) == std::map<int, int>{{-3, 1}, {7, 2}, {50, 3}});

  out = on.template filled<u8>(256, 9);
  CHECK_ERROR(cubby::renumber<TestType>(on.put(test::sequence<int>(256)), out, zero_label::renumber,
                                        on.stream),
              cubby::capacity_error, "256 distinct labels");
  CHECK(on.get(out) == std::vector<u8>(256, 9));
  CHECK(cubby::renumber<TestType>(on.filled(0, 0), on.filled(0, 0), zero_label::keep, on.stream)
            .labels.empty());
}

#ifdef __CUDACC__
TEST_CASE("renumber runs on the GPU by default, wherever its arrays are") {
  const test::gpu on;
  const auto check = [&](auto&& labels) {
    const auto mapping = cubby::renumber(labels, labels, zero_label::keep, on.stream);
    STATIC_CHECK(std::is_same_v<decltype(mapping.labels), cubby::buffer<int, device_space>>);
    CHECK(on.get(mapping.labels) == std::vector{7, 50});
  };
  check(on.put({50, 0, 7}));
  check(std::vector{50, 0, 7});
  check(cubby::to_host(on.put({50, 0, 7}), on.stream));
  auto on_host = cubby::to_host(on.put({50, 0, 7}), on.stream);
  check(on_host.view());
}
#endif

HEAVY_TEST_IN_BOTH_SPACES("renumbering a large host array agrees with sorting it") {
  const test::context<TestType> on;
  const labelled_volume volume(3'000'000, 200'000, 1001);
  std::vector<int> distinct = test::sorted(volume.labels);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  std::vector<int> numbers = volume.labels;
  CHECK(test::same(
      on.get(cubby::renumber<TestType>(numbers, numbers, zero_label::renumber, on.stream).labels),
      distinct));
  for (int& number : numbers) number = distinct.at(number - 1);
  CHECK(test::same(numbers, volume.labels));
}

HEAVY_TEST_IN_BOTH_SPACES("renumber takes more distinct labels than it first makes room for") {
  const test::context<TestType> on;
  const auto numbers = test::sequence<int>(3'000'000, 1);
  std::vector<int> labels = numbers;
  for (int& label : labels) label *= 7;
  cubby::renumber<TestType>(labels, labels, zero_label::keep, on.stream);
  CHECK(test::same(labels, numbers));
}
