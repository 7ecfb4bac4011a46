// A join through cuCollections' static_multiset of (key, row). Its entries have 8 bytes at most, so
// an 8-byte key is stored as its hash, and compared through its row.
#include <cuco/static_multiset.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include "relational/peers.cuh"

namespace bench {
namespace {

using keyed_row = cuco::pair<u32, u32>;

template <class K>
struct with_row {
  const K* keys;
  __host__ __device__ keyed_row operator()(std::size_t i) const {
    return {static_cast<u32>(sizeof(K) == 4 ? keys[i] : mix(keys[i])), static_cast<u32>(i)};
  }
};

struct row_of {
  __host__ __device__ int operator()(const keyed_row& entry) const {
    return static_cast<int>(entry.second);
  }
};

struct hash_key {
  cuco::default_hash_function<u32> hash;
  __host__ __device__ hash_key(u32 seed = 0) : hash(seed) {}
  __host__ __device__ auto operator()(const keyed_row& entry) const { return hash(entry.first); }
};

template <class K>
struct same_key {
  const K* probe;
  const K* build;

  __host__ __device__ bool operator()(const keyed_row& asked, const keyed_row& held) const {
    return asked.first == held.first &&
           (sizeof(K) == 4 || probe[asked.second] == build[held.second]);
  }
};

template <class K, class Probing, int BucketSize>
double join_ms(const buffer<K>& build, const buffer<K>& probe, std::size_t pairs) {
  using set_type =
      cuco::static_multiset<keyed_row, cuco::extent<std::size_t>, cuda::thread_scope_device,
                            same_key<K>, Probing, cuco::cuda_allocator<keyed_row>,
                            cuco::storage<BucketSize>>;
  set_type set(2 * build.size(), cuco::empty_key{keyed_row{~0U, ~0U}},
               same_key<K>{probe.data(), build.data()}, {}, {}, {}, {}, stream());
  const auto rows = [](const buffer<K>& keys) {
    return thrust::make_transform_iterator(thrust::counting_iterator<std::size_t>(0),
                                           with_row<K>{keys.data()});
  };
  buffer<int> probe_rows(pairs, stream());
  buffer<int> build_rows(pairs, stream());
  const auto join = [&] {
    set.insert_async(rows(build), rows(build) + build.size(), stream());
    require(set.count(rows(probe), rows(probe) + probe.size(), stream()) == pairs,
            "cuCollections' count");
    set.retrieve(rows(probe), rows(probe) + probe.size(),
                 thrust::make_transform_output_iterator(probe_rows.data(), row_of{}),
                 thrust::make_transform_output_iterator(build_rows.data(), row_of{}), stream());
  };
  return event_ms(join, [&] { set.clear_async(stream()); }, 3);
}

}  // namespace

template <class K>
double cuco_join_ms(const buffer<K>& build, const buffer<K>& probe, std::size_t pairs) {
  return std::min({join_ms<K, cuco::double_hashing<2, hash_key>, 2>(build, probe, pairs),
                   join_ms<K, cuco::double_hashing<4, hash_key>, 2>(build, probe, pairs),
                   join_ms<K, cuco::linear_probing<4, hash_key>, 2>(build, probe, pairs)});
}

template double cuco_join_ms(const buffer<u32>&, const buffer<u32>&, std::size_t);
template double cuco_join_ms(const buffer<u64>&, const buffer<u64>&, std::size_t);

}  // namespace bench
