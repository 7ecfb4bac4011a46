#pragma once

#include <algorithm>
#include <cmath>

#include <cubby/hash/map.cuh>
#include <cubby/sharded/detail/operations.cuh>

namespace cubby {

/// A hash map whose keys are spread over the ranks of a communicator, each of which holds one
/// shard.
///
/// The constructor, `size` and the calls with keys are collective: all ranks make them, in the same
/// order. Each passes its own batch, which may be empty. Counts are those of the whole map.
///
/// If a call fails on any rank, it throws the same error on all of them, and the map can still be
/// used. Bad input changes nothing. An insertion or erasure that runs out of memory loses no other
/// entry, but part of its batches may have been applied.
///
/// `keys` is a contiguous range of `K`, and `values` has a `V` for each key. No call takes an
/// `iterator_range`. A collective call throws `invalid_argument` if the ranks differ in their call,
/// map, types or options, and `communication_error` if the transport fails, which other ranks may
/// not learn of.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class sharded_hash_map {
  using call = detail::call<Space>;
  using owner_rule = detail::owner_rule<Space, Hash>;
  using slice_type = detail::sorted_slice<K, V, Space>;

 public:
  /// The template arguments, and the type of one rank's map.
  using key_type = K;
  using mapped_type = V;
  using space_type = Space;
  using shard_type = hash_map<K, V, Space, Hash, Equal>;

  /// The same on every rank.
  struct options : shard_type::options {
    /// The bytes of keys and values that a rank sends at a time, up to 1 GiB.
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
      : group_(make_group(transport)),
        owner_of_{settings.hash, static_cast<detail::u32>(transport->ranks())},
        slice_(detail::max(settings.round_bytes / (sizeof(K) + sizeof(V)), 1)) {
    detail::consensus& group = begin("cubby::sharded_hash_map");
    group.attempt([&] {
      const call call("cubby::sharded_hash_map", is_device ? transport->device() : -1, stream);
      if (!is_device && transport->device() != -1)
        call.fail("the exchange takes only device memory");
      if (group.ranks() > detail::max_ranks)
        call.fail("there are more than ", detail::max_ranks, " ranks");
      if (settings.round_bytes > std::size_t{1} << 30)
        call.fail("round_bytes must be at most 1 GiB");
      // Shards are uneven by about the square root of their size.
      const std::size_t share = expected_entries / group.ranks();
      const auto margin = static_cast<std::size_t>(4 * std::sqrt(static_cast<double>(share)));
      shard_ = std::make_unique<shard_type>(detail::max(share + margin, share), settings, resource,
                                            stream);
    });
    identity_ = group.meet(detail::fresh_identity())[0].result;
  }

  /// This process's number, from 0, and the number of processes.
  [[nodiscard]] int rank() const { return group().transport().rank(); }
  [[nodiscard]] int ranks() const { return group().transport().ranks(); }

  /// The rank that holds `key`, or would.
  [[nodiscard]] int owner(const K& key) const {
    return static_cast<int>(
        detail::owner_rule<host_space, Hash>{owner_of_.hash, owner_of_.ranks}(key));
  }

  /// This rank's entries. Do not insert keys that another rank owns.
  [[nodiscard]] const shard_type& shard() const {
    static_cast<void>(group());
    return *shard_;
  }
  [[nodiscard]] shard_type& shard() {
    return const_cast<shard_type&>(std::as_const(*this).shard());
  }

  /// The shard's resource and device.
  [[nodiscard]] resource_ptr<Space> resource() const { return shard().resource(); }
  [[nodiscard]] int device() const { return shard().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    if (shard_) shard_->set_stream(stream);
  }

  /// The number of entries on all the ranks.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    detail::consensus& group = begin("cubby::size");
    std::size_t mine = 0;
    group.attempt([&] { mine = shard_->size(stream); });
    return total_of(group.meet(mine));
  }

  /// Adds the keys that are new. An existing key keeps its value, and of a key's new values any one
  /// may win.
  ///
  /// @param keys,values This rank's batch: contiguous ranges of `K` and of `V`, of one length.
  /// @return The number of keys added on all the ranks.
  template <class Keys, class Values>
  std::size_t insert(const Keys& keys, const Values& values,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return change("cubby::insert", keys, values, stream,
                  [&](const auto& k, const auto& v) { return shard_->insert(k, v, stream); });
  }

  /// Does what `insert` does, but an existing key takes any one of its new values.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return change(
        "cubby::insert_or_assign", keys, values, stream,
        [&](const auto& k, const auto& v) { return shard_->insert_or_assign(k, v, stream); });
  }

  /// Does what `insert` does, but an existing key's value becomes `op(existing, value)`.
  ///
  /// @param op An associative and commutative operation as for `hash_map`, the same on every rank.
  template <class Keys, class Values, class Op>
  std::size_t insert_or_apply(const Keys& keys, const Values& values, const Op& op,
                              cuda::stream_ref stream = cudaStream_t{}) {
    return change(
        "cubby::insert_or_apply", keys, values, stream,
        [&](const auto& k, const auto& v) { return shard_->insert_or_apply(k, v, op, stream); },
        detail::kind_of<Op>);
  }

  /// Removes the entries that have these keys.
  ///
  /// @return The number of entries removed on all the ranks.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return change("cubby::erase", keys, nullptr, stream,
                  [&](const auto& k, const auto&) { return shard_->erase(k, stream); });
  }

  /// Sets `out[i]` to the value of `keys[i]`, or to `missing`, whichever rank holds the key. Ranks
  /// may use different overloads in one call.
  ///
  /// @param out A range with a `V` for each of this rank's keys.
  template <class Keys, class Out>
  void lookup(const Keys& keys, Out&& out, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    look_up(keys, out, nullptr, &missing, stream);
  }

  /// The same, but leaves `out[i]` alone where the key is missing.
  ///
  /// @param found A range with a `bool` or a one-byte integer for each key, which is set to whether
  ///     the key is present.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found,
              cuda::stream_ref stream = cudaStream_t{}) const {
    look_up(keys, out, found, nullptr, stream);
  }

  /// The same with both: it sets `found`, and writes `missing` where the key is missing.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    look_up(keys, out, found, &missing, stream);
  }

 private:
  static constexpr bool is_device = detail::is_device<Space>;

  static std::unique_ptr<detail::consensus> make_group(const exchange_ptr& transport) {
    if (!transport) throw invalid_argument("cubby::sharded_hash_map: the exchange is null");
    return std::make_unique<detail::consensus>(transport);
  }

  [[nodiscard]] detail::consensus& group() const {
    if (!group_) throw invalid_argument("cubby::sharded_hash_map: the map was moved from");
    return *group_;
  }

  /// The signature covers all that ranks can be seen to disagree on.
  detail::consensus& begin(const char* name, detail::u64 op_kind = 0) const {
    detail::u64 signature = identity_;
    for (const detail::u64 part :
         {detail::u64{slice_}, detail::kind_of<K>, detail::kind_of<V>, op_kind}) {
      signature = detail::mix(signature + part);
    }
    for (const char* letter = name; *letter != 0; ++letter)
      signature = detail::mix(signature + *letter);
    group().begin(name, signature);
    return *group_;
  }

  static std::size_t total_of(const std::vector<detail::consensus::note>& notes) {
    std::size_t total = 0;
    for (const auto& note : notes) total += note.result;
    return total;
  }

  template <class Keys, class Values, class Change>
  std::size_t change(const char* name, const Keys& keys, [[maybe_unused]] const Values& values,
                     cuda::stream_ref stream, const Change& apply, detail::u64 op_kind = 0) {
    constexpr bool has_values = !std::is_null_pointer_v<Values>;
    detail::change_operation<shard_type, has_values, Change> operation{apply};
    return run(name, op_kind, keys, operation, stream, [&]([[maybe_unused]] const call& call) {
      if constexpr (has_values)
        operation.values = array_of<V>(call, "values", values, std::size(keys));
    });
  }

  template <class Keys, class Out, class Found>
  void look_up(const Keys& keys, Out& out, Found&& found, const V* missing,
               cuda::stream_ref stream) const {
    detail::lookup_operation<shard_type> operation{shard_.get(), stream.get(), missing};
    run("cubby::lookup", 0, keys, operation, stream, [&](const call& call) {
      detail::access::memory(*shard_).check_overflow(call);
      operation.out = detail::output_of<V>(call, "out", out, std::size(keys));
      operation.found = detail::flags_of(call, found, std::size(keys));
    });
  }

  template <class T, class Range>
  static const T* array_of(const call& call, const char* what, const Range& range,
                           std::size_t count) {
    static_assert(detail::is_contiguous<const Range>,
                  "cubby: a sharded map takes contiguous ranges");
    return detail::input_of<T>(call, what, range, count);
  }

  /// Goes through the batches slice by slice, until no rank has any keys left.
  template <class Keys, class Operation, class CheckArguments>
  std::size_t run(const char* name, detail::u64 op_kind, const Keys& keys, Operation& operation,
                  cuda::stream_ref stream, const CheckArguments& check_arguments) const {
    detail::consensus& group = begin(name, op_kind);
    std::optional<call> begun;
    const K* batch = nullptr;
    host_buffer<detail::u32> counts;
    group.attempt([&] {
      const call& call = begun.emplace(name, shard_->device(), stream);
      batch = array_of<K>(call, "keys", keys, std::size(keys));
      check_arguments(call);
      counts = detail::staging_for<detail::u32>(call, group.ranks());
    });

    // NOLINTBEGIN(bugprone-unchecked-optional-access): after a failure, nothing runs or `meet`
    // throws
    for (std::size_t first = 0;;) {
      const std::size_t count = detail::min(std::size(keys) - first, slice_);
      slice_type slice;
      group.attempt(
          [&] { slice = sort_slice(*begun, batch, operation, first, count, counts.data()); });
      const auto& notes = group.meet(operation.result, group.failed() ? nullptr : counts.data());
      const auto has_keys = [](const auto& note) { return note.most != 0; };
      if (std::none_of(notes.begin(), notes.end(), has_keys)) return total_of(notes);
      carry(*begun, operation, slice, counts.data(), notes);
      first += count;
    }
    // NOLINTEND(bugprone-unchecked-optional-access)
  }

  /// Sets `counts`, and waits.
  template <class Operation>
  slice_type sort_slice(const call& call, const K* batch, const Operation& operation,
                        std::size_t first, std::size_t count, detail::u32* counts) const {
    using namespace detail;
    const resource_ptr<Space> resource = shard_->resource();
    slice_type slice{first, allocate<K>(call, count, resource),
                     allocate<V>(call, Operation::has_values ? count : 0, resource),
                     allocate<u32>(call, Operation::has_answers ? count : 0, resource)};
    auto counters = allocate<u32>(call, 2 * owner_of_.ranks, resource);
    partition_by_bin(call, partition_job<K, V, owner_rule>{
                               owner_of_, owner_of_.ranks, batch + first,
                               Operation::has_values ? operation.values + first : nullptr,
                               static_cast<u32>(count), slice.keys.data(), slice.values.data(),
                               slice.positions.data(), counters.data()});
    call.copy_bytes(counts, counters.data(), owner_of_.ranks * sizeof(u32));
    call.wait();
    return slice;
  }

  template <class Operation>
  void carry(const call& call, Operation& operation, const slice_type& slice,
             const detail::u32* counts, const std::vector<detail::consensus::note>& notes) const {
    detail::consensus& group = *group_;
    std::unique_ptr<detail::rounds<Space>> route;
    buffer<K, Space> arrived;
    group.attempt([&] {
      route = std::make_unique<detail::rounds<Space>>(
          call, group, slice_, detail::max(sizeof(K), sizeof(V)), counts, notes);
      arrived = detail::allocate<K>(call, route->received(0), shard_->resource());
      operation.allocate(call, slice, arrived.size());
    });
    group.meet();

    for (std::size_t round = 0; round < route->count(); ++round) {
      route->deliver(round, slice.keys.data(), arrived.data());
      operation.run(group, *route, round, slice, arrived.view().subspan(0, route->received(round)));
    }
    group.attempt([&] { operation.finish(call, slice); });
  }

  std::unique_ptr<detail::consensus> group_;
  owner_rule owner_of_;
  std::size_t slice_;
  detail::u64 identity_ = 0;
  std::unique_ptr<shard_type> shard_;
};

}  // namespace cubby
