// The bulk operations that visit every slot: one small function object each.
#pragma once

#include <cubby/core/detail/parallel/compaction.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>

namespace cubby::detail::hashing {

/// Calls a user's function with an entry: its key, and its value unless the table is a set.
template <class Table, class Function, class Value>
CUBBY_HD decltype(auto) visit_entry(const Table& table, const typename Table::position& where,
                                    const Function& function, [[maybe_unused]] Value& value) {
  const auto key = table.key_at(where);
  if constexpr (Table::has_values) {
    return invoke_in(typename Table::space{}, function, key, value);
  } else {
    return invoke_in(typename Table::space{}, function, key);
  }
}

template <class Table, class Predicate>
struct erase_slot_if {
  Table table;
  Predicate predicate;

  CUBBY_HD void operator()(std::size_t slot) const {
    const auto where = table.at(slot);
    if (!where.found()) return;
    const auto value = table.value_at(where);
    if (visit_entry(table, where, predicate, value)) table.erase(where);
  }
};

template <class Table, class Function, bool Mutable>
struct visit_slot {
  Table table;
  Function function;

  CUBBY_HD void operator()(std::size_t slot) const {
    using V = typename Table::mapped_type;
    const auto where = table.at(slot);
    if (!where.found()) return;
    std::conditional_t<Mutable, V, const V> value = table.value_at(where);
    visit_entry(table, where, function, value);
    if constexpr (Mutable && Table::has_values) table.combine(slot, value, overwrite{});
  }
};

struct write_size {
  const table_counters* counters;
  std::size_t* size;

  CUBBY_HD void operator()(std::size_t) const {
    const table_counters::stripe total = counters->total();
    *size = total.inserted - total.erased;
  }
};

struct every_entry {};

/// Copies out the entries that a predicate chooses.
template <class Table, class Predicate>
struct retrieve_entry : table_batch<Table> {
  Predicate predicate;
  typename Table::key_type* keys;
  typename Table::mapped_type* values;
  std::size_t capacity;

  [[nodiscard]] CUBBY_HD bool has(std::size_t slot) const {
    if (!this->table.is_occupied(slot)) return false;
    if constexpr (std::is_same_v<Predicate, every_entry>) {
      return true;
    } else {
      const auto value = this->value(slot);
      return visit_entry(this->table, this->table.at_readonly(slot), predicate, value);
    }
  }

  CUBBY_HD void write(std::size_t slot, u64 index) const {
    if (index >= capacity) return;
    keys[index] = this->key(slot);
    if (values != nullptr) values[index] = this->value(slot);
  }
};

/// Copies out the items of a batch whose positions a table holds.
template <class Table, class Batch, class V>
struct gather_by_position : table_batch<Table> {
  Batch batch;
  typename Table::key_type* keys;
  V* values;

  CUBBY_HD void write(std::size_t slot, u64 index) const {
    const u64 position = this->value(slot);
    // Wide keys can be equal and yet differ.
    keys[index] = Table::packed ? this->key(slot) : batch.key(position);
    values[index] = batch.value(position);
  }
};

}  // namespace cubby::detail::hashing
