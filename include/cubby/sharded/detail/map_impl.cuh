// The bodies of the sharded map's calls. A batch goes in slices of at most `round_bytes`: partition
// by owning rank, exchange headers with the counts, and then send the keys in rounds of
// all-to-alls.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include <cubby/sharded/detail/operations.cuh>

namespace cubby::detail::sharded {

template <class Shard, class Hash>
class map_impl {
  using K = typename Shard::key_type;
  using V = typename Shard::mapped_type;
  using Space = typename Shard::space_type;
  using slice_type = partitioned_slice<K, V, Space>;

 public:
  template <class Options>
  map_impl(const exchange_ptr& transport, std::size_t expected_entries, const Options& settings,
           const resource_ptr<Space>& resource, cuda::stream_ref stream)
      : group_(make_group(transport)),
        owner_of_{settings.hash, static_cast<u32>(transport->ranks())},
        slice_size_(max(settings.round_bytes / (sizeof(K) + sizeof(V)), 1)) {
    rank_group& group = begin("cubby::sharded_hash_map");
    group.run_unless_failed([&] {
      const call<Space> call("cubby::sharded_hash_map", is_device<Space> ? transport->device() : -1,
                             stream);
      if (!is_device<Space> && transport->device() != -1)
        call.fail("the exchange takes only device memory");
      if (group.ranks() > max_ranks) call.fail("there are more than ", max_ranks, " ranks");
      if (settings.round_bytes > std::size_t{1} << 30)
        call.fail("round_bytes must be at most 1 GiB");
      // A shard's size has a standard deviation of about its square root, so allow four of those.
      const std::size_t share = expected_entries / group.ranks();
      const auto margin = static_cast<std::size_t>(4 * std::sqrt(static_cast<double>(share)));
      shard_ = std::make_unique<Shard>(max(share + margin, share), settings, resource, stream);
    });
    // Every rank adopts rank 0's id.
    map_id_ = group.exchange_headers(new_map_id())[0].result;
  }

  [[nodiscard]] rank_group& group() const {
    if (!group_) throw invalid_argument("cubby::sharded_hash_map: the map was moved from");
    return *group_;
  }

  [[nodiscard]] Shard& shard() const {
    static_cast<void>(group());
    return *shard_;
  }

  [[nodiscard]] int owner(const K& key) const {
    return static_cast<int>(
        rank_partitioner<host_space, Hash>{owner_of_.hash, owner_of_.ranks}(key));
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    if (shard_) shard_->set_stream(stream);
  }

  [[nodiscard]] std::size_t size(cuda::stream_ref stream) const {
    rank_group& group = begin("cubby::sharded_hash_map::size");
    std::size_t local = 0;
    group.run_unless_failed([&] { local = shard_->size(stream); });
    return sum_results(group.exchange_headers(local));
  }

  template <class Keys, class Values, class Change>
  std::size_t write(const char* name, const Keys& keys, [[maybe_unused]] const Values& values,
                    cuda::stream_ref stream, const Change& apply, u64 op_code = 0) {
    constexpr bool has_values = !std::is_null_pointer_v<Values>;
    write_operation<Shard, has_values, Change> operation{apply};
    return run(name, op_code, keys, operation, stream,
               [&]([[maybe_unused]] const call<Space>& call) {
                 if constexpr (has_values)
                   operation.values = array_of<V>(call, "values", values, std::size(keys));
               });
  }

  template <class Keys, class Out, class Found>
  void lookup(const Keys& keys, Out& out, Found&& found, const V* missing,
              cuda::stream_ref stream) const {
    lookup_operation<Shard> operation{shard_.get(), stream.get(), missing};
    run("cubby::sharded_hash_map::lookup", 0, keys, operation, stream,
        [&](const call<Space>& call) {
          access::memory(*shard_).check_overflow(call);
          operation.out = output_of<V>(call, "out", out, std::size(keys));
          operation.found = flags_of(call, found, std::size(keys));
        });
  }

 private:
  static std::unique_ptr<rank_group> make_group(const exchange_ptr& transport) {
    if (!transport) throw invalid_argument("cubby::sharded_hash_map: the exchange is null");
    return std::make_unique<rank_group>(transport);
  }

  /// Starts a collective call. Its signature hashes everything on which the ranks must agree, as
  /// far as that can be checked.
  rank_group& begin(const char* name, u64 op_code = 0) const {
    u64 signature = map_id_;
    for (const u64 part : {u64{slice_size_}, type_code<K>, type_code<V>, op_code}) {
      signature = mix(signature + part);
    }
    for (const char* letter = name; *letter != 0; ++letter) signature = mix(signature + *letter);
    group().begin(name, signature);
    return *group_;
  }

  static std::size_t sum_results(const std::vector<rank_group::header>& headers) {
    std::size_t total = 0;
    for (const auto& header : headers) total += header.result;
    return total;
  }

  template <class T, class Range>
  static const T* array_of(const call<Space>& call, const char* what, const Range& range,
                           std::size_t count) {
    static_assert(is_contiguous<const Range>, "cubby: a sharded map takes contiguous ranges");
    return input_of<T>(call, what, range, count);
  }

  /// Goes through the batches slice by slice, until no rank has any keys left.
  template <class Keys, class Operation, class CheckArguments>
  std::size_t run(const char* name, u64 op_code, const Keys& keys, Operation& operation,
                  cuda::stream_ref stream, const CheckArguments& check_arguments) const {
    rank_group& group = begin(name, op_code);
    std::optional<call<Space>> current_call;
    const K* batch = nullptr;
    host_buffer<u32> counts;
    group.run_unless_failed([&] {
      const call<Space>& call = current_call.emplace(name, shard_->device(), stream);
      batch = array_of<K>(call, "keys", keys, std::size(keys));
      check_arguments(call);
      counts = staging_for<u32>(call, group.ranks());
    });

    // NOLINTBEGIN(bugprone-unchecked-optional-access): after a failure, this throws first
    for (std::size_t first = 0;;) {
      const std::size_t count = min(std::size(keys) - first, slice_size_);
      slice_type slice;
      group.run_unless_failed([&] {
        slice = partition_slice(*current_call, batch, operation, first, count, counts.data());
      });
      const auto& headers =
          group.exchange_headers(operation.result, group.failed() ? nullptr : counts.data());
      const auto has_keys = [](const auto& header) { return header.max_count != 0; };
      if (std::none_of(headers.begin(), headers.end(), has_keys)) return sum_results(headers);
      exchange_slice(*current_call, operation, slice, counts.data(), headers);
      first += count;
    }
    // NOLINTEND(bugprone-unchecked-optional-access)
  }

  /// Sets `counts` to the number of keys for each rank, and waits.
  template <class Operation>
  slice_type partition_slice(const call<Space>& call, const K* batch, const Operation& operation,
                             std::size_t first, std::size_t count, u32* counts) const {
    const resource_ptr<Space> resource = shard_->resource();
    slice_type slice{first, allocate<K>(call, count, resource),
                     allocate<V>(call, Operation::has_values ? count : 0, resource),
                     allocate<u32>(call, Operation::has_results ? count : 0, resource)};
    auto counters = allocate<u32>(call, 2 * owner_of_.ranks, resource);
    partition_by_bin(call, partition_job<K, V, rank_partitioner<Space, Hash>>{
                               owner_of_, owner_of_.ranks, batch + first,
                               Operation::has_values ? operation.values + first : nullptr,
                               static_cast<u32>(count), slice.keys.data(), slice.values.data(),
                               slice.positions.data(), counters.data()});
    call.copy_bytes(counts, counters.data(), owner_of_.ranks * sizeof(u32));
    call.wait();
    return slice;
  }

  template <class Operation>
  void exchange_slice(const call<Space>& call, Operation& operation, const slice_type& slice,
                      const u32* counts, const std::vector<rank_group::header>& headers) const {
    rank_group& group = *group_;
    std::unique_ptr<round_exchange<Space>> rounds;
    buffer<K, Space> arrived;
    group.run_unless_failed([&] {
      rounds = std::make_unique<round_exchange<Space>>(call, group, slice_size_,
                                                       max(sizeof(K), sizeof(V)), counts, headers);
      arrived = allocate<K>(call, rounds->received(0), shard_->resource());
      operation.allocate(call, slice, arrived.size());
    });
    // If any rank failed to allocate, all throw here, before the first round.
    group.exchange_headers();

    for (std::size_t round = 0; round < rounds->count(); ++round) {
      rounds->send_to_owners(round, slice.keys.data(), arrived.data());
      operation.run(group, *rounds, round, slice,
                    arrived.view().subspan(0, rounds->received(round)));
    }
    group.run_unless_failed([&] { operation.finish(call, slice); });
  }

  std::unique_ptr<rank_group> group_;
  rank_partitioner<Space, Hash> owner_of_;
  std::size_t slice_size_;
  u64 map_id_ = 0;
  std::unique_ptr<Shard> shard_;
};

}  // namespace cubby::detail::sharded
