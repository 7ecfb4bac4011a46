// Serves a list of misses.
//
// If CPU threads help, they gather from the end of the list while the GPU reads from its start.
// Each miss goes to whichever claims it first, which balances the load, and the GPU never depends
// on the CPU.
#pragma once

#include <cubby/embedding/detail/lookup/gather.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>
#include <cubby/embedding/detail/lookup/miss_list.cuh>

namespace cubby::detail::embedding {

/// Writes the list into pinned memory, as requests for the CPU threads.
struct request_miss {
  key_batch keys;
  miss_list list;
  staging_area area;

  CUBBY_HD void operator()(std::size_t index) const {
    if (index == 0) atomic_store(area.count, list.size());
    if (index >= list.size()) return;
    const listed_miss miss = list.misses[index];
    list.claims[index] = 0;
    area.requests[index] = {keys[miss.position], miss.row, miss.table};
  }
};

/// Copies the rows of a list to a lookup's output. For a pooled lookup, whose batch has `given`, it
/// packs them into scratch instead, and leaves their reports to the pooling.
template <class T>
struct miss_server {
  lookup_batch batch;
  miss_list list;
  row_output out;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return list.size(); }

  [[nodiscard]] CUBBY_HD bool claim(std::size_t index) const {
    return atomic_cas(list.claims + index, 0, 1) == 0;
  }

  /// `staged` is the CPU's copy of the miss's row, if it has made one.
  CUBBY_HD embedding_tier serve(const warp_group& group, std::size_t index, bool mine,
                                const listed_miss& miss, bool is_located,
                                const std::byte* staged) const {
    const table_info& table = batch.store.tables[miss.table];
    const u64 key = mine ? batch.keys[miss.position] : 0;
    row_source from;
    if (mine && is_located) from = batch.store.on_host(table, key, miss.row, miss.sequence);
    const bool packs = batch.given != nullptr;
    std::byte* to = out.row(packs ? index : miss.position);
    const u32 bytes = packs ? table.format.state_offset : table.format.weight_bytes;
    batch.fetch<T>(table, key, mine, from, to, packs, [&](const std::byte* row) {
      group.copy_rows(out.shape, bytes, staged != nullptr ? staged : row, to);
      staged = nullptr;
    });
    if (!mine) return no_tier;
    if (!packs) return batch.report(miss.position, from.tier);
    batch.given[miss.position] = {from.row == nullptr ? nullptr : to, from.tier};
    return no_tier;
  }
};

/// Reads rows directly from host memory, from the start of the list.
template <class T>
struct serve_listed : miss_server<T> {
  /// Few rows are in flight, since the CPU cannot take what the GPU has claimed.
  static constexpr unsigned threads_per_sm = listed_threads_per_sm;
  static constexpr unsigned max_active_lanes = listed_rows_per_warp;

  /// Publishes this job's progress to the CPU. Null if that does not help.
  u32* progress;

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t index,
                                     bool has_key) const {
    if (has_key && progress != nullptr && (index % gather_chunk == 0 || index + 1 == this->size()))
      atomic_store(progress, static_cast<u32>(index + 1));
    const listed_miss miss = has_key ? this->list.misses[index] : listed_miss{};
    const bool mine = has_key && (progress == nullptr || this->claim(index));
    if (!group.any(mine)) return no_tier;
    return this->serve(group, index, mine, miss, miss.row != no_row_id, nullptr);
  }
};

/// Copies gathered rows as they arrive, from the list's end on.
template <class T>
struct serve_gathered : miss_server<T> {
  /// Enough threads to saturate PCIe, and no more: they spin on the CPU's results, and should leave
  /// most of the GPU to other work.
  static constexpr unsigned threads_per_sm = gathered_threads_per_sm;

  staging_area area;

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t from_end,
                                     bool has_key) const {
    const std::size_t index = has_key ? this->size() - 1 - from_end : 0;
    u8 status = row_pending;
    for (backoff wait(500, 8000);; wait.pause()) {
      has_key = has_key && atomic_load(this->list.claims + index) == 0;
      if (has_key && status == row_pending) status = atomic_load(area.statuses + index);
      if (!group.any(has_key && status == row_pending)) break;
    }
    const bool mine = has_key && this->claim(index);
    if (!group.any(mine)) return no_tier;
    group.acquire(/*of_cpu_writes=*/true);

    listed_miss miss = mine ? this->list.misses[index] : listed_miss{};
    const bool is_staged = mine && status == row_staged;
    if (is_staged && miss.row == no_row_id) miss.row = atomic_load(area.row_ids + index);
    return this->serve(group, index, mine, miss, status != row_skipped,
                       is_staged ? area.rows + index * area.row_bytes : nullptr);
  }
};

}  // namespace cubby::detail::embedding
