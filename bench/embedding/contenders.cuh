// A store and a plain kernel over the same 8 GiB of rows, and batches of Zipf keys for them.
#pragma once

#include <numeric>

#include <cubby/embedding.cuh>

#include "harness.cuh"

namespace bench {

using store_type = cubby::embedding_store<u64, float>;
using cubby::detail::embedding::miss_route;
constexpr std::size_t table_bytes = std::size_t{8} << 30;
constexpr std::size_t usual_batch = 1 << 18;
constexpr std::size_t large_batch = 1 << 21;

__host__ __device__ inline float element_of(u64 key, u64 column) {
  return static_cast<float>(mix(key * 1024 + column) >> 40);
}

/// A permutation of a power-of-two number of rows.
struct key_of_rank {
  u64 rows;

  __device__ u64 operator()(u64 rank) const {
    const u64 scattered = rank * 0x9e3779b97f4a7c15ULL % rows;
    return (scattered ^ scattered >> 13) * 0xc4ceb9fe1a85ec53ULL % rows;
  }
};

/// Zipf 1.05, by rejection-inversion.
__device__ inline u64 zipf_rank(u64 ranks, u64 seed, u64 i) {
  const auto integral = [](double x) { return -20 * pow(x, -0.05); };
  const double least = integral(1.5) - 1;
  for (;; seed = mix(seed + 1)) {
    const double area = least + uniform(seed, i) * (integral(ranks + 0.5) - least);
    const double rank = round(pow(area / -20, -20.0));
    if (rank >= 1 && rank <= ranks && area >= integral(rank + 0.5) - pow(rank, -1.05)) {
      return static_cast<u64>(rank) - 1;
    }
  }
}

/// The baseline: a dense pinned table, and the hottest rows on the device.
class direct_table {
 public:
  direct_table(std::size_t width, std::size_t cached)
      : width_(width),
        rows_(table_bytes / sizeof(float), cubby::pinned_resource(), stream()),
        cache_(cached * width, stream()),
        slots_(rows_.size() / width, stream()) {
    fill();
  }

  void fill() {
    const std::size_t width = width_;
    const key_of_rank key_of{slots_.size()};
    float* rows = rows_.data();
    int* slots = slots_.data();
    generate(slots_, [] __device__(std::size_t) { return -1; });
    for_each_index(rows_.size(),
                   [=] __device__(std::size_t i) { rows[i] = element_of(i / width, i % width); });
    generate(cache_,
             [=] __device__(std::size_t i) { return element_of(key_of(i / width), i % width); });
    for_each_index(cache_.size() / width, [=]
                   __device__(std::size_t rank) { slots[key_of(rank)] = static_cast<int>(rank); });
    check(cudaStreamSynchronize(stream()));
  }

  [[nodiscard]] cubby::host_span<const float> rows(std::size_t first, std::size_t count) const {
    return rows_.view().subspan(first * width_, count * width_);
  }

  void lookup(const buffer<u64>& keys, buffer<float>& out) const {
    const int shift = cubby::detail::bit_width(width_ / 4) - 1;
    const auto* rows = reinterpret_cast<const float4*>(rows_.data());
    const auto* cache = reinterpret_cast<const float4*>(cache_.data());
    auto* to = reinterpret_cast<float4*>(out.data());
    for_each_index(out.size() / 4, [=, keys = keys.data(),
                                    slots = slots_.data()] __device__(std::size_t i) {
      const u64 key = keys[i >> shift];
      const int slot = slots[key];
      to[i] =
          (slot < 0 ? rows + (key << shift) : cache + (u64(slot) << shift))[i & ((1 << shift) - 1)];
    });
  }

  /// The floor for hits: no key to look up, since the rank is the row.
  void gather(const buffer<u64>& ranks, buffer<float>& out) const {
    const int shift = cubby::detail::bit_width(width_ / 4) - 1;
    const auto* cache = reinterpret_cast<const float4*>(cache_.data());
    auto* to = reinterpret_cast<float4*>(out.data());
    for_each_index(out.size() / 4, [=, ranks = ranks.data()] __device__(std::size_t i) {
      to[i] = cache[(ranks[i >> shift] << shift) + (i & ((1 << shift) - 1))];
    });
  }

 private:
  std::size_t width_;
  cubby::host_buffer<float> rows_;
  buffer<float> cache_;
  buffer<int> slots_;
};

struct workload {
  workload(std::size_t width, std::size_t count, std::size_t ranks)
      : width(width),
        range(ranks),
        ranks(count, stream()),
        keys(count, stream()),
        out(count * width, stream()) {}

  void draw() {
    const key_of_rank key_of{table_bytes / sizeof(float) / width};
    generate(ranks, [seed = fresh_seed(), range = range, flat = flat] __device__(std::size_t i) {
      return flat ? mix(seed + i) % range : zipf_rank(range, seed, i);
    });
    generate(keys,
             [=, ranks = ranks.data()] __device__(std::size_t i) { return key_of(ranks[i]); });
  }

  void check_rows(const char* who) const {
    require_all(
        out.size(),
        [width = width, keys = keys.data(), out = out.data()]
        __device__(std::size_t i) { return out[i] == element_of(keys[i / width], i % width); },
        who);
  }

  std::size_t width;
  std::size_t range;
  bool flat = false;
  buffer<u64> ranks;
  buffer<u64> keys;
  buffer<float> out;
};

/// Both contenders over the same rows. The store's cache starts empty, and warms up by promotion.
struct contenders {
  contenders(std::size_t width, std::size_t percent)
      : width(width),
        rows(table_bytes / sizeof(float) / width),
        cached(rows * percent / 100),
        direct(width, cached),
        store(make_store({})) {}

  /// `change` alters the options.
  store_type make_store(const std::function<void(store_type::options&)>& change) {
    store_type::options options{width, std::size_t{8} << 30, rows, cached};
    if (change) change(options);
    store_type made(options, stream());
    std::vector<u64> keys(1 << 20);
    for (std::size_t first = 0; first < rows; first += keys.size()) {
      std::iota(keys.begin(), keys.end(), first);
      made.insert(keys, direct.rows(first, keys.size()), stream());
    }
    workload batch(width, large_batch, rows);
    for (std::size_t served = 0; served < 256 * cached; served += large_batch) {
      batch.draw();
      made.lookup(batch.keys, batch.out, stream());
    }
    return made;
  }

  std::size_t width;
  std::size_t rows;
  std::size_t cached;
  direct_table direct;
  store_type store;
};

/// Setting up takes many seconds, so consecutive cases share it.
inline contenders& contenders_for(std::size_t width, std::size_t percent) {
  static contenders* current = nullptr;
  if (current != nullptr && current->width == width) return *current;
  delete std::exchange(current, nullptr);
  current = new contenders(width, percent);
  return *current;
}

}  // namespace bench
