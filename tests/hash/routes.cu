// Every route, forced, on every kind of skew, against std::unordered_map.
#include <cmath>

#include "hash/random_operations.cuh"

namespace {

/// Two mislead a sample: `stepped` has few keys at a time, and `disguised` has many, in runs of
/// two.
enum class skew : u8 {
  none,
  one,
  ten,
  thousands,
  hot,
  zipf,
  runs,
  strided,
  late,
  stepped,
  disguised,
  count
};

u32 skewed_number(skew kind, u32 i, u32 count, std::mt19937& random) {
  const auto dice = static_cast<u32>(random());
  switch (kind) {
    case skew::one:
      return 0;
    case skew::ten:
      return dice % 10;
    case skew::thousands:
      return dice % 9000;
    case skew::hot:
      return dice % 2 == 0 ? 77 : i;
    case skew::zipf:
      return static_cast<u32>(std::pow(count, dice * 0x1p-32));
    case skew::runs:
      return i / 37;
    case skew::strided:
      return i << 10;
    case skew::late:
      return i < count / 2 ? dice % 10 : i;
    case skew::stepped:
      return dice % 1500 + i / 50'000 * 1500;
    case skew::disguised:
      return i / 2;
    default:
      return dice;
  }
}

/// Adds a batch up twice, erases two thirds of its keys, and inserts the batch again.
template <class K, class V, class Space, class Op>
void check_route(const test::context<Space>& on, test::bulk_route route, skew kind, u32 count,
                 const Op& op) {
  CAPTURE(route, kind, count);
  std::mt19937 random(count);
  std::vector<u32> numbers(count);
  std::vector<K> keys(count);
  std::vector<V> values(count);
  std::unordered_map<u32, V> oracle;
  for (u32 i = 0; i < count; ++i) {
    keys[i] = test::widen<K>(numbers[i] = ~skewed_number(kind, i, count, random));
    values[i] = test::widen<V>(random());
    if constexpr (std::is_floating_point_v<V>)
      values[i] = static_cast<V>(random() % 4);  // Sums stay exact.
    const auto [entry, is_new] = oracle.emplace(numbers[i], values[i]);
    if (!is_new) entry->second = op(entry->second, values[i]);
  }
  cubby::hash_map<K, V, Space> map(oracle.size(), on.stream);
  test::force_route(map, route);
  const auto check_contents = [&] {
    std::vector<V> expected(count);
    for (u32 i = 0; i < count; ++i) {
      if (const auto entry = oracle.find(numbers[i]); entry != oracle.end())
        expected[i] = entry->second;
    }
    REQUIRE(map.size(on.stream) == oracle.size());
    REQUIRE(test::same(test::looked_up(on, map, keys, V{}), expected));
  };

  map.insert_or_apply_async(on.put(keys), on.put(values), op, on.stream);
  check_contents();
  map.insert_or_apply(on.put(keys), on.put(values), op, on.stream);
  for (auto& [number, total] : oracle) total = op(total, total);
  check_contents();

  std::vector<K> erased;
  for (u32 i = 0; i < count; ++i) {
    if (numbers[i] % 3 == 0) continue;
    erased.push_back(keys[i]);
    oracle.erase(numbers[i]);
  }
  map.erase(on.put(erased), on.stream);
  check_contents();

  for (u32 i = 0; i < count; ++i)
    oracle.emplace(numbers[i], values[i] = test::widen<V>(numbers[i] % 1000 + 1));
  map.insert_async(on.put(keys), on.put(values), on.stream);
  check_contents();
}

template <class K, class V, class Space, class Op>
void check_routes(const test::context<Space>& on, u32 count, const Op& op) {
  constexpr bool has_routes = cubby::detail::is_device<Space> && sizeof(K) <= 8 && sizeof(V) <= 8;
  for (std::size_t route = 0; route < (has_routes ? test::forced_routes.size() : 1); ++route) {
    for (u8 kind = 0; kind < static_cast<u8>(skew::count); ++kind) {
      if (test::is_brief() && kind != static_cast<u8>(skew::ten) &&
          kind != static_cast<u8>(skew::hot))
        continue;
      check_route<K, V>(on, test::forced_routes[route], static_cast<skew>(kind), count, op);
    }
  }
}

struct three_words {
  u32 word[3];
};

/// A user's operation that the map cannot recognise.
struct add_words {
  CUBBY_HD u64 operator()(u64 a, u64 b) const { return a + b; }
  CUBBY_HD three_words operator()(const three_words& a, const three_words& b) const {
    return {{a.word[0] + b.word[0], a.word[1] + b.word[1], a.word[2] + b.word[2]}};
  }
};

}  // namespace

TEST_IN_BOTH_SPACES("every route matches std::unordered_map on every kind of skew") {
  const test::context<TestType> on;
  const u32 count = test::is_brief() ? 9'000 : 60'000;
  SECTION("packed integers") { check_routes<u32, u32>(on, count, cubby::sum{}); }
  SECTION("packed floats") { check_routes<u32, float>(on, count, cubby::sum{}); }
  SECTION("8-byte integers") { check_routes<u64, u64>(on, count, cubby::sum{}); }
  SECTION("a user's operation") { check_routes<u64, u64>(on, count, add_words{}); }
  SECTION("wide values") { check_routes<u32, three_words>(on, count, add_words{}); }
  SECTION("wide keys") { check_routes<three_words, u64>(on, count, add_words{}); }
}

#ifdef __CUDACC__
TEST_CASE("blocks whose own tables fill up lose nothing", "[heavy]") {
  const test::gpu on;
  const u32 count = test::is_brief() ? 1'500'000 : 3'000'000;
  for (const skew kind : {skew::hot, skew::stepped, skew::disguised}) {
    for (const auto route :
         {test::bulk_route::direct, test::bulk_route::partitioned, test::bulk_route::bins_only}) {
      check_route<u64, u64>(on, route, kind, count, add_words{});
    }
  }
  check_route<u32, three_words>(on, test::bulk_route::direct, skew::hot, count, add_words{});
}
#endif
