// Which rank owns a key.
#pragma once

#include <cubby/core/detail/parallel/partition.cuh>
#include <cubby/hash/functional.cuh>

namespace cubby::detail::sharded {

inline constexpr u32 max_ranks = max_partition_bins;

/// Mixes the hash differently from a table, or a shard's keys would cluster in one part of it.
template <class Space, class Hash>
struct rank_partitioner {
  Hash hash;
  u32 ranks;

  template <class K>
  CUBBY_HD u32 operator()(const K& key) const {
    const auto hashed = static_cast<u64>(invoke_in(Space{}, hash, key));
    return fast_range(static_cast<u32>(mix(hashed ^ 0xa0761d6478bd642fULL) >> 32), ranks);
  }
};

}  // namespace cubby::detail::sharded
