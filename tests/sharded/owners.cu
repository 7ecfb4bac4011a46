#include <cubby/sharded/detail/partitioner.cuh>

#include "support/test.cuh"

using namespace test;

namespace {

template <class Space, class K>
using rule = cubby::detail::sharded::rank_partitioner<Space, cubby::hash<K>>;

}  // namespace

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
