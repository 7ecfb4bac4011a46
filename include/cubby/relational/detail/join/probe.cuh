// Turns what a probe has found into a join's result, in the order of the probe rows.
//
// Here the probe side is a `join_kind`'s left one, and the unmatched build rows come last. Each
// output pair has its own thread, so one key with many rows is as fast as many keys with few.
#pragma once

#include <optional>

#include <cubby/core/detail/memory/mapped_result.cuh>
#include <cubby/relational/detail/join/matched_rows.cuh>
#include <cubby/relational/detail/join/row_selection.cuh>

namespace cubby::detail::relational {

/// Counts probe row i's output pairs, and replaces `found[i]` by the position of its first match in
/// `build_rows`.
template <class Row>
struct count_pairs {
  build_rows<Row> rows;
  Row* found;
  bool keeps_unmatched;

  CUBBY_HD void operator()(std::size_t i, u64* pairs) const {
    const row_range<Row> range = rows.range_of(found[i]);
    found[i] = range.first;
    *pairs = max(range.count, keeps_unmatched ? 1 : 0);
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
struct number_rows {
  using tile = warp_tile<Space, selected_items>;
  Row* rows;
  std::size_t count;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    for_each_item<tile::items>([&](u32 i) {
      if (own.row(i) < count) rows[own.row(i)] = static_cast<Row>(own.row(i));
    });
  }
};

/// `build` is empty for the joins that give probe rows alone.
template <class Row, class Space>
struct pair_buffers {
  [[nodiscard]] join_output<Row> output(std::size_t capacity) {
    return {probe.data(), build.empty() ? nullptr : build.data(), capacity};
  }

  /// Gives pair i the probe row i, if those were left out.
  void number_probe_rows(const call<Space>& call) {
    if (probe.size() >= build.size()) return;
    using number = number_rows<Row, Space>;
    probe = allocate<Row>(call, build.size(), build.resource());
    for_each_index(call, number::tile::workers_for(probe.size()),
                   number{probe.data(), probe.size()});
  }

  buffer<Row, Space> probe;
  buffer<Row, Space> build;
};

template <class Row, class Space>
class join_probe {
 public:
  /// `found` has the table's value for each probe row, or -1.
  join_probe(const call<Space>& call, buffer<Row, Space> found, const build_side<Row>& build,
             join_kind kind, resource_ptr<Space> resource)
      : call_(call),
        resource_(std::move(resource)),
        rows_(build.rows),
        kind_(kind),
        found_(std::move(found)) {
    if (kind == join_kind::right || kind == join_kind::outer) {
      matched_ = find_matched_rows(call, found_, build, resource_);
      unmatched_.emplace(call, matched_, join_kind::anti, resource_);
    }
    if (rows_.are_unique() || !gives_pairs(kind)) {
      selected_.emplace(call, found_, kind, resource_);
    } else {
      sums_ = allocate<u64>(call, prefix_sums<>::length_for(found_.size()), resource_);
      compute_prefix_sums(call, sums(),
                          count_pairs<Row>{rows_, found_.data(), keeps_unmatched(kind)}, resource_);
    }
  }

  /// The address of the result's size. Like `size` and `write`, it leaves out unmatched build rows.
  [[nodiscard]] const u64* total() {
    return selected_ ? selected_->total() : &sums().slot(found_.size(), 0);
  }

  /// May wait.
  [[nodiscard]] std::size_t size() {
    if (!size_) size_ = keeps_each_row() ? found_.size() : call_.read(total());
    return *size_;
  }

  /// Queues the writes, truncating the result at `out.capacity`.
  void write(const join_output<Row>& out) {
    if (selected_) return selected_->write(out);
    auto tile_rows = allocate<Row>(call_, ceil_div(out.capacity, pairs_per_tile) + 1, resource_);
    for_each_index(call_, tile_rows.size(), find_tile_row<Row>{sums(), tile_rows.data()});
    for_each_index(call_, out.capacity,
                   write_pair<Row>{sums(), tile_rows.data(), found_.data(), rows_, out});
  }

  /// The whole result, whose writes may still be queued.
  [[nodiscard]] pair_buffers<Row, Space> pairs() && {
    pair_buffers<Row, Space> out = std::move(*this).unnumbered_pairs();
    out.number_probe_rows(call_);
    return out;
  }

  /// The same, but may leave out the probe rows if pair i has the row i.
  [[nodiscard]] pair_buffers<Row, Space> unnumbered_pairs() && {
    if (selected_ && !unmatched_ && !keeps_each_row() && found_.size() <= small_join_rows<Space>) {
      // To make room for every probe row saves a wait.
      pair_buffers<Row, Space> out = allocate_pairs(found_.size());
      mapped_result<Space> written(call_, sizeof(u64));
      selected_->write(out.output(found_.size()), written.template device_pointer<u64>());
      size_ = *written.template read<u64>();
      out.probe.truncate(size());
      out.build.truncate(size());
      if (found_.size() <= 2 * size() + max_spare_rows) return out;
    }
    const std::size_t appended = unmatched_ ? call_.read(unmatched_->total()) : 0;
    if (selected_ && gives_pairs(kind_) && appended == 0 && size() == found_.size())
      return {{}, std::move(found_)};
    pair_buffers<Row, Space> out = allocate_pairs(size() + appended);
    write(out.output(size()));
    if (unmatched_)
      unmatched_->write({out.build.data() + size(), out.probe.data() + size(), appended});
    return out;
  }

 private:
  [[nodiscard]] prefix_sums<> sums() { return {sums_.data(), found_.size()}; }

  [[nodiscard]] bool keeps_each_row() const {
    return selected_ && gives_pairs(kind_) && keeps_unmatched(kind_);
  }

  [[nodiscard]] pair_buffers<Row, Space> allocate_pairs(std::size_t size) const {
    check_row_count<Row>(call_, size, "pairs");
    pair_buffers<Row, Space> out;
    try {
      out.probe = allocate<Row>(call_, size, resource_);
      if (gives_pairs(kind_)) out.build = allocate<Row>(call_, size, resource_);
    } catch (const out_of_memory& cause) {
      call_.template fail<out_of_memory>("there is no room for a result of ", size,
                                         " rows: ", cause.what());
    }
    return out;
  }

  const call<Space>& call_;
  resource_ptr<Space> resource_;
  build_rows<Row> rows_;
  join_kind kind_;
  buffer<Row, Space> found_;
  /// A stream compaction if each probe row gives at most one row. Otherwise `sums_` holds the
  /// prefix sums of the pair counts.
  std::optional<row_selection<Row, Space>> selected_;
  buffer<u64, Space> sums_;
  std::optional<std::size_t> size_;
  /// Of the build rows, if the result has those without a match.
  buffer<Row, Space> matched_;
  std::optional<row_selection<Row, Space>> unmatched_;
};

}  // namespace cubby::detail::relational
