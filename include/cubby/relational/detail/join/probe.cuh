// Probes a join's table, counts the result, and writes it in the order of the probe rows.
//
// Each output pair has its own thread, so one key with many rows is as fast as many keys with few.
#pragma once

#include <optional>

#include <cubby/relational/detail/join/build.cuh>

namespace cubby::detail::relational {

enum class join_kind : u8 { inner, left, semi, anti };

/// `build` is null for the joins that give probe rows alone.
template <class Row>
struct join_output {
  Row* probe;
  Row* build;
  std::size_t capacity;

  CUBBY_HD void write(u64 position, std::size_t probe_row, Row build_row) const {
    if (position >= capacity) return;
    probe[position] = static_cast<Row>(probe_row);
    if (build != nullptr) build[position] = build_row;
  }
};

/// Whether probe row i is in the result, for joins in which it gives at most one row.
template <class Row>
struct emits_row {
  const Row* found;
  join_kind kind;

  CUBBY_HD bool operator()(std::size_t i) const {
    return kind == join_kind::left || (found[i] == no_id<Row>) == (kind == join_kind::anti);
  }
};

template <class Row>
struct write_selected {
  selection_view selected;
  const Row* found;
  join_output<Row> out;

  CUBBY_HD void operator()(std::size_t i) const {
    const Row value = found[i];
    if (selected.has(i)) out.write(selected.place(i), i, value);
  }
};

/// Counts probe row i's output pairs, and replaces `found[i]` by the position of its first match in
/// `build_rows`.
template <class Row>
struct count_pairs {
  build_rows<Row> rows;
  Row* found;
  join_kind kind;

  CUBBY_HD void operator()(std::size_t i, u64* pairs) const {
    const row_range<Row> range = rows.range_of(found[i]);
    found[i] = range.first;
    *pairs = max(range.count, kind == join_kind::left ? 1 : 0);
  }
};

/// The probe row in [first, last] that a pair belongs to, or `last` if there is no such pair.
template <class Row>
CUBBY_HD Row probe_row_of(const prefix_sums<>& pairs, u64 pair, Row first, Row last) {
  return partition_point(first, last, [&](Row row) { return pairs.before(row + 1) <= pair; });
}

/// Finds the probe row of each output tile's first pair, which bounds `write_pair`'s binary search.
template <class Row>
struct find_tile_row {
  prefix_sums<> pairs;
  Row* tile_rows;

  CUBBY_HD void operator()(std::size_t i) const {
    tile_rows[i] = probe_row_of<Row>(pairs, i * pairs_per_tile, 0, static_cast<Row>(pairs.count));
  }
};

template <class Row>
struct write_pair {
  prefix_sums<> pairs;
  const Row* tile_rows;
  const Row* first_positions;
  build_rows<Row> rows;
  join_output<Row> out;

  CUBBY_HD void operator()(std::size_t pair) const {
    const Row* bounds = tile_rows + pair / pairs_per_tile;
    const Row row = probe_row_of(pairs, pair, bounds[0], bounds[1]);
    if (static_cast<std::size_t>(row) == pairs.count) return;
    const Row first = first_positions[row];
    out.write(
        pair, row,
        first == no_id<Row> ? first : rows.at(first + static_cast<Row>(pair - pairs.before(row))));
  }
};

template <class Row, class Space>
class join_probe {
 public:
  /// Queues the lookups and the counting.
  template <class Build, class Batch>
  join_probe(const call<Space>& call, const Build& build, const Batch& batch, join_kind kind)
      : call_(call),
        resource_(build.owner().bytes().resource()),
        rows_(build.rows()),
        found_(allocate<Row>(call, batch.size(), resource_)) {
    look_up_ids(call, build.owner(), batch, found_.data());
    if (rows_.are_unique() || kind == join_kind::semi || kind == join_kind::anti) {
      selected_.emplace(call, batch.size(), emits_row<Row>{found_.data(), kind}, resource_);
    } else {
      sums_ = allocate<u64>(call, prefix_sums<>::length_for(batch.size()), resource_);
      compute_prefix_sums(call, pairs(), count_pairs<Row>{rows_, found_.data(), kind}, resource_);
    }
  }

  /// The address of the result's size.
  [[nodiscard]] const u64* total() {
    return selected_ ? selected_->view().total() : &pairs().slot(found_.size(), 0);
  }

  /// Queues the writes, truncating the result at `out.capacity`.
  void write(const join_output<Row>& out) {
    if (selected_)
      return for_each_index(call_, found_.size(),
                            write_selected<Row>{selected_->view(), found_.data(), out});
    auto tile_rows = allocate<Row>(call_, ceil_div(out.capacity, pairs_per_tile) + 1, resource_);
    for_each_index(call_, tile_rows.size(), find_tile_row<Row>{pairs(), tile_rows.data()});
    for_each_index(call_, out.capacity,
                   write_pair<Row>{pairs(), tile_rows.data(), found_.data(), rows_, out});
  }

 private:
  [[nodiscard]] prefix_sums<> pairs() { return {sums_.data(), found_.size()}; }

  const call<Space>& call_;
  resource_ptr<Space> resource_;
  build_rows<Row> rows_;
  buffer<Row, Space> found_;
  /// A stream compaction if each probe row gives at most one row. Otherwise `sums_` holds the
  /// prefix sums of the pair counts.
  std::optional<selection<Space>> selected_;
  buffer<u64, Space> sums_;
};

}  // namespace cubby::detail::relational
