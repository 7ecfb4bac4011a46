// The components of a store, without its element type. It never moves, since queued host functions
// point into it.
#pragma once

#include <cubby/embedding/detail/lookup/backing.cuh>
#include <cubby/embedding/detail/lookup/dispatch.cuh>
#include <cubby/embedding/detail/pool/bad_bags.cuh>

namespace cubby::detail::embedding {

template <class Key, class Space>
struct store_engine {
  store_engine(const call<Space>& call, const store_sizing<Key>& sizing, const void* default_row,
               std::size_t threads, const resource_ptr<Space>& resource,
               const resource_ptr<host_space>& host_resource)
      : workers(threads),
        storage(call, sizing, default_row, resource, host_resource, workers),
        writes(storage, workers),
        lookups(call, storage, workers),
        bad_bags(on_host(call), storage.host_resource()) {}
  store_engine(const store_engine&) = delete;
  store_engine& operator=(const store_engine&) = delete;

  /// Lookups on the store's own stream may still be reading host memory.
  ~store_engine() {
    if constexpr (is_device<Space>) {
      if (!access::memory(storage.arena())->context.alive()) return;
      cudaStream_t stream = storage.arena().stream().get();
      const device_guard guard(storage.arena().device());
      const relaxed_capture relaxed;
      if (is_capturing(stream)) {
        storage.free_after(stream);
        lookups.free_after(stream);
        bad_bags.free_after(stream);
      } else {
        clear_error(cudaStreamSynchronize(stream));
      }
    }
  }

  /// Waits for the stream, and throws what earlier `_async` calls could not.
  void synchronize(const call<Space>& call) {
    call.wait();
    bad_bags.report(call);
  }

  /// Takes the write lock and writes every dirty row back, so that the host table is current.
  [[nodiscard]] write_mutex::guard lock_and_write_back(const call<Space>& call) {
    auto lock = storage.begin_write(call);
    writes.dirty.write_back_all(call);
    return lock;
  }

  /// The handler for a plain lookup's unknown keys, or null if there is nothing to ask or to
  /// create.
  [[nodiscard]] miss_handler<Key> make_miss_handler(const call<Space>& call, bool creates) {
    if (!creates && !writes.lifecycle.has_tier()) return nullptr;
    return [this, &call, creates](host_span<const Key> keys, fetched_rows& fetched) {
      bad_bags.report(call);  // Before anything changes.
      if (writes.lifecycle.backing) {
        writes.lifecycle.backing(keys, fetched);
      } else if (!creates) {
        writes.lifecycle.restore(keys, fetched);
      }
      if (!creates) return;
      const auto lock = storage.begin_write(call);
      writes.create(call, keys, fetched);
    };
  }

  executor workers;
  tiered_storage<Key, Space> storage;
  batch_writer<Key, Space> writes;
  lookup_dispatcher<Key, Space> lookups;
  bad_bag_count bad_bags;
};

}  // namespace cubby::detail::embedding
