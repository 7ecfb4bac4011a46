// The direct route: inserts or erases a batch in its own order, with no scratch.
#pragma once

#include <cubby/hash/detail/bulk/block_combine.cuh>
#include <cubby/hash/detail/bulk/host_loop.cuh>

namespace cubby::detail::hashing {

#ifdef __CUDACC__

template <class Table, class Batch, class Op>
void insert_slice(const call<device_space>& call, const Table& table,
                  const batch_slice<Batch>& batch, const Op& op, insert_outcome* outcomes,
                  launch_condition condition) {
  constexpr std::size_t entry_bytes =
      sizeof(typename Table::key_type) + sizeof(typename Table::mapped_type);
  if constexpr (updates<Op> && entry_bytes <= max_combined_entry_bytes) {
    combine_batch(call, table, batch, op, outcomes, condition);
  } else {
    launch_thread_per_key(call, table, batch, insertion_steps<Table, Op>{op, outcomes},
                          batch.size(), condition);
  }
}

template <class Table, class Batch, class Op>
void insert_direct(const call<device_space>& call, const Table& table, const Batch& batch,
                   const Op& op, insert_outcome* outcomes = nullptr) {
  insert_slice(call, table, batch_slice<Batch>{batch, 0, batch.size()}, op, outcomes, {});
}

template <class Table, class Batch>
void erase_direct(const call<device_space>& call, const Table& table, const Batch& batch) {
  launch_thread_per_key(call, table, batch_slice<Batch>{batch, 0, batch.size()},
                        erasure_steps<Table>{}, batch.size());
}

#else
CUBBY_DETAIL_NEEDS_NVCC(insert_direct)
CUBBY_DETAIL_NEEDS_NVCC(erase_direct)
#endif

}  // namespace cubby::detail::hashing
