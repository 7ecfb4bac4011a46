// Serves a batch's cache misses from a list that is binned by row address.
//
// A GPU pays for each new page of host memory that it touches, so it reads neighbouring rows
// together. If CPU threads help, they gather from the end of the list while the GPU reads from its
// start. Each miss goes to whichever claims it first, which balances the load, and the GPU never
// depends on the CPU.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/embedding/detail/lookup/gather.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>

namespace cubby::detail::embedding {

/// A miss: its key's position in the batch, and the cache set's sequence number and the directory's
/// state when it was listed.
struct alignas(16) listed_miss {
  u32 position;
  u32 sequence;
  /// From the device mirror of the index if `state` selects the mirror, and otherwise `no_row_id`.
  row_id row;
  u32 state;
};

template <class Key>
struct miss_list {
  u64* appended;
  /// Counts, and after a scan each bin's start.
  u32* bins;
  /// A flag for each miss, set by the kernel that serves it. Null unless CPU threads gather too.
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

  [[nodiscard]] CUBBY_HD bool claim(std::size_t index) const {
    return claims == nullptr || atomic_cas(claims + index, 0, 1) == 0;
  }

  /// Whether `miss.row` has been looked up already.
  static CUBBY_HD bool has_row_id(const listed_miss& miss) {
    return directory<Key>::index_of(miss.state) == directory<Key>::mirror;
  }
};

/// Appends the keys that miss to the list, up to its capacity.
template <class Key>
struct list_miss {
  row_lookup<Key> batch;
  miss_list<Key> list;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto home = batch.cache.home_of(batch.keys[i]);
    bool missed = batch.cache.find_via_l1(home).slot == no_slot;
    set_status set{};
    if (missed) {
      set = batch.cache.status_of(home.set);
      missed = batch.cache.find_dirty(home, set).slot == no_slot;
    }
    const u64 ticket = missed ? fetch_increment(list.appended) : list.capacity;
    list.listed[i] = ticket < list.capacity;
    if (ticket >= list.capacity) return;

    listed_miss miss{static_cast<u32>(i), set.sequence, no_row_id, batch.table->load_state()};
    if (list.has_row_id(miss)) miss.row = batch.table->find(miss.state, home.key);
    list.unordered[ticket] = miss;
    list.ranks[ticket] = atomic_add(&list.bin_of(miss), 1);
  }
};

/// Scatters the misses into their bins.
template <class Key>
struct order_miss {
  miss_list<Key> list;

  CUBBY_HD void operator()(std::size_t ticket) const {
    if (ticket >= list.size()) return;
    const listed_miss miss = list.unordered[ticket];
    list.misses[list.bin_of(miss) + list.ranks[ticket]] = miss;
  }
};

/// Writes the list into pinned memory, as requests for the CPU threads.
template <class Key>
struct request_miss {
  const Key* keys;
  miss_list<Key> list;
  staging_area<Key> area;

  CUBBY_HD void operator()(std::size_t index) const {
    if (index == 0) atomic_store(area.count, list.size());
    if (index >= list.size()) return;
    const listed_miss miss = list.misses[index];
    list.claims[index] = 0;
    area.requests[index] = {
        keys[miss.position], miss.row,
        list.has_row_id(miss) ? directory<Key>::epoch_of(miss.state) : no_epoch};
  }
};

/// Reads rows directly from host memory, from the start of the list.
template <class Key>
struct serve_listed {
  /// Few rows are in flight, since the CPU cannot take what the GPU has claimed.
  static constexpr unsigned threads_per_sm = listed_threads_per_sm;
  static constexpr unsigned max_active_lanes = listed_rows_per_warp;

  row_lookup<Key> batch;
  miss_list<Key> list;
  /// Optional: publishes this job's progress to the CPU.
  u32* progress;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return list.size(); }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t index,
                                     bool has_key) const {
    if (has_key && progress != nullptr && (index % gather_chunk == 0 || index + 1 == size()))
      atomic_store(progress, static_cast<u32>(index + 1));
    const listed_miss miss = has_key ? list.misses[index] : listed_miss{};
    const bool mine = has_key && list.claim(index);
    if (!group.any(mine)) return no_tier;
    const auto home = batch.cache.home_of(mine ? batch.keys[miss.position] : 0);
    return batch.serve_miss(group, miss.position, home, mine,
                            mine && list.has_row_id(miss)
                                ? batch.in_host_table(miss.row, miss.state, miss.sequence)
                                : row_source{});
  }
};

/// Copies gathered rows to the output as they arrive, from the list's end on.
template <class Key>
struct serve_gathered {
  /// Enough threads to saturate PCIe, and no more: they spin on the CPU's results, and should leave
  /// most of the GPU to other work.
  static constexpr unsigned threads_per_sm = gathered_threads_per_sm;

  row_lookup<Key> batch;
  miss_list<Key> list;
  staging_area<Key> area;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return list.size(); }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t from_end,
                                     bool has_key) const {
    const std::size_t index = has_key ? size() - 1 - from_end : 0;
    u8 status = row_pending;
    for (backoff wait(500, 8000);; wait.pause()) {
      has_key = has_key && atomic_load(list.claims + index) == 0;
      if (has_key && status == row_pending) status = atomic_load(area.statuses + index);
      if (!group.any(has_key && status == row_pending)) break;
    }
    const bool mine = has_key && list.claim(index);
    if (!group.any(mine)) return no_tier;
    group.acquire(/*of_cpu_writes=*/true);

    const listed_miss miss = mine ? list.misses[index] : listed_miss{};
    row_source from;
    if (mine) {
      const bool found = status == row_staged;
      from = {found ? area.rows + index * batch.shape.bytes() : batch.default_row, nullptr, 0,
              miss.sequence, found ? embedding_tier::host : embedding_tier::missing};
    }
    group.copy_rows(batch.shape, from.row, batch.out.row(miss.position));
    return batch.finish_miss(group, miss.position,
                             batch.cache.home_of(mine ? batch.keys[miss.position] : 0), from,
                             /*was_gathered=*/true);
  }
};

}  // namespace cubby::detail::embedding
