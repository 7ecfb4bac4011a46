// The non-owning table from keys to dense ids, with its single-key operations.
#pragma once

#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::relational {

template <class Id>
inline constexpr Id no_id = -1;

struct id_counters {
  u64 size;
  /// Rows that found the table full in a call that cannot grow it.
  u64 rejected;
  /// Rows that found it full in a call that will grow it and retry them.
  u64 to_retry;
  /// `clear_async` leaves these two alone.
  overflow_state overflow;
  atomic_minimum bad_string;
};

/// What to do with a key that finds the table full.
enum class when_full : u8 { reject, grow_and_retry };

template <class K, class Id, class Space>
struct id_table_ref {
  using table_type = hashing::table_ref<K, Id, Space, hash<K>, equal_to<K>>;
  using insert_result = typename table_type::insert_result;

  table_type table;
  /// Indexed by id, and as long as the table has slots.
  K* keys;
  id_counters* counters;

  template <hashing::concurrent_writes Writes>
  [[nodiscard]] CUBBY_HD Id find(const K& key) const {
    const auto where = table.template find<Writes>(key);
    return where.found() ? table.template value_at<Writes>(where) : no_id<Id>;
  }

  /// The thread that adds a key takes the next id. Others with that key spin until it is published.
  template <hashing::concurrent_writes Writes>
  CUBBY_HD Id insert(const K& key, when_full full) const {
    const insert_result claimed = claim<Writes>(key, full);
    // Publishing comes first, since a waiter may be in the same warp.
    Id id = no_id<Id>;
    if (claimed.outcome == insert_outcome::inserted)
      id = publish(claimed, key, fetch_increment(&counters->size));
    return id != no_id<Id> ? id : await_id(claimed);
  }

  // The steps of `insert`, for a kernel that reserves a block's ids with one atomic.

  template <hashing::concurrent_writes Writes>
  CUBBY_HD insert_result claim(const K& key, when_full full) const {
    const insert_result claimed = table.template insert<Writes>(key, Id{no_id<Id>});
    if (claimed.outcome != insert_outcome::no_room) return claimed;
    increment(full == when_full::reject ? counters->rejected : counters->to_retry);
    if (full == when_full::reject) counters->overflow.record_one();
    return claimed;
  }

  [[nodiscard]] CUBBY_HD Id publish(const insert_result& claimed, const K& key, u64 id) const {
    keys[id] = key;
    table.combine(claimed.slot, static_cast<Id>(id), hashing::overwrite{});
    return static_cast<Id>(id);
  }

  [[nodiscard]] CUBBY_HD Id await_id(const insert_result& claimed) const {
    if (claimed.outcome == insert_outcome::no_room) return no_id<Id>;
    for (backoff wait(16, 1024);; wait.pause()) {
      const Id id =
          table.template value_at<hashing::concurrent_writes::any>(table.at(claimed.slot));
      if (id != no_id<Id>) return id;
    }
  }
};

}  // namespace cubby::detail::relational
