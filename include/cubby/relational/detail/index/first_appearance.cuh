// Renumbers the ids that a batch has just added, in order of their keys' first appearance.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/relational/detail/index/id_table_owner.cuh>

namespace cubby::detail::relational {

/// Calls `visit(row, id - first)` for the rows with a new id. They are often few, so a thread reads
/// several rows at once.
template <class Id, class Visit>
struct visit_new_rows {
  static constexpr u32 rows_per_thread = 4;

  const Id* ids;
  std::size_t count;
  Id first;
  Visit visit;

  CUBBY_HD void operator()(std::size_t thread) const {
    const std::size_t row = thread * rows_per_thread;
    Id own[rows_per_thread];
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < rows_per_thread; ++k) own[k] = row + k < count ? ids[row + k] : no_id<Id>;
    CUBBY_DETAIL_UNROLL
    for (u32 k = 0; k < rows_per_thread; ++k) {
      if (own[k] >= first) visit(row + k, own[k] - first);
    }
  }
};

struct record_first_row {
  atomic_minimum* first_rows;

  CUBBY_HD void operator()(std::size_t row, std::size_t added) const {
#ifdef __CUDA_ARCH__
    if (first_rows[added].value() <= row) return;  // A cached read spares most rows the atomic.
#endif
    first_rows[added].update(row);
  }
};

struct first_row_of {
  const atomic_minimum* first_rows;

  CUBBY_HD u64 operator()(std::size_t added) const { return first_rows[added].value(); }
};

/// A new key's final id is `first` plus the rank of its first row among `firsts`, the first rows of
/// all new keys. Stores that id in the table and in `final_ids`.
template <class Table, class Batch, class Id>
struct reassign_id {
  Table ids;
  Batch batch;
  first_row_of first_row;
  selection_view firsts;
  Id first;
  Id* final_ids;

  CUBBY_HD void operator()(std::size_t added) const {
    const u64 row = first_row(added);
    const Id id = final_ids[added] = first + static_cast<Id>(firsts.place(row));
    // Keys that compare equal may differ in their bits, so keep the first row's.
    const auto where = ids.table.template find<hashing::concurrent_writes::any>(batch.key(row));
    ids.keys[id] = Table::table_type::packed ? ids.table.key_at(where) : batch.key(row);
    ids.table.combine(where.slot, id, hashing::overwrite{});
  }
};

template <class Id>
struct write_final_id {
  const Id* final_ids;
  Id* ids;

  CUBBY_HD void operator()(std::size_t row, std::size_t added) const {
    ids[row] = final_ids[added];
  }
};

/// Reorders the ids in [first, last), which are among the `ids` of the batch's rows.
template <class Space, class K, class Id, class Batch>
void order_by_first_row(const call<Space>& call, const id_table_owner<K, Id, Space>& index,
                        const Batch& batch, Id* ids, std::size_t first, std::size_t last) {
  const std::size_t added = last - first;
  const auto first_id = static_cast<Id>(first);
  const auto for_new_rows = [&](const auto& visit) {
    using work = visit_new_rows<Id, remove_cvref_t<decltype(visit)>>;
    for_each_index(call, ceil_div(batch.size(), work::rows_per_thread),
                   work{ids, batch.size(), first_id, visit});
  };
  auto first_rows = allocate<atomic_minimum>(call, added, index.resource());
  auto final_ids = allocate<Id>(call, added, index.resource());
  call.fill_bytes(first_rows.data(), 0, added * sizeof(atomic_minimum));
  for_new_rows(record_first_row{first_rows.data()});
  const first_row_of first_row{first_rows.data()};
  selection<Space> firsts(call, batch.size(), added, first_row, index.resource());
  for_each_index(call, added,
                 reassign_id<id_table_ref<K, Id, Space>, Batch, Id>{
                     index.view(), batch, first_row, firsts.view(), first_id, final_ids.data()});
  for_new_rows(write_final_id<Id>{final_ids.data(), ids});
}

/// `id_table_owner::insert`, with the new ids in order. Each chunk is ordered as soon as it is
/// inserted, so that later chunks look up the final ids.
template <class Space, class K, class Id, class Batch>
std::size_t insert_in_order(const call<Space>& call, id_table_owner<K, Id, Space>& index,
                            std::size_t size, const Batch& batch, Id* ids) {
  return index.insert(call, size, batch, ids,
                      [&](const auto& rows, std::size_t first, std::size_t last) {
                        order_by_first_row(call, index, rows, rows.ids, first, last);
                      });
}

}  // namespace cubby::detail::relational
