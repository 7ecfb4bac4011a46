// Finds the build rows that some probe row has matched.
#pragma once

#include <cubby/relational/detail/join/build.cuh>
#include <cubby/relational/detail/keys/gather.cuh>
#include <cubby/relational/detail/keys/warp_tile.cuh>

namespace cubby::detail::relational {

template <class Row, class Space>
struct mark_found {
  using tile = warp_tile<Space, coded_items>;
  const Row* found;
  std::size_t count;
  Row* marks;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    Row values[tile::items];
    for_each_item<tile::items>(
        [&](u32 i) { values[i] = own.row(i) < count ? found[own.row(i)] : no_id<Row>; });
    for_each_item<tile::items>([&](u32 i) {
      if (values[i] != no_id<Row>) set_flag(marks + values[i], 0);
    });
  }
};

/// Gives each listed row the mark of its list.
template <class Row>
struct spread_mark {
  build_side<Row> build;
  const Row* list_marks;
  Row* row_marks;

  CUBBY_HD void operator()(std::size_t position) const {
    const std::size_t list = partition_point(std::size_t{0}, build.lists, [&](std::size_t i) {
      return build.rows.starts[i + 1] <= static_cast<Row>(position);
    });
    if (list_marks[list] != no_id<Row>) row_marks[build.rows.rows[position]] = 0;
  }
};

/// Queues 0 for each build row that has been `found`, and -1 for each other.
template <class Row, class Space>
buffer<Row, Space> find_matched_rows(const call<Space>& call, const buffer<Row, Space>& found,
                                     const build_side<Row>& build,
                                     const resource_ptr<Space>& resource) {
  const auto unmarked = [&](std::size_t count) {
    auto marks = allocate<Row>(call, count, resource);
    call.fill_bytes(marks.data(), 0xff, count * sizeof(Row));
    return marks;
  };
  using mark = mark_found<Row, Space>;
  auto marks = unmarked(build.rows.are_unique() ? build.size : build.lists);
  for_each_index(call, mark::tile::workers_for(found.size()),
                 mark{found.data(), found.size(), marks.data()});
  if (build.rows.are_unique()) return marks;
  auto row_marks = unmarked(build.size);
  for_each_index(call, build.listed_rows, spread_mark<Row>{build, marks.data(), row_marks.data()});
  return row_marks;
}

}  // namespace cubby::detail::relational
