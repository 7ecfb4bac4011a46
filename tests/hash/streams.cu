#ifdef __CUDACC__
#include <cubby/hash/remap.cuh>

#include "hash/helpers.cuh"
#include "support/streams.cuh"

namespace {

struct is_odd {
  __device__ bool operator()(int key, int) const { return key % 2 != 0; }
};

struct double_value {
  __device__ void operator()(int, int& value) const { value *= 2; }
};

struct note_value {
  int* by_key;
  __device__ void operator()(int key, int value) const { by_key[key % 1000] = value; }
};

/// Each round has other keys. The first half are in the map, as their own values, and in the set.
struct hash_rounds {
  static constexpr int count = 1000;
  static constexpr int absent = -1;

  /// What is known of one position of a round.
  struct item {
    int key;
    int value;
    bool held;
  };
  using rule = int (*)(item);

  static std::vector<int> expected(int round, rule result_for) {
    std::vector<int> results(count);
    for (int i = 0; i < count; ++i)
      results[i] = result_for({count * round + i, 7 * round + i, i < count / 2});
    return results;
  }

  void feed(int round) {
    test::count_from(on, count * round, keys);
    test::count_from(on, 7 * round, values);
    test::count_from(on, -count, out);
    const auto held = keys.view().subspan(0, count / 2);
    map.clear_async(on.stream);
    map.insert_async(held, held, on.stream);
    set.clear_async(on.stream);
    set.insert_async(held, on.stream);
  }

  void check(const char* name, const std::function<void()>& queue,
             const std::function<test::comparison(int)>& is_right) {
    test::check_async(on, name, [&](int round) { feed(round); }, queue, is_right);
  }

  /// `value_for` gives each key's value in the map afterwards.
  void changes(const char* name, rule value_for, const std::function<void()>& queue) {
    check(name, queue, [&](int round) {
      return test::equal(test::looked_up(on, map, on.get(keys), absent),
                         expected(round, value_for));
    });
  }

  void writes(const char* name, rule out_for, const std::function<void()>& queue) {
    check(name, queue,
          [&](int round) { return test::equal(on.get(out), expected(round, out_for)); });
  }

  [[nodiscard]] test::comparison flags_are_right() const {
    const auto got = on.get(found);
    return test::equal(std::vector<int>(got.begin(), got.end()),
                       expected(0, [](item i) { return i.held ? 1 : 0; }));
  }

  /// Also forgets them, so that the next check needs new ones.
  [[nodiscard]] test::comparison outcomes_are_right() {
    const auto got = on.get(outcomes);
    outcomes = on.filled(count, cubby::insert_outcome::no_room);
    std::vector wanted(count / 2, cubby::insert_outcome::existed);
    wanted.resize(count, cubby::insert_outcome::inserted);
    return test::equal(got, wanted);
  }

  test::gpu on = test::on_each_stream();
  cubby::gpu_hash_map<int, int> map{count, on.stream};
  cubby::gpu_hash_set<int> set{count, on.stream};
  cubby::buffer<int> keys = on.filled(count, 0);
  cubby::buffer<int> values = on.filled(count, 0);
  cubby::buffer<int> out = on.filled(count, 0);
  cubby::buffer<u8> found = on.filled<u8>(count);
  cubby::buffer<std::size_t> size = on.filled<std::size_t>(1);
  cubby::buffer<cubby::insert_outcome> outcomes = on.filled(count, cubby::insert_outcome::no_room);
};

using item = hash_rounds::item;
int as_fed(item i) { return i.held ? i.key : hash_rounds::absent; }

}  // namespace

TEST_CASE("changes to a map keep the stream discipline", "[heavy]") {
  hash_rounds f;
  test::force_route(f.map, GENERATE(cubby::detail::hashing::bulk_route::direct,
                                    cubby::detail::hashing::bulk_route::partitioned));
  f.map.reserve_scratch(GENERATE(0, 1000), f.on.stream);
  const cudaStream_t s = f.on.stream;
  const auto inserted = [](item i) { return i.held ? i.key : i.value; };
  const auto assigned = [](item i) { return i.value; };
  const auto summed = [](item i) { return i.held ? i.key + i.value : i.value; };
  const auto none = [](item) { return hash_rounds::absent; };

  f.changes("insert", inserted, [&] { f.map.insert_async(f.keys, f.values, s); });
  f.changes("assign", assigned, [&] { f.map.insert_or_assign_async(f.keys, f.values, s); });
  f.changes("apply", summed,
            [&] { f.map.insert_or_apply_async(f.keys, f.values, cubby::sum{}, s); });
  f.changes("insert, outcomes", inserted,
            [&] { f.map.insert_async(f.keys, f.values, f.outcomes, s); });
  CHECK(f.outcomes_are_right());
  f.changes("assign, outcomes", assigned,
            [&] { f.map.insert_or_assign_async(f.keys, f.values, f.outcomes, s); });
  CHECK(f.outcomes_are_right());
  f.changes("apply, outcomes", summed,
            [&] { f.map.insert_or_apply_async(f.keys, f.values, cubby::sum{}, f.outcomes, s); });
  CHECK(f.outcomes_are_right());

  f.changes("erase", none, [&] { f.map.erase_async(f.keys, s); });
  f.changes(
      "erase_if", [](item i) { return i.key % 2 != 0 ? hash_rounds::absent : as_fed(i); },
      [&] { f.map.erase_if_async(is_odd{}, s); });
  f.changes(
      "for_each", [](item i) { return i.held ? 2 * i.key : hash_rounds::absent; },
      [&] { f.map.for_each_async(double_value{}, s); });
  f.changes("compact", as_fed, [&] { f.map.compact_async(s); });
  f.changes("clear", none, [&] { f.map.clear_async(s); });
  f.changes("a view's clear", none, [&] { f.map.view().clear_async(s); });
}

TEST_CASE("a plain call counts what a graph has inserted meanwhile") {
  const test::gpu on;
  cubby::gpu_hash_map<int, int> map(10, on.stream);
  const auto keys = on.put({1, 2, 3});
  const test::graph graph(on.stream, [&] {
    CHECK_THROWS_AS(map.insert(keys, keys, on.stream), cubby::capture_error);
    CHECK_THROWS_AS(map.size(on.stream), cubby::capture_error);
    map.insert_async(keys.view().subspan(0, 2), keys.view().subspan(0, 2), on.stream);
  });
  map.clear(on.stream);
  graph.replay();
  CHECK(map.insert(keys, keys, on.stream) == 1);
}

TEST_CASE("reads of a map keep the stream discipline", "[heavy]") {
  hash_rounds f;
  test::force_route(f.map, GENERATE(cubby::detail::hashing::bulk_route::direct,
                                    cubby::detail::hashing::bulk_route::partitioned));
  const auto& map = f.map;
  const cudaStream_t s = f.on.stream;
  const auto untouched_if_absent = [](item i) { return i.held ? i.key : i.key % 1000 - 1000; };

  f.writes("lookup", as_fed, [&] { map.lookup_async(f.keys, f.out, -1, s); });
  f.check(
      "contains", [&] { map.contains_async(f.keys, f.found, s); },
      [&](int) { return f.flags_are_right(); });
  f.writes("lookup, flags", untouched_if_absent,
           [&] { map.lookup_async(f.keys, f.out, f.found, s); });
  f.writes("lookup, both", as_fed, [&] { map.lookup_async(f.keys, f.out, f.found, -1, s); });
  f.writes("for_each", untouched_if_absent,
           [&] { map.for_each_async(note_value{f.out.data()}, s); });
  f.writes("remap", as_fed,
           [&] { cubby::remap_async(map, f.keys, f.out, cubby::fill_missing(-1), s); });
  f.check(
      "size", [&] { map.size_async(f.size, s); },
      [&](int) { return test::equal(f.on.get(f.size)[0], 500); });

  const auto half = [](cubby::buffer<int>& all) { return all.view().subspan(0, 500); };
  f.check(
      "retrieve_all", [&] { map.retrieve_all_async(half(f.out), half(f.values), f.size, s); },
      [&](int round) {
        const auto keys = f.on.get(half(f.out));
        return test::equal(f.on.get(half(f.values)), keys).in("values") &&
               test::equal(test::sorted(keys), test::sequence(500, 1000 * round)).in("keys");
      });
  f.check(
      "retrieve_if", [&] { map.retrieve_if_async(is_odd{}, f.out, f.values, f.size, s); },
      [&](int round) {
        const auto keys = f.on.get(f.out.view().subspan(0, f.on.get(f.size)[0]));
        const auto odd = [&](int i) { return 1000 * round + 2 * i + 1; };
        return test::equal(test::sorted(keys), test::mapped(test::sequence<int>(250), odd));
      });
  test::check_transfer(
      f.on, [&](int round) { f.feed(round); }, [&] { return cubby::to_host_async(map, s); },
      [](int round, const auto& copy) {
        return test::equal(copy.size(), 500).in("size") &&
               test::equal(copy.view().contains(1000 * round), true).in("has the first key");
      });
}

TEST_CASE("a set keeps the stream discipline", "[heavy]") {
  hash_rounds f;
  const cudaStream_t s = f.on.stream;
  const auto has_all = [&](int round) {
    return test::equal(test::sorted(f.on.get(f.set.retrieve_all(s))),
                       test::sequence(1000, 1000 * round));
  };
  f.check("insert", [&] { f.set.insert_async(f.keys, s); }, has_all);
  f.check("insert, outcomes", [&] { f.set.insert_async(f.keys, f.outcomes, s); }, has_all);
  CHECK(f.outcomes_are_right());
  f.check(
      "retrieve_all", [&] { f.set.retrieve_all_async(f.out, f.size, s); },
      [&](int round) {
        return test::equal(test::sorted(f.on.get(f.out.view().subspan(0, f.on.get(f.size)[0]))),
                           test::sequence(500, 1000 * round));
      });
}

TEST_CASE("set_stream rebinds a map and its snapshot") {
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    return cubby::gpu_hash_map<int, int>(9, resource, stream);
  });
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    return cubby::remap_table(cubby::gpu_hash_map<int, int>(9, resource, stream), stream);
  });
}
#endif
