#include "hash/competition.cuh"
#include "hash/keys.cuh"

namespace bench {

inline int repeats_for(std::size_t count) { return count > 10'000'000 ? 3 : 31; }

/// The time of `count` random 8-byte reads from `bytes` of memory.
double random_read_ms(std::size_t count, std::size_t bytes) {
  const auto table =
      generated<u64>(bytes / 8, [] __device__(std::size_t i) { return mix(u64{i}); });
  const auto queries = generated<u32>(count, key_source<u32>{key_order::random, count});
  buffer<u32> out(count, stream());
  const auto gather = [t = table.data(), q = queries.data(), size = static_cast<u32>(table.size())]
      __device__(std::size_t i) {
        const u64 word = t[cubby::detail::fast_range(q[i], size)];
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

template <class K>
results erase_case(std::size_t count) {
  const pairs<K> batch({key_order::random, count}, 0, count);
  buffer<K> out(count, stream());
  const auto measure = [&](contender<K>& map) {
    const auto fill = [&] {
      map.clear();
      map.insert(batch.keys, batch.values);
    };
    const double time = event_ms([&] { map.erase(batch.keys); }, fill, repeats_for(count));
    map.lookup(batch.keys, out);
    require_answers(batch.keys, out, false);
    return time;
  };
  results times = compete<K>(count, 0.5, measure, true);
  times["items"] = static_cast<double>(count);
  return times;
}

/// cubby starts with no room, and its peers with room for everything. Clearing is timed. In the
/// "queued" times all have room, and no call waits.
template <class K>
results growth_case(std::size_t count, std::size_t batch_count) {
  const key_source<K> source{key_order::random, count};
  const std::size_t size = count / batch_count;
  std::vector<pairs<K>> batches;
  for (std::size_t first = 0; first < count; first += size)
    batches.emplace_back(source, first, size);
  buffer<K> out(size, stream());
  results times = compete<K>(count, 0.5, [&](contender<K>& map) {
    const auto fill = [&] {
      map.start_small();
      for (const pairs<K>& batch : batches) map.append(batch.keys, batch.values);
    };
    const double time = event_ms(fill, [] {}, 3);
    for (const pairs<K>& batch : batches) {
      map.lookup(batch.keys, out);
      require_answers(batch.keys, out, true);
    }
    return time;
  });
  const results queued = compete<K>(count, 0.5, [&](contender<K>& map) {
    return event_ms(
        [&] {
          map.clear();
          for (const pairs<K>& batch : batches) map.insert(batch.keys, batch.values);
        },
        [] {}, 3);
  });
  for (const auto& [name, time] : queued) times[name + "_queued"] = time;
  times["items"] = static_cast<double>(count);
  return times;
}

template <class K>
results graph_case(std::size_t count) {
  const pairs<K> batch({key_order::random, count}, 0, count);
  cubby::gpu_hash_map<K, K> map(count, stream());
  buffer<K> out(count, stream());
  const auto insert = [&] { map.insert_async(batch.keys, batch.values, stream()); };
  const auto clear = [&] { map.clear_async(stream()); };
  const double replayed = replay_ms(insert, clear);
  map.lookup(batch.keys, out, ~K{0}, stream());
  require_answers(batch.keys, out, true);
  return {{"cubby", replayed}, {"uncaptured", event_ms(insert, clear)}};
}

/// Copies out 18% of the entries.
results retrieve_case(std::size_t count) {
  const pairs<u32> batch({key_order::random, count}, 0, count);
  cubby::gpu_hash_map<u32, u32> map(count, stream());
  map.insert(batch.keys, batch.values, stream());
  const auto is_chosen = [] __device__(u32 key, u32) -> bool { return key % 100 < 18; };
  const std::size_t chosen = map.retrieve_if(is_chosen, stream()).keys.size();
  const results times{
      {"cubby", event_ms([&] { std::ignore = map.retrieve_if(is_chosen, stream()); })},
      {"all", event_ms([&] { std::ignore = map.retrieve_all(stream()); })},
      {"limit", copy_floor_ms(map.memory_bytes() + 8 * chosen)}};
  require(map.erase_if(is_chosen, stream()) == chosen, "the number of chosen entries");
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
  cubby_contender<K> map(count, 0.5);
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
  const std::string name = message(sizeof(K), "-byte pairs");
  add_case("erase/" + name, [=] { return erase_case<K>(count); });
  add_case("grow/" + name + ", 1 batch", [=] { return growth_case<K>(count, 1); });
  add_case("grow/" + name + ", 100 batches", [=] { return growth_case<K>(count, 100); });
  add_case("graph/" + name, [=] { return graph_case<K>(count); });
}

void add_map_cases() {
  using K = std::uint32_t;
  constexpr std::size_t large = 100'000'000;
  add_large_cases<K>(large);
  add_large_cases<std::uint64_t>(large);
  add_case("retrieve/18% of 4-byte pairs", [] { return retrieve_case(large); });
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

  for (const int tenths : {5, 8}) {
    add_case(message("churn/load 0.", tenths),
             [=] { return churn_case(large / 5, tenths / 10.0); });
  }
}

}  // namespace bench
