// The options that govern creating, evicting and restoring rows, and the further tier's callbacks.
#pragma once

#include <cubby/embedding/detail/write/entry_chunks.cuh>

namespace cubby::detail::embedding {

/// Rows that a further tier has given for some keys. Where a key was not found, they hold nothing.
struct fetched_rows : entry_buffers {
  fetched_rows(const row_format& format, std::size_t count, float initial_state,
               const resource_ptr<host_space>& resource = nullptr)
      : entry_buffers(format, count, resource),
        count(count),
        found(std::make_unique<bool[]>(count)) {
    std::fill(states.begin(), states.end(), initial_state);
  }

  [[nodiscard]] bool has(std::size_t index) const { return index < count && found[index]; }

  /// Copies the row at `source` of `other`, which may be this, to `index`.
  void copy(const row_format& format, std::size_t index, const fetched_rows& other,
            std::size_t source) {
    call<host_space>::copy_bytes(rows.data() + index * format.weight_bytes,
                                 other.rows.data() + source * format.weight_bytes,
                                 format.weight_bytes);
    call<host_space>::copy_bytes(states.data() + index * format.state_floats,
                                 other.states.data() + source * format.state_floats,
                                 format.state_floats * sizeof(float));
    found[index] = true;
  }

  std::size_t count;
  std::unique_ptr<bool[]> found;
};

/// The store's options of the same names. Any function may be empty.
///
/// The tier may have an older copy of a key that the host table holds. Nothing reads that copy,
/// since the tier is asked only for absent keys, and the key's next eviction replaces it.
template <class Key>
struct row_lifecycle {
  std::size_t max_rows = 0;
  float initial_state = 0;
  bool skip_unknown_keys = false;
  std::function<void(Key, std::byte*)> initialize;
  /// It may write to the store, so it must be called without the write lock.
  std::function<void(host_span<const Key>, fetched_rows&)> backing;
  std::function<void(host_span<const Key>, fetched_rows&)> restore;
  chunk_sink<Key> evict;
  std::function<void(host_span<const Key>)> erase;
  std::function<std::vector<Key>()> list;

  [[nodiscard]] bool has_tier() const { return backing || restore; }
  [[nodiscard]] const char* tier_name() const { return backing ? "backing" : "restore"; }

  /// For a call that changes rows, or exports their changes.
  void check_keeps_changes(const named_call& call) const {
    if (!backing || max_rows == 0) return;
    call.fail("with max_rows and backing, evicting a row loses its changes; use evict and restore");
  }

  /// For a call that changes the rows of its keys, of which the host table lacks `absent`.
  void check_can_change(const named_call& call, std::size_t absent) const {
    check_keeps_changes(call);
    if (!backing || absent == 0) return;
    call.fail("the store lacks ", absent,
              " of the keys, and only lookups reach backing; look them up with create_missing "
              "first, or use restore");
  }
};

}  // namespace cubby::detail::embedding
