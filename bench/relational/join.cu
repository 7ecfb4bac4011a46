#include <cubby/relational/join.cuh>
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

/// The key of a number. Dense keys are the numbers themselves.
template <class K>
__device__ K column_key(std::size_t number, bool is_dense) {
  return is_dense ? static_cast<K>(number) : mix(static_cast<K>(number));
}

template <class K>
buffer<K> unique_keys(std::size_t rows, bool is_dense) {
  return generated<K>(rows, [=] __device__(std::size_t i) {
    return column_key<K>(i * 2654435761ULL % rows, is_dense);
  });
}

/// Keys that are drawn from `distinct` numbers.
template <class K>
buffer<K> drawn_keys(std::size_t rows, std::size_t distinct, bool is_dense) {
  return generated<K>(rows, [=, seed = fresh_seed()] __device__(std::size_t i) {
    return column_key<K>(mix(u64{seed + i}) % distinct, is_dense);
  });
}

template <class K>
cubby::any_column any_column_of(const buffer<K>& keys) {
  return {sizeof(K) == 4 ? cubby::data_type::int32 : cubby::data_type::int64, keys.data(),
          keys.size()};
}

/// Each row of the large side matches one row of the other. The key is `columns` equal columns.
results column_join_case(std::size_t rows, std::size_t distinct, bool is_dense, bool small_first,
                         std::size_t columns) {
  buffer<u32> left = drawn_keys<u32>(rows, distinct, is_dense);
  buffer<u32> right = unique_keys<u32>(distinct, is_dense);
  if (small_first) left.swap(right);
  const std::vector a(columns, any_column_of(left));
  const std::vector b(columns, any_column_of(right));
  cubby::row_pairs<> pairs;
  const double time =
      wall_ms([&] { pairs = cubby::join(a, b, cubby::join_kind::inner, nullptr, stream()); },
              [&] { pairs = {}; }, rows > 1'000'000 ? 7 : 201);
  require(pairs.size() == rows, "the number of pairs");
  require_all(
      rows,
      [l = left.data(), r = right.data(), from = pairs.probe_rows().data(),
       to = pairs.build_rows().data()] __device__(std::size_t i) {
        const bool ascends =
            i == 0 || from[i - 1] < from[i] || (from[i - 1] == from[i] && to[i - 1] < to[i]);
        return ascends && l[from[i]] == r[to[i]];
      },
      "a pair");
  return {{"items", static_cast<double>(rows)}, {"cubby", time}};
}

/// Half of the rows are wanted.
results isin_case(std::size_t rows, bool is_dense) {
  const buffer<u64> keys = drawn_keys<u64>(rows, rows / 50, is_dense);
  const buffer<u64> wanted = unique_keys<u64>(rows / 100, is_dense);
  buffer<bool> found(rows, stream());
  const double time = wall_ms(
      [&] {
        cubby::isin({any_column_of(keys)}, {any_column_of(wanted)}, found, nullptr, stream());
      },
      [] {}, rows > 1'000'000 ? 7 : 201);
  auto expected = generated<bool>(rows, [] __device__(std::size_t) { return false; });
  const auto matched = cubby::join_table<u64>(wanted, stream()).semi_join(keys, stream());
  for_each_index(matched.size(), [flags = expected.data(), row = matched.data()]
                 __device__(std::size_t i) { flags[row[i]] = true; });
  require_equal(found.data(), expected.data(), rows, "a flag");
  return {{"items", static_cast<double>(rows)}, {"cubby", time}};
}

void add_column_join_cases(std::size_t rows, bool is_dense) {
  const std::string name =
      message("join_columns/", rows, is_dense ? " dense" : " scattered", " rows, ");
  add_case(name + "n build keys", [=] { return column_join_case(rows, rows, is_dense, false, 1); });
  add_case(name + "1% as build keys",
           [=] { return column_join_case(rows, rows / 100, is_dense, false, 1); });
  add_case(name + "small side first",
           [=] { return column_join_case(rows, rows / 100, is_dense, true, 1); });
  add_case(name + "two columns", [=] { return column_join_case(rows, rows, is_dense, false, 2); });
  add_case(name + "isin", [=] { return isin_case(rows, is_dense); });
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
  for (const std::size_t rows : {100'000'000, 1'000'000, 10'000})
    add_column_join_cases(rows, false);
  add_column_join_cases(100'000'000, true);
}

}  // namespace bench
