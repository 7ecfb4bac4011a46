// A group-by whose every merge is fixed by the order of the rows, and so is the same in each run
// and space.
//
// A group's rows are cut into pieces of `fold_length`, each of which is folded from left to right.
// The pieces' results are then folded in the same way, level by level.
#pragma once

#include <cubby/relational/detail/group/hashed.cuh>
#include <cubby/relational/detail/index/appearance.cuh>
#include <cubby/relational/detail/index/grouped_rows.cuh>

namespace cubby::detail {

/// Each piece has a place for its result, and a worker.
template <class Aggregation, class Row>
struct group_pieces {
  using states = typename Aggregation::states;
  Aggregation aggregation;
  grouped_rows_view<Row> lists;
  std::size_t groups;
  states* partial;

  /// Leaves a gap of at most one place after each group, which saves a scan.
  [[nodiscard]] CUBBY_HD std::size_t first_place(std::size_t group) const {
    return static_cast<std::size_t>(lists.starts[group]) / fold_length + group;
  }

  struct piece {
    const Row* rows;  // Of the whole group.
    std::size_t row_count;
    std::size_t index;
  };

  [[nodiscard]] CUBBY_HD piece at(std::size_t place) const {
    const std::size_t group =
        partition_point(std::size_t{1}, groups,
                        [&](std::size_t next) { return first_place(next) <= place; }) -
        1;
    return {lists.rows + lists.starts[group],
            static_cast<std::size_t>(lists.starts[group + 1] - lists.starts[group]),
            place - first_place(group)};
  }
};

template <class Pieces>
struct fold_rows : Pieces {
  CUBBY_HD void operator()(std::size_t place) const {
    const auto own = this->at(place);
    typename Pieces::states total{};
    for (std::size_t i = own.index * fold_length;
         i < min((own.index + 1) * fold_length, own.row_count); ++i) {
      total = this->aggregation.merged(total,
                                       this->aggregation.lift(this->aggregation.read(own.rows[i])));
    }
    this->partial[place] = total;
  }
};

/// Folds the results that lie `step` pieces apart into the first of them.
template <class Pieces>
struct fold_pieces : Pieces {
  std::size_t step;

  CUBBY_HD void operator()(std::size_t place) const {
    const auto own = this->at(place);
    if (own.index % (step * fold_length) != 0) return;
    for (std::size_t i = step;
         i < step * fold_length && (own.index + i) * fold_length < own.row_count; i += step) {
      this->partial[place] =
          this->aggregation.merged(this->partial[place], this->partial[place + i]);
    }
  }
};

template <class Pieces, class Pointers>
struct finish_folded : Pieces {
  Pointers results;

  CUBBY_HD void operator()(std::size_t group) const {
    this->aggregation.finish(results, group, this->partial[this->first_place(group)]);
  }
};

/// The groups come in the order of their first rows.
template <class Row, class Space, class Batch, class Aggregation>
auto aggregate_in_order(const call<Space>& call, const Batch& batch, const Aggregation& aggregation,
                        const resource_ptr<Space>& resource) {
  using K = typename Batch::key_type;
  using Pieces = group_pieces<Aggregation, Row>;
  numbering<K, Row, Space> index(call, min(batch.size(), spare_groups), resource);
  auto ids = allocate<Row>(call, batch.size(), resource);
  const std::size_t groups = insert_in_order(call, index, 0, batch, ids.data());
  grouped_rows<Row, Space> lists;
  lists.sort_by_id(call, ids, groups, resource);

  auto partial =
      allocate<typename Aggregation::states>(call, batch.size() / fold_length + groups, resource);
  const Pieces pieces{aggregation, lists.view(), groups, partial.data()};
  for_each_index(call, partial.size(), fold_rows<Pieces>{pieces});
  const std::size_t most_rows = batch.size() - groups + 1;
  for (std::size_t step = 1; step * fold_length < most_rows; step *= fold_length)
    for_each_index(call, partial.size(), fold_pieces<Pieces>{pieces, step});

  aggregated<K, Aggregation> out{
      allocate<K>(call, groups, resource),
      Aggregation::allocate_results(call, groups, batch.size(), resource)};
  call.copy_bytes(out.keys.data(), index.view().keys, groups * sizeof(K));
  for_each_index(call, groups,
                 finish_folded<Pieces, typename Aggregation::result_pointers>{
                     pieces, Aggregation::pointers_to(out.results)});
  Aggregation::for_each_row_result(
      out.results, [&](Row* rows) { call.copy_bytes(rows, ids.data(), ids.size() * sizeof(Row)); });
  return out;
}

}  // namespace cubby::detail
