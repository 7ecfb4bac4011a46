#include <limits>

#include "embedding/helpers.cuh"

using namespace test;

TEST_IN_BOTH_SPACES("as many keys as there is room for all live on the device") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  store_type store(store_options<store_type>(4, 1024, 1024), on.stream);
  const auto keys = sequence<i64>(1024);
  CHECK(store.insert(keys, rows_for(keys, 4), on.stream) == 1024);
  CHECK(store.memory().host_bytes < 1024);
  const auto found = look_up(on, store, keys);
  CHECK(same(found.rows, rows_for(keys, 4)));
  CHECK(found.hits.missing == 0);
  CHECK(found.hits.cache == 1024);
}

TEST_IN_BOTH_SPACES("no keys, only unknown keys, and many keys through a tiny cache") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  auto options = store_options<store_type>(3, 64);
  options.default_row = {7, 8, 9};
  store_type store(options, on.stream);
  force_route(store, GENERATE(miss_route::in_place, miss_route::gathered));
  CHECK(store.insert(std::vector<i64>{}, std::vector<float>{}, on.stream) == 0);
  CHECK(look_up(on, store, {}).hits.share(embedding_tier::cache) == 0);

  const auto keys = sequence<i64>(1000);
  store.insert(keys, rows_for(keys, 3), on.stream);
  for (int round = 0; round < 3; ++round) {
    const auto unknown = look_up(on, store, {-5, 1000});
    CHECK(unknown.rows == std::vector<float>{7, 8, 9, 7, 8, 9});
    CHECK(unknown.hits.share(embedding_tier::missing) == 1);
    const auto known = look_up(on, store, keys);
    CHECK(same(known.rows, rows_for(keys, 3)));
    CHECK(known.hits.missing == 0);
  }
}

TEST_IN_BOTH_SPACES("no embedding key is reserved") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  store_type store(store_options<store_type>(1, 64, GENERATE(0, 100)), on.stream);
  using limits = std::numeric_limits<i64>;
  const std::vector<i64> keys{0, -1, -2, -3, -4, limits::min(), limits::max()};
  CHECK(look_up(on, store, keys).hits.missing == keys.size());
  const auto rows = sequence<float>(keys.size(), 1);
  store.insert(keys, rows, on.stream);
  CHECK(look_up(on, store, keys).rows == rows);
  store.prefetch(keys, on.stream);
  const auto cached = look_up(on, store, keys);
  CHECK(cached.rows == rows);
  CHECK(cached.hits.cache == keys.size());
  CHECK(sorted(on.get(store.retrieve_all().keys)) == sorted(keys));
}

TEST_IN_BOTH_SPACES("every write to a cached key reaches every tier") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  store_type store(store_options<store_type>(2, 64), on.stream);
  const std::vector<i64> key{42};
  store.insert(key, std::vector<float>{1, 2}, on.stream);
  store.prefetch(key, on.stream);
  const auto check_row = [&](const std::vector<float>& row) {
    const auto found = look_up(on, store, key);
    CHECK(found.hits.cache == 1);
    CHECK(found.rows == row);
    CHECK(on.get(store.retrieve_all().rows) == row);
  };

  const std::vector<i64> repeated{42, 7, 42};
  const std::vector<float> rows{10, 20, 0, 0, 30, 40};
  CHECK(store.insert(key, std::vector<float>{3, 4}, on.stream) == 0);
  check_row({3, 4});
  CHECK(store.accumulate(repeated, rows, on.stream) == 2);
  check_row({43, 64});
  CHECK(store.update(repeated, rows, on.stream) == 2);
  check_row({30, 40});
  CHECK(store.erase(repeated, on.stream) == 1);
  CHECK(look_up(on, store, key).hits.missing == 1);
  CHECK(store.size() == 0);
}

TEST_IN_BOTH_SPACES("strided rows leave the gaps between them alone") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  store_type store(store_options<store_type>(4, 8), on.stream);
  const std::vector<i64> keys{1, 2};
  const auto given = on.put(sequence<float>(10));
  store.insert(on.put(keys), cubby::strided_rows(given.data() + 1, 2, 4, 5), on.stream);

  const std::vector<float> expected{-1, 1, 2, 3, 4, -1, -1, 6, 7, 8, 9, -1};
  auto out = on.filled(12, -1.0F);
  store.lookup(keys, cubby::strided_rows(out.data() + 1, 2, 4, 6), on.stream);
  CHECK(on.get(out) == expected);

  std::vector<float> pageable(12, -1);
  std::vector<u8> found(2);
  store.lookup(keys, cubby::strided_rows(pageable.data() + 1, 2, 4, 6), found, on.stream);
  CHECK(pageable == expected);
  CHECK(found == std::vector<u8>{1, 1});
}

HEAVY_TEST_IN_BOTH_SPACES("rows of several slices go in and out through pageable memory") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  const auto keys = sequence<i64>(110'001);
  const auto rows = sequence<float>(keys.size() * 64);
  store_type store(store_options<store_type>(64, 50'000), on.stream);
  CHECK(store.insert(keys, rows, on.stream) == keys.size());
  CHECK(store.accumulate(keys, rows, on.stream) == keys.size());
  std::vector<float> found(rows.size(), -1);
  store.lookup(keys, found, on.stream);
  CHECK(same(found, mapped(rows, [](float each) { return 2 * each; })));
}

TEST_IN_BOTH_SPACES("pooled lookups sum, average and weigh across both tiers") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  auto options = store_options<store_type>(5, 64);
  options.default_row.assign(5, 100);
  store_type store(options, on.stream);
  store.set_promotion(false);
  fill_device(store, on.stream);
  store.insert(std::vector<i64>{1, 2, 3}, sequence<float>(15), on.stream);
  store.prefetch(std::vector<i64>{2}, on.stream);
  const std::vector<i64> keys{1, 2, 3, 9};
  const auto pooled = [&](const cubby::bags& bags, std::size_t count) {
    std::vector<float> out(count * 5, -1);
    const auto hits = store.lookup_pooled(keys, bags, out, on.stream);
    CHECK(std::vector{hits.cache, hits.host, hits.missing} == std::vector<std::uint64_t>{1, 2, 1});
    return out;
  };

  using rows = std::vector<float>;
  const auto pairs = cubby::bags::fixed(2);
  CHECK(pooled(pairs, 2) == rows{5, 7, 9, 11, 13, 110, 111, 112, 113, 114});
  CHECK(pooled(pairs.mean(), 2) == rows{2.5, 3.5, 4.5, 5.5, 6.5, 55, 55.5, 56, 56.5, 57});
  const std::vector<float> weights{3, 1, -2, 2};
  CHECK(pooled(pairs.weighted(weights), 2) == rows{5, 9, 13, 17, 21, 180, 178, 176, 174, 172});
  CHECK(pooled(pairs.weighted(weights).mean(), 2) ==
        rows{1.25, 2.25, 3.25, 4.25, 5.25, 0, 0, 0, 0, 0});

  const auto offsets = on.template put<i64>({0, 3, 3, 4});
  const rows means{5, 6, 7, 8, 9, 0, 0, 0, 0, 0, 100, 100, 100, 100, 100};
  CHECK(pooled(cubby::bags::ragged(offsets).mean(), 3) == means);

  const auto narrow = on.template put<int>({0, 3, 3, 4});
  const auto placed_keys = on.put(keys);
  auto out = on.filled(15, -1.0F);
  auto found = on.template filled<u8>(4);
  store.lookup_pooled_async(placed_keys, cubby::bags::ragged(narrow).mean(), out, found, on.stream);
  CHECK(on.get(out) == means);
  CHECK(on.get(found) == std::vector<u8>{1, 1, 1, 0});
}

TEST_IN_BOTH_SPACES("the backing tier is asked once for each unknown key, in plain calls only") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  auto options = store_options<store_type>(2, 64);
  std::vector<i64> asked;
  options.backing = [&](auto keys, auto rows, auto found) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (keys[i] == 13) throw std::range_error("unlucky");
      asked.push_back(keys[i]);
      found[i] = keys[i] > 0;
      rows[2 * i] = rows[2 * i + 1] = static_cast<float>(keys[i]);
    }
  };
  store_type store(options, on.stream);
  store.insert(std::vector<i64>{1}, std::vector<float>{-1, -1}, on.stream);

  const std::vector<i64> keys{5, 1, -7, 5, 6};
  const auto found = look_up(on, store, keys);
  CHECK(asked == std::vector<i64>{5, -7, 6});
  CHECK(found.rows == std::vector<float>{5, 5, -1, -1, 0, 0, 5, 5, 6, 6});
  CHECK(found.hits.share(embedding_tier::backing) == 0.6);

  auto sum = on.filled(2, 0.0F);
  store.lookup_pooled(keys, cubby::bags::fixed(5), sum, on.stream);
  CHECK(on.get(sum) == std::vector<float>{15, 15});
  const auto placed_keys = on.put(keys);
  CHECK_ERROR(store.lookup_pooled_async(placed_keys, cubby::bags::fixed(5), sum, on.stream),
              cubby::invalid_argument, "cannot ask backing");
  CHECK_THROWS_AS(store.lookup(std::vector<i64>{13}, sum, on.stream), std::range_error);
  CHECK(store.size() == 1);
}

HEAVY_TEST_IN_BOTH_SPACES("a store allocates what its configuration was said to take") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  struct host_memory final : cubby::memory_resource<host_space> {
    void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
      live_bytes += bytes;
      return upstream->allocate(bytes, stream);
    }
    void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
      live_bytes -= bytes;
      upstream->deallocate(memory, bytes, stream);
    }
    cubby::resource_ptr<host_space> upstream;
    std::size_t live_bytes = 0;
  };
  const auto device = watch<TestType>();
  const auto host = std::make_shared<host_memory>();
  host->upstream = cubby::default_resource<host_space>();
  if constexpr (cubby::detail::is_device<TestType>) host->upstream = cubby::pinned_resource();

  typename store_type::options options;
  options.width = 40;
  options.expected_rows = 20'000;
  options.host_resource = host;
  const bool roomy = GENERATE(false, true);
  options.device_bytes = roomy ? 3 << 20 : 1 << 20;
  const cubby::embedding_memory said = store_type::memory_for(options);
  CHECK((said.index_bytes != 0) == roomy);
  CHECK(said.cache_bytes + said.index_bytes <= options.device_bytes);
  CHECK(said.cache_bytes + said.index_bytes > options.device_bytes - 2048);
  {
    store_type store(options, device, on.stream);
    const auto keys = sequence<i64>(options.expected_rows);
    for (int version = 0; version < 2; ++version) {
      store.insert(keys, rows_for(keys, 40, version), on.stream);
    }
    CHECK(device->live_bytes == said.cache_bytes + said.index_bytes);
    CHECK(host->live_bytes == said.host_bytes);
    const cubby::embedding_memory held = store.memory();
    CHECK(same(std::vector{held}, {said}));
  }
  CHECK(device->live_bytes == 0);
  CHECK(host->live_bytes == 0);
}

TEST_CASE("endless writes at a constant size keep a store's memory steady") {
  using store_type = float_store<host_space>;
  store_type store(store_options<store_type>(4, 64, 1000));
  std::size_t settled = 0;
  for (i64 round = 0; round < 100; ++round) {
    const auto keys = sequence<i64>(1000, round * 1000);
    store.insert(keys, rows_for(keys, 4));
    store.update(keys, rows_for(keys, 4, 1));
    store.erase(keys);
    if (round == 5) settled = store.memory().host_bytes;
  }
  CHECK(store.memory().host_bytes == settled);
}

HEAVY_TEST_IN_BOTH_SPACES("growth and churn keep the smallest rows within 100 bytes each") {
  const context<TestType> on;
  using store_type = float_store<TestType>;
  const auto host = test::watch<host_space>();
  auto options = store_options<store_type>(1, 64);
  if (!cubby::detail::is_device<TestType>) options.host_resource = host;
  store_type store(options, on.stream);
  const std::size_t fixed = store.memory().host_bytes + (16 << 10);
  const i64 step = test::rounds(3000);
  i64 first = 0;
  i64 last = 0;
  for (int round = 0; round < 120; ++round, last += step) {
    const auto keys = sequence<i64>(step, last);
    store.insert(keys, rows_for(keys, 1), on.stream);
    const std::size_t limit = fixed + 100 * store.size();
    REQUIRE(store.memory().host_bytes <= limit);
    REQUIRE(host->peak_bytes <= limit);
    if (round % 10 < 3) continue;
    store.erase(sequence<i64>(step, first), on.stream);
    first += step;
  }
  const auto live = sequence<i64>(last - first, first);
  CHECK(same(look_up(on, store, live).rows, rows_for(live, 1)));
  store.clear(on.stream);
  CHECK(store.memory().host_bytes < fixed + live.size() * 28);
}

TEST_IN_BOTH_SPACES("a store names what is wrong with its arguments") {
  using cubby::invalid_argument;
  const context<TestType> on;
  using store_type = float_store<TestType>;
  auto options = store_options<store_type>(0, 64);
  CHECK_ERROR(store_type(options, on.stream), invalid_argument, "width must be from 1 to 65536");
  options.width = 4;
  options.default_row = {1, 2};
  CHECK_ERROR(store_type::memory_for(options), invalid_argument, "default_row has 2 elements");
  options.default_row.clear();
  options.device_bytes = 1000;
  CHECK_ERROR(store_type::memory_for(options), invalid_argument, "but device_bytes is 1000");
  options.expected_rows = std::size_t{1} << 40;
  CHECK_ERROR(store_type::memory_for(options), cubby::capacity_error, "at most 4000000000 rows");

  store_type store(store_options<store_type>(4, 64), on.stream);
  const std::vector<i64> keys{1, 2};
  store.insert(keys, rows_for(keys, 4), on.stream);
  std::vector<float> rows(6);
  CHECK_ERROR(store.insert(keys, rows, on.stream), invalid_argument,
              "rows has 6 elements, but 2 rows of width 4 have 8");
  CHECK_ERROR(store.update(keys, cubby::strided_rows(rows.data(), 2, 3, 3), on.stream),
              invalid_argument, "rows of width 3, but the store's width is 4");
  CHECK_ERROR(store.lookup(keys, cubby::strided_rows(rows.data(), 2, 4, 2), on.stream),
              invalid_argument, "stride of 2");
  rows.resize(8);
  CHECK_ERROR(store.lookup(keys, rows, std::vector<u8>(3), on.stream), invalid_argument,
              "mask has 3 elements");

  const auto pool = [&](const cubby::bags& bags) {
    store.lookup_pooled(keys, bags, rows, on.stream);
  };
  CHECK_ERROR(pool(cubby::bags::fixed(0)), invalid_argument, "whole bags of 0");
  CHECK_ERROR(pool(cubby::bags::fixed(3)), invalid_argument, "whole bags of 3");
  CHECK_ERROR(pool(cubby::bags::fixed(1).weighted(rows)), invalid_argument, "weights has 8");
  std::vector<int> offsets{0, -1, 2};
  CHECK_ERROR(pool(cubby::bags::ragged(offsets)), invalid_argument, "offsets of bag 0");
  offsets = {0, 1, 1};
  CHECK_ERROR(pool(cubby::bags::ragged(offsets)), invalid_argument, "not from 0 to 1");
  CHECK(same(look_up(on, store, keys).rows, rows_for(keys, 4)));

  const store_type moved = std::move(store);
  CHECK(moved.size() == 2);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_ERROR(store.clear(on.stream), invalid_argument, "moved from");
}
