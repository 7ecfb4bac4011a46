#include <cubby/hash/map.cuh>

#include "hash/contender.cuh"

namespace bench {

template <class K>
class cubby_map final : public contender<K> {
 public:
  cubby_map(std::size_t entries, double load)
      : map_(entries, typename cubby::gpu_hash_map<K, K>::options{load}, stream()) {}

  void clear() override { map_.clear_async(stream()); }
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
results compete(std::size_t entries, double load, const Measure& measure) {
  std::vector<entrant<K>> entrants;
#ifdef BENCH_HAS_CUCO
  entrants = cuco_entrants<K>();
#endif
  entrants.push_back(
      {"cubby", [](std::size_t n, double l) { return std::make_unique<cubby_map<K>>(n, l); }});
  results best;
  for (const entrant<K>& each : entrants) {
    const double time = measure(*each.make(entries, load));
    double& kept = best.emplace(each.name, time).first->second;
    kept = std::min(kept, time);
  }
  return best;
}

enum class key_order : std::uint8_t { random, sequential, strided, zipf };

/// Different indices give different keys, except in Zipf order.
template <class K>
struct key_source {
  key_order order;
  std::size_t count;
  u64 seed = fresh_seed();

  __device__ K operator()(std::size_t i) const {
    using word = cubby::detail::uint_of<sizeof(K)>;
    if (order == key_order::sequential) return static_cast<K>(i);
    if (order == key_order::strided) return static_cast<K>(i * 32);
    if (order == key_order::zipf) {
      const double tail = pow(static_cast<double>(count), -0.05);  // The exponent is 1.05.
      i = static_cast<std::size_t>(pow(1 - uniform(seed, i) * (1 - tail), -20.0)) - 1;
    }
    // cuCollections reserves all ones, so that key gives way to one that no index reaches.
    const K key = mix(static_cast<word>((i + seed) * 0x2545f4914f6cdd1dULL));
    return key != ~K{0} ? key : mix(static_cast<word>((seed - 1) * 0x2545f4914f6cdd1dULL));
  }
};

template <class K>
__host__ __device__ K value_for(K key) {
  return key * 3 >> 1;
}

template <class K>
struct pairs {
  buffer<K> keys;
  buffer<K> values;

  pairs(const key_source<K>& source, std::size_t first, std::size_t count)
      : keys(count, stream()), values(count, stream()) {
    refill(source, first);
  }

  void refill(key_source<K> source, std::size_t first) {
    generate(keys, [=] __device__(std::size_t i) { return source(first + i); });
    generate(values, [k = keys.data()] __device__(std::size_t i) { return value_for(k[i]); });
  }
};

template <class K>
void require_answers(const buffer<K>& keys, const buffer<K>& answers, bool hits) {
  require_all(
      keys.size(),
      [=, k = keys.data(), a = answers.data()]
      __device__(std::size_t i) { return a[i] == (hits ? value_for(k[i]) : ~K{0}); },
      "a lookup");
}

inline int repeats_for(std::size_t count) { return count > 10'000'000 ? 3 : 31; }

/// The time of `count` random 8-byte reads from `bytes` of memory.
double random_read_ms(std::size_t count, std::size_t bytes) {
  const auto table =
      generated<u64>(bytes / 8, [] __device__(std::size_t i) { return mix(u64{i}); });
  const auto queries = generated<u32>(count, key_source<u32>{key_order::random, count});
  buffer<u32> out(count, stream());
  const auto gather = [t = table.data(), q = queries.data(), size = static_cast<u32>(table.size())]
      __device__(std::size_t i) {
        const u64 word = t[cubby::detail::scale_to(q[i], size)];
        return static_cast<u32>(word ^ word >> 32);
      };
  return event_ms([&] { generate(out, gather); });
}

/// Inserts `count` keys beside `held` others, ending at `load`.
template <class K>
results insert_case(std::size_t count, double load, key_order order, std::size_t held) {
  key_source<K> source{order, count};
  pairs<K> old(source, count, held);
  pairs<K> batch(source, 0, count);
  buffer<K> out(count, stream());
  results times = compete<K>(count + held, load, [&](contender<K>& map) {
    const double time = event_ms([&] { map.insert(batch.keys, batch.values); },
                                 [&] {
                                   source.seed = fresh_seed();
                                   old.refill(source, count);
                                   batch.refill(source, 0);
                                   map.clear();
                                   map.insert(old.keys, old.values);
                                 },
                                 repeats_for(count));
    map.lookup(batch.keys, out);
    require_answers(batch.keys, out, true);
    return time;
  });
  times["items"] = static_cast<double>(count);
  return times;
}

template <class K>
results lookup_case(std::size_t count, double load, key_order order, bool hits) {
  const key_source<K> source{order, count};
  const pairs<K> held(source, 0, count);
  buffer<K> queries(count, stream());
  buffer<K> out(count, stream());
  const auto ask_anew = [&] {
    generate(queries, [=, seed = fresh_seed()] __device__(std::size_t i) {
      const std::size_t pick = order == key_order::random ? mix(seed + i) % count : i;
      return source(hits ? pick : count + pick);
    });
  };
  results times = compete<K>(count, load, [&](contender<K>& map) {
    map.insert(held.keys, held.values);
    const double time = event_ms([&] { map.lookup(queries, out); }, ask_anew, repeats_for(count));
    require_answers(queries, out, hits);
    return time;
  });
  if (order == key_order::random) {
    times["limit"] =
        random_read_ms(count, static_cast<std::size_t>(2.0 * sizeof(K) * count / load));
  }
  times["items"] = static_cast<double>(count);
  return times;
}

results group_by_case(std::size_t count, std::size_t groups) {
  using K = std::uint32_t;
  const key_source<K> source{key_order::random, groups};
  const auto keys = generated<K>(
      count, [=] __device__(std::size_t i) { return source(i * 2654435761ULL % groups); });
  const auto ones = generated<K>(count, [] __device__(std::size_t) { return K{1}; });
  buffer<K> out(count, stream());
  results times = compete<K>(groups, 0.5, [&](contender<K>& map) {
    const double time = event_ms([&] { map.add_up(keys, ones); }, [&] { map.clear(); }, 3);
    map.lookup(keys, out);
    require_all(
        count, [=, o = out.data()] __device__(std::size_t i) { return o[i] == count / groups; },
        "a sum");
    return time;
  });
  times["items"] = static_cast<double>(count);
  return times;
}

/// Misses in a fresh table, and after each key has been replaced ten times over.
results churn_case(std::size_t count, double load) {
  using K = std::uint32_t;
  const key_source<K> source{key_order::random, count};
  cubby::gpu_hash_map<K, K> map(count, {load}, stream());
  pairs<K> batch(source, 0, count);
  map.insert(batch.keys, batch.values, stream());
  const pairs<K> absent(source, 12 * count, count);
  buffer<K> out(count, stream());
  const auto misses = [&] {
    return event_ms([&] { map.lookup_async(absent.keys, out, ~K{0}, stream()); });
  };

  const double fresh = misses();
  const std::size_t bytes = map.memory_bytes();
  batch = pairs<K>(source, 0, count / 10);
  double worst = 0;
  for (std::size_t first = 0; first < 10 * count; first += count / 10) {
    batch.refill(source, first);
    map.erase(batch.keys, stream());
    batch.refill(source, first + count);
    map.insert(batch.keys, batch.values, stream());
    if (first >= 9 * count) worst = std::max(worst, misses());
  }
  require_answers(absent.keys, out, false);
  require(map.size(stream()) == count && map.memory_bytes() == bytes, "a steady size");
  return {{"cubby", worst}, {"fresh", fresh}, {"items", static_cast<double>(count)}};
}

double insert_or_lookup_ms(std::size_t count, bool looks_up) {
  using K = std::uint32_t;
  const pairs<K> batch({key_order::random, count}, 0, count);
  cubby_map<K> map(count, 0.5);
  const double insert =
      event_ms([&] { map.insert(batch.keys, batch.values); }, [&] { map.clear(); }, 3);
  buffer<K> out(count, stream());
  const double lookup = event_ms([&] { map.lookup(batch.keys, out); }, [] {}, 3);
  require_answers(batch.keys, out, true);
  return looks_up ? lookup : insert;
}

template <class K>
void add_large_cases(std::size_t count) {
  for (const int tenths : {5, 8, 9}) {
    const std::string name = message(sizeof(K), "-byte pairs, load 0.", tenths);
    const double load = tenths / 10.0;
    add_case("insert/" + name, [=] { return insert_case<K>(count, load, key_order::random, 0); });
    add_case("hit/" + name, [=] { return lookup_case<K>(count, load, key_order::random, true); });
    add_case("miss/" + name, [=] { return lookup_case<K>(count, load, key_order::random, false); });
  }
}

void add_map_cases() {
  using K = std::uint32_t;
  constexpr std::size_t large = 100'000'000;
  add_large_cases<K>(large);
  add_large_cases<std::uint64_t>(large);
  add_case("insert/into a table, load 0.25 to 0.5",
           [] { return insert_case<K>(large, 0.5, key_order::random, large); });
  add_case("insert/into a table, load 0.5 to 0.9",
           [] { return insert_case<K>(large, 0.9, key_order::random, large / 4 * 5); });

  const auto add_both = [](const std::string& name, std::size_t count, key_order order) {
    add_case("insert/" + name, [=] { return insert_case<K>(count, 0.5, order, 0); });
    add_case("hit/" + name, [=] { return lookup_case<K>(count, 0.5, order, true); });
  };
  add_both("sequential keys", large, key_order::sequential);
  add_both("strided keys", large, key_order::strided);
  add_both("Zipf keys", large, key_order::zipf);
  for (std::size_t count = 1000; count < large; count *= 10)
    add_both(message(count, " keys"), count, key_order::random);
  add_scaling_case("insert, 100 million pairs",
                   [](std::size_t factor) { return insert_or_lookup_ms(factor * large, false); });
  add_scaling_case("lookup, 100 million keys",
                   [](std::size_t factor) { return insert_or_lookup_ms(factor * large, true); });
  for (const std::size_t groups : {100, 1'000'000}) {
    add_case(message("sum/", groups, " distinct keys"),
             [=] { return group_by_case(large, groups); });
  }
  for (const int tenths : {5, 8}) {
    add_case(message("churn/load 0.", tenths),
             [=] { return churn_case(large / 5, tenths / 10.0); });
  }
}

}  // namespace bench
