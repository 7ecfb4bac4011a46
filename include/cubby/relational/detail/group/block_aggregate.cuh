// Aggregates a segment of rows in a block's shared memory.
//
// A group that gets no entry there goes straight to the global table. At the end the block merges
// its entries into that table, or writes them out as they are if no other block has their groups.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/block_index.cuh>
#include <cubby/relational/detail/group/group_table.cuh>
#include <cubby/relational/detail/group/segments.cuh>

namespace cubby::detail::relational {

/// Records in shared memory, as an array for each of their words, so that they use every bank.
struct record_planes {
  u32 first;
  u32 plane_bytes;

  template <class T>
  [[nodiscard]] CUBBY_HD T& field([[maybe_unused]] u32 record, [[maybe_unused]] u32 offset) const {
#ifdef __CUDA_ARCH__
    return *hashing::shared_array<T>(first + offset / 8 * plane_bytes + offset % 8 + 8 * record);
#else
    __builtin_trap();
#endif
  }
};

struct block_layout {
  /// The most groups that a block can hold.
  static std::size_t capacity(const device_properties& gpu, u32 record_bytes) {
    return free_bytes(gpu) / (hashing::block_index_layout::entry_bytes + record_bytes);
  }

  /// For a block that has about this many groups and rows. The rest of its memory goes to private
  /// copies, and with so many rows that a key could be hot, some always does.
  static block_layout of(const device_properties& gpu, u32 record_bytes, std::size_t groups,
                         std::size_t rows) {
    const std::size_t entry_bytes = hashing::block_index_layout::entry_bytes + record_bytes;
    const std::size_t copy_bytes = warp_size * record_bytes;
    const std::size_t wanted = min(2 * groups + 64, rows);
    const std::size_t needed = min((groups + groups / 8 + 16) * entry_bytes, free_bytes(gpu));
    const std::size_t spare = max(free_bytes(gpu) - needed, free_bytes(gpu) / 32);
    const std::size_t privatized =
        min(min(spare / copy_bytes, max_privatized_groups), min(groups, rows / 512));
    const std::size_t entries =
        min(wanted, (free_bytes(gpu) - privatized * copy_bytes) / entry_bytes);

    arena_layout arena;
    const auto index = hashing::block_index_layout::in(arena, entries, min(privatized, entries));
    const u32 plane_bytes = 8 * (index.values() | 1);  // Odd, so that a record spans the banks.
    const auto first = static_cast<u32>(arena.add<std::byte>(record_bytes / 8 * plane_bytes));
    return {index, {first, plane_bytes}, static_cast<u32>(arena.bytes())};
  }

  hashing::block_index_layout index;
  record_planes records;
  u32 bytes;

 private:
  /// Leaves a record for the padding of the planes.
  static std::size_t free_bytes(const device_properties& gpu) {
    return hashing::block_table_bytes(gpu) - hashing::block_index_layout::fixed_bytes -
           aggregation::max_accumulators * state_bytes(operation::real_moments);
  }
};

/// Each segment has `passes` blocks, which divide its groups among them.
template <class Code>
struct aggregate_job {
  keyed_rows rows;
  segments parts;
  u32 passes;
  block_layout layout;
  group_table_ref<Code, device_space> table;
};

template <class Code>
class block_aggregator {
  static constexpr u32 threads = hashing::combine_threads;
  static constexpr u32 items = group_items<device_space>;
  static constexpr u32 tile_rows = threads * items;

 public:
  __device__ explicit block_aggregator(const aggregate_job<Code>& job)
      : job_(job),
        values_(job.rows.values),
        records_(job.layout.records),
        index_(job.layout.index),
        rows_(job.parts[blockIdx.x / job.passes]) {}

  __device__ void run() {
    for (u32 column = 0; column < prefetched_columns; ++column) prefetch(0, column);
    index_.clear();
    for (u32 i = records_.first / 16 + threadIdx.x; i < job_.layout.bytes / 16; i += threads)
      hashing::shared_array<uint4>(0)[i] = {};
    __syncthreads();
    for (u32 offset = 0; offset < rows_.count; offset += tile_rows) {
      if (!add_tile(offset)) return;
    }
    __syncthreads();
    merge_private_copies();
    __syncthreads();
    rows_.owns_groups ? write_records() : merge_into_table();
  }

 private:
  /// Column 0 stands for the keys, and past the last column come those of the next tile.
  __device__ void prefetch(u32 offset, u32 column) const {
    for (; column > values_.column_count; column -= values_.column_count + 1) offset += tile_rows;
    if (column != 0) {
      const column_ref& next = values_.columns[column - 1];
      return prefetch_rows<threads>(next.data, next.format.bytes, rows_, offset, tile_rows);
    }
    prefetch_keys<threads>(job_.rows.keys, rows_, offset, tile_rows);
    if (values_.row_numbers != nullptr)
      prefetch_rows<threads>(values_.row_numbers, sizeof(u32), rows_, offset, tile_rows);
  }

  [[nodiscard]] __device__ Code& code_of(u32 entry) const { return records_.field<Code>(entry, 0); }

  /// Returns false, in every thread, if the global table has overflowed.
  __device__ bool add_tile(u32 offset) {
    prefetch(offset, prefetched_columns);
    row_batch<items> batch = thread_rows<items, threads>(rows_, offset);
    Code codes[items];
    batch.present = job_.rows.keys.load(batch, codes);
    u32 targets[items];
    const u32 added = find_slots(codes, batch.present, targets);
    if (__syncthreads_or(gave_up_) != 0) return false;

    u32 spilled = 0;
    for_each_item<items>([&](u32 i) {
      const u32 entry = (added >> i & 1) != 0 ? targets[i] : index_.entry_at(targets[i]);
      const bool is_found = entry != hashing::block_index::no_entry &&
                            (sizeof(Code) == 4 || code_of(entry) == codes[i]);
      spilled |= u32{!is_found} << i;
      targets[i] = index_.own_value(entry);
    });
    spilled &= batch.present;
    batch.present &= ~spilled;
    const bool has_neighbours_group =
        (batch.present & 1 & u32{targets[0] == __shfl_xor_sync(full_mask, targets[0], 1)}) != 0;
    const bool is_clustered =
        __popc(__ballot_sync(full_mask, has_neighbours_group)) >= clustered_lanes;
    values_.add_rows<sharing::block>(records_, targets, batch, is_clustered, [&](u32 column) {
      prefetch(offset, column + 1 + prefetched_columns);
    });
    for (; spilled != 0 && !gave_up_; spilled &= spilled - 1)
      spill(rows_.first + offset + countr_zero(spilled) * threads + threadIdx.x);
    return true;
  }

  /// Drops the rows of other passes from `present`. Returns a bit for each row that made its
  /// group's entry, and so has that in place of a slot.
  __device__ u32 find_slots(const Code (&codes)[items], u32& present, u32 (&slots)[items]) {
    const u32 own_pass = blockIdx.x % job_.passes;
    u32 tags[items];
    u32 missed = 0;
    for_each_item<items>([&](u32 i) {
      const code_hash hashed(codes[i]);
      present &= ~(u32{hashed.pass(job_.passes) != own_pass} << i);
      tags[i] = hashed.tag();
      slots[i] = (present >> i & 1) != 0 ? index_.first_probe(tags[i]) : index_.invalid_slot();
      missed |= u32{slots[i] == index_.invalid_slot()} << i;
    });
    u32 added = 0;
    if ((missed &= present) == 0) return added;
    for_each_item<items>(missed, [&](u32 i) {
      slots[i] = index_.find_or_add(tags[i], [&](u32 entry) { code_of(entry) = codes[i]; });
      if (slots[i] != hashing::block_index::added) return;
      slots[i] = index_.latest_entry();
      added |= 1U << i;
    });
    return added;
  }

  __device__ void spill(u64 row) {
    Code code[1];
    job_.rows.keys.load(one_row(row), code);
    const u64 slot[1] = {job_.table.slot_of(code[0])};
    gave_up_ = slot[0] == job_.table.no_slot;
    if (!gave_up_) values_.add_rows<sharing::any>(job_.table.records, slot, one_row(row));
  }

  /// A warp reduces the copies of an entry by a tree, whose last step is into the entry itself.
  __device__ void merge_private_copies() const {
    const u32 lane = threadIdx.x % warp_size;
    for (u32 entry = threadIdx.x / warp_size;
         entry < min(job_.layout.index.privatized, index_.size()); entry += threads / warp_size) {
      const u32 own = index_.private_copy(entry, lane);
      CUBBY_DETAIL_NO_UNROLL
      for (u32 lanes = warp_size; lanes != 0; lanes /= 2) {
        if (2 * lane < lanes)
          values_.merge<sharing::none>(records_, lanes == 1 ? entry : own, records_,
                                       own + lanes / 2);
        __syncwarp();
      }
    }
  }

  __device__ void merge_into_table() const {
    for (u32 entry = threadIdx.x; entry < index_.size(); entry += threads) {
      const u64 slot = job_.table.slot_of(code_of(entry));
      if (slot == job_.table.no_slot) return;
      values_.merge<sharing::any>(job_.table.records, slot, records_, entry);
    }
  }

  /// Neighbouring threads write neighbouring words.
  __device__ void write_records() const {
    __shared__ u64 first_group;
    const u32 count = index_.size();
    if (threadIdx.x == 0) first_group = atomic_add(&job_.table.status->groups, count);
    __syncthreads();
    if (first_group + count > job_.table.dense_capacity) return;
    const u32 words = values_.record_bytes / 8;
    u64* out = &job_.table.dense.template field<u64>(first_group, 0);
    for (u32 i = threadIdx.x; i < count * words; i += threads)
      out[i] = records_.field<u64>(i / words, i % words * 8);
  }

  const aggregate_job<Code>& job_;
  const aggregation& values_;
  const record_planes& records_;
  hashing::block_index index_;
  segment rows_;
  bool gave_up_ = false;
};

template <class Code>
__global__ void __launch_bounds__(hashing::combine_threads, 1)
    aggregate_kernel(const __grid_constant__ aggregate_job<Code> job) {
  block_aggregator<Code>(job).run();
}

template <class Code>
void aggregate_segments(const call<device_space>& call, const aggregate_job<Code>& job,
                        std::size_t count) {
  // Opting in to large shared memory sets an attribute of the kernel, so every host thread must ask
  // for the same size.
  const std::size_t bytes = job.layout.bytes <= plain_shared_bytes
                                ? job.layout.bytes
                                : hashing::block_table_bytes(call.context());
  launch(call, aggregate_kernel<Code>, {count * job.passes, hashing::combine_threads, bytes}, job);
}

}  // namespace cubby::detail::relational

#endif
