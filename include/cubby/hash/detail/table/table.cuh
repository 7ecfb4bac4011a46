// Single-key operations on an open-addressing table, for both spaces.
//
// A key takes the first free slot on its walk. Leaving a full group, it sets one of that group's
// eight overflow marks. A search therefore ends at an empty slot or at a clear mark, which keeps
// misses short at any load.
#pragma once

#include <cubby/hash/detail/table/counters.cuh>
#include <cubby/hash/detail/table/slots.cuh>

namespace cubby::detail {

/// How much a read must allow for other threads' writes.
enum class traffic : u8 {
  none,     ///< Nothing writes.
  inserts,  ///< A stale view is harmless, because the claim that follows it checks it.
  any,
};

/// The part of a table that a walk can reach.
enum class reach : u8 {
  whole,
  region,  ///< A copy of the key's home region. Walks that leave it give up.
};

template <class Space, class Equal, class K>
CUBBY_HD bool same_key(Space, const Equal& equal, const K& a, const K& b) {
  return invoke_in(Space{}, equal, a, b);
}

/// In the host space a key's own `==` may be a host-only function.
CUBBY_DETAIL_ALLOW_HOST_CALLEE
template <class K, class = equality_result<K>, class = std::enable_if_t<std::is_class_v<K>>>
CUBBY_HD bool same_key(host_space, const equal_to<K>&, const K& a, const K& b) {
  return a == b;
}

template <class K, class V, class Space, class Hash, class Equal>
struct table {
  using key_type = K;
  using mapped_type = V;
  using space = Space;
  using slots_type = slots_for<K, V, Equal>;
  using word = typename slots_type::word;
  using cell = typename slots_type::cell;

  static constexpr u32 bucket_slots = bucket<cell>::size;
  static constexpr u32 group_slots = 2 * bucket_slots;
  static constexpr u64 absent = largest<u64>;
  static constexpr u64 out_of_reach = absent - 1;

  slots_type slots;
  u32* marks;  // A byte for each group.
  table_counters* counters;
  table_shape shape;
  Hash hash;
  Equal equal;

  struct position {
    u64 slot;
    cell seen;

    [[nodiscard]] CUBBY_HD bool found() const { return slot < out_of_reach; }
  };

  struct in_bucket {
    int index;  // Negative for none.
    cell seen;
  };

  struct insertion {
    u64 slot;
    insert_outcome outcome;
  };

  [[nodiscard]] CUBBY_HD u64 slot_count() const { return (u64{shape.groups} + 1) * group_slots; }

  [[nodiscard]] CUBBY_HD probe home(const K& key) const {
    const auto hashed = invoke_in(Space{}, hash, key);
    static_assert(std::is_integral_v<decltype(hashed)>, "cubby: a hash must return an integer");
    return {static_cast<uint_of<greater(sizeof hashed, 4)>>(hashed), shape};
  }

  template <reach Reach = reach::whole>
  static CUBBY_HD u32 group_of(const probe& walk) {
    return Reach == reach::whole ? walk.group() : walk.group() % region_groups;
  }

  template <reach Reach = reach::whole>
  static CUBBY_HD u64 first_slot(const probe& walk) {
    return u64{group_of<Reach>(walk)} * group_slots + walk.half() * bucket_slots;
  }

  /// Whatever is in `slot`; `found` only if that is an entry.
  [[nodiscard]] CUBBY_HD position at(u64 slot) const {
    const cell seen = load_cell(slots.cells + slot);
    return {is_state(seen.tag) ? absent : slot, seen};
  }

  [[nodiscard]] CUBBY_HD K key_at(const position& where) const {
    return slots.key_at(where.slot, where.seen, where.slot >= u64{shape.groups} * group_slots);
  }

  template <traffic Traffic = traffic::none>
  [[nodiscard]] CUBBY_HD V value_at(const position& where) const {
    return slots.template value_at<Traffic == traffic::any>(where.slot, where.seen);
  }

  template <traffic Traffic, reach Reach = reach::whole>
  [[nodiscard]] CUBBY_HD position find(const K& key) const {
    probe walk = home(key);
    const word tag = slots.tag_of(key, walk, shape);
    for (;;) {
      const u64 first = first_slot<Reach>(walk);
      const auto seen = load_bucket<Traffic == traffic::any>(slots.cells + first);
      const in_bucket match = search<Traffic>(seen, first, tag, key);
      if (match.index >= 0) return {first + match.index, match.seen};
      if (ends_empty(seen)) break;
      if (walk.next_half()) continue;
      if (!is_marked<Traffic, Reach>(walk) || !walk.next_group(shape)) break;
      if (walk.steps() < local_steps) continue;
      if (Reach == reach::region) return {out_of_reach, {}};
      if (walk.steps() > atomic_load(&counters->longest_walk)) break;
    }
    return {absent, {}};
  }

  /// Adds the entry unless its key is there.
  template <traffic Traffic, reach Reach = reach::whole>
  CUBBY_HD insertion insert(const K& key, const V& value) const {
    // A warp counts its new entries before any of its threads starts a long walk, because a long
    // walk relies on the count to know when the table is full.
    for (bool goes_far = false;; goes_far = true) {
      const insertion result = walk_and_insert<Traffic, Reach>(key, value, goes_far);
      if (Reach == reach::region) return result;
      if (result.outcome == insert_outcome::inserted) count_one(counters->mine().inserted);
      if (result.outcome != insert_outcome::no_room) return result;
      if (!goes_far) continue;
      count_one(counters->mine().rejected);
      return result;
    }
  }

  template <traffic Traffic, reach Reach = reach::whole, class Op>
  CUBBY_HD insert_outcome insert_or_apply(const K& key, const V& value,
                                          [[maybe_unused]] const Op& op) const {
    const insertion result = insert<Traffic, Reach>(key, value);
    if constexpr (updates<Op>) {
      if (result.outcome == insert_outcome::existed) combine(result.slot, value, op);
    }
    return result.outcome;
  }

  template <class Op>
  CUBBY_HD void combine(u64 slot, const V& value, const Op& op) const {
    slots.template combine<Space>(slot, value, op);
  }

  /// Returns false if there is no entry, or another thread erased it first.
  CUBBY_HD bool erase(const position& where) const {
    const word tag = where.seen.tag;
    if (!where.found() || atomic_cas(&slots.cells[where.slot].tag, tag, erased_tag<word>) != tag) {
      return false;
    }
    count_one(counters->mine().erased);
    return true;
  }

  /// Records that the walk's key lies beyond its current group, and moves on.
  template <reach Reach = reach::whole>
  CUBBY_HD bool pass_group(probe& walk) const {
    const u32 group = group_of<Reach>(walk);
    if (!is_marked<traffic::any, Reach>(walk)) {
      atomic_or(&marks[group / 4], walk.mark() << (group % 4 * 8));
    }
    if (!walk.next_group(shape)) return false;
    if (Reach == reach::whole && walk.steps() >= local_steps) {
      atomic_max(&counters->longest_walk, walk.steps());
    }
    return true;
  }

  /// The first slot that holds no entry.
  static CUBBY_HD in_bucket first_vacancy(const bucket<cell>& seen) {
    in_bucket vacancy{-1, {}};
    CUBBY_DETAIL_UNROLL
    for (int i = bucket_slots - 1; i >= 0; --i) {
      if (is_state(seen.cell[i].tag)) vacancy = {i, seen.cell[i]};
    }
    return vacancy;
  }

 private:
  static CUBBY_HD bool ends_empty(const bucket<cell>& seen) {
    return seen.cell[bucket_slots - 1].tag == empty_tag<word>;
  }

  template <traffic Traffic>
  [[nodiscard]] CUBBY_HD in_bucket search(const bucket<cell>& seen, [[maybe_unused]] u64 first,
                                          word tag, [[maybe_unused]] const K& key) const {
    in_bucket match{-1, {}};
    CUBBY_DETAIL_UNROLL
    for (int i = 0; i < static_cast<int>(bucket_slots); ++i) {
      if (seen.cell[i].tag != tag) continue;
      if constexpr (!slots_type::packed) {
        if (Traffic != traffic::none) device_fence();
        if (!same_key(Space{}, equal, slots.key_at(first + i, seen.cell[i], false), key)) continue;
      }
      match = {i, seen.cell[i]};
    }
    match.seen.tag = tag;  // Saves selecting it.
    return match;
  }

  /// Threads with equal keys race for the same first free slot, and the losers find the winner's
  /// key in it. That is why erasing must not run meanwhile.
  template <traffic Traffic, reach Reach>
  CUBBY_HD insertion walk_and_insert(const K& key, const V& value, bool goes_far) const {
    probe walk = home(key);
    const word tag = slots.tag_of(key, walk, shape);
    bool known_absent = false;
    for (bool look_again = false;;) {
      const u64 first = first_slot<Reach>(walk);
      const auto seen = Traffic == traffic::any || look_again
                            ? load_bucket<true>(slots.cells + first)
                            : load_bucket<false>(slots.cells + first);
      const int match = search<Traffic>(seen, first, tag, key).index;
      if (match >= 0) return {first + match, insert_outcome::existed};

      in_bucket vacancy = first_vacancy(seen);
      if (vacancy.index >= 0 && !ends_empty(seen) && is_free(vacancy.seen.tag) && !known_absent) {
        // The key may have passed this bucket before its slots were erased.
        const position further = find<traffic::any, Reach>(key);
        if (further.found()) return {further.slot, insert_outcome::existed};
        if (further.slot == out_of_reach) break;
        known_absent = true;
      }

      // A busy slot may be about to hold this key.
      look_again = vacancy.index >= 0 && !is_free(vacancy.seen.tag);
      if constexpr (!slots_type::packed || sizeof(cell) > 8) {
        if (look_again) backoff().pause();
      }
      for (; vacancy.index >= 0 && !look_again; vacancy.index = next_in_bucket(vacancy.index)) {
        const auto claim = slots.claim(first + vacancy.index, vacancy.seen, tag, key, value);
        if (claim.won) return {first + vacancy.index, insert_outcome::inserted};
        if (slots_type::packed && claim.rival == tag)
          return {first + vacancy.index, insert_outcome::existed};
        // After another key has taken an empty slot, the next one is worth a try unseen.
        look_again =
            vacancy.seen.tag != empty_tag<word> || is_state(claim.rival) || claim.rival == tag;
      }
      if (!look_again && !walk.next_half() && !leave_group<Reach>(walk, goes_far)) break;
    }
    return {absent, insert_outcome::no_room};
  }

  static CUBBY_HD int next_in_bucket(int index) {
    return index + 1 < static_cast<int>(bucket_slots) ? index + 1 : -1;
  }

  template <traffic Traffic, reach Reach>
  [[nodiscard]] CUBBY_HD bool is_marked(const probe& walk) const {
    const u32 group = group_of<Reach>(walk);
    const u32 four = Traffic == traffic::none ? marks[group / 4] : atomic_load(&marks[group / 4]);
    return ((four >> (group % 4 * 8)) & walk.mark()) != 0;
  }

  /// An insertion walks on for as long as the table is within its capacity, whatever the hash. Past
  /// that it stops where no key can be, rather than scan a full table.
  template <reach Reach>
  CUBBY_HD bool leave_group(probe& walk, bool goes_far) const {
    const u32 next = walk.steps() + 1;
    if (next >= local_steps) {
      if (Reach == reach::region || !goes_far) return false;
      if (next > atomic_load(&counters->longest_walk) && counters->size() > shape.capacity)
        return false;
    }
    return pass_group<Reach>(walk);
  }
};

}  // namespace cubby::detail
