// Lists the keys of a batch whose rows are on the host, in bins by address. A GPU pays for each new
// page of host memory that it touches, so it should read neighbouring rows together.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/core/detail/parallel/scan.cuh>
#include <cubby/embedding/detail/tiers/store_view.cuh>

namespace cubby::detail::embedding {

struct alignas(16) listed_miss {
  u32 position;
  /// Of the key's stripe when it was listed.
  u32 sequence;
  /// It is `no_row_id` if the index has not been probed.
  row_id row;
  u32 table;
};

struct miss_list {
  u64* appended;
  /// Counts, and after a scan each bin's start.
  u32* bins;
  /// A flag for each miss, set by the kernel that serves it, if CPU threads gather too.
  u32* claims;
  /// A counting sort: the misses as appended, each one's rank in its bin, and the sorted list.
  listed_miss* unordered;
  u32* ranks;
  listed_miss* misses;
  /// For each key of the batch, whether it is in the list.
  bool* listed;
  u32 capacity;
  u32 bin_count;
  u32 bin_shift;

  [[nodiscard]] CUBBY_HD u32 size() const { return static_cast<u32>(min(*appended, capacity)); }

  [[nodiscard]] CUBBY_HD u32& bin_of(const listed_miss& miss) const {
    return bins[miss.row == no_row_id ? miss.position % bin_count
                                      : min(miss.row >> bin_shift, bin_count - 1)];
  }

  /// Does nothing once the list is full.
  CUBBY_HD void append(const listed_miss& miss) const {
    const u64 ticket = fetch_increment(appended);
    if (ticket >= capacity) return;
    listed[miss.position] = true;
    unordered[ticket] = miss;
    ranks[ticket] = atomic_add(&bin_of(miss), 1);
  }
};

/// Appends a lookup's key to the list if it misses.
struct list_miss {
  store_view store;
  key_batch keys;
  /// A prefetch protects the rows that are there already, and probes even an index on the host.
  bool is_prefetch;

  CUBBY_HD void operator()(const miss_list& list, u32 i) const {
    const table_info& table = store.tables[keys.table_of(i)];
    const u64 key = keys[i];
    if (const row_source hit = store.locate_quickly(table, key); hit.row != nullptr) {
      if (!is_prefetch) return;
      const slot_usage usage(store.device, table.page_rows, hit.id);
      usage.set_prefetch_tag(prefetch_tag(atomic_load(&store.counters->prefetches)));
      if (usage.frequency() < prefetched_frequency) usage.set_frequency(prefetched_frequency);
      return;
    }
    const bool probes =
        is_prefetch || atomic_load(&store.host.directory->state) % index_directory::places <
                           index_directory::on_host;
    const row_source from = store.locate(table, key, probes);
    if (from.tier == (probes ? embedding_tier::host : embedding_tier::missing))
      list.append({i, from.expected, from.id, table.index});
  }
};

template <class Offer>
struct offer_key {
  miss_list list;
  Offer offer;

  CUBBY_HD void operator()(std::size_t i) const {
    list.listed[i] = false;
    offer(list, static_cast<u32>(i));
  }
};

/// Scatters the misses into their bins.
struct order_miss {
  miss_list list;

  CUBBY_HD void operator()(std::size_t ticket) const {
    if (ticket >= list.size()) return;
    const listed_miss miss = list.unordered[ticket];
    list.misses[list.bin_of(miss) + list.ranks[ticket]] = miss;
  }
};

template <class Space>
class miss_lister {
 public:
  /// For batches of up to `keys`, from pools of about `host_rows`.
  miss_lister(const call<Space>& call, std::size_t keys, std::size_t capacity, u64 host_rows,
              const resource_ptr<Space>& resource)
      : call_(call), resource_(resource) {
    const std::size_t bins = clamp(capacity / 4, 1, max_address_bins);
    arena_layout arena;
    arena.add<u64>(1);
    const std::size_t counts = arena.add<u32>(bins);
    counter_bytes_ = arena.bytes();
    const std::size_t claims = arena.add<u32>(capacity);
    const std::size_t unordered = arena.add<listed_miss>(capacity);
    const std::size_t ranks = arena.add<u32>(capacity);
    const std::size_t misses = arena.add<listed_miss>(capacity);
    const std::size_t listed = arena.add<bool>(keys);
    scratch_ = allocate<std::byte>(call, arena.bytes(), resource);
    std::byte* base = scratch_.data();
    list_ = {at_offset<u64>(base, 0),
             at_offset<u32>(base, counts),
             at_offset<u32>(base, claims),
             at_offset<listed_miss>(base, unordered),
             at_offset<u32>(base, ranks),
             at_offset<listed_miss>(base, misses),
             at_offset<bool>(base, listed),
             static_cast<u32>(capacity),
             static_cast<u32>(bins),
             static_cast<u32>(min(bit_width((max(host_rows, 1) - 1) / bins), 31))};
  }

  /// Queues the listing, in which `offer(list, i)` may append each of `count` positions.
  template <class Offer>
  const miss_list& list(std::size_t count, const Offer& offer) {
    call_.fill_bytes(scratch_.data(), 0, counter_bytes_);
    for_each_index(call_, count, offer_key<Offer>{list_, offer});
    exclusive_sum(call_, list_.bins, list_.bin_count, resource_);
    for_each_index(call_, list_.capacity, order_miss{list_});
    return list_;
  }

  const miss_list& list(const store_view& store, const key_batch& keys, bool is_prefetch) {
    return list(keys.count, list_miss{store, keys, is_prefetch});
  }

 private:
  const call<Space>& call_;
  resource_ptr<Space> resource_;
  buffer<std::byte, Space> scratch_;
  std::size_t counter_bytes_;
  miss_list list_;
};

}  // namespace cubby::detail::embedding
