#include <future>

#include "embedding/reference.cuh"

using namespace test;

TEST_IN_BOTH_SPACES("a replica follows a store through exports of what has changed") {
  const context<TestType> on;
  std::mt19937 random(1);
  auto options = store_options<float_store<TestType>>(3, 64);
  options.optimizer = embedding_optimizer::adam();
  options.initializer = cubby::embedding_initializer::normal();
  float_store<TestType> replica(options, on.stream);
  options.max_rows = GENERATE(0, 300);
  float_store<TestType> store(options, on.stream);

  cubby::embedding_export_options settings{{}, 2000};
  for (int round = 0; round < rounds(40); ++round) {
    for (std::size_t writes = random() % 5; writes > 0; --writes) {
      const auto keys = skewed_keys(random, 200, 12);
      const auto rows = random_floats(random, 600);
      look_up(on, store, keys);
      const std::size_t choice = random() % 40;
      if (choice < 22) store.apply_gradients(keys, rows, 0.1, on.stream);
      if (choice >= 22 && choice < 30) store.insert(keys, rows, on.stream);
      if (choice >= 30 && choice < 39) store.erase(keys, on.stream);
      if (choice == 39) store.clear(on.stream);
    }
    const auto copy = [&](const plain_tier::chunk& chunk) {
      CHECK((chunk.keys.size() + chunk.erased.size()) * 8 +
                (chunk.rows.size() + chunk.states.size()) * 4 <=
            2000);
      replica.import_entries(chunk, on.stream);
    };
    settings.since = store.export_entries(copy, settings, on.stream);
    REQUIRE(plain_tier::of(replica, on.stream).entries == plain_tier::of(store, on.stream).entries);
    REQUIRE(replica.steps() == store.steps());
  }
}

TEST_IN_BOTH_SPACES("an export since a mark has what changed, and nothing else") {
  const context<TestType> on;
  float_store<TestType> store(store_options<float_store<TestType>>(1, 64), on.stream);
  const auto keys = sequence<i64>(10);
  store.insert(keys, rows_for(keys, 1), on.stream);
  store.prefetch(keys, on.stream);
  store.apply_gradients(keys, rows_for(keys, 1), 1, on.stream);
  const cubby::embedding_mark early = store.mark(on.stream);
  store.erase(std::vector<i64>{1, 2}, on.stream);
  store.insert(std::vector<i64>{2}, std::vector{1.0F}, on.stream);
  const cubby::embedding_mark late = store.mark(on.stream);
  store.apply_gradients(std::vector<i64>{5}, std::vector{1.0F}, 1, on.stream);

  const auto since = [&](const cubby::embedding_mark& mark) {
    std::vector<i64> changed;
    std::vector<i64> erased;
    const auto note = [&](const plain_tier::chunk& chunk) {
      changed.insert(changed.end(), chunk.keys.begin(), chunk.keys.end());
      erased.insert(erased.end(), chunk.erased.begin(), chunk.erased.end());
    };
    store.export_entries(note, {mark}, on.stream);
    return std::vector{sorted(changed), erased};
  };
  CHECK(since(late) == std::vector<std::vector<i64>>{{5}, {}});
  CHECK(since(early) == std::vector<std::vector<i64>>{{2, 5}, {1}});
  const float_store<TestType> other(store_options<float_store<TestType>>(1, 64), on.stream);
  CHECK_ERROR(since(other.mark(on.stream)), cubby::invalid_argument, "another store");
}

HEAVY_TEST_IN_BOTH_SPACES("lookups go on during an export, and a write inside one is an error") {
  const context<TestType> on;
  const context<TestType> other;
  float_store<TestType> store(store_options<float_store<TestType>>(1, 64), on.stream);
  const std::vector<i64> keys{1};
  store.insert(keys, std::vector{2.0F}, on.stream);
  const auto inside = [&](const plain_tier::chunk&) {
    std::vector<float> row(1);
    std::async(std::launch::async, [&] { store.lookup(keys, row, other.stream); }).get();
    CHECK(row[0] == 2);
    CHECK(store.size() == 1);
    store.erase(keys, on.stream);
  };
  CHECK_ERROR(store.export_entries(inside, on.stream), cubby::invalid_argument,
              "inside one of its own callbacks");
  CHECK(store.erase(keys, on.stream) == 1);
}

TEST_IN_BOTH_SPACES("an import of another shape changes nothing") {
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(2, 64);
  options.optimizer = embedding_optimizer::rowwise_adagrad(0, 7);
  float_store<TestType> store(options, on.stream);
  const i64 key = 1;
  const float numbers[] = {1, 2, 3};
  const auto import = [&](std::size_t row_width, std::size_t rows, std::size_t states) {
    return store.import_entries(
        {row_width, {&key, 1}, {numbers, rows}, {numbers, states}, {&key, 1}}, on.stream);
  };
  CHECK(import(2, 2, 1) == 1);
  CHECK_ERROR(import(3, 3, 1), cubby::invalid_argument,
              "rows of width 3, but the store's width is 2");
  CHECK_ERROR(import(2, 3, 1), cubby::invalid_argument, "rows has 3 elements");
  CHECK_ERROR(import(2, 2, 2), cubby::invalid_argument, "optimizer keeps 1 for each");
  CHECK(plain_tier::of(store, on.stream).entries.at(key) == std::vector<float>{1, 2, 1});
  import(2, 2, 0);
  CHECK(plain_tier::of(store, on.stream).entries.at(key) == std::vector<float>{1, 2, 7});
}

HEAVY_TEST_IN_BOTH_SPACES("an endless stream of keys evicts the coldest, in steady memory") {
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(1, 8, 1000);
  plain_tier evicted;
  evicted.back(options, 1000);
  float_store<TestType> store(options, on.stream);
  const auto hot = sequence<i64>(100, -100);
  store.insert(hot, rows_for(hot, 1), on.stream);
  std::size_t settled = 0;
  for (i64 round = 0; round < 100; ++round) {
    REQUIRE(look_up(on, store, hot).hits.backing == 0);
    const auto fresh = sequence<i64>(150, round * 150);
    store.insert(fresh, rows_for(fresh, 1), on.stream);
    REQUIRE(store.size() <= 1000);
    REQUIRE(store.size() + evicted.entries.size() == 250 + 150 * static_cast<std::size_t>(round));
    if (!evicted.entries.empty()) REQUIRE(evicted.entries.rbegin()->first < (round - 3) * 150);
    if (round == 30) settled = store.memory().host_bytes;
  }
  CHECK(store.memory().host_bytes == settled);
  const auto all = sequence<i64>(15'100, -100);
  CHECK(same(look_up(on, store, all).rows, rows_for(all, 1)));
}

TEST_IN_BOTH_SPACES("a failed eviction, or a batch beyond the limit, loses nothing") {
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(1, 8);
  options.max_rows = 10;
  options.initializer = cubby::embedding_initializer::normal();
  options.evict = [](const auto&) { throw std::range_error("the tier is down"); };
  float_store<TestType> store(options, on.stream);
  const auto keys = sequence<i64>(10);
  store.insert(keys, rows_for(keys, 1), on.stream);
  store.prefetch(keys, on.stream);
  const auto more = sequence<i64>(8, 3);
  CHECK_THROWS_AS(store.apply_gradients(more, rows_for(more, 1), 1, on.stream), std::range_error);
  CHECK_THROWS_AS(store.insert(more, rows_for(more, 1, 1), on.stream), std::range_error);
  CHECK_ERROR(store.insert(sequence<i64>(11), std::vector<float>(11), on.stream),
              cubby::capacity_error, "max_rows, which is 10");
  CHECK(store.size() == 10);
  CHECK(same(look_up(on, store, keys).rows, rows_for(keys, 1)));
}
