// Looks rows up across both tiers of a small store, then watches the frequent rows of a larger one
// move to the device.
#include <cubby/embedding.cuh>

#include "example.cuh"
#include "zipf.hpp"

namespace {

constexpr std::size_t width = 32;

template <class Space>
using store_type = cubby::embedding_store<std::int64_t, float, Space>;

float value_of(std::int64_t key) { return static_cast<float>(key) * 0.01F; }

std::vector<std::int64_t> keys_from(std::int64_t first, std::int64_t last, std::int64_t step = 1) {
  std::vector<std::int64_t> keys;
  for (std::int64_t key = first; key < last; key += step) keys.push_back(key);
  return keys;
}

std::vector<float> rows_of(const std::vector<std::int64_t>& keys) {
  std::vector<float> rows;
  for (const std::int64_t key : keys) rows.insert(rows.end(), width, value_of(key));
  return rows;
}

template <class Space>
store_type<Space> make_store(std::int64_t rows, std::int64_t batch,
                             std::optional<std::size_t> device_rows = {}) {
  typename store_type<Space>::options options;
  options.width = width;
  options.device_bytes = 4'000'000;
  options.expected_rows = rows;
  options.cache_rows = device_rows;
  store_type<Space> store(options);
  for (std::int64_t first = 0; first < rows; first += batch) {
    const auto keys = keys_from(first, std::min(rows, first + batch));
    store.insert(keys, rows_of(keys));
  }
  const cubby::embedding_memory memory = store.memory();
  std::printf("%zu rows; on the device, room for %zu rows in %zu bytes and an index of %zu bytes\n",
              store.size(), memory.cache_rows, memory.cache_bytes, memory.index_bytes);
  return store;
}

template <class Space>
cubby::embedding_hits checked_lookup(const store_type<Space>& store,
                                     const std::vector<std::int64_t>& keys) {
  std::vector<float> rows(keys.size() * width);
  const cubby::embedding_hits hits = store.lookup(keys, rows);
  example::expect(rows == rows_of(keys), "the rows of a lookup");
  return hits;
}

double percent(const cubby::embedding_hits& hits, cubby::embedding_tier tier) {
  return 100 * hits.share(tier);
}

template <class Space>
void look_up_in_both_tiers() {
  // The first batch fills the device, and the prefetch keeps keys that are seen once from taking
  // its places.
  auto store = make_store<Space>(1000, 256, /*device_rows=*/256);
  store.prefetch(keys_from(0, 250));
  const auto hits = checked_lookup(store, keys_from(0, 16 * 62, 62));
  std::printf("16 exact rows: %.2f%% from the device, %.2f%% from the host\n\n",
              percent(hits, cubby::embedding_tier::cache),
              percent(hits, cubby::embedding_tier::host));
  example::expect(hits.cache == 5 && hits.host == 11, "the share of each tier");
}

template <class Space>
void serve_zipf() {
  constexpr std::int64_t rows = 1'000'000;
  const auto store = make_store<Space>(rows, 65'536);
  example::zipf rank(rows, 1.05);
  std::mt19937_64 random(1);
  const double ideal = 100 * rank.share_of_first(store.memory().cache_rows);
  std::printf("Zipf 1.05 with %zu CPU threads; the most frequent rows would answer %.1f%%\n",
              store.threads(), ideal);

  double rate = 0;
  std::vector<std::int64_t> keys(8192);
  for (int batch = 1; batch <= 256; ++batch) {
    for (std::int64_t& key : keys) key = static_cast<std::int64_t>(rank(random)) * 7919 % rows;
    rate = percent(checked_lookup(store, keys), cubby::embedding_tier::cache);
    if ((batch & (batch - 1)) == 0)
      std::printf("  batch %3d: %.1f%% from the device\n", batch, rate);
  }
  example::expect(rate > ideal - 4, "the hit rate of a warm store");
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) {
    look_up_in_both_tiers<decltype(space)>();
    serve_zipf<decltype(space)>();
  });
}
