// Visits the quads of those rows that are in use, with a group of lanes for each row.
#pragma once

#include <cubby/embedding/detail/rows/for_each_key.cuh>

namespace cubby::detail::embedding {

/// A row among some elements. One with no width is left out.
struct row_extent {
  u64 offset = 0;
  u64 width = 0;
};

template <class Visitor>
struct visit_quads {
  static constexpr unsigned threads_per_sm = 16384;

  Visitor visitor;
  std::size_t count;
  u32 lanes_per_row;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD void operator()(const warp_group&, std::size_t i, bool has_row) const {
    const row_extent own = has_row ? visitor.row(i) : row_extent{};
    warp_group::for_each_row(
        lanes_per_row, own.width != 0, own, [&](const row_extent& each, const row_lanes& lanes) {
          for (u32 column = lanes.first_column(); column < each.width;
               column += lanes.columns_at_once())
            visitor(each.offset + column, static_cast<u32>(each.width) - column);
        });
  }
};

/// `visitor.row(i)` gives each of `count` rows, which have at most `width` elements. Each quad then
/// gets `visitor(its offset, the columns left in its row)`.
template <class Space, class Visitor>
void for_each_quad(const call<Space>& call, const executor& workers, std::size_t count, u32 width,
                   const Visitor& visitor) {
  for_each_key(call, workers, nullptr, count,
               visit_quads<Visitor>{visitor, count, lanes_for(max(width, 1))});
}

}  // namespace cubby::detail::embedding
