// Compacts a table in place, to remove what erasing leaves: tombstones, stale overflow bits, and
// keys far from their home buckets.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/compaction_steps.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

template <class Table>
CUBBY_HD bool needs_compaction(const Table& table, const table_counters& counters) {
  return counters.total().erased - counters.erased_at_compaction > table.slot_count() / 4;
}

/// Decides on the device whether the passes below do anything, so that the host need not wait.
template <class Table>
struct begin_compaction {
  Table table;

  CUBBY_HD void operator()(std::size_t) const {
    table_counters& counters = *table.counters();
    counters.compacting = needs_compaction(table, counters) ? 1 : 0;
    if (counters.compacting == 0) return;
    counters.erased_at_compaction = counters.total().erased;
    counters.longest_probe = 0;
  }
};

/// A fixed number of workers share the slots, so that a pass with nothing to do costs little.
template <class Table, compaction_step Step>
struct compaction_pass {
  Table table;
  std::size_t workers;

  CUBBY_HD void operator()(std::size_t worker) const {
    if (table.counters()->compacting == 0) return;
    for (u64 slot = worker; slot < table.slot_count(); slot += workers) {
      compaction_steps::run<Step, probe_scope::table>(table, slot);
    }
  }
};

template <class Space, class Table>
void compact_table(const call<Space>& call, const Table& table) {
  const std::size_t workers =
      is_device<Space> ? min(table.slot_count(), compaction_threads) : table.slot_count();
  for_each_index(call, 1, begin_compaction<Table>{table});
  if constexpr (!is_device<Space>) {
    if (table.counters()->compacting == 0) return;
  }
  for_each_index(call, workers,
                 compaction_pass<Table, compaction_step::move_toward_home>{table, workers});
  for_each_index(call, workers,
                 compaction_pass<Table, compaction_step::clear_overflow_bits>{table, workers});
  for_each_index(call, workers,
                 compaction_pass<Table, compaction_step::restore_overflow_bits>{table, workers});
}

}  // namespace cubby::detail::hashing
