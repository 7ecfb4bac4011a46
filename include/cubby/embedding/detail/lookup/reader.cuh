// Queues a lookup by the route that suits its likely number of misses.
#pragma once

#include <cubby/embedding/detail/lookup/gather_pool.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>
#include <cubby/embedding/detail/write/tiers.cuh>

namespace cubby::detail {

enum class miss_route : u8 { automatic, in_place, gathered };

template <class Key, class Space>
class reader {
 public:
  reader(const call<Space>& call, const tiers<Key, Space>& stored, thread_pool& workers)
      : tiers_(stored),
        workers_(workers),
        sample_(allocate<u8>(on_host(call), miss_sample::size, stored.host_resource())),
        gathers_(call) {
    std::memset(sample_.data(), 1, sample_.size());
  }

  [[nodiscard]] std::size_t staging_bytes() const { return gathers_.bytes(); }
  void free_after(cudaStream_t stream) noexcept { sample_.set_stream(stream); }

  [[nodiscard]] double recent_miss_share() const {
    std::size_t missed = 0;
    for (const u8& each : sample_) missed += atomic_load(&each);
    return static_cast<double>(missed) / miss_sample::size;
  }

  /// Adds to `hits`, if it is not null.
  void queue(const call<Space>& call, const Key* keys, std::size_t count, const lookup_target& out,
             embedding_hits* hits) {
    const std::size_t row_bytes = tiers_.cache().row_bytes;
    const row_lookup<Key> batch{tiers_.cache(),
                                tiers_.device_directory(),
                                tiers_.default_row(),
                                keys,
                                count,
                                out,
                                out.shape(row_bytes),
                                sample_for(count),
                                promotes};
    if (gathers(likely_miss_share(call, count) * static_cast<double>(count))) {
      queue_gathers(call, batch, hits);
    } else {
      for_each_key(call, workers_, hits, count, serve_in_place<Key>{batch, nullptr});
    }
  }

  std::atomic<bool> promotes{true};
  /// For tests and benchmarks.
  miss_route route = miss_route::automatic;
  std::size_t staging_limit = max_staging_bytes;

 private:
  /// The CPU gathers while the device copies the hits and the rows that have arrived.
  void queue_gathers(const call<Space>& call, const row_lookup<Key>& whole, embedding_hits* hits) {
    const std::size_t row_bytes = whole.cache.row_bytes;
    const std::size_t room = room_for(whole.count, row_bytes);
    const std::size_t slice = lesser(whole.count, keys_per_staged_row * room);
    arena_layout arena;
    arena.add<u64>(1);
    const std::size_t misses = arena.add<miss_list::miss>(room);
    const std::size_t gathered = arena.add<bool>(slice);
    auto scratch = allocate<std::byte>(call, arena.bytes(), tiers_.arena().resource());
    const miss_list list{at_offset<u64>(scratch.data(), 0),
                         at_offset<miss_list::miss>(scratch.data(), misses),
                         at_offset<bool>(scratch.data(), gathered), static_cast<u32>(room)};
    const auto make_job = [&] {
      return std::make_unique<gather_job<Key>>(
          on_host(call), room, row_bytes, tiers_.host_directory(), sample_.resource(), workers_);
    };
    workers_.start();
    gathers_.lend(call, room, make_job, [&](gather_job<Key>& job) {
      row_lookup<Key> batch = whole;
      for (std::size_t first = 0; first < whole.count; first += slice) {
        batch.keys = whole.keys + first;
        batch.count = lesser(slice, whole.count - first);
        batch.out = whole.out.from(first);
        batch.sample = sample_for(batch.count);
        call.fill_bytes(list.tickets, 0, sizeof *list.tickets);
        for_each_index(call, batch.count, request_miss<Key>{batch, list, job.area().requests});
        for_each_index(call, 1, send_count{list, job.area().count});
        job.start(call);
        for_each_key(call, workers_, hits, batch.count,
                     serve_gathered<Key>{batch, list, job.area()},
                     serve_in_place<Key>{batch, list.gathered});
      }
    });
  }

  [[nodiscard]] bool gathers(double likely_misses) const {
    if (is_device<Space> && exit_guard::instance().closed()) return false;
    if (route != miss_route::automatic) return route == miss_route::gathered && likely_misses > 0;
    return is_device<Space> && likely_misses >= fewest_gathered_misses;
  }

  /// A graph keeps its route whatever becomes of the cache, so it assumes a mediocre one.
  [[nodiscard]] double likely_miss_share(const call<Space>& call, std::size_t count) const {
    if (call.capturing() || count < fewest_gathered_misses || route != miss_route::automatic) {
      return 0.25;
    }
    return recent_miss_share();
  }

  [[nodiscard]] miss_sample sample_for(std::size_t count) {
    if (count < fewest_gathered_misses) return {};
    return {sample_.data(), static_cast<u32>((u64{miss_sample::size} << 32) / count),
            mix(++batches_)};
  }

  /// A power of two, so that batches of about one size share a gather job.
  [[nodiscard]] std::size_t room_for(std::size_t count, std::size_t row_bytes) const {
    const std::size_t most = staging_limit / greater(row_bytes, 64);
    return lesser(std::size_t{1} << bit_width(count - 1), greater(most, 1));
  }

  const tiers<Key, Space>& tiers_;
  thread_pool& workers_;
  host_buffer<u8> sample_;
  std::atomic<u32> batches_{0};
  gather_pool<Key, Space> gathers_;
};

}  // namespace cubby::detail
