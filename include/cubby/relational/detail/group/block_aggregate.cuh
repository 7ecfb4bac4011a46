// Aggregates a segment of rows in a block's shared memory.
//
// A group that gets no entry there goes straight to the global table. The block merges its entries
// into that table when it is full, and at the end. If no other block has their groups, it keeps
// them to the end and writes them out as they are.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/block_index.cuh>
#include <cubby/relational/detail/group/add_rows.cuh>
#include <cubby/relational/detail/group/group_table.cuh>
#include <cubby/relational/detail/group/plan.cuh>
#include <cubby/relational/detail/group/segments.cuh>

namespace cubby::detail::relational {

/// Records in shared memory, as an array for each of their words, so that they use every bank.
struct record_planes {
  /// In the shared state space.
  u32 address;
  u32 plane_bytes;

  template <class T>
  [[nodiscard]] CUBBY_HD T& field([[maybe_unused]] u32 record, [[maybe_unused]] u32 offset) const {
#ifdef __CUDA_ARCH__
    return *static_cast<T*>(
        __cvta_shared_to_generic(address + offset / 8 * plane_bytes + 8 * record));
#else
    __builtin_trap();
#endif
  }

  [[nodiscard]] CUBBY_HD record_planes from(u32 offset) const {
    u32 moved = address + offset / 8 * plane_bytes + offset % 8;
#ifdef __CUDA_ARCH__
    asm("" : "+r"(moved));  // nvcc otherwise redoes this arithmetic for every row.
#endif
    return {moved, plane_bytes};
  }
};

struct block_layout {
  /// The most groups that a block can hold.
  static std::size_t capacity(const device_properties& gpu, u32 record_bytes) {
    return free_bytes(gpu) / (hashing::block_index_layout::entry_bytes + record_bytes);
  }

  /// For a block that has about this many groups and rows. What they leave goes to private copies
  /// and to spare buckets, as far as the rows make up for clearing those.
  static block_layout of(const device_properties& gpu, u32 record_bytes, std::size_t groups,
                         std::size_t rows) {
    constexpr std::size_t bucket_bytes = hashing::block_index_layout::entry_bytes;
    std::size_t left = free_bytes(gpu);
    const auto take = [&](std::size_t wanted, std::size_t bytes_each, std::size_t budget) {
      const std::size_t count = min(wanted, budget / bytes_each);
      left -= count * bytes_each;
      return count;
    };
    // With so many rows that a key could be hot, some memory is always kept for copies.
    const std::size_t most_copied = min(min(groups, max_privatized_groups), rows / 512);
    std::size_t entries = take(min(groups + groups / 8 + 64, rows), bucket_bytes + record_bytes,
                               left - (most_copied == 0 ? 0 : left / 32));
    const std::size_t buckets =
        take(min(spare_buckets_per_group * groups, rows / 8), bucket_bytes, left * 2 / 3);
    const std::size_t privatized = take(min(most_copied, entries), warp_size * record_bytes, left);
    std::size_t copies = warp_size;
    while (copies < max_private_copies && privatized * copies * 32 <= rows &&
           take(1, max(privatized * copies * record_bytes, 1), left) != 0)
      copies *= 2;
    entries += take(min(groups, rows - entries), bucket_bytes + record_bytes, left);

    arena_layout arena;
    const auto index = hashing::block_index_layout::in(arena, entries, privatized, copies, buckets);
    const u32 plane_bytes = 8 * (index.values() | 1);  // Odd, so that a record spans the banks.
    const auto records = static_cast<u32>(arena.add<std::byte>(record_bytes / 8 * plane_bytes));
    return {index, records, plane_bytes, static_cast<u32>(arena.bytes())};
  }

  hashing::block_index_layout index;
  u32 records;
  u32 plane_bytes;
  u32 bytes;

 private:
  /// Leaves a record for the padding of the planes.
  static std::size_t free_bytes(const device_properties& gpu) {
    return group_table_bytes(gpu) - hashing::block_index_layout::fixed_bytes -
           aggregation_plan::max_aggregates * state_bytes(operation::real_moments);
  }
};

/// Each segment has `passes` blocks, which divide its groups among them.
template <class Code>
struct aggregate_job {
  keyed_rows rows;
  segments parts;
  u32 passes;
  block_layout layout;
  group_table_ref<Code> table;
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
        records_{static_cast<u32>(
                     __cvta_generic_to_shared(hashing::shared_array<u64>(job.layout.records))),
                 job.layout.plane_bytes},
        index_(job.layout.index),
        rows_(job.parts[blockIdx.x / job.passes]),
        pass_(blockIdx.x % job.passes) {}

  __device__ void run() {
    prefetch_keys<threads>(job_.rows.keys, rows_, 0, tile_rows);
    for (u32 offset = 0;;) {
      index_.clear();
      for (u32 i = job_.layout.records / 16 + threadIdx.x; i < job_.layout.bytes / 16; i += threads)
        hashing::shared_array<uint4>(0)[i] = {};
      __syncthreads();
      if (job_.layout.index.privatized != 0) add_hot_codes(offset);
      for (bool is_full = false; offset < rows_.count && !is_full; offset += tile_rows)
        is_full = add_tile(offset) && !rows_.owns_groups;
      __syncthreads();
      merge_private_copies();
      __syncthreads();
      if (rows_.owns_groups) return write_records();
      merge_into_table();
      if (offset >= rows_.count || __syncthreads_or(job_.table.has_overflowed()) != 0) return;
    }
  }

 private:
  [[nodiscard]] __device__ Code& code_of(u32 entry) const { return records_.field<Code>(entry, 0); }

  /// The first entries are the privatized ones, so they go to codes that repeat in a few rows.
  __device__ void add_hot_codes(u32 offset) {
    if (threadIdx.x < warp_size && offset + warp_size <= rows_.count) {
      Code code[1];
      const bool is_kept =
          job_.rows.keys.load(one_row(rows_.first + offset + threadIdx.x), code) != 0;
      const code_hash hashed(code[0]);
      const bool repeats = popcount(__match_any_sync(full_mask, hashed.tag())) > 1;
      if (is_kept && repeats && hashed.pass(job_.passes) == pass_)
        index_.find_or_add(hashed.tag(), [&](u32 entry) { code_of(entry) = code[0]; });
    }
    __syncthreads();
  }

  /// Returns whether the table is full, which is the same in every thread.
  __device__ bool add_tile(u32 offset) {
    // The loads of later columns overlap, since the warps drift apart after the barrier.
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < min(values_.column_count, prefetched_columns); ++k) {
      const column_ref& column = values_.columns[k];
      prefetch_rows<threads>(column.data, column.format.bytes, rows_, offset, tile_rows);
    }
    if (values_.row_numbers != nullptr)
      prefetch_rows<threads>(values_.row_numbers, sizeof(u32), rows_, offset, tile_rows);
    const auto batch = thread_rows<items>(rows_, offset);
    Code codes[items] = {};
    u32 targets[items] = {};
    u32 chosen = 0;
    if (batch.present != 0) chosen = find_slots(codes, job_.rows.keys.load(batch, codes), targets);
    prefetch_keys<threads>(job_.rows.keys, rows_, offset + tile_rows, tile_rows);
    const bool is_full = __syncthreads_or(index_.latest_entry() >= job_.layout.index.entries) != 0;
    if (__all_sync(full_mask, chosen == 0) != 0) return is_full;

    u32 spilled = 0;
    if (batch.present != 0) spilled = chosen & find_targets(codes, targets);
    chosen &= ~spilled;
    const u32 first_target = (chosen & 1) != 0 ? targets[0] : ~threadIdx.x;
    const bool is_clustered =
        __popc(__ballot_sync(full_mask, first_target == __shfl_xor_sync(full_mask, first_target,
                                                                        1))) >= clustered_lanes;
    if (chosen != 0)
      add_rows<sharing::block>(values_, records_, targets, batch, chosen, is_clustered);
    for (; spilled != 0; spilled &= spilled - 1) spill(batch[countr_zero(spilled)]);
    return is_full;
  }

  /// Returns the present rows that belong to this block's pass.
  __device__ u32 find_slots(const Code (&codes)[items], u32 present, u32 (&slots)[items]) {
    u32 last = 0;
    for_each_item<items>([&](u32 i) {
      const code_hash hashed(codes[i]);
      present &= ~(u32{hashed.pass(job_.passes) != pass_} << i);
      slots[i] = index_.first_probe(hashed.tag());
      last = max(last, slots[i]);
    });
    if (last != index_.invalid_slot()) return present;
    for_each_item<items>([&](u32 i) {
      if (slots[i] != index_.invalid_slot() || (present >> i & 1) == 0) return;
      const u32 tag = code_hash(opaque_number(codes[i])).tag();
      slots[i] = index_.find_or_add(tag, [&](u32 entry) { code_of(entry) = codes[i]; }).slot;
    });
    return present;
  }

  /// Replaces each slot by the record that this thread should update. Returns a bit for each row
  /// that has none.
  __device__ u32 find_targets(const Code (&codes)[items], u32 (&targets)[items]) const {
    constexpr u32 no_entry = hashing::block_index::no_entry;
    u32 last = 0;
    for_each_item<items>([&](u32 i) {
      targets[i] = index_.entry_at(targets[i]);
      if (sizeof(Code) > 4 && targets[i] != no_entry && code_of(targets[i]) != codes[i])
        targets[i] = no_entry;
      last = max(last, targets[i]);
    });
    u32 missing = 0;
    if (last == no_entry)
      for_each_item<items>([&](u32 i) { missing |= u32{targets[i] == no_entry} << i; });
    for_each_item<items>([&](u32 i) { targets[i] = index_.own_value(targets[i]); });
    return missing;
  }

  __device__ void spill(u64 row) const {
    Code code[1];
    job_.rows.keys.load(one_row(row), code);
    const u64 slot[1] = {job_.table.slot_of(code[0])};
    if (slot[0] != job_.table.no_slot)
      add_rows<sharing::any>(values_, job_.table.records, slot, one_row(row), 1);
  }

  /// A warp reduces the copies of an entry by a tree, whose last step is into the entry itself.
  __device__ void merge_private_copies() const {
    for (u32 entry = threadIdx.x / warp_size;
         entry < min(job_.layout.index.privatized, index_.size()); entry += threads / warp_size) {
      for (u32 copies = job_.layout.index.copies; copies != 0; copies /= 2) {
        for (u32 copy = threadIdx.x % warp_size; 2 * copy < copies; copy += warp_size) {
          const u32 own = index_.private_copy(entry, copy);
          values_.merge<sharing::none>(records_, copies == 1 ? entry : own, records_,
                                       own + copies / 2);
        }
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
    const u32 step = threads / words;
    const record_planes own = records_.from(threadIdx.x % words * 8);
    for (u32 entry = threadIdx.x / words; entry < count && threadIdx.x < step * words;
         entry += step)
      out[entry * words + threadIdx.x % words] = own.field<u64>(entry, 0);
  }

  const aggregate_job<Code>& job_;
  const aggregation& values_;
  record_planes records_;
  hashing::block_index index_;
  segment rows_;
  u32 pass_;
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
  const std::size_t bytes =
      job.layout.bytes <= plain_shared_bytes ? job.layout.bytes : group_table_bytes(call.context());
  launch(call, aggregate_kernel<Code>, {count * job.passes, hashing::combine_threads, bytes}, job);
}

}  // namespace cubby::detail::relational

#endif
