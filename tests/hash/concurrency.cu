// Every kind of view call in one kernel, against what the same calls give one after another.
#include <atomic>
#include <thread>

#include "hash/helpers.cuh"

namespace concurrency {

using cubby::insert_outcome;
using cubby::detail::atomic_add;
using cubby::detail::mix;

/// A count that also tells whose it is, so that an update of the wrong key shows.
struct wide_count {
  u32 count;
  u32 check[3];

  CUBBY_HD wide_count(u32 n = 0) : count(n), check{n, 2 * n, 3 * n} {}
  CUBBY_HD explicit operator u32() const { return check[2] == 3 * count ? count : ~0U; }
  CUBBY_HD wide_count operator+(const wide_count& other) const { return count + other.count; }
};

struct users_sum {
  template <class V>
  CUBBY_HD V operator()(const V& a, const V& b) const {
    return a + b;
  }
};

/// Erases the keys from `first` on, and four threads far apart insert each of as many new ones.
template <class View>
struct replace_keys {
  View map;
  u32 first;
  u32 count;
  u32 held;
  u32* changes;

  CUBBY_HD void operator()(std::size_t i) const {
    const u32 number = first + static_cast<u32>(i / 2 % count);
    const bool changed =
        i % 2 == 0 ? map.erase(mix(number))
                   : map.insert(mix(number + held), number + held) == insert_outcome::inserted;
    if (changed) atomic_add(changes, 1);
  }
};

template <class K, class V, class Space>
void check_frames(const test::context<Space>& on, double load) {
  constexpr u32 held = 5000;
  constexpr u32 count = 2000;
  const auto numbers = test::sequence<u32>(held);
  cubby::hash_map<K, V, Space> map(held + count, {load}, on.stream);
  map.insert(on.put(test::mapped(numbers, [](u32 n) { return K{mix(n)}; })),
             on.put(test::mapped(numbers, [](u32 n) { return V(n); })), on.stream);
  auto changes = on.template filled<u32>(1);
  const u32 frames = test::rounds(40U);
  for (u32 frame = 0; frame < frames; ++frame) {
    on.for_each_index(8 * count, replace_keys<decltype(map.view())>{map.view(), frame * count,
                                                                    count, held, changes.data()});
    if (frame % 16 == 15) map.compact_async(on.stream);
  }
  CHECK(on.get(changes)[0] == 2 * frames * count);
  const auto values = on.get(map.retrieve_all(on.stream).values);
  CHECK(test::same(
      test::sorted(test::mapped(values, [](V value) { return static_cast<u32>(value); })),
      test::sequence<u32>(held, frames * count)));
}

TEST_IN_BOTH_SPACES("erasing beside inserting leaves each key once") {
  const test::context<TestType> on;
  const double load = GENERATE(0.5, 0.95);
  check_frames<u32, u32>(on, load);
  check_frames<u64, u64>(on, load);
  check_frames<u64, wide_count>(on, load);
}

/// Each key gains multiples of its own weight, and what is extracted is added up by key.
template <class View>
struct random_call {
  using V = typename View::mapped_type;
  View map;
  u32 keys;
  u64 seed;
  u32* balances;
  u32* faults;

  static CUBBY_HD u32 weight_of(u32 key) { return 2 + key % 1000; }

  CUBBY_HD void operator()(std::size_t i) const {
    const u64 bits = mix(seed << 32 | i);
    const auto key = static_cast<u32>(bits % keys);
    const V weight(weight_of(key));
    const auto gain = [&](bool gains) {
      if (gains) atomic_add(balances + key, weight_of(key));
    };
    const auto check = [&](const V& value) {
      const auto count = static_cast<u32>(value);
      if (count == 0 || count % weight_of(key) != 0) atomic_add(faults, 1);
    };
    switch (bits >> 61) {
      case 0:
        return gain(map.insert(key, weight) == insert_outcome::inserted);
      case 1:
        return gain(map.insert_or_apply(key, weight, cubby::sum{}) != insert_outcome::no_room);
      case 2:
        return gain(map.insert_or_apply(key, weight, users_sum{}) != insert_outcome::no_room);
      case 3: {
        const auto [value, outcome] = map.find_or_insert(key, [&] { return gain(true), weight; });
        return check(value);
      }
      case 4:
      case 5:
        if (const auto found = map.find(key)) check(*found);
        return;
      default:
        if (const auto gone = map.extract(key))
          atomic_add(balances + key, -static_cast<u32>(*gone));
    }
  }
};

template <class K, class V, class Space>
void check_random_calls(const test::context<Space>& on, u32 keys, u64 seed) {
  cubby::hash_map<K, V, Space> map(keys, {0.95}, on.stream);
  auto balances = on.template filled<u32>(keys);
  auto faults = on.template filled<u32>(1);
  on.for_each_index(
      test::rounds(50'000),
      random_call<decltype(map.view())>{map.view(), keys, seed, balances.data(), faults.data()});
  const auto entries = map.retrieve_all(on.stream);
  const auto held_keys = on.get(entries.keys);
  const auto held_values = on.get(entries.values);
  std::vector<u32> held(keys);
  for (std::size_t i = 0; i < held_keys.size(); ++i) {
    REQUIRE(held[held_keys[i]] == 0);
    held[held_keys[i]] = static_cast<u32>(held_values[i]);
  }
  CHECK(test::same(held, on.get(balances)));
  CHECK(on.get(faults)[0] == 0);
}

TEST_IN_BOTH_SPACES("any view calls may run together, and no update is lost or misplaced") {
  const test::context<TestType> on;
  const u32 keys = GENERATE(3, 60, 5000);
  for (u64 seed = 0; seed < test::rounds(cubby::detail::is_device<TestType> ? 20U : 3U); ++seed) {
    CAPTURE(keys, seed);
    check_random_calls<u32, u32>(on, keys, seed);
    check_random_calls<u64, u64>(on, keys, seed);
    check_random_calls<u32, wide_count>(on, keys, seed);
  }
}

/// Takes the next block of a pool, and marks it with its key before anyone else can see it.
template <class View>
struct allocate_block {
  View map;
  u32 keys;
  u32* used;
  u32* owners;
  u32* tally;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto key = static_cast<u32>(i % 2 == 0 ? i / 64 % keys : mix(u64{i}) % keys);
    const auto [block, outcome] = map.find_or_insert(~key, [&] {
      const u32 taken = atomic_add(used, 1);
      owners[taken] = key;
      return taken;
    });
    const bool is_right =
        outcome == insert_outcome::no_room || owners[static_cast<u32>(block)] == key;
    atomic_add(tally + (is_right ? static_cast<int>(outcome) : 3), 1);
  }
};

template <class K, class V, class Space>
void check_allocation(const test::context<Space>& on, u32 room) {
  constexpr u32 keys = 1000;
  cubby::hash_map<K, V, Space> map(room, on.stream);
  auto used = on.template filled<u32>(1);
  auto owners = on.template filled<u32>(keys, ~0U);
  auto tally = on.template filled<u32>(4);
  on.for_each_index(64 * keys, allocate_block<decltype(map.view())>{map.view(), keys, used.data(),
                                                                    owners.data(), tally.data()});
  const auto outcomes = on.get(tally);
  CHECK(map.take_rejected(on.stream) == outcomes[2]);
  CHECK((outcomes[2] == 0) == (room == keys));
  CHECK(outcomes[0] >= room);
  CHECK(on.get(used)[0] == outcomes[0]);
  CHECK(map.size(on.stream) == outcomes[0]);
  CHECK(outcomes[3] == 0);
}

TEST_IN_BOTH_SPACES("find_or_insert makes one value for each key that it adds, and all get it") {
  const test::context<TestType> on;
  const u32 room = GENERATE(1000, 100);
  check_allocation<u32, u32>(on, room);
  check_allocation<u64, u64>(on, room);
  check_allocation<u32, wide_count>(on, room);
}

TEMPLATE_TEST_CASE("a value that cannot be made leaves the map usable", "", u32, wide_count) {
  cubby::host_hash_map<u32, TestType> map(10);
  const auto view = map.view();
  const auto fail = []() -> TestType { throw std::runtime_error("no blocks"); };
  CHECK_ERROR(view.find_or_insert(1, fail), std::runtime_error, "no blocks");
  CHECK_FALSE(view.extract(1));
  CHECK(view.find_or_insert(1, [] { return 7U; }).outcome == insert_outcome::inserted);
  CHECK(static_cast<u32>(view.find_or_insert(1, fail).value) == 7);
  CHECK(static_cast<u32>(view.extract(1).value_or(0U)) == 7);
  CHECK(map.size() == 0);
}

TEST_CASE("a reader on the CPU never gets the value of the key that took its key's slot") {
  cubby::host_hash_map<u64, u64> map(2);
  const auto view = map.view();
  std::atomic<bool> done{false};
  std::thread writer([&] {
    for (u64 i = 0; i < test::rounds(300'000U); ++i) {
      view.insert(i % 3, i % 3);
      view.erase(i % 3);
    }
    done = true;
  });
  u64 wrong = 0;
  while (!done) wrong += view.find(0).value_or(0);
  writer.join();
  CHECK(wrong == 0);
}

/// Stands for a reader that is in its room while the table is copied.
struct enter_room {
  cubby::detail::hashing::table_counters* counters;

  CUBBY_HD void operator()(std::size_t) const { counters->stripes[3].gate = 1; }
};

template <class View>
struct erase_index {
  View map;

  CUBBY_HD void operator()(std::size_t i) const { map.erase(static_cast<u32>(i)); }
};

TEST_IN_BOTH_SPACES("a copy does not wait for the readers of its original") {
  const test::context<TestType> on;
  cubby::hash_map<u32, wide_count, TestType> map(10, on.stream);
  map.insert(on.put(test::sequence<u32>(5)), wide_count(1), on.stream);
  on.for_each_index(1, enter_room{cubby::detail::access::memory(map).expose().counters()});

  auto near = cubby::copy_to<TestType>(map, on.stream);
  on.for_each_index(2, erase_index<decltype(near.view())>{near.view()});
  CHECK(near.size(on.stream) == 3);
  auto pageable = cubby::to_host(map, cubby::default_resource<cubby::host_space>(), on.stream);
  CHECK(pageable.view().erase(1));
  auto later = cubby::to_host_async(map, on.stream).get();
  CHECK(later.view().erase(1));
}

/// Not associative: combining two values first would square one of them twice.
struct add_square {
  template <class V>
  CUBBY_HD V operator()(const V& total, const V& x) const {
    return total + V(static_cast<u32>(x) * static_cast<u32>(x));
  }
};

template <class View>
struct update_hot_key {
  View map;
  u32 keys;

  CUBBY_HD void operator()(std::size_t i) const {
    if (i % 1000 >= 900 && i % 3 == 0) return;  // Some warps lack lanes.
    map.insert_or_apply(static_cast<u32>(mix(u64{i}) % keys), static_cast<u32>(i % 7),
                        add_square{});
  }
};

template <class V, class Space>
void check_hot_keys(const test::context<Space>& on, u32 keys) {
  const std::size_t calls = test::rounds(300'000);
  cubby::hash_map<u32, V, Space> map(keys, on.stream);
  const auto all = on.put(test::sequence<u32>(keys));
  map.insert(all, V(0), on.stream);
  on.for_each_index(calls, update_hot_key<decltype(map.view())>{map.view(), keys});
  std::vector<u32> expected(keys);
  for (std::size_t i = 0; i < calls; ++i) {
    if (i % 1000 < 900 || i % 3 != 0) expected[mix(u64{i}) % keys] += i % 7 * (i % 7);
  }
  auto found = on.filled(keys, V(0));
  map.lookup(all, found, V(0), on.stream);
  CHECK(test::same(test::mapped(on.get(found), [](V value) { return static_cast<u32>(value); }),
                   expected));
}

TEST_IN_BOTH_SPACES("hot keys take each update once, with an operation that is not associative") {
  const test::context<TestType> on;
  const u32 keys = GENERATE(1, 10, 300);
  check_hot_keys<u32>(on, keys);
  check_hot_keys<wide_count>(on, keys);
}

}  // namespace concurrency
