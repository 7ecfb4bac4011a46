// The per-key logic of a lookup, for both spaces: probe the cache, fall back on the host table, and
// promote.
#pragma once

#include <cubby/embedding/detail/cache/cache.cuh>
#include <cubby/embedding/detail/cache/for_each_key.cuh>
#include <cubby/embedding/detail/host/directory.cuh>

namespace cubby::detail::embedding {

/// Where a lookup's answers go.
struct lookup_target {
  std::byte* rows;
  std::size_t stride;  // In bytes.
  /// Optional: a flag for each key, or its tier.
  u8* mask;
  bool mask_has_tiers;

  [[nodiscard]] CUBBY_HD std::byte* row(std::size_t i) const { return rows + i * stride; }

  CUBBY_HD void mark(std::size_t i, embedding_tier tier) const {
    if (mask != nullptr) mask[i] = min(static_cast<u8>(tier), mask_has_tiers ? 0xff : 1);
  }

  [[nodiscard]] lookup_target from(std::size_t first) const {
    return {row(first), stride, mask == nullptr ? nullptr : mask + first, mask_has_tiers};
  }

  [[nodiscard]] row_shape shape(const row_format& format) const {
    return format.weights(reinterpret_cast<std::uintptr_t>(rows) | stride);
  }
};

/// A random sample of recent hits and misses, from which the host estimates the miss rate with no
/// copy and no wait. A large batch overwrites about two thirds of it, so one unusual batch does not
/// erase the others.
struct miss_sample {
  static constexpr u32 size = 512;

  u8* missed;     // Pinned.
  u32 threshold;  // 2^32 times the share of keys to record; 0 for a small batch.
  u32 seed;

  CUBBY_HD void record(std::size_t i, bool miss) const {
    const u32 draw = mix(static_cast<u32>(i) + seed);
    if (draw < threshold) atomic_store(missed + draw % size, miss ? 1 : 0);
  }
};

/// The source of a miss's row, and the seqlock version that validates a copy of it.
struct row_source {
  const std::byte* row = nullptr;
  const u32* version = nullptr;
  u32 expected_version = 0;
  /// The sequence number of the key's set, from before the row was looked up.
  u32 sequence = 0;
  embedding_tier tier = no_tier;

  [[nodiscard]] CUBBY_HD bool consistent() const {
    return row != nullptr && (version == nullptr || atomic_load(version) == expected_version);
  }
};

template <class Key>
struct row_lookup {
  using home_type = typename row_cache<Key>::home;

  row_cache<Key> cache;
  const directory<Key>* table;
  const std::byte* default_row;
  const Key* keys;
  std::size_t count;
  lookup_target out;
  /// Of the weights alone, and of a full row with its optimiser state.
  row_shape shape;
  row_shape full_shape;
  miss_sample sample;
  bool promotes;

  CUBBY_HD embedding_tier report(std::size_t i, embedding_tier tier) const {
    out.mark(i, tier);
    sample.record(i, tier != embedding_tier::cache);
    return tier;
  }

  /// Finds the row of a key that missed. A dirty row is still read from the cache, and has no
  /// address while it is mid-update.
  [[nodiscard]] CUBBY_HD row_source locate(const home_type& home) const {
    const set_status set = cache.status_of(home.set);
    if (const auto dirty = cache.find_dirty(home, set); dirty.slot != no_slot) {
      return {dirty.version % 2 == 0 ? nullptr : cache.row_of(dirty.slot),
              cache.version_of(dirty.slot), dirty.version, set.sequence, embedding_tier::cache};
    }
    const u32 state = table->pin();
    const row_id id = table->find(state, home.key);
    table->unpin(state);
    return in_host_table(id, state, set.sequence);
  }

  [[nodiscard]] CUBBY_HD row_source in_host_table(row_id id, u32 state, u32 sequence) const {
    const std::byte* row = table->address_of(id, cache.row_bytes);
    return {row != nullptr ? row : default_row, &table->state, state, sequence,
            row != nullptr ? embedding_tier::host : embedding_tier::missing};
  }

  /// Copies the row of each `pending` key, and retries until the copy is consistent. `from` may be
  /// known already.
  CUBBY_HD embedding_tier serve_miss(const warp_group& group, std::size_t i, const home_type& home,
                                     bool pending, row_source from = {}) const {
    for (backoff wait;; wait.pause()) {
      if (pending && from.row == nullptr) from = locate(home);
      group.acquire();
      group.copy_rows(shape, pending ? from.row : nullptr, out.row(i));
      group.acquire();
      pending = pending && !from.consistent();
      if (!group.any(pending)) return finish_miss(group, i, home, from);
      if (pending) from.row = nullptr;
    }
  }

  /// Reports a miss whose weights have been copied, and promotes its key if the cache admits it. A
  /// gathered row has no optimiser state, so it may have to be located again.
  CUBBY_HD embedding_tier finish_miss(const warp_group& group, std::size_t i, const home_type& home,
                                      row_source from, bool was_gathered = false) const {
    const embedding_tier tier = from.tier;
    if (tier != no_tier) report(i, tier);
    if (!promotes) return tier;
    const u32 sequence = from.sequence;
    const u32 slot = tier == embedding_tier::host ? cache.count_miss(home, sequence) : no_slot;
    const bool admitted = slot != no_slot;
    if (!group.any(admitted)) return tier;

    // From the source again, not from the output, which the user may be overwriting.
    if (admitted && was_gathered && full_shape.bytes() != shape.bytes()) from = locate(home);
    const bool fills = admitted && from.tier == embedding_tier::host;
    group.fence();
    group.copy_rows(full_shape, fills ? from.row : nullptr, fills ? cache.row_of(slot) : nullptr);
    group.fence();
    if (admitted) {
      cache.end_update(slot, fills && from.consistent());
      cache.unlock(home.set, sequence, false);
    }
    return tier;
  }

  /// A small batch is bound by latency, so this prefetches what a miss would need.
  CUBBY_HD void prefetch_for_miss([[maybe_unused]] const home_type& home) const {
#ifdef __CUDA_ARCH__
    cache.prefetch_ghost(home);
    const auto& mirror = table->indexes[directory<Key>::mirror];
    if (directory<Key>::index_of(table->state) == directory<Key>::mirror)
      mirror.prefetch(mirror.home(home.key));
#endif
  }
};

/// Copies each row directly: from the cache, or by zero-copy reads of the host table.
template <class Key>
struct serve_in_place {
  /// Several waves, which have a shorter tail than one.
  static constexpr unsigned threads_per_sm = 8192;

  row_lookup<Key> batch;
  /// Optional: the keys that are on a list of misses.
  const bool* listed;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return batch.count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool has_key) const {
    const Key key = has_key ? batch.keys[i] : 0;
    const bool mine = has_key && (listed == nullptr || !listed[i]);
    if (mine && group.active_lanes <= latency_bound_keys)
      batch.prefetch_for_miss(batch.cache.home_of(key));
    const bool hit = from_cache(group, i, key, mine);
    const embedding_tier tier = hit ? batch.report(i, embedding_tier::cache) : no_tier;
    if (!group.any(mine && !hit)) return tier;
    const embedding_tier other = batch.serve_miss(group, i, batch.cache.home_of(key), mine && !hit);
    return hit ? tier : other;
  }

 private:
  /// Returns false if the key is not cached, or if its row changed meanwhile.
  [[nodiscard]] CUBBY_HD bool from_cache(const warp_group& group, std::size_t i, Key key,
                                         bool wanted) const {
    const row_cache<Key>& cache = batch.cache;
    typename row_cache<Key>::entry hit;
    if (wanted) hit = cache.find_via_l1(cache.home_of(key));
    if (!group.any(hit.slot != no_slot)) return false;
    group.acquire();
    group.copy_indexed_rows(batch.shape, cache.rows, cache.row_bytes, hit.slot, batch.out.row(i),
                            batch.out.stride);
    group.acquire();
    if (hit.slot == no_slot || atomic_load(cache.version_of(hit.slot)) != hit.version) return false;
    if (batch.promotes) cache.count_hit(hit);
    return true;
  }
};

}  // namespace cubby::detail::embedding
