// Builds a CSR matrix from chunks of entries in any order, on many threads and mostly in cache.
//
// It is a two-level counting sort. Each chunk is partitioned into buckets of consecutive rows as
// soon as it is parsed. Each bucket then gathers its part of every chunk, in file order, and sorts
// that by row.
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
class csr_builder {
  using item = entry<T, Index>;
  using arrays = csr_arrays<T, Index, host_space, Offset>;

 public:
  /// Called with the position of duplicates whose sum overflows `T`. It must throw.
  using overflow_handler = std::function<void(Index, Index)>;

  /// `most_entries` bounds what all the chunks together will hold. Untouched pages cost nothing.
  csr_builder(const call<host_space>& call, std::size_t rows, std::size_t chunks,
              std::size_t most_entries, overflow_handler on_overflow)
      : call_(call),
        on_overflow_(std::move(on_overflow)),
        rows_(rows),
        shift_(max(bit_width(rows) - min(bit_width(most_entries >> 14), 10), 0)),
        buckets_((rows >> shift_) + 1),
        items_(allocate<item>(call, most_entries, nullptr)),
        starts_(chunks * (buckets_ + 1)) {}

  /// Threads may add different chunks at once. Returns false if there are too many entries.
  bool add_chunk(std::size_t chunk, const std::vector<item>& entries) {
    const std::size_t first = used_.fetch_add(entries.size());
    if (first + entries.size() > items_.size()) return false;
    std::size_t* starts = &starts_[chunk * (buckets_ + 1)];
    starts[0] = first;
    partition_serially(
        starts + 1, buckets_, first,
        [&](const auto& visit) {
          for (const item& each : entries) visit(bucket_of(each), each);
        },
        [&](const item& each, std::size_t to) { items_[to] = each; });
    return true;
  }

  /// The entries added, duplicates included.
  [[nodiscard]] std::size_t size() const { return used_; }

  arrays build(const executor& workers) {
    std::vector<std::size_t> bucket_starts(buckets_ + 1);
    for (std::size_t at = 0; at < starts_.size(); at += buckets_ + 1) {
      for (std::size_t bucket = 0; bucket < buckets_; ++bucket) {
        bucket_starts[bucket + 1] += starts_[at + bucket + 1] - starts_[at + bucket];
      }
    }
    std::partial_sum(bucket_starts.begin(), bucket_starts.end(), bucket_starts.begin());

    auto out = allocate_arrays<arrays>(call_, rows_, size(), nullptr);
    std::vector<std::size_t> bucket_ends(buckets_);
    std::vector<std::vector<item>> scratch(workers.threads());
    out.row_offsets[0] = 0;
    workers.for_each_task(buckets_, [&](std::size_t bucket, std::size_t worker) {
      bucket_ends[bucket] = build_bucket(bucket, bucket_starts[bucket], out, scratch[worker]);
    });
    compact(bucket_starts, bucket_ends, out);
    return out;
  }

 private:
  [[nodiscard]] std::size_t bucket_of(const item& each) const {
    return static_cast<std::size_t>(each.row) >> shift_;
  }
  [[nodiscard]] std::size_t first_row(std::size_t bucket) const {
    return min(bucket << shift_, rows_);
  }

  template <class Visit>
  void for_each_in(std::size_t bucket, const Visit& visit) const {
    for (std::size_t at = bucket; at < starts_.size(); at += buckets_ + 1) {
      for (std::size_t i = starts_[at]; i < starts_[at + 1]; ++i) visit(items_[i]);
    }
  }

  /// Returns where the bucket ends, which is earlier if it had duplicates.
  std::size_t build_bucket(std::size_t bucket, std::size_t start, arrays& out,
                           std::vector<item>& scratch) const {
    Offset* ends = out.row_offsets.data() + 1;
    const std::size_t first = first_row(bucket);
    partition_serially(
        ends + first, first_row(bucket + 1) - first, static_cast<Offset>(start),
        [&](const auto& visit) {
          for_each_in(bucket, [&](const item& each) { visit(each.row - first, each); });
        },
        [&](const item& each, Offset to) {
          out.column_indices.data()[to] = each.column;
          out.values.data()[to] = each.value;
        });

    std::size_t written = start;
    for (std::size_t row = first_row(bucket); row < first_row(bucket + 1); ++row) {
      const auto end = static_cast<std::size_t>(ends[row]);
      written = canonicalize_row(out, row, std::exchange(start, end), end, written, scratch);
      ends[row] = static_cast<Offset>(written);
    }
    return written;
  }

  /// Sorts the row at [begin, end), sums its duplicates, moves it to `to`, and returns its new end.
  std::size_t canonicalize_row(arrays& out, std::size_t row, std::size_t begin, std::size_t end,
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

  void compact(const std::vector<std::size_t>& starts, const std::vector<std::size_t>& ends,
               arrays& out) const {
    std::size_t nnz = 0;
    for (std::size_t bucket = 0; bucket < buckets_;
         nnz += ends[bucket] - starts[bucket], ++bucket) {
      if (starts[bucket] == nnz) continue;
      std::copy(out.column_indices.data() + starts[bucket],
                out.column_indices.data() + ends[bucket], out.column_indices.data() + nnz);
      std::copy(out.values.data() + starts[bucket], out.values.data() + ends[bucket],
                out.values.data() + nnz);
      for (std::size_t row = first_row(bucket); row < first_row(bucket + 1); ++row) {
        out.row_offsets[row + 1] -= static_cast<Offset>(starts[bucket] - nnz);
      }
    }
    out.column_indices.truncate(nnz);
    out.values.truncate(nnz);
  }

  const call<host_space>& call_;
  overflow_handler on_overflow_;
  std::size_t rows_;
  int shift_;  // A bucket is 2^shift_ rows.
  std::size_t buckets_;
  host_buffer<item> items_;
  std::atomic<std::size_t> used_{0};
  /// For each chunk: where each bucket starts in `items_`, and the end.
  std::vector<std::size_t> starts_;
};

}  // namespace cubby::detail::sparse::market
