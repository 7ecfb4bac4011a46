// A per-block hash table in shared memory, which pre-aggregates equal keys before they reach the
// global table.
//
// Slots hold a 32-bit fingerprint and the index of an entry. The thread that claims a slot writes
// the entry. Others use it only after a barrier, so no thread spins.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/hash/detail/table_ref.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

/// The sizes of a block table's arrays, and their offsets in shared memory.
struct block_table_layout {
  u32 entries;
  /// With more entries than this, a hot key might find no room in the next tile.
  u32 flush_threshold;
  /// This many of the first entries have a value for each lane, so that a warp's updates of one hot
  /// key do not collide.
  u32 privatized;
  u32 buckets;  // Of two slots each.
  u32 entry_indices, keys, values, lane_masks, outcomes, count;
  u32 bytes;
};

template <class Table, class Op>
class block_table {
  using K = typename Table::key_type;
  using V = typename Table::mapped_type;
  using stored = atomic_value<V>;

  /// The lanes that have claimed their private value of an entry, and those that have initialised
  /// it.
  struct lane_mask {
    u32 claimed;
    u32 ready;
  };

  /// A sum's private values all start from zero, and so need no masks.
  static constexpr bool sums = adds_integers<Op, V> || adds_floats<Op, V>;

 public:
  static constexpr u32 no_entry = max_value<u16>;
  /// What `find_or_add` gives for a key whose entry it made.
  static constexpr u32 added = max_value<u32>;

  /// Sizes a table for up to `items` keys, within `budget` bytes of shared memory.
  static block_table_layout layout_for(std::size_t items, std::size_t budget) {
    constexpr std::size_t privatized_bytes = warp_size * sizeof(stored) + sizeof(lane_mask);
    constexpr std::size_t slot_bytes = sizeof(u32) + sizeof(u16);
    constexpr std::size_t entry_bytes = sizeof(in_words<K>) + sizeof(stored) + 1 + 2 * slot_bytes;
    // Each thread can claim one slot before it learns that the entries have run out.
    constexpr u32 spare_slots = combine_threads + 2;
    const std::size_t privatized =
        updates<Op> ? min(min(items / 512, 128), budget / 6 / privatized_bytes) : 0;
    const std::size_t room = budget - privatized * privatized_bytes - spare_slots * slot_bytes -
                             8 * arena_layout::alignment;

    block_table_layout layout{};
    layout.entries = static_cast<u32>(min(items, room / entry_bytes));
    layout.flush_threshold =
        layout.entries - (items == layout.entries ? 0 : min(layout.entries / 2, 2048));
    layout.privatized = static_cast<u32>(privatized);
    layout.buckets = layout.entries + spare_slots / 2;
    arena_layout arena;
    arena.add<u32>(2 * layout.buckets);
    layout.entry_indices = static_cast<u32>(arena.add<u16>(2 * layout.buckets + 1));
    layout.keys = static_cast<u32>(arena.add<in_words<K>>(layout.entries));
    layout.values = static_cast<u32>(arena.add<stored>(layout.entries + privatized * warp_size));
    layout.lane_masks = static_cast<u32>(arena.add<lane_mask>(privatized));
    layout.outcomes = static_cast<u32>(arena.add<u8>(layout.entries));
    layout.count = static_cast<u32>(arena.add<u32>(1));
    layout.bytes = static_cast<u32>(arena.bytes());
    return layout;
  }

  __device__ block_table(const Table& table, const Op& op, const block_table_layout& layout)
      : table_(table), op_(op), layout_(layout) {}

  /// The whole block calls this.
  __device__ void clear() {
    __syncthreads();
    for (u32 i = threadIdx.x; i < ceil_div(layout_.buckets, 2); i += combine_threads)
      array<uint4>(0)[i] = {};
    if constexpr (sums) {
      for (u32 i = threadIdx.x; i < layout_.privatized * warp_size; i += combine_threads) {
        array<stored>(layout_.values)[layout_.entries + i].set(
            static_cast<V>(-V{}));  // -0 is the identity of float addition.
      }
    }
    if (threadIdx.x < layout_.privatized)
      array<lane_mask>(layout_.lane_masks)[threadIdx.x] = {0, sums ? full_mask : 0};
    if (threadIdx.x == 0) {
      *array<u32>(layout_.count) = 0;
      array<u16>(layout_.entry_indices)[invalid_slot()] = no_entry;
    }
    latest_entry_ = 0;
    __syncthreads();
  }

  /// Zero is the empty sentinel, so the rare key with that tag bypasses this table.
  [[nodiscard]] __device__ u32 tag_of(const K& key) const {
    if constexpr (Table::packed) {
      return static_cast<u32>(mix(key_bits(key) ^ ~table_.shape().seed));
    } else {
      return mix(table_.home(key).secondary_hash());
    }
  }

  /// One past the last slot. Its entry is always `no_entry`.
  [[nodiscard]] __device__ u32 invalid_slot() const { return 2 * layout_.buckets; }

  /// The tag's slot if it is in its home bucket, as nearly all are, and else `invalid_slot()`.
  /// Branch-free.
  [[nodiscard]] __device__ u32 first_probe(u32 tag) const {
    const u32 bucket = fast_range(tag, layout_.buckets);
    const u64 both = atomic_load(array<u64>(0) + bucket);
    const bool is_second = static_cast<u32>(both >> 32) == tag;
    const bool found = tag != 0 && (is_second || static_cast<u32>(both) == tag);
    return found ? 2 * bucket + (is_second ? 1 : 0) : invalid_slot();
  }

  [[nodiscard]] __device__ u32 find(u32 tag) const {
    return search(tag, [&](u32) { return invalid_slot(); });
  }

  /// Returns the tag's slot, or `added` if this thread created the entry. Returns `invalid_slot()`
  /// for tag 0, or for a new tag once this thread has seen the table full.
  __device__ u32 find_or_add(u32 tag, const in_words<K>& key, const in_words<V>& value) {
    return search(tag, [&](u32 slot) {
      if (latest_entry_ >= layout_.entries) return invalid_slot();
      const u32 observed = atomicCAS(array<u32>(0) + slot, 0, tag);
      if (observed != 0) return observed == tag ? slot : keep_looking;
      latest_entry_ = atomicAdd(array<u32>(layout_.count), 1);
      const bool fits = latest_entry_ < layout_.entries;
      array<u16>(layout_.entry_indices)[slot] = static_cast<u16>(fits ? latest_entry_ : no_entry);
      if (!fits) return slot;
      array<in_words<K>>(layout_.keys)[latest_entry_] = key;
      array<stored>(layout_.values)[latest_entry_].set(value.get());
      return added;
    });
  }

  /// Whether this thread has seen that the table should be flushed.
  [[nodiscard]] __device__ bool needs_flush() const {
    return latest_entry_ >= layout_.flush_threshold;
  }

  /// `no_entry` if the table had no room, or the tag belongs to another key.
  [[nodiscard]] __device__ u32 entry_at(u32 slot, [[maybe_unused]] const K& key) const {
    const u32 entry = array<u16>(layout_.entry_indices)[slot];
    if constexpr (!Table::packed) {
      if (entry != no_entry && !keys_equal(device_space{}, table_.key_eq(), key_of(entry), key))
        return no_entry;
    } else if constexpr (sizeof(K) > sizeof(u32)) {
      if (entry != no_entry && key_bits(key_of(entry)) != key_bits(key)) return no_entry;
    }
    return entry;
  }

  __device__ void combine(u32 entry, const V& value) const {
    u32 target = entry;
    if constexpr (sums) {
      if (entry < layout_.privatized) target = lane_value(entry, threadIdx.x % warp_size);
    } else if (entry < layout_.privatized) {
      lane_mask& lanes = array<lane_mask>(layout_.lane_masks)[entry];
      const u32 lane = threadIdx.x % warp_size;
      if ((atomic_load(&lanes.ready) >> lane & 1) != 0) {
        target = lane_value(entry, lane);
      } else if ((atomicOr(&lanes.claimed, 1U << lane) >> lane & 1) == 0) {
        array<stored>(layout_.values)[lane_value(entry, lane)].set_atomically(value);
        block_fence();
        atomicOr(&lanes.ready, 1U << lane);
        return;
      }
    }
    atomic_combine<sharing::block, device_space>(array<stored>(layout_.values)[target], value, op_);
  }

  /// Inserts every entry into the global table, and returns whether any found no room. The whole
  /// block calls this, after a barrier.
  __device__ bool flush() const {
    const u32 count = min(*array<u32>(layout_.count), layout_.entries);
    bool rejected = false;
    for (u32 entry = threadIdx.x; entry < count; entry += combine_threads) {
      const insert_outcome outcome =
          table_.template insert_or_apply<concurrent_writes::inserts, sharing::one_per_block>(
              key_of(entry), total_of(entry), op_);
      array<insert_outcome>(layout_.outcomes)[entry] = outcome;
      rejected |= outcome == insert_outcome::no_room;
    }
    return __syncthreads_or(rejected) != 0;
  }

  /// The outcome for one item of a flushed entry. The first item to ask gets the flush's own, and
  /// the others count as duplicates.
  [[nodiscard]] __device__ insert_outcome take_outcome(u32 entry) const {
    constexpr u32 taken = 0x80;
    const u32 shift = entry % 4 * 8;
    const u32 before = atomicOr(array<u32>(layout_.outcomes) + entry / 4, taken << shift) >> shift;
    const auto outcome = static_cast<insert_outcome>(before % taken);
    if ((before & taken) == 0) return outcome;
    if (outcome != insert_outcome::no_room) return insert_outcome::existed;
    table_.count_rejected();
    return outcome;
  }

 private:
  static constexpr u32 keep_looking = added - 1;

  template <class T>
  static __device__ T* array(u32 offset) {
    extern __shared__ uint4 dynamic_shared[];
    return at_offset<T>(reinterpret_cast<std::byte*>(dynamic_shared), offset);
  }

  /// Linear probing. At an empty slot, returns `at_free_slot(slot)` unless that is `keep_looking`.
  template <class AtFreeSlot>
  [[nodiscard]] __device__ u32 search(u32 tag, const AtFreeSlot& at_free_slot) const {
    if (tag == 0) return invalid_slot();
    for (u32 slot = 2 * fast_range(tag, layout_.buckets);;
         slot = slot + 1 == invalid_slot() ? 0 : slot + 1) {
      const u32 seen = atomic_load(array<u32>(0) + slot);
      if (seen == tag) return slot;
      if (seen != 0) continue;
      if (const u32 result = at_free_slot(slot); result != keep_looking) return result;
    }
  }

  [[nodiscard]] __device__ K key_of(u32 entry) const {
    return array<in_words<K>>(layout_.keys)[entry].get();
  }

  [[nodiscard]] __device__ u32 lane_value(u32 entry, u32 lane) const {
    return layout_.entries + entry * warp_size + lane;
  }

  /// Reduces an entry's value with its per-lane copies.
  [[nodiscard]] __device__ V total_of(u32 entry) const {
    const stored* values = array<stored>(layout_.values);
    in_words<V> total{};
    total.set(values[entry].template get<false>());
    if constexpr (updates<Op>) {
      u32 lanes =
          entry < layout_.privatized ? array<lane_mask>(layout_.lane_masks)[entry].ready : 0;
      // Neighbouring threads start at different lanes, and so in different banks.
      for (u32 lane = entry % warp_size; lanes != 0;
           lanes &= ~(1U << lane), lane = (lane + 1) % warp_size) {
        if ((lanes >> lane & 1) == 0) continue;
        total.set(apply_op<device_space>(op_, total.get(),
                                         values[lane_value(entry, lane)].template get<false>()));
      }
    }
    return total.get();
  }

  const Table& table_;
  const Op& op_;
  const block_table_layout& layout_;
  u32 latest_entry_ = 0;  // The last that this thread created.
};

}  // namespace cubby::detail::hashing

#endif
