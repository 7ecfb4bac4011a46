// Keys and values for the hash benchmarks, made on the device.
#pragma once

#include "harness.cuh"

namespace bench {

enum class key_order : std::uint8_t { random, sequential, strided, zipf };

/// Different indices give different keys, except in Zipf order.
template <class K>
struct key_source {
  key_order order;
  std::size_t count;
  u64 seed = fresh_seed();

  __device__ K operator()(std::size_t i) const {
    using word = cubby::detail::uint_of<sizeof(K)>;
    if (order == key_order::sequential) return static_cast<K>(i);
    if (order == key_order::strided) return static_cast<K>(i * 32);
    if (order == key_order::zipf) {
      const double tail = pow(static_cast<double>(count), -0.05);  // The exponent is 1.05.
      i = static_cast<std::size_t>(pow(1 - uniform(seed, i) * (1 - tail), -20.0)) - 1;
    }
    // cuCollections reserves the two largest keys, so they give way to ones that no index reaches.
    const K key = mix(static_cast<word>((i + seed) * 0x2545f4914f6cdd1dULL));
    return key < K(~K{1}) ? key
                          : mix(static_cast<word>((seed - 1 - K(~key)) * 0x2545f4914f6cdd1dULL));
  }
};

template <class K>
__host__ __device__ K value_for(K key) {
  return key * 3 >> 1;
}

template <class K>
struct pairs {
  buffer<K> keys;
  buffer<K> values;

  pairs(const key_source<K>& source, std::size_t first, std::size_t count)
      : keys(count, stream()), values(count, stream()) {
    refill(source, first);
  }

  void refill(key_source<K> source, std::size_t first) {
    generate(keys, [=] __device__(std::size_t i) { return source(first + i); });
    generate(values, [k = keys.data()] __device__(std::size_t i) { return value_for(k[i]); });
  }
};

template <class K>
void require_answers(const buffer<K>& keys, const buffer<K>& answers, bool hits) {
  require_all(
      keys.size(),
      [=, k = keys.data(), a = answers.data()]
      __device__(std::size_t i) { return a[i] == (hits ? value_for(k[i]) : ~K{0}); },
      "a lookup");
}

struct sum_and_count {
  double sum;
  u64 count;

  __host__ __device__ sum_and_count operator+(const sum_and_count& other) const {
    return {sum + other.sum, count + other.count};
  }
};

/// cubby cannot tell that this adds.
struct users_sum {
  template <class V>
  __host__ __device__ V operator()(const V& a, const V& b) const {
    return a + b;
  }
};

template <class V>
__host__ __device__ V value_of_one() {
  if constexpr (std::is_same_v<V, sum_and_count>) {
    return {1, 1};
  } else {
    return 1;
  }
}

template <class V>
u64 count_in(const V& value) {
  return static_cast<u64>(value);
}
inline u64 count_in(const sum_and_count& value) { return value.count; }

}  // namespace bench
