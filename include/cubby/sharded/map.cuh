/// The hash map that is spread over ranks.
#pragma once

#include <cubby/hash/map.cuh>
#include <cubby/sharded/detail/map_impl.cuh>

namespace cubby {

/// A hash map whose keys are spread over the ranks of a communicator, each of which holds one
/// shard.
///
/// The constructor, `size` and the calls with keys are collective: all ranks make them, in the same
/// order. Each passes its own batch, which may be empty. Counts are those of the whole map.
///
/// If a call fails on any rank, it throws the same error on all of them, naming the rank and the
/// cause, and the map can still be used. Bad input changes nothing. An insertion or erasure that
/// runs out of memory loses no other entry, but part of its batches may have been applied.
///
/// `keys` is a contiguous range of `K`, and `values` has a `V` for each key. No call takes an
/// `iterator_range`. A collective call throws `invalid_argument` if the ranks differ in their call,
/// map, built-in operation, kinds of types or slice size, and `communication_error` if the
/// transport fails, which other ranks may not learn of. It cannot see a different hash or operation
/// of your own, or a peer that never makes the call.
///
/// An insertion sends each key and its value, and `erase` each key. `lookup` sends each key, and
/// gets back `sizeof(V) + 1` bytes. A share of 1 / ranks stays on its own rank, and repeated keys
/// are not combined before they are sent. Each slice (see `options::round_bytes`) adds two
/// all-to-alls of a 40-byte header a rank, and each call one more.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class sharded_hash_map {
 public:
  /// The template arguments, and the type of one rank's map.
  using key_type = K;
  using mapped_type = V;
  using space_type = Space;
  using shard_type = hash_map<K, V, Space, Hash, Equal>;

  /// The same on every rank.
  struct options : shard_type::options {
    /// The bytes of keys and values that a rank sends at a time, up to 1 GiB.
    ///
    /// A batch goes in slices of this size. A round carries at most 1.25 / ranks of a slice from
    /// any rank to any other, so even keys take one round a slice, and keys that all belong to one
    /// rank take 0.8 x ranks. Beside what a shard's own calls take, scratch is at most 2.25 slices
    /// for a change, and about 3 for a lookup of 4-byte keys and values. Staging takes at most 2.25
    /// more on the host.
    std::size_t round_bytes = std::size_t{256} << 20;
  };

  /// Makes an empty map, together with the other ranks.
  ///
  /// @param transport What `over_mpi` or `over_nccl` returns, or an exchange of your own.
  /// @param expected_entries The entries of all the ranks together.
  /// @throws invalid_argument If `transport` is null, has over 4,096 ranks, or takes only device
  ///     memory while the map is in the host space.
  template <class Stream = cudaStream_t, detail::if_stream<Stream> = 0>
  sharded_hash_map(const exchange_ptr& transport, std::size_t expected_entries,
                   const Stream& stream = {})
      : sharded_hash_map(transport, expected_entries, options{}, nullptr, stream) {}

  /// The same with memory from `resource`.
  sharded_hash_map(const exchange_ptr& transport, std::size_t expected_entries,
                   const resource_ptr<Space>& resource, cuda::stream_ref stream = cudaStream_t{})
      : sharded_hash_map(transport, expected_entries, options{}, resource, stream) {}

  /// The same with settings.
  ///
  /// @throws invalid_argument If `round_bytes` is over 1 GiB, or `max_load` is not from 0.05 to
  ///     0.95.
  sharded_hash_map(const exchange_ptr& transport, std::size_t expected_entries,
                   const options& settings, cuda::stream_ref stream = cudaStream_t{})
      : sharded_hash_map(transport, expected_entries, settings, nullptr, stream) {}

  /// The same with both settings and a resource.
  sharded_hash_map(const exchange_ptr& transport, std::size_t expected_entries,
                   const options& settings, const resource_ptr<Space>& resource,
                   cuda::stream_ref stream = cudaStream_t{})
      : impl_(transport, expected_entries, settings, resource, stream) {}

  /// This process's number, from 0, and the number of processes.
  [[nodiscard]] int rank() const { return impl_.group().transport().rank(); }
  [[nodiscard]] int ranks() const { return impl_.group().transport().ranks(); }

  /// The rank that holds `key`, or would. It depends only on the hash and the number of ranks.
  [[nodiscard]] int owner(const K& key) const { return impl_.owner(key); }

  /// This rank's entries. Do not insert keys that another rank owns.
  [[nodiscard]] const shard_type& shard() const { return impl_.shard(); }
  [[nodiscard]] shard_type& shard() { return impl_.shard(); }

  /// The shard's resource and device.
  [[nodiscard]] resource_ptr<Space> resource() const { return shard().resource(); }
  [[nodiscard]] int device() const { return shard().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { impl_.set_stream(stream); }

  /// The number of entries on all the ranks.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    return impl_.size(stream);
  }

  /// Adds the keys that are new. An existing key keeps its value, and of a key's new values any one
  /// may win.
  ///
  /// @param keys,values This rank's batch: contiguous ranges of `K` and of `V`, of one length.
  /// @return The number of keys added on all the ranks.
  template <class Keys, class Values>
  std::size_t insert(const Keys& keys, const Values& values,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return impl_.write("cubby::sharded_hash_map::insert", keys, values, stream,
                       [&](const auto& k, const auto& v) { return shard().insert(k, v, stream); });
  }

  /// Does what `insert` does, but an existing key takes any one of its new values.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return impl_.write(
        "cubby::sharded_hash_map::insert_or_assign", keys, values, stream,
        [&](const auto& k, const auto& v) { return shard().insert_or_assign(k, v, stream); });
  }

  /// Does what `insert` does, but an existing key's value becomes `op(existing, value)`.
  ///
  /// @param op An associative and commutative operation as for `hash_map`, the same on every rank.
  template <class Keys, class Values, class Op>
  std::size_t insert_or_apply(const Keys& keys, const Values& values, const Op& op,
                              cuda::stream_ref stream = cudaStream_t{}) {
    return impl_.write(
        "cubby::sharded_hash_map::insert_or_apply", keys, values, stream,
        [&](const auto& k, const auto& v) { return shard().insert_or_apply(k, v, op, stream); },
        detail::sharded::type_code<Op>);
  }

  /// Removes the entries that have these keys.
  ///
  /// @return The number of entries removed on all the ranks.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return impl_.write("cubby::sharded_hash_map::erase", keys, nullptr, stream,
                       [&](const auto& k, const auto&) { return shard().erase(k, stream); });
  }

  /// Sets `out[i]` to the value of `keys[i]`, or to `missing`, whichever rank holds the key. Ranks
  /// may use different overloads in one call.
  ///
  /// @param out A range with a `V` for each of this rank's keys.
  template <class Keys, class Out>
  void lookup(const Keys& keys, Out&& out, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    impl_.lookup(keys, out, nullptr, &missing, stream);
  }

  /// The same, but leaves `out[i]` alone where the key is missing.
  ///
  /// @param found A range with a `bool` or a one-byte integer for each key, which is set to whether
  ///     the key is present.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found,
              cuda::stream_ref stream = cudaStream_t{}) const {
    impl_.lookup(keys, out, found, nullptr, stream);
  }

  /// The same with both: it sets `found`, and writes `missing` where the key is missing.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    impl_.lookup(keys, out, found, &missing, stream);
  }

 private:
  detail::sharded::map_impl<shard_type, Hash> impl_;
};

}  // namespace cubby
