// The bodies of the calls that read and write rows, for a table or for all of a collection's
// features.
#pragma once

#include <cubby/embedding/detail/lookup/prefetch.cuh>
#include <cubby/embedding/detail/settings.cuh>
#include <cubby/embedding/detail/training.cuh>
#include <cubby/embedding/detail/write/export.cuh>

namespace cubby::detail::embedding {

/// A template argument for a range is its forwarding reference's deduced type.
template <class Key, class T, class Space>
class store_operations {
  using batch_type = staged_batch<Key, Space>;
  template <class Given>
  using argument = std::remove_reference_t<Given>&;

 public:
  store_operations(store_engine<T, Space>& engine, u32 table, const call_site& site)
      : engine_(engine),
        storage_(engine.storage),
        writes_(engine.writes),
        table_(table),
        waits_(!site.is_async),
        call_(engine.begin(site)) {}

  template <class Keys, class Rows>
  std::size_t insert(const Keys& keys, const Rows& rows) {
    const batch_type batch(call_, storage_, table_, keys, nullptr, true);
    const byte_rows given = batch.template check_rows<const T>(call_, "rows", rows);
    const auto lock = engine_.begin_write(call_);
    return insert(batch.keys(), given, nullptr, 0);
  }

  /// Updates or accumulates the known keys, and returns how many of `keys` those are.
  template <bool Accumulates, class Keys, class Rows>
  std::size_t change(const Keys& keys, const Rows& rows) {
    const batch_type batch(call_, storage_, table_, keys, nullptr, true);
    const byte_rows given = batch.template check_rows<const T>(call_, "rows", rows);
    const device_staged<Space> terms(call_, "rows", Accumulates ? given : byte_rows{}, true,
                                     storage_.resource());
    terms.copy_in(call_);
    const auto lock = engine_.begin_write(call_);
    key_groups<Space> groups = writes_.group(call_, batch.keys(), {true, true, Accumulates});
    write_terms<Space> known = writes_.prepare(call_, groups, unknown_keys::skip, true);
    const std::size_t matches = writes_.count_matches(call_, groups, known);
    if constexpr (Accumulates) {
      const gradient_sorter<T, Space> sorted(
          call_, groups, {batch.template as_rows<const T>(terms.get())}, storage_.resource());
      for_each_index(call_, 1, writes_.plan(groups, known));
      for_each_key(call_, engine_.workers, nullptr, batch.keys().count,
                   accumulate_rows<T>{writes_.editor(groups, known), sorted.view()});
      writes_.finish(call_);
    } else {
      writes_.assign(call_, groups, known, given);
    }
    return matches;
  }

  template <class Keys>
  std::size_t erase(const Keys& keys) {
    const batch_type batch(call_, storage_, table_, keys, nullptr, true);
    const auto lock = engine_.begin_write(call_);
    return writes_.erase(call_, batch.keys());
  }

  void clear() {
    const auto lock = engine_.begin_write(call_);
    writes_.clear(call_, table_);
  }

  /// It makes room before it throws for steps that had none.
  void flush() {
    call_.wait();
    {
      const auto lock = engine_.lock_after_steps(call_);
      storage_.refresh(call_);
      storage_.rebalance(call_);
    }
    storage_.errors().report(call_);
  }

  template <class Keys>
  void prefetch(argument<Keys> keys, const bags* grouping) {
    const batch_type batch(call_, storage_, table_, keys, grouping, waits_);
    const bag_members<Space> members(call_, batch.bags(), batch.keys(), false, storage_.resource());
    queue_prefetch(call_, storage_, engine_.workers, members.keys(), !waits_);
    if (!waits_) return keep_arguments<Keys>(call_, grouping, keys);
    call_.wait();
    storage_.errors().report(call_);
  }

  /// `grouping` is null for an unpooled lookup.
  template <class Keys, class Out, class... Reports>
  embedding_hits lookup(bool creates, argument<Keys> keys, const bags* grouping, argument<Out> out,
                        argument<Reports>... reports) {
    if (!waits_ && sizeof...(Reports) == 0 && writes_.lifecycle.has_tier()) {
      call_.fail(
          "cannot ask ", writes_.lifecycle.tier_name(),
          " for the keys that the store lacks; use the plain call, or pass a mask or hits to "
          "learn which are missing");
    }
    const batch_type batch(call_, storage_, table_, keys, grouping, waits_);
    const device_staged<Space> rows(call_, "out", batch.template check_rows<T>(call_, "out", out),
                                    waits_, storage_.resource());
    const embedding_hits hits =
        look_up(batch, rows, creates, reports_of(call_, std::size(keys), reports...));
    if (!waits_) keep_arguments<Keys, Out, Reports...>(call_, grouping, keys, out, reports...);
    return hits;
  }

  void retrieve_all(host_buffer<Key>& keys, host_buffer<T>& rows) {
    const auto lock = engine_.begin_write(call_);
    storage_.refresh(call_);
    const exporter<T, Space> entries = make_exporter(staged_row_bytes);
    std::vector<u64> evicted = entries.evicted_keys();
    keys = host_buffer<Key>(storage_.size_of(table_) + evicted.size());
    rows = host_buffer<T>(keys.size() * info().width);
    std::size_t count = 0;
    const chunk_sink append = [&](const entry_chunk& chunk) {
      std::copy(chunk.keys.begin(), chunk.keys.end(), keys.data() + count);
      call<host_space>::copy_bytes(rows.data() + count * info().width, chunk.rows,
                                   chunk.keys.size() * info().format.weight_bytes);
      count += chunk.keys.size();
    };
    entries.send_held(nullptr, append);
    entries.send_restored(std::move(evicted), append);
    keys.truncate(count);
    rows.truncate(count * info().width);
  }

  /// With an empty `sink`, it only makes the mark.
  embedding_mark export_entries(const std::function<void(const embedding_chunk<Key, T>&)>& sink,
                                const embedding_export_options& settings) {
    const auto lock = engine_.begin_write(call_);
    const auto& since = access::memory(settings.since);
    if (since && !writes_.log.owns(since)) call_.fail("the mark belongs to another store");
    auto mark = writes_.log.make_mark();
    for_each_index(call_, 1,
                   store_word<u32>{&storage_.view().counters->epoch, writes_.log.epoch()});
    storage_.refresh(call_);
    const auto pass_on = [&](embedding_chunk<Key, T> chunk) {
      chunk.steps = storage_.counters().steps;
      sink(chunk);
    };
    if (sink) {
      make_exporter(settings.chunk_bytes)
          .send_changes(since, settings.held_only, [&](const entry_chunk& chunk) {
            with_typed_chunk<Key, T>(chunk, info().width, info().format.state_floats, pass_on);
          });
    }
    return access::make<embedding_mark>(std::move(mark));
  }

  std::size_t import_entries(const embedding_chunk<Key, T>& chunk) {
    const u32 state_width = info().format.state_floats;
    if (chunk.width != info().width)
      call_.fail("the chunk has rows of width ", chunk.width, ", but the store's width is ",
                 info().width);
    if (!chunk.states.empty() && chunk.states.size() != chunk.keys.size() * state_width) {
      call_.fail("states has ", chunk.states.size(), " floats for ", chunk.keys.size(),
                 " keys, but the store's optimizer keeps ", state_width, " for each");
    }
    const batch_type batch(call_, storage_, table_, chunk.keys, nullptr, true);
    const batch_type erased(call_, storage_, table_, chunk.erased, nullptr, true);
    const byte_rows given = batch.template check_rows<const T>(call_, "rows", chunk.rows);
    const auto lock = engine_.begin_write(call_);
    writes_.erase(call_, erased.keys());
    const std::size_t added =
        chunk.states.empty()
            ? insert(batch.keys(), given, info().format.state_of(info().initial_row), 0)
            : insert(batch.keys(), given, chunk.states.data(), state_width);
    if (chunk.steps) {
      for_each_index(call_, 1, store_word<u64>{&storage_.view().counters->steps, *chunk.steps});
      storage_.refresh(call_);
    }
    return added;
  }

 private:
  [[nodiscard]] const table_info& info() const { return storage_.tables()[table_]; }

  [[nodiscard]] exporter<T, Space> make_exporter(std::size_t chunk_bytes) const {
    return {call_, storage_, writes_, engine_.workers, table_, sizeof(Key), chunk_bytes};
  }

  std::size_t insert(const key_batch& keys, const byte_rows& rows, const float* states,
                     u32 state_stride) {
    const key_groups<Space> groups = writes_.group(call_, keys);
    write_terms<Space> terms = writes_.prepare(call_, groups, unknown_keys::create, false);
    writes_.assign(call_, groups, terms, rows, states, state_stride);
    return terms.added;
  }

  embedding_hits look_up(const batch_type& batch, const device_staged<Space>& rows, bool creates,
                         const lookup_reports& reports) {
    const lookup_mode mode = creates  ? lookup_mode::creating
                             : waits_ ? lookup_mode::plain
                                      : lookup_mode::async;
    bag_view bags = batch.bags();
    if (!waits_) bags.bad_bags = storage_.errors().counts() + static_cast<u8>(failure::bad_bag);
    const auto queue = [&](const lookup_request& request) {
      batch.is_pooled() ? engine_.lookups.queue_pooled(call_, request, bags,
                                                       batch.template as_rows<T>(rows.get()))
                        : engine_.lookups.queue(call_, request, rows.get());
    };
    return batch_lookup<T, Space>(call_, engine_, mode, batch.keys(), reports).run(queue, [&] {
      rows.copy_out(call_);
    });
  }

  store_engine<T, Space>& engine_;
  tiered_storage<Space>& storage_;
  batch_writer<T, Space>& writes_;
  u32 table_;
  bool waits_;
  call<Space> call_;
};

}  // namespace cubby::detail::embedding
