// Runs one measurement on cubby and on each of its peers.
#pragma once

#include <cubby/hash/map.cuh>

#include "hash/contender.cuh"

namespace bench {

template <class K>
class cubby_map final : public contender<K> {
 public:
  cubby_map(std::size_t entries, double load)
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
                        return std::make_unique<cubby_map<K>>(n, l);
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
