// Inserts one region's share of a partitioned batch in shared memory, and writes the region whole.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/bulk/partition.cuh>

namespace cubby::detail {

inline constexpr u32 region_buckets = 2 * region_groups;

template <class Cell>
struct region_storage {
  static constexpr u32 slots = region_buckets * bucket<Cell>::size;
  /// The largest fine bin that can be built.
  static constexpr u32 max_items = slots + slots / 8;

  bucket<Cell> buckets[region_buckets];
  u32 marks[region_groups / 4];
  u32 fill[region_buckets];
  u16 deferred[max_items];  // Items whose home bucket was full.
  u32 deferred_count;
  u32 added;
};

/// One block's work. Most items drop into their home bucket after one counter increment, with no
/// look at what is there; duplicates are merged afterwards, and only the rest are probed for.
template <class Table, class Op>
class region_builder {
  using cell = typename Table::cell;
  using storage = region_storage<cell>;
  static constexpr u32 bucket_slots = Table::bucket_slots;

 public:
  __device__ region_builder(const Table& table, const Op& op, storage& shared)
      : table_(table), op_(op), shared_(shared), region_(table.region(blockIdx.x)) {}

  __device__ void run(const partition<cell>& work) {
    const cell* items = work.fine.bin(blockIdx.x);
    const u32 count = work.fine.size(blockIdx.x);
    const bool fresh = work.status->table_is_fresh != 0;
    if (count == 0) return;

    prefetch_block<build_threads>(items, count * sizeof(cell));
    fresh ? start_empty() : load_region();
    if (threadIdx.x == 0) shared_.deferred_count = shared_.added = 0;
    __syncthreads();
    drop_into_buckets(items, count);
    __syncthreads();
    merge_duplicates();
    __syncthreads();
    probe_for_deferred(items, work);
    atomicAdd(&shared_.added, added_);
    __syncthreads();
    store_region();
    if (threadIdx.x == 0) atomic_add(&table_.counters()->mine().inserted, shared_.added);
  }

 private:
  [[nodiscard]] __device__ uint4* shared_quads() const {
    return reinterpret_cast<uint4*>(shared_.buckets);
  }
  [[nodiscard]] __device__ uint4* global_quads() const {
    return reinterpret_cast<uint4*>(region_.cells);
  }
  [[nodiscard]] __device__ u32 quad_count() const { return region_.groups * (group_bytes / 16); }

  __device__ void start_empty() {
    for (u32 i = threadIdx.x; i < quad_count(); i += build_threads) {
      shared_quads()[i] = make_uint4(~0U, ~0U, ~0U, ~0U);
    }
    for (u32 i = threadIdx.x; i < region_buckets; i += build_threads) shared_.fill[i] = 0;
    for (u32 i = threadIdx.x; i < region_groups / 4; i += build_threads) shared_.marks[i] = 0;
  }

  __device__ void load_region() {
    const auto* from = reinterpret_cast<const bucket<cell>*>(global_quads());
#pragma unroll 3
    for (u32 i = threadIdx.x; i < 2 * region_.groups; i += build_threads) {
      const bucket<cell> loaded = from[i];
      u32 used = 0;
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < bucket_slots; ++k)
        used += loaded.cell[k].tag != empty_tag<typename Table::word>;
      shared_.buckets[i] = loaded;
      shared_.fill[i] = used;
    }
    for (u32 i = threadIdx.x; i < ceil_div(region_.groups, 4); i += build_threads) {
      shared_.marks[i] = region_.marks[i];
    }
  }

  __device__ void drop_into_buckets(const cell* items, u32 count) {
    constexpr u32 in_flight = 32 / greater(sizeof(cell), 8);
    for (u32 first = threadIdx.x; first < count; first += in_flight * build_threads) {
      cell loaded[in_flight];
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        if (first + i * build_threads < count) loaded[i] = items[first + i * build_threads];
      }
      u32 overflowed = 0;
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        if (first + i * build_threads >= count) break;
        const probe walk = table_.home(Table::key_in(loaded[i]));
        const u32 home = 2 * (walk.group() % region_groups) + walk.half();
        const u32 position = atomicAdd(&shared_.fill[home], 1);
        if (position < bucket_slots) {
          shared_.buckets[home].cell[position] = loaded[i];
          ++added_;
        } else {
          overflowed |= 1U << i;
        }
      }
      if (overflowed == 0) continue;
      for (u32 next = atomicAdd(&shared_.deferred_count, __popc(overflowed)); overflowed != 0;
           overflowed &= overflowed - 1) {
        const u32 i = __ffs(static_cast<int>(overflowed)) - 1;
        shared_.deferred[next++] = static_cast<u16>(first + i * build_threads);
      }
    }
  }

  /// A bucket that had room was never passed, so any other copy of a dropped key is in it too.
  __device__ void merge_duplicates() {
    for (u32 b = threadIdx.x; b < 2 * region_.groups; b += build_threads) {
      const bucket<cell> seen = shared_.buckets[b];
      bool repeats = false;
      CUBBY_DETAIL_UNROLL
      for (u32 i = 1; i < bucket_slots; ++i) {
        CUBBY_DETAIL_UNROLL
        for (u32 j = 0; j < i; ++j) {
          repeats |= seen.cell[i].tag == seen.cell[j].tag && !is_state(seen.cell[i].tag);
        }
      }
      if (repeats) merge_bucket(shared_.buckets[b].cell);
    }
  }

  __device__ void merge_bucket(cell* cells) {
    u32 kept = 0;
#pragma unroll 1
    for (u32 i = 0; i < bucket_slots; ++i) {
      const cell entry = cells[i];
      cells[i] = empty_cell<cell>();
      u32 twin = is_state(entry.tag) ? kept : 0;
      while (twin < kept && cells[twin].tag != entry.tag) ++twin;
      if (twin == kept) {
        cells[kept++] = entry;
        continue;
      }
      --added_;
      if constexpr (updates<Op>) {
        cells[twin] = Table::pack(
            Table::key_in(entry),
            combined<device_space>(op_, Table::value_in(cells[twin]), Table::value_in(entry)));
      }
    }
  }

  /// What would have to leave the region is left in the coarse bins' memory, which is free by now.
  __device__ void probe_for_deferred(const cell* items, const partition<cell>& work) {
    const Table region = table_.over_region(shared_.buckets[0].cell, shared_.marks);
    for (u32 i = threadIdx.x; i < shared_.deferred_count; i += build_threads) {
      const cell item = items[shared_.deferred[i]];
      const insert_outcome outcome =
          region.template insert_or_apply<writers::inserts, probe_scope::region>(
              Table::key_in(item), Table::value_in(item), op_);
      added_ += outcome == insert_outcome::inserted ? 1 : 0;
      if (outcome == insert_outcome::no_room) {
        work.coarse.cells[take_ticket(&work.status->unplaced)] = item;
      }
    }
  }

  __device__ void store_region() const {
    for (u32 i = threadIdx.x; i < quad_count(); i += build_threads) {
      global_quads()[i] = shared_quads()[i];
    }
    for (u32 i = threadIdx.x; i < ceil_div(region_.groups, 4); i += build_threads) {
      region_.marks[i] = shared_.marks[i];
    }
  }

  const Table& table_;
  const Op& op_;
  storage& shared_;
  region_memory<cell> region_;
  u32 added_ = 0;  // May wrap below zero in one thread; the block's sum is right.
};

template <class Table, class Op>
__global__ void __launch_bounds__(build_threads, resident_blocks(build_threads, 2048))
    build_regions_kernel(Table table, partition<typename Table::cell> work, Op op) {
  extern __shared__ uint4 dynamic_shared[];
  auto& shared = *reinterpret_cast<region_storage<typename Table::cell>*>(dynamic_shared);
  if (!work.abandoned()) region_builder<Table, Op>(table, op, shared).run(work);
}

}  // namespace cubby::detail

#endif
