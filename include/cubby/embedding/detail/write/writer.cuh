// Turns batches into writes: finds their rows, starts new ones, and keeps the table within its
// limit.
#pragma once

#include <cubby/core/detail/parallel/chained_groups.cuh>
#include <cubby/embedding/detail/write/coldest.cuh>
#include <cubby/embedding/detail/write/dirty_rows.cuh>
#include <cubby/embedding/detail/write/entry_chunks.cuh>

namespace cubby::detail {

struct write_counts {
  std::size_t added = 0;    // Distinct keys.
  std::size_t present = 0;  // Distinct keys.
  std::size_t matched = 0;  // Positions in the batch.
};

/// What the user has said about rows that come and go. Any function may be empty.
template <class Key>
struct row_lifecycle {
  std::size_t max_rows = 0;
  float initial_state = 0;
  std::function<void(Key, std::byte*)> initialize;
  /// Takes keys and their number, room for their rows and states, and their flags.
  std::function<void(const Key*, std::size_t, std::byte*, float*, bool*)> restore;
  chunk_sink<Key> evict;
};

/// Rows that a further tier has given for some keys. Where a key was not found, they hold nothing.
struct fetched_rows : entry_buffers {
  fetched_rows(const row_format& format, std::size_t count, float initial_state,
               const resource_ptr<host_space>& resource = nullptr)
      : entry_buffers(format, count, resource), found(std::make_unique<bool[]>(count)) {
    std::fill(states.begin(), states.end(), initial_state);
  }

  std::unique_ptr<bool[]> found;
};

/// Every member needs the turn.
template <class Key, class Space>
class writer {
 public:
  writer(tiers<Key, Space>& stored, thread_pool& workers)
      : dirty(stored, workers), stored_(stored), workers_(workers) {}

  /// Applies a batch of `keys` in host memory. Where a write has rows, `make_row(position, old_row,
  /// new_row)` fills in the weights of each distinct key's next row, whose state is already there.
  template <class MakeRow>
  write_counts write(const call<Space>& call, write_kind kind, host_span<const Key> keys,
                     const chained_groups& groups, const MakeRow& make_row) {
    auto targets = allocate<write_target>(on_host(call), groups.size(), nullptr);
    for (std::size_t i = 0; i < groups.size(); ++i) targets[i].position = groups.first(i);
    if (kind != write_kind::prefetch)
      dirty.write_back(call, groups.size(), [&](std::size_t i) { return keys[groups.first(i)]; });
    stored_.find_rows(keys.data(), targets.view());

    write_counts counts;
    for (const write_target each : targets) {
      if (each.row == no_row_id && kind != write_kind::insert) continue;
      targets[counts.added + counts.present] = each;
      ++(each.row == no_row_id ? counts.added : counts.present);
      if (kind == write_kind::update || kind == write_kind::accumulate)
        counts.matched += groups.count_from(each.position);
    }
    targets.truncate(counts.added + counts.present);
    make_room(call, counts.added, keys);
    stored_.commit(call, kind, keys.data(), targets.view(), counts.added,
                   [&](const write_target& each, std::byte* next) {
                     const std::byte* old = stored_.table().row(each.row);
                     set_state(next, old == nullptr ? nullptr : stored_.format().state_of(old));
                     make_row(each.position, old, next);
                   });
    return counts;
  }

  /// Stores a row for each of some distinct keys that has none: the one in `given`, or else a
  /// restored or a new one. Afterwards `given` has the weights of every key whose row is not new.
  void create(const call<Space>& call, host_span<const Key> keys, fetched_rows& given) {
    const row_format& format = stored_.format();
    dirty.write_back(call, keys.size(), [&](std::size_t i) { return keys[i]; });
    host_buffer<write_target> targets = targets_for(call, keys);
    std::vector<write_target> absent;
    for (const write_target each : targets) {
      if (each.row == no_row_id) {
        absent.push_back(each);
        continue;
      }
      std::memcpy(given.rows.data() + std::size_t{each.position} * format.weight_bytes,
                  stored_.table().row(each.row), format.weight_bytes);
      given.found[each.position] = true;
    }
    restore(keys, {absent.data(), absent.size()}, given);
    make_room(call, absent.size(), keys);
    stored_.commit(call, write_kind::insert, keys.data(), {absent.data(), absent.size()},
                   absent.size(), [&](const write_target& each, std::byte* next) {
                     start_row(keys[each.position], given.found[each.position] ? &given : nullptr,
                               each.position, next);
                   });
  }

  /// For distinct keys.
  [[nodiscard]] host_buffer<write_target> targets_for(const call<Space>& call,
                                                      host_span<const Key> keys) const {
    auto targets = allocate<write_target>(on_host(call), keys.size(), nullptr);
    for (u32 i = 0; i < keys.size(); ++i) targets[i].position = i;
    stored_.find_rows(keys.data(), targets.view());
    return targets;
  }

  /// Asks the user for the rows of `absent` keys, which go to their positions in `into`.
  void restore(host_span<const Key> keys, host_span<const write_target> absent,
               fetched_rows& into) const {
    if (!lifecycle.restore || absent.empty()) return;
    const row_format& format = stored_.format();
    host_buffer<Key> wanted(absent.size());
    for (std::size_t i = 0; i < absent.size(); ++i) wanted[i] = keys[absent[i].position];
    fetched_rows fetched(format, absent.size(), lifecycle.initial_state);
    lifecycle.restore(wanted.data(), wanted.size(), fetched.rows.data(), fetched.states.data(),
                      fetched.found.get());
    for (std::size_t i = 0; i < absent.size(); ++i) {
      const std::size_t place = absent[i].position;
      if (!fetched.found[i]) continue;
      into.found[place] = true;
      std::copy_n(fetched.rows.data() + i * format.weight_bytes, format.weight_bytes,
                  into.rows.data() + place * format.weight_bytes);
      std::copy_n(fetched.states.data() + i * format.state_floats, format.state_floats,
                  into.states.data() + place * format.state_floats);
    }
  }

  /// Makes a key's first row: the one at `place` of `fetched`, or a new one if that is null.
  void start_row(Key key, const fetched_rows* fetched, std::size_t place, std::byte* row) const {
    const row_format& format = stored_.format();
    set_state(row,
              fetched == nullptr ? nullptr : fetched->states.data() + place * format.state_floats);
    if (fetched == nullptr) return lifecycle.initialize(key, row);
    copy_row(format.weights(), fetched->rows.data() + place * format.weight_bytes, row);
  }

  /// A null `state` is the optimiser's first.
  void set_state(std::byte* row, const float* state) const {
    const row_format& format = stored_.format();
    for (u32 i = 0; i < format.state_floats; ++i)
      store_element(format.state_of(row) + i,
                    state == nullptr ? lifecycle.initial_state : state[i]);
  }

  /// Evicts enough keys, other than those of the `batch`, for `added` more. A chunk leaves only
  /// once the user has taken it.
  void make_room(const call<Space>& call, std::size_t added, host_span<const Key> batch) {
    if (!is_short_of(added)) return;
    const std::size_t excess = stored_.table().size() + added - lifecycle.max_rows;
    const std::vector<Key> victims =
        coldest_keys(call, stored_, workers_, batch, excess,
                     greater(excess, lifecycle.max_rows / evictions_per_turnover));
    if (victims.empty())
      call.template fail<capacity_error>(
          "the batch has more distinct keys than max_rows, which is ", lifecycle.max_rows);
    dirty.write_back(call, victims.size(), [&](std::size_t i) { return victims[i]; });
    const auto erase = [&](host_span<const Key> keys) {
      stored_.commit(call, write_kind::erase, keys.data(), targets_for(call, keys).view(), 0,
                     [](const write_target&, std::byte*) {});
    };
    if (!lifecycle.evict) return erase({victims.data(), victims.size()});
    const chunk_sink<Key> hand_over = [&](const entry_chunk<Key>& chunk) {
      lifecycle.evict(chunk);
      erase(chunk.keys);
    };
    chunk_builder<Key> chunks(stored_.table(), stored_.format(), workers_, write_back_bytes,
                              victims.size(), hand_over);
    for (const Key key : victims) chunks.add(key, stored_.table().find(key));
    chunks.send();
  }

  [[nodiscard]] bool is_short_of(std::size_t added) const {
    return lifecycle.max_rows != 0 && stored_.table().size() + added > lifecycle.max_rows;
  }

  row_lifecycle<Key> lifecycle;
  dirty_rows<Key, Space> dirty;

 private:
  tiers<Key, Space>& stored_;
  thread_pool& workers_;
};

}  // namespace cubby::detail
