// The steps that compact a table in place, one slot at a time. Each ends everywhere before the
// next. A region can be compacted by itself if no key has left its own.
#pragma once

#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::hashing {

enum class repair_step : u8 { move_toward_home, clear_marks, restore_marks };

struct table_repair {
  template <repair_step Step, probe_scope Scope, class Table>
  static CUBBY_HD void run(const Table& table, u64 slot) {
    if constexpr (Step == repair_step::move_toward_home) move_toward_home<Scope>(table, slot);
    if constexpr (Step == repair_step::clear_marks) clear_marks(table, slot);
    if constexpr (Step == repair_step::restore_marks) restore_marks<Scope>(table, slot);
  }

 private:
  /// Moves an entry to the first free slot on its walk.
  template <probe_scope Scope, class Table>
  static CUBBY_HD void move_toward_home(const Table& table, u64 slot) {
    const auto where = table.at(slot);
    if (!where.found()) return;
    if constexpr (!Table::packed) device_fence();  // It may have just moved here.
    const auto key = table.key_at(where);
    probe_sequence walk = table.home(key);
    const auto tag = table.slots_.tag_of(key, walk, table.shape_);
    for (u64 first = 0;
         (first = Table::template first_slot<Scope>(walk)) != slot - slot % Table::bucket_slots;) {
      const auto vacancy = table.first_vacancy(load_bucket<true>(table.slots_.cells + first));
      if (vacancy.index < 0) {
        if (!walk.next_half() && !walk.next_group(table.shape_)) return;
      } else if (is_free(vacancy.seen.tag) &&
                 table.slots_
                     .template claim<false>(first + vacancy.index, vacancy.seen, tag, key,
                                            table.value_at(where))
                     .won) {
        atomic_store(&table.slots_.cells[slot].tag, erased_tag<typename Table::word>);
        return;
      }
    }
  }

  /// Clears the marks, and empties the erased slots that end a bucket.
  template <class Table>
  static CUBBY_HD void clear_marks(const Table& table, u64 slot) {
    if (slot % (4 * Table::group_slots) == 0) table.marks_[slot / (4 * Table::group_slots)] = 0;
    if (slot % Table::bucket_slots != 0) return;
    auto* cells = table.slots_.cells + slot;
    for (int i = Table::bucket_slots - 1; i >= 0 && is_free(cells[i].tag); --i) {
      cells[i] = empty_cell<typename Table::cell>();
    }
  }

  /// Puts back the marks and erased slots that a search for this entry relies on.
  template <probe_scope Scope, class Table>
  static CUBBY_HD void restore_marks(const Table& table, u64 slot) {
    using word = typename Table::word;
    const auto where = table.at(slot);
    if (!where.found()) return;
    const auto key = table.key_at(where);
    probe_sequence walk = table.home(key);
    static_cast<void>(table.slots_.tag_of(key, walk, table.shape_));
    for (u64 first = 0;
         (first = Table::template first_slot<Scope>(walk)) != slot - slot % Table::bucket_slots;) {
      auto* passed = table.slots_.cells + first;
      for (int i = Table::bucket_slots - 1; i >= 0 && is_free(atomic_load(&passed[i].tag)); --i) {
        atomic_store(&passed[i].tag, erased_tag<word>);
      }
      if (walk.next_half()) continue;
      if (!table.template pass_group<writers::any, Scope>(walk)) return;
    }
  }
};

}  // namespace cubby::detail::hashing
