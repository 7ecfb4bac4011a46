// Writes dirty cached rows back to the host table. The caller holds the write lock.
#pragma once

#include <cubby/embedding/detail/write/storage.cuh>

namespace cubby::detail::embedding {

template <class Key, class Space>
class dirty_rows {
 public:
  dirty_rows(tiered_storage<Key, Space>& storage, const executor& workers)
      : storage_(storage), workers_(workers) {}

  [[nodiscard]] bool may_exist() const { return may_exist_; }
  void set_may_exist(bool value) { may_exist_ = value; }

  /// For the distinct keys `key_at(i)`.
  template <class KeyAt>
  void write_back(const call<Space>& call, std::size_t count, const KeyAt& key_at) {
    in_rounds(call, count, [&](std::size_t first, host_span<row_change<Key>> wanted) {
      for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i].key = key_at(first + i);
      return no_slot;
    });
  }

  void write_back_all(const call<Space>& call) {
    in_rounds(call, std::size_t{storage_.cache().set_count} * cache_ways,
              [](std::size_t first, auto) { return static_cast<u32>(first); });
    may_exist_ = false;
  }

 private:
  /// `choose(first, wanted)` fills in the keys of a round, or returns its first slot.
  template <class Choose>
  void in_rounds(const call<Space>& call, std::size_t count, const Choose& choose) {
    if (!may_exist_ || count == 0) return;
    const row_format& format = storage_.format();
    const std::size_t round =
        min(clamp(write_back_bytes / format.bytes, 1, max_write_round), count);
    host_buffer<row_change<Key>> found(round, storage_.host_resource(), call.stream());
    host_buffer<std::byte> rows(round * format.bytes, storage_.host_resource(), call.stream());
    host_buffer<Key> keys(round);
    host_buffer<write_target> targets(round);
    for (std::size_t first = 0; first < count; first += round) {
      const std::size_t size = min(round, count - first);
      const u32 first_slot = choose(first, found.view().subspan(0, size));
      for_each_key(call, workers_, nullptr, size,
                   fetch_dirty<Key>{storage_.cache(), first_slot, found.data(), size,
                                    format.full_row(), rows.data()});
      call.wait();
      std::size_t dirty = 0;
      for (u32 i = 0; i < size; ++i) {
        keys[i] = found[i].key;
        if (found[i].row != no_row_id) targets[dirty++].position = i;
      }
      storage_.find_rows(keys.data(), targets.view().subspan(0, dirty));
      storage_.commit(call, write_kind::write_back, keys.data(), targets.view().subspan(0, dirty),
                      0, [&, shape = format.full_row()](const write_target& each, std::byte* next) {
                        copy_row(shape, rows.data() + std::size_t{each.position} * format.bytes,
                                 next);
                      });
    }
  }

  tiered_storage<Key, Space>& storage_;
  const executor& workers_;
  std::atomic<bool> may_exist_{false};
};

}  // namespace cubby::detail::embedding
