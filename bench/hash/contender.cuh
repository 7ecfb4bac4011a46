#pragma once

#include <memory>

#include "harness.cuh"

namespace bench {

/// A voxel's key has a third of its bits for each axis.
template <class K>
inline constexpr int axis_bits = 8 * sizeof(K) / 3;

/// The sum of `value_or_zero(key)` over a voxel and its 26 neighbours.
template <class K, class Find>
__device__ K sum_around(K voxel, const Find& value_or_zero) {
  K sum = 0;
  for (int i = 0; i < 27; ++i) {
    sum += value_or_zero(voxel + K(i % 3 - 1) +
                         (K(i / 3 % 3 - 1) << axis_bits<K>)+(K(i / 9 - 1) << 2 * axis_bits<K>));
  }
  return sum;
}

/// A map from `K` to `K` under test. Every call only queues work, but for `append`, which inserts
/// and waits for the count of new keys.
template <class K>
class contender {
 public:
  virtual ~contender() = default;
  virtual void clear() = 0;
  /// Prepares for `append`. A table that can grow forgets its size.
  virtual void start_small() { clear(); }

  virtual void insert(const buffer<K>& keys, const buffer<K>& values) = 0;
  virtual void add_up(const buffer<K>& keys, const buffer<K>& values) = 0;
  virtual void erase(const buffer<K>& keys) = 0;
  virtual void append(const buffer<K>& keys, const buffer<K>& values) = 0;
  /// A miss gives all ones.
  virtual void lookup(const buffer<K>& keys, buffer<K>& out) = 0;

  // A user's own kernels, with the map's single-key calls.
  virtual void insert_in_kernel(const buffer<K>& keys, const buffer<K>& values) = 0;
  virtual void sum_neighbours(const buffer<K>& voxels, buffer<K>& sums) = 0;
};

template <class K>
struct entrant {
  /// Entrants with one name are settings of one design, and only the best time is reported.
  std::string name;
  std::function<std::unique_ptr<contender<K>>(std::size_t entries, double load, bool erases)> make;
};

template <class K>
std::vector<entrant<K>> cuco_entrants();

}  // namespace bench
