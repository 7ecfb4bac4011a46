// Interface: `block_index` is a block's hash table in shared memory. It gives each 32-bit tag a
// dense entry, under which the caller keeps the key and whatever it combines.
//
// The thread that claims a slot makes the entry. Others use it only after a barrier, so no thread
// spins. A tag that gets no entry gets none in any thread, until the table is cleared.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/detail/device/warp.cuh>
#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

/// The array at this offset in the block's dynamic shared memory.
template <class T>
__device__ T* shared_array(u32 offset) {
  extern __shared__ uint4 dynamic_shared[];
  return at_offset<T>(reinterpret_cast<std::byte*>(dynamic_shared), offset);
}

struct block_index_layout {
  static constexpr std::size_t slot_bytes = sizeof(u32) + sizeof(u16);
  static constexpr std::size_t entry_bytes = 2 * slot_bytes;
  /// Each thread can claim one slot before it learns that the entries have run out.
  static constexpr u32 spare_slots = combine_threads + 2;
  /// What a block needs for no entries, with the padding of a few arrays of the caller's.
  static constexpr std::size_t fixed_bytes = spare_slots * slot_bytes + 8 * arena_layout::alignment;

  /// `arena` must be empty.
  static block_index_layout in(arena_layout& arena, std::size_t entries, std::size_t privatized) {
    const auto buckets = static_cast<u32>(entries + spare_slots / 2);
    arena.add<u32>(2 * buckets);
    const auto entry_indices = static_cast<u32>(arena.add<u16>(2 * buckets + 1));
    return {static_cast<u32>(entries), static_cast<u32>(privatized), buckets, entry_indices,
            static_cast<u32>(arena.add<u32>(1))};
  }

  /// The length of an array with a value for each entry, and for each private copy.
  [[nodiscard]] CUBBY_HD u32 values() const { return entries + privatized * warp_size; }

  u32 entries;
  /// This many of the first entries have a private copy of their value for each lane, so that a
  /// warp's updates of one hot key do not collide.
  u32 privatized;
  u32 buckets;  // Of two slots each.
  u32 entry_indices;
  u32 count;
};

/// For a block of `combine_threads`.
class block_index {
 public:
  static constexpr u32 no_entry = max_value<u16>;
  /// What `find_or_add` gives for a tag whose entry it made.
  static constexpr u32 added = max_value<u32>;

  __device__ explicit block_index(const block_index_layout& layout) : layout_(layout) {}

  /// The whole block calls this, between barriers.
  __device__ void clear() {
    for (u32 i = threadIdx.x; i < ceil_div(layout_.buckets, 2); i += combine_threads)
      shared_array<uint4>(0)[i] = {};
    if (threadIdx.x == 0) {
      *shared_array<u32>(layout_.count) = 0;
      shared_array<u16>(layout_.entry_indices)[invalid_slot()] = no_entry;
    }
    latest_entry_ = 0;
  }

  /// One past the last slot. Its entry is always `no_entry`.
  [[nodiscard]] __device__ u32 invalid_slot() const { return 2 * layout_.buckets; }

  /// The tag's slot if it is in its home bucket, as nearly all are, and else `invalid_slot()`.
  /// Branch-free.
  [[nodiscard]] __device__ u32 first_probe(u32 tag) const {
    const u32 bucket = fast_range(tag, layout_.buckets);
    const u64 both = atomic_load(shared_array<u64>(0) + bucket);
    const bool is_second = static_cast<u32>(both >> 32) == tag;
    const bool found = tag != 0 && (is_second || static_cast<u32>(both) == tag);
    return found ? 2 * bucket + (is_second ? 1 : 0) : invalid_slot();
  }

  [[nodiscard]] __device__ u32 find(u32 tag) const {
    return search(tag, [&](u32) { return invalid_slot(); });
  }

  /// Returns the tag's slot, or `added` if this thread made the entry and called `fill(entry)`.
  /// Returns `invalid_slot()` for tag 0, which is the empty sentinel, or for a new tag once this
  /// thread has seen the table full.
  template <class Fill>
  __device__ u32 find_or_add(u32 tag, const Fill& fill) {
    return search(tag, [&](u32 slot) {
      if (latest_entry_ >= layout_.entries) return invalid_slot();
      const u32 observed = atomicCAS(shared_array<u32>(0) + slot, 0, tag);
      if (observed != 0) return observed == tag ? slot : keep_looking;
      latest_entry_ = atomicAdd(shared_array<u32>(layout_.count), 1);
      const bool fits = latest_entry_ < layout_.entries;
      shared_array<u16>(layout_.entry_indices)[slot] =
          static_cast<u16>(fits ? latest_entry_ : no_entry);
      if (!fits) return slot;
      fill(latest_entry_);
      return added;
    });
  }

  /// The last that this thread made, or tried to.
  [[nodiscard]] __device__ u32 latest_entry() const { return latest_entry_; }

  /// `no_entry` if the table had no room. This and `size` need a barrier first.
  [[nodiscard]] __device__ u32 entry_at(u32 slot) const {
    return shared_array<u16>(layout_.entry_indices)[slot];
  }

  [[nodiscard]] __device__ u32 size() const {
    return min(*shared_array<u32>(layout_.count), layout_.entries);
  }

  /// Where a lane's copy of a privatized entry is, among the `values()`.
  [[nodiscard]] __device__ u32 private_copy(u32 entry, u32 lane) const {
    return layout_.entries + entry * warp_size + lane;
  }

  /// The value that this thread should update, if all the copies start from the identity.
  [[nodiscard]] __device__ u32 own_value(u32 entry) const {
    return entry < layout_.privatized ? private_copy(entry, threadIdx.x % warp_size) : entry;
  }

 private:
  static constexpr u32 keep_looking = added - 1;

  /// Linear probing. At an empty slot, returns `at_free_slot(slot)` unless that is `keep_looking`.
  template <class AtFreeSlot>
  [[nodiscard]] __device__ u32 search(u32 tag, const AtFreeSlot& at_free_slot) const {
    if (tag == 0) return invalid_slot();
    for (u32 slot = 2 * fast_range(tag, layout_.buckets);;
         slot = slot + 1 == invalid_slot() ? 0 : slot + 1) {
      const u32 seen = atomic_load(shared_array<u32>(0) + slot);
      if (seen == tag) return slot;
      if (seen != 0) continue;
      if (const u32 result = at_free_slot(slot); result != keep_looking) return result;
    }
  }

  const block_index_layout& layout_;
  u32 latest_entry_ = 0;
};

}  // namespace cubby::detail::hashing

#endif
