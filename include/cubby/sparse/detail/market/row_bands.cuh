// Builds a CSR matrix from chunks of entries in any order, on many threads and mostly in cache.
//
// Each chunk is sorted into bands of rows as soon as it is parsed. Each band then gathers its part
// of every chunk, in file order, and sorts that into rows.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>

#include <cubby/core/detail/parallel/host_partition.cuh>
#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/sparse/detail/arrays.cuh>
#include <cubby/sparse/detail/market/checked_sum.cuh>

namespace cubby::detail::sparse::market {

template <class T, class Index>
struct entry {
  Index row;
  Index column;
  T value;
};

template <class T, class Index, class Offset>
class row_bands {
  using item = entry<T, Index>;
  using arrays = csr_arrays<T, Index, host_space, Offset>;

 public:
  /// Throws, for a row and a column whose entries have a sum that `T` cannot hold.
  using overflow_handler = std::function<void(Index, Index)>;

  /// `most_entries` bounds what all the chunks together will hold. Untouched pages cost nothing.
  row_bands(const call<host_space>& call, std::size_t rows, std::size_t chunks,
            std::size_t most_entries, overflow_handler on_overflow)
      : call_(call),
        on_overflow_(std::move(on_overflow)),
        rows_(rows),
        shift_(max(bit_width(rows) - min(bit_width(most_entries >> 14), 10), 0)),
        bands_((rows >> shift_) + 1),
        items_(allocate<item>(call, most_entries, nullptr)),
        starts_(chunks * (bands_ + 1)) {}

  /// Threads may add different chunks at once. Returns false if there are too many entries.
  bool add_chunk(std::size_t chunk, const std::vector<item>& entries) {
    const std::size_t first = used_.fetch_add(entries.size());
    if (first + entries.size() > items_.size()) return false;
    std::size_t* starts = &starts_[chunk * (bands_ + 1)];
    starts[0] = first;
    partition_serially(
        starts + 1, bands_, first,
        [&](const auto& visit) {
          for (const item& each : entries) visit(band_of(each), each);
        },
        [&](const item& each, std::size_t to) { items_[to] = each; });
    return true;
  }

  /// The entries added, duplicates included.
  [[nodiscard]] std::size_t size() const { return used_; }

  arrays build(const executor& workers) {
    std::vector<std::size_t> band_starts(bands_ + 1);
    for (std::size_t at = 0; at < starts_.size(); at += bands_ + 1) {
      for (std::size_t band = 0; band < bands_; ++band) {
        band_starts[band + 1] += starts_[at + band + 1] - starts_[at + band];
      }
    }
    std::partial_sum(band_starts.begin(), band_starts.end(), band_starts.begin());

    auto out = allocate_arrays<arrays>(call_, rows_, size(), nullptr);
    std::vector<std::size_t> band_ends(bands_);
    std::vector<std::vector<item>> scratch(workers.threads());
    out.row_offsets[0] = 0;
    workers.for_each_task(bands_, [&](std::size_t band, std::size_t worker) {
      band_ends[band] = build_band(band, band_starts[band], out, scratch[worker]);
    });
    close_gaps(band_starts, band_ends, out);
    return out;
  }

 private:
  [[nodiscard]] std::size_t band_of(const item& each) const {
    return static_cast<std::size_t>(each.row) >> shift_;
  }
  [[nodiscard]] std::size_t first_row(std::size_t band) const { return min(band << shift_, rows_); }

  template <class Visit>
  void for_each_in(std::size_t band, const Visit& visit) const {
    for (std::size_t at = band; at < starts_.size(); at += bands_ + 1) {
      for (std::size_t i = starts_[at]; i < starts_[at + 1]; ++i) visit(items_[i]);
    }
  }

  /// Returns where the band ends, which is early if it had duplicates.
  std::size_t build_band(std::size_t band, std::size_t start, arrays& out,
                         std::vector<item>& scratch) const {
    Offset* ends = out.row_offsets.data() + 1;
    const std::size_t first = first_row(band);
    partition_serially(
        ends + first, first_row(band + 1) - first, static_cast<Offset>(start),
        [&](const auto& visit) {
          for_each_in(band, [&](const item& each) { visit(each.row - first, each); });
        },
        [&](const item& each, Offset to) {
          out.column_indices.data()[to] = each.column;
          out.values.data()[to] = each.value;
        });

    std::size_t written = start;
    for (std::size_t row = first_row(band); row < first_row(band + 1); ++row) {
      const auto end = static_cast<std::size_t>(ends[row]);
      written = tidy_row(out, row, std::exchange(start, end), end, written, scratch);
      ends[row] = static_cast<Offset>(written);
    }
    return written;
  }

  /// Sorts the row at [begin, end), sums its duplicates, moves it to `to`, and returns its new end.
  std::size_t tidy_row(arrays& out, std::size_t row, std::size_t begin, std::size_t end,
                       std::size_t to, std::vector<item>& scratch) const {
    Index* columns = out.column_indices.data();
    T* values = out.values.data();
    const auto out_of_order = [](Index a, Index b) { return a >= b; };
    if (to == begin &&
        std::adjacent_find(columns + begin, columns + end, out_of_order) == columns + end) {
      return end;
    }
    scratch.clear();
    for (std::size_t i = begin; i < end; ++i) scratch.push_back({0, columns[i], values[i]});
    sort_by_column(scratch);
    for (std::size_t i = 0; i < scratch.size(); ++to) {
      columns[to] = scratch[i].column;
      checked_sum<T> total(scratch[i].value);
      for (++i; i < scratch.size() && scratch[i].column == columns[to]; ++i)
        total.add(scratch[i].value);
      if (const std::optional<T> value = total.value()) {
        values[to] = *value;
      } else {
        on_overflow_(static_cast<Index>(row), columns[to]);
      }
    }
    return to;
  }

  /// Stable. `std::stable_sort` would allocate for every short row.
  static void sort_by_column(std::vector<item>& row) {
    const auto before = [](const item& a, const item& b) { return b.column > a.column; };
    if (row.size() > 48) return std::stable_sort(row.begin(), row.end(), before);
    for (std::size_t i = 1; i < row.size(); ++i) {
      const item moving = row[i];
      std::size_t to = i;
      for (; to > 0 && before(moving, row[to - 1]); --to) row[to] = row[to - 1];
      row[to] = moving;
    }
  }

  void close_gaps(const std::vector<std::size_t>& starts, const std::vector<std::size_t>& ends,
                  arrays& out) const {
    std::size_t nnz = 0;
    for (std::size_t band = 0; band < bands_; nnz += ends[band] - starts[band], ++band) {
      if (starts[band] == nnz) continue;
      std::copy(out.column_indices.data() + starts[band], out.column_indices.data() + ends[band],
                out.column_indices.data() + nnz);
      std::copy(out.values.data() + starts[band], out.values.data() + ends[band],
                out.values.data() + nnz);
      for (std::size_t row = first_row(band); row < first_row(band + 1); ++row) {
        out.row_offsets[row + 1] -= static_cast<Offset>(starts[band] - nnz);
      }
    }
    out.column_indices.truncate(nnz);
    out.values.truncate(nnz);
  }

  const call<host_space>& call_;
  overflow_handler on_overflow_;
  std::size_t rows_;
  int shift_;  // A band is 2^shift_ rows.
  std::size_t bands_;
  host_buffer<item> items_;
  std::atomic<std::size_t> used_{0};
  /// For each chunk: where each band starts in `items_`, and the end.
  std::vector<std::size_t> starts_;
};

}  // namespace cubby::detail::sparse::market
