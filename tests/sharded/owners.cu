#include <cubby/sharded/detail/owners.cuh>

#include "support/test.cuh"

using namespace test;

namespace {

template <class Space, class K>
using rule = cubby::detail::owner_rule<Space, cubby::hash<K>>;

struct wide_value {
  u32 part[5];
};

}  // namespace

TEST_IN_BOTH_SPACES("a partition puts each pair once into its owner's part") {
  const context<TestType> on;
  const cubby::detail::call<TestType> call("test", -1, on.stream);
  std::mt19937 random(1);
  for (const u32 ranks : {1, 3, 8, 700, 4096}) {
    for (const u32 count : {0, 1, 255, 2048, 2049, 50'000}) {
      CAPTURE(ranks, count);
      std::vector<u32> keys(count);
      std::vector<wide_value> values(count);
      for (u32 i = 0; i < count; ++i) {
        keys[i] = random() % 2 == 0 ? 7 : random();
        values[i].part[4] = i;
      }
      const auto given_keys = on.put(keys);
      const auto given_values = on.put(values);
      auto sorted_keys = on.filled(count, u32{0}), positions = on.filled(count, u32{0});
      auto sorted_values = on.filled(count, wide_value{});
      auto counters = on.filled(2 * ranks, u32{99});
      partition_by_owner(call, cubby::detail::owner_partition<u32, wide_value, rule<TestType, u32>>{
                                   {{}, ranks},
                                   given_keys.data(),
                                   given_values.data(),
                                   count,
                                   sorted_keys.data(),
                                   sorted_values.data(),
                                   positions.data(),
                                   counters.data()});

      const rule<host_space, u32> owner_of{{}, ranks};
      const auto from = on.get(positions);
      const auto moved = on.get(sorted_values);
      REQUIRE(same(sorted(from), sequence<u32>(count)));
      std::vector<u32> expected_keys, origins, owners, counts(ranks);
      for (u32 i = 0; i < count; ++i) {
        expected_keys.push_back(keys[from[i]]);
        origins.push_back(moved[i].part[4]);
        owners.push_back(owner_of(keys[from[i]]));
        ++counts[owners.back()];
      }
      CHECK(same(on.get(sorted_keys), expected_keys));
      CHECK(same(origins, from));
      CHECK(same(owners, sorted(owners)));
      CHECK(same(on.get(counters.view().subspan(0, ranks)), counts));
    }
  }
}

TEMPLATE_TEST_CASE("shards are within 2% of even, and each fills its whole table", "", u32, u64) {
  constexpr u32 keys = 1'000'000;
  for (const u32 ranks : {2, 3, 4, 8, 16}) {
    for (const TestType stride : {1, 4096}) {
      CAPTURE(ranks, stride);
      const rule<host_space, TestType> owner_of{{}, ranks};
      std::vector<double> shares(ranks);
      std::vector<double> halves_of_first(2);
      for (TestType key = 0; key < keys * stride; key += stride) {
        shares[owner_of(key)] += 1.0 * ranks / keys;
        // A table places a key by the top bits of this mix.
        const auto place = cubby::detail::mix(key) >> (8 * sizeof key - 1);
        if (owner_of(key) == 0) halves_of_first[place] += 2.0 * ranks / keys;
      }
      shares.insert(shares.end(), halves_of_first.begin(), halves_of_first.end());
      for (const double share : shares) CHECK(std::abs(share - 1) < 0.02);
    }
  }
}
