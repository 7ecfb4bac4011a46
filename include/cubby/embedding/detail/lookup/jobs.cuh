// The per-key logic of a lookup, for both spaces: read the row where it is, and count the use.
#pragma once

#include <cubby/embedding/detail/tiers/promotion.cuh>

namespace cubby::detail::embedding {

/// A key's row that is known before its lookup runs, in a stored row's layout.
class given_row {
 public:
  given_row() = default;
  /// `row` is null for a key that no tier has.
  CUBBY_HD given_row(const std::byte* row, embedding_tier tier)
      : bits_(reinterpret_cast<std::uintptr_t>(row) + static_cast<u8>(tier) + 1) {}

  [[nodiscard]] CUBBY_HD bool is_set() const { return bits_ != 0; }

  [[nodiscard]] CUBBY_HD row_source source() const {
    if (!is_set()) return {};
    return {copy_bits<const std::byte*>(bits_ / vector_bytes * vector_bytes), nullptr, 0, 0,
            static_cast<embedding_tier>(bits_ % vector_bytes - 1)};
  }

 private:
  u64 bits_;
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

/// What every kind of lookup has.
struct lookup_batch {
  store_view store;
  key_batch keys;
  /// Optional: one for each key.
  given_row* given;
  /// Optional: a flag for each key, or its tier.
  u8* mask;
  bool mask_has_tiers;
  bool promotes;
  miss_sample sample;

  CUBBY_HD embedding_tier report(std::size_t i, embedding_tier tier) const {
    if (mask != nullptr) mask[i] = min(static_cast<u8>(tier), mask_has_tiers ? 0xff : 1);
    sample.record(i, tier == embedding_tier::host);
    return tier;
  }

  /// For a pooled lookup: the row that is given or on the device, whose hit this counts. It may
  /// miss one, and then gives `no_tier`.
  [[nodiscard]] CUBBY_HD row_source find_quickly(const table_info& table, u64 position,
                                                 u64 key) const {
    if (given != nullptr && given[position].is_set()) return given[position].source();
    const row_source from = store.locate_quickly(table, key);
    if (from.row == nullptr) return from;
    store.hints.note(position, from.id);
    if (promotes) {
      const slot_usage usage(store.device, table.page_rows, from.id);
      usage.count_hit(usage.frequency());
    }
    return from;
  }

  /// `store_view::read`, which also makes the rows of unknown keys at `to`, and counts the misses.
  template <class T, class Copy>
  CUBBY_HD void fetch(const table_info& table, u64 key, bool wanted, row_source& from,
                      std::byte* to, bool is_stored, const Copy& copy) const {
    store.read(table, key, wanted, from, copy);
    if (!warp_group::any(wanted && from.tier != embedding_tier::cache)) return;
    write_initial_weights<T>(store, wanted && from.tier == embedding_tier::missing, table.index,
                             key, to, is_stored);
    if (promotes)
      count_misses(store, table, key,
                   wanted && from.tier == embedding_tier::host && from.guard != nullptr, from);
  }
};

/// Where the rows of an unpooled lookup go.
struct row_output {
  std::byte* rows;
  std::size_t stride;  // In bytes.
  row_shape shape;

  [[nodiscard]] CUBBY_HD std::byte* row(std::size_t i) const { return rows + i * stride; }
};

/// Copies each row of one table directly: from the device, or by zero-copy reads of the host.
template <class T>
struct serve_in_place {
  /// Several waves, which have a shorter tail than one.
  static constexpr unsigned threads_per_sm = 8192;

  lookup_batch batch;
  table_info table;
  row_output out;
  /// Optional: the keys that are on a list of misses.
  const bool* listed;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return batch.keys.count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool has_key) const {
    const u64 key = has_key ? batch.keys[i] : 0;
    const bool mine = has_key && (listed == nullptr || !listed[i]);
    const bool is_given = mine && batch.given != nullptr && batch.given[i].is_set();
    if (mine && batch.promotes && group.active_lanes <= latency_bound_keys) prefetch_index(key);
    const bool hit = from_device(group, i, key, mine && !is_given);
    if (hit) batch.report(i, embedding_tier::cache);
    if (!group.any(mine && !hit)) return hit ? embedding_tier::cache : no_tier;

    row_source from = is_given ? batch.given[i].source() : row_source{};
    batch.fetch<T>(table, key, mine && !hit, from, out.row(i), false, [&](const std::byte* row) {
      group.copy_rows(out.shape, table.format.weight_bytes, row, out.row(i));
    });
    return hit ? embedding_tier::cache : mine ? batch.report(i, from.tier) : no_tier;
  }

 private:
  /// Returns false if the key is not found there, or if its row changed meanwhile.
  [[nodiscard]] CUBBY_HD bool from_device(const warp_group& group, std::size_t i, u64 key,
                                          bool wanted) const {
    const row_source from = wanted ? batch.store.locate_quickly(table, key) : row_source{};
    const bool found = from.row != nullptr;
    if (!group.any(found)) return false;
    group.acquire();
    group.copy_device_rows(out.shape, found, found ? from.row : table.initial_row, out.row(i),
                           out.stride);
    group.acquire();
    if (!found) return false;
    const slot_usage usage(batch.store.device, table.page_rows, from.id);
    const u32 frequency = batch.promotes ? usage.frequency() : max_frequency;
    if (atomic_load(from.guard) != from.expected) return false;
    usage.count_hit(frequency);
    batch.store.hints.note(i, from.id);
    return true;
  }

  /// A small batch is bound by latency, so this asks for what a miss would need.
  CUBBY_HD void prefetch_index([[maybe_unused]] u64 key) const {
#ifdef __CUDA_ARCH__
    const host_index& index = batch.store.host.directory->indexes[index_directory::on_device];
    if (index.size != 0) prefetch_to_l2(index.cells + index.first_cell(table.index, key));
#endif
  }
};

}  // namespace cubby::detail::embedding
