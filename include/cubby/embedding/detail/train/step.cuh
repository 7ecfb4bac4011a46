// Applies summed gradients: to cached rows in place, and concurrently to the other rows on CPU
// threads.
//
// The cached rows are first marked dirty, which pins them in their slots but changes no value. So
// everything that can fail does so before any row has changed.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/embedding/detail/train/summed_gradients.cuh>
#include <cubby/embedding/detail/train/update_rule.cuh>
#include <cubby/embedding/detail/write/writer.cuh>

namespace cubby::detail::embedding {

struct step_counts {
  u64 misses;
  u64 blocking;
};

template <class Key>
struct step_lists {
  step_counts* counts;
  /// For each distinct key.
  u32* slots;
  /// For each miss, its index among the distinct keys.
  u32* indices;
  /// These two are in host memory. A blocking key has a dirty row that keeps a more frequent key
  /// out of the cache, and is written back after the step.
  Key* missed_keys;
  Key* blocking_keys;
};

template <class Key>
struct mark_row_dirty {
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
        slot != no_slot && cache.find_dirty(home, cache.status_of(home.set)).slot == no_slot;
    for (backoff wait(16, 2000); group.any(pending); wait.pause()) {
      const u32 sequence = pending ? cache.sequence_of(home.set) : 0;
      if (!pending || !cache.try_lock(home.set, sequence)) continue;
      slot = cache.find(home).slot;
      if (slot != no_slot) cache.set_dirty(slot, true);
      cache.unlock(home.set, sequence, true);
      pending = false;
    }
    if (has_key) lists.slots[i] = slot;
    if (!counts || slot != no_slot) return no_tier;

    const u64 ticket = fetch_increment(&lists.counts->misses);
    lists.indices[ticket] = static_cast<u32>(i);
    lists.missed_keys[ticket] = home.key;
    if (const u32 other = cache.blocking_dirty_slot(home); other != no_slot)
      lists.blocking_keys[fetch_increment(&lists.counts->blocking)] =
          static_cast<Key>(atomic_load(&cache.slots[other].value));
    return no_tier;
  }
};

/// Takes no lock: only a writer changes a dirty slot.
template <class Key, class T>
struct update_cached_row {
  static constexpr unsigned threads_per_sm = 4096;
  /// Readers spin while a row is mid-update, so few rows are at a time.
  static constexpr unsigned max_active_lanes = 8;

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
    if (slot != no_slot) cache.begin_update(slot);
    group.fence();
    group.for_each_item(slot != no_slot, item{slot, static_cast<u32>(i)},
                        [&](const item& each, u32 first, u32 step) {
                          rule.apply(cache.row_of(each.slot),
                                     gradients + u64{each.key} * rule.gradient_floats(),
                                     cache.row_of(each.slot), first, step);
                        });
    group.fence();
    if (slot != no_slot) cache.end_update(slot, true);
    return no_tier;
  }
};

struct pack_gradient {
  const float* sums;
  const u32* indices;
  u32 floats;
  float* packed;

  CUBBY_HD void operator()(std::size_t i) const {
    packed[i] = sums[u64{indices[i / floats]} * floats + i % floats];
  }
};

/// The caller holds the write lock.
template <class Key, class Space>
class training_step {
 public:
  /// Marks the cached rows dirty, and queues the copy of the other keys' gradients to the host.
  training_step(const call<Space>& call, tiered_storage<Key, Space>& storage,
                batch_writer<Key, Space>& writes, const executor& workers,
                const summed_gradients<Key, Space>& summed, u32 gradient_floats,
                padding_key padding)
      : call_(call),
        storage_(storage),
        writes_(writes),
        workers_(workers),
        summed_(summed),
        slots_(allocate<u32>(call, summed.keys.size(), storage.arena().resource())),
        listed_keys_(2 * summed.keys.size(), storage.host_resource(), call.stream()) {
    const std::size_t count = summed.keys.size();
    auto indices = allocate<u32>(call, count, storage.arena().resource());
    auto counts = allocate_zeroed<step_counts>(call, storage.arena().resource());
    writes.dirty.set_may_exist(true);
    if (storage.recency().count != 0)
      for_each_index(call, count, touch_keys<Key>{storage.recency(), summed.keys.data()});
    for_each_key(call, workers, nullptr, count,
                 mark_row_dirty<Key>{storage.cache(),
                                     summed.keys.data(),
                                     count,
                                     padding,
                                     {counts.data(), slots_.data(), indices.data(),
                                      listed_keys_.data(), listed_keys_.data() + count}});
    counts_ = call.read(counts.data());
    gradients_ = host_buffer<float>(counts_.misses * gradient_floats, storage.host_resource(),
                                    call.stream());
    for_each_index(
        call, gradients_.size(),
        pack_gradient{summed.sums.data(), indices.data(), gradient_floats, gradients_.data()});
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
    if (writes_.would_exceed_limit(added)) evict_for(added);
    storage_.reserve(call_, write_kind::insert, targets.size(), added);
    call_.wait();

    for_each_key(call_, workers_, nullptr, slots_.size(),
                 update_cached_row<Key, T>{storage_.cache(), slots_.data(), slots_.size(),
                                           summed_.sums.data(), rule});
    storage_.commit(call_, write_kind::insert, keys.data(), targets.view(), added,
                    [&](const write_target& each, std::byte* next) {
                      if (each.row == no_row_id)
                        writes_.init_row(keys[each.position], restored, each.position, next);
                      rule.apply(
                          each.row == no_row_id ? next : storage_.table().row(each.row),
                          gradients_.data() + std::size_t{each.position} * rule.gradient_floats(),
                          next, 0, 1);
                    });
    call_.wait();
    return creates ? unknown : 0;
  }

  /// Lets lookups evict the dirty rows that have gone cold. It is optional, so running out of
  /// memory is not an error.
  void write_back_blocking_rows() {
    Key* first = listed_keys_.data() + slots_.size();
    std::sort(first, first + counts_.blocking);
    try {
      writes_.dirty.write_back(call_, std::unique(first, first + counts_.blocking) - first,
                               [&](std::size_t i) { return first[i]; });
    } catch (const out_of_memory&) {   // NOLINT(bugprone-empty-catch): a later step tries again
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the same
    }
  }

 private:
  void evict_for(std::size_t added) {
    host_buffer<Key> batch(slots_.size());
    call_.copy_bytes(batch.data(), summed_.keys.data(), batch.size() * sizeof(Key));
    call_.wait();
    writes_.evict_for(call_, added, batch.view());
  }

  const call<Space>& call_;
  tiered_storage<Key, Space>& storage_;
  batch_writer<Key, Space>& writes_;
  const executor& workers_;
  const summed_gradients<Key, Space>& summed_;
  buffer<u32, Space> slots_;
  host_buffer<Key> listed_keys_;
  host_buffer<float> gradients_;
  step_counts counts_{};
};

}  // namespace cubby::detail::embedding
