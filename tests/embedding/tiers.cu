// A further tier changes no answer: a call reaches it, or throws.
#include <thread>

#include "embedding/reference.cuh"

using namespace test;

namespace {

/// Keys 0 to 5 with rows of 100, of which the store holds only the last.
template <class Space>
struct evicted_rows {
  using store_type = float_store<Space>;

  template <class Change>
  explicit evicted_rows(const Change& change) : store(settings(change), on.stream) {
    for (const i64 key : keys) store.insert(std::vector{key}, std::vector{100.0F}, on.stream);
  }
  evicted_rows() : evicted_rows([](auto&) {}) {}

  template <class Change>
  typename store_type::options settings(const Change& change) {
    auto options = store_options<store_type>(1, 8);
    tier.back(options, 1);
    change(options);
    return options;
  }

  [[nodiscard]] std::vector<float> rows() const { return look_up(on, store, keys).rows; }

  context<Space> on;
  std::vector<i64> keys = sequence<i64>(6);
  std::vector<float> hundreds = std::vector(6, 100.0F);
  plain_tier tier;
  store_type store;
};

template <class Entries>
std::map<i64, std::vector<float>> by_key(const Entries& entries, std::size_t row_width) {
  std::map<i64, std::vector<float>> rows;
  REQUIRE(entries.rows.size() == entries.keys.size() * row_width);
  for (std::size_t i = 0; i < entries.keys.size(); ++i) {
    const float* row = entries.rows.data() + i * row_width;
    REQUIRE(rows.try_emplace(entries.keys[i], row, row + row_width).second);
  }
  return rows;
}

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES(
    "random calls give the same answers with a limit and a tier as with none") {
  const context<TestType> on;
  const context<host_space> host;
  for (unsigned seed = 0; seed < (is_brief() ? 3 : 12); ++seed) {
    std::mt19937 random(seed);
    const std::size_t row_width = std::array{1, 5}[seed % 2];
    const auto options_for = [&](auto space) {
      auto options = store_options<float_store<decltype(space)>>(row_width, 16);
      options.optimizer = std::array{embedding_optimizer::adam(), embedding_optimizer::sgd(),
                                     embedding_optimizer::rowwise_adagrad(0.01F, 1)}[seed % 3];
      options.skip_unknown_keys = seed % 4 == 3;
      if (seed % 4 != 3) options.initializer = cubby::embedding_initializer::normal();
      return options;
    };
    plain_tier tier;
    plain_tier replica_tier;
    auto limited = options_for(TestType{});
    auto replica_options = options_for(host_space{});
    tier.back(limited, 40);
    replica_tier.back(replica_options, 40);
    float_store<TestType> store(limited, on.stream);
    float_store<host_space> replica(replica_options);
    float_store<host_space> whole(options_for(host_space{}));
    cubby::embedding_export_options settings{{}, seed % 2 == 0 ? 300U : 1U << 20};

    for (int round = 0; round < rounds(200); ++round) {
      const auto keys = skewed_keys(random, random() % 41, 9);
      const auto rows = random_floats(random, keys.size() * row_width);
      const auto grouping = plain_bags::random(random, keys.size());
      const auto gradients = random_floats(random, grouping.size() * row_width);
      const auto erased = skewed_keys(random, 10, 9);
      const std::size_t choice = round % 97 == 96 ? 10 : random() % 10;
      CAPTURE(seed, round, choice);
      const auto answer_of = [&](auto& each, cudaStream_t stream) -> std::size_t {
        switch (choice) {
          case 0:
            return each.update(keys, rows, stream);
          case 1:
            return each.accumulate(keys, rows, stream);
          case 2:
            return each.erase(keys, stream);
          case 3:
            return each.apply_gradients(keys, rows, 0.1, stream);
          case 4:
            return each.apply_gradients(keys, grouping.get(), gradients, 0.1, stream);
          case 5:
            return each.lookup(keys, std::vector(rows), cubby::create_missing, stream).missing;
          case 6:
            return each.import_entries({row_width,
                                        {keys.data(), keys.size()},
                                        {rows.data(), rows.size()},
                                        {},
                                        {erased.data(), erased.size()}},
                                       stream);
          case 7:
            each.prefetch(keys, stream);
            return 0;
          case 10:
            each.clear(stream);
            return 0;
          default:
            return each.insert(keys, rows, stream);
        }
      };
      REQUIRE(answer_of(store, on.stream) == answer_of(whole, nullptr));
      REQUIRE(store.size() <= 40);

      const auto asked = skewed_keys(random, 100, 9);
      const auto found = look_up(on, store, asked);
      const auto expected = look_up(host, whole, asked);
      REQUIRE(same(found.rows, expected.rows));
      REQUIRE(found.hits.missing == expected.hits.missing);
      if (random() % 10 != 0) continue;

      const auto entries = plain_tier::of(whole, nullptr).entries;
      REQUIRE(plain_tier::of(store, on.stream).entries == entries);
      REQUIRE(by_key(store.retrieve_all(), row_width) == by_key(whole.retrieve_all(), row_width));
      settings.since = store.export_entries(
          [&](const plain_tier::chunk& chunk) { replica.import_entries(chunk); }, settings,
          on.stream);
      REQUIRE(plain_tier::of(replica, nullptr).entries == entries);
    }
    CHECK((is_brief() || tier.evictions > 100));
  }
}

TEST_IN_BOTH_SPACES("writes restore an evicted row first, and erasing reaches it") {
  evicted_rows<TestType> f;
  const auto one = [](auto item) { return std::vector{item}; };
  CHECK(f.store.accumulate(one(i64{0}), one(1.0F), f.on.stream) == 1);
  CHECK(f.store.update(one(i64{1}), one(2.0F), f.on.stream) == 1);
  CHECK(f.store.insert(one(i64{2}), one(3.0F), f.on.stream) == 0);
  CHECK(f.store.apply_gradients(one(i64{3}), one(4.0F), 1, f.on.stream) == 0);
  CHECK(f.rows() == std::vector<float>{101, 2, 3, 96, 100, 100});
  CHECK(f.store.erase(std::vector<i64>{3, 4, 4, 9}, f.on.stream) == 2);
  CHECK(f.rows() == std::vector<float>{101, 2, 3, 0, 0, 100});
  f.store.clear(f.on.stream);
  CHECK(f.rows() == std::vector<float>(6));
}

TEST_IN_BOTH_SPACES("a call that cannot reach the tier throws, and changes nothing") {
  using cubby::invalid_argument;
  evicted_rows<TestType> f([](auto& options) {
    options.erase = nullptr;
    options.list = nullptr;
  });
  cudaStream_t stream = f.on.stream;
  CHECK_ERROR(f.store.erase(f.keys, stream), invalid_argument, "set options.erase");
  CHECK_ERROR(f.store.import_entries({1, {}, {}, {}, {f.keys.data(), 1}}, stream), invalid_argument,
              "set options.erase");
  CHECK_ERROR(f.store.clear(stream), invalid_argument, "options.list");
  CHECK_ERROR(f.store.retrieve_all(), invalid_argument, "the 1 rows that the store holds");
  CHECK_ERROR(plain_tier::of(f.store, stream), invalid_argument, "held_only");

  const auto keys = f.on.put(f.keys);
  const auto each = cubby::bags::fixed(1);
  auto out = f.on.filled(6, -1.0F);
  CHECK_ERROR(f.store.lookup_async(keys, out, stream), invalid_argument, "cannot ask restore");
  CHECK_ERROR(f.store.lookup_pooled_async(keys, each, out, stream), invalid_argument,
              "cannot ask restore");
  auto found = f.on.template filled<u8>(6);
  auto hits = f.on.template filled<cubby::embedding_hits>(1);
  f.store.lookup_async(keys, out, found, stream);
  f.store.lookup_pooled_async(keys, each, out, hits, stream);
  CHECK(f.on.get(found) == std::vector<u8>{0, 0, 0, 0, 0, 1});
  CHECK(f.on.get(hits)[0].missing == 5);
  CHECK(f.rows() == f.hundreds);
}

TEST_IN_BOTH_SPACES("without a list, an export has the held rows on request, and all changes") {
  evicted_rows<TestType> f([](auto& options) { options.list = nullptr; });
  plain_tier copy;
  const auto take = [&](const plain_tier::chunk& chunk) { copy.take(chunk); };
  cubby::embedding_export_options settings;
  settings.held_only = true;
  settings.since = f.store.export_entries(take, settings, f.on.stream);
  CHECK(copy.entries == decltype(copy.entries){{5, {100}}});

  for (const i64 key : {7, 8}) f.store.insert(std::vector{key}, std::vector{1.0F}, f.on.stream);
  f.store.export_entries(take, settings, f.on.stream);
  CHECK(copy.entries == decltype(copy.entries){{5, {100}}, {7, {1}}, {8, {1}}});
}

TEST_IN_BOTH_SPACES("a tier that fails halfway through erasing brings no older row back") {
  evicted_rows<TestType> f([](auto& options) {
    options.erase = [erase = options.erase](cubby::host_span<const i64> keys) {
      erase(keys.subspan(0, 1));
      throw std::range_error("the tier is down");
    };
  });
  f.store.update(std::vector<i64>{1}, std::vector{7.0F}, f.on.stream);
  plain_tier copy;
  const auto take = [&](const plain_tier::chunk& chunk) { copy.take(chunk); };
  const cubby::embedding_mark mark = f.store.export_entries(take, f.on.stream);
  CHECK_THROWS_AS(f.store.erase(f.keys, f.on.stream), std::range_error);
  CHECK(f.rows() == std::vector<float>{0, 7, 100, 100, 100, 100});
  f.store.export_entries(take, {mark}, f.on.stream);
  CHECK(copy.entries == plain_tier::of(f.store, f.on.stream).entries);
}

THREADED_TEST_IN_BOTH_SPACES("threads that accumulate into evicted rows lose no update") {
  const std::array<context<TestType>, 2> on;
  auto options = store_options<float_store<TestType>>(1, 8);
  plain_tier tier;
  tier.back(options, 2);
  float_store<TestType> store(options, on[0].stream);
  const auto keys = sequence<i64>(5);
  for (const i64 key : keys) store.insert(std::vector{key}, std::vector{0.0F}, on[0].stream);
  const auto add = [&](std::size_t thread) {
    for (int i = 0; i < 100; ++i)
      store.accumulate(std::vector{keys[i % 5]}, std::vector{1.0F}, on[thread].stream);
  };
  std::thread other(add, 1);
  add(0);
  other.join();
  CHECK(look_up(on[0], store, keys).rows == std::vector(5, 40.0F));
}

TEST_IN_BOTH_SPACES("a write to a key that only backing may have throws") {
  using cubby::invalid_argument;
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(1, 8);
  std::map<i64, float> behind{{1, 100}, {2, 200}};
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  options.backing = [&](auto keys, auto rows, auto found) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      found[i] = behind.count(keys[i]) != 0;
      if (found[i]) rows[i] = behind.at(keys[i]);
    }
  };
  const std::vector<i64> keys{1, 2};
  const std::vector ones(2, 1.0F);
  CHECK_ERROR(float_store<TestType>(options, on.stream).erase(keys, on.stream), invalid_argument,
              "come back from backing");

  options.erase = [&](auto erased) {
    for (const i64 key : erased) behind.erase(key);
  };
  float_store<TestType> store(options, on.stream);
  store.insert(std::vector<i64>{1}, std::vector{5.0F}, on.stream);
  CHECK_ERROR(store.update(keys, ones, on.stream), invalid_argument, "lacks 1 of the keys");
  CHECK_ERROR(store.accumulate(keys, ones, on.stream), invalid_argument, "lacks 1 of the keys");
  CHECK_ERROR(store.apply_gradients(keys, ones, 1, on.stream), invalid_argument, "lacks 1");
  store.lookup(keys, std::vector<float>(2), cubby::create_missing, on.stream);
  store.accumulate(keys, ones, on.stream);
  store.apply_gradients(keys, ones, 3, on.stream);
  CHECK(look_up(on, store, keys).rows == std::vector<float>{3, 198});
  CHECK(store.erase(std::vector<i64>{1}, on.stream) == 1);
  CHECK(look_up(on, store, keys).rows == std::vector<float>{0, 198});

  options.max_rows = 2;
  float_store<TestType> cache(options, on.stream);
  cache.lookup(keys, std::vector<float>(2), cubby::create_missing, on.stream);
  CHECK_ERROR(cache.accumulate(keys, ones, on.stream), invalid_argument, "use evict and restore");
  CHECK_ERROR(cache.export_entries([](const auto&) {}, {cache.mark(on.stream)}, on.stream),
              invalid_argument, "use evict and restore");
}

TEST_IN_BOTH_SPACES("without restore, an evicted key is an erased one") {
  evicted_rows<TestType> f([](auto& options) {
    options.restore = nullptr;
    options.erase = nullptr;
    options.list = nullptr;
  });
  CHECK(f.tier.entries.size() == 5);
  CHECK(f.store.accumulate(f.keys, f.hundreds, f.on.stream) == 1);
  CHECK(f.rows() == std::vector<float>{0, 0, 0, 0, 0, 200});
  CHECK(f.store.retrieve_all().keys.size() == 1);
  CHECK(f.store.erase(f.keys, f.on.stream) == 1);
}

TEST_CASE("a store refuses a tier that would give older rows") {
  const auto refused = [](const auto& change, const char* why) {
    CHECK_ERROR(evicted_rows<host_space>{change}, cubby::invalid_argument, why);
  };
  refused([](auto& options) { options.evict = nullptr; }, "restore needs evict");
  refused([](auto& options) { options.restore = nullptr; }, "need a further tier");
  refused(
      [](auto& options) {
        options.restore = nullptr;
        options.backing = [](auto, auto, auto) {};
      },
      "through restore, not backing");
}
