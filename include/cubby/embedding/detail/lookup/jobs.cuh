// The steps of a lookup, for both spaces.
#pragma once

#include <cubby/core/detail/device/tickets.cuh>
#include <cubby/embedding/detail/cache/cache.cuh>
#include <cubby/embedding/detail/lookup/gather.cuh>

namespace cubby::detail {

/// Where a lookup's answers go.
struct lookup_target {
  std::byte* rows;
  std::size_t stride;  // In bytes.
  /// Optional: a flag for each key, or its tier.
  u8* mask;
  bool mask_has_tiers;

  [[nodiscard]] CUBBY_HD std::byte* row(std::size_t i) const { return rows + i * stride; }

  CUBBY_HD void mark(std::size_t i, embedding_tier tier) const {
    if (mask != nullptr) mask[i] = lesser(static_cast<u8>(tier), mask_has_tiers ? 0xff : 1);
  }

  [[nodiscard]] lookup_target from(std::size_t first) const {
    return {row(first), stride, mask == nullptr ? nullptr : mask + first, mask_has_tiers};
  }

  [[nodiscard]] row_shape shape(std::size_t row_bytes) const {
    return row_shape::of(row_bytes, reinterpret_cast<std::uintptr_t>(rows) | stride);
  }
};

/// Tells the host, with no copy and no wait, about what share of keys have missed lately. A large
/// batch overwrites about two thirds of it, so one odd batch does not erase the others.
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

/// A row outside the cache, and the word that tells whether it has stayed whole.
struct row_source {
  const std::byte* row = nullptr;
  const u32* guard = nullptr;
  u32 expected = 0;
  /// Of the key's set, from before the row was looked for.
  u32 stamp = 0;
  embedding_tier tier = no_tier;

  [[nodiscard]] CUBBY_HD bool intact() const {
    return guard == nullptr || atomic_load(guard) == expected;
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
  row_shape shape;
  miss_sample sample;
  bool promotes;

  CUBBY_HD embedding_tier report(std::size_t i, embedding_tier tier) const {
    out.mark(i, tier);
    sample.record(i, tier != embedding_tier::cache);
    return tier;
  }

  /// Ends a miss, whose row has been copied, and promotes its key if it has earned that.
  CUBBY_HD embedding_tier finish_miss(const warp_group& group, std::size_t i, const home_type& home,
                                      const row_source& from) const {
    if (from.tier != no_tier) report(i, from.tier);
    if (!promotes) return from.tier;
    const u32 slot =
        from.tier == embedding_tier::host ? cache.count_miss(home, from.stamp) : no_slot;
    const bool admitted = slot != no_slot;
    if (!group.any(admitted)) return from.tier;

    // From the source again, not from the output, which the user may be overwriting.
    group.fence();
    group.copy_rows(shape, admitted ? from.row : nullptr, admitted ? cache.row_of(slot) : nullptr);
    group.fence();
    if (admitted) {
      cache.close(slot, from.intact());
      cache.unlock(home.set, from.stamp, false);
    }
    return from.tier;
  }
};

/// Copies each row from where it lies: the cache, or the host table over the link.
template <class Key>
struct serve_in_place {
  /// Several waves, which end more evenly than one.
  static constexpr unsigned threads_per_sm = 8192;

  row_lookup<Key> batch;
  /// Optional: the keys to leave to a gather.
  const bool* gathered;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return batch.count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool has_key) const {
    const Key key = has_key ? batch.keys[i] : 0;
    const bool mine = has_key && (gathered == nullptr || !gathered[i]);
    const bool hit = from_cache(group, i, key, mine);
    const embedding_tier tier = hit ? batch.report(i, embedding_tier::cache) : no_tier;
    if (!group.any(mine && !hit)) return tier;
    const embedding_tier other = from_host(group, i, key, mine && !hit);
    return hit ? tier : other;
  }

 private:
  /// Returns false if the key is not cached, or if its row changed meanwhile.
  [[nodiscard]] CUBBY_HD bool from_cache(const warp_group& group, std::size_t i, Key key,
                                         bool wanted) const {
    const row_cache<Key>& cache = batch.cache;
    typename row_cache<Key>::entry hit;
    if (wanted) hit = cache.find_lately(cache.home_of(key));
    group.acquire();
    group.copy_numbered_rows(batch.shape, cache.rows, hit.slot, batch.out.row(i), batch.out.stride);
    group.acquire();
    if (hit.slot == no_slot || atomic_load(cache.version_of(hit.slot)) != hit.version) return false;
    if (batch.promotes) cache.count_hit(hit);
    return true;
  }

  [[nodiscard]] CUBBY_HD embedding_tier from_host(const warp_group& group, std::size_t i, Key key,
                                                  bool pending) const {
    const auto home = batch.cache.home_of(key);
    row_source from;
    for (backoff wait;; wait.pause()) {
      if (pending) from = locate(home);
      group.acquire();
      group.copy_rows(batch.shape, pending ? from.row : nullptr, batch.out.row(i));
      group.acquire();
      pending = pending && !from.intact();
      if (!group.any(pending)) return batch.finish_miss(group, i, home, from);
    }
  }

  [[nodiscard]] CUBBY_HD row_source locate(const typename row_cache<Key>::home& home) const {
    const u32 stamp = batch.cache.stamp_of(home.set);
    const directory<Key>& table = *batch.table;
    const u32 state = table.pin();
    const row_id id = table.find(state, home.key);
    table.unpin(state);
    const std::byte* row = table.address_of(id, batch.cache.row_bytes);
    return {row != nullptr ? row : batch.default_row, &table.state, state, stamp,
            row != nullptr ? embedding_tier::host : embedding_tier::missing};
  }
};

/// The device's own notes on a gather.
struct miss_list {
  struct miss {
    u32 position;
    u32 stamp;
  };

  u64* tickets;
  miss* misses;
  bool* gathered;
  u32 room;

  [[nodiscard]] CUBBY_HD u32 size() const { return static_cast<u32>(lesser(*tickets, room)); }
};

/// Asks the CPU for the keys that miss, as far as there is room.
template <class Key>
struct request_miss {
  row_lookup<Key> batch;
  miss_list list;
  row_request<Key>* requests;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto home = batch.cache.home_of(batch.keys[i]);
    const bool missed = batch.cache.find(home).slot == no_slot;
    const u64 ticket = missed ? take_ticket(list.tickets) : list.room;
    list.gathered[i] = ticket < list.room;
    if (ticket >= list.room) return;

    list.misses[ticket] = {static_cast<u32>(i), batch.cache.stamp_of(home.set)};
    const u32 state = batch.table->enter();
    row_request<Key> request{home.key, no_row_id, no_epoch};
    if (directory<Key>::index_of(state) == directory<Key>::mirror) {
      request = {home.key, batch.table->find(state, home.key), directory<Key>::epoch_of(state)};
    }
    requests[ticket] = request;
  }
};

struct send_count {
  miss_list list;
  u32* count;

  CUBBY_HD void operator()(std::size_t) const { *count = list.size(); }
};

/// Copies gathered rows to the output as they arrive. The threads that it waits for make no CUDA
/// call and wait for nobody.
template <class Key>
struct serve_gathered {
  /// Enough to fill the link. They wait for the CPU, so they leave most of the GPU to other work.
  static constexpr unsigned threads_per_sm = 128;

  row_lookup<Key> batch;
  miss_list list;
  staging_area<Key> area;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return list.size(); }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t place,
                                     bool has_key) const {
    const miss_list::miss miss = has_key ? list.misses[place] : miss_list::miss{};
    const auto home = batch.cache.home_of(has_key ? batch.keys[miss.position] : 0);
    u8 status = row_pending;
    for (backoff wait(500, 8000);; wait.pause()) {
      status = has_key ? atomic_load(area.statuses + place) : u8{row_unknown};
      if (!group.any(status == row_pending)) break;
    }
    group.acquire(/*of_cpu_writes=*/true);

    row_source from;
    if (has_key) {
      const bool found = status == row_staged;
      from = {found ? area.rows + place * batch.cache.row_bytes : batch.default_row, nullptr, 0,
              miss.stamp, found ? embedding_tier::host : embedding_tier::missing};
    }
    group.copy_rows(batch.shape, from.row, batch.out.row(miss.position));
    return batch.finish_miss(group, miss.position, home, from);
  }
};

}  // namespace cubby::detail
