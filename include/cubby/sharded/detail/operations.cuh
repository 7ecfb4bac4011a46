// What each collective call does with a slice of its batch, once that is partitioned by owner.
//
// `allocate` makes every allocation for the slice, `run` handles a round whose keys have arrived,
// and `finish` ends the slice.
#pragma once

#include <cubby/sharded/detail/partitioner.cuh>
#include <cubby/sharded/detail/rounds.cuh>

namespace cubby::detail::sharded {

/// This rank's keys of one slice, in order of owner.
template <class K, class V, class Space>
struct partitioned_slice {
  std::size_t first = 0;  // In the batch.
  buffer<K, Space> keys;
  buffer<V, Space> values;
  buffer<u32, Space> positions;
};

/// `change(keys, values)` changes the shard, and returns the number of keys added or removed. An
/// erasure has no values.
template <class Shard, bool HasValues, class Change>
struct write_operation {
  using K = typename Shard::key_type;
  using V = typename Shard::mapped_type;
  using Space = typename Shard::space_type;
  using slice_type = partitioned_slice<K, V, Space>;
  static constexpr bool has_values = HasValues;
  static constexpr bool has_results = false;

  Change change;
  const V* values = nullptr;
  std::size_t result = 0;
  buffer<V, Space> arrived = {};

  void allocate(const call<Space>& call, const slice_type& slice, std::size_t received) {
    arrived = detail::allocate<V>(call, has_values ? received : 0, slice.keys.resource());
  }

  void run(rank_group& group, round_exchange<Space>& rounds, std::size_t round,
           const slice_type& slice, span<const K, Space> keys) {
    if (has_values) rounds.send_to_owners(round, slice.values.data(), arrived.data());
    group.run_unless_failed(
        [&] { result += change(keys, span<const V, Space>(arrived.data(), keys.size())); });
  }

  void finish(const call<Space>&, const slice_type&) {}
};

/// Scatters the results from owner order back into batch order. A miss writes `missing` if `fills`.
template <class V>
struct scatter_result {
  const u32* positions;
  const V* results;
  const u8* result_flags;
  V* out;
  u8* found;
  bool fills;
  uninitialized<V> missing;

  CUBBY_HD void operator()(std::size_t i) const {
    const u32 position = positions[i];
    if (found != nullptr) found[position] = result_flags[i];
    if (result_flags[i] != 0) {
      out[position] = results[i];
    } else if (fills) {
      out[position] = missing.get();
    }
  }
};

/// Owners send flags back with the values, since each rank has its own value for a missing key.
template <class Shard>
struct lookup_operation {
  using K = typename Shard::key_type;
  using V = typename Shard::mapped_type;
  using Space = typename Shard::space_type;
  using slice_type = partitioned_slice<K, V, Space>;
  static constexpr bool has_values = false;
  static constexpr bool has_results = true;
  static constexpr const V* values = nullptr;
  static constexpr std::size_t result = 0;

  const Shard* shard;
  cudaStream_t stream;
  const V* missing;
  V* out = nullptr;
  u8* found = nullptr;
  /// `replies` are this shard's answers in one round, and `results` the answers to this rank's
  /// slice.
  buffer<V, Space> replies = {}, results = {};
  buffer<u8, Space> reply_flags = {}, result_flags = {};

  void allocate(const call<Space>& call, const slice_type& slice, std::size_t received) {
    replies = detail::allocate<V>(call, received, slice.keys.resource());
    reply_flags = detail::allocate<u8>(call, received, slice.keys.resource());
    results = detail::allocate<V>(call, slice.keys.size(), slice.keys.resource());
    result_flags = detail::allocate<u8>(call, slice.keys.size(), slice.keys.resource());
  }

  void run(rank_group& group, round_exchange<Space>& rounds, std::size_t round, const slice_type&,
           span<const K, Space> keys) {
    // Any value will do for a miss, so long as no uninitialised memory goes to another rank.
    const uninitialized<V> zeros{};
    group.run_unless_failed([&] {
      shard->lookup_async(keys, replies.view().subspan(0, keys.size()),
                          reply_flags.view().subspan(0, keys.size()), zeros.get(), stream);
    });
    rounds.send_back(round, replies.data(), results.data());
    rounds.send_back(round, reply_flags.data(), result_flags.data());
  }

  void finish(const call<Space>& call, const slice_type& slice) {
    scatter_result<V> place{slice.positions.data(),
                            results.data(),
                            result_flags.data(),
                            out + slice.first,
                            found == nullptr ? nullptr : found + slice.first,
                            missing != nullptr,
                            {}};
    if (missing != nullptr) place.missing = copy_bits<uninitialized<V>>(*missing);
    for_each_index(call, slice.keys.size(), place);
  }
};

}  // namespace cubby::detail::sharded
