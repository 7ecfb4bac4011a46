// Gives one key at a time its dense id.
#pragma once

#include <cubby/hash/detail/exported.cuh>

namespace cubby::detail {

template <class Id>
inline constexpr Id no_id = -1;

struct id_counters {
  u64 size;
  /// The rows that found no room, in calls that cannot grow the table and in those that can.
  u64 rejected;
  u64 to_retry;
};

template <class K, class Id, class Space>
struct id_table {
  using table_type = detail::table<K, Id, Space, hash<K>, equal_to<K>>;

  table_type table;
  /// By id. There is room for one in each slot.
  K* keys;
  id_counters* counters;

  template <writers Writers>
  [[nodiscard]] CUBBY_HD Id find(const K& key) const {
    const auto where = table.template find<Writers>(key);
    return where.found() ? table.template value_at<Writers>(where) : no_id<Id>;
  }

  /// The thread that adds a key takes the next id. Others with that key wait until it has.
  template <writers Writers>
  CUBBY_HD Id insert(const K& key, u64& failures) const {
    const auto result = table.template insert<Writers>(key, Id{no_id<Id>});
    if (result.outcome == insert_outcome::no_room) {
      count_one(failures);
      return no_id<Id>;
    }
    Id id = no_id<Id>;
    if (result.outcome == insert_outcome::inserted) {
      id = static_cast<Id>(take_ticket(&counters->size));
      keys[id] = key;
      table.combine(result.slot, id, replace{});
    }
    for (backoff wait(16, 1024); id == no_id<Id>;) {
      id = table.template value_at<writers::any>(table.at(result.slot));
      if (id == no_id<Id>) wait.pause();
    }
    return id;
  }
};

}  // namespace cubby::detail
