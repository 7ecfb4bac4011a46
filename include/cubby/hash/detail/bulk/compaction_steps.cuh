// The three passes that compact a table in place, for one slot. Each must finish for every slot
// before the next starts. A region can be compacted by itself if no key has left its own.
#pragma once

#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::hashing {

enum class compaction_step : u8 { move_toward_home, clear_overflow_bits, restore_overflow_bits };

struct compaction_steps {
  template <compaction_step Step, probe_scope Scope, class Table>
  static CUBBY_HD void run(const Table& table, u64 slot) {
    if constexpr (Step == compaction_step::move_toward_home) move_toward_home<Scope>(table, slot);
    if constexpr (Step == compaction_step::clear_overflow_bits) clear_overflow_bits(table, slot);
    if constexpr (Step == compaction_step::restore_overflow_bits)
      restore_overflow_bits<Scope>(table, slot);
  }

 private:
  /// Moves an entry to the first free slot in its probe sequence.
  template <probe_scope Scope, class Table>
  static CUBBY_HD void move_toward_home(const Table& table, u64 slot) {
    const auto where = table.at(slot);
    if (!where.found()) return;
    if constexpr (!Table::packed) device_fence();  // It may have just moved here.
    const auto key = table.key_at(where);
    probe_sequence probe = table.home(key);
    const auto tag = table.slots_.tag_of(key, probe, table.shape_);
    for (u64 first = 0;
         (first = Table::template first_slot<Scope>(probe)) != slot - slot % Table::bucket_slots;) {
      const auto vacancy = table.first_unoccupied(load_bucket<true>(table.slots_.cells + first));
      if (vacancy.index < 0) {
        if (!probe.next_half() && !probe.next_group(table.shape_)) return;
      } else if (is_free(vacancy.seen.tag) &&
                 table.slots_
                     .template claim<false>(first + vacancy.index, vacancy.seen, tag, key,
                                            table.value_at(where))
                     .won) {
        atomic_store(&table.slots_.cells[slot].tag, tombstone_tag<typename Table::word>);
        return;
      }
    }
  }

  /// Clears the overflow bits, and empties the tombstones that end a bucket.
  template <class Table>
  static CUBBY_HD void clear_overflow_bits(const Table& table, u64 slot) {
    if (slot % (4 * Table::group_slots) == 0)
      table.overflow_bits_[slot / (4 * Table::group_slots)] = 0;
    if (slot % Table::bucket_slots != 0) return;
    auto* cells = table.slots_.cells + slot;
    for (int i = Table::bucket_slots - 1; i >= 0 && is_free(cells[i].tag); --i) {
      cells[i] = empty_cell<typename Table::cell>();
    }
  }

  /// Restores the overflow bits and tombstones that a search for this entry relies on.
  template <probe_scope Scope, class Table>
  static CUBBY_HD void restore_overflow_bits(const Table& table, u64 slot) {
    using word = typename Table::word;
    const auto where = table.at(slot);
    if (!where.found()) return;
    const auto key = table.key_at(where);
    probe_sequence probe = table.home(key);
    static_cast<void>(table.slots_.tag_of(key, probe, table.shape_));
    for (u64 first = 0;
         (first = Table::template first_slot<Scope>(probe)) != slot - slot % Table::bucket_slots;) {
      auto* passed = table.slots_.cells + first;
      for (int i = Table::bucket_slots - 1; i >= 0 && is_free(atomic_load(&passed[i].tag)); --i) {
        atomic_store(&passed[i].tag, tombstone_tag<word>);
      }
      if (probe.next_half()) continue;
      if (!table.template overflow_from_group<concurrent_writes::any, Scope>(probe)) return;
    }
  }
};

}  // namespace cubby::detail::hashing
