// The components of a store, without its type of key, and the order of its writes. It never moves,
// since queued host functions point into it.
#pragma once

#include <cubby/embedding/detail/lookup/dispatch.cuh>
#include <cubby/embedding/detail/train/step.cuh>
#include <cubby/embedding/detail/write/writer.cuh>

namespace cubby::detail::embedding {

struct engine_settings {
  storage_settings storage;
  std::size_t threads;
  resource_ptr<host_space> host_resource;
  embedding_optimizer optimizer;
  row_lifecycle lifecycle;
  bool waits_for_room;
};

template <class T, class Space>
class store_engine {
 public:
  static embedding_memory memory_for(const named_call& call, const engine_settings& settings) {
    embedding_memory needed =
        tiered_storage<Space>::memory_for(store_layout(call, settings.storage));
    needed.host_bytes += miss_sample::size;
    return needed;
  }

  store_engine(const call<Space>& call, engine_settings settings,
               const resource_ptr<Space>& resource)
      : waits_for_room(settings.waits_for_room),
        optimizer(settings.optimizer),
        workers(settings.threads),
        storage(call, settings.storage, resource, settings.host_resource),
        writes(storage, workers),
        lookups(call, storage, workers) {
    writes.lifecycle = std::move(settings.lifecycle);
  }
  store_engine(const store_engine&) = delete;
  store_engine& operator=(const store_engine&) = delete;

  /// Steps, and lookups on the store's own stream, may still be using its memory.
  ~store_engine() {
    if constexpr (is_device<Space>) {
      if (!access::memory(storage.arena())->context.alive()) return;
      cudaStream_t stream = storage.arena().stream().get();
      const device_guard guard(storage.arena().device());
      const relaxed_capture relaxed;
      if (last_step_) clear_error(cudaEventSynchronize(last_step_.get()));
      if (is_capturing(stream)) {
        storage.free_after(stream);
        lookups.free_after(stream);
      } else {
        clear_error(cudaStreamSynchronize(stream));
      }
    }
  }

  [[nodiscard]] call<Space> begin(const call_site& site) const {
    return {site.name, storage.arena().device(), site.stream, site.rule()};
  }

  [[nodiscard]] embedding_memory memory() const {
    embedding_memory held = storage.memory();
    held.host_bytes += miss_sample::size;
    held.staging_bytes = lookups.staging_bytes();
    return held;
  }

  /// Waits for the stream, takes the write lock, and throws what `_async` calls could not.
  [[nodiscard]] write_mutex::guard begin_write(const call<Space>& call) {
    call.wait();
    auto lock = lock_after_steps(call);
    storage.errors().report(call);
    return lock;
  }

  [[nodiscard]] write_mutex::guard lock_after_steps(const call<Space>& call) {
    auto lock = storage.mutex().acquire(call);
    wait_for_steps(call);
    return lock;
  }

  [[nodiscard]] bool may_wait_for_room(const call<Space>& call) const {
    return waits_for_room && !call.capturing();
  }

  void set_optimizer(const named_call& call, const embedding_optimizer& given) {
    check_optimizer(call, given);
    const auto lock = storage.mutex().acquire(call);
    if (given.kind != optimizer.kind || given.initial_accumulator != optimizer.initial_accumulator)
      call.fail("the rule and the initial accumulator cannot change, since rows have their state");
    optimizer = given;
  }

  /// Has `queue()` queue a step after the others.
  template <class Queue>
  void queue_step(const call<Space>& call, const Queue& queue) {
    const auto lock = storage.mutex().acquire(call);
    if (!may_wait_for_room(call) && !storage.keeps_reserve())
      on_own_stream(call.name(), [&](const auto& own) { storage.keep_reserve(own); });
    storage.note_async_step();
    if constexpr (is_device<Space>) {
      if (call.capturing()) return queue();
      if (last_step_) check(cudaStreamWaitEvent(call.stream(), last_step_.get()), call.name());
      // An event is made before the step, after which nothing may fail.
      if (!last_step_) last_step_ = call.context().events.record(call.stream());
      queue();
      check(cudaEventRecord(last_step_.get(), call.stream()), call.name());
    } else {
      queue();
    }
  }

  /// Returns `read()` once the storage's counters show every step that has been queued.
  template <class Read>
  auto with_counters(const char* name, const Read& read) {
    const auto lock = storage.mutex().acquire_for_read();
    if (storage.has_async_steps() && lock.owns_lock()) {
      on_own_stream(name, [&](const call<Space>& call) {
        wait_for_steps(call);
        storage.refresh(call);
      });
    }
    return read();
  }

  /// For a call that has no stream, or whose own is being captured.
  template <class Work>
  void on_own_stream(const char* name, const Work& work) const {
    if constexpr (is_device<Space>) {
      const device_guard guard(storage.arena().device());
      const owned_stream stream = make_stream();
      work(begin({name, stream.get()}));
    } else {
      work(begin({name, cudaStream_t{}}));
    }
  }

  const bool waits_for_room;
  /// It needs the write lock.
  embedding_optimizer optimizer;
  executor workers;
  tiered_storage<Space> storage;
  batch_writer<T, Space> writes;
  lookup_dispatcher<T, Space> lookups;

 private:
  void wait_for_steps([[maybe_unused]] const named_call& call) {
    if constexpr (is_device<Space>) {
      if (last_step_) check(cudaEventSynchronize(last_step_.get()), call.name());
    }
  }

  /// The host space must not need the CUDA runtime.
  std::conditional_t<is_device<Space>, event_pool::event, std::nullptr_t> last_step_{};
};

}  // namespace cubby::detail::embedding
