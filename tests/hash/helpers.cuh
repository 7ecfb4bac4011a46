#pragma once

#include <array>
#include <map>

#include <cubby/hash/map.cuh>
#include <cubby/hash/set.cuh>

#include "support/test.cuh"

namespace test {

/// Every key collides.
struct constant_hash {
  template <class K>
  CUBBY_HD u32 operator()(const K&) const {
    return 7;
  }
};

template <class Space, class Map>
auto entries_of(const context<Space>& on, const Map& map) {
  const auto entries = map.retrieve_all(on.stream);
  const auto keys = on.get(entries.keys);
  const auto values = on.get(entries.values);
  std::map<typename Map::key_type, typename Map::mapped_type> all;
  for (std::size_t i = 0; i < keys.size(); ++i) all.emplace(keys[i], values[i]);
  REQUIRE(all.size() == keys.size());
  return all;
}

template <class Space, class Map>
auto looked_up(const context<Space>& on, const Map& map,
               const std::vector<typename Map::key_type>& keys,
               const typename Map::mapped_type& missing) {
  cubby::buffer<typename Map::mapped_type, Space> out(keys.size(), on.stream);
  map.lookup(on.put(keys), out, missing, on.stream);
  return on.get(out);
}

using cubby::detail::hashing::bulk_route;

inline constexpr std::array forced_routes{bulk_route::direct, bulk_route::partitioned,
                                          bulk_route::bins_only, bulk_route::bins_first,
                                          bulk_route::regions_only};

/// Small tables would never be partitioned otherwise.
template <class Map>
void force_route(Map& map, bulk_route route) {
  cubby::detail::access::memory(map).route = route;
}

}  // namespace test
