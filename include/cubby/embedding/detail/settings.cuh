// Checks the options of a store or of a collection, and takes their types away.
#pragma once

#include <cubby/embedding/chunk.cuh>
#include <cubby/embedding/detail/engine.cuh>

namespace cubby::detail::embedding {

template <class Key>
std::vector<Key> narrowed(host_span<const u64> keys) {
  return {keys.begin(), keys.end()};
}

/// Calls `use` with a chunk in the user's types.
template <class Key, class T, class Use>
void with_typed_chunk(const entry_chunk& chunk, std::size_t width, std::size_t state_width,
                      const Use& use) {
  const std::vector<Key> keys = narrowed<Key>(chunk.keys);
  const std::vector<Key> erased = narrowed<Key>(chunk.erased);
  use(embedding_chunk<Key, T>{width,
                              {keys.data(), keys.size()},
                              {reinterpret_cast<const T*>(chunk.rows), keys.size() * width},
                              {chunk.states, keys.size() * state_width},
                              {erased.data(), erased.size()}});
}

template <class T, class Options>
table_settings checked_table(const named_call& call, const Options& table,
                             const embedding_optimizer& optimizer) {
  if (table.width == 0 || table.width > max_row_width)
    call.fail("the width must be from 1 to ", max_row_width, ", not ", table.width);
  if (!table.default_row.empty()) {
    call.check_length("default_row", table.default_row.size(), table.width);
    if (table.initializer)
      call.fail("an initializer takes the place of default_row; set only one of them");
  }
  if (table.initializer &&
      !(std::isfinite(table.initializer->offset) && std::isfinite(table.initializer->scale) &&
        table.initializer->scale >= 0))
    call.fail("the initializer's numbers must be finite, and its range or deviation not negative");
  const auto format = row_format::of(table.width * sizeof(T), optimizer.state_width(table.width));
  std::vector<std::byte> row(format.bytes);
  detail::call<host_space>::copy_bytes(row.data(), table.default_row.data(),
                                       table.default_row.size() * sizeof(T));
  std::fill_n(format.state_of(row.data()), format.state_floats, optimizer.initial_accumulator);
  return {table.width,       format,        table.expected_rows, table.max_rows,
          table.initializer, std::move(row)};
}

/// The options that a store and a collection share.
template <class Options>
engine_settings common_settings(const named_call& call, const Options& settings) {
  if (settings.threads > 1024) call.fail("threads must be at most 1024, not ", settings.threads);
  check_optimizer(call, settings.optimizer);
  engine_settings made{{}, settings.threads,       settings.host_resource, settings.optimizer,
                       {}, settings.waits_for_room};
  made.storage.device_bytes = settings.device_bytes;
  made.storage.reserve_bytes = settings.reserve_bytes.value_or(
      min(settings.device_bytes / budget_per_reserve_byte, max_default_reserve_bytes));
  made.lifecycle.initial_state = settings.optimizer.initial_accumulator;
  made.lifecycle.skip_unknown_keys = settings.skip_unknown_keys;
  return made;
}

template <class Key, class T, class Options>
void set_tier(const named_call& call, const Options& settings, row_lifecycle& lifecycle) {
  if (settings.backing && settings.restore)
    call.fail("restore takes the place of backing; set only one of them");
  if (settings.max_rows != 0 && settings.backing && settings.evict)
    call.fail("what evict takes must come back through restore, not backing");
  if (settings.max_rows != 0 && settings.restore && !settings.evict)
    call.fail(
        "with max_rows, restore needs evict, or it would give rows from before their changes");
  if ((settings.erase || settings.list) && !settings.backing && !settings.restore)
    call.fail("erase and list need a further tier; set restore or backing");

  const std::size_t width = settings.width;
  const auto rows_in = [width](fetched_rows& into) {
    return host_span<T>(reinterpret_cast<T*>(into.rows.data()), into.count * width);
  };
  if (settings.backing) {
    lifecycle.backing = [fetch = settings.backing, rows_in](host_span<const u64> keys,
                                                            fetched_rows& into) {
      fetch({narrowed<Key>(keys).data(), keys.size()}, rows_in(into),
            {into.found.get(), into.count});
    };
  }
  if (settings.restore) {
    lifecycle.restore = [fetch = settings.restore, rows_in](host_span<const u64> keys,
                                                            fetched_rows& into) {
      fetch({narrowed<Key>(keys).data(), keys.size()}, rows_in(into), into.states.view(),
            {into.found.get(), into.count});
    };
  }
  if (settings.evict) {
    lifecycle.evict = [take = settings.evict, width,
                       states = settings.optimizer.state_width(width)](const entry_chunk& chunk) {
      with_typed_chunk<Key, T>(chunk, width, states, take);
    };
  }
  if (settings.erase) {
    lifecycle.erase = [erase = settings.erase](host_span<const u64> keys) {
      erase({narrowed<Key>(keys).data(), keys.size()});
    };
  }
  if (settings.list) {
    lifecycle.list = [list = settings.list] {
      const std::vector<Key> keys = list();
      return std::vector<u64>(keys.begin(), keys.end());
    };
  }
}

template <class Key, class T, class Options>
engine_settings store_settings(const named_call& call, const Options& settings) {
  engine_settings made = common_settings(call, settings);
  made.storage.tables.push_back(checked_table<T>(call, settings, settings.optimizer));
  made.storage.cache_rows = settings.cache_rows;
  made.lifecycle.max_rows = settings.max_rows;
  set_tier<Key, T>(call, settings, made.lifecycle);
  return made;
}

template <class T, class Options>
engine_settings collection_settings(const named_call& call, const Options& settings) {
  engine_settings made = common_settings(call, settings);
  const std::size_t tables = settings.tables.size();
  if (tables == 0 || tables >= no_table)
    call.fail("a collection has from 1 to ", no_table - 1, " tables, not ", tables);
  for (const auto& table : settings.tables) {
    if (table.pooling > pooling_mode::max) call.fail("a table's pooling is unknown");
    made.storage.tables.push_back(checked_table<T>(call, table, settings.optimizer));
  }
  std::size_t column = 0;
  for (std::size_t i = 0; i < (settings.features.empty() ? tables : settings.features.size());
       ++i) {
    const std::size_t table = settings.features.empty() ? i : settings.features[i];
    if (table >= tables)
      call.fail("feature ", i, " uses table ", table, ", but there are only ", tables);
    made.storage.features.push_back(
        {static_cast<u32>(table), static_cast<u32>(column), settings.tables[table].pooling});
    column += settings.tables[table].width;
  }
  if (!fits<int>(column))
    call.fail("the features have ", column, " columns, which is 2^31 or more");
  return made;
}

}  // namespace cubby::detail::embedding
