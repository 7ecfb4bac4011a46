// The options that govern creating, evicting and restoring rows, and the further tier's callbacks.
#pragma once

#include <cubby/embedding/detail/write/entry_chunks.cuh>

namespace cubby::detail::embedding {

/// Rows that a further tier has given for some keys. Where a key was not found, they hold nothing.
struct fetched_rows : entry_buffers {
  fetched_rows(const row_format& format, std::size_t count, float initial_state)
      : entry_buffers(format, count), count(count), found(std::make_unique<bool[]>(count)) {
    std::fill(states.begin(), states.end(), initial_state);
  }

  [[nodiscard]] std::size_t found_count() const {
    return std::count(found.get(), found.get() + count, true);
  }

  std::size_t count;
  std::unique_ptr<bool[]> found;
};

struct set_given_row {
  struct patch {
    u64 position;
    given_row row;
  };

  const patch* patches;
  given_row* rows;

  CUBBY_HD void operator()(std::size_t i) const { rows[patches[i].position] = patches[i].row; }
};

/// For each key of a batch, the row that a further tier has given, where kernels can read it.
template <class Space>
class given_rows {
 public:
  /// A position in the batch, and the index of its key among those fetched.
  using use = std::pair<u32, u32>;

  /// Null until rows have been added.
  [[nodiscard]] given_row* data() { return rows_.data(); }

  /// A key that was not found is given as missing.
  void add(const call<Space>& call, const tiered_storage<Space>& storage, std::size_t batch_size,
           const fetched_rows& fetched, const std::vector<use>& uses) {
    if (rows_.empty()) {
      rows_ = allocate<given_row>(call, batch_size, storage.resource());
      call.fill_bytes(rows_.data(), 0, batch_size * sizeof(given_row));
    }
    const std::size_t bytes = fetched.format.bytes;
    std::byte* next =
        stored_.emplace_back(fetched.found_count() * bytes, storage.host_resource(), call.stream())
            .data();
    std::vector<given_row> of_keys(fetched.count, {nullptr, embedding_tier::missing});
    for (std::size_t i = 0; i < fetched.count; ++i) {
      if (!fetched.found[i]) continue;
      fetched.write_to(i, next);
      of_keys[i] = {std::exchange(next, next + bytes), embedding_tier::backing};
    }
    host_buffer<set_given_row::patch> patches(uses.size(), storage.host_resource(), call.stream());
    for (std::size_t i = 0; i < uses.size(); ++i)
      patches[i] = {uses[i].first, of_keys[uses[i].second]};
    for_each_index(call, uses.size(), set_given_row{patches.data(), rows_.data()});
  }

 private:
  buffer<given_row, Space> rows_;
  std::vector<host_buffer<std::byte>> stored_;
};

/// The store's options of the same names. Any function may be empty.
///
/// The tier may have an older copy of a key that the store holds. Nothing reads that copy,
/// since the tier is asked only for absent keys, and the key's next eviction replaces it.
struct row_lifecycle {
  std::size_t max_rows = 0;
  float initial_state = 0;
  bool skip_unknown_keys = false;
  /// It may write to the store, so it must be called without the write lock.
  std::function<void(host_span<const u64>, fetched_rows&)> backing;
  std::function<void(host_span<const u64>, fetched_rows&)> restore;
  chunk_sink evict;
  std::function<void(host_span<const u64>)> erase;
  std::function<std::vector<u64>()> list;

  [[nodiscard]] bool has_tier() const { return backing || restore; }
  [[nodiscard]] const char* tier_name() const { return backing ? "backing" : "restore"; }

  /// For a call that changes rows, or exports their changes.
  void check_keeps_changes(const named_call& call) const {
    if (!backing || max_rows == 0) return;
    call.fail("with max_rows and backing, evicting a row loses its changes; use evict and restore");
  }

  /// For a call that changes the rows of its keys, of which the store lacks `absent`.
  void check_can_change(const named_call& call, std::size_t absent) const {
    check_keeps_changes(call);
    if (!backing || absent == 0) return;
    call.fail("the store lacks ", absent,
              " of the keys, and only lookups reach backing; look them up with create_missing "
              "first, or use restore");
  }
};

}  // namespace cubby::detail::embedding
