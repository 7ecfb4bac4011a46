// Shares a device budget between rows and the host tier's index, and lays out a store's memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include <cubby/embedding/detail/tiers/recency.cuh>
#include <cubby/embedding/detail/tiers/store_view.cuh>

namespace cubby::detail::embedding {

inline constexpr std::size_t max_device_rows = (std::size_t{1} << 31) - usage_set::ways;

struct table_settings {
  std::size_t width;
  row_format format;
  std::size_t expected_rows;
  std::size_t max_rows;
  std::optional<embedding_initializer> initializer;
  /// In `format`.
  std::vector<std::byte> initial_row;
};

struct storage_settings {
  std::vector<table_settings> tables;
  std::vector<feature_info> features;
  std::size_t device_bytes;
  std::optional<std::size_t> cache_rows;
  std::size_t reserve_bytes;
};

struct pool_size {
  u32 row_bytes;
  std::size_t expected_rows = 0;
  u32 page_rows = 0;
  /// The pages that it has from the start.
  u32 first_pages = 1;
  /// Those of the expected rows that will need a row on the host.
  std::size_t host_rows = 0;

  [[nodiscard]] std::size_t slot_bytes() const { return page_layout::metadata_bytes + row_bytes; }
};

/// The index has room for a quarter more rows than this, or for keys that have been erased.
inline std::size_t index_cells_for(std::size_t rows) {
  return max(rows + rows / 2 + rows / 10, 256);
}

class store_layout {
 public:
  store_layout(const named_call& call, const storage_settings& settings)
      : tables_(settings.tables.size()), features_(settings.features.size()) {
    const std::size_t budget = settings.device_bytes;
    for (const table_settings& table : settings.tables) add_table(call, table);
    if (settings.cache_rows > max_device_rows) {
      call.fail<capacity_error>("the device holds at most ", max_device_rows, " rows, not ",
                                settings.cache_rows.value_or(0));
    }
    share_timestamps(settings.tables, min(budget / 8 / sizeof(u16), max_value<u32>));
    const auto fit = [&](std::size_t room) {
      if (settings.cache_rows) return use_one_page(max(*settings.cache_rows, 1));
      pools.size() == 1 ? fit_one_page(room) : fit_pages(room);
    };
    fit(budget);
    if (bytes > budget) {
      call.fail("room for ", device_rows(), " rows needs ", bytes, " bytes, but device_bytes is ",
                budget);
    }
    // Unless the user has said how many, rows are the better use of most of the budget. The index
    // pushes some out, which then need it too.
    const std::size_t spare = settings.cache_rows ? budget - bytes : budget / 4;
    while (const std::size_t rows = expect_host_rows()) {
      const std::size_t needed = index_cells_for(rows) * sizeof(host_index::cell);
      if (needed <= index_bytes) break;
      index_bytes = needed;
      if (needed <= spare) fit(budget - needed);
      if (needed <= spare && bytes + needed <= budget) continue;
      index_bytes = 0;
      fit(budget);
      expect_host_rows();
      break;
    }
    set_pages_aside();
  }

  /// For several pools, the most that could fit.
  [[nodiscard]] std::size_t device_rows() const {
    u32 most = 0;
    for (const pool_size& pool : pools) most = max(most, pool.page_rows);
    return std::size_t{most} * page_count;
  }

  [[nodiscard]] u32 pool_of(const table_settings& table) const {
    const auto same = [&](const pool_size& pool) { return pool.row_bytes == table.format.bytes; };
    return static_cast<u32>(std::find_if(pools.begin(), pools.end(), same) - pools.begin());
  }

  std::vector<pool_size> pools;
  u32 page_shift = 31;
  u32 page_count = 1;
  std::size_t page_bytes = 0;
  u32 head_count = 0;
  /// For each table.
  std::vector<u32> timestamp_counts;
  std::size_t hint_count = 0;
  std::size_t index_bytes = 0;

  /// Offsets. The counters come first, and the CPU writes all that is before `timestamps`.
  std::size_t pool_states = 0, table_sizes = 0, counters_end = 0, tables = 0, features = 0,
              sketches = 0, initial_rows = 0, page_lists = 0, directory = 0, segments = 0,
              timestamps = 0, hints = 0, heads = 0, stripes = 0, pages = 0, bytes = 0;

 private:
  void add_table(const named_call& call, const table_settings& table) {
    if (table.max_rows != 0 && table.expected_rows > table.max_rows) {
      call.fail("expected_rows is ", table.expected_rows, ", but max_rows is only ",
                table.max_rows);
    }
    if (pool_of(table) == pools.size()) pools.push_back({table.format.bytes});
    std::size_t& rows = pools[pool_of(table)].expected_rows;
    if (table.expected_rows > max_pool_rows - rows) {
      call.fail<capacity_error>("a store holds at most ", max_pool_rows, " rows, not ",
                                max(rows + table.expected_rows, table.expected_rows));
    }
    rows += table.expected_rows;
    initial_bytes_ += table.format.bytes;
  }

  /// In proportion to the tables' limits.
  void share_timestamps(const std::vector<table_settings>& all, std::size_t most) {
    const auto wanted = [](const table_settings& table) {
      return min(table.max_rows, max_pool_rows) * timestamps_per_row;
    };
    std::size_t total = 0;
    for (const table_settings& table : all) total += wanted(table);
    const double share = total <= most ? 1 : static_cast<double>(most) / static_cast<double>(total);
    for (const table_settings& table : all) {
      timestamp_counts.push_back(std::ceil(share * static_cast<double>(wanted(table))));
      all_timestamps_ += timestamp_counts.back();
    }
  }

  void lay_out(std::size_t rows) {
    hint_count = min(rows / rows_per_slot_hint, max_slot_hints);
    head_count = static_cast<u32>(round_up(max(heads_per_row * rows, min_heads), heads_per_stripe));
    pool_states = sizeof(store_counters);
    table_sizes = pool_states + pools.size() * sizeof(pool_state);
    counters_end = table_sizes + tables_ * sizeof(u64);
    arena_layout arena;
    arena.add<std::byte>(counters_end);
    tables = arena.add<table_info>(tables_);
    features = arena.add<feature_info>(features_);
    sketches = arena.add<recency_sketch>(all_timestamps_ == 0 ? 0 : tables_);
    initial_rows = arena.add<std::byte>(initial_bytes_);
    page_lists = arena.add<u32>(pools.size() * page_count);
    directory = arena.add<index_directory>(1);
    segments = arena.add<std::byte*>(pools.size() * row_segments::count);
    timestamps = arena.add<u16>(all_timestamps_);
    hints = arena.add<u32>(hint_count);
    heads = arena.add<u32>(head_count);
    stripes = arena.add<u32>(head_count / heads_per_stripe);
    pages = arena.add<std::byte>(page_count * page_bytes);
    bytes = arena.bytes();
  }

  void use_one_page(std::size_t rows) {
    rows = round_up(rows, usage_set::ways);
    pools[0].page_rows = static_cast<u32>(rows);
    page_bytes = page_layout{rows}.first_row() + rows * pools[0].row_bytes;
    lay_out(rows);
  }

  /// Leaves the largest `use(count)` that fits `room`, or else that of `least`.
  template <class Use>
  void use_most(std::size_t least, std::size_t most, std::size_t room, const Use& use) {
    while (least < most) {
      const std::size_t middle = most - (most - least) / 2;
      use(middle);
      bytes <= room ? least = middle : most = middle - 1;
    }
    use(least);
  }

  void fit_one_page(std::size_t room) {
    use_most(1, max_device_rows / usage_set::ways, room,
             [&](std::size_t sets) { use_one_page(sets * usage_set::ways); });
  }

  void fit_pages(std::size_t room) {
    std::size_t widest = 0;
    for (const pool_size& pool : pools) widest = max(widest, pool.slot_bytes());
    const std::size_t least = usage_set::ways * widest + arena_layout::alignment;
    const std::size_t usual = min(room / (2 * min_pages_per_pool * pools.size()), max_page_bytes);
    // A page wastes up to a set of rows, which matters most in a small budget.
    const std::size_t frugal = min(16 * least, room / (16 * pools.size()));
    page_shift = bit_width((max(max(usual, frugal), least) - 1) / sizeof(slot_record));
    page_bytes = sizeof(slot_record) << page_shift;
    std::size_t rows = 0;
    for (pool_size& pool : pools) {
      const std::size_t fitting = (page_bytes - arena_layout::alignment) / pool.slot_bytes();
      rows += pool.page_rows = static_cast<u32>(fitting / usage_set::ways * usage_set::ways);
    }
    use_most(pools.size(), max_value<u32> >> page_shift, room, [&](std::size_t count) {
      page_count = static_cast<u32>(count);
      lay_out(count * rows / pools.size());
    });
  }

  /// Gives each pool what it wants of `pages`, up to an equal share of what the others leave.
  static std::vector<std::size_t> fair_shares(const std::vector<std::size_t>& wanted,
                                              std::size_t pages) {
    std::vector<std::size_t> order(wanted.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](std::size_t a, std::size_t b) { return wanted[a] < wanted[b]; });
    std::vector<std::size_t> shares(wanted.size());
    for (std::size_t i = 0; i < order.size(); ++i)
      pages -= shares[order[i]] = min(wanted[order[i]], pages / (order.size() - i));
    return shares;
  }

  /// `unknown` is for a pool that expects no rows.
  [[nodiscard]] std::vector<std::size_t> wanted_pages(std::size_t unknown) const {
    std::vector<std::size_t> wanted;
    wanted.reserve(pools.size());
    for (const pool_size& pool : pools)
      wanted.push_back(pool.expected_rows == 0 ? unknown
                                               : ceil_div(pool.expected_rows, pool.page_rows));
    return wanted;
  }

  /// Pages never change pools, so the first table to grow must not take those of the others. The
  /// share of a pool that expects no rows stays free.
  void set_pages_aside() {
    const std::vector<std::size_t> shares = fair_shares(wanted_pages(page_count), page_count);
    for (std::size_t i = 0; i < pools.size(); ++i)
      pools[i].first_pages = pools[i].expected_rows == 0 ? 1 : static_cast<u32>(shares[i]);
  }

  /// Sets each pool's `host_rows`, with the homes of the slots that will be open, and returns their
  /// sum.
  std::size_t expect_host_rows() {
    const std::vector<std::size_t> shares = fair_shares(wanted_pages(1), page_count);
    std::size_t total = 0;
    for (std::size_t i = 0; i < pools.size(); ++i) {
      const std::size_t rows = pools[i].expected_rows;
      const auto beyond = static_cast<double>(rows - min(rows, shares[i] * pools[i].page_rows));
      const std::size_t with_homes = std::ceil((1 + open_slots_per_host_row * 1.125) * beyond);
      total += pools[i].host_rows = min(with_homes, rows);
    }
    return total;
  }

  std::size_t tables_;
  std::size_t features_;
  std::size_t initial_bytes_ = 0;
  std::size_t all_timestamps_ = 0;
};

}  // namespace cubby::detail::embedding
