// Exports a table's entries, from the store and from `restore`. The caller holds the write lock.
#pragma once

#include <cubby/embedding/detail/write/writer.cuh>

namespace cubby::detail::embedding {

template <class T, class Space>
class exporter {
 public:
  /// A chunk has up to `chunk_bytes` of keys, rows and states, where a key takes `key_bytes`.
  exporter(const call<Space>& call, tiered_storage<Space>& storage, batch_writer<T, Space>& writer,
           const executor& workers, u32 table, std::size_t key_bytes, std::size_t chunk_bytes)
      : call_(call),
        storage_(storage),
        writer_(writer),
        lifecycle_(writer.lifecycle),
        workers_(workers),
        table_(table),
        chunk_keys_(max(chunk_bytes / key_bytes, 1)),
        chunk_entries_(max(chunk_bytes / (key_bytes + storage.tables()[table].format.bytes), 1)) {}

  /// The distinct keys that only `restore` has.
  [[nodiscard]] std::vector<u64> evicted_keys() const {
    if (!lifecycle_.restore) return {};
    if (!lifecycle_.list) {
      call_.fail("this would give the ", storage_.size_of(table_),
                 " rows that the store holds, and none that only restore has; set options.list, "
                 "or export with held_only");
    }
    return writer_.absent_among(call_, table_, lifecycle_.list());
  }

  /// Gives `sink` the entries that `restore` has for distinct keys. Returns the other keys.
  std::vector<u64> send_restored(std::vector<u64> keys, const chunk_sink& sink) const {
    if (!lifecycle_.restore) return keys;
    // A store with the same limit must be able to import each chunk.
    const std::size_t capacity =
        lifecycle_.max_rows != 0 ? min(chunk_entries_, lifecycle_.max_rows) : chunk_entries_;
    std::vector<u64> others;
    for (std::size_t first = 0; first < keys.size(); first += capacity) {
      const host_span<u64> asked(keys.data() + first, min(capacity, keys.size() - first));
      fetched_rows fetched = writer_.restore(asked);
      std::size_t found = 0;
      for (std::size_t i = 0; i < asked.size(); ++i) {
        if (fetched.found[i]) {
          fetched.move(i, found);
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

  /// Sends the entries that the store holds and that have changed since a mark, if there is one.
  /// There is at least one chunk. With a limit, the order lets an import tell their ages.
  void send_held(const change_log::mark& since, const chunk_sink& sink) const {
    chunk_builder<Space> chunks(call_, storage_, workers_, table_,
                                min(chunk_entries_, storage_.size_of(table_)), sink);
    const changed_after chosen{since ? i64{*since} : -1};
    if (storage_.limit_of(table_) == 0) {
      scan_keys(call_, storage_, table_, chosen,
                [&](host_span<const u64> keys) { chunks.add(keys); });
    } else {
      const std::vector<u64> keys = keys_by_recency(call_, storage_, table_, chosen);
      chunks.add({keys.data(), keys.size()});
    }
    chunks.send();
  }

  /// Sends all that has changed, with the store's own entries last.
  void send_changes(const change_log::mark& since, bool held_only, const chunk_sink& sink) const {
    if (since) {
      lifecycle_.check_keeps_changes(call_);
      // The log has every key that has left the store. Those that `restore` has were evicted, and
      // the rest erased.
      const std::vector<u64> erased = send_restored(
          writer_.absent_among(call_, table_, writer_.log.erased_since(since, table_)), sink);
      for (std::size_t first = 0; first < erased.size(); first += chunk_keys_)
        sink({{},
              nullptr,
              nullptr,
              {erased.data() + first, min(chunk_keys_, erased.size() - first)}});
    } else if (!held_only) {
      send_restored(evicted_keys(), sink);
    }
    send_held(since, sink);
  }

 private:
  const call<Space>& call_;
  tiered_storage<Space>& storage_;
  batch_writer<T, Space>& writer_;
  const row_lifecycle& lifecycle_;
  const executor& workers_;
  u32 table_;
  std::size_t chunk_keys_;
  std::size_t chunk_entries_;
};

}  // namespace cubby::detail::embedding
