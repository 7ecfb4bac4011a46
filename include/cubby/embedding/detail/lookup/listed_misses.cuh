// Serves many misses from a list that is ordered by their rows' addresses.
//
// What a GPU pays for in host memory is each new page that it touches, so it reads neighbouring
// rows together. If CPU threads help, they gather from the list's end while the GPU reads from its
// start. Each miss goes to whoever claims it first, so the two meet wherever their speeds put them,
// and the GPU never depends on the CPU.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/embedding/detail/lookup/gather.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>

namespace cubby::detail {

struct alignas(16) listed_miss {
  u32 position;
  u32 stamp;
  /// From the device's own index, if the directory's state names that.
  row_id row;
  u32 state;
};

template <class Key>
struct miss_list {
  u64* tickets;
  /// Counts, and after a scan each bin's start.
  u32* bins;
  /// Null unless the CPU helps.
  u32* claims;
  listed_miss* unordered;
  u32* ranks;
  listed_miss* misses;
  /// For each key of the batch.
  bool* listed;
  u32 room;
  u32 bin_count;
  u32 bin_shift;

  [[nodiscard]] CUBBY_HD u32 size() const { return static_cast<u32>(min(*tickets, room)); }

  [[nodiscard]] CUBBY_HD u32& bin_of(const listed_miss& miss) const {
    return bins[miss.row == no_row_id ? miss.position % bin_count
                                      : min(miss.row >> bin_shift, bin_count - 1)];
  }

  [[nodiscard]] CUBBY_HD bool claim(std::size_t place) const {
    return claims == nullptr || atomic_cas(claims + place, 0, 1) == 0;
  }

  static CUBBY_HD bool is_located(const listed_miss& miss) {
    return directory<Key>::index_of(miss.state) == directory<Key>::mirror;
  }
};

/// Lists the keys that miss, as far as there is room.
template <class Key>
struct list_miss {
  row_lookup<Key> batch;
  miss_list<Key> list;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto home = batch.cache.home_of(batch.keys[i]);
    bool missed = batch.cache.find_lately(home).slot == no_slot;
    set_status set{};
    if (missed) {
      set = batch.cache.state_of(home.set);
      missed = batch.cache.find_dirty(home, set).slot == no_slot;
    }
    const u64 ticket = missed ? fetch_increment(list.tickets) : list.room;
    list.listed[i] = ticket < list.room;
    if (ticket >= list.room) return;

    listed_miss miss{static_cast<u32>(i), set.stamp, no_row_id, batch.table->enter()};
    if (list.is_located(miss)) miss.row = batch.table->find(miss.state, home.key);
    list.unordered[ticket] = miss;
    list.ranks[ticket] = atomic_add(&list.bin_of(miss), 1);
  }
};

template <class Key>
struct order_miss {
  miss_list<Key> list;

  CUBBY_HD void operator()(std::size_t ticket) const {
    if (ticket >= list.size()) return;
    const listed_miss miss = list.unordered[ticket];
    list.misses[list.bin_of(miss) + list.ranks[ticket]] = miss;
  }
};

template <class Key>
struct request_miss {
  const Key* keys;
  miss_list<Key> list;
  staging_area<Key> area;

  CUBBY_HD void operator()(std::size_t place) const {
    if (place == 0) atomic_store(area.count, list.size());
    if (place >= list.size()) return;
    const listed_miss miss = list.misses[place];
    list.claims[place] = 0;
    area.requests[place] = {
        keys[miss.position], miss.row,
        list.is_located(miss) ? directory<Key>::epoch_of(miss.state) : no_epoch};
  }
};

/// Reads rows over the link, from the list's start on.
template <class Key>
struct serve_listed {
  /// Few rows are under way at a time, since what the GPU has claimed the CPU cannot take.
  static constexpr unsigned threads_per_sm = listed_threads_per_sm;
  static constexpr unsigned most_members = listed_rows_per_warp;

  row_lookup<Key> batch;
  miss_list<Key> list;
  /// Optional: tells the CPU how far this has come.
  u32* progress;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return list.size(); }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t place,
                                     bool has_key) const {
    if (has_key && progress != nullptr && (place % gather_chunk == 0 || place + 1 == size()))
      atomic_store(progress, static_cast<u32>(place + 1));
    const listed_miss miss = has_key ? list.misses[place] : listed_miss{};
    const bool mine = has_key && list.claim(place);
    if (!group.any(mine)) return no_tier;
    const auto home = batch.cache.home_of(mine ? batch.keys[miss.position] : 0);
    return batch.serve_miss(group, miss.position, home, mine,
                            mine && list.is_located(miss)
                                ? batch.in_host_table(miss.row, miss.state, miss.stamp)
                                : row_source{});
  }
};

/// Copies gathered rows to the output as they arrive, from the list's end on.
template <class Key>
struct serve_gathered {
  /// Enough to fill the link. They wait for the CPU, so they leave most of the GPU to other work.
  static constexpr unsigned threads_per_sm = gathered_threads_per_sm;

  row_lookup<Key> batch;
  miss_list<Key> list;
  staging_area<Key> area;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return list.size(); }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t from_end,
                                     bool has_key) const {
    const std::size_t place = has_key ? size() - 1 - from_end : 0;
    u8 status = row_pending;
    for (backoff wait(500, 8000);; wait.pause()) {
      has_key = has_key && atomic_load(list.claims + place) == 0;
      if (has_key && status == row_pending) status = atomic_load(area.statuses + place);
      if (!group.any(has_key && status == row_pending)) break;
    }
    const bool mine = has_key && list.claim(place);
    if (!group.any(mine)) return no_tier;
    group.acquire(/*of_cpu_writes=*/true);

    const listed_miss miss = mine ? list.misses[place] : listed_miss{};
    row_source from;
    if (mine) {
      const bool found = status == row_staged;
      from = {found ? area.rows + place * batch.shape.bytes() : batch.default_row, nullptr, 0,
              miss.stamp, found ? embedding_tier::host : embedding_tier::missing};
    }
    group.copy_rows(batch.shape, from.row, batch.out.row(miss.position));
    return batch.finish_miss(group, miss.position,
                             batch.cache.home_of(mine ? batch.keys[miss.position] : 0), from,
                             /*was_gathered=*/true);
  }
};

}  // namespace cubby::detail
