#include <cubby/hash/renumber.cuh>

#include "hash/helpers.cuh"
#include "support/allocation.cuh"

namespace {

struct is_small {
  CUBBY_HD bool operator()(int key, int) const { return key < 9; }
};

template <class Space>
struct hash_state {
  explicit hash_state(const test::context<Space>& on) : on(on) {
    map.insert(few, few, on.stream);
    set.insert(few, on.stream);
  }

  [[nodiscard]] auto contents() const {
    return std::tuple(test::entries_of(on, map), test::sorted(on.get(set.retrieve_all(on.stream))),
                      test::sorted(on.get(out)), pageable);
  }

  const test::context<Space>& on;
  cubby::buffer<int, Space> few = on.put(test::sequence<int>(50, 1));
  cubby::buffer<int, Space> many = on.put(test::sequence<int>(3000));
  cubby::buffer<int, Space> out = on.filled(50, -1);
  std::vector<int> pageable = std::vector<int>(50, -1);
  cubby::hash_map<int, int, Space> map{500, on.stream};
  cubby::hash_set<int, Space> set{50, on.stream};
};

template <class Space>
struct growing_state {
  explicit growing_state(const test::context<Space>& on) : on(on) {
    map.insert(on.put({1, 2}), 5, on.stream);
  }

  [[nodiscard]] auto contents() const {
    return std::pair(test::entries_of(on, map), map.capacity() >= 1000);
  }

  const test::context<Space>& on;
  /// So many repeats that the CPU's threads take scratch for their own sums.
  cubby::buffer<int, Space> keys =
      on.put(test::mapped(test::sequence<int>(200'000), [](int i) { return i < 999 ? i : 1; }));
  cubby::hash_map<int, int, Space> map{500, on.stream};
};

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES("maps and sets survive each failed allocation") {
  using map_type = cubby::hash_map<int, int, TestType>;
  const test::allocation_check<TestType, hash_state<TestType>> check;
  check("hash_map", [](auto& s) { s.map = map_type(9, s.on.stream); });
  check("insert", [](auto& s) { s.map.insert(s.many, s.many, s.on.stream); });
  check("a set's insert", [](auto& s) { s.set.insert(s.many, s.on.stream); });
  check("insert_or_assign", [](auto& s) { s.map.insert_or_assign(s.many, s.many, s.on.stream); });
  check("last_wins",
        [](auto& s) { s.map.insert_or_assign(s.many, s.many, cubby::last_wins, s.on.stream); });
  check("first_wins",
        [](auto& s) { s.map.insert(s.many, s.many, cubby::first_wins, s.on.stream); });
  check("insert_or_apply",
        [](auto& s) { s.map.insert_or_apply(s.many, s.many, cubby::sum{}, s.on.stream); });
  check.if_any("compact", [](auto& s) { s.map.compact(s.on.stream); });
  check.if_any("clear", [](auto& s) { s.map.clear(s.on.stream); });
  check("reserve", [](auto& s) { s.map.reserve(5000, s.on.stream); });
  check("rehash", [](auto& s) { s.map.rehash(0, s.on.stream); });
  check("set_max_load", [](auto& s) { s.map.set_max_load(0.9, s.on.stream); });
  check("retrieve_all", [](auto& s) { s.out = s.map.retrieve_all(s.on.stream).keys; });
  check("retrieve_if", [](auto& s) { s.out = s.map.retrieve_if(is_small{}, s.on.stream).keys; });
  check("a set's retrieve_all", [](auto& s) { s.out = s.set.retrieve_all(s.on.stream); });
  check("copy_to", [](auto& s) {
    s.map = cubby::copy_to<TestType>(cubby::to_host(s.map, s.on.stream), s.on.stream);
  });
  if constexpr (std::is_same_v<TestType, device_space>) {
    check("erase", [](auto& s) { s.map.erase(s.few, s.on.stream); });
    check("reserve_scratch", [](auto& s) { s.map.reserve_scratch(1000, s.on.stream); });
    check("partitioned erase", [](auto& s) {
      test::force_route(s.map, cubby::detail::hashing::bulk_route::partitioned);
      s.map.erase(s.few, s.on.stream);
    });
    check("partitioned insert", [](auto& s) {
      test::force_route(s.map, cubby::detail::hashing::bulk_route::partitioned);
      s.map.insert_or_apply(s.few, s.few, cubby::sum{}, s.on.stream);
    });
    check("lookup by section", [](auto& s) {
      test::force_route(s.map, cubby::detail::hashing::bulk_route::partitioned);
      s.map.lookup(s.few, s.out, 0, s.on.stream);
    });
  }
}

HEAVY_TEST_IN_BOTH_SPACES("an update that grows its map cannot fail once the table has moved") {
  const test::allocation_check<TestType, growing_state<TestType>> check;
  check("insert_or_apply",
        [](auto& s) { s.map.insert_or_apply(s.keys, 1, cubby::sum{}, s.on.stream); });
}

HEAVY_TEST_IN_BOTH_SPACES("remapping survives each failed allocation") {
  const test::allocation_check<TestType, hash_state<TestType>> check;
  check("remap", [](auto& s) {
    cubby::remap(s.map, s.few, s.pageable, cubby::throw_on_missing, s.on.stream);
  });
  check("remap_table", [](auto& s) {
    cubby::remap(cubby::remap_table(s.map, s.on.stream), s.few, s.out, cubby::keep_missing,
                 s.on.stream);
  });
  check("renumber", [](auto& s) {
    s.map =
        cubby::renumber<TestType>(s.few, s.pageable, cubby::zero_label::keep, s.on.stream).numbers;
  });
}
