// Updates of a small table on the CPU, privatised as in a histogram: each thread combines its own
// values by slot, so that threads share no cache line that they write.
#pragma once

#include <cubby/hash/detail/bulk/host_loop.cuh>
#include <cubby/hash/detail/bulk/route.cuh>

namespace cubby::detail::hashing {

/// Returns false, having done nothing, if the threads would have more slots than the batch has
/// items, or there is no memory for those.
template <class Table, class Batch, class Op>
bool try_update_privatized(const call<host_space>& call, const Table& table, const Batch& batch,
                           const Op& op, const resource_ptr<host_space>& resource) {
  using V = typename Table::mapped_type;
  if (!runs_in_parallel(batch.size())) return false;
  const executor workers(available_threads());
  const std::size_t slots = table.slot_count();
  const std::size_t copies = slots * workers.threads();
  if (copies > batch.size()) return false;
  const auto scratch = try_allocate_scratch(call, copies * (sizeof(in_words<V>) + 1), resource);
  if (scratch.empty()) return false;
  auto* const values = at_offset<in_words<V>>(scratch.data(), 0);
  auto* const is_set = at_offset<bool>(scratch.data(), copies * sizeof(in_words<V>));
  zero_bytes(call, is_set, copies);

  const auto insert_piece = [&](std::size_t piece, std::size_t worker) {
    const auto combine = [&, own = worker * slots](u64 slot, const V& value) {
      in_words<V>& held = values[own + slot];
      const bool is_first = !std::exchange(is_set[own + slot], true);
      held.set(is_first ? value : apply_op<host_space>(op, held.get(), value));
    };
    const std::size_t first = piece * host_grain;
    insert_range<concurrent_writes::inserts>(
        table, batch, first, min(first + host_grain, batch.size()), nullptr, combine);
  };
  workers.for_each_task(ceil_div(batch.size(), host_grain), insert_piece);

  parallel_for(slots, [&](std::size_t first, std::size_t last) {
    for (std::size_t own = 0; own < copies; own += slots) {
      for (std::size_t slot = first; slot < last; ++slot) {
        if (is_set[own + slot])
          table.template combine<sharing::none>(slot, values[own + slot].get(), op);
      }
    }
  });
  return true;
}

}  // namespace cubby::detail::hashing
