// Inserts a batch with pre-aggregation: each block combines its part in a `block_table`, and
// flushes that to the global table when it is nearly full.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/bulk/block_table.cuh>
#include <cubby/hash/detail/bulk/thread_per_key.cuh>

namespace cubby::detail::hashing {

/// What one block inserts.
template <class Batch>
struct batch_part {
  Batch batch;
  insert_outcome* outcomes;
  /// If set, the block skips the part unless all its distinct keys fit the block table at once.
  bool optional;
};

template <class Table, class Op>
class block_combiner {
  using K = typename Table::key_type;
  using V = typename Table::mapped_type;
  using shared_table = block_table<Table, Op>;
  static constexpr u32 items = combine_items<sizeof(K) + sizeof(V)>;
  static constexpr u32 tile_size = items * combine_threads;

 public:
  __device__ block_combiner(const Table& table, const Op& op, const block_table_layout& layout)
      : table_(table), op_(op), shared_(table, op, layout) {}

  /// Returns whether it inserted the part. The whole block calls this.
  template <class Batch>
  __device__ bool insert(const batch_part<Batch>& part) {
    const auto count = static_cast<u32>(part.batch.size());
    for (u32 first = 0; first < count;) {
      shared_.clear();
      first_bypassed_ = count;
      const u32 last = combine_until_full(part.batch, first, count);
      const bool incomplete = __syncthreads_or(last < count || first_bypassed_ < count) != 0;
      if (part.optional && incomplete) return false;
      const bool reports = shared_.flush() || part.outcomes != nullptr;
      for (u32 i = reports ? first + threadIdx.x : first_bypassed_; i < last;
           i += combine_threads) {
        if (part.batch.has(i)) finish_item(part, i, reports);
      }
      first = last;
    }
    return true;
  }

 private:
  /// One thread's items of a tile. Bit i of `present` is set while item i still has to be combined.
  struct tile {
    batch_item<Table> item[items];
    u32 present;
  };

  template <class Batch>
  static __device__ void read(tile& into, const Batch& batch, u32 first, u32 count) {
    const std::size_t own = first + threadIdx.x;
    const auto remaining = static_cast<int>(count - own);
    into.present = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) {
      const bool in_range = static_cast<int>(i * combine_threads) < remaining;
      if (into.item[i].read(batch, own + i * combine_threads, in_range)) into.present |= 1U << i;
    }
  }

  /// Returns the index of the first item that it did not read.
  template <class Batch>
  __device__ u32 combine_until_full(const Batch& batch, u32 first, u32 count) {
    constexpr bool reads_ahead = sizeof(tile) <= 80;
    tile next{};
    if constexpr (reads_ahead) read(next, batch, first, count);
    for (bool is_full = false; first < count && !is_full; first += tile_size) {
      if constexpr (!reads_ahead) read(next, batch, first, count);
      tile now = next;
      if constexpr (reads_ahead) read(next, batch, first + tile_size, count);
      u32 slots[items];
      find_slots(now, slots);
      is_full = __syncthreads_or(shared_.needs_flush()) != 0;
      combine_values(now, slots, first);
    }
    return min(first, count);
  }

  /// An item that creates an entry has nothing left to combine, so its `present` bit is cleared.
  __device__ void find_slots(tile& own, u32 (&slots)[items]) {
    u32 tags[items];
    bool all_found = true;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) {
      // Never call a user's hash on an item that was not read.
      tags[i] = Table::packed || is_present(own, i) ? shared_.tag_of(own.item[i].key.get()) : 0;
      slots[i] = shared_.first_probe(tags[i]);
      all_found &= slots[i] != shared_.invalid_slot();
    }
    if (all_found) return;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) {
      if (slots[i] != shared_.invalid_slot() || !is_present(own, i)) continue;
      const auto claimed = shared_.find_or_add(tags[i], own.item[i].key, own.item[i].value);
      slots[i] = claimed.slot;
      if (claimed.is_added) own.present &= ~(1U << i);
    }
  }

  __device__ void combine_values(tile& own, const u32 (&slots)[items], u32 first) {
    u32 entries[items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) {
      entries[i] = is_present(own, i) ? shared_.entry_at(slots[i], own.item[i].key.get())
                                      : shared_table::no_entry;
      if (entries[i] == shared_table::no_entry && is_present(own, i)) {
        first_bypassed_ = min(first_bypassed_, first + i * combine_threads + threadIdx.x);
      }
    }
    if constexpr (updates<Op>) {
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < items; ++i) {
        if (entries[i] == shared_table::no_entry) continue;
        const u32 next = min(i + 1, items - 1);
        // Without a native atomic, a thread first combines its own adjacent items with equal keys.
        if (!adds_integers<Op, V> && next != i && entries[next] == entries[i]) {
          own.item[next].value.set(
              apply_op<device_space>(op_, own.item[i].value.get(), own.item[next].value.get()));
        } else {
          shared_.combine(entries[i], own.item[i].value.get());
        }
      }
    }
  }

  static __device__ bool is_present(const tile& own, u32 i) { return (own.present >> i & 1) != 0; }

  /// After a flush, inserts an item that missed the block table, or writes the outcome of one that
  /// went through it.
  template <class Batch>
  __device__ void finish_item(const batch_part<Batch>& part, u32 i, bool reports) const {
    const K key = part.batch.key(i);
    const u32 entry = shared_.entry_at(shared_.find(shared_.tag_of(key)), key);
    if (entry != shared_table::no_entry && !reports) return;
    const insert_outcome outcome =
        entry != shared_table::no_entry
            ? shared_.take_outcome(entry)
            : table_.template insert_or_apply<concurrent_writes::inserts>(key, part.batch.value(i),
                                                                          op_);
    if (part.outcomes != nullptr) part.outcomes[i] = outcome;
  }

  const Table& table_;
  const Op& op_;
  shared_table shared_;
  u32 first_bypassed_ = 0;  // This thread's first item that got no entry in the block table.
};

/// `Parts` provides `count()`, `at(index)`, which returns a `batch_part`, and `finish(index)`,
/// which is called for each part that was inserted.
template <class Table, class Parts, class Op>
__global__ void __launch_bounds__(combine_threads, 1)
    combine_parts_kernel(Table table, Parts parts, Op op, block_table_layout layout) {
  block_combiner<Table, Op> combiner(table, op, layout);
  const u32 count = parts.count();
  for (u32 index = blockIdx.x; index < count; index += gridDim.x) {
    if (combiner.insert(parts.at(index))) parts.finish(index);
  }
}

template <class Table, class Op>
block_table_layout block_table_for(const device_properties& gpu, std::size_t items) {
  return block_table<Table, Op>::layout_for(items, block_table_bytes(gpu));
}

/// No part may have more than `part_size` items.
template <class Table, class Parts, class Op>
void combine_parts(const call<device_space>& call, const Table& table, const Parts& parts,
                   const Op& op, std::size_t blocks, std::size_t part_size) {
  const block_table_layout layout = block_table_for<Table, Op>(call.context(), part_size);
  // Opting in to large shared memory sets an attribute of the kernel, so every host thread must ask
  // for the same size.
  const std::size_t bytes =
      layout.bytes <= plain_shared_bytes ? layout.bytes : block_table_bytes(call.context());
  launch(call, combine_parts_kernel<Table, Parts, Op>, {blocks, combine_threads, bytes}, table,
         parts, op, layout);
}

/// The `Parts` that cut a batch into equal slices, one for each block.
template <class Batch>
struct even_parts {
  batch_slice<Batch> batch;
  insert_outcome* outcomes;
  std::size_t part_size;
  launch_condition condition;

  [[nodiscard]] __device__ u32 count() const { return condition.is_off() ? 0 : gridDim.x; }
  [[nodiscard]] __device__ batch_part<batch_slice<Batch>> at(u32 index) const {
    const std::size_t first = index * part_size;
    return {batch.slice(first, part_size), outcomes != nullptr ? outcomes + first : nullptr, false};
  }
  static __device__ void finish(u32) {}
};

template <class Table, class Batch, class Op>
void combine_batch(const call<device_space>& call, const Table& table,
                   const batch_slice<Batch>& batch, const Op& op, insert_outcome* outcomes,
                   launch_condition condition) {
  const std::size_t share =
      round_up(ceil_div(batch.size(), call.context().multiprocessors), warp_size);
  const std::size_t min_items = min_combined_items(has_atomic<Op, typename Table::mapped_type>);
  const std::size_t part_size = min(max(share, min_items), 1 << 30);
  combine_parts(call, table, even_parts<Batch>{batch, outcomes, part_size, condition}, op,
                ceil_div(batch.size(), part_size), part_size);
}

}  // namespace cubby::detail::hashing

#endif
