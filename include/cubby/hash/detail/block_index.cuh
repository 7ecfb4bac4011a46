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

  /// `arena` must be empty. `spare_buckets` shorten the probes.
  static block_index_layout in(arena_layout& arena, std::size_t entries, std::size_t privatized,
                               std::size_t copies = warp_size, std::size_t spare_buckets = 0) {
    const auto buckets = static_cast<u32>(entries + spare_slots / 2 + spare_buckets);
    arena.add<u32>(2 * buckets);
    const auto entry_indices = static_cast<u32>(arena.add<u16>(2 * buckets + 1));
    return {static_cast<u32>(entries),
            static_cast<u32>(privatized),
            static_cast<u32>(copies),
            buckets,
            entry_indices,
            static_cast<u32>(arena.add<u32>(1))};
  }

  /// The length of an array with a value for each entry, and for each private copy.
  [[nodiscard]] CUBBY_HD u32 values() const { return entries + privatized * copies; }

  u32 entries;
  /// This many of the first entries have private copies of their value, so that updates of one hot
  /// key do not collide. Each has a power of two of them, and at least one for each lane.
  u32 privatized;
  u32 copies;
  u32 buckets;  // Of two slots each.
  u32 entry_indices;
  u32 count;
};

/// For a block of `combine_threads`.
class block_index {
 public:
  static constexpr u32 no_entry = max_value<u16>;

  struct claim {
    u32 slot;
    bool is_added;
  };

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

  /// The same in any bucket.
  [[nodiscard]] __device__ u32 find(u32 tag) const { return probe(tag, false).slot; }

  /// Returns the tag's slot, and whether this thread made the entry and called `fill(entry)`. The
  /// slot is `invalid_slot()` for tag 0, which is the empty sentinel, or for a new tag once this
  /// thread has seen the table full.
  template <class Fill>
  __device__ claim find_or_add(u32 tag, const Fill& fill) {
    claim found = probe(tag, latest_entry_ < layout_.entries);
    // After the loop, the warp's lanes do this together.
    if (found.is_added) found.is_added = make_entry(found.slot, fill);
    return found;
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

  /// Where a copy of a privatized entry is, among the `values()`.
  [[nodiscard]] __device__ u32 private_copy(u32 entry, u32 copy) const {
    return entry * layout_.copies + (layout_.entries + copy);
  }

  /// The value that this thread should update, if all the copies start from the identity.
  [[nodiscard]] __device__ u32 own_value(u32 entry) const {
    return entry < layout_.privatized ? private_copy(entry, threadIdx.x & (layout_.copies - 1))
                                      : entry;
  }

 private:
  [[nodiscard]] __device__ claim probe(u32 tag, bool may_claim) const {
    if (tag == 0) return {invalid_slot(), false};
    claim found{invalid_slot(), false};
    for (u32 bucket = fast_range(tag, layout_.buckets);;) {
      // A bucket fills its first slot first.
      const u64 both = atomic_load(shared_array<u64>(0) + bucket);
      const auto first = static_cast<u32>(both);
      const bool is_second = first != tag && first != 0;
      const u32 slot = 2 * bucket + (is_second ? 1 : 0);
      u32 seen = is_second ? static_cast<u32>(both >> 32) : first;
      if (seen == 0) {
        if (!may_claim) break;
        seen = atomicCAS(shared_array<u32>(0) + slot, 0, tag);
      }
      if (seen == 0 || seen == tag) {
        found = {slot, seen == 0};
        break;
      }
      if (is_second) bucket = bucket + 1 == layout_.buckets ? 0 : bucket + 1;
    }
    return found;
  }

  template <class Fill>
  __device__ bool make_entry(u32 slot, const Fill& fill) {
    latest_entry_ = atomicAdd(shared_array<u32>(layout_.count), 1);
    const bool fits = latest_entry_ < layout_.entries;
    shared_array<u16>(layout_.entry_indices)[slot] =
        static_cast<u16>(fits ? latest_entry_ : no_entry);
    if (fits) fill(latest_entry_);
    return fits;
  }

  const block_index_layout& layout_;
  u32 latest_entry_ = 0;
};

}  // namespace cubby::detail::hashing

#endif
