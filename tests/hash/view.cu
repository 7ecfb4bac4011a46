#include <cubby/hash/remap.cuh>

#include "hash/random_operations.cuh"

using cubby::insert_outcome;
using cubby::detail::atomic_add;

struct wide_value {
  u32 word[6];
};

/// Some threads write a key while others read it. Every value of a key is one number, repeated.
template <class View>
struct read_while_writing {
  using K = typename View::key_type;
  using V = typename View::mapped_type;
  View map;
  u32* faults;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto number = static_cast<u32>(i / 3 % 20'000);
    const K key = test::widen<K>(~number);
    if (i % 3 == 0) map.insert_or_assign(key, test::widen<V>(static_cast<u32>(i / 3)));
    const auto found = map.find(key);
    if (!found) {
      if (i % 3 == 0) atomic_add(faults, 1);  // A thread sees its own insertion.
      return;
    }
    const auto written = cubby::detail::copy_bits<u32>(*found);
    if (written % 20'000 != number || !cubby::equal_to<V>{}(*found, test::widen<V>(written)))
      atomic_add(faults, 1);
  }
};

template <class K, class V, class Space>
void check_readers(const test::context<Space>& on) {
  cubby::hash_map<K, V, Space> map(20'000, {0.9}, on.stream);
  auto faults = on.template filled<u32>(1);
  on.for_each_index(600'000, read_while_writing<decltype(map.view())>{map.view(), faults.data()});
  CHECK(on.get(faults)[0] == 0);
  CHECK(map.size(on.stream) == 20'000);
}

TEST_IN_BOTH_SPACES("a reader never sees a key without its whole value") {
  const test::context<TestType> on;
  check_readers<u32, u32>(on);
  check_readers<u64, u64>(on);
  check_readers<u64, wide_value>(on);
}

template <class View>
struct count_and_tally {
  View map;
  u32* outcomes;
  u32 distinct;

  CUBBY_HD void operator()(std::size_t i) const {
    const insert_outcome outcome =
        map.insert_or_apply(static_cast<u32>(i % distinct), 1, cubby::sum{});
    atomic_add(outcomes + static_cast<int>(outcome), 1);
  }
};

template <class View>
struct erase_and_tally {
  View container;
  u32* erased;

  CUBBY_HD void operator()(std::size_t i) const {
    if (container.erase(static_cast<u32>(i % 500)) &&
        !container.contains(static_cast<u32>(i % 500)))
      atomic_add(erased, 1);
  }
};

TEST_IN_BOTH_SPACES("exactly one thread inserts a key, and exactly one erases it") {
  const test::context<TestType> on;
  cubby::hash_map<u32, u32, TestType> map(1000, on.stream);
  using view = decltype(map.view());
  auto tally = on.template filled<u32>(4);
  on.for_each_index(100'000, count_and_tally<view>{map.view(), tally.data(), 1000});
  on.for_each_index(100'000, erase_and_tally<view>{map.view(), tally.data() + 3});
  CHECK(on.get(tally) == std::vector<u32>{1000, 99'000, 0, 500});
  map.compact(on.stream);
  CHECK(test::looked_up(on, map, {499, 500}, 0) == std::vector<u32>{0, 100});
  // The plain calls must notice what the kernels did.
  CHECK(map.insert(on.put({0U, 999U}), on.put({1U, 1U}), on.stream) == 1);
}

TEST_IN_BOTH_SPACES("insertions through a view report a full table") {
  const test::context<TestType> on;
  cubby::hash_map<u32, u32, TestType> map(100, on.stream);
  auto tally = on.template filled<u32>(3);
  on.for_each_index(5000, count_and_tally<decltype(map.view())>{map.view(), tally.data(), 5000});
  const auto outcomes = on.get(tally);
  CHECK(outcomes[0] >= 100);
  CHECK(outcomes[0] + outcomes[2] == 5000);
  CHECK(map.take_rejected(on.stream) == outcomes[2]);
  CHECK(map.size(on.stream) == outcomes[0]);
}

template <class View>
struct insert_into_set {
  View set;
  CUBBY_HD void operator()(std::size_t i) const { set.insert(static_cast<u32>(i % 700)); }
};

TEST_IN_BOTH_SPACES("a set's view inserts and erases") {
  const test::context<TestType> on;
  cubby::hash_set<u32, TestType> set(700, on.stream);
  auto erased = on.template filled<u32>(1);
  on.for_each_index(20'000, insert_into_set<decltype(set.view())>{set.view()});
  on.for_each_index(20'000, erase_and_tally<decltype(set.view())>{set.view(), erased.data()});
  CHECK(test::sorted(on.get(set.retrieve_all(on.stream))) == test::sequence<u32>(200, 500));
}

TEST_IN_BOTH_SPACES("a view makes a table in the caller's memory") {
  using view = cubby::hash_map_view<u32, u32, TestType>;
  const test::context<TestType> on;
  auto memory = on.filled(view::bytes_for(1000), std::byte{0x5a});
  view::wrap(memory.view(), 1000).clear(on.stream);
  const view table = view::wrap(memory.view(), 1000);
  auto tally = on.template filled<u32>(3);
  on.for_each_index(3000, count_and_tally<view>{table, tally.data(), 1000});
  CHECK(on.get(tally) == std::vector<u32>{1000, 2000, 0});

  auto labels = on.put({999U, 1000U});
  const cubby::const_hash_map_view<u32, u32, TestType> read_only = table;
  cubby::remap(read_only, labels, labels, cubby::keep_missing, on.stream);
  CHECK(on.get(labels) == std::vector<u32>{3, 1000});
  CHECK_ERROR(view::wrap(memory.view(), 2000), cubby::invalid_argument, "bytes aligned to 128");
}
