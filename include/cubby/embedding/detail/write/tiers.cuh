// Owns the cache and the host table, and keeps them in step through writes.
#pragma once

#include <cubby/core/detail/parallel/chained_groups.cuh>
#include <cubby/embedding/detail/write/jobs.cuh>
#include <cubby/embedding/detail/write/sizing.cuh>

namespace cubby::detail {

/// The host-space half of a call, for its allocations and its error messages.
inline call<host_space> on_host(const named_call& outer) {
  return {outer.name(), any_device, outer.stream()};
}

enum class write_kind : u8 { insert, update, accumulate, erase, prefetch };

struct write_counts {
  std::size_t added = 0;    // Distinct keys.
  std::size_t present = 0;  // Distinct keys.
  std::size_t matched = 0;  // Positions in the batch.
};

template <class Key, class Space>
class tiers {
  using table_type = host_table<Key>;

 public:
  static embedding_memory memory_for(const named_call& call, const store_sizing<Key>& sizing) {
    const std::size_t table = table_type::bytes_for(call, sizing.row_bytes, sizing.expected_rows);
    return {sizing.cache.set_count * cache_ways, sizing.cache.bytes, sizing.index_bytes,
            table + max_write_round * sizeof(row_change<Key>), 0};
  }

  tiers(const call<Space>& call, const store_sizing<Key>& sizing, const void* default_row,
        const resource_ptr<Space>& resource, const resource_ptr<host_space>& host_resource,
        thread_pool& workers)
      : workers_(workers),
        arena_(allocate<std::byte>(call, sizing.cache.bytes, resource)),
        mirror_(allocate<std::byte>(call, sizing.index_bytes, resource)),
        changes_(allocate<row_change<Key>>(on_host(call), max_write_round,
                                           host_resource ? host_resource : staging_resource(call))),
        table_(on_host(call), sizing.row_bytes, sizing.expected_rows,
               host_resource ? host_resource : table_resource(call), workers) {
    check_shared(call, changes_.data());
    const cache_layout<Key>& parts = sizing.cache;
    std::byte* base = arena_.data();
    directory_ = at_offset<directory<Key>>(base, 0);
    default_row_ = base + parts.default_row;
    cache_ = {at_offset<cache_set>(base, parts.sets),
              at_offset<typename row_cache<Key>::slot_cell>(base, parts.slots),
              at_offset<u16>(base, parts.ghosts),
              base + parts.rows,
              static_cast<u32>(parts.set_count),
              static_cast<u32>(sizing.row_bytes)};
    call.fill_bytes(base, 0, parts.rows + sizing.row_bytes);  // Idle lanes read the first row.
    call.fill_bytes(mirror_.data(), 0, mirror_.size());
    if (default_row != nullptr) call.copy_bytes(default_row_, default_row, sizing.row_bytes);
    if (!mirror_.empty()) table_.set_mirror(mirror_.data());
    sync_directory(call, {true, true});
  }

  [[nodiscard]] const row_cache<Key>& cache() const { return cache_; }
  [[nodiscard]] const directory<Key>* device_directory() const { return directory_; }
  [[nodiscard]] const directory<Key>& host_directory() const { return table_.shared(); }
  [[nodiscard]] const std::byte* default_row() const { return default_row_; }
  [[nodiscard]] const buffer<std::byte, Space>& arena() const { return arena_; }
  [[nodiscard]] resource_ptr<host_space> host_resource() const { return changes_.resource(); }

  [[nodiscard]] std::size_t size() const {
    const std::lock_guard lock(writing_);
    return table_.size();
  }

  [[nodiscard]] embedding_memory memory() const {
    const std::lock_guard lock(writing_);
    return {std::size_t{cache_.set_count} * cache_ways, arena_.size(), mirror_.size(),
            table_.bytes() + changes_.size() * sizeof(row_change<Key>), 0};
  }

  void set_stream(cuda::stream_ref stream) noexcept { set_streams<Space>(stream, arena_, mirror_); }
  void free_after(cudaStream_t stream) noexcept { table_.free_after(stream); }

  /// Applies a batch of `keys` in host memory. Where a write has rows,
  /// `make_row(groups, position, old_row, new_row)` fills each distinct key's next row.
  template <class MakeRow>
  write_counts write(const call<Space>& call, write_kind kind, const Key* keys, std::size_t count,
                     const MakeRow& make_row) {
    const auto host = on_host(call);
    const chained_groups groups(host, workers_, keys, count);
    auto targets = allocate<target>(host, groups.size(), nullptr);
    const std::lock_guard lock(writing_);
    if (out_of_sync_) resynchronize(call);
    const write_counts counts = find_targets(kind, keys, groups, targets);
    typename table_type::changes grown;
    if (kind != write_kind::prefetch) grown = table_.reserve(host, targets.size(), counts.added);
    tracking_failure([&] {
      sync_directory(call, grown);
      write_in_rounds(call, kind, keys, targets, counts.added,
                      [&](const target& each, std::byte* next) {
                        make_row(groups, each.position, table_.row(each.row), next);
                      });
    });
    return counts;
  }

  void clear(const call<Space>& call) {
    const std::lock_guard lock(writing_);
    table_.clear(on_host(call));
    resynchronize(call);
  }

  /// A failed launch may have left the device behind the host table. Only a plain call can mend
  /// that.
  void ensure_in_sync(const call<Space>& call, bool plain) {
    if (!out_of_sync_) return;
    if (!plain) call.template fail<error>("a write failed in CUDA; make any plain call first");
    const std::lock_guard lock(writing_);
    resynchronize(call);
  }

  /// Copies every key and row to where `make_room(count)` says: a pair of pointers.
  template <class MakeRoom>
  void retrieve_all(const MakeRoom& make_room) const {
    const std::lock_guard lock(writing_);
    const std::pair<Key*, void*> to = make_room(table_.size());
    const std::size_t row_bytes = cache_.row_bytes;
    std::atomic<std::size_t> written{0};
    workers_.for_each_piece(table_.index().slot_count(), 4096, [&](auto first, auto last) {
      std::size_t count = 0;
      table_.for_each_entry(first, last, [&](Key, row_id) { ++count; });
      std::size_t i = written.fetch_add(count);
      table_.for_each_entry(first, last, [&](Key key, row_id row) {
        to.first[i] = key;
        std::memcpy(static_cast<std::byte*>(to.second) + i++ * row_bytes, table_.row(row),
                    row_bytes);
      });
    });
  }

 private:
  /// A distinct key of a batch: where it first comes, and its row so far.
  struct target {
    u32 position;
    row_id row;
  };

  /// The table's blocks are large and stay, so the pool must not round their sizes.
  static resource_ptr<host_space> table_resource([[maybe_unused]] const call<Space>& call) {
    if constexpr (is_device<Space>) {
      return call.context().pinned_exact;
    } else {
      return nullptr;
    }
  }

  /// The CPU and kernels use the host table at once, under one address.
  static void check_shared([[maybe_unused]] const call<Space>& call,
                           [[maybe_unused]] const void* memory) {
    if constexpr (is_device<Space>) {
      call.check_memory("the memory of host_resource", memory, 1);
      if (call.kind_of(memory) == memory_kind::managed && !call.context().shares_managed_memory) {
        call.fail(
            "host_resource gives managed memory, which the CPU cannot use while this device runs "
            "kernels");
      }
    }
  }

  /// Leaves out the keys that a write of this kind ignores.
  write_counts find_targets(write_kind kind, const Key* keys, const chained_groups& groups,
                            host_buffer<target>& targets) const {
    workers_.for_each_piece(groups.size(), 1024, [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i) {
        targets[i] = {groups.first(i), table_.find(keys[groups.first(i)])};
      }
    });
    write_counts counts;
    for (const target each : targets) {
      if (each.row == no_row_id && kind != write_kind::insert) continue;
      targets[counts.added + counts.present] = each;
      ++(each.row == no_row_id ? counts.added : counts.present);
      if (kind == write_kind::update || kind == write_kind::accumulate)
        counts.matched += groups.count_from(each.position);
    }
    targets.truncate(counts.added + counts.present);
    return counts;
  }

  /// `fill(target, row)` makes a key's next row.
  template <class Fill>
  void write_in_rounds(const call<Space>& call, write_kind kind, const Key* keys,
                       const host_buffer<target>& targets, std::size_t added, const Fill& fill) {
    const bool makes_rows = kind != write_kind::erase && kind != write_kind::prefetch;
    const std::size_t round =
        makes_rows ? lesser(table_type::spare_rows(table_.size() + added), max_write_round)
                   : max_write_round;
    for (std::size_t done = 0; done < targets.size(); done += round) {
      const auto now = targets.view().subspan(done, lesser(round, targets.size() - done));
      if (makes_rows && table_.free_rows() < now.size()) {
        table_.recycle();
        send_state(call);
      }
      for (std::size_t i = 0; i < now.size(); ++i) {
        const row_id kept = kind == write_kind::prefetch ? now[i].row : no_row_id;
        changes_[i] = {keys[now[i].position], makes_rows ? table_.take_row() : kept};
      }
      if (kind != write_kind::prefetch) {
        const change_index<Key> publish{table_.index(), changes_.data()};
        workers_.for_each_piece(now.size(), 256, [&](std::size_t first, std::size_t last) {
          for (std::size_t i = first; i < last && makes_rows; ++i) {
            fill(now[i], table_.row(changes_[i].row));
          }
          for (std::size_t i = first; i < last; ++i) publish(i);
        });
        for (const target& each : now) {
          if (each.row != no_row_id) table_.retire(each.row);
        }
      }
      send_changes(call, now.size(), kind == write_kind::prefetch);
    }
  }

  template <class Steps>
  void tracking_failure(const Steps& steps) {
    try {
      steps();
    } catch (...) {
      out_of_sync_ = true;
      throw;
    }
  }

  /// Gives the device the host table as it is, and an empty cache.
  void resynchronize(const call<Space>& call) {
    tracking_failure([&] {
      table_.recycle();
      sync_directory(call, {true, true});
      for_each_index(call, cache_.set_count, clear_set<Key>{cache_});
      call.wait();
    });
    out_of_sync_ = false;
  }

  /// Tells the device of the table's new segments and indexes, and waits.
  void sync_directory(const call<Space>& call, typename table_type::changes changed) {
    if (!changed.directory) return;
    send_words(call, &table_.shared(), directory_, offsetof(directory<Key>, state));
    if (changed.index) mirrored_ = false;
    send_state(call);
    if (const auto old = table_.old_index()) {
      for_each_index(call, 1, drain_index<Key>{directory_, *old});
      call.wait();
      table_.drop_old_index();
    }
    // Readers now use the host's index, which leaves the mirror free to be refilled.
    if (!changed.index || table_.index_bytes().size() != mirror_.size()) return;
    send_words(call, table_.index_bytes().data(), mirror_.data(), mirror_.size());
    mirrored_ = true;
    send_state(call);
  }

  static void send_words(const call<Space>& call, const void* from, void* to, std::size_t bytes) {
    for_each_index(call, bytes / 8,
                   copy_words{static_cast<const u64*>(from), static_cast<u64*>(to)});
  }

  void send_state(const call<Space>& call) {
    const u32 state = table_.shared().state;
    const u32 in_mirror = state - directory<Key>::index_of(state) + directory<Key>::mirror;
    for_each_index(call, 1, set_state{&directory_->state, mirrored_ ? in_mirror : state});
    call.wait();
  }

  void send_changes(const call<Space>& call, std::size_t count, bool prefetch) {
    if (mirrored_ && !prefetch) {
      const auto& mirror = table_.shared().indexes[directory<Key>::mirror];
      for_each_index(call, count, change_index<Key>{mirror, changes_.data()});
    }
    for_each_key(call, workers_, nullptr, count,
                 change_cache<Key>{cache_, directory_, changes_.data(), count,
                                   row_shape::of(cache_.row_bytes), prefetch});
    call.wait();
  }

  thread_pool& workers_;
  buffer<std::byte, Space> arena_;
  buffer<std::byte, Space> mirror_;
  host_buffer<row_change<Key>> changes_;
  table_type table_;
  row_cache<Key> cache_{};
  directory<Key>* directory_ = nullptr;
  std::byte* default_row_ = nullptr;
  bool mirrored_ = false;
  std::atomic<bool> out_of_sync_{false};
  mutable std::mutex writing_;
};

}  // namespace cubby::detail
