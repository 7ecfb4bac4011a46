// One block's copy of a region of a packed table, in shared memory.
//
// Most new cells are appended to their home bucket with one atomic increment, and no comparison of
// keys. Duplicates are merged afterwards. Only the cells whose bucket was full need probing.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/device/block_scan.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/table_ref.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

/// The whole block calls every member.
template <class Table>
class shared_region {
  using cell = typename Table::cell;
  static constexpr u32 bucket_slots = Table::bucket_slots;
  static constexpr u32 max_buckets = 2 * region_groups;

 public:
  /// The capacity of the list of deferred cells: those whose home bucket was full.
  static constexpr u32 max_deferred = max_buckets * bucket_slots * 9 / 8;

  /// One block for each region. Looping over several would need too many registers.
  static launch_shape shape_for(const Table& table) {
    return {table.shape().regions(), region_threads, sizeof(storage)};
  }

  __device__ explicit shared_region(const Table& table)
      : table_(table), region_(table.region(blockIdx.x)) {
    if (threadIdx.x == 0) shared().deferred_count = 0;
  }

  [[nodiscard]] __device__ u32 slot_count() const { return region_.groups * Table::group_slots; }

  /// A view that probes this copy instead of the table, for `probe_scope::region`.
  [[nodiscard]] __device__ Table table() const {
    return table_.with_region(shared().buckets[0].cell, shared().overflow_bits);
  }

  __device__ void start_empty() const {
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < 2 * max_buckets; i += region_threads)
      shared_quads()[i + threadIdx.x] = make_uint4(~0U, ~0U, ~0U, ~0U);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < max_buckets; i += region_threads) shared().fill[i + threadIdx.x] = 0;
    if (holds_overflow_word()) shared().overflow_bits[threadIdx.x] = 0;
    __syncthreads();
  }

  __device__ void load() const {
    const auto* from = reinterpret_cast<const bucket<cell>*>(region_.cells);
#pragma unroll 2
    for (u32 i = threadIdx.x; i < 2 * region_.groups; i += region_threads) {
      const bucket<cell> loaded = from[i];
      u32 used = 0;
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < bucket_slots; ++k)
        used += loaded.cell[k].tag != empty_tag<typename Table::word>;
      shared().buckets[i] = loaded;
      shared().fill[i] = used;
    }
    if (holds_overflow_word())
      shared().overflow_bits[threadIdx.x] = region_.overflow_bits[threadIdx.x];
    __syncthreads();
  }

  /// Appends each cell for which `belongs(cell, probe)` holds to its home bucket, or defers it if
  /// that is full. `count` must be below 2^16. Deferred cells past `max_deferred` are dropped.
  template <class Belongs>
  __device__ void append_to_buckets(const cell* cells, u32 count, const Belongs& belongs) {
    constexpr u32 in_flight = 32 / max(sizeof(cell), 8);
    for (u32 first = threadIdx.x; first < count; first += in_flight * region_threads) {
      cell loaded[in_flight];
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        if (first + i * region_threads < count) loaded[i] = cells[first + i * region_threads];
      }
      u32 overflowed = 0;
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        if (first + i * region_threads >= count) break;
        const probe_sequence probe = table_.home(Table::key_in(loaded[i]));
        if (!belongs(loaded[i], probe)) continue;
        const u32 home = 2 * (probe.group() % region_groups) + probe.half();
        const u32 position = atomicAdd(&shared().fill[home], 1);
        if (position < bucket_slots) {
          shared().buckets[home].cell[position] = loaded[i];
          ++changes_;
        } else {
          overflowed |= 1U << i;
        }
      }
      if (overflowed == 0) continue;
      for (u32 next = atomicAdd(&shared().deferred_count, __popc(overflowed));
           overflowed != 0 && next < max_deferred; overflowed &= overflowed - 1) {
        shared().deferred[next++] =
            static_cast<u16>(first + countr_zero(overflowed) * region_threads);
      }
    }
    __syncthreads();
  }

  /// Combines equal keys within each bucket. That is enough: no probe has passed a bucket that had
  /// room, so all copies of an appended key are in that bucket.
  template <class Op>
  __device__ void merge_duplicates(const Op& op) {
    for (u32 b = threadIdx.x; b < 2 * region_.groups; b += region_threads) {
      const bucket<cell> seen = shared().buckets[b];
      bool repeats = false;
      CUBBY_DETAIL_UNROLL
      for (u32 i = 1; i < bucket_slots; ++i) {
        CUBBY_DETAIL_UNROLL
        for (u32 j = 0; j < i; ++j)
          repeats |= seen.cell[i].tag == seen.cell[j].tag && !is_sentinel(seen.cell[i].tag);
      }
      if (repeats) merge_bucket(shared().buckets[b].cell, op);
    }
    __syncthreads();
  }

  /// Inserts the deferred cells, and those from `first` to `last`, by probing. Calls
  /// `out_of_region(cell)` for any that would have to leave the region.
  template <class Op, class OutOfRegion>
  __device__ void insert_deferred(const cell* cells, u32 first, u32 last, const Op& op,
                                  const OutOfRegion& out_of_region) {
    const Table copy = table();
    const u32 deferred = min(shared().deferred_count, max_deferred);
    for (u32 i = threadIdx.x; i < deferred + (last - first); i += region_threads) {
      const cell entry = cells[i < deferred ? shared().deferred[i] : first + (i - deferred)];
      const auto key = Table::key_in(entry);
      const auto result =
          copy.template insert_in_region<concurrent_writes::inserts, probe_scope::region>(
              key, Table::value_in(entry), copy.home(key));
      if (result.outcome == insert_outcome::inserted) ++changes_;
      if (result.outcome == insert_outcome::no_room) out_of_region(entry);
      if (result.outcome == insert_outcome::existed)
        copy.template combine<sharing::block>(result.slot, Table::value_in(entry), op);
    }
    __syncthreads();
  }

  /// Writes the region back. If the table was empty, two-slot buckets that are still empty are
  /// skipped; larger buckets are seldom empty.
  __device__ void store(bool table_was_empty = false) const {
    auto* to = reinterpret_cast<uint4*>(region_.cells);
    CUBBY_DETAIL_UNROLL
    for (u32 first = 0; first < 2 * max_buckets; first += region_threads) {
      const u32 i = first + threadIdx.x;
      if (i >= quad_count()) break;
      if (bucket_slots == 2 && table_was_empty &&
          shared().buckets[i / 2].cell[0].tag == empty_tag<typename Table::word>)
        continue;
      to[i] = shared_quads()[i];
    }
    if (holds_overflow_word())
      region_.overflow_bits[threadIdx.x] = shared().overflow_bits[threadIdx.x];
  }

  /// This thread's insertions minus the duplicates that it merged, so possibly negative. The sum
  /// over the block is the number of new entries.
  [[nodiscard]] __device__ int added() const { return changes_; }

 private:
  struct storage {
    bucket<cell> buckets[max_buckets];
    u32 overflow_bits[region_groups / 4];
    /// Each bucket's append cursor, which runs past `bucket_slots` on overflow.
    u32 fill[max_buckets];
    u16 deferred[max_deferred];
    u32 deferred_count;
  };

  static __device__ storage& shared() {
    extern __shared__ uint4 dynamic_shared[];
    return *reinterpret_cast<storage*>(dynamic_shared);
  }
  [[nodiscard]] __device__ bool holds_overflow_word() const {
    return 4 * threadIdx.x < region_.groups;
  }
  static __device__ uint4* shared_quads() { return reinterpret_cast<uint4*>(shared().buckets); }
  [[nodiscard]] __device__ u32 quad_count() const { return region_.groups * (group_bytes / 16); }

  template <class Op>
  __device__ void merge_bucket(cell* cells, [[maybe_unused]] const Op& op) {
    u32 kept = 0;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = 0; i < bucket_slots; ++i) {
      const cell entry = cells[i];
      cells[i] = empty_cell<cell>();
      u32 duplicate = is_sentinel(entry.tag) ? kept : 0;
      while (duplicate < kept && cells[duplicate].tag != entry.tag) ++duplicate;
      if (duplicate == kept) {
        cells[kept++] = entry;
        continue;
      }
      --changes_;
      if constexpr (updates<Op>) {
        cells[duplicate] = Table::pack(
            Table::key_in(entry),
            apply_op<device_space>(op, Table::value_in(cells[duplicate]), Table::value_in(entry)));
      }
    }
  }

  const Table& table_;
  region_memory<cell> region_;
  int changes_ = 0;
};

/// Adds the sum of a block's numbers to `total`. The whole block calls this, once.
__device__ inline void add_block_sum(u64& total, u32 own) {
  const u32 sum = scan_block<region_threads>(own).total;
  if (threadIdx.x == 0 && sum != 0) atomic_add(&total, sum);
}

}  // namespace cubby::detail::hashing

#endif
