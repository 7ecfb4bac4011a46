#include <cmath>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cubby/hash/renumber.cuh>

#include "hash/helpers.cuh"

namespace {

template <class T>
std::vector<T> converted(const std::vector<float>& numbers) {
  std::vector<T> result;
  result.reserve(numbers.size());
  for (const float number : numbers) result.push_back(static_cast<T>(number));
  return result;
}

/// Gives each order of `values` a key of its own, and expects `expected` under every key.
template <class V, class Space, class Op>
void check_every_order(const test::context<Space>& on, Op op, const std::vector<float>& values,
                       float expected) {
  std::vector<int> keys;
  std::vector<float> arranged;
  auto order = test::sequence<std::size_t>(values.size());
  int orders = 0;
  do {
    for (const std::size_t i : order) {
      keys.push_back(orders);
      arranged.push_back(values[i]);
    }
    ++orders;
  } while (std::next_permutation(order.begin(), order.end()));

  for (const auto route : {cubby::detail::hashing::bulk_route::direct,
                           cubby::detail::hashing::bulk_route::partitioned}) {
    cubby::hash_map<int, V, Space> map(10'000, on.stream);
    test::force_route(map, route);
    map.insert_or_apply(on.put(keys), on.put(converted<V>(arranged)), op, on.stream);
    std::vector<float> results;
    for (const V& value : test::looked_up(on, map, test::sequence<int>(orders), V(7.0F)))
      results.push_back(static_cast<float>(value));
    if (std::isnan(expected)) {
      CHECK(std::isnan(results[0]));
      CHECK(test::same(results, std::vector(orders, results[0])));
    } else {
      CHECK(test::same(results, std::vector(orders, expected)));
    }
  }
}

template <class V, class Space, class Minimum, class Maximum>
void check_extremes(const test::context<Space>& on, Minimum least, Maximum greatest) {
  check_every_order<V>(on, least, {1, NAN, 3, -NAN}, NAN);
  check_every_order<V>(on, greatest, {1, NAN, 3, -NAN}, NAN);
  check_every_order<V>(on, least, {0.0F, -0.0F, 2}, -0.0F);
  check_every_order<V>(on, greatest, {0.0F, -0.0F, -2}, 0.0F);
  check_every_order<V>(on, least, {-1, -3, 2, INFINITY}, -3);
  check_every_order<V>(on, greatest, {-1, -3, -INFINITY}, -1);
}

template <class K, class Space>
void check_float_keys(const test::context<Space>& on) {
  auto keys = converted<K>({0.0F, -0.0F, NAN, -NAN, 448, -448});
  keys.push_back(cubby::detail::copy_bits<K>(~u64{0}));  // Another NaN.
  cubby::hash_map<K, int, Space> map(8, on.stream);
  CHECK(map.insert_or_apply(on.put(keys), on.filled(7, 1), cubby::sum{}, on.stream) == 4);
  CHECK(test::looked_up(on, map, converted<K>({-0.0F, NAN, 448, 1}), 0) == std::vector{2, 3, 1, 0});
}

}  // namespace

#if CCCL_VERSION >= 2008000
static_assert(std::is_same_v<cubby::minimum, cuda::minimum<>> &&
              std::is_same_v<cubby::maximum, cuda::maximum<>>);
#endif

TEST_IN_BOTH_SPACES("a minimum or maximum of floats is the same in every order") {
  const test::context<TestType> on;
  check_extremes<float>(on, cubby::minimum{}, cubby::maximum{});
  check_extremes<double>(on, cubby::detail::hashing::minimum_of<double>{},
                         cubby::detail::hashing::maximum_of<double>{});
  check_extremes<__half>(on, cubby::minimum{}, cubby::maximum{});
#ifndef __CUDACC__
  check_extremes<long double>(on, cubby::minimum{}, cubby::maximum{});
#endif
}

TEST_IN_BOTH_SPACES("among float keys of any width the zeros are one key, and so are the NaNs") {
  const test::context<TestType> on;
  check_float_keys<float>(on);
  check_float_keys<__half>(on);
  check_float_keys<__nv_bfloat16>(on);
  check_float_keys<__nv_fp8_e4m3>(on);
}

TEST_CASE("every half is a NaN exactly when CUDA says so, and sorts as its float does") {
  std::vector<std::pair<u16, float>> numbers;
  for (u32 bits = 0; bits < 1 << 16; ++bits) {
    const auto half = cubby::detail::copy_bits<__half>(bits);
    REQUIRE(cubby::detail::is_nan(half) == std::isnan(__half2float(half)));
    if (!cubby::detail::is_nan(half)) numbers.emplace_back(cubby::detail::sort_key(half), half);
  }
  std::sort(numbers.begin(), numbers.end());
  CHECK(std::is_sorted(numbers.begin(), numbers.end(),
                       [](const auto& a, const auto& b) { return a.second < b.second; }));
}

namespace {

template <class Space>
struct add_to_key {
  cubby::hash_map_view<int, float, Space> map;
  const float* values;

  CUBBY_HD void operator()(std::size_t i) const { map.insert_or_apply(0, values[i], cubby::sum{}); }
};

}  // namespace

TEST_IN_BOTH_SPACES("a float sum keeps subnormals") {
  const test::context<TestType> on;
  constexpr float least = std::numeric_limits<float>::denorm_min();
  std::vector<float> addends(30'000);
  for (std::size_t i = 0; i < addends.size(); i += 3) addends[i] = least;
  const auto values = on.put(addends);
  cubby::hash_map<int, float, TestType> map(10, on.stream);
  map.insert_or_apply(on.filled(addends.size(), 0), values, cubby::sum{}, on.stream);
  on.for_each_index(addends.size(), add_to_key<TestType>{map.view(), values.data()});
  CHECK(test::same(test::looked_up(on, map, {0}, -1), std::vector{20'000 * least}));
}
