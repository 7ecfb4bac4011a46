#include "hash/random_operations.cuh"

TEST_IN_BOTH_SPACES("random operations on 4-byte pairs match std::unordered_map") {
  test::check_random_operations<u32, u32>(test::context<TestType>(), 100'000);
}

TEST_IN_BOTH_SPACES("random operations on 8-byte pairs match std::unordered_map") {
  test::check_random_operations<u64, u64>(test::context<TestType>(), 60'000);
}

TEST_IN_BOTH_SPACES("random operations on colliding keys match std::unordered_map") {
  test::check_random_operations<u32, u32, test::poor_hash>(test::context<TestType>(), 50'000);
}
