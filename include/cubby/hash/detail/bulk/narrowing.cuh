// Reports the items of a batch that the table's types cannot hold.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>

namespace cubby::detail::hashing {

template <class Batch>
struct find_narrowing {
  Batch batch;
  atomic_minimum* first;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!batch.has(i)) first->update(i);
  }
};

/// Throws for the first such item. A plain insertion calls this before it changes anything.
template <class Space, class Batch>
void throw_if_narrowing([[maybe_unused]] const call<Space>& call,
                        [[maybe_unused]] const Batch& batch,
                        [[maybe_unused]] const resource_ptr<Space>& resource) {
  if constexpr (Batch::is_masked) {
    auto found = allocate_zeroed<atomic_minimum>(call, resource);
    for_each_index(call, batch.size(), find_narrowing<Batch>{batch, found.data()});
    const atomic_minimum first = call.read(found.data());
    if (!first.has_value()) return;
    call.fail(Batch::checks_values ? "the key or the value" : "the key", " at index ",
              first.value(), " does not fit the table's type, and would change");
  }
}

template <class Batch, class Table>
struct reject_one {
  Batch batch;
  Table table;
  insert_outcome* outcomes;

  CUBBY_HD void operator()(std::size_t i) const {
    if (batch.has(i)) return;
    table.count_rejected();
    if (outcomes != nullptr) outcomes[i] = insert_outcome::no_room;
  }
};

/// Counts such items as rejected, for an `_async` insertion, which cannot throw.
template <class Space, class Batch, class Table>
void reject_narrowing([[maybe_unused]] const call<Space>& call, [[maybe_unused]] const Batch& batch,
                      [[maybe_unused]] const Table& table,
                      [[maybe_unused]] insert_outcome* outcomes) {
  if constexpr (Batch::is_masked) {
    for_each_index(call, batch.size(), reject_one<Batch, Table>{batch, table, outcomes});
  }
}

}  // namespace cubby::detail::hashing
