// Shares a device budget between the cache and the index, and lays out a store's fixed memory.
#pragma once

#include <optional>

#include <cubby/embedding/detail/cache/cache.cuh>
#include <cubby/embedding/detail/host/host_table.cuh>

namespace cubby::detail {

/// The cache, the default row and the device's directory, in one allocation.
template <class Key>
struct cache_layout {
  cache_layout(std::size_t set_count, std::size_t row_bytes) : set_count(set_count) {
    arena_layout arena;
    arena.add<directory<Key>>(1);
    default_row = arena.add<std::byte>(row_bytes);
    sets = arena.add<cache_set>(set_count);
    slots = arena.add<typename row_cache<Key>::slot_cell>(set_count * cache_ways);
    ghosts = arena.add<u16>(set_count * ghosts_per_set);
    rows = arena.add<std::byte>(set_count * cache_ways * row_bytes);
    bytes = arena.bytes();
  }

  /// The largest layout of at most `budget` bytes, or the smallest of all.
  static cache_layout within(std::size_t budget, std::size_t row_bytes) {
    const std::size_t first_too_large =
        partition_point(std::size_t{2}, max_cache_rows / cache_ways + 1, fits{budget, row_bytes});
    return {first_too_large - 1, row_bytes};
  }

  std::size_t set_count, default_row, sets, slots, ghosts, rows, bytes;

 private:
  struct fits {
    std::size_t budget, row_bytes;

    CUBBY_DETAIL_ALLOW_HOST_CALLEE
    CUBBY_HD bool operator()(std::size_t sets) const {
      return cache_layout(sets, row_bytes).bytes <= budget;
    }
  };
};

template <class Key>
struct store_sizing {
  store_sizing(const named_call& call, std::size_t row_bytes, std::size_t budget,
               std::size_t expected_rows, std::optional<std::size_t> cache_rows)
      : row_bytes(row_bytes), expected_rows(expected_rows), cache(1, row_bytes) {
    if (expected_rows > max_table_rows) {
      call.fail<capacity_error>("a store holds at most ", max_table_rows, " rows, not ",
                                expected_rows);
    }
    if (cache_rows > max_cache_rows) {
      call.fail<capacity_error>("a cache holds at most ", max_cache_rows, " rows, not ",
                                cache_rows.value_or(0));
    }
    cache = {greater(ceil_div(cache_rows.value_or(0), cache_ways), 1), row_bytes};
    if (cache.bytes > budget) {
      call.fail("a cache of ", cache.set_count * cache_ways, " rows needs ", cache.bytes,
                " bytes, but device_bytes is ", budget);
    }
    // Unless the user has sized the cache, rows are the better use of most of the budget.
    const std::size_t spare = lesser(budget - cache.bytes, cache_rows ? budget : budget / 4);
    const std::size_t index = host_table<Key>::first_index_bytes(call, expected_rows);
    if (expected_rows != 0 && index <= spare) index_bytes = index;
    if (!cache_rows) cache = cache_layout<Key>::within(budget - index_bytes, row_bytes);
  }

  std::size_t row_bytes;
  std::size_t expected_rows;
  cache_layout<Key> cache;
  std::size_t index_bytes = 0;
};

}  // namespace cubby::detail
