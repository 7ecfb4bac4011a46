// Brings a batch's rows from the host to the device, however rare they are. It takes no write lock.
#pragma once

#include <cubby/embedding/detail/lookup/miss_list.cuh>
#include <cubby/embedding/detail/tiers/promotion.cuh>
#include <cubby/embedding/detail/tiers/storage.cuh>

namespace cubby::detail::embedding {

struct count_prefetch {
  store_counters* counters;
  u32 step;

  CUBBY_HD void operator()(std::size_t) const { atomic_add(&counters->prefetches, step); }
};

struct admit_listed {
  /// The link is the limit, and the rest of the GPU is for the batch that is training.
  static constexpr unsigned threads_per_sm = prefetch_threads_per_sm;
  static constexpr unsigned max_active_lanes = listed_rows_per_warp;

  store_view store;
  key_batch keys;
  miss_list list;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return list.size(); }

  CUBBY_HD void operator()(const warp_group& group, std::size_t index, bool pending) const {
    const listed_miss miss = pending ? list.misses[index] : listed_miss{};
    const table_info& table = store.tables[miss.table];
    const u64 key = pending ? keys[miss.position] : 0;
    const u32 number = atomic_load(&store.counters->prefetches);
    row_source from = pending ? store.on_host(table, key, miss.row, miss.sequence) : row_source{};
    // Two lanes can each hold the lock that the other tries, so they retry one at a time.
    random_backoff wait(256, 1 << 14);
    for (bool tries = pending;; wait.pause()) {
      replacement into;
      if (tries && from.tier == embedding_tier::host)
        into = candidate_set(store.device, table, table.hash_of(key)).for_prefetch(number);
      const bool has_moved = promotion(store, table, key, from, into).run(prefetch_tag(number));
      if (tries) pending = from.tier == no_tier || (into.slot != no_slot && !has_moved);
      if (!group.any(pending)) return;
      tries = group.elect(pending);
      if (tries) from = store.locate(table, key);
    }
  }
};

/// One that `spares_previous` runs beside the batch that the one before it was for.
template <class Space>
void queue_prefetch(const call<Space>& call, const tiered_storage<Space>& storage,
                    const executor& workers, const key_batch& keys, bool spares_previous) {
  if (keys.count == 0 || (storage.host_rows() == 0 && !call.capturing())) return;
  const std::size_t slice = min(keys.count, max_listed_misses);
  miss_lister<Space> lister(call, slice, slice, storage.host_rows(), storage.resource());
  for_each_index(call, 1, count_prefetch{storage.view().counters, spares_previous ? 1U : 2U});
  for (std::size_t first = 0; first < keys.count; first += slice) {
    const key_batch part = keys.slice(first, slice);
    for_each_key(call, workers, nullptr, part.count,
                 admit_listed{storage.view(), part, lister.list(storage.view(), part, true)});
  }
}

}  // namespace cubby::detail::embedding
