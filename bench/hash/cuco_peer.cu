// cuCollections' static_map in a range of group sizes, bucket sizes and probing schemes.
#include <cuco/static_map.cuh>
#include <cuco/utility/reduction_functors.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "hash/contender.cuh"

namespace bench {
namespace {

template <class K>
struct pair_at {
  const K* keys;
  const K* values;
  __host__ __device__ cuco::pair<K, K> operator()(std::size_t i) const {
    return {keys[i], values[i]};
  }
};

template <class Ref>
__device__ auto group_of() {
  namespace cg = cooperative_groups;
  return cg::tiled_partition<Ref::cg_size, cg::thread_block>(cg::this_thread_block());
}

template <class Ref, class K>
__global__ void insert_kernel(Ref map, pair_at<K> pairs, std::size_t count) {
  const std::size_t i = cubby::detail::grid_thread_rank() / Ref::cg_size;
  if (i >= count) return;
  if constexpr (Ref::cg_size == 1) {
    map.insert(pairs(i));
  } else {
    map.insert(group_of<Ref>(), pairs(i));
  }
}

template <class Ref, class K>
__global__ void neighbours_kernel(Ref map, const K* voxels, K* sums, std::size_t count) {
  const std::size_t i = cubby::detail::grid_thread_rank() / Ref::cg_size;
  if (i >= count) return;
  sums[i] = sum_around(voxels[i], [&](K key) {
    const auto found = [&] {
      if constexpr (Ref::cg_size == 1) {
        return map.find(key);
      } else {
        return map.find(group_of<Ref>(), key);
      }
    }();
    return found == map.end() ? 0 : found->second;
  });
}

template <class K, class Probing, int BucketSize>
class cuco_map final : public contender<K> {
  using map_type =
      cuco::static_map<K, K, cuco::extent<std::size_t>, cuda::thread_scope_device,
                       cuda::std::equal_to<K>, Probing, cuco::cuda_allocator<cuco::pair<K, K>>,
                       cuco::storage<BucketSize>>;

 public:
  cuco_map(std::size_t entries, double load, bool erases)
      : map_(make(static_cast<std::size_t>(static_cast<double>(entries) / load), erases)) {
    // Otherwise the default pool would give the counter of each waiting call back to the driver.
    cudaMemPool_t pool{};
    u64 kept_bytes = u64{1} << 33;
    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  }

  void clear() override { map_.clear_async(stream()); }

  void insert(const buffer<K>& keys, const buffer<K>& values) override {
    map_.insert_async(pairs(keys, values), pairs(keys, values) + keys.size(), stream());
  }

  void append(const buffer<K>& keys, const buffer<K>& values) override {
    map_.insert(pairs(keys, values), pairs(keys, values) + keys.size(), stream());
  }

  void add_up(const buffer<K>& keys, const buffer<K>& values) override {
    map_.insert_or_apply_async(pairs(keys, values), pairs(keys, values) + keys.size(),
                               cuco::reduce::plus{}, stream());
  }

  void erase(const buffer<K>& keys) override {
    map_.erase_async(keys.data(), keys.data() + keys.size(), stream());
  }

  void lookup(const buffer<K>& keys, buffer<K>& out) override {
    map_.find_async(keys.data(), keys.data() + keys.size(), out.data(), stream());
  }

  void insert_in_kernel(const buffer<K>& keys, const buffer<K>& values) override {
    insert_kernel<<<blocks_for(keys), cubby::detail::default_block, 0, stream()>>>(
        map_.ref(cuco::op::insert), pair_at<K>{keys.data(), values.data()}, keys.size());
  }

  void sum_neighbours(const buffer<K>& voxels, buffer<K>& sums) override {
    neighbours_kernel<<<blocks_for(voxels), cubby::detail::default_block, 0, stream()>>>(
        map_.ref(cuco::op::find), voxels.data(), sums.data(), voxels.size());
  }

 private:
  static std::size_t blocks_for(const buffer<K>& keys) {
    return cubby::detail::blocks_for(keys.size() * Probing::cg_size);
  }

  static auto pairs(const buffer<K>& keys, const buffer<K>& values) {
    return thrust::make_transform_iterator(thrust::counting_iterator<std::size_t>(0),
                                           pair_at<K>{keys.data(), values.data()});
  }

  /// An erased key slows the other calls down, so only a map that erases has one.
  static map_type make(std::size_t slots, bool erases) {
    const cuco::empty_key no_key{~K{0}};
    const cuco::empty_value no_value{~K{0}};
    if (erases)
      return {slots, no_key, no_value, cuco::erased_key{K(~K{1})}, {}, {}, {}, {}, {}, stream()};
    return {slots, no_key, no_value, {}, {}, {}, {}, {}, stream()};
  }

  map_type map_;
};

template <class K, class Probing, int BucketSize>
entrant<K> setting(const char* name) {
  return {name, [](std::size_t entries, double load, bool erases) {
            return std::make_unique<cuco_map<K, Probing, BucketSize>>(entries, load, erases);
          }};
}

template <class K, int GroupSize, int BucketSize>
entrant<K> linear() {
  return setting<K, cuco::linear_probing<GroupSize, cuco::default_hash_function<K>>, BucketSize>(
      "cuco_linear");
}

template <class K, int GroupSize, int BucketSize>
entrant<K> double_hashing() {
  return setting<K, cuco::double_hashing<GroupSize, cuco::default_hash_function<K>>, BucketSize>(
      "cuco_double");
}

}  // namespace

template <class K>
std::vector<entrant<K>> cuco_entrants() {
  return {linear<K, 1, 1>(),         linear<K, 1, 2>(),         linear<K, 2, 2>(),
          linear<K, 4, 1>(),         linear<K, 4, 2>(),         double_hashing<K, 1, 2>(),
          double_hashing<K, 2, 2>(), double_hashing<K, 4, 2>(), double_hashing<K, 8, 1>()};
}

template std::vector<entrant<std::uint32_t>> cuco_entrants();
template std::vector<entrant<std::uint64_t>> cuco_entrants();

}  // namespace bench
