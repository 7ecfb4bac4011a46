// Owns a hash table from keys to dense ids, and dictionary-encodes batches of keys with it.
//
// A chunk of the batch is first looked up, which is fast because nothing writes. Only the rows that
// missed are then inserted.
#pragma once

#include <cubby/hash/detail/cardinality.cuh>
#include <cubby/hash/detail/table_owner.cuh>
#include <cubby/relational/detail/index/assign_ids.cuh>
#include <cubby/relational/detail/keys/row_keys.cuh>
#include <cubby/relational/detail/tuning.cuh>

namespace cubby::detail::relational {

/// Sets `ids[i]` to the table's value for row i, or to -1, and `found[i]` to whether it has one.
/// Either may be null.
template <class Space, class Owner, class Batch, class Id>
void look_up_ids(const call<Space>& call, const Owner& owner, const Batch& batch, Id* ids,
                 u8* found = nullptr) {
  const hashing::lookup_output<Id> out{ids, found, true, copy_bits<uninitialized<Id>>(no_id<Id>)};
  hashing::bulk_lookup(
      call, hashing::lookup_op<typename Owner::table_type, Batch>{owner.get(), batch, out},
      owner.const_workspace());
}

/// Starts a call on the container that has this hash table. `noun` names it in an error.
template <class Call, class Owner>
Call begin_call(const call_site& site, const Owner& owner, const char* noun) {
  if (owner.bytes().empty())
    throw invalid_argument(message(site.name, ": the ", noun, " was moved from"));
  return {site.name, owner.bytes().device(), site.stream, site.rule()};
}

template <class Batch>
struct batch_chunk : hashing::batch_slice<Batch> {
  static constexpr bool is_masked = Batch::is_masked;
};

struct ignore_added {
  template <class Rows>
  void operator()(const Rows&, std::size_t, std::size_t) const {}
};

template <class K, class Id, class Space>
class id_table_owner {
 public:
  using owner_type = hashing::table_owner<K, Id, Space, hash<K>, equal_to<K>>;
  using view_type = id_table_ref<K, Id, Space>;

  /// Does not synchronise. The capacity grows by a factor of at least `growth`, up to `max_keys`.
  id_table_owner(const call<Space>& call, std::size_t expected, const resource_ptr<Space>& resource,
                 std::size_t growth = 2)
      : owner_(call, checked_capacity(call, expected), 0.5, {}, {}, resource),
        keys_(allocate<K>(call, owner_.get().slot_count(), resource)),
        counters_(allocate_zeroed<id_counters>(call, resource)),
        growth_(growth) {}

  [[nodiscard]] const owner_type& owner() const { return owner_; }
  [[nodiscard]] owner_type take_owner() { return std::move(owner_); }
  [[nodiscard]] buffer<K, Space> take_keys() { return std::move(keys_); }
  [[nodiscard]] resource_ptr<Space> resource() const { return owner_.bytes().resource(); }
  [[nodiscard]] view_type view() const {
    return {owner_.get().without_overflow_state(), const_cast<K*>(keys_.data()),
            const_cast<id_counters*>(counters_.data())};
  }

  /// Copies the counters to the host, and synchronises.
  [[nodiscard]] id_counters counters(const call<Space>& call) const {
    return call.read(counters_.data());
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    owner_.set_stream(stream);
    set_streams<Space>(stream, keys_, counters_);
  }

  /// `size` is the current number of keys. Waits.
  void reserve(const call<Space>& call, std::size_t size, std::size_t entries) {
    if (entries <= owner_.capacity()) return call.wait();
    owner_type next = owner_.rehashed(call, checked_capacity(call, entries), 0.5);
    auto keys = allocate<K>(call, next.get().slot_count(), resource());
    call.copy_bytes(keys.data(), keys_.data(), size * sizeof(K));
    owner_.adopt(call, std::move(next));
    set_streams<Space>(keys_.stream(), keys);
    keys_ = std::move(keys);
  }

  /// Queues the work. A key that finds no room gets -1.
  template <class Batch>
  void insert_without_growth(const call<Space>& call, const Batch& batch, Id* ids) {
    for_each_chunk(call, batch, ids, 0, [&](const auto& rows) {
      assign_ids(call, view(), rows, when_full::reject);
      return rows.size();
    });
  }

  /// Returns the new size. A failure may leave part of the batch inserted. `on_added(rows, first,
  /// last)` follows each chunk that has been given the new ids in [first, last) out of order.
  template <class Batch, class OnAdded = ignore_added>
  std::size_t insert(const call<Space>& call, std::size_t size, const Batch& batch, Id* ids,
                     const OnAdded& on_added = {}) {
    const auto count_keys = [&](const auto& rows) {
      return hashing::sketch_cardinality(call, owner_.get(), true, rows, resource()).distinct();
    };
    bool reserved_for_rest = false;
    for_each_chunk(call, batch, ids, size, [&](const auto& rows) {
      const std::size_t before = size;
      if constexpr (!is_device<Space>) {
        if (rows.size() <= max_serial_rows) {
          size = insert_serially(call, size, rows);
          return size - before;
        }
      }
      const batch_chunk<Batch> rest{{batch, rows.first, batch.size() - rows.first}};
      hashing::cardinality_sketch::bounds added{0, rows.size()};
      if (!reserved_for_rest && size + added.upper > owner_.capacity()) added = count_keys(rows);
      // A chunk after the first needs growth. One cardinality estimate for the rest of the batch is
      // cheaper than a rehash for each chunk.
      if (size + added.lower > owner_.capacity() && rows.first != 0 && rest.size() > rows.size()) {
        grow(call, size, min(size + count_keys(rest).upper, max_keys));
        reserved_for_rest = true;
      }
      // The table can hold a little more than its capacity. A poor hash makes the estimate far too
      // low, so rows that find it full are retried.
      for (; added.upper != 0; added.lower = added.upper = count_retries(call, size)) {
        if (size + added.lower > owner_.capacity()) grow(call, size, size + added.upper);
        assign_ids(call, view(), rows, when_full::grow_and_retry);
      }
      if (size > owner_.capacity()) grow(call, size, size);
      if (size != before) on_added(rows, before, size);
      return size - before;
    });
    call.wait();
    return size;
  }

  /// Queues a rollback to the first `size` keys, by inserting them again. Allocates nothing.
  void rebuild(const call<Space>& call, std::size_t size) {
    owner_.clear(call);
    hashing::insert_direct(call, owner_.get(),
                           hashing::make_batch<K, Id>(view().keys, counting_ids{}, size),
                           hashing::keep_existing{});
    for_each_index(call, 1, reset_counters{counters_.data(), size});
  }

  void clear(const call<Space>& call) {
    owner_.clear(call);
    call.fill_bytes(counters_.data(), 0, offsetof(id_counters, overflow));
  }

  struct counting_ids {
    CUBBY_HD Id operator[](std::ptrdiff_t index) const { return static_cast<Id>(index); }
  };

  struct reset_counters {
    id_counters* counters;
    u64 size;

    CUBBY_HD void operator()(std::size_t) const {
      counters->size = size;
      counters->to_retry = 0;
    }
  };

 private:
  /// Every slot may end up with an id, and there are two slots for each key of the capacity.
  static constexpr std::size_t max_keys = max_value<Id> / 2 - 64;

  static std::size_t checked_capacity(const named_call& call, std::size_t entries) {
    check_row_count<Id>(call, 0, "keys");
    if (entries <= max_keys) return entries;
    call.fail<capacity_error>("room for ", entries, " distinct keys is more than the ", max_keys,
                              " that the id type allows; use std::int64_t");
  }

  void grow(const call<Space>& call, std::size_t size, std::size_t needed) {
    reserve(call, size, max(needed, min(growth_ * owner_.capacity(), max_keys)));
  }

  /// Looks up each chunk, and calls `insert(rows)` for its misses, which returns an upper bound on
  /// the keys added. Chunks are longer when misses are likely to be few: when the table has many
  /// keys already, or the last chunk added few.
  template <class Batch, class Insert>
  void for_each_chunk(const call<Space>& call, const Batch& batch, Id* ids, std::size_t size,
                      const Insert& insert) {
    std::size_t length = max(4 * size, first_chunk_rows);
    for (std::size_t first = 0; first < batch.size();) {
      const std::size_t rest = batch.size() - first;
      // Large lookups are more efficient, so a short remainder joins this chunk.
      const batch_chunk<Batch> chunk{
          {batch, first, min(rest / 2 <= length ? rest : length, max_chunk_rows)}};
      look_up_ids(call, owner_, chunk, ids + first);
      const std::size_t added =
          insert(rows_without_ids<batch_chunk<Batch>, Id>{chunk, ids + first});
      first += chunk.size();
      length = chunk.size() * (added * mostly_hits_rows_per_key < chunk.size() ? 16 : 2);
    }
  }

  /// Returns the new size. The new ids are in order of first appearance.
  template <class Rows>
  std::size_t insert_serially(const call<Space>& call, std::size_t size, const Rows& rows) {
    constexpr auto none = hashing::concurrent_writes::none;
    view_type index = view();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (!rows.has(i)) continue;
      const K key = rows.key(i);
      const auto where = hashing::find_on_host(index.table, key, index.table.home(key));
      if (where.found()) {
        rows.ids[i] = index.table.template value_at<none>(where);
        continue;
      }
      if (size >= owner_.capacity()) {
        grow(call, size, size + ceil_div(rows.size() - i, 4));  // A guess, which spares rehashes.
        index = view();
      }
      rows.ids[i] = static_cast<Id>(size);
      const u64 slot = index.table.template insert<none>(key, rows.ids[i]).slot;
      index.keys[size] = index.table.key_at(index.table.at_readonly(slot));  // As 0, if it was -0.
      index.counters->size = ++size;
    }
    return size;
  }

  /// Waits, and updates `size`. Returns how many more keys to make room for.
  std::size_t count_retries(const call<Space>& call, std::size_t& size) {
    const id_counters now = counters(call);
    size = now.size;
    if (now.to_retry == 0) return 0;
    for_each_index(call, 1, reset_counters{counters_.data(), size});
    return min(now.to_retry, size);
  }

  owner_type owner_;
  buffer<K, Space> keys_;
  buffer<id_counters, Space> counters_;
  std::size_t growth_;
};

}  // namespace cubby::detail::relational
