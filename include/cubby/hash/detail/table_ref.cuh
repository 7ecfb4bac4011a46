// Interface: find, insert and erase one key at a time in an open-addressing table, in either space.
// NVRTC can compile this header.
//
// A bucket is the slots that one load reads, a group is two buckets, and a region is
// `region_groups` groups. A cell is a slot's contents. Its tag is the key's bits in a packed table,
// and otherwise a fingerprint of a key that is stored apart (a wide entry).
//
// A key takes the first free slot in its probe sequence. In each full group that it passed, it then
// sets one of eight overflow bits. A search therefore ends at an empty slot or at a clear bit,
// which keeps misses short at any load.
//
// Other parts may also use `probe_sequence`, `table_shape`, `table_counters`, and `pair_cell` with
// `load_cell`, which reads a key and its value in one access.
#pragma once

#include <cubby/hash/detail/combine.cuh>
#include <cubby/hash/detail/table/counters.cuh>
#include <cubby/hash/detail/table/slots.cuh>

namespace cubby::detail::hashing {

/// The writes of other threads that a read must allow for.
enum class concurrent_writes : u8 {
  none,      ///< No other thread writes, or reads while this one writes.
  inserts,   ///< Others only insert. A stale read is harmless, since the claim is a CAS.
  erasures,  ///< Others only erase for now, but may have inserted before.
  any,
};

/// The part of a table that a probe can reach.
enum class probe_scope : u8 {
  table,
  region,  ///< A copy of the key's home region. Probes that leave it give up.
};

template <class Cell>
struct region_memory {
  Cell* cells;
  u32* overflow_bits;
  u32 groups;
};

template <class Space, class Equal, class K>
CUBBY_HD bool keys_equal(Space, const Equal& equal, const K& a, const K& b) {
  return invoke_in(Space{}, equal, a, b);
}

/// In the host space a key's own `==` may be a host-only function.
CUBBY_DETAIL_ALLOW_HOST_CALLEE
template <class K, class = equality_result<K>,
          class = std::enable_if_t<std::is_base_of_v<equality<compares::by_operator>, equal_to<K>>>>
CUBBY_HD bool keys_equal(host_space, const equal_to<K>&, const K& a, const K& b) {
  return a == b;
}

/// A view of a table's memory. Only `table_layout` makes one.
template <class K, class V, class Space, class Hash, class Equal>
class table_ref {
 public:
  using key_type = K;
  using mapped_type = V;
  using space = Space;
  using slots_type = slots_for<K, V, Equal>;
  using word = typename slots_type::word;
  using cell = typename slots_type::cell;

  /// Whether a cell holds a whole entry.
  static constexpr bool packed = slots_type::packed;
  static constexpr bool has_values = slots_type::has_values;
  static constexpr u32 bucket_slots = bucket<cell>::size;
  static constexpr u32 group_slots = 2 * bucket_slots;
  static constexpr u64 absent = max_value<u64>;
  static constexpr u64 out_of_scope = absent - 1;

  /// A slot and the cell that was loaded from it. On a miss `slot` is `absent`, or `out_of_scope`
  /// if the probe would have left its region.
  struct position {
    u64 slot;
    cell seen;

    [[nodiscard]] CUBBY_HD bool found() const { return slot < out_of_scope; }
  };

  struct insert_result {
    u64 slot;
    insert_outcome outcome;
  };

  table_ref() = default;

  [[nodiscard]] CUBBY_HD const table_shape& shape() const { return shape_; }
  [[nodiscard]] CUBBY_HD table_counters* counters() const { return counters_; }
  /// Null if no container has to report this table's rejected keys.
  [[nodiscard]] CUBBY_HD overflow_state* overflow() const { return overflow_; }
  [[nodiscard]] CUBBY_HD const Hash& hash_function() const { return hash_; }
  [[nodiscard]] CUBBY_HD const Equal& key_eq() const { return equal_; }
  /// Includes one extra group, for packed keys whose bits equal a sentinel.
  [[nodiscard]] CUBBY_HD u64 slot_count() const { return (u64{shape_.groups} + 1) * group_slots; }

  /// For a caller that checks each insertion's outcome, so that rejections need not be thrown
  /// later.
  [[nodiscard]] CUBBY_HD table_ref without_overflow_state() const {
    table_ref same = *this;
    same.overflow_ = nullptr;
    return same;
  }

  /// The key's probe sequence, at its first bucket.
  [[nodiscard]] CUBBY_HD probe_sequence home(const K& key) const {
    const auto hashed = invoke_in(Space{}, hash_, key);
    static_assert(std::is_integral_v<decltype(hashed)>, "cubby: a hash must return an integer");
    return {static_cast<uint_of<max(sizeof hashed, 4)>>(hashed), shape_};
  }

  /// Whatever is in `slot`; `found` only if that is an entry.
  [[nodiscard]] CUBBY_HD position at(u64 slot) const {
    const cell seen = load_cell(slots_.cells + slot);
    return {is_sentinel(seen.tag) ? absent : slot, seen};
  }

  /// `at` while nothing writes, which lets the compiler share the load.
  [[nodiscard]] CUBBY_HD position at_readonly(u64 slot) const { return {slot, slots_.cells[slot]}; }
  [[nodiscard]] CUBBY_HD bool is_occupied(u64 slot) const {
    return !is_sentinel(slots_.cells[slot].tag);
  }

  [[nodiscard]] CUBBY_HD K key_at(const position& where) const {
    return slots_.key_at(where.slot, where.seen, where.slot >= u64{shape_.groups} * group_slots);
  }

  template <concurrent_writes Writes = concurrent_writes::none>
  [[nodiscard]] CUBBY_HD V value_at(const position& where) const {
    return slots_.template value_at<Writes >= concurrent_writes::erasures>(where.slot, where.seen);
  }

  template <concurrent_writes Writes, probe_scope Scope = probe_scope::table>
  [[nodiscard]] CUBBY_HD position find(const K& key) const {
    return find<Writes, Scope>(key, home(key));
  }

  template <concurrent_writes Writes, probe_scope Scope = probe_scope::table>
  [[nodiscard]] CUBBY_HD position find(const K& key, probe_sequence probe) const {
    const word tag = slots_.tag_of(key, probe, shape_);
    constexpr bool is_coherent = Writes >= concurrent_writes::erasures;
    // Two-slot buckets are often full, so their overflow bit is read beside the second one.
    constexpr bool reads_ahead = is_device<Space> && bucket_slots == 2 && !is_coherent;
    for (;;) {
      bool overflowed = true;
#ifdef __CUDA_ARCH__
#pragma unroll(reads_ahead ? 2 : 1)
#endif
      for (u32 half = 0; half < 2; ++half, probe.next_half()) {
        const u64 first = first_slot<Scope>(probe);
        const auto seen = packed && Writes == concurrent_writes::any
                              ? load_bucket_for(slots_.cells + first, tag)
                              : load_bucket<is_coherent>(slots_.cells + first);
        if (reads_ahead && half == 1) overflowed = has_overflowed<Writes, Scope>(probe);
        const bucket_match match = search<Writes>(seen, first, tag, key);
        if ((match.index >= 0) | ends_empty(seen) | !overflowed)
          return {match.index >= 0 ? first + match.index : absent, match.seen};
      }
      if (!reads_ahead && !has_overflowed<Writes, Scope>(probe)) break;
      if (!probe.next_group(shape_)) break;
      if (probe.steps() < max_local_probes) continue;
      if (Scope == probe_scope::region) return {out_of_scope, {}};
      if (probe.steps() > atomic_load(&counters_->longest_probe)) break;
    }
    return {absent, {}};
  }

  /// Adds the entry unless its key is there. `value` is a `V` or a `lazy_value`.
  template <concurrent_writes Writes, class Value = V>
  CUBBY_HD insert_result insert(const K& key, const Value& value) const {
    // Two attempts, so that a warp counts its new entries before any lane probes outside its
    // region: such a probe relies on the count to know when the table is full.
    for (bool may_leave_region = false;; may_leave_region = true) {
      const insert_result result =
          probe_and_insert<Writes, probe_scope::table>(key, value, home(key), may_leave_region);
      if (result.outcome == insert_outcome::inserted) increment(counters_->local_stripe().inserted);
      if (result.outcome != insert_outcome::no_room) return result;
      if (!may_leave_region) continue;
      count_rejected();
      return result;
    }
  }

  CUBBY_HD void count_rejected() const {
    increment(counters_->local_stripe().rejected);
    if (overflow_ != nullptr) overflow_->record_one();
  }

  /// `insert` within the key's home region. It does not update the counters.
  template <concurrent_writes Writes, probe_scope Scope = probe_scope::table>
  CUBBY_HD insert_result insert_in_region(const K& key, const V& value,
                                          const probe_sequence& probe) const {
    return probe_and_insert<Writes, Scope>(key, value, probe, false);
  }

  template <concurrent_writes Writes, sharing Sharing = sharing::any, class Op>
  CUBBY_HD insert_outcome insert_or_apply(const K& key, const V& value, const Op& op) const {
    const insert_result result = insert<Writes>(key, value);
    if (result.outcome == insert_outcome::existed) combine<Sharing>(result.slot, value, op);
    return result.outcome;
  }

  template <sharing Sharing = sharing::any, class Op>
  CUBBY_HD void combine([[maybe_unused]] u64 slot, [[maybe_unused]] const V& value,
                        [[maybe_unused]] const Op& op) const {
    if constexpr (updates<Op>) atomic_combine<Sharing, Space>(slots_.stored(slot), value, op);
  }

  /// Stores an equal key in a wide entry's place, while nothing reads the table.
  CUBBY_HD void replace_key(u64 slot, const K& key) const {
    slots_.entries[slot].key = copy_bits<uninitialized<K>>(key);
  }

  /// Returns false if there is no entry, or another thread erased it first.
  CUBBY_HD bool erase(const position& where) const {
    if (!erase_uncounted<concurrent_writes::any>(where)) return false;
    increment(counters_->local_stripe().erased);
    return true;
  }

  /// The same, but it does not update the counters.
  template <concurrent_writes Writes>
  CUBBY_HD bool erase_uncounted(const position& where) const {
    if (!where.found()) return false;
    word& tag = slots_.cells[where.slot].tag;
    if constexpr (Writes == concurrent_writes::none) {
      tag = tombstone_tag<word>;
      return true;
    } else {
      return atomic_cas(&tag, where.seen.tag, tombstone_tag<word>) == where.seen.tag;
    }
  }

  /// Prefetches what a search reads first.
  CUBBY_HD void prefetch(const probe_sequence& probe) const {
#ifdef __CUDA_ARCH__
    prefetch_to_l2(slots_.cells + first_slot(probe));
#elif !defined(__CUDACC_RTC__)
    __builtin_prefetch(slots_.cells + first_slot(probe));
    __builtin_prefetch(overflow_bits_ + probe.group() / 4);
#endif
  }

  /// Whether this key's overflow bit is set in the probe's current group.
  template <concurrent_writes Writes, probe_scope Scope = probe_scope::table>
  [[nodiscard]] CUBBY_HD bool has_overflowed(const probe_sequence& probe) const {
    const u32 group = group_of<Scope>(probe);
    const u32 four = Writes == concurrent_writes::none ? overflow_bits_[group / 4]
                                                       : atomic_load(&overflow_bits_[group / 4]);
    return ((four >> (group % 4 * 8)) & probe.overflow_bit()) != 0;
  }

  // For packed tables alone, whose bulk calls move whole cells and build regions in shared memory.

  [[nodiscard]] static CUBBY_HD cell pack(const K& key, const V& value) {
    return slots_type::make_cell(key_bits(key), value);
  }
  template <class Cell>
  [[nodiscard]] static CUBBY_HD K key_in(const Cell& packed_entry) {
    return copy_bits<K>(packed_entry.tag);
  }
  [[nodiscard]] static CUBBY_HD V value_in(const cell& packed_entry) {
    return slots_type::value_in(packed_entry);
  }

  [[nodiscard]] CUBBY_HD region_memory<cell> region(u32 index) const {
    const u32 first = index * region_groups;
    return {slots_.cells + u64{first} * group_slots, overflow_bits_ + first / 4,
            min(shape_.groups - first, region_groups)};
  }

  /// A view that probes a copy of one region instead of the table, for `probe_scope::region`.
  [[nodiscard]] CUBBY_HD table_ref with_region(cell* cells, u32* overflow_bits) const {
    table_ref copy = *this;
    copy.slots_.cells = cells;
    copy.overflow_bits_ = overflow_bits;
    return copy;
  }

 private:
  template <class>
  friend class table_layout;
  friend struct compaction_steps;

#ifndef __CUDACC_RTC__
  table_ref(slots_type slots, u32* overflow_bits, table_counters* counters,
            const table_shape& shape, const Hash& hash, const Equal& equal)
      : slots_(slots),
        overflow_bits_(overflow_bits),
        counters_(counters),
        overflow_(&counters->overflow),
        shape_(shape),
        hash_(hash),
        equal_(equal) {}
#endif

  /// The slot that `find_or_claim` returns at a tombstone, until the key is known to be absent.
  static constexpr u64 needs_full_search = out_of_scope - 1;

  struct bucket_match {
    int index;  // Negative for none.
    cell seen;
  };

  template <probe_scope Scope = probe_scope::table>
  static CUBBY_HD u32 group_of(const probe_sequence& probe) {
    return Scope == probe_scope::table ? probe.group() : probe.group() % region_groups;
  }

  template <probe_scope Scope = probe_scope::table>
  static CUBBY_HD u64 first_slot(const probe_sequence& probe) {
    return u64{group_of<Scope>(probe)} * group_slots + probe.half() * bucket_slots;
  }

  /// Sets the key's overflow bit in the probe's current group, and moves on. Returns false if every
  /// group has been seen.
  template <concurrent_writes Writes, probe_scope Scope>
  CUBBY_HD bool overflow_from_group(probe_sequence& probe) const {
    const u32 group = group_of<Scope>(probe);
    const u32 bit = probe.overflow_bit() << (group % 4 * 8);
    if constexpr (Writes == concurrent_writes::none) {
      overflow_bits_[group / 4] |= bit;
    } else if (Writes == concurrent_writes::inserts || !has_overflowed<Writes, Scope>(probe)) {
      atomic_or(&overflow_bits_[group / 4], bit);
    }
    const bool goes_on = probe.next_group(shape_);
    if (Scope == probe_scope::table && probe.steps() >= max_local_probes) {
      atomic_max(&counters_->longest_probe, probe.steps());
    }
    return goes_on;
  }

  template <class Predicate>
  static CUBBY_HD bucket_match first_where(const bucket<cell>& seen, const Predicate& holds) {
#ifdef __CUDA_ARCH__
    bucket_match first{-1, {}};
    CUBBY_DETAIL_UNROLL
    for (int i = bucket_slots - 1; i >= 0; --i) {
      if (holds(seen.cell[i].tag)) first = {i, seen.cell[i]};
    }
    return first;
#else
    // A CPU would mispredict a branch for each slot.
    u32 matches = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < bucket_slots; ++i)
      matches |= static_cast<u32>(holds(seen.cell[i].tag)) << i;
    if (matches == 0) return {-1, {}};
    return {static_cast<int>(countr_zero(matches)), seen.cell[countr_zero(matches)]};
#endif
  }

  /// The first slot that holds no entry.
  static CUBBY_HD bucket_match first_unoccupied(const bucket<cell>& seen) {
    return first_where(seen, [](word tag) { return is_sentinel(tag); });
  }

  /// Slots fill in order, so if the last is empty, no key has probed past this bucket.
  static CUBBY_HD bool ends_empty(const bucket<cell>& seen) {
    return seen.cell[bucket_slots - 1].tag == empty_tag<word>;
  }

  template <concurrent_writes Writes>
  [[nodiscard]] CUBBY_HD bucket_match search(const bucket<cell>& seen, [[maybe_unused]] u64 first,
                                             word tag, [[maybe_unused]] const K& key) const {
    bucket_match match{-1, {}};
    if constexpr (packed) {
      match = first_where(seen, [tag](word other) { return other == tag; });
    } else {
      CUBBY_DETAIL_UNROLL
      for (int i = 0; i < static_cast<int>(bucket_slots); ++i) {
        if (seen.cell[i].tag != tag) continue;
        if (Writes != concurrent_writes::none) device_fence();
        if (keys_equal(Space{}, equal_, slots_.key_at(first + i, seen.cell[i], false), key))
          match.index = i;
      }
    }
    match.seen.tag = tag;  // Known already, which saves a select for each slot.
    return match;
  }

  /// Overflow bits are set last, so that rejected keys leave none to lengthen searches.
  template <concurrent_writes Writes, probe_scope Scope, class Value>
  CUBBY_HD insert_result probe_and_insert(const K& key, const Value& value, probe_sequence start,
                                          bool may_leave_region) const {
    const word tag = slots_.tag_of(key, start, shape_);
    probe_sequence probe = start;
    insert_result result{};
    for (bool known_absent = false;; known_absent = true, probe = start) {
      result = find_or_claim<Writes, Scope>(key, value, tag, probe, may_leave_region, known_absent);
      if (result.slot != needs_full_search) break;
      // Searched here, since inlining `find` into `find_or_claim` would raise register pressure.
      const position further = find<concurrent_writes::any, Scope>(key);
      if (further.found()) return {further.slot, insert_outcome::existed};
      if (further.slot == out_of_scope) return {absent, insert_outcome::no_room};
    }
    // Even if the key existed, its inserter may not have set the bits yet, and this caller may
    // search for it next.
    if (result.outcome == insert_outcome::inserted ||
        (Writes == concurrent_writes::any && result.outcome == insert_outcome::existed)) {
      CUBBY_DETAIL_NO_UNROLL
      while (start.steps() < probe.steps()) overflow_from_group<Writes, Scope>(start);
      // A view's insertion may leave its room with no fence of its own.
      if (Writes == concurrent_writes::any && probe.steps() != 0) device_fence();
    }
    return result;
  }

  /// Threads with equal keys race for the same first free slot, and the losers find the winner's
  /// key in it. Erasing would change which slot that is; see rooms.cuh.
  template <concurrent_writes Writes, probe_scope Scope, class Value>
  CUBBY_HD insert_result find_or_claim(const K& key, const Value& value, word tag,
                                       probe_sequence& probe, bool may_leave_region,
                                       bool known_absent) const {
    for (bool reload = false;;) {
      const u64 first = first_slot<Scope>(probe);
      const auto seen = Writes == concurrent_writes::any || reload
                            ? load_bucket<true>(slots_.cells + first)
                            : load_bucket<false>(slots_.cells + first);
      const int match = search<Writes>(seen, first, tag, key).index;
      if (match >= 0) return {first + match, insert_outcome::existed};

      bucket_match vacancy = first_unoccupied(seen);
      if (vacancy.index >= 0 && !ends_empty(seen) && is_free(vacancy.seen.tag) && !known_absent) {
        // A tombstone: the key may have probed past this bucket before the erasure.
        return {needs_full_search, insert_outcome::no_room};
      }

      // A busy slot is claimed but not yet written, and may be about to hold this key.
      reload = vacancy.index >= 0 && !is_free(vacancy.seen.tag);
      if constexpr (!packed || sizeof(cell) > 8 || Writes == concurrent_writes::any) {
        if (reload) backoff().pause();
      }
      for (; vacancy.index >= 0 && !reload; vacancy.index = next_in_bucket(vacancy.index)) {
        const auto claim = slots_.template claim<Writes == concurrent_writes::none>(
            first + vacancy.index, vacancy.seen, tag, key, value);
        if (claim.won) return {first + vacancy.index, insert_outcome::inserted};
        if (slots_type::packed && claim.observed == tag)
          return {first + vacancy.index, insert_outcome::existed};
        // If another key took an empty slot, try the next one without reloading the bucket.
        reload = vacancy.seen.tag != empty_tag<word> || is_sentinel(claim.observed) ||
                 claim.observed == tag;
      }
      if (!reload && !probe.next_half() && !try_next_group<Scope>(probe, may_leave_region)) break;
    }
    return {absent, insert_outcome::no_room};
  }

  static CUBBY_HD int next_in_bucket(int index) {
    return index + 1 < static_cast<int>(bucket_slots) ? index + 1 : -1;
  }

  /// An insertion probes on while the table is within its capacity, whatever the hash. Past that it
  /// stops at the longest probe so far, beyond which no key can be, rather than scan a full table.
  template <probe_scope Scope>
  CUBBY_HD bool try_next_group(probe_sequence& probe, bool may_leave_region) const {
    const u32 next = probe.steps() + 1;
    if (next >= max_local_probes) {
      if (Scope == probe_scope::region || !may_leave_region) return false;
      if (next > atomic_load(&counters_->longest_probe) && counters_->size() > shape_.capacity)
        return false;
    }
    return probe.next_group(shape_);
  }

  slots_type slots_;
  u32* overflow_bits_;  // A byte for each group.
  table_counters* counters_;
  overflow_state* overflow_;
  table_shape shape_;
  Hash hash_;
  Equal equal_;
};

}  // namespace cubby::detail::hashing
