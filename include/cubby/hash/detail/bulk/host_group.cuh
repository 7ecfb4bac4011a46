// Fast paths for a CPU thread in a packed table.
//
// A group is one cache line, and nearly every probe ends in its home group. Comparing all its slots
// without a branch costs less than the mispredictions of the general loop.
#pragma once

#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::hashing {

template <class Table>
class home_group {
  using word = typename Table::word;
  static constexpr u32 slots = Table::group_slots;
  static constexpr u32 half = Table::bucket_slots;

 public:
  home_group(const Table& table, const probe_sequence& probe)
      : first_(u64{probe.group()} * slots), cells_(table.region(0).cells + first_) {}

  /// A bit for each slot.
  template <concurrent_writes Writes = concurrent_writes::none>
  [[nodiscard]] u32 slots_with(word tag) const {
    u32 matches = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < slots; ++i) {
      const word held =
          Writes == concurrent_writes::none ? cells_[i].tag : atomic_load(&cells_[i].tag);
      matches |= static_cast<u32>(held == tag) << i;
    }
    return matches;
  }

  /// If so, no key has overflowed from the group.
  [[nodiscard]] bool has_room() const {
    return max(cells_[half - 1].tag, cells_[slots - 1].tag) == empty_tag<word>;
  }

  [[nodiscard]] u64 first_slot_of(u32 matches) const { return first_ + countr_zero(matches); }

  [[nodiscard]] typename Table::position first_of(u32 matches) const {
    return {first_slot_of(matches), cells_[countr_zero(matches)]};
  }

  /// Takes the first empty slot in probe order. The group must have room.
  u64 add(const probe_sequence& probe, const typename Table::cell& entry) const {
    const u32 empty = slots_with(empty_tag<word>);
    const u32 start = probe.half() * half;
    const u32 index = (start + countr_zero((empty | empty << slots) >> start)) % slots;
    cells_[index] = entry;
    return first_ + index;
  }

 private:
  u64 first_;
  typename Table::cell* cells_;
};

template <class Table>
[[gnu::noinline]] auto find_slow_path(const Table& table, const typename Table::key_type& key) {
  return table.template find<concurrent_writes::none>(key);
}

/// `find<concurrent_writes::none>`, with the fast path.
template <class Table>
[[gnu::always_inline]] inline typename Table::position find_on_host(
    const Table& table, const typename Table::key_type& key, const probe_sequence& probe) {
  if constexpr (Table::packed) {
    if (const typename Table::word tag = key_bits(key); !is_sentinel(tag)) {
      const home_group<Table> group(table, probe);
      if (const u32 matches = group.slots_with(tag)) return group.first_of(matches);
      if (!table.template has_overflowed<concurrent_writes::none>(probe))
        return {Table::absent, {}};
    }
    return find_slow_path(table, key);
  } else {
    return table.template find<concurrent_writes::none>(key, probe);
  }
}

template <concurrent_writes Writes, class Table>
[[gnu::noinline]] auto insert_slow_path(const Table& table, const typename Table::key_type& key,
                                        const typename Table::mapped_type& value,
                                        probe_sequence probe) {
  return table.template insert_in_region<Writes>(key, value, probe);
}

/// `insert_in_region`, with the fast path.
template <concurrent_writes Writes, class Table>
[[gnu::always_inline]] inline typename Table::insert_result insert_on_host(
    const Table& table, const typename Table::key_type& key,
    const typename Table::mapped_type& value, const probe_sequence& probe) {
  if constexpr (Table::packed) {
    if (const typename Table::word tag = key_bits(key); !is_sentinel(tag)) {
      const home_group<Table> group(table, probe);
      if (const u32 matches = group.template slots_with<Writes>(tag))
        return {group.first_slot_of(matches), insert_outcome::existed};
      if (Writes == concurrent_writes::none && group.has_room())
        return {group.add(probe, Table::pack(key, value)), insert_outcome::inserted};
    }
  }
  return insert_slow_path<Writes>(table, key, value, probe);
}

}  // namespace cubby::detail::hashing
