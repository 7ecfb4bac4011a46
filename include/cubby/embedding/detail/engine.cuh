// A store's parts, without its element type. It never moves, since queued host functions point into
// it.
#pragma once

#include <cubby/embedding/detail/lookup/backing.cuh>
#include <cubby/embedding/detail/lookup/reader.cuh>
#include <cubby/embedding/detail/pool/bad_bags.cuh>

namespace cubby::detail {

template <class Key, class Space>
struct store_engine {
  store_engine(const call<Space>& call, const store_sizing<Key>& sizing, const void* default_row,
               std::size_t threads, const resource_ptr<Space>& resource,
               const resource_ptr<host_space>& host_resource)
      : workers(threads),
        stored(call, sizing, default_row, resource, host_resource, workers),
        writes(stored, workers),
        lookups(call, stored, workers),
        bad_bags(on_host(call), stored.host_resource()) {}
  store_engine(const store_engine&) = delete;
  store_engine& operator=(const store_engine&) = delete;

  /// Lookups on the store's own stream may still be reading host memory.
  ~store_engine() {
    if constexpr (is_device<Space>) {
      if (!access::memory(stored.arena())->context.alive()) return;
      cudaStream_t stream = stored.arena().stream().get();
      const device_guard guard(stored.arena().device());
      const relaxed_capture relaxed;
      if (is_capturing(stream)) {
        stored.free_after(stream);
        lookups.free_after(stream);
        bad_bags.free_after(stream);
      } else {
        clear_error(cudaStreamSynchronize(stream));
      }
    }
  }

  /// Waits for the stream, and throws what earlier `_async` calls could not.
  void catch_up(const call<Space>& call) {
    call.wait();
    bad_bags.report(call);
  }

  /// Takes the turn, and writes every dirty row back.
  [[nodiscard]] write_turn::held begin_reading_table(const call<Space>& call) {
    auto turn = stored.begin_write(call);
    writes.dirty.write_back_all(call);
    return turn;
  }

  /// What finds the rows of a plain lookup's unknown keys, if anything does.
  [[nodiscard]] row_finder<Key> finder(const call<Space>& call, bool creates) {
    if (!creates && !writes.lifecycle.has_tier()) return nullptr;
    return [this, &call, creates](host_span<const Key> keys, fetched_rows& fetched) {
      bad_bags.report(call);  // Before anything changes.
      if (writes.lifecycle.backing) {
        writes.lifecycle.backing(keys, fetched);
      } else if (!creates) {
        writes.lifecycle.restore(keys, fetched);
      }
      if (!creates) return;
      const auto turn = stored.begin_write(call);
      writes.create(call, keys, fetched);
    };
  }

  executor workers;
  tiers<Key, Space> stored;
  writer<Key, Space> writes;
  reader<Key, Space> lookups;
  bad_bag_count bad_bags;
};

}  // namespace cubby::detail
