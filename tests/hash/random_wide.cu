#include "hash/random_operations.cuh"

template <int Count>
struct words {
  u32 word[Count];
};

TEST_IN_BOTH_SPACES("random operations on wide keys and values match std::unordered_map") {
  test::check_random_operations<words<3>, words<5>>(test::context<TestType>(), 30'000);
}

TEST_IN_BOTH_SPACES("random operations on colliding wide keys match std::unordered_map") {
  test::check_random_operations<words<4>, u32, test::poor_hash>(test::context<TestType>(), 10'000);
}
