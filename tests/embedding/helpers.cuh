#pragma once

#include <array>

#include <cubby/embedding.cuh>

#include "support/test.cuh"

namespace test {

using cubby::embedding_tier;
using cubby::detail::embedding::miss_route;
using i64 = std::int64_t;

template <class Space>
using float_store = cubby::embedding_store<i64, float, Space>;

template <class Store>
typename Store::options store_options(std::size_t width, std::size_t cache_rows,
                                      std::size_t expected_rows = 0) {
  typename Store::options options;
  options.width = width;
  options.device_bytes = std::size_t{1} << 30;
  options.cache_rows = cache_rows;
  options.expected_rows = expected_rows;
  options.threads = 3;
  return options;
}

inline constexpr std::array routes{miss_route::in_place, miss_route::gathered, miss_route::binned};

/// Small staging makes a gather overflow, and cuts its batch.
template <class Store>
void force_route(Store& store, miss_route route, std::size_t staging_bytes = 1 << 26) {
  auto& lookups = cubby::detail::access::memory(store)->lookups;
  lookups.route = route;
  if (route != miss_route::gathered) lookups.pools_in_place_from = 0;
  lookups.staging_limit = staging_bytes;
}

/// Fills the device tier with keys from 2^40 on, so that the next ones go to the host.
template <class Store>
void fill_device(Store& store, cudaStream_t stream) {
  const auto keys = sequence<i64>(store.memory().cache_rows, i64{1} << 40);
  store.insert(keys, std::vector<float>(keys.size() * store.width()), stream);
}

/// Rows that tell their key, their column and their `version` apart.
template <class Key>
std::vector<float> rows_for(const std::vector<Key>& keys, std::size_t width, int version = 0) {
  std::vector<float> rows;
  rows.reserve(keys.size() * width);
  for (const Key key : keys) {
    for (std::size_t column = 0; column < width; ++column) {
      rows.push_back(static_cast<float>(key % 100'003 * 16 + column % 16) + 0.125F * version);
    }
  }
  return rows;
}

template <class T>
struct lookup_result {
  std::vector<T> rows;
  std::vector<embedding_tier> tiers;
  cubby::embedding_hits hits;
};

/// Looks up through memory of the store's space, and checks that the counts agree with the mask.
template <class Key, class T, class Space>
lookup_result<T> look_up(const context<Space>& on,
                         const cubby::embedding_store<Key, T, Space>& store,
                         const cubby::detail::non_deduced<std::vector<Key>>& keys) {
  auto rows = on.filled(keys.size() * store.width(), static_cast<T>(-99.0F));
  auto tiers = on.filled(keys.size(), cubby::detail::embedding::no_tier);
  const cubby::embedding_hits hits = store.lookup(on.put(keys), rows, tiers, on.stream);
  lookup_result<T> result{on.get(rows), on.get(tiers), hits};
  const auto count = [&](embedding_tier tier) {
    return static_cast<std::uint64_t>(std::count(result.tiers.begin(), result.tiers.end(), tier));
  };
  REQUIRE(hits.keys() == keys.size());
  REQUIRE(std::vector{hits.missing, hits.cache, hits.host, hits.backing} ==
          std::vector{count(embedding_tier::missing), count(embedding_tier::cache),
                      count(embedding_tier::host), count(embedding_tier::backing)});
  return result;
}

}  // namespace test
