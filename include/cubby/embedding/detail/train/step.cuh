// Applies summed gradients: to cached rows in place, and to the others on the CPU's threads, side
// by side.
//
// The cached rows are first marked dirty, which keeps them in their slots but changes nothing. So
// whatever can fail does so before any row has changed.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/embedding/detail/train/summed_gradients.cuh>
#include <cubby/embedding/detail/train/update_rule.cuh>
#include <cubby/embedding/detail/write/writer.cuh>

namespace cubby::detail {

struct step_counts {
  u64 misses;
  u64 in_the_way;
};

template <class Key>
struct step_lists {
  step_counts* counts;
  /// For each distinct key.
  u32* slots;
  /// For each miss, its place among the distinct keys.
  u32* places;
  /// These two are in host memory. Dirty rows that keep a more frequent key out of the cache are
  /// written back after the step.
  Key* missed_keys;
  Key* keys_in_the_way;
};

template <class Key>
struct hold_cached_row {
  static constexpr unsigned threads_per_sm = 1024;

  row_cache<Key> cache;
  const Key* keys;
  std::size_t count;
  padding_key padding;
  step_lists<Key> lists;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool has_key) const {
    const auto home = cache.home_of(has_key ? keys[i] : 0);
    const bool counts = has_key && !padding.matches(home.key);
    u32 slot = counts ? cache.find(home).slot : no_slot;
    bool pending =
        slot != no_slot && cache.find_dirty(home, cache.state_of(home.set)).slot == no_slot;
    for (backoff wait(16, 2000); group.any(pending); wait.pause()) {
      const u32 stamp = pending ? cache.stamp_of(home.set) : 0;
      if (!pending || !cache.try_lock(home.set, stamp)) continue;
      slot = cache.find(home).slot;
      if (slot != no_slot) cache.set_dirty(slot, true);
      cache.unlock(home.set, stamp, true);
      pending = false;
    }
    if (has_key) lists.slots[i] = slot;
    if (!counts || slot != no_slot) return no_tier;

    const u64 ticket = fetch_increment(&lists.counts->misses);
    lists.places[ticket] = static_cast<u32>(i);
    lists.missed_keys[ticket] = home.key;
    if (const u32 other = cache.slot_in_the_way(home); other != no_slot)
      lists.keys_in_the_way[fetch_increment(&lists.counts->in_the_way)] =
          static_cast<Key>(atomic_load(&cache.slots[other].value));
    return no_tier;
  }
};

/// Takes no lock: only a writer changes a dirty slot.
template <class Key, class T>
struct update_cached_row {
  static constexpr unsigned threads_per_sm = 4096;
  /// Readers wait while a row is hidden.
  static constexpr unsigned most_members = 8;

  row_cache<Key> cache;
  const u32* slots;
  std::size_t count;
  const float* gradients;
  update_rule<T> rule;

  struct item {
    u32 slot;
    u32 key;
  };

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool has_key) const {
    const u32 slot = has_key ? slots[i] : no_slot;
    if (slot != no_slot) cache.hide(slot);
    group.fence();
    group.share_columns(slot != no_slot, item{slot, static_cast<u32>(i)},
                        [&](const item& each, u32 first, u32 step) {
                          rule.apply(cache.row_of(each.slot),
                                     gradients + u64{each.key} * rule.gradient_floats(),
                                     cache.row_of(each.slot), first, step);
                        });
    group.fence();
    if (slot != no_slot) cache.close(slot, true);
    return no_tier;
  }
};

struct pack_gradient {
  const float* sums;
  const u32* places;
  u32 floats;
  float* packed;

  CUBBY_HD void operator()(std::size_t i) const {
    packed[i] = sums[u64{places[i / floats]} * floats + i % floats];
  }
};

/// It needs the turn.
template <class Key, class Space>
class training_step {
 public:
  /// Holds the cached rows, and queues the copying of the other keys' gradients to the host.
  training_step(const call<Space>& call, tiers<Key, Space>& stored, writer<Key, Space>& writes,
                const executor& workers, const summed_gradients<Key, Space>& summed,
                u32 gradient_floats, padding_key padding)
      : call_(call),
        stored_(stored),
        writes_(writes),
        workers_(workers),
        summed_(summed),
        slots_(allocate<u32>(call, summed.keys.size(), stored.arena().resource())),
        listed_keys_(2 * summed.keys.size(), stored.host_resource(), call.stream()) {
    const std::size_t count = summed.keys.size();
    auto places = allocate<u32>(call, count, stored.arena().resource());
    auto counts = allocate_zeroed<step_counts>(call, stored.arena().resource());
    writes.dirty.expect(true);
    if (stored.usage().count != 0)
      for_each_index(call, count, touch_keys<Key>{stored.usage(), summed.keys.data()});
    for_each_key(call, workers, nullptr, count,
                 hold_cached_row<Key>{stored.cache(),
                                      summed.keys.data(),
                                      count,
                                      padding,
                                      {counts.data(), slots_.data(), places.data(),
                                       listed_keys_.data(), listed_keys_.data() + count}});
    counts_ = call.read(counts.data());
    gradients_ =
        host_buffer<float>(counts_.misses * gradient_floats, stored.host_resource(), call.stream());
    for_each_index(
        call, gradients_.size(),
        pack_gradient{summed.sums.data(), places.data(), gradient_floats, gradients_.data()});
  }

  /// If the step `creates` rows, a key that cannot be restored gets a new one. Returns how many
  /// did.
  template <class T>
  std::size_t apply(const update_rule<T>& rule, bool creates) {
    const host_span<const Key> keys(listed_keys_.data(), counts_.misses);
    host_buffer<write_target> targets = writes_.targets_for(call_, keys);
    const auto absent =
        std::partition(targets.begin(), targets.end(),
                       [](const write_target& each) { return each.row != no_row_id; });
    const auto present = static_cast<std::size_t>(absent - targets.begin());
    writes_.lifecycle.check_can_change(call_, keys.size() - present);
    const fetched_rows restored = writes_.restore(keys, targets.view());
    const auto unknown = static_cast<std::size_t>(
        targets.end() - std::partition(absent, targets.end(), [&](const write_target& each) {
          return restored.has(each.position);
        }));
    if (!creates && unknown != 0 && !writes_.lifecycle.skip_unknown_keys) {
      call_.fail("the store has no row for ", unknown,
                 " of the keys; insert them, or set an initializer or skip_unknown_keys");
    }
    if (!creates) targets.truncate(targets.size() - unknown);
    const std::size_t added = targets.size() - present;
    if (writes_.is_short_of(added)) make_room(added);
    stored_.reserve(call_, write_kind::insert, targets.size(), added);
    call_.wait();

    for_each_key(call_, workers_, nullptr, slots_.size(),
                 update_cached_row<Key, T>{stored_.cache(), slots_.data(), slots_.size(),
                                           summed_.sums.data(), rule});
    stored_.commit(call_, write_kind::insert, keys.data(), targets.view(), added,
                   [&](const write_target& each, std::byte* next) {
                     if (each.row == no_row_id)
                       writes_.start_row(keys[each.position], restored, each.position, next);
                     rule.apply(
                         each.row == no_row_id ? next : stored_.table().row(each.row),
                         gradients_.data() + std::size_t{each.position} * rule.gradient_floats(),
                         next, 0, 1);
                   });
    call_.wait();
    return creates ? unknown : 0;
  }

  /// Lets lookups replace the dirty rows that have gone out of use. The step is complete without
  /// it, so it may go without memory.
  void free_slots() {
    Key* first = listed_keys_.data() + slots_.size();
    std::sort(first, first + counts_.in_the_way);
    try {
      writes_.dirty.write_back(call_, std::unique(first, first + counts_.in_the_way) - first,
                               [&](std::size_t i) { return first[i]; });
    } catch (const out_of_memory&) {   // NOLINT(bugprone-empty-catch): a later step tries again
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the same
    }
  }

 private:
  void make_room(std::size_t added) {
    host_buffer<Key> batch(slots_.size());
    call_.copy_bytes(batch.data(), summed_.keys.data(), batch.size() * sizeof(Key));
    call_.wait();
    writes_.make_room(call_, added, batch.view());
  }

  const call<Space>& call_;
  tiers<Key, Space>& stored_;
  writer<Key, Space>& writes_;
  const executor& workers_;
  const summed_gradients<Key, Space>& summed_;
  buffer<u32, Space> slots_;
  host_buffer<Key> listed_keys_;
  host_buffer<float> gradients_;
  step_counts counts_{};
};

}  // namespace cubby::detail
