// Queues a lookup by the route that suits its likely number of misses.
#pragma once

#include <cubby/embedding/detail/lookup/gather_pool.cuh>
#include <cubby/embedding/detail/lookup/listed_misses.cuh>
#include <cubby/embedding/detail/lookup/long_bags.cuh>
#include <cubby/embedding/detail/lookup/pooling.cuh>
#include <cubby/embedding/detail/lookup/route_timer.cuh>
#include <cubby/embedding/detail/tiers/storage.cuh>

namespace cubby::detail::embedding {

/// The keys of one lookup, and where kernels write its reports. All but the keys are optional.
struct lookup_request {
  key_batch keys;
  u8* mask = nullptr;
  bool mask_has_tiers = false;
  /// The lookup adds to these.
  embedding_hits* hits = nullptr;
  given_row* given = nullptr;
  /// Whether the batch has been looked up before, and its uses counted.
  bool is_repeat = false;
};

template <class T, class Space>
class lookup_dispatcher {
 public:
  lookup_dispatcher(const call<Space>& call, tiered_storage<Space>& storage,
                    const executor& workers)
      : storage_(storage),
        workers_(workers),
        sample_(allocate<u8>(on_host(call), miss_sample::size, storage.host_resource())),
        gathers_(call) {
    std::memset(sample_.data(), 1, sample_.size());
  }

  lookup_dispatcher(const lookup_dispatcher&) = delete;
  lookup_dispatcher& operator=(const lookup_dispatcher&) = delete;

  ~lookup_dispatcher() {
    if constexpr (is_device<Space>) {
      if (!access::memory(storage_.arena())->context.alive()) timer_.forget_events();
    }
  }

  [[nodiscard]] std::size_t staging_bytes() const { return gathers_.bytes(); }
  void free_after(cudaStream_t stream) noexcept { sample_.set_stream(stream); }

  [[nodiscard]] double recent_miss_share() const {
    std::size_t missed = 0;
    for (const u8& each : sample_) missed += atomic_load(&each);
    return static_cast<double>(missed) / miss_sample::size;
  }

  /// Whether a batch's misses are likely to be worth listing.
  [[nodiscard]] bool has_many_misses(const call<Space>& call, std::size_t count) const {
    if (route != miss_route::automatic) return route != miss_route::in_place && count != 0;
    return is_device<Space> && likely_misses(call, count) >= min_listed_misses;
  }

  void queue(const call<Space>& call, const lookup_request& request, const byte_rows& rows) {
    if (request.keys.count == 0) return;
    const table_info& table = storage_.tables()[request.keys.only_table];
    const row_output out{
        rows.data, rows.stride,
        row_shape::of(rows.bytes, reinterpret_cast<std::uintptr_t>(rows.data) | rows.stride)};
    const lookup_batch all = begin(call, request);
    const auto in_place = [&] {
      for_each_key(call, workers_, request.hits, all.keys.count,
                   serve_in_place<T>{all, table, out, nullptr});
    };
    // The device copies the hits while the misses are in flight.
    const auto by_lists = [&](std::size_t capacity, gather_job* helper) {
      const std::size_t slice = min(all.keys.count, keys_per_listed_miss * capacity);
      miss_lister<Space> lister(call, slice, capacity, storage_.host_rows(), storage_.resource());
      for (std::size_t first = 0; first < all.keys.count; first += slice) {
        lookup_batch batch = all;
        batch.keys = all.keys.slice(first, slice);
        batch.sample = sample_for(batch.keys.count);
        if (batch.mask != nullptr) batch.mask += first;
        const miss_server<T> server{batch,
                                    lister.list(batch.store, batch.keys, false),
                                    {out.row(first), out.stride, out.shape}};
        serve(call, server, helper, request.hits,
              serve_in_place<T>{batch, table, server.out, server.list.listed});
      }
    };
    take_route(call, request, lookup_kind::rows, max_listed_misses, in_place, by_lists);
  }

  /// `argmax` is as in `pooling_job`.
  void queue_pooled(const call<Space>& call, const lookup_request& request, const bag_view& bags,
                    const bag_rows<T>& out, u32* argmax = nullptr) {
    if (bags.count == 0) return;
    if constexpr (is_device<Space>) {
      const bool sums_one_table = bags.features == nullptr && argmax == nullptr &&
                                  bags.only_feature.mode != pooling_mode::max;
      if (sums_one_table && request.given == nullptr && !request.keys.padding.is_set &&
          bags.key_count >= bags.count * min_long_bag && bags.count <= max_long_bags)
        return queue_long_bags(call, request, bags, out);
    }
    const std::size_t count = request.keys.count;
    const u32 row_bytes = storage_.most_weight_bytes();
    pooling_job<T> job{begin(call, request, bags), bags, out, 0, 0, {}, argmax};
    const auto pool = [&] {
      job.tries_in_place = count >= pools_in_place_from;
      pool_bags(call, workers_, job, storage_.widest(), row_bytes, request.hits,
                storage_.resource());
    };
    const auto by_list = [&](std::size_t capacity, gather_job* helper) {
      auto given = allocate<given_row>(call, count, storage_.resource());
      auto rows = allocate<std::byte>(call, capacity * row_bytes, storage_.resource());
      const bag_members<Space> members(call, bags, job.batch.keys, false, storage_.resource());
      miss_lister<Space> lister(call, count, capacity, storage_.host_rows(), storage_.resource());
      zero_bytes(call, given.data(), count * sizeof(given_row));
      job.batch.given = given.data();
      serve(call,
            miss_server<T>{job.batch,
                           lister.list(job.batch.store, members.keys(), false),
                           {rows.data(), row_bytes, row_shape::of(row_bytes)}},
            helper, nullptr);
      pool();
    };
    const auto kind = has_long_bags(call, bags) ? lookup_kind::long_bags : lookup_kind::bags;
    take_route(call, request, kind, max(max_pooled_miss_bytes / row_bytes, 1), pool, by_list);
  }

  std::atomic<bool> promotes{true};
  /// For tests and benchmarks.
  miss_route route = miss_route::automatic;
  std::size_t pools_in_place_from = min_batch_in_place;
  std::size_t staging_limit = max_staging_bytes;

 private:
  /// The whole GPU looks the rows up, a slice at a time, so that a bag's blocks only add.
  void queue_long_bags(const call<Space>& call, const lookup_request& request, const bag_view& bags,
                       const bag_rows<T>& out) {
    const u32 width = storage_.tables()[request.keys.only_table].width;
    const std::size_t stride = round_up(width, quad::size);
    const std::size_t length =
        min(bags.key_count, max_pooling_scratch_bytes / (stride * sizeof(T)));
    auto rows = allocate<T>(call, length * stride, storage_.resource());
    auto carries = allocate<float>(call, bags.count * stride / quad::size * long_bag_slice<T>::sums,
                                   storage_.resource());
    zero_bytes(call, carries.data(), carries.size() * sizeof(float));
    for (std::size_t first = 0; first < bags.key_count; first += length) {
      lookup_request part = request;
      part.keys = request.keys.slice(first, length);
      if (part.mask != nullptr) part.mask += first;
      queue(call, part,
            byte_rows{reinterpret_cast<std::byte*>(rows.data()), part.keys.count, width * sizeof(T),
                      stride * sizeof(T)});
      sum_long_bags(call, long_bag_slice<T>{bags, out, width, rows.data(), first,
                                            first + part.keys.count, carries.data()});
    }
  }

  /// While all rows fit, a lookup counts nothing. A graph may outlive that.
  lookup_batch begin(const call<Space>& call, const lookup_request& request,
                     const bag_view& bags = {}) {
    const key_batch& keys = request.keys;
    const bool counts = !request.is_repeat;
    if (storage_.has_limits() && counts) {
      const bag_members<Space> members(call, bags, keys, false, storage_.resource());
      for_each_index(call, keys.count, touch_keys{storage_.sketches(), members.keys(), false});
    }
    return {storage_.view_for_lookup(),
            keys,
            request.given,
            request.mask,
            request.mask_has_tiers,
            counts && promotes && (storage_.host_rows() != 0 || call.capturing()),
            sample_for(counts ? keys.count : 0)};
  }

  /// Calls `in_place()`, or `by_list(capacity, helper)` for a list of at most `most` misses.
  /// `helper` is null if the CPU does not gather.
  template <class InPlace, class ByList>
  void take_route(const call<Space>& call, const lookup_request& request, lookup_kind kind,
                  std::size_t most, const InPlace& in_place, const ByList& by_list) {
    const std::size_t count = request.keys.count;
    const auto take = [&](miss_route taken) {
      if (taken == miss_route::in_place) return in_place();
      if (taken == miss_route::binned || (is_device<Space> && exit_guard::instance().closed()))
        return by_list(min(count, most), nullptr);
      const std::size_t capacity = staging_capacity(min(count, most));
      const auto make_job = [&] {
        return std::make_unique<gather_job>(on_host(call), capacity, storage_.most_weight_bytes(),
                                            storage_.tables().data(), storage_.host().for_cpu(),
                                            sample_.resource(), workers_);
      };
      workers_.start();
      gathers_.with_job(call, capacity, make_job,
                        [&](gather_job& job) { by_list(min(capacity, min(count, most)), &job); });
      if (is_device<Space> && !call.capturing()) workers_.wake();
    };
    if (request.given != nullptr || count == 0) return in_place();
    if (route != miss_route::automatic) return take(route);
    if constexpr (is_device<Space>) {
      if (const double misses = likely_misses(call, count); misses >= min_listed_misses) {
        if (call.capturing() || kind == lookup_kind::long_bags)
          return take(workers_.threads() > 1 ? miss_route::gathered : miss_route::binned);
        return timer_.run(call, kind, misses, !storage_.mutex().is_locked(), take);
      }
    }
    in_place();
  }

  /// The `others` are jobs to run in the same kernel.
  template <class... Others>
  void serve(const call<Space>& call, const miss_server<T>& server, gather_job* helper,
             embedding_hits* hits, const Others&... others) {
    const std::size_t count = server.batch.keys.count;
    if (helper == nullptr)
      return for_each_key(call, workers_, hits, count, serve_listed<T>{server, nullptr}, others...);
    for_each_index(call, server.list.capacity,
                   request_miss{server.batch.keys, server.list, helper->area()});
    helper->start(call);
    const serve_listed<T> from_start{server, helper->area().progress};
    const serve_gathered<T> from_end{server, helper->area()};
    if constexpr (is_device<Space>) {
      // The second may wait for the first, which must therefore get its blocks first.
      for_each_key(call, workers_, hits, count, from_start, from_end, others...);
    } else {
      for_each_key(call, workers_, hits, count, from_end, from_start, others...);
    }
  }

  /// A captured graph keeps its route however the hit rate changes, so it assumes a mediocre one.
  [[nodiscard]] double likely_misses(const call<Space>& call, std::size_t count) const {
    if (storage_.host_rows() == 0 || count < min_listed_misses) return 0;
    return static_cast<double>(count) * (call.capturing() ? 0.25 : recent_miss_share());
  }

  [[nodiscard]] miss_sample sample_for(std::size_t count) {
    if (storage_.host_rows() == 0 || count < min_listed_misses) return {};
    return {sample_.data(), static_cast<u32>((u64{miss_sample::size} << 32) / count),
            mix(++batches_)};
  }

  /// A power of two, so that batches of about one size share a gather job.
  [[nodiscard]] std::size_t staging_capacity(std::size_t count) const {
    const std::size_t limit = staging_limit / max(storage_.most_weight_bytes(), 64);
    return min(std::size_t{1} << bit_width(count - 1), max(limit, 1));
  }

  tiered_storage<Space>& storage_;
  const executor& workers_;
  host_buffer<u8> sample_;
  std::atomic<u32> batches_{0};
  gather_pool<Space> gathers_;
  /// The host space must not need the CUDA runtime.
  std::conditional_t<is_device<Space>, route_timer, std::nullptr_t> timer_{};
};

}  // namespace cubby::detail::embedding
