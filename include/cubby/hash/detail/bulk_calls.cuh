// Interface: insert, erase or look up a whole batch, in either space.
//
// A batch has `size()` items. Those for which `has(i)` holds are `key(i)` and `value(i)`, and
// `is_masked` says whether `has` can be false. `make_batch` and `batch_slice` make the usual ones.
//
// The calls below only queue work, never grow the table, and choose their own kernels. If they
// cannot get scratch they do without. `insert_direct` never takes scratch, and can report each
// item's outcome. `for_each_prefetched` is the loop for a CPU pass of your own over a batch.
#pragma once

#include <cubby/hash/detail/bulk/erase.cuh>
#include <cubby/hash/detail/bulk/host_privatized.cuh>
#include <cubby/hash/detail/bulk/insert.cuh>
#include <cubby/hash/detail/bulk/lookup.cuh>

namespace cubby::detail::hashing {

/// `op` combines the values of an existing key: `keep_existing`, `overwrite` or a user's.
template <class Space, class Table, class Batch, class Op>
void bulk_insert(const call<Space>& call, const Table& table, const Batch& batch, const Op& op,
                 [[maybe_unused]] const bulk_workspace<Space>& workspace) {
  if (batch.size() == 0) return;
  if constexpr (is_device<Space> && Table::packed) {
    if (try_insert_partitioned(call, table, batch, op, workspace)) return;
  } else if constexpr (!is_device<Space> && updates<Op>) {
    if (try_update_privatized(call, table, batch, op, workspace.resource)) return;
  }
  insert_direct(call, table, batch, op);
}

template <class Space, class Table, class Batch>
void bulk_erase(const call<Space>& call, const Table& table, const Batch& batch,
                [[maybe_unused]] const bulk_workspace<Space>& workspace) {
  if (batch.size() == 0) return;
  if constexpr (is_device<Space> && Table::packed) {
    if (try_erase_partitioned(call, table, batch, workspace)) return;
  }
  erase_direct(call, table, batch);
}

template <class Space, class Table, class Batch>
void bulk_lookup(const call<Space>& call, const lookup_op<Table, Batch>& work,
                 [[maybe_unused]] const bulk_workspace<Space>& workspace) {
  if (work.queries.size() == 0) return;
  if constexpr (is_device<Space> && Table::packed && !Batch::is_masked) {
    const route_choice route =
        choose_route(call, bulk_operation::lookup, work.table, work.queries.size(), workspace);
    if (route.partitioned && try_lookup_by_section(call, work, workspace.resource, route.chunk))
      return;
  }
  lookup_direct(call, work);
}

}  // namespace cubby::detail::hashing
