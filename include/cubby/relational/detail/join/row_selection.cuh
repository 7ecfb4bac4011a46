// Compacts the rows of a join in which each gives at most one: counts each tile, and then writes
// it.
#pragma once

#include <cubby/core/detail/parallel/scan.cuh>
#include <cubby/relational/detail/keys/warp_tile.cuh>
#include <cubby/relational/detail/tuning.cuh>
#include <cubby/relational/row_pairs.cuh>

namespace cubby::detail::relational {

constexpr bool gives_pairs(join_kind kind) {
  return kind != join_kind::semi && kind != join_kind::anti;
}

/// Whether the left rows without a match are in the result.
constexpr bool keeps_unmatched(join_kind kind) {
  return kind == join_kind::left || kind == join_kind::outer || kind == join_kind::anti;
}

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

template <class Row, class Space>
struct row_filter {
  using tile = warp_tile<Space, selected_items>;
  const Row* found;
  std::size_t count;
  bool keeps_matched;
  bool keeps_unmatched;

  /// Returns a bit for each item that is kept.
  CUBBY_HD u32 load(const tile& own, Row (&values)[tile::items]) const {
    for_each_item<tile::items>(
        [&](u32 i) { values[i] = own.row(i) < count ? found[own.row(i)] : 0; });
    u32 kept = 0;
    for_each_item<tile::items>([&](u32 i) {
      kept |= u32{own.row(i) < count && (values[i] < 0 ? keeps_unmatched : keeps_matched)} << i;
    });
    return kept;
  }
};

template <class Row, class Space>
struct count_tile {
  using tile = typename row_filter<Row, Space>::tile;
  row_filter<Row, Space> filter;
  u64* counts;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    Row values[tile::items];
    const u32 kept = tile::sum(popcount(filter.load(own, values)));
    if (own.lane == 0) counts[own.index] = kept;
  }
};

template <class Row, class Space>
struct write_tile {
  using tile = typename row_filter<Row, Space>::tile;
  row_filter<Row, Space> filter;
  const u64* counts;
  bool is_scanned;
  join_output<Row> out;
  u64* total;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    Row values[tile::items];
    const u32 kept = filter.load(own, values);
    u64 next = is_scanned ? counts[own.index] : sum_before(own);
    if (total != nullptr && own.lane == 0 && own.row(0) >= filter.count) *total = next;
    for_each_item<tile::items>([&](u32 i) {
      const bool is_kept = (kept >> i & 1) != 0;
      const u32 lanes = tile::ballot(is_kept);
      if (is_kept)
        out.write(next + popcount(lanes & ((1U << own.lane) - 1)), own.row(i), values[i]);
      next += popcount(lanes);
    });
  }

  [[nodiscard]] CUBBY_HD u64 sum_before(const tile& own) const {
    u32 sum = 0;
    for (u32 i = own.lane; i < own.index; i += tile::lanes) sum += static_cast<u32>(counts[i]);
    return tile::sum(sum);
  }
};

/// The rows that a join keeps, given what each has `found`, which must outlive this. Its members
/// only queue work. An empty tile follows the last, and so starts at the total.
template <class Row, class Space>
class row_selection {
  using tile = typename row_filter<Row, Space>::tile;

 public:
  row_selection(const call<Space>& call, const buffer<Row, Space>& found, join_kind kind,
                const resource_ptr<Space>& resource)
      : call_(call),
        filter_{found.data(), found.size(), kind != join_kind::anti, keeps_unmatched(kind)},
        counts_(allocate<u64>(call, ceil_div(found.size(), tile::rows) + 1, resource)) {}

  /// The address of the number of rows.
  [[nodiscard]] const u64* total() {
    count(true);
    return counts_.data() + counts_.size() - 1;
  }

  /// Also writes the number of rows, unless `total` is null.
  void write(const join_output<Row>& out, u64* total = nullptr) {
    count(counts_.size() > max_unscanned_tiles<Space>);
    for_each_index(call_, counts_.size() * tile::lanes,
                   write_tile<Row, Space>{filter_, counts_.data(), is_scanned_, out, total});
  }

 private:
  void count(bool scans) {
    if (!std::exchange(is_counted_, true)) {
      for_each_index(call_, counts_.size() * tile::lanes,
                     count_tile<Row, Space>{filter_, counts_.data()});
    }
    if (scans && !std::exchange(is_scanned_, true))
      exclusive_sum(call_, counts_.data(), counts_.size(), counts_.resource());
  }

  const call<Space>& call_;
  row_filter<Row, Space> filter_;
  buffer<u64, Space> counts_;
  bool is_counted_ = false;
  bool is_scanned_ = false;
};

}  // namespace cubby::detail::relational
