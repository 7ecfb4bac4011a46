// Turns batches into writes: finds their rows, initialises new ones, and evicts to stay within
// `max_rows`.
#pragma once

#include <cubby/core/detail/parallel/chained_groups.cuh>
#include <cubby/embedding/detail/write/dirty_rows.cuh>
#include <cubby/embedding/detail/write/eviction.cuh>
#include <cubby/embedding/detail/write/lifecycle.cuh>

namespace cubby::detail::embedding {

/// A key that is found only by the `restore` callback counts as matched, not as added.
struct write_counts {
  std::size_t added = 0;    // Distinct keys.
  std::size_t matched = 0;  // Positions in the batch.
};

/// The caller of every member holds the write lock.
template <class Key, class Space>
class batch_writer {
 public:
  batch_writer(tiered_storage<Key, Space>& storage, const executor& workers)
      : dirty(storage, workers), storage_(storage), workers_(workers) {}

  /// Inserts, updates or accumulates a batch of `keys` in host memory. `make_row(position, old_row,
  /// new_row)` fills in the weights of each distinct key's next row, whose state is already there.
  template <class MakeRow>
  write_counts write(const call<Space>& call, write_kind kind, host_span<const Key> keys,
                     const chained_groups& groups, const MakeRow& make_row) {
    dirty.write_back(call, groups.size(), [&](std::size_t i) { return keys[groups.first(i)]; });
    host_buffer<write_target> targets = targets_for(call, keys, groups);
    if (kind != write_kind::insert) lifecycle.check_can_change(call, count_absent(targets.view()));
    const fetched_rows restored = restore(keys, targets.view());
    const auto is_known = [&](const write_target& each) {
      return each.row != no_row_id || restored.has(each.position);
    };
    if (kind != write_kind::insert) keep_if(targets, is_known);

    write_counts counts;
    for (const write_target each : targets) {
      if (!is_known(each)) ++counts.added;
      if (kind != write_kind::insert) counts.matched += groups.count_from(each.position);
    }
    const std::size_t absent = count_absent(targets.view());
    evict_for(call, absent, keys);
    storage_.commit(call, kind, keys.data(), targets.view(), absent,
                    [&](const write_target& each, std::byte* next) {
                      if (restored.has(each.position)) {
                        init_row(keys[each.position], restored, each.position, next);
                        return make_row(each.position, next, next);
                      }
                      const std::byte* old = storage_.table().row(each.row);
                      set_state(next, old == nullptr ? nullptr : storage_.format().state_of(old));
                      make_row(each.position, old, next);
                    });
    return counts;
  }

  void prefetch(const call<Space>& call, host_span<const Key> keys, const chained_groups& groups) {
    host_buffer<write_target> targets = targets_for(call, keys, groups);
    keep_if(targets, is_held);
    commit_keys(call, write_kind::prefetch, keys, targets.view());
  }

  /// Returns the number of distinct keys that were in the host table or were found by `restore`.
  std::size_t erase(const call<Space>& call, host_span<const Key> keys,
                    const chained_groups& groups) {
    if (keys.empty()) return 0;
    if (lifecycle.has_tier() && !lifecycle.erase)
      call.fail("rows would come back from ", lifecycle.tier_name(), "; set options.erase");
    dirty.write_back(call, groups.size(), [&](std::size_t i) { return keys[groups.first(i)]; });
    host_buffer<write_target> targets = targets_for(call, keys, groups);
    const fetched_rows restored = restore(keys, targets.view());
    keep_if(targets, is_held);
    if (lifecycle.erase) {
      host_buffer<Key> distinct(groups.size());
      for (std::size_t i = 0; i < groups.size(); ++i) distinct[i] = keys[groups.first(i)];
      storage_.reserve(call, write_kind::erase, targets.size(), 0);
      erase_from_tier(distinct.view(), targets.size());
    }
    commit_keys(call, write_kind::erase, keys, targets.view());
    return targets.size() +
           std::count(restored.found.get(), restored.found.get() + restored.count, true);
  }

  void clear(const call<Space>& call) {
    if (lifecycle.has_tier()) {
      if (!lifecycle.erase || !lifecycle.list) {
        call.fail("rows would come back from ", lifecycle.tier_name(),
                  "; set options.erase and options.list");
      }
      const std::vector<Key> listed = lifecycle.list();
      erase_from_tier({listed.data(), listed.size()}, storage_.table().size());
    }
    storage_.clear(call);
    dirty.set_may_exist(false);
  }

  /// Inserts those of the distinct `keys` that are absent. Each row comes from `given`, or else
  /// from `restore`, or else from the initialiser. Afterwards `given` has the weights of every key
  /// except the newly initialised ones.
  void create(const call<Space>& call, host_span<const Key> keys, fetched_rows& given) {
    const row_format& format = storage_.format();
    dirty.write_back(call, keys.size(), [&](std::size_t i) { return keys[i]; });
    host_buffer<write_target> targets = targets_for(call, keys);
    std::vector<write_target> absent;
    for (const write_target each : targets) {
      if (each.row == no_row_id) {
        absent.push_back(each);
        continue;
      }
      std::memcpy(given.rows.data() + std::size_t{each.position} * format.weight_bytes,
                  storage_.table().row(each.row), format.weight_bytes);
      given.found[each.position] = true;
    }
    restore(keys, targets.view(), given);
    evict_for(call, absent.size(), keys);
    storage_.commit(call, write_kind::insert, keys.data(), {absent.data(), absent.size()},
                    absent.size(), [&](const write_target& each, std::byte* next) {
                      init_row(keys[each.position], given, each.position, next);
                    });
  }

  /// Finds the current row of each of the `keys`, which must be distinct.
  [[nodiscard]] host_buffer<write_target> targets_for(const call<Space>& call,
                                                      host_span<const Key> keys) const {
    auto targets = allocate<write_target>(on_host(call), keys.size(), nullptr);
    for (u32 i = 0; i < keys.size(); ++i) targets[i].position = i;
    storage_.find_rows(keys.data(), targets.view());
    return targets;
  }

  /// Calls the `restore` callback for the targets that have no row. The result is indexed by
  /// position in `keys`.
  [[nodiscard]] fetched_rows restore(host_span<const Key> keys,
                                     host_span<const write_target> targets) const {
    const bool asks = lifecycle.restore && count_absent(targets) != 0;
    fetched_rows restored(storage_.format(), asks ? keys.size() : 0, lifecycle.initial_state);
    restore(keys, targets, restored);
    return restored;
  }

  /// Initialises a key's row: from entry `index` of `fetched` if that was found, or else as a new
  /// row.
  void init_row(Key key, const fetched_rows& fetched, std::size_t index, std::byte* row) const {
    const row_format& format = storage_.format();
    if (!fetched.has(index)) {
      set_state(row, nullptr);
      return lifecycle.initialize(key, row);
    }
    set_state(row, fetched.states.data() + index * format.state_floats);
    copy_row(format.weights(), fetched.rows.data() + index * format.weight_bytes, row);
  }

  /// A null `state` means the optimiser's initial state.
  void set_state(std::byte* row, const float* state) const {
    const row_format& format = storage_.format();
    for (u32 i = 0; i < format.state_floats; ++i)
      store_element(format.state_of(row) + i,
                    state == nullptr ? lifecycle.initial_state : state[i]);
  }

  /// Evicts enough keys, other than those of `batch`, to fit `added` more. A chunk is removed only
  /// after `evict` has returned.
  void evict_for(const call<Space>& call, std::size_t added, host_span<const Key> batch) {
    if (!would_exceed_limit(added)) return;
    const std::size_t excess = storage_.table().size() + added - lifecycle.max_rows;
    const std::vector<Key> victims =
        least_recent_keys(call, storage_, workers_, batch, excess,
                          max(excess, lifecycle.max_rows / evictions_per_turnover));
    if (victims.empty())
      call.template fail<capacity_error>(
          "the batch has more distinct keys than max_rows, which is ", lifecycle.max_rows);
    dirty.write_back(call, victims.size(), [&](std::size_t i) { return victims[i]; });
    const auto drop = [&](host_span<const Key> keys) {
      const host_buffer<write_target> targets = targets_for(call, keys);
      commit_keys(call, write_kind::erase, keys, targets.view());
    };
    if (!lifecycle.evict) return drop({victims.data(), victims.size()});
    const chunk_sink<Key> call_evict = [&](const entry_chunk<Key>& chunk) {
      lifecycle.evict(chunk);
      drop(chunk.keys);
    };
    chunk_builder<Key> chunks(storage_.table(), storage_.format(), workers_, write_back_bytes,
                              victims.size(), call_evict);
    for (const Key key : victims) chunks.add(key, storage_.table().find(key));
    chunks.send();
  }

  [[nodiscard]] bool would_exceed_limit(std::size_t added) const {
    return lifecycle.max_rows != 0 && storage_.table().size() + added > lifecycle.max_rows;
  }

  row_lifecycle<Key> lifecycle;
  dirty_rows<Key, Space> dirty;

 private:
  static bool is_held(const write_target& each) { return each.row != no_row_id; }

  static std::size_t count_absent(host_span<const write_target> targets) {
    return targets.size() - std::count_if(targets.begin(), targets.end(), is_held);
  }

  template <class Keep>
  static void keep_if(host_buffer<write_target>& targets, const Keep& keep) {
    targets.truncate(std::remove_if(targets.begin(), targets.end(), std::not_fn(keep)) -
                     targets.begin());
  }

  [[nodiscard]] host_buffer<write_target> targets_for(const call<Space>& call,
                                                      host_span<const Key> keys,
                                                      const chained_groups& groups) const {
    auto targets = allocate<write_target>(on_host(call), groups.size(), nullptr);
    for (std::size_t i = 0; i < groups.size(); ++i) targets[i].position = groups.first(i);
    storage_.find_rows(keys.data(), targets.view());
    return targets;
  }

  /// For a write that makes no rows.
  void commit_keys(const call<Space>& call, write_kind kind, host_span<const Key> keys,
                   host_span<const write_target> targets) {
    storage_.commit(call, kind, keys.data(), targets, 0, [](const write_target&, std::byte*) {});
  }

  void restore(host_span<const Key> keys, host_span<const write_target> targets,
               fetched_rows& into) const {
    if (!lifecycle.restore) return;
    std::vector<Key> wanted;
    std::vector<u32> positions;
    for (const write_target each : targets) {
      if (is_held(each)) continue;
      wanted.push_back(keys[each.position]);
      positions.push_back(each.position);
    }
    if (wanted.empty()) return;
    fetched_rows fetched(storage_.format(), wanted.size(), lifecycle.initial_state);
    lifecycle.restore({wanted.data(), wanted.size()}, fetched);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (fetched.has(i)) into.copy(storage_.format(), positions[i], fetched, i);
    }
  }

  /// Calls the `erase` callback, which erases from the tier below the host table (`backing` or
  /// `restore`). Must precede the removal of the `held` keys from the host table, or a lookup could
  /// find their stale copies in that tier.
  void erase_from_tier(host_span<const Key> keys, std::size_t held) {
    // The callback may throw halfway, so the keys are logged first. An export asks `restore` which
    // of them have gone.
    const host_span<const Key> logged = lifecycle.restore ? keys : host_span<const Key>{};
    storage_.log().reserve(storage_.table().capacity(), logged.size() + held);
    for (const Key key : logged) storage_.log().record(key, no_row_id);
    if (!keys.empty()) lifecycle.erase(keys);
  }

  tiered_storage<Key, Space>& storage_;
  const executor& workers_;
};

}  // namespace cubby::detail::embedding
