// Transposes on the CPU by a counting sort, which needs no copy of the entries.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include <cubby/sparse/detail/entries.cuh>

namespace cubby::detail::sparse {

/// Consecutive entries, with a cursor for each column between their least and their greatest.
struct counted_tile {
  i64 first_entry = 0;
  i64 last_entry = 0;
  std::size_t first_column = 0;
  std::size_t columns = 0;
  std::size_t first_cursor = 0;
  bool is_valid = true;
};

/// Gives nothing if a column is out of range, or if the tiles would need more cursors than there
/// are entries, which bounds the scratch and the work on it.
template <class Index, class Offset, class Source>
auto try_counted_transpose(const call<host_space>& call, const pattern<Index, Offset>& matrix,
                           const Source& source, error_flag error,
                           const resource_ptr<host_space>& resource)
    -> std::optional<csr_arrays<typename Source::value_type, Index, host_space, Offset>> {
  const auto nnz = static_cast<std::size_t>(matrix.nnz);
  const std::size_t length = max(ceil_div(nnz, counted_tiles), min_counted_tile);
  std::vector<counted_tile> tiles(ceil_div(nnz, length));
  const auto for_each_tile = [&](const auto& visit) {
    for_each_task(tiles.size(), [&](std::size_t i) { visit(tiles[i]); });
  };

  for (std::size_t i = 0; i < tiles.size(); ++i)
    tiles[i] = {static_cast<i64>(i * length), static_cast<i64>(min((i + 1) * length, nnz))};
  for_each_tile([&](counted_tile& tile) {
    auto least = matrix.column(tile.first_entry);
    auto greatest = least;
    for (i64 entry = tile.first_entry; entry < tile.last_entry; ++entry) {
      least = min(least, matrix.column(entry));
      greatest = max(greatest, matrix.column(entry));
    }
    tile.is_valid = greatest < matrix.cols;
    tile.first_column = least;
    tile.columns = std::size_t{greatest} - least + 1;
  });
  std::size_t total = 0;
  for (counted_tile& tile : tiles) {
    if (!tile.is_valid || tile.columns > nnz - total) return {};
    tile.first_cursor = std::exchange(total, total + tile.columns);
  }

  flag_bad_offsets(call, matrix, error);
  auto cursors = allocate<Offset>(call, total, resource);
  const auto cursor = [&](const counted_tile& tile, std::size_t column) -> Offset& {
    return cursors[tile.first_cursor + column - tile.first_column];
  };
  for_each_tile([&](const counted_tile tile) {
    std::fill_n(cursors.data() + tile.first_cursor, tile.columns, 0);
    for (i64 entry = tile.first_entry; entry < tile.last_entry; ++entry)
      ++cursor(tile, matrix.column(entry));
  });

  // Each cursor becomes the number of its column's entries in earlier tiles.
  auto out = allocate_arrays<csr_arrays<typename Source::value_type, Index, host_space, Offset>>(
      call, matrix.cols, nnz, resource);
  Offset* const starts = out.row_offsets.data();
  zero_bytes(call, starts, out.row_offsets.size() * sizeof(Offset));
  parallel_for(matrix.cols, [&](std::size_t first, std::size_t last) {
    for (const counted_tile& tile : tiles) {
      const std::size_t end = min(last, tile.first_column + tile.columns);
      for (std::size_t column = max(first, tile.first_column); column < end; ++column)
        starts[column] += std::exchange(cursor(tile, column), starts[column]);
    }
  });
  std::exclusive_scan(starts, starts + out.row_offsets.size(), starts, Offset{0});

  for_each_tile([&](const counted_tile tile) {
    for_each_entry_in(matrix, tile.first_entry, tile.last_entry, [&](i64 row, i64 entry) {
      const std::size_t column = matrix.column(entry);
      const auto place = static_cast<std::size_t>(starts[column] + cursor(tile, column)++);
      out.column_indices[place] = static_cast<Index>(row);
      out.values[place] = source[entry];
    });
  });
  return out;
}

}  // namespace cubby::detail::sparse
