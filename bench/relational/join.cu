#include <cubby/relational/join_table.cuh>

#include "hash/keys.cuh"
#include "relational/peers.cuh"

namespace bench {

/// Each of the build side's keys is probed once, in another order, so there is a pair for each
/// build row.
template <class K>
results join_case(std::size_t rows, std::size_t rows_per_key, key_order order) {
  const std::size_t keys = rows / rows_per_key;
  const key_source<K> source{key_order::random, keys};
  const key_source<K> skewed{key_order::zipf, keys, source.seed};
  const auto build = generated<K>(rows, [=] __device__(std::size_t i) {
    return order == key_order::zipf ? skewed(i) : source(i * 2654435761ULL % keys);
  });
  const auto probe = generated<K>(keys, source);
  cubby::row_pairs<> pairs;
  results times{{"items", static_cast<double>(rows)}};
  times["cubby"] =
      event_ms([&] { pairs = cubby::join_table<K>(build, stream()).inner_join(probe, stream()); },
               [&] { pairs = {}; }, 3);
  require(pairs.size() == rows, "the number of pairs");
  require_all(
      rows,
      [b = build.data(), p = probe.data(), from = pairs.build_rows().data(),
       to = pairs.probe_rows().data()] __device__(std::size_t i) { return b[from[i]] == p[to[i]]; },
      "a pair");
  const cubby::join_table<K> table(build, stream());
  times["probe"] =
      event_ms([&] { pairs = table.inner_join(probe, stream()); }, [&] { pairs = {}; }, 3);
#ifdef BENCH_HAS_CUCO
  // A multiset takes quadratic time for a hot key.
  if (order == key_order::random && rows_per_key <= 8)
    times["peer"] = cuco_join_ms(build, probe, rows);
#endif
  return times;
}

template <class K>
void add_join_cases_for() {
  constexpr std::size_t rows = 100'000'000;
  const std::string name = message("join/", sizeof(K), "-byte keys, ");
  add_case(name + "unique", [] { return join_case<K>(rows, 1, key_order::random); });
  add_case(name + "8 rows a key", [] { return join_case<K>(rows, 8, key_order::random); });
  add_case(name + "Zipf", [] { return join_case<K>(rows, 8, key_order::zipf); });
  add_case(name + "one key", [] { return join_case<K>(rows, rows, key_order::random); });
  add_case(name + "10,000 unique", [] { return join_case<K>(10'000, 1, key_order::random); });
}

double scaled_join_ms(std::size_t factor) {
  const std::size_t rows = factor * 20'000'000;
  const auto keys = generated<u32>(rows, key_source<u32>{key_order::random, rows});
  return event_ms([&] {
    require(cubby::join_table<u32>(keys, stream()).inner_join(keys, stream()).size() == rows,
            "the number of pairs");
  });
}

void add_join_cases() {
  add_scaling_case("join, 20 million rows a side", scaled_join_ms);
  add_join_cases_for<u32>();
  add_join_cases_for<u64>();
}

}  // namespace bench
