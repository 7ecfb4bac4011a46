#include "../../examples/common/zipf.hpp"
#include "embedding/helpers.cuh"

using namespace test;

namespace {

template <class Space>
float_store<Space> filled_store(const context<Space>& on, std::size_t rows,
                                std::size_t cache_rows) {
  float_store<Space> store(store_options<float_store<Space>>(1, cache_rows, rows), on.stream);
  fill_device(store, on.stream);
  const auto keys = sequence<i64>(rows);
  store.insert(keys, rows_for(keys, 1), on.stream);
  return store;
}

template <class Space>
double cache_share(const context<Space>& on, const float_store<Space>& store,
                   const std::vector<i64>& keys) {
  const auto found = look_up(on, store, keys);
  REQUIRE(same(found.rows, rows_for(keys, 1)));
  return found.hits.share(embedding_tier::cache);
}

}  // namespace

TEST_IN_BOTH_SPACES("the same key, batch after batch, enters a cache that is full of hot keys") {
  const context<TestType> on;
  const auto store = filled_store(on, 1000, 8);
  for (int round = 0; round < 40; ++round) cache_share(on, store, sequence<i64>(8));
  REQUIRE(cache_share(on, store, sequence<i64>(8)) == 1);
  int batches = 1;
  while (batches < 50 && cache_share(on, store, {500}) == 0) ++batches;
  CHECK(batches <= 16);
}

TEST_IN_BOTH_SPACES("a prefetch replaces rows that lookups or earlier prefetches have brought") {
  const context<TestType> on;
  auto store = filled_store(on, 4000, 64);
  for (int round = 0; round < 3; ++round) cache_share(on, store, sequence<i64>(4000));
  store.set_promotion(false);
  for (i64 first = 0; first < 300 * 8; first += 8) {  // The prefetches' tags come round again.
    store.prefetch(sequence<i64>(8, first), on.stream);
    REQUIRE(cache_share(on, store, sequence<i64>(8, first)) == 1);
  }
}

TEST_IN_BOTH_SPACES("with promotion off, only prefetching brings rows to the device") {
  const context<TestType> on;
  auto store = filled_store(on, 1000, 1000);
  CHECK(store.promotion());
  store.set_promotion(false);
  store.prefetch(sequence<i64>(25), on.stream);
  for (int round = 0; round < 5; ++round) CHECK(cache_share(on, store, sequence<i64>(100)) == 0.25);
}

TEST_IN_BOTH_SPACES("prefetching each next batch keeps working once the cache is full") {
  const context<TestType> on;
  auto store = filled_store(on, 20'000, 2000);
  for (i64 first = 0; first < rounds(20'000); first += 200) {
    const auto keys = sequence<i64>(200, first);
    store.prefetch(keys, on.stream);
    CHECK(cache_share(on, store, keys) == 1);
  }
}

HEAVY_TEST_IN_BOTH_SPACES("the cache nears the ideal, survives a scan and follows a shift") {
  constexpr i64 rows = 200'000;
  constexpr std::size_t cache_rows = 2000;
  const context<TestType> on;
  auto store = filled_store(on, rows, cache_rows);
  force_route(store, GENERATE(miss_route::in_place, miss_route::gathered));
  example::zipf rank(rows, 1.05);
  std::mt19937_64 random(1);
  const auto serve = [&](i64 hottest, int batches) {
    double sum = 0;
    std::vector<i64> keys(cache_rows);
    for (int batch = 0; batch < batches; ++batch) {
      for (i64& key : keys) key = (hottest + static_cast<i64>(rank(random))) % rows;
      sum += cache_share(on, store, keys);
    }
    return sum / batches;
  };

  const double ideal = rank.share_of_first(cache_rows);
  serve(0, 150);
  const double warm = serve(0, 50);
  CHECK(warm > ideal - 0.02);

  for (i64 first = 0; first < rows; first += 1000) {
    for (int pass = 0; pass < 2; ++pass) cache_share(on, store, sequence<i64>(1000, first));
  }
  store.set_promotion(false);
  CHECK(serve(0, 50) > warm - 0.03);

  store.set_promotion(true);
  serve(rows / 2, 150);
  CHECK(serve(rows / 2, 50) > ideal - 0.03);
}

TEST_IN_BOTH_SPACES("the estimate of misses covers the whole of recent batches") {
  const context<TestType> on;
  auto store = filled_store(on, 1000, 64);
  store.set_promotion(false);
  store.prefetch(std::vector<i64>{0}, on.stream);
  const auto& lookups = cubby::detail::access::memory(store)->lookups;
  std::vector<i64> keys(16'000, 0);
  for (int batch = 0; batch < 15; ++batch) cache_share(on, store, keys);
  CHECK(lookups.recent_miss_share() == 0);

  std::fill(keys.begin() + 12'000, keys.end(), 1);
  for (int batch = 0; batch < 5; ++batch) cache_share(on, store, keys);
  // Late keys overwrite early ones, so this quarter may weigh up to 0.35.
  CHECK(std::abs(lookups.recent_miss_share() - 0.3) < 0.13);
  cache_share(on, store, std::vector<i64>(16'000, 0));
  CHECK(lookups.recent_miss_share() > 0.04);
}
