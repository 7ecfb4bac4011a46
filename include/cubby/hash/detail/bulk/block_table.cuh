// The keys and values of a `block_index`, which pre-aggregate equal keys before they reach the
// global table.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/block_index.cuh>
#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::hashing {

/// The sizes of a block table's arrays, and their offsets in shared memory.
struct block_table_layout : block_index_layout {
  /// With more entries than this, a hot key might find no room in the next tile.
  u32 flush_threshold;
  u32 keys, stored_values, lane_masks, outcomes;
  u32 bytes;
};

template <class Table, class Op>
class block_table : public block_index {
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
  /// Sizes a table for up to `items` keys, within `budget` bytes of shared memory.
  static block_table_layout layout_for(std::size_t items, std::size_t budget) {
    constexpr std::size_t privatized_bytes = warp_size * sizeof(stored) + sizeof(lane_mask);
    constexpr std::size_t entry_bytes =
        block_index_layout::entry_bytes + sizeof(in_words<K>) + sizeof(stored) + 1;
    const std::size_t privatized =
        updates<Op> ? min(min(items / 512, 128), budget / 6 / privatized_bytes) : 0;
    const std::size_t free_bytes =
        budget - privatized * privatized_bytes - block_index_layout::fixed_bytes;

    arena_layout arena;
    block_table_layout layout{};
    static_cast<block_index_layout&>(layout) =
        block_index_layout::in(arena, min(items, free_bytes / entry_bytes), privatized);
    layout.flush_threshold =
        layout.entries - (items == layout.entries ? 0 : min(layout.entries / 2, 2048));
    layout.keys = static_cast<u32>(arena.add<in_words<K>>(layout.entries));
    layout.stored_values = static_cast<u32>(arena.add<stored>(layout.values()));
    layout.lane_masks = static_cast<u32>(arena.add<lane_mask>(privatized));
    layout.outcomes = static_cast<u32>(arena.add<u8>(layout.entries));
    layout.bytes = static_cast<u32>(arena.bytes());
    return layout;
  }

  __device__ block_table(const Table& table, const Op& op, const block_table_layout& layout)
      : block_index(layout), table_(table), op_(op), layout_(layout) {}

  /// The whole block calls this.
  __device__ void clear() {
    __syncthreads();
    block_index::clear();
    if constexpr (sums) {
      for (u32 i = threadIdx.x; i < layout_.privatized * warp_size; i += combine_threads) {
        shared_array<stored>(layout_.stored_values)[layout_.entries + i].set(
            static_cast<V>(-V{}));  // -0 is the identity of float addition.
      }
    }
    if (threadIdx.x < layout_.privatized)
      shared_array<lane_mask>(layout_.lane_masks)[threadIdx.x] = {0, sums ? full_mask : 0};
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

  __device__ claim find_or_add(u32 tag, const in_words<K>& key, const in_words<V>& value) {
    return block_index::find_or_add(tag, [&](u32 entry) {
      shared_array<in_words<K>>(layout_.keys)[entry] = key;
      shared_array<stored>(layout_.stored_values)[entry].set(value.get());
    });
  }

  /// Whether this thread has seen that the table should be flushed.
  [[nodiscard]] __device__ bool needs_flush() const {
    return latest_entry() >= layout_.flush_threshold;
  }

  /// `no_entry` if the table had no room, or the tag belongs to another key.
  [[nodiscard]] __device__ u32 entry_at(u32 slot, [[maybe_unused]] const K& key) const {
    const u32 entry = block_index::entry_at(slot);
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
      target = own_value(entry);
    } else if (entry < layout_.privatized) {
      lane_mask& lanes = shared_array<lane_mask>(layout_.lane_masks)[entry];
      const u32 lane = threadIdx.x % warp_size;
      if ((atomic_load(&lanes.ready) >> lane & 1) != 0) {
        target = private_copy(entry, lane);
      } else if ((atomicOr(&lanes.claimed, 1U << lane) >> lane & 1) == 0) {
        shared_array<stored>(layout_.stored_values)[private_copy(entry, lane)].set_atomically(
            value);
        block_fence();
        atomicOr(&lanes.ready, 1U << lane);
        return;
      }
    }
    atomic_combine<sharing::block, device_space>(
        shared_array<stored>(layout_.stored_values)[target], value, op_);
  }

  /// Inserts every entry into the global table, and returns whether any found no room. The whole
  /// block calls this, after a barrier.
  __device__ bool flush() const {
    const u32 count = size();
    bool rejected = false;
    for (u32 entry = threadIdx.x; entry < count; entry += combine_threads) {
      const insert_outcome outcome =
          table_.template insert_or_apply<concurrent_writes::inserts, sharing::one_per_block>(
              key_of(entry), total_of(entry), op_);
      shared_array<insert_outcome>(layout_.outcomes)[entry] = outcome;
      rejected |= outcome == insert_outcome::no_room;
    }
    return __syncthreads_or(rejected) != 0;
  }

  /// The outcome for one item of a flushed entry. The first item to ask gets the flush's own, and
  /// the others count as duplicates.
  [[nodiscard]] __device__ insert_outcome take_outcome(u32 entry) const {
    constexpr u32 taken = 0x80;
    const u32 shift = entry % 4 * 8;
    const u32 before =
        atomicOr(shared_array<u32>(layout_.outcomes) + entry / 4, taken << shift) >> shift;
    const auto outcome = static_cast<insert_outcome>(before % taken);
    if ((before & taken) == 0) return outcome;
    if (outcome != insert_outcome::no_room) return insert_outcome::existed;
    table_.count_rejected();
    return outcome;
  }

 private:
  [[nodiscard]] __device__ K key_of(u32 entry) const {
    return shared_array<in_words<K>>(layout_.keys)[entry].get();
  }

  /// Reduces an entry's value with its per-lane copies.
  [[nodiscard]] __device__ V total_of(u32 entry) const {
    const stored* values = shared_array<stored>(layout_.stored_values);
    in_words<V> total{};
    total.set(values[entry].template get<false>());
    if constexpr (updates<Op>) {
      u32 lanes =
          entry < layout_.privatized ? shared_array<lane_mask>(layout_.lane_masks)[entry].ready : 0;
      // Neighbouring threads start at different lanes, and so in different banks.
      for (u32 lane = entry % warp_size; lanes != 0;
           lanes &= ~(1U << lane), lane = (lane + 1) % warp_size) {
        if ((lanes >> lane & 1) == 0) continue;
        total.set(apply_op<device_space>(op_, total.get(),
                                         values[private_copy(entry, lane)].template get<false>()));
      }
    }
    return total.get();
  }

  const Table& table_;
  const Op& op_;
  const block_table_layout& layout_;
};

}  // namespace cubby::detail::hashing

#endif
