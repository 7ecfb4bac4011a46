// Owns the cache and the host table, and keeps them coherent through writes.
#pragma once

#include <cubby/embedding/detail/cache/recency.cuh>
#include <cubby/embedding/detail/host/history.cuh>
#include <cubby/embedding/detail/host/write_mutex.cuh>
#include <cubby/embedding/detail/write/jobs.cuh>
#include <cubby/embedding/detail/write/sizing.cuh>

namespace cubby::detail::embedding {

/// A host-space `call` with the name and stream of `outer`, for host allocations and errors.
inline call<host_space> on_host(const named_call& outer) {
  return {outer.name(), any_device, outer.stream()};
}

/// A distinct key of a batch: its first position, and its current row.
struct write_target {
  u32 position;
  row_id row;
};

template <class Key, class Space>
class tiered_storage {
  using table_type = host_table<Key>;

 public:
  static embedding_memory memory_for(const named_call& call, const store_sizing<Key>& sizing) {
    const std::size_t table =
        table_type::bytes_for(call, sizing.format.bytes, sizing.expected_rows);
    return {sizing.cache.set_count * cache_ways, sizing.cache.bytes, sizing.index_bytes,
            table + max_write_round * sizeof(row_change<Key>), 0};
  }

  tiered_storage(const call<Space>& call, const store_sizing<Key>& sizing, const void* default_row,
                 const resource_ptr<Space>& resource, const resource_ptr<host_space>& host_resource,
                 const executor& workers)
      : workers_(workers),
        arena_(allocate<std::byte>(call, sizing.cache.bytes, resource)),
        mirror_(allocate<std::byte>(call, sizing.index_bytes, resource)),
        changes_(allocate<row_change<Key>>(on_host(call), max_write_round,
                                           host_resource ? host_resource : staging_resource(call))),
        table_(on_host(call), sizing.format.bytes, sizing.expected_rows,
               host_resource ? host_resource : table_resource(call), workers),
        format_(sizing.format),
        times_(sizing.max_rows) {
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
              format_.bytes};
    recency_ = {at_offset<u16>(base, parts.timestamps), static_cast<u32>(parts.timestamp_count),
                at_offset<u32>(base, parts.clock)};
    call.fill_bytes(base, 0, parts.rows + format_.bytes);  // Idle lanes read the first row.
    call.fill_bytes(mirror_.data(), 0, mirror_.size());
    if (default_row != nullptr) call.copy_bytes(default_row_, default_row, format_.weight_bytes);
    send_clock(call);
    row_ids_ = table_.capacity();
    if (!mirror_.empty()) table_.set_mirror(mirror_.data());
    sync_directory(call, {true, true});
  }

  [[nodiscard]] const row_cache<Key>& cache() const { return cache_; }
  [[nodiscard]] const directory<Key>* device_directory() const { return directory_; }
  [[nodiscard]] const directory<Key>& host_directory() const { return table_.shared(); }
  [[nodiscard]] const std::byte* default_row() const { return default_row_; }
  [[nodiscard]] const buffer<std::byte, Space>& arena() const { return arena_; }
  [[nodiscard]] resource_ptr<host_space> host_resource() const { return changes_.resource(); }

  [[nodiscard]] const row_format& format() const { return format_; }
  [[nodiscard]] const recency_sketch& recency() const { return recency_; }
  [[nodiscard]] write_mutex& mutex() const { return mutex_; }
  /// An upper bound on the row ids.
  [[nodiscard]] std::size_t row_ids() const { return row_ids_; }

  [[nodiscard]] std::size_t size() const {
    const auto lock = mutex_.acquire_for_read();
    return table_.size();
  }

  [[nodiscard]] embedding_memory memory() const {
    const auto lock = mutex_.acquire_for_read();
    return {std::size_t{cache_.set_count} * cache_ways, arena_.size(), mirror_.size(),
            table_.bytes() + changes_.size() * sizeof(row_change<Key>), 0};
  }

  void set_stream(cuda::stream_ref stream) noexcept { set_streams<Space>(stream, arena_, mirror_); }
  void free_after(cudaStream_t stream) noexcept { table_.free_after(stream); }

  /// Takes the write lock, and repairs the device's state if need be.
  [[nodiscard]] write_mutex::guard begin_write(const call<Space>& call) {
    auto lock = mutex_.acquire(call);
    repair(call);
    return lock;
  }

  /// A failed launch may have left the device out of sync with the host table. A synchronous
  /// (`plain`) call repairs that, and any other throws.
  void ensure_in_sync(const call<Space>& call, bool plain) {
    if (!out_of_sync_) return;
    if (!plain) call.template fail<error>("a write failed in CUDA; make any plain call first");
    const auto lock = begin_write(call);
  }

  // For the members below, the caller holds the write lock.

  void repair(const call<Space>& call) {
    if (out_of_sync_) resynchronize(call);
  }

  [[nodiscard]] const table_type& table() const { return table_; }
  [[nodiscard]] change_log<Key>& log() { return log_; }
  [[nodiscard]] const write_times& times() const { return times_; }

  /// Sets each target's row from its key.
  void find_rows(const Key* keys, host_span<write_target> targets) const {
    workers_.parallel_for(targets.size(), 512, [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last + prefetched_keys; ++i) {
        if (i < last) table_.index().prefetch(table_.index().home(keys[targets[i].position]));
        if (i >= first + prefetched_keys)
          targets[i - prefetched_keys].row =
              table_.find(keys[targets[i - prefetched_keys].position]);
      }
    });
  }

  /// Makes sure that a `commit` of that many targets, `added` of them new, does not allocate.
  void reserve(const call<Space>& call, write_kind kind, std::size_t targets, std::size_t added) {
    if (kind == write_kind::prefetch) return;
    const typename table_type::changes grown = table_.reserve(on_host(call), targets, added);
    row_ids_ = table_.capacity();
    mark_out_of_sync_on_throw([&] { sync_directory(call, grown); });
    log_.reserve(table_.capacity(), kind == write_kind::erase ? targets : 0);
    times_.reserve(table_.capacity());
  }

  /// Applies a write, whose keys are in host memory. No key may have a dirty cached row, unless
  /// this is its write-back. Unless it is an erase or a prefetch, `fill(target, row)` writes each
  /// new row.
  template <class Fill>
  void commit(const call<Space>& call, write_kind kind, const Key* keys,
              host_span<const write_target> targets, std::size_t added, const Fill& fill) {
    reserve(call, kind, targets.size(), added);
    mark_out_of_sync_on_throw([&] {
      times_.count_added(added);
      if (added != 0) send_clock(call);
      write_in_rounds(call, kind, keys, targets, added, fill);
    });
  }

  void clear(const call<Space>& call) {
    log_.reserve(table_.capacity(), table_.size());
    if (log_.records_erasures())
      table_.for_each_entry(0, table_.index().slot_count(),
                            [&](Key key, row_id) { log_.record(key, no_row_id); });
    table_.clear(on_host(call));
    is_cleared_ = true;
    resynchronize(call);
  }

 private:
  /// The table's blocks are large and long-lived, so the pool must not round their sizes up.
  static resource_ptr<host_space> table_resource([[maybe_unused]] const call<Space>& call) {
    if constexpr (is_device<Space>) {
      return call.context().pinned_exact;
    } else {
      return nullptr;
    }
  }

  /// Throws unless the CPU and kernels can access `memory` concurrently, at the same address.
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

  /// Copy-on-write, in rounds that fit the spare rows. A round fills free rows, points the index at
  /// them, retires the old rows, and then updates the device's mirror and cache.
  template <class Fill>
  void write_in_rounds(const call<Space>& call, write_kind kind, const Key* keys,
                       host_span<const write_target> targets, std::size_t added, const Fill& fill) {
    const bool makes_rows = kind != write_kind::erase && kind != write_kind::prefetch;
    const std::size_t round =
        makes_rows ? min(table_type::spare_rows(table_.size() + added), max_write_round)
                   : max_write_round;
    for (std::size_t done = 0; done < targets.size(); done += round) {
      const auto now = targets.subspan(done, min(round, targets.size() - done));
      if (makes_rows && table_.free_rows() < now.size()) {
        table_.advance_epoch();
        send_state(call);
      }
      if (makes_rows) {
        make_rows(kind, keys, now, fill);
      } else {
        for (std::size_t i = 0; i < now.size(); ++i)
          changes_[i] = {keys[now[i].position], kind == write_kind::erase ? no_row_id : now[i].row};
      }
      if (kind == write_kind::erase) {
        workers_.parallel_for(now.size(), 256,
                              [&](std::size_t first, std::size_t last) { publish(first, last); });
        for (std::size_t i = 0; i < now.size(); ++i) log_.record(changes_[i].key, no_row_id);
      }
      if (kind != write_kind::prefetch) {
        for (const write_target each : now) {
          if (each.row != no_row_id) table_.retire(each.row);
        }
      }
      send_changes(call, now.size(), kind);
    }
  }

  template <class Fill>
  void make_rows(write_kind kind, const Key* keys, host_span<const write_target> targets,
                 const Fill& fill) {
    workers_.parallel_for(targets.size(), 256, [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i)
        changes_[i] = {keys[targets[i].position], table_.free_row(i)};
      for (std::size_t i = first; i < last; ++i) {
        if (i + prefetched_rows < last)
          prefetch_rows(targets[i + prefetched_rows], changes_[i + prefetched_rows]);
        fill(targets[i], table_.row(changes_[i].row));
        log_.record(changes_[i].key, changes_[i].row);
        times_.record(targets[i].row, changes_[i].row, kind != write_kind::write_back);
      }
      publish(first, last);
    });
    table_.take_rows(targets.size());
  }

  void publish(std::size_t first, std::size_t last) {
    const update_index<Key> change{table_.index(), changes_.data()};
    for (std::size_t i = first; i < last; ++i) change(i);
  }

  void prefetch_rows(const write_target& old, const row_change<Key>& next) const {
    table_.index().prefetch(table_.index().home(next.key));
    for (u32 at = 0; at < min(format_.bytes, 512); at += 64) {
      if (old.row != no_row_id) __builtin_prefetch(table_.row(old.row) + at);
      __builtin_prefetch(table_.row(next.row) + at, 1);
    }
  }

  template <class Steps>
  void mark_out_of_sync_on_throw(const Steps& steps) {
    try {
      steps();
    } catch (...) {
      out_of_sync_ = true;
      throw;
    }
  }

  /// Sends the device the current directory, and drops every cached row that is not dirty.
  void resynchronize(const call<Space>& call) {
    mark_out_of_sync_on_throw([&] {
      table_.advance_epoch();
      sync_directory(call, {true, true});
      for_each_index(call, cache_.set_count, clear_set<Key>{cache_, !is_cleared_});
      call.wait();
    });
    out_of_sync_ = false;
    is_cleared_ = false;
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
    for_each_index(call, 1, store_word{&directory_->state, mirrored_ ? in_mirror : state});
    call.wait();
  }

  void send_clock(const call<Space>& call) {
    if (recency_.count != 0) for_each_index(call, 1, store_word{recency_.clock, times_.now()});
  }

  void send_changes(const call<Space>& call, std::size_t count, write_kind kind) {
    if (mirrored_ && kind != write_kind::prefetch) {
      const auto& mirror = table_.shared().indexes[directory<Key>::mirror];
      for_each_index(call, count, update_index<Key>{mirror, changes_.data()});
    }
    for_each_key(
        call, workers_, nullptr, count,
        update_cache<Key>{cache_, directory_, changes_.data(), count, format_.full_row(), kind});
    call.wait();
  }

  const executor& workers_;
  buffer<std::byte, Space> arena_;
  /// A device copy of the host table's index. Readers use it while `mirrored_` is set.
  buffer<std::byte, Space> mirror_;
  host_buffer<row_change<Key>> changes_;
  table_type table_;
  row_format format_;
  change_log<Key> log_;
  write_times times_;
  std::atomic<std::size_t> row_ids_{0};
  row_cache<Key> cache_{};
  recency_sketch recency_{};
  directory<Key>* directory_ = nullptr;
  std::byte* default_row_ = nullptr;
  bool mirrored_ = false;
  std::atomic<bool> out_of_sync_{false};
  /// Set from a `clear` until `resynchronize` succeeds, which must then drop dirty rows too.
  bool is_cleared_ = false;
  mutable write_mutex mutex_;
};

}  // namespace cubby::detail::embedding
