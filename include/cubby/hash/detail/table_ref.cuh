// Interface: find, insert and erase one key at a time in an open-addressing table, in either space.
// NVRTC can compile this header.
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
enum class writers : u8 {
  none,     ///< No other thread writes, or reads while this one writes.
  inserts,  ///< A stale view is harmless, because the claim that follows it checks it.
  any,
};

/// The part of a table that a walk can reach.
enum class probe_scope : u8 {
  table,
  region,  ///< A copy of the key's home region. Walks that leave it give up.
};

template <class Cell>
struct region_memory {
  Cell* cells;
  u32* marks;
  u32 groups;
};

template <class Space, class Equal, class K>
CUBBY_HD bool same_key(Space, const Equal& equal, const K& a, const K& b) {
  return invoke_in(Space{}, equal, a, b);
}

/// In the host space a key's own `==` may be a host-only function.
CUBBY_DETAIL_ALLOW_HOST_CALLEE
template <class K, class = equality_result<K>,
          class = std::enable_if_t<std::is_base_of_v<equality<compares::by_operator>, equal_to<K>>>>
CUBBY_HD bool same_key(host_space, const equal_to<K>&, const K& a, const K& b) {
  return a == b;
}

/// A view of a table's memory. Only `table_layout` makes one.
template <class K, class V, class Space, class Hash, class Equal>
class table_ref {
 public:
  using key_type = K;
  using mapped_type = V;
  using space = Space;
  using hasher = Hash;
  using key_equal = Equal;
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
  [[nodiscard]] CUBBY_HD u64 slot_count() const { return (u64{shape_.groups} + 1) * group_slots; }

  /// For a caller that learns the outcome of each insertion.
  [[nodiscard]] CUBBY_HD table_ref without_overflow_state() const {
    table_ref same = *this;
    same.overflow_ = nullptr;
    return same;
  }

  [[nodiscard]] CUBBY_HD probe_sequence home(const K& key) const {
    const auto hashed = invoke_in(Space{}, hash_, key);
    static_assert(std::is_integral_v<decltype(hashed)>, "cubby: a hash must return an integer");
    return {static_cast<uint_of<max(sizeof hashed, 4)>>(hashed), shape_};
  }

  /// Whatever is in `slot`; `found` only if that is an entry.
  [[nodiscard]] CUBBY_HD position at(u64 slot) const {
    const cell seen = load_cell(slots_.cells + slot);
    return {is_state(seen.tag) ? absent : slot, seen};
  }

  /// `at` while nothing writes, which lets the compiler share the load.
  [[nodiscard]] CUBBY_HD position at_readonly(u64 slot) const { return {slot, slots_.cells[slot]}; }
  [[nodiscard]] CUBBY_HD bool is_occupied(u64 slot) const {
    return !is_state(slots_.cells[slot].tag);
  }

  [[nodiscard]] CUBBY_HD K key_at(const position& where) const {
    return slots_.key_at(where.slot, where.seen, where.slot >= u64{shape_.groups} * group_slots);
  }

  template <writers Writers = writers::none>
  [[nodiscard]] CUBBY_HD V value_at(const position& where) const {
    return slots_.template value_at<Writers == writers::any>(where.slot, where.seen);
  }

  template <writers Writers, probe_scope Scope = probe_scope::table>
  [[nodiscard]] CUBBY_HD position find(const K& key) const {
    return find<Writers, Scope>(key, home(key));
  }

  template <writers Writers, probe_scope Scope = probe_scope::table>
  [[nodiscard]] CUBBY_HD position find(const K& key, probe_sequence walk) const {
    const word tag = slots_.tag_of(key, walk, shape_);
    for (;;) {
      const u64 first = first_slot<Scope>(walk);
      const auto seen = load_bucket<Writers == writers::any>(slots_.cells + first);
      const in_bucket match = search<Writers>(seen, first, tag, key);
      if (match.index >= 0) return {first + match.index, match.seen};
      if (ends_empty(seen)) break;
      if (walk.next_half()) continue;
      if (!is_marked<Writers, Scope>(walk) || !walk.next_group(shape_)) break;
      if (walk.steps() < local_steps) continue;
      if (Scope == probe_scope::region) return {out_of_scope, {}};
      if (walk.steps() > atomic_load(&counters_->longest_walk)) break;
    }
    return {absent, {}};
  }

  /// Adds the entry unless its key is there.
  template <writers Writers>
  CUBBY_HD insert_result insert(const K& key, const V& value) const {
    // A warp counts its new entries before any of its threads starts a long walk, because a long
    // walk relies on the count to know when the table is full.
    for (bool goes_far = false;; goes_far = true) {
      const insert_result result =
          walk_and_insert<Writers, probe_scope::table>(key, value, home(key), goes_far);
      if (result.outcome == insert_outcome::inserted) increment(counters_->mine().inserted);
      if (result.outcome != insert_outcome::no_room) return result;
      if (!goes_far) continue;
      count_rejected();
      return result;
    }
  }

  CUBBY_HD void count_rejected() const {
    increment(counters_->mine().rejected);
    if (overflow_ != nullptr) overflow_->record_one();
  }

  /// The same within the key's home region. The caller does the counting.
  template <writers Writers, probe_scope Scope = probe_scope::table>
  CUBBY_HD insert_result insert_nearby(const K& key, const V& value,
                                       const probe_sequence& walk) const {
    return walk_and_insert<Writers, Scope>(key, value, walk, false);
  }

  template <writers Writers, sharing Sharing = sharing::any, class Op>
  CUBBY_HD insert_outcome insert_or_apply(const K& key, const V& value, const Op& op) const {
    const insert_result result = insert<Writers>(key, value);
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
    if (!vacate<writers::any>(where)) return false;
    increment(counters_->mine().erased);
    return true;
  }

  /// The same, but the caller does the counting.
  template <writers Writers>
  CUBBY_HD bool vacate(const position& where) const {
    if (!where.found()) return false;
    word& tag = slots_.cells[where.slot].tag;
    if constexpr (Writers == writers::none) {
      tag = erased_tag<word>;
      return true;
    } else {
      return atomic_cas(&tag, where.seen.tag, erased_tag<word>) == where.seen.tag;
    }
  }

  /// Asks for what a search will read first.
  CUBBY_HD void prefetch(const probe_sequence& walk) const {
#ifdef __CUDA_ARCH__
    prefetch_to_l2(slots_.cells + first_slot(walk));
#elif !defined(__CUDACC_RTC__)
    __builtin_prefetch(slots_.cells + first_slot(walk));
    __builtin_prefetch(marks_ + walk.group() / 4);
#endif
  }

  /// Whether a key with this walk's mark has passed its current group.
  template <writers Writers, probe_scope Scope = probe_scope::table>
  [[nodiscard]] CUBBY_HD bool is_marked(const probe_sequence& walk) const {
    const u32 group = group_of<Scope>(walk);
    const u32 four = Writers == writers::none ? marks_[group / 4] : atomic_load(&marks_[group / 4]);
    return ((four >> (group % 4 * 8)) & walk.mark()) != 0;
  }

  // For packed tables alone, whose bulk routes move whole cells and build regions apart.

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
    return {slots_.cells + u64{first} * group_slots, marks_ + first / 4,
            min(shape_.groups - first, region_groups)};
  }

  /// This table with a copy of one region in its place, for `probe_scope::region`.
  [[nodiscard]] CUBBY_HD table_ref over_region(cell* cells, u32* its_marks) const {
    table_ref copy = *this;
    copy.slots_.cells = cells;
    copy.marks_ = its_marks;
    return copy;
  }

 private:
  template <class>
  friend class table_layout;
  friend struct table_repair;

#ifndef __CUDACC_RTC__
  table_ref(slots_type slots, u32* marks, table_counters* counters, const table_shape& shape,
            const Hash& hash, const Equal& equal)
      : slots_(slots),
        marks_(marks),
        counters_(counters),
        overflow_(&counters->overflow),
        shape_(shape),
        hash_(hash),
        equal_(equal) {}
#endif

  static constexpr u64 may_lie_further = out_of_scope - 1;

  struct in_bucket {
    int index;  // Negative for none.
    cell seen;
  };

  template <probe_scope Scope = probe_scope::table>
  static CUBBY_HD u32 group_of(const probe_sequence& walk) {
    return Scope == probe_scope::table ? walk.group() : walk.group() % region_groups;
  }

  template <probe_scope Scope = probe_scope::table>
  static CUBBY_HD u64 first_slot(const probe_sequence& walk) {
    return u64{group_of<Scope>(walk)} * group_slots + walk.half() * bucket_slots;
  }

  /// Records that the walk's key lies beyond its current group, and moves on. Returns false if
  /// every group has been seen.
  template <writers Writers, probe_scope Scope>
  CUBBY_HD bool pass_group(probe_sequence& walk) const {
    const u32 group = group_of<Scope>(walk);
    const u32 bit = walk.mark() << (group % 4 * 8);
    if constexpr (Writers == writers::none) {
      marks_[group / 4] |= bit;
    } else if (Writers == writers::inserts || !is_marked<Writers, Scope>(walk)) {
      atomic_or(&marks_[group / 4], bit);
    }
    const bool goes_on = walk.next_group(shape_);
    if (Scope == probe_scope::table && walk.steps() >= local_steps) {
      atomic_max(&counters_->longest_walk, walk.steps());
    }
    return goes_on;
  }

  template <class Predicate>
  static CUBBY_HD in_bucket first_where(const bucket<cell>& seen, const Predicate& holds) {
#ifdef __CUDA_ARCH__
    in_bucket first{-1, {}};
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
  static CUBBY_HD in_bucket first_vacancy(const bucket<cell>& seen) {
    return first_where(seen, [](word tag) { return is_state(tag); });
  }

  static CUBBY_HD bool ends_empty(const bucket<cell>& seen) {
    return seen.cell[bucket_slots - 1].tag == empty_tag<word>;
  }

  template <writers Writers>
  [[nodiscard]] CUBBY_HD in_bucket search(const bucket<cell>& seen, [[maybe_unused]] u64 first,
                                          word tag, [[maybe_unused]] const K& key) const {
    in_bucket match{-1, {}};
    if constexpr (packed) {
      match = first_where(seen, [tag](word other) { return other == tag; });
    } else {
      CUBBY_DETAIL_UNROLL
      for (int i = 0; i < static_cast<int>(bucket_slots); ++i) {
        if (seen.cell[i].tag != tag) continue;
        if (Writers != writers::none) device_fence();
        if (same_key(Space{}, equal_, slots_.key_at(first + i, seen.cell[i], false), key))
          match.index = i;
      }
    }
    match.seen.tag = tag;  // Saves selecting it.
    return match;
  }

  /// Marks are set last, so that keys which find no room leave none to lengthen searches.
  template <writers Writers, probe_scope Scope>
  CUBBY_HD insert_result walk_and_insert(const K& key, const V& value, probe_sequence start,
                                         bool goes_far) const {
    const word tag = slots_.tag_of(key, start, shape_);
    probe_sequence walk = start;
    insert_result result{};
    for (bool known_absent = false;; known_absent = true, walk = start) {
      result = find_or_claim<Writers, Scope>(key, value, tag, walk, goes_far, known_absent);
      if (result.slot != may_lie_further) break;
      // Searching from within `find_or_claim` would take the registers of both.
      const position further = find<writers::any, Scope>(key);
      if (further.found()) return {further.slot, insert_outcome::existed};
      if (further.slot == out_of_scope) return {absent, insert_outcome::no_room};
    }
    // A caller that goes on to search must not depend on the key's inserter having got this far.
    if (result.outcome == insert_outcome::inserted ||
        (Writers == writers::any && result.outcome == insert_outcome::existed)) {
      CUBBY_DETAIL_NO_UNROLL
      while (start.steps() < walk.steps()) pass_group<Writers, Scope>(start);
    }
    return result;
  }

  /// Threads with equal keys race for the same first free slot, and the losers find the winner's
  /// key in it. That is why erasing must not run meanwhile.
  template <writers Writers, probe_scope Scope>
  CUBBY_HD insert_result find_or_claim(const K& key, const V& value, word tag, probe_sequence& walk,
                                       bool goes_far, bool known_absent) const {
    for (bool look_again = false;;) {
      const u64 first = first_slot<Scope>(walk);
      const auto seen = Writers == writers::any || look_again
                            ? load_bucket<true>(slots_.cells + first)
                            : load_bucket<false>(slots_.cells + first);
      const int match = search<Writers>(seen, first, tag, key).index;
      if (match >= 0) return {first + match, insert_outcome::existed};

      in_bucket vacancy = first_vacancy(seen);
      if (vacancy.index >= 0 && !ends_empty(seen) && is_free(vacancy.seen.tag) && !known_absent) {
        // The key may have passed this bucket before its slots were erased.
        return {may_lie_further, insert_outcome::no_room};
      }

      // A busy slot may be about to hold this key.
      look_again = vacancy.index >= 0 && !is_free(vacancy.seen.tag);
      if constexpr (!slots_type::packed || sizeof(cell) > 8) {
        if (look_again) backoff().pause();
      }
      for (; vacancy.index >= 0 && !look_again; vacancy.index = next_in_bucket(vacancy.index)) {
        const auto claim = slots_.template claim<Writers == writers::none>(
            first + vacancy.index, vacancy.seen, tag, key, value);
        if (claim.won) return {first + vacancy.index, insert_outcome::inserted};
        if (slots_type::packed && claim.rival == tag)
          return {first + vacancy.index, insert_outcome::existed};
        // After another key has taken an empty slot, the next one is worth a try unseen.
        look_again =
            vacancy.seen.tag != empty_tag<word> || is_state(claim.rival) || claim.rival == tag;
      }
      if (!look_again && !walk.next_half() && !leave_group<Scope>(walk, goes_far)) break;
    }
    return {absent, insert_outcome::no_room};
  }

  static CUBBY_HD int next_in_bucket(int index) {
    return index + 1 < static_cast<int>(bucket_slots) ? index + 1 : -1;
  }

  /// An insertion walks on for as long as the table is within its capacity, whatever the hash. Past
  /// that it stops where no key can be, rather than scan a full table.
  template <probe_scope Scope>
  CUBBY_HD bool leave_group(probe_sequence& walk, bool goes_far) const {
    const u32 next = walk.steps() + 1;
    if (next >= local_steps) {
      if (Scope == probe_scope::region || !goes_far) return false;
      if (next > atomic_load(&counters_->longest_walk) && counters_->size() > shape_.capacity)
        return false;
    }
    return walk.next_group(shape_);
  }

  slots_type slots_;
  u32* marks_;  // A byte for each group.
  table_counters* counters_;
  overflow_state* overflow_;
  table_shape shape_;
  Hash hash_;
  Equal equal_;
};

}  // namespace cubby::detail::hashing
