// Hunts for slow inputs: times each operation on each distribution of keys, at each width, and
// reports the worst over the time for distinct random keys.
#include <cubby/hash/map.cuh>

#include "hash/keys.cuh"

namespace bench {

enum class distribution : std::uint8_t {
  ordinary,
  one,
  ten,
  thousand,
  hot,
  hot_late,
  zipf,
  sorted,
  runs,
  volume,
  strided,
  late,
  reordered
};

inline constexpr const char* distribution_names[] = {
    "ordinary", "one",  "ten",    "thousand", "hot",  "hot_late", "zipf",
    "sorted",   "runs", "volume", "strided",  "late", "reordered"};

struct wide_key {
  u64 low, high;
};

template <class K>
struct distributed_key {
  distribution kind;
  std::size_t count;

  __device__ K operator()(std::size_t i) const {
    if constexpr (std::is_same_v<K, wide_key>) {
      return {number<u64>(i), 7};
    } else {
      return number<K>(i);
    }
  }

  template <class Word>
  __device__ Word number(std::size_t i) const {
    const u64 dice = mix(u64{i} + 1);
    const auto scattered = [](u64 id) { return mix(static_cast<Word>(id + 1)); };
    switch (kind) {
      case distribution::one:
        return scattered(0);
      case distribution::ten:
        return scattered(dice % 10);
      case distribution::thousand:
        return scattered(dice % 1000);
      case distribution::hot:
        return scattered(dice % 2 == 0 ? 0 : i);
      case distribution::hot_late:
        return scattered(dice % 2 == 0 && i > count / 10 * 9 ? 0 : i);
      case distribution::zipf:
        return key_source<Word>{key_order::zipf, count, 1}(i);
      case distribution::sorted:
        return static_cast<Word>(i);
      case distribution::runs:
        return static_cast<Word>(i / 100);
      // Three quarters are background, and the rest come in short runs.
      case distribution::volume:
        return mix(u64{i / 23}) % 4 != 0 ? 0 : scattered(mix(u64{i / 23} + 1) % (count / 300));
      case distribution::strided:
        return static_cast<Word>(i << (sizeof(Word) == 8 ? 32 : 6));
      case distribution::late:
        return scattered(i < count / 2 ? dice % 10 : i);
      default:
        return scattered(i);
    }
  }
};

template <class K>
buffer<K> distributed_keys(distribution kind, std::size_t count) {
  if (kind != distribution::reordered) return generated<K>(count, distributed_key<K>{kind, count});
  // The first quarter of another table, in its order.
  const auto all = distributed_keys<K>(distribution::ordinary, 4 * count);
  cubby::gpu_hash_map<K, u32> other(all.size(), stream());
  other.insert(all, generated<u32>(all.size(), [] __device__(std::size_t) { return 0U; }),
               stream());
  const auto ordered = other.retrieve_all(stream());
  return generated<K>(count, [k = ordered.keys.data()] __device__(std::size_t i) { return k[i]; });
}

template <class K, class V>
struct sweep_state {
  cubby::gpu_hash_map<K, V> map;
  buffer<K> keys;
  buffer<V> values;
  buffer<V> out;
};

enum class map_before : std::uint8_t { roomy, tiny, filled };

template <class K, class V>
using sweep_operation = void (*)(sweep_state<K, V>&);

inline double worst_sweep_ratio = 0;

template <class K, class V>
results sweep_case(std::size_t count, map_before before, sweep_operation<K, V> operation) {
  sweep_state<K, V> state{
      cubby::gpu_hash_map<K, V>(0, stream()),
      {},
      generated<V>(count, [] __device__(std::size_t) { return value_of_one<V>(); }),
      buffer<V>(count, stream())};
  const auto prepare = [&] {
    state.map = cubby::gpu_hash_map<K, V>(before == map_before::tiny ? 0 : count, stream());
    if (before == map_before::filled) state.map.insert(state.keys, state.values, stream());
  };
  results times;
  double worst = 0;
  for (std::size_t kind = 0; kind < std::size(distribution_names); ++kind) {
    state.keys = distributed_keys<K>(static_cast<distribution>(kind), count);
    const double time = event_ms([&] { operation(state); }, prepare, 3);
    require(state.map.take_rejected(stream()) == 0, "room for every key");
    times[distribution_names[kind]] = time;
    if (kind != 0) worst = std::max(worst, time);
  }
  times["cubby"] = worst;
  worst_sweep_ratio = std::max(worst_sweep_ratio, times["ratio"] = worst / times["ordinary"]);
  return times;
}

template <class K, class V>
void add_sweep(const std::string& width) {
  using state = sweep_state<K, V>;
  const auto add = [&](const std::string& name, map_before before,
                       sweep_operation<K, V> operation) {
    for (const std::size_t count : {50'000, 1'000'000, 20'000'000}) {
      add_case(message("sweep/", width, "/", name, "/", count),
               [=] { return sweep_case<K, V>(count, before, operation); });
    }
  };
  add("insert", map_before::roomy,
      [](state& s) { s.map.insert_async(s.keys, s.values, stream()); });
  add("grow", map_before::tiny, [](state& s) { s.map.insert(s.keys, s.values, stream()); });
  add("first_wins", map_before::tiny,
      [](state& s) { s.map.insert(s.keys, s.values, cubby::first_wins, stream()); });
  add("assign", map_before::roomy,
      [](state& s) { s.map.insert_or_assign_async(s.keys, s.values, stream()); });
  add("apply", map_before::roomy,
      [](state& s) { s.map.insert_or_apply_async(s.keys, s.values, users_sum{}, stream()); });
  if constexpr (std::is_arithmetic_v<V>) {
    add("sum", map_before::roomy,
        [](state& s) { s.map.insert_or_apply_async(s.keys, s.values, cubby::sum{}, stream()); });
  }
  add("lookup", map_before::filled,
      [](state& s) { s.map.lookup_async(s.keys, s.out, V{}, stream()); });
  add("erase", map_before::filled, [](state& s) { s.map.erase_async(s.keys, stream()); });
}

/// Misses in a map that was offered `offered` times its capacity by a call that cannot grow it.
results overfull_case(double offered) {
  constexpr std::size_t count = 1'000'000;
  const key_source<u32> source{key_order::random, count};
  const pairs<u32> absent(source, 10 * count, count);
  buffer<u32> out(count, stream());
  const auto misses = [&](double share) {
    cubby::gpu_hash_map<u32, u32> map(count, stream());
    const pairs<u32> batch(source, 0, static_cast<std::size_t>(share * count));
    map.insert_async(batch.keys, batch.values, stream());
    const double time = event_ms([&] { map.lookup_async(absent.keys, out, ~0U, stream()); });
    require_answers(absent.keys, out, false);
    return time;
  };
  results times{{"ordinary", misses(1)}, {"cubby", misses(offered)}};
  worst_sweep_ratio =
      std::max(worst_sweep_ratio, times["ratio"] = times["cubby"] / times["ordinary"]);
  return times;
}

void add_sweep_cases() {
  add_sweep<u32, u32>("4+4 bytes");
  add_sweep<u64, double>("8+8 bytes");
  add_sweep<u32, sum_and_count>("4+16 bytes");
  add_sweep<wide_key, u32>("16+4 bytes");
  for (const int percent : {150, 200, 800}) {
    add_case(message("sweep/overfull/miss/", percent, "%"),
             [=] { return overfull_case(percent / 100.0); });
  }
  add_case("sweep/worst", [] { return results{{"cubby", 0}, {"ratio", worst_sweep_ratio}}; });
}

}  // namespace bench
