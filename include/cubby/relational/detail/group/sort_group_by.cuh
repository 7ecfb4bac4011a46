// The reproducible group-by: a stable sort by group, and then a segmented reduction with a fixed
// tree, so the result is the same in each run and space.
//
// A group's rows are cut into chunks of `fold_length`, each of which is folded from left to right.
// The chunks' results are then folded in the same way, level by level.
#pragma once

#include <cubby/relational/detail/group/hash_group_by.cuh>
#include <cubby/relational/detail/index/first_appearance.cuh>
#include <cubby/relational/detail/index/row_lists.cuh>

namespace cubby::detail::relational {

/// Each chunk has a thread, and a slot in `partial` for its result.
template <class Aggregation, class Row>
struct group_chunks {
  using states = typename Aggregation::states;
  Aggregation aggregation;
  row_lists_view<Row> lists;
  std::size_t groups;
  states* partial;

  /// Leaves a gap of at most one slot after each group, which saves a scan.
  [[nodiscard]] CUBBY_HD std::size_t first_chunk(std::size_t group) const {
    return static_cast<std::size_t>(lists.starts[group]) / fold_length + group;
  }

  struct chunk {
    const Row* rows;  // Of the whole group.
    std::size_t row_count;
    std::size_t index;
  };

  [[nodiscard]] CUBBY_HD chunk at(std::size_t slot) const {
    const std::size_t group =
        partition_point(std::size_t{1}, groups,
                        [&](std::size_t next) { return first_chunk(next) <= slot; }) -
        1;
    return {lists.rows + lists.starts[group],
            static_cast<std::size_t>(lists.starts[group + 1] - lists.starts[group]),
            slot - first_chunk(group)};
  }
};

template <class Chunks>
struct fold_rows : Chunks {
  CUBBY_HD void operator()(std::size_t slot) const {
    const auto own = this->at(slot);
    typename Chunks::states total{};
    for (std::size_t i = own.index * fold_length;
         i < min((own.index + 1) * fold_length, own.row_count); ++i) {
      total = this->aggregation.merged(total,
                                       this->aggregation.lift(this->aggregation.read(own.rows[i])));
    }
    this->partial[slot] = total;
  }
};

/// Folds the results that lie `step` chunks apart into the first of them.
template <class Chunks>
struct fold_partials : Chunks {
  std::size_t step;

  CUBBY_HD void operator()(std::size_t slot) const {
    const auto own = this->at(slot);
    if (own.index % (step * fold_length) != 0) return;
    for (std::size_t i = step;
         i < step * fold_length && (own.index + i) * fold_length < own.row_count; i += step) {
      this->partial[slot] = this->aggregation.merged(this->partial[slot], this->partial[slot + i]);
    }
  }
};

template <class Chunks, class Pointers>
struct finish_folded : Chunks {
  Pointers results;

  CUBBY_HD void operator()(std::size_t group) const {
    this->aggregation.finish(results, group, this->partial[this->first_chunk(group)]);
  }
};

/// The groups come in the order of their first rows.
template <class Row, class Space, class Batch, class Aggregation>
auto sort_group_by(const call<Space>& call, const Batch& batch, const Aggregation& aggregation,
                   const resource_ptr<Space>& resource) {
  using K = typename Batch::key_type;
  using Chunks = group_chunks<Aggregation, Row>;
  id_table_owner<K, Row, Space> index(call, min(batch.size(), min_table_groups), resource);
  auto ids = allocate<Row>(call, batch.size(), resource);
  const std::size_t groups = insert_in_order(call, index, 0, batch, ids.data());
  row_lists<Row, Space> lists;
  lists.sort_by_id(call, ids, groups, resource);

  auto partial =
      allocate<typename Aggregation::states>(call, batch.size() / fold_length + groups, resource);
  const Chunks chunks{aggregation, lists.view(), groups, partial.data()};
  for_each_index(call, partial.size(), fold_rows<Chunks>{chunks});
  const std::size_t max_group_rows = batch.size() - groups + 1;
  for (std::size_t step = 1; step * fold_length < max_group_rows; step *= fold_length)
    for_each_index(call, partial.size(), fold_partials<Chunks>{chunks, step});

  group_by_output<K, Aggregation> out{
      allocate<K>(call, groups, resource),
      Aggregation::allocate_results(call, groups, batch.size(), resource)};
  call.copy_bytes(out.keys.data(), index.view().keys, groups * sizeof(K));
  for_each_index(call, groups,
                 finish_folded<Chunks, typename Aggregation::result_pointers>{
                     chunks, Aggregation::pointers_to(out.results)});
  Aggregation::for_each_row_result(
      out.results, [&](Row* rows) { call.copy_bytes(rows, ids.data(), ids.size() * sizeof(Row)); });
  return out;
}

}  // namespace cubby::detail::relational
