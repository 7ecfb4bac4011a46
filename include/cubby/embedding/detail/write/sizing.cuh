// Shares a device budget between the cache and the index, and lays out a store's fixed memory.
#pragma once

#include <optional>

#include <cubby/embedding/detail/cache/cache.cuh>
#include <cubby/embedding/detail/cache/row_copy.cuh>
#include <cubby/embedding/detail/host/host_table.cuh>

namespace cubby::detail::embedding {

/// The cache, the default row, the usage table and the device's directory, in one allocation.
template <class Key>
struct cache_layout {
  cache_layout(std::size_t set_count, std::size_t row_bytes, std::size_t timestamp_count)
      : set_count(set_count), timestamp_count(timestamp_count) {
    arena_layout arena;
    arena.add<directory<Key>>(1);
    default_row = arena.add<std::byte>(row_bytes);
    clock = arena.add<u32>(timestamp_count == 0 ? 0 : 1);
    timestamps = arena.add<u16>(timestamp_count);
    sets = arena.add<cache_set>(set_count);
    slots = arena.add<typename row_cache<Key>::slot_cell>(set_count * cache_ways);
    ghosts = arena.add<u16>(set_count * ghosts_per_set);
    rows = arena.add<std::byte>(set_count * cache_ways * row_bytes);
    bytes = arena.bytes();
  }

  /// The largest layout of at most `budget` bytes, or the smallest of all.
  static cache_layout within(std::size_t budget, std::size_t row_bytes,
                             std::size_t timestamp_count) {
    const std::size_t first_too_large = partition_point(
        std::size_t{2}, max_cache_rows / cache_ways + 1, fits{budget, row_bytes, timestamp_count});
    return {first_too_large - 1, row_bytes, timestamp_count};
  }

  std::size_t set_count, timestamp_count, default_row, clock, timestamps, sets, slots, ghosts, rows,
      bytes;

 private:
  struct fits {
    std::size_t budget, row_bytes, timestamp_count;

    CUBBY_DETAIL_ALLOW_HOST_CALLEE
    CUBBY_HD bool operator()(std::size_t sets) const {
      return cache_layout(sets, row_bytes, timestamp_count).bytes <= budget;
    }
  };
};

template <class Key>
struct store_sizing {
  store_sizing(const named_call& call, const row_format& format, std::size_t budget,
               std::size_t expected_rows, std::optional<std::size_t> cache_rows,
               std::size_t max_rows)
      : format(format),
        expected_rows(expected_rows),
        max_rows(max_rows),
        cache(1, format.bytes, 0) {
    if (max_rows != 0 && expected_rows > max_rows)
      call.fail("expected_rows is ", expected_rows, ", but max_rows is only ", max_rows);
    const std::size_t timestamps =
        min(min(min(max_rows, max_table_rows) * timestamps_per_row, budget / 8 / sizeof(u16)),
            max_value<u32>);
    if (expected_rows > max_table_rows) {
      call.fail<capacity_error>("a store holds at most ", max_table_rows, " rows, not ",
                                expected_rows);
    }
    if (cache_rows > max_cache_rows) {
      call.fail<capacity_error>("a cache holds at most ", max_cache_rows, " rows, not ",
                                cache_rows.value_or(0));
    }
    cache = {max(ceil_div(cache_rows.value_or(0), cache_ways), 1), format.bytes, timestamps};
    if (cache.bytes > budget) {
      call.fail("a cache of ", cache.set_count * cache_ways, " rows needs ", cache.bytes,
                " bytes, but device_bytes is ", budget);
    }
    // Unless the user has sized the cache, rows are the better use of most of the budget.
    const std::size_t spare = min(budget - cache.bytes, cache_rows ? budget : budget / 4);
    const std::size_t index = host_table<Key>::initial_index_bytes(call, expected_rows);
    if (expected_rows != 0 && index <= spare) index_bytes = index;
    if (!cache_rows)
      cache = cache_layout<Key>::within(budget - index_bytes, format.bytes, timestamps);
  }

  row_format format;
  std::size_t expected_rows;
  std::size_t max_rows;
  cache_layout<Key> cache;
  std::size_t index_bytes = 0;
};

}  // namespace cubby::detail::embedding
