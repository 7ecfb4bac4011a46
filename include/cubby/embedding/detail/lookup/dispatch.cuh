// Queues a lookup by the route that suits its likely number of misses.
#pragma once

#include <cubby/core/detail/parallel/scan.cuh>
#include <cubby/embedding/detail/lookup/gather_pool.cuh>
#include <cubby/embedding/detail/lookup/listed_misses.cuh>
#include <cubby/embedding/detail/lookup/route_timer.cuh>
#include <cubby/embedding/detail/write/storage.cuh>

namespace cubby::detail::embedding {

template <class Key, class Space>
class lookup_dispatcher {
 public:
  lookup_dispatcher(const call<Space>& call, const tiered_storage<Key, Space>& storage,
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

  [[nodiscard]] bool expects_many_misses(const call<Space>& call, std::size_t count) const {
    return likely_misses(call, count) >= min_listed_misses;
  }

  /// Adds to `hits`, if it is not null.
  void queue(const call<Space>& call, const Key* keys, std::size_t count, const lookup_target& out,
             embedding_hits* hits) {
    if (count == 0) return;
    const row_lookup<Key> batch{storage_.cache(),
                                storage_.device_directory(),
                                storage_.default_row(),
                                keys,
                                count,
                                out,
                                out.shape(storage_.format()),
                                storage_.format().full_row(),
                                sample_for(count),
                                promotes};
    if (storage_.recency().count != 0)
      for_each_index(call, count, touch_keys<Key>{storage_.recency(), keys});
    const auto take = [&](miss_route taken) { queue_by(taken, call, batch, hits); };
    if (route != miss_route::automatic) return take(route);
    if constexpr (is_device<Space>) {
      if (const double misses = likely_misses(call, count); misses >= min_listed_misses) {
        if (call.capturing())
          return take(workers_.threads() > 1 ? miss_route::gathered : miss_route::binned);
        return timer_.run(call, misses, !storage_.mutex().is_locked(), take);
      }
    }
    take(miss_route::in_place);
  }

  std::atomic<bool> promotes{true};
  /// For tests and benchmarks.
  miss_route route = miss_route::automatic;
  std::size_t staging_limit = max_staging_bytes;

 private:
  void queue_by(miss_route taken, const call<Space>& call, const row_lookup<Key>& batch,
                embedding_hits* hits) {
    if (taken == miss_route::in_place)
      return for_each_key(call, workers_, hits, batch.count, serve_in_place<Key>{batch, nullptr});
    if (taken == miss_route::binned || (is_device<Space> && exit_guard::instance().closed()))
      return queue_lists(call, batch, min(batch.count, max_listed_misses), nullptr, hits);
    const std::size_t capacity = staging_capacity(batch.count, batch.shape.bytes());
    const auto make_job = [&] {
      return std::make_unique<gather_job<Key>>(on_host(call), capacity, storage_.format(),
                                               storage_.host_directory(), sample_.resource(),
                                               workers_);
    };
    workers_.start();
    gathers_.with_job(call, capacity, make_job, [&](gather_job<Key>& job) {
      queue_lists(call, batch, min(capacity, batch.count), &job, hits);
    });
    if (is_device<Space> && !call.capturing()) workers_.wake();
  }

  /// The device copies the hits while the misses are in flight. `helper` is null if the CPU does
  /// not gather.
  void queue_lists(const call<Space>& call, const row_lookup<Key>& all, std::size_t capacity,
                   gather_job<Key>* helper, embedding_hits* hits) {
    const std::size_t slice = min(all.count, keys_per_listed_miss * capacity);
    const std::size_t bins = clamp(capacity / 4, 1, max_address_bins);
    arena_layout arena;
    arena.add<u64>(1);
    const std::size_t counts = arena.add<u32>(bins);
    const std::size_t claims = arena.add<u32>(helper != nullptr ? capacity : 0);
    const std::size_t unordered = arena.add<listed_miss>(capacity);
    const std::size_t ranks = arena.add<u32>(capacity);
    const std::size_t misses = arena.add<listed_miss>(capacity);
    const std::size_t listed = arena.add<bool>(slice);
    auto scratch = allocate<std::byte>(call, arena.bytes(), storage_.arena().resource());
    std::byte* base = scratch.data();
    const miss_list<Key> list{
        at_offset<u64>(base, 0),
        at_offset<u32>(base, counts),
        helper != nullptr ? at_offset<u32>(base, claims) : nullptr,
        at_offset<listed_miss>(base, unordered),
        at_offset<u32>(base, ranks),
        at_offset<listed_miss>(base, misses),
        at_offset<bool>(base, listed),
        static_cast<u32>(capacity),
        static_cast<u32>(bins),
        static_cast<u32>(min(bit_width((storage_.row_ids() - 1) / bins), 31))};

    row_lookup<Key> batch = all;
    for (std::size_t first = 0; first < all.count; first += slice) {
      batch.keys = all.keys + first;
      batch.count = min(slice, all.count - first);
      batch.out = all.out.from(first);
      batch.sample = sample_for(batch.count);
      call.fill_bytes(base, 0, claims);
      for_each_index(call, batch.count, list_miss<Key>{batch, list});
      exclusive_sum(call, list.bins, bins, storage_.arena().resource());
      for_each_index(call, capacity, order_miss<Key>{list});
      const serve_in_place<Key> unlisted{batch, list.listed};
      if (helper == nullptr) {
        for_each_key(call, workers_, hits, batch.count, serve_listed<Key>{batch, list, nullptr},
                     unlisted);
        continue;
      }
      for_each_index(call, capacity, request_miss<Key>{batch.keys, list, helper->area()});
      helper->start(call);
      const serve_listed<Key> from_start{batch, list, helper->area().progress};
      const serve_gathered<Key> from_end{batch, list, helper->area()};
      if constexpr (is_device<Space>) {
        // The second may wait for the first, which must therefore get its blocks first.
        for_each_key(call, workers_, hits, batch.count, from_start, from_end, unlisted);
      } else {
        for_each_key(call, workers_, hits, batch.count, from_end, from_start, unlisted);
      }
    }
  }

  /// A captured graph keeps its route however the hit rate changes, so it assumes a mediocre one.
  [[nodiscard]] double likely_misses(const call<Space>& call, std::size_t count) const {
    return static_cast<double>(count) *
           (call.capturing() || count < min_listed_misses ? 0.25 : recent_miss_share());
  }

  [[nodiscard]] miss_sample sample_for(std::size_t count) {
    if (count < min_listed_misses) return {};
    return {sample_.data(), static_cast<u32>((u64{miss_sample::size} << 32) / count),
            mix(++batches_)};
  }

  /// A power of two, so that batches of about one size share a gather job.
  [[nodiscard]] std::size_t staging_capacity(std::size_t count, std::size_t row_bytes) const {
    const std::size_t limit = staging_limit / max(row_bytes, 64);
    return min(std::size_t{1} << bit_width(count - 1), max(limit, 1));
  }

  const tiered_storage<Key, Space>& storage_;
  const executor& workers_;
  host_buffer<u8> sample_;
  std::atomic<u32> batches_{0};
  gather_pool<Key, Space> gathers_;
  /// The host space must not need the CUDA runtime.
  std::conditional_t<is_device<Space>, route_timer, std::nullptr_t> timer_{};
};

}  // namespace cubby::detail::embedding
