// Undoes the wear that erasing leaves, in place: keys far from home, stale marks and erased slots.
#pragma once

#include <cubby/hash/detail/table/table.cuh>

namespace cubby::detail {

template <class Table>
CUBBY_HD bool is_worn(const Table& table, const table_counters& counters) {
  return counters.total().erased - counters.erased_at_compaction > table.slot_count() / 4;
}

/// Decides on the device whether the passes below do anything, so that nobody has to wait for it.
template <class Table>
struct begin_compaction {
  Table table;

  CUBBY_HD void operator()(std::size_t) const {
    table_counters& counters = *table.counters;
    counters.compacting = is_worn(table, counters) ? 1 : 0;
    if (counters.compacting == 0) return;
    counters.erased_at_compaction = counters.total().erased;
    counters.longest_walk = 0;
  }
};

/// Moves an entry to the first free slot on its walk.
struct move_homeward {
  template <class Table>
  static CUBBY_HD void visit(const Table& table, u64 slot) {
    const auto where = table.at(slot);
    if (!where.found()) return;
    if constexpr (!Table::slots_type::packed) device_fence();  // It may have just moved here.
    const auto key = table.key_at(where);
    probe walk = table.home(key);
    const auto tag = table.slots.tag_of(key, walk, table.shape);
    while (table.first_slot(walk) != slot - slot % Table::bucket_slots) {
      const u64 first = table.first_slot(walk);
      const auto vacancy = table.first_vacancy(load_bucket<true>(table.slots.cells + first));
      if (vacancy.index < 0) {
        if (!walk.next_half() && !walk.next_group(table.shape)) return;
      } else if (is_free(vacancy.seen.tag) &&
                 table.slots
                     .claim(first + vacancy.index, vacancy.seen, tag, key, table.value_at(where))
                     .won) {
        atomic_store(&table.slots.cells[slot].tag, erased_tag<typename Table::word>);
        return;
      }
    }
  }
};

/// Clears the marks, and empties the erased slots that end a bucket.
struct forget_passages {
  template <class Table>
  static CUBBY_HD void visit(const Table& table, u64 slot) {
    if (slot % (4 * Table::group_slots) == 0) table.marks[slot / (4 * Table::group_slots)] = 0;
    if (slot % Table::bucket_slots != 0) return;
    auto* cells = table.slots.cells + slot;
    for (int i = Table::bucket_slots - 1; i >= 0 && is_free(cells[i].tag); --i) {
      cells[i] = empty_cell<typename Table::cell>();
    }
  }
};

/// Puts back the marks and erased slots that a search for this entry relies on.
struct retrace_walk {
  template <class Table>
  static CUBBY_HD void visit(const Table& table, u64 slot) {
    using word = typename Table::word;
    const auto where = table.at(slot);
    if (!where.found()) return;
    const auto key = table.key_at(where);
    probe walk = table.home(key);
    static_cast<void>(table.slots.tag_of(key, walk, table.shape));
    while (table.first_slot(walk) != slot - slot % Table::bucket_slots) {
      auto* passed = table.slots.cells + table.first_slot(walk);
      for (int i = Table::bucket_slots - 1; i >= 0 && is_free(atomic_load(&passed[i].tag)); --i) {
        atomic_store(&passed[i].tag, erased_tag<word>);
      }
      if (!walk.next_half() && !table.pass_group(walk)) return;
    }
  }
};

/// A fixed number of workers share the slots, so that a pass with nothing to do costs little.
template <class Table, class Pass>
struct compaction_pass {
  Table table;
  std::size_t workers;

  CUBBY_HD void operator()(std::size_t worker) const {
    if (table.counters->compacting == 0) return;
    for (u64 slot = worker; slot < table.slot_count(); slot += workers) Pass::visit(table, slot);
  }
};

template <class Space, class Table>
void compact_table(const call<Space>& call, const Table& table) {
  const std::size_t workers =
      is_device<Space> ? lesser(table.slot_count(), 1U << 19) : table.slot_count();
  for_each_index(call, 1, begin_compaction<Table>{table});
  if constexpr (!is_device<Space>) {
    if (table.counters->compacting == 0) return;
  }
  for_each_index(call, workers, compaction_pass<Table, move_homeward>{table, workers});
  for_each_index(call, workers, compaction_pass<Table, forget_passages>{table, workers});
  for_each_index(call, workers, compaction_pass<Table, retrace_walk>{table, workers});
}

}  // namespace cubby::detail
