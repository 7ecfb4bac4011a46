// The bodies of a store's calls: all that depends on its types.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/embedding/detail/batch_lookup.cuh>
#include <cubby/embedding/detail/input_rows.cuh>
#include <cubby/embedding/detail/settings.cuh>
#include <cubby/embedding/detail/train/step.cuh>
#include <cubby/embedding/detail/write/export.cuh>

namespace cubby::detail::embedding {

/// A template argument for a range is its forwarding reference's deduced type.
template <class Key, class T, class Space>
class store_operations : public store_engine<std::make_unsigned_t<Key>, Space> {
  using key_bits = std::make_unsigned_t<Key>;
  using engine = store_engine<key_bits, Space>;
  using batch = batch_lookup<Key, T, Space>;
  template <class Given>
  using argument = std::remove_reference_t<Given>&;

 public:
  using engine::bad_bags;
  using engine::lookups;
  using engine::storage;
  using engine::synchronize;
  using engine::workers;
  using engine::writes;

  template <class Options>
  static embedding_memory memory_for(const Options& settings) {
    const named_call call("cubby::embedding_store::memory_for", cudaStream_t{});
    auto needed =
        tiered_storage<key_bits, Space>::memory_for(call, checked_sizing<Key, T>(call, settings));
    needed.host_bytes += miss_sample::size + bad_bag_count::bytes;
    return needed;
  }

  template <class Options>
  store_operations(const call<Space>& call, const Options& settings,
                   const resource_ptr<Space>& resource)
      : engine(call, checked_sizing<Key, T>(call, settings),
               settings.default_row.empty() ? nullptr : settings.default_row.data(),
               settings.threads, resource, settings.host_resource),
        width_(settings.width),
        optimizer_(settings.optimizer),
        initializer_(settings.initializer) {
    writes.lifecycle = lifecycle_of<Key, T>(settings);
  }

  [[nodiscard]] embedding_memory memory() const {
    embedding_memory held = storage.memory();
    held.host_bytes += miss_sample::size + bad_bag_count::bytes;
    held.staging_bytes = lookups.staging_bytes();
    return held;
  }

  [[nodiscard]] u64 steps() const { return steps_; }

  template <class Keys, class Rows>
  write_counts write(const call_site& site, write_kind kind, const Keys& keys, const Rows& rows) {
    const auto call = begin(site);
    const byte_rows given = rows_of<const T>(call, "rows", rows, std::size(keys), width_);
    const byte_rows given_keys = keys_of(call, keys);
    const host_staged host_rows(call, "rows", given);
    const auto apply = [&](host_span<const key_bits> host_keys, const chained_groups& same_key) {
      const input_rows<T> source{host_rows, same_key, shape_of(given)};
      return writes.write(
          call, kind, host_keys, same_key, [&](u32 first, const std::byte* old, std::byte* next) {
            if (kind != write_kind::accumulate) return source.take_last(first, next);
            source.add_all(first, reinterpret_cast<const T*>(old), reinterpret_cast<T*>(next));
          });
    };
    return with_write_lock(call, given_keys, apply);
  }

  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream) {
    const auto call = begin({"cubby::embedding_store::erase", stream});
    return with_write_lock(call, keys_of(call, keys),
                           [&](const auto&... grouped) { return writes.erase(call, grouped...); });
  }

  template <class Keys>
  void prefetch(const Keys& keys, cuda::stream_ref stream) {
    const auto call = begin({"cubby::embedding_store::prefetch", stream});
    with_write_lock(call, keys_of(call, keys),
                    [&](const auto&... grouped) { writes.prefetch(call, grouped...); });
  }

  void clear(cuda::stream_ref stream) {
    const auto call = begin({"cubby::embedding_store::clear", stream});
    synchronize(call);
    const auto lock = storage.mutex().acquire(call);
    writes.clear(call);
  }

  void flush(cuda::stream_ref stream) {
    const auto call = begin({"cubby::embedding_store::flush", stream});
    synchronize(call);
    const auto lock = this->lock_and_write_back(call);
  }

  /// It takes no stream, so it writes dirty rows back on a temporary one.
  void retrieve_all(host_buffer<Key>& keys, host_buffer<T>& rows) {
    const named_call call("cubby::embedding_store::retrieve_all", cudaStream_t{});
    bad_bags.report(call);
    const auto lock = storage.mutex().acquire(call);
    if (writes.dirty.may_exist()) {
      if constexpr (is_device<Space>) {
        const device_guard guard(storage.arena().device());
        const owned_stream stream = make_stream();
        write_back_all({"cubby::embedding_store::retrieve_all", stream.get()});
      } else {
        write_back_all({"cubby::embedding_store::retrieve_all", cudaStream_t{}});
      }
    }
    const exporter<key_bits, Space> entries(storage, writes.lifecycle, workers);
    std::vector<key_bits> evicted = entries.evicted_keys(call);
    std::size_t count = storage.table().size();
    keys = host_buffer<Key>(count + evicted.size());
    rows = host_buffer<T>(keys.size() * width_);
    entries.copy_held(reinterpret_cast<key_bits*>(keys.data()),
                      reinterpret_cast<std::byte*>(rows.data()));
    std::ignore = entries.send_restored(
        std::move(evicted), write_back_bytes, [&](const entry_chunk<key_bits>& bits) {
          const embedding_chunk<Key, T> chunk = typed(bits);
          std::copy(chunk.keys.begin(), chunk.keys.end(), keys.data() + count);
          std::copy(chunk.rows.begin(), chunk.rows.end(), rows.data() + count * width_);
          count += chunk.keys.size();
        });
    keys.truncate(count);
    rows.truncate(count * width_);
  }

  /// With an empty `sink`, it only makes the mark.
  embedding_mark export_entries(const call_site& site,
                                const std::function<void(const embedding_chunk<Key, T>&)>& sink,
                                const embedding_export_options& settings) {
    const auto call = begin(site);
    synchronize(call);
    const auto lock = this->lock_and_write_back(call);
    const auto& since = access::memory(settings.since);
    if (since && !storage.log().owns(since)) call.fail("the mark belongs to another store");
    auto mark = storage.log().make_mark(storage.table().capacity());
    if (sink) {
      exporter<key_bits, Space>(storage, writes.lifecycle, workers)
          .send_changes(call, since, settings.held_only, settings.chunk_bytes,
                        [&](const entry_chunk<key_bits>& entries) {
                          embedding_chunk<Key, T> chunk = typed(entries);
                          chunk.steps = steps_;
                          sink(chunk);
                        });
    }
    return access::make<embedding_mark>(std::move(mark));
  }

  std::size_t import_entries(const embedding_chunk<Key, T>& chunk, cuda::stream_ref stream) {
    const auto call = begin({"cubby::embedding_store::import_entries", stream});
    const std::size_t state_width = storage.format().state_floats;
    if (chunk.width != width_)
      call.fail("the chunk has rows of width ", chunk.width, ", but the store's width is ", width_);
    if (!chunk.states.empty() && chunk.states.size() != chunk.keys.size() * state_width) {
      call.fail("states has ", chunk.states.size(), " floats for ", chunk.keys.size(),
                " keys, but the store's optimizer keeps ", state_width, " for each");
    }
    const byte_rows given = rows_of<const T>(call, "rows", chunk.rows, chunk.keys.size(), width_);
    const host_staged keys(call, "keys", keys_of(call, chunk.keys));
    const host_staged erased(call, "erased", keys_of(call, chunk.erased));
    const host_staged rows(call, "rows", given);
    const host_staged states(call, "states", bytes_of<Space>(chunk.states));
    synchronize(call);
    const chained_groups same_key(on_host(call), workers, keys.row<key_bits>(), chunk.keys.size());
    const chained_groups same_erased(on_host(call), workers, erased.row<key_bits>(),
                                     chunk.erased.size());
    const input_rows<T> source{rows, same_key, shape_of(given)};

    const auto lock = storage.begin_write(call);
    writes.erase(call, {erased.row<key_bits>(), chunk.erased.size()}, same_erased);
    const write_counts counts = writes.write(
        call, write_kind::insert, {keys.row<key_bits>(), chunk.keys.size()}, same_key,
        [&](u32 first, const std::byte*, std::byte* next) {
          source.take_last(first, next);
          writes.set_state(next, chunk.states.empty()
                                     ? nullptr
                                     : states.row<float>() + same_key.last(first) * state_width);
        });
    if (chunk.steps) steps_ = *chunk.steps;
    return counts.added;
  }

  template <class Keys, class Out, class... Reports>
  embedding_hits lookup(lookup_mode mode, cuda::stream_ref stream, argument<Keys> keys,
                        argument<Out> out, argument<Reports>... reports) {
    refuse_dangling<Keys>();
    const bool is_async = mode == lookup_mode::async;
    const call_site site{
        is_async ? "cubby::embedding_store::lookup_async" : "cubby::embedding_store::lookup",
        stream, is_async};
    const auto call = begin(site);
    check_reaches_tier<Reports...>(call, site);
    const std::size_t count = std::size(keys);
    const device_staged<Space> rows(call, "out", rows_of<T>(call, "out", out, count, width_),
                                    !is_async, resource());
    batch work(call, *this, initializer_, mode, keys_of(call, keys),
               reports_of(call, count, reports...));
    work.queue(0, rows.get());
    rows.copy_out(call);
    const embedding_hits hits = work.finish();
    keep_temporaries<Space, Keys, Out, Reports...>(call.device(), stream, keys, out, reports...);
    return hits;
  }

  template <class Keys, class Out, class... Reports>
  embedding_hits lookup_pooled(lookup_mode mode, cuda::stream_ref stream, argument<Keys> keys,
                               const bags& grouping, argument<Out> out,
                               argument<Reports>... reports) {
    refuse_dangling<Keys>();
    const bool is_async = mode == lookup_mode::async;
    const call_site site{is_async ? "cubby::embedding_store::lookup_pooled_async"
                                  : "cubby::embedding_store::lookup_pooled",
                         stream, is_async};
    const auto call = begin(site);
    check_reaches_tier<Reports...>(call, site);
    const std::size_t count = std::size(keys);
    const byte_rows given_keys = keys_of(call, keys);
    const checked_bags<key_bits, Space> checked(call, grouping, count, !is_async, resource());
    const device_staged<Space> pooled(
        call, "out", rows_of<T>(call, "out", out, checked.size(), width_), !is_async, resource());
    batch work(call, *this, initializer_, mode, given_keys, reports_of(call, count, reports...),
               checked.padding());
    pool_in_slices<T>(call, checked.view(work.keys(), is_async ? bad_bags.counter() : nullptr),
                      width_, slice_keys(call, count), pooled.get(), resource(), in_slices(work));
    pooled.copy_out(call);
    const embedding_hits hits = work.finish();
    if (is_async)
      keep_temporaries<Space, Keys, bags, Out, Reports...>(call.device(), stream, keys, grouping,
                                                           out, reports...);
    return hits;
  }

  /// `grouping` is null after a plain lookup.
  template <class Keys, class Gradients>
  std::size_t apply_gradients(const Keys& keys, const bags* grouping, const Gradients& gradients,
                              double learning_rate, cuda::stream_ref stream) {
    const auto call = begin({"cubby::embedding_store::apply_gradients", stream});
    if (!std::isfinite(static_cast<float>(learning_rate)) || learning_rate < 0)
      call.fail("the learning rate must be finite and not negative, not ", learning_rate);
    const std::size_t count = std::size(keys);
    const byte_rows given_keys = keys_of(call, keys);
    std::optional<checked_bags<key_bits, Space>> checked;
    if (grouping != nullptr) checked.emplace(call, *grouping, count, /*plain=*/true, resource());
    const device_staged<Space> given(
        call, "gradients",
        rows_of<const T>(call, "gradients", gradients, checked ? checked->size() : count, width_),
        /*plain=*/true, resource());
    const padding_key padding = checked ? checked->padding() : padding_key{};
    batch rows(call, *this, initializer_, lookup_mode::plain, given_keys, {}, padding);
    given.copy_in(call);
    std::optional<bag_gradients<T, Space>> of_bags;
    if (checked)
      of_bags.emplace(call, checked->view(rows.keys()), given.get(), width_,
                      slice_keys(call, count), resource(), in_slices(rows));
    const auto rule_for = [&](u64 step) {
      return update_rule<T>(optimizer_, storage.format(), learning_rate, step);
    };
    const u32 floats = rule_for(1).gradient_floats();
    const summed_gradients<key_bits, Space> summed(
        call, rows.keys(), count,
        of_bags
            ? of_bags->view()
            : key_gradients<T>{given.get(), static_cast<u32>(width_), nullptr, nullptr, nullptr},
        floats, resource());

    const auto lock = storage.begin_write(call);
    if (lookups.expects_many_misses(call, count)) workers.wake();
    training_step<key_bits, Space> step(call, storage, writes, workers, summed, floats, padding);
    bad_bags.report(call);  // The stream has been waited for, and no row has changed yet.
    const std::size_t added = step.apply(rule_for(steps_ + 1), initializer_.has_value());
    ++steps_;
    step.write_back_blocking_rows();
    return added;
  }

  /// For tests.
  std::size_t pooled_bytes = 0;

 private:
  [[nodiscard]] resource_ptr<Space> resource() const { return storage.arena().resource(); }

  [[nodiscard]] call<Space> begin(const call_site& site) const {
    return {site.name, storage.arena().device(), site.stream, site.rule()};
  }

  /// Copies the keys to the host, groups duplicates, and returns `apply(keys, same_key)` under the
  /// write lock.
  template <class Apply>
  auto with_write_lock(const call<Space>& call, const byte_rows& given, const Apply& apply) {
    const host_staged staged(call, "keys", given);
    synchronize(call);
    const host_span<const key_bits> keys(staged.row<key_bits>(), given.bytes / sizeof(Key));
    const chained_groups same_key(on_host(call), workers, keys.data(), keys.size());
    const auto lock = storage.begin_write(call);
    return apply(keys, same_key);
  }

  template <class... Reports>
  void check_reaches_tier(const named_call& call, const call_site& site) const {
    if (!site.is_async || sizeof...(Reports) != 0 || !writes.lifecycle.has_tier()) return;
    call.fail("cannot ask ", writes.lifecycle.tier_name(),
              " for the keys that the store lacks; use the plain call, or pass a mask or hits to "
              "learn which are missing");
  }

  [[nodiscard]] embedding_chunk<Key, T> typed(const entry_chunk<key_bits>& chunk) const {
    return typed_chunks<Key, T>{width_, storage.format().state_floats}(chunk);
  }

  template <class Keys>
  static byte_rows keys_of(const call<Space>& call, const Keys& keys) {
    static_assert(std::is_same_v<value_of<const Keys>, Key>,
                  "cubby: an input range has the wrong element type");
    if (std::size(keys) >= chained_groups::end) {
      call.template fail<capacity_error>("a batch has at most ", chained_groups::end - 1,
                                         " keys, not ", std::size(keys));
    }
    return bytes_of<Space>(keys);
  }

  [[nodiscard]] row_shape shape_of(const byte_rows& given) const {
    return storage.format().weights(reinterpret_cast<std::uintptr_t>(given.data) | given.stride);
  }

  [[nodiscard]] std::size_t slice_keys(const call<Space>& call, std::size_t count) const {
    const std::size_t usual =
        lookups.expects_many_misses(call, count) ? pooled_miss_bytes : pooled_hit_bytes;
    return max((pooled_bytes != 0 ? pooled_bytes : usual) / storage.format().weight_bytes, 1);
  }

  [[nodiscard]] auto in_slices(batch& work) const {
    return [&work, bytes = std::size_t{storage.format().weight_bytes}](std::size_t first,
                                                                       std::size_t count, T* rows) {
      work.queue(first, {reinterpret_cast<std::byte*>(rows), count, bytes, bytes});
    };
  }

  void write_back_all(const call_site& site) {
    const auto call = begin(site);
    storage.repair(call);
    writes.dirty.write_back_all(call);
  }

  std::size_t width_;
  embedding_optimizer optimizer_;
  std::optional<embedding_initializer> initializer_;
  std::atomic<u64> steps_{0};
};

}  // namespace cubby::detail::embedding
