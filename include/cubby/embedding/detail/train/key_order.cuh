// The order in which a step takes its keys, which changes no result.
//
// Rows that are only on the host go first, by address and a few at a time, as a lookup reads them.
#pragma once

#include <optional>

#include <cubby/embedding/detail/lookup/miss_list.cuh>
#include <cubby/embedding/detail/write/key_groups.cuh>

namespace cubby::detail::embedding {

/// The entries of `key_groups::lasts()` that one launch takes.
struct key_order {
  u32 count;
  /// It has no capacity if nothing is listed.
  miss_list host_rows = {};
  bool takes_host_rows = false;

  [[nodiscard]] CUBBY_HD std::size_t size() const {
    return takes_host_rows ? host_rows.size() : count;
  }

  /// Gives `count` for none. The hottest keys sort to the end, and take longest, so this goes
  /// backwards.
  [[nodiscard]] CUBBY_HD u32 entry(std::size_t index, bool is_valid) const {
    if (!is_valid) return count;
    if (takes_host_rows) return host_rows.misses[index].position;
    const auto i = static_cast<u32>(count - 1 - index);
    return host_rows.capacity != 0 && host_rows.listed[i] ? count : i;
  }
};

/// Lists the first entry of each key whose row is only on the host.
struct list_host_row {
  store_view store;
  key_batch keys;
  const u32* lasts;
  const row_place* places;
  bool are_sorted;

  CUBBY_HD void operator()(const miss_list& list, u32 i) const {
    const u32 last = lasts[i];
    if (are_sorted ? last == keys.count || (i != 0 && lasts[i - 1] == last) : last != i) return;
    const row_id home = places[last].home;
    const table_info& table = store.tables[keys.table_of(last)];
    if (home != no_row_id && store.locate_quickly(table, keys[last]).row == nullptr)
      list.append({i, 0, home, table.index});
  }
};

template <class Space>
class key_scheduler {
 public:
  /// Takes the keys as they come.
  key_scheduler(const call<Space>& call, const key_groups<Space>& groups)
      : call_(call), order_{static_cast<u32>(groups.keys().count)} {}

  /// Queues the listing. Groups that need a sort must have had it.
  void list_host_rows(const key_groups<Space>& groups, const store_view& store, u64 host_rows,
                      const resource_ptr<Space>& resource) {
    lister_.emplace(call_, order_.count, min(order_.count, max_listed_misses), host_rows, resource);
    order_.host_rows = lister_->list(
        order_.count,
        list_host_row{store, groups.keys(), groups.lasts(), groups.places(), groups.needs().sort});
  }

  /// Sets `job.order`, and allocates nothing.
  template <class Job>
  void run(const executor& workers, Job job) const {
    job.order = order_;
    if (lister_) {
      job.order.takes_host_rows = true;
      for_each_key(call_, workers, nullptr, min(order_.count, updated_host_rows), job);
      job.order.takes_host_rows = false;
    }
    for_each_key(call_, workers, nullptr, order_.count, job);
  }

 private:
  const call<Space>& call_;
  key_order order_;
  std::optional<miss_lister<Space>> lister_;
};

}  // namespace cubby::detail::embedding
