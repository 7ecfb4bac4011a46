// Results that an optimiser could change. This file is built with -O3, -march=native and
// contraction.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

#include <cubby/embedding.cuh>
#include <cubby/hash_map.cuh>
#include <cubby/sparse/geam.cuh>
#include <cubby/sparse/spmv.cuh>

namespace {

using cubby::host_space;

// The square of 1 + 2^-27 rounds to 1 + 2^-26. A fused multiply-add would keep its last 2^-54.
const volatile double root = 1 + 0x1p-27;
constexpr double square = 1 + 0x1p-26;

bool sparse_products_are_rounded() {
  using matrix = cubby::csr_matrix<double, int, host_space>;
  const double x = root;
  const matrix a(1, 1, std::vector{0, 1}, std::vector{0}, std::vector{x});
  const matrix row(1, 2, std::vector{0, 2}, std::vector{0, 1}, std::vector{-square, x});
  std::vector y{1.0};
  cubby::spmv(1.0, row, std::vector{1.0, x}, 0.0, y);
  return cubby::geam(x, a, -x, a).values()[0] == 0 && y[0] == 0;
}

bool weighted_rows_are_rounded() {
  const volatile float opaque = 1 + 0x1p-12F;
  const float x = opaque;
  using store_type = cubby::host_embedding_store<int, float>;
  store_type::options options;
  options.width = 1;
  options.device_bytes = 1 << 20;
  store_type store(options);
  store.insert(std::vector{1}, std::vector{x});
  const std::vector weights{x, -x};
  std::vector pooled{1.0F};
  store.lookup_pooled(std::vector{1, 1}, cubby::bags::fixed(2).weighted(weights), pooled);
  return pooled[0] == 0;
}

struct padded {
  bool flag;
  std::int32_t number;

  bool operator==(const padded& other) const {
    return flag == other.flag && number == other.number;
  }
};

/// So many labels make `remap` look them up in an array, in which key 1 is a hole.
template <class V>
bool holes_are_missing(V stored, V missing) {
  cubby::host_hash_map<int, V> map(2);
  const V values[] = {stored, stored};
  map.insert(std::vector{0, 2}, values);
  std::vector labels(1 << 20, 1);
  labels[0] = 2;
  cubby::host_buffer<V> out(labels.size());
  cubby::remap(map, labels, out, cubby::fill_missing(missing));
  return out[0] == stored && out[1] == missing;
}

}  // namespace

int main() try {
  int failures = 0;
  const auto expect = [&](bool holds, const char* what) {
    if (!holds) std::printf("Failed: %s\n", what);
    failures += holds ? 0 : 1;
  };
  expect(sparse_products_are_rounded(), "geam and spmv round each product");
  expect(weighted_rows_are_rounded(), "pooling rounds each product");
  expect(holes_are_missing(true, false), "remap fills a missing bool");
  expect(holes_are_missing(padded{true, 5}, padded{false, 6}),
         "remap fills a missing padded struct");
  return failures;
} catch (const std::exception& failure) {
  std::puts(failure.what());
  return 1;
}
