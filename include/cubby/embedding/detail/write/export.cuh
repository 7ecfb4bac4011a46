// Exports a store's entries, from the host table and from `restore`. The caller holds the write
// lock.
#pragma once

#include <tuple>

#include <cubby/embedding/detail/write/lifecycle.cuh>

namespace cubby::detail::embedding {

template <class Key, class Space>
class exporter {
 public:
  /// No row may be dirty.
  exporter(tiered_storage<Key, Space>& storage, const row_lifecycle<Key>& lifecycle,
           const executor& workers)
      : storage_(storage), lifecycle_(lifecycle), workers_(workers) {}

  /// The distinct keys that only `restore` has.
  [[nodiscard]] std::vector<Key> evicted_keys(const named_call& call) const {
    if (!lifecycle_.restore) return {};
    if (!lifecycle_.list) {
      call.fail("this would give the ", storage_.table().size(),
                " rows that the store holds, and none that only restore has; set options.list, "
                "or export with held_only");
    }
    return absent_among(lifecycle_.list());
  }

  /// Gives `sink` the entries that `restore` has for distinct keys. Returns the other keys.
  [[nodiscard]] std::vector<Key> send_restored(std::vector<Key> keys, std::size_t chunk_bytes,
                                               const chunk_sink<Key>& sink) const {
    if (!lifecycle_.restore) return keys;
    const row_format& format = storage_.format();
    // A store with the same limit must be able to import each chunk.
    const std::size_t capacity =
        clamp(chunk_bytes / (sizeof(Key) + format.bytes), 1,
              lifecycle_.max_rows != 0 ? lifecycle_.max_rows : max_table_rows);
    std::vector<Key> others;
    for (std::size_t first = 0; first < keys.size(); first += capacity) {
      const host_span<Key> asked(keys.data() + first, min(capacity, keys.size() - first));
      fetched_rows fetched(format, asked.size(), lifecycle_.initial_state);
      lifecycle_.restore(asked, fetched);
      std::size_t found = 0;
      for (std::size_t i = 0; i < asked.size(); ++i) {
        if (fetched.has(i)) {
          fetched.copy(format, found, fetched, i);
          asked[found++] = asked[i];
        } else {
          others.push_back(asked[i]);
        }
      }
      if (found != 0)
        sink({asked.subspan(0, found), fetched.rows.data(), fetched.states.data(), {}});
    }
    return others;
  }

  /// Sends what has changed since a mark, with the host table's entries last. There is at least one
  /// chunk.
  void send_changes(const named_call& call, const typename change_log<Key>::mark& since,
                    bool held_only, std::size_t chunk_bytes, const chunk_sink<Key>& sink) const {
    if (since) {
      lifecycle_.check_keeps_changes(call);
      // The log has every key that has left the table. Those that `restore` has were evicted, and
      // the rest erased.
      const std::vector<Key> erased =
          send_restored(absent_among(storage_.log().erased_since(since)), chunk_bytes, sink);
      const std::size_t step = max(chunk_bytes / sizeof(Key), 1);
      for (std::size_t first = 0; first < erased.size(); first += step)
        sink({{}, nullptr, nullptr, {erased.data() + first, min(step, erased.size() - first)}});
    } else if (!held_only) {
      std::ignore = send_restored(evicted_keys(call), chunk_bytes, sink);
    }

    const host_table<Key>& table = storage_.table();
    chunk_builder<Key> chunks(table, storage_.format(), workers_, chunk_bytes, table.size(), sink);
    table.for_each_entry(0, table.index().slot_count(), [&](Key key, row_id row) {
      if (storage_.log().changed_since(since, row)) chunks.add(key, row);
    });
    chunks.send();
  }

  /// Copies every key of the host table and its weights, in any order.
  void copy_held(Key* keys, std::byte* rows) const {
    const host_table<Key>& table = storage_.table();
    const std::size_t bytes = storage_.format().weight_bytes;
    std::atomic<std::size_t> written{0};
    workers_.parallel_for(table.index().slot_count(), 4096,
                          [&](std::size_t first, std::size_t last) {
                            std::size_t count = 0;
                            table.for_each_entry(first, last, [&](Key, row_id) { ++count; });
                            std::size_t i = written.fetch_add(count);
                            table.for_each_entry(first, last, [&](Key key, row_id row) {
                              keys[i] = key;
                              std::memcpy(rows + i++ * bytes, table.row(row), bytes);
                            });
                          });
  }

 private:
  /// The distinct ones of `keys` that the host table lacks.
  [[nodiscard]] std::vector<Key> absent_among(std::vector<Key> keys) const {
    std::sort(keys.begin(), keys.end());
    keys.erase(std::remove_if(keys.begin(), std::unique(keys.begin(), keys.end()),
                              [&](Key key) { return storage_.table().find(key) != no_row_id; }),
               keys.end());
    return keys;
  }

  tiered_storage<Key, Space>& storage_;
  const row_lifecycle<Key>& lifecycle_;
  const executor& workers_;
};

}  // namespace cubby::detail::embedding
