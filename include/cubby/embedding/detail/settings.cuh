// Checks a store's options, and type-erases its callbacks.
#pragma once

#include <cubby/embedding/chunk.cuh>
#include <cubby/embedding/detail/engine.cuh>
#include <cubby/embedding/detail/train/update_rule.cuh>

namespace cubby::detail::embedding {

template <class Key, class T>
struct typed_chunks {
  using key_bits = std::make_unsigned_t<Key>;
  std::size_t width;
  std::size_t state_width;

  static host_span<const Key> typed(host_span<const key_bits> keys) {
    return {reinterpret_cast<const Key*>(keys.data()), keys.size()};
  }

  [[nodiscard]] host_span<T> rows_in(fetched_rows& fetched) const {
    return {reinterpret_cast<T*>(fetched.rows.data()), fetched.count * width};
  }

  embedding_chunk<Key, T> operator()(const entry_chunk<key_bits>& chunk) const {
    const std::size_t count = chunk.keys.size();
    return {width,
            typed(chunk.keys),
            {reinterpret_cast<const T*>(chunk.rows), count * width},
            {chunk.states, count * state_width},
            typed(chunk.erased)};
  }
};

template <class Key, class T, class Options>
store_sizing<std::make_unsigned_t<Key>> checked_sizing(const named_call& call,
                                                       const Options& settings) {
  if (settings.width == 0 || settings.width > max_row_width) {
    call.fail("the width must be from 1 to ", max_row_width, ", not ", settings.width);
  }
  if (!settings.default_row.empty()) {
    call.check_length("default_row", settings.default_row.size(), settings.width);
    if (settings.initializer)
      call.fail("an initializer takes the place of default_row; set only one of them");
  }
  if (settings.initializer &&
      !(std::isfinite(settings.initializer->offset) && std::isfinite(settings.initializer->scale) &&
        settings.initializer->scale >= 0))
    call.fail("the initializer's numbers must be finite, and its range or deviation not negative");
  if (settings.backing && settings.restore)
    call.fail("restore takes the place of backing; set only one of them");
  if (settings.max_rows != 0 && settings.backing && settings.evict)
    call.fail("what evict takes must come back through restore, not backing");
  if (settings.max_rows != 0 && settings.restore && !settings.evict)
    call.fail(
        "with max_rows, restore needs evict, or it would give rows from before their changes");
  if ((settings.erase || settings.list) && !settings.backing && !settings.restore)
    call.fail("erase and list need a further tier; set restore or backing");
  if (settings.threads > 1024) call.fail("threads must be at most 1024, not ", settings.threads);
  check_optimizer(call, settings.optimizer);
  return {
      call,
      row_format::of(settings.width * sizeof(T), settings.optimizer.state_width(settings.width)),
      settings.device_bytes,
      settings.expected_rows,
      settings.cache_rows,
      settings.max_rows};
}

template <class Key, class T, class Options>
row_lifecycle<std::make_unsigned_t<Key>> lifecycle_of(const Options& settings) {
  using key_bits = std::make_unsigned_t<Key>;
  const std::size_t width = settings.width;
  const typed_chunks<Key, T> typed{width, settings.optimizer.state_width(width)};
  row_lifecycle<key_bits> lifecycle;
  lifecycle.max_rows = settings.max_rows;
  lifecycle.initial_state = settings.optimizer.initial_accumulator;
  lifecycle.skip_unknown_keys = settings.skip_unknown_keys;
  lifecycle.initialize = [width, draw = settings.initializer, given = settings.default_row](
                             key_bits key, std::byte* row) {
    for (std::size_t j = 0; j < width; ++j) {
      store_element(
          reinterpret_cast<T*>(row) + j,
          given.empty() ? static_cast<T>(draw ? (*draw)(static_cast<Key>(key), j) : 0) : given[j]);
    }
  };
  if (settings.backing) {
    lifecycle.backing = [fetch = settings.backing, typed](host_span<const key_bits> keys,
                                                          fetched_rows& into) {
      fetch(typed.typed(keys), typed.rows_in(into), {into.found.get(), into.count});
    };
  }
  if (settings.restore) {
    lifecycle.restore = [fetch = settings.restore, typed](host_span<const key_bits> keys,
                                                          fetched_rows& into) {
      fetch(typed.typed(keys), typed.rows_in(into), into.states.view(),
            {into.found.get(), into.count});
    };
  }
  if (settings.evict)
    lifecycle.evict = [take = settings.evict, typed](const entry_chunk<key_bits>& chunk) {
      take(typed(chunk));
    };
  if (settings.erase)
    lifecycle.erase = [erase = settings.erase](host_span<const key_bits> keys) {
      erase(typed_chunks<Key, T>::typed(keys));
    };
  if (settings.list)
    lifecycle.list = [list = settings.list] {
      const std::vector<Key> keys = list();
      return std::vector<key_bits>(keys.begin(), keys.end());
    };
  return lifecycle;
}

}  // namespace cubby::detail::embedding
