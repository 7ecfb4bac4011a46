// Runs one measurement on cubby and on each of its peers.
#pragma once

#include <cubby/hash/map.cuh>

#include "hash/contender.cuh"

namespace bench {

template <class View, class K>
__global__ void insert_kernel(View map, const K* keys, const K* values, std::size_t count) {
  const std::size_t i = cubby::detail::grid_thread_rank();
  if (i < count) map.insert(keys[i], values[i]);
}

template <class View, class K>
__global__ void neighbours_kernel(View map, const K* voxels, K* sums, std::size_t count) {
  const std::size_t i = cubby::detail::grid_thread_rank();
  if (i < count) sums[i] = sum_around(voxels[i], [&](K key) { return map.find(key).value_or(0); });
}

/// Launches a kernel of a user's own, with a thread for each of `count` items.
template <class... Parameters, class... Arguments>
void launch_over(std::size_t count, void (*kernel)(Parameters...), Arguments... arguments) {
  kernel<<<cubby::detail::blocks_for(count), cubby::detail::default_block, 0, stream()>>>(
      arguments..., count);
}

template <class K>
class cubby_contender final : public contender<K> {
 public:
  cubby_contender(std::size_t entries, double load)
      : map_(entries, typename cubby::gpu_hash_map<K, K>::options{load}, stream()) {}

  void clear() override { map_.clear_async(stream()); }
  void start_small() override { map_ = cubby::gpu_hash_map<K, K>(0, stream()); }

  void append(const buffer<K>& keys, const buffer<K>& values) override {
    map_.insert(keys, values, stream());
  }
  void erase(const buffer<K>& keys) override { map_.erase_async(keys, stream()); }
  void insert(const buffer<K>& keys, const buffer<K>& values) override {
    map_.insert_async(keys, values, stream());
  }
  void add_up(const buffer<K>& keys, const buffer<K>& values) override {
    map_.insert_or_apply_async(keys, values, cubby::sum{}, stream());
  }
  void lookup(const buffer<K>& keys, buffer<K>& out) override {
    map_.lookup_async(keys, out, ~K{0}, stream());
  }
  void insert_in_kernel(const buffer<K>& keys, const buffer<K>& values) override {
    launch_over(keys.size(), insert_kernel<cubby::hash_map_view<K, K>, K>, map_.view(), keys.data(),
                values.data());
  }
  void sum_neighbours(const buffer<K>& voxels, buffer<K>& sums) override {
    launch_over(voxels.size(), neighbours_kernel<cubby::const_hash_map_view<K, K>, K>,
                map_.const_view(), voxels.data(), sums.data());
  }

 private:
  cubby::gpu_hash_map<K, K> map_;
};

/// Times `measure(map)` for each entrant, and keeps each design's best.
template <class K, class Measure>
results compete(std::size_t entries, double load, const Measure& measure, bool erases = false) {
  std::vector<entrant<K>> entrants;
#ifdef BENCH_HAS_CUCO
  entrants = cuco_entrants<K>();
#endif
  entrants.push_back({"cubby", [](std::size_t n, double l, bool) {
                        return std::make_unique<cubby_contender<K>>(n, l);
                      }});
  results best;
  for (const entrant<K>& each : entrants) {
    const double time = measure(*each.make(entries, load, erases));
    double& kept = best.emplace(each.name, time).first->second;
    kept = std::min(kept, time);
  }
  return best;
}

}  // namespace bench
